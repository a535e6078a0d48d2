"""The C and C++ clients, built against an installed tree as a user would build them."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BUILT, PATIENCE, ROOT, SIGNAL, flood, run, spawn

import tickweir

SOURCE = ROOT / "src/c"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    work = tmp_path_factory.mktemp("c")
    options = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_INSTALL_LIBDIR=lib"]
    run("cmake", "-S", SOURCE, "-B", work / "build", *options)
    run("cmake", "--build", work / "build")
    run("cmake", "--install", work / "build", "--prefix", work / "installed")
    yield (work / "installed").rename(work / "moved")
    shutil.rmtree(work)


@pytest.fixture(scope="module")
def programs(prefix):
    """Those of src/c/tests, found through pkg-config and run under the sanitizers."""
    environment = {**os.environ, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "tickweir", env=environment).split()
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover", f"-Wl,-rpath,{prefix}/lib"]

    def build(source):
        compiler = ["cc", "-std=c11"] if source.suffix == ".c" else ["c++", "-std=c++17"]
        run(*compiler, *WARNINGS, source, *flags, "-o", prefix / source.name)
        return source.name, prefix / source.name

    with ThreadPoolExecutor(2) as pool:
        return dict(pool.map(build, SOURCE.glob("tests/*.c*")))


def test_the_c_interface(programs, market):
    assert run(programs["calls.c"], market.instance) == f"{tickweir.__version__}\n"


def test_the_cpp_wrapper_through_two_restarts(programs, pipeline):
    pipeline.start(SIGNAL, journal=True)
    with spawn(programs["wrapper.cpp"], pipeline.instance) as child:
        try:
            assert child.stdout.readline() == "waiting for the end\n"
            writer_gone, restarted, reset = "6\n", "4\n", "5\n"
            for journal, notice in [(True, restarted), (False, reset)]:
                pipeline.stop()
                assert child.stdout.readline() == writer_gone
                pipeline.start(SIGNAL, journal=journal)
                assert child.stdout.readline() == notice
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()


@pytest.mark.parametrize("program", ["resume.c", "resume.cpp"])
def test_resuming_from_the_history(programs, pipeline, program):
    market = pipeline.start(journal=True)
    flood(market, 50_000)
    with pytest.warns(tickweir.MissedRowsWarning):
        market.subscribe("trade", start="day").wait(PATIENCE)
    pipeline.serve_history()
    resume = [programs[program], market.instance, pipeline.data]
    *first, position = run(*resume, "700").split()
    assert first == [str(qty) for qty in range(1, 701)]

    with spawn(*resume, str(49_300 + 10), position) as child:
        try:
            for qty in range(701, 50_001):
                assert child.stdout.readline() == f"{qty}\n"
            # It has joined the ring, and so needs no history for these.
            pipeline.kill_history()
            flood(market, 10)
            assert child.communicate(timeout=PATIENCE)[0].split() == [
                *map(str, range(1, 11)),
                "50010",
            ]
            assert child.returncode == 0
        finally:
            child.kill()


def test_the_example_strategy_hears_the_example_adapter(prefix, pipeline, market, tmp_path):
    built = tmp_path / "examples"
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(WARNINGS)}" for language in ["C", "CXX"]]
    run("cmake", "-S", SOURCE / "examples", "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", built)
    assert "libtickweir" not in run("ldd", built / "adapter")
    with spawn(built / "strategy", market.instance, stderr=subprocess.PIPE) as strategy:
        try:
            assert strategy.stderr.readline() == "watching flow\n"
            run(built / "adapter", market.instance)
        finally:
            pipeline.stop()
        assert strategy.stdout.read() == "600000.SH: net inflow 2202200.00, ask nan\n"
    assert strategy.returncode == 0


def test_four_languages_read_identical_rows(programs, pipeline, day):
    tables = ["tick", "restored", "flow", "book", "queue"]
    market = pipeline.start(f"tables = {tables}\nplacement.shards = 2", budget="256MB")
    dumps = [BUILT / "examples/dump", programs["dump.c"], programs["dump.cpp"]]
    readers = {table: [spawn(dump, market.instance, table) for dump in dumps] for table in tables}
    subscriptions = {table: market.subscribe(table) for table in tables}
    for table in tables:
        assert [reader.stdout.readline() for reader in readers[table]] == ["ready\n"] * 3

    with market.producer() as producer:
        for tick in tickweir.replay(day, "tick")["tick"].to_arrow().to_pylist():
            producer.push("tick", **tick)
        producer.end_day()

    def by_symbol(lines):
        """Shards interleave as they are found, but each symbol's rows are in one order."""
        return sorted(lines, key=lambda line: line.split()[0])

    for table, subscription in subscriptions.items():
        python = []
        while len(rows := subscription.wait(PATIENCE)):
            raw = rows.view("u1").reshape(len(rows), -1)
            python += [
                f"{subscription.name(i)} {r.tobytes().hex()}" for i, r in zip(rows["sym"], raw)
            ]
        assert subscription.event == tickweir.Event.END_OF_DAY and len(python) > 100
        for reader in readers[table]:
            assert by_symbol(reader.communicate()[0].splitlines()) == by_symbol(python)
            assert reader.returncode == 0
