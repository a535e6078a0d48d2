"""Every block of code in the manual runs, taken from the page itself."""

import os
import re
import subprocess
import textwrap
import zipfile
from pathlib import Path

import aiokdb as q
import pytest
from pages import PAGES, blocks
from support import BUILT, ROOT, until
from user import User

# Commands that are not run here, and why.
ELSEWHERE = {
    r"scripts/": "these tests themselves",
    r"cmake |pip (install|wheel) ": "scripts/test-clients builds and installs the packages",
    r"sudo ": "they change the host; test_references.py checks the files that they name",
}
# Commands that go on until they are stopped.
LASTING = r"(tickweir|--) (demo|tail(?!.*--latest)|history serve|simulate --serve)"
BARS = """
[[engine]]
name = "bars"
kind = "time_series"
input = "trade"
by = ["sym"]
window = "1m"
select = ["last(price) AS close"]
"""


@pytest.fixture
def user(home, mount, monkeypatch):
    """On a host where the manual's addresses and folders exist, in a folder named for a day."""
    subprocess.run(["ip", "address", "replace", "10.0.0.5/32", "dev", "lo"], check=True)
    mount(Path("/var/lib"), "1g")
    (home / "20240102").mkdir()
    monkeypatch.chdir(home / "20240102")
    user = User()
    yield user
    for process in user.started:
        process.kill()
        process.wait()


def provide_files(user, page):
    """What a page supposes its reader to have."""
    configurations = [block.text for block in blocks(page, "toml")]
    match page.stem:
        case "README" | "python":
            user.copy_szse_day("orders.csv", "trades.csv")
            user.simulate("day")
            Path("prod.toml").touch()
        case "books":
            user.copy_szse_day("day/entrust.csv", "day/trade.csv", "day/snapshot.csv")
        case "capital-flow":
            user.simulate("day")
        case "engines":
            Path("bars.toml").write_text(configurations[0])
            Path("prints.csv").write_text("time,sym,price,volume\n2024-01-02 09:30,A,1.5,100\n")
        case "files":
            user.copy_szse_day("entrust.csv", "trade.csv")
            for day in ["01", "02"]:
                [file] = user.simulate(f"202302{day}", f"--exchanges sse --date 2023-02-{day}")
                with zipfile.ZipFile(f"{file.name}.zip", "w") as archive:
                    archive.write(file, file.name)
        case "kdb":
            Path("tickweir.toml").write_text(configurations[0] + BARS)
            time = q.kp(777_600_000 * 10**9)
            row = q.kk(time, q.ks("A"), q.kf(1.5), q.ki(100), q.kc("N"))
            log = b"\xff\1\0\0\0\0\0\0" + q.b9(q.kk(q.ks("upd"), q.ks("trade"), row))[8:]
            Path("tplogs").mkdir()
            for name in ["sym2024.08.22", "tplogs/sym2024.08.21"]:
                Path(name).write_bytes(log)


def provide_processes(user, text):
    """What a block supposes to be running. Gives the pipeline, if there is one."""
    if re.search(r"psql|psycopg", text):
        user.start("tickweir history serve --data-dir data", "listening")
    elif "--example strategy" in text and "--example adapter" not in text:
        return user.start("tickweir demo --rate 5000")
    elif re.search(r"\bmarket[.(;]|--push|--example", text):
        Path("idle.toml").write_text("placement.pin = false\ndata_dir = '/var/lib/tickweir'")
        pipeline = user.start_pipeline("tickweir run --config idle.toml")
        if "backfill" in text:
            user.start("tickweir history serve --config idle.toml", "listening")
        if "--push" not in text and "--example" not in text:
            user.start("tickweir simulate --push --stocks 6 --events 99999 --speed 500/s", "")
            until(lambda: user.run("tickweir tail flow --latest").count("\n") > 1)
        return pipeline
    return None


def compile_program(user, block):
    """Gives the command that runs it, with what the page leaves to its reader filled in."""
    includes = "".join(re.findall(r"^#include.*\n", block.text, re.MULTILINE))
    body = block.text.replace(includes, "")
    if block.language == "python":
        given = "market = tickweir.connect()\n" * ("market." in body)
        Path("example.py").write_text(f"import tickweir\n{given}{body}")
        return "$RUN python -u example.py"
    if block.language == "rust":
        Path("example.rs").write_text(
            "use tickweir_client::{schema::*, *};\nfn main() -> Result<(), Error> {\n"
            f'let mut market = Market::connect("default")?;\n{body}Ok(())\n}}'
        )
        # Installing the Python package rebuilds its dependencies: only the newest build links.
        client = max(
            BUILT.glob("deps/libtickweir_client-*.rlib"), key=lambda it: it.stat().st_mtime
        )
        library = f"--extern tickweir_client={client} -L {BUILT}/deps"
        user.run(f"rustc --edition 2024 {library} example.rs")
    else:
        given = """
            #include <stdio.h>
            #include <stdlib.h>
            #define use(name, yuan) ((void)(name), printf("%f\\n", yuan), fflush(stdout))
            #define fail(message) (puts(message), exit(1))
        """
        source = Path(f"example.{block.language}")
        source.write_text(f"{includes}{textwrap.dedent(given)}int main() {{\n{body}}}")
        compiler = {"c": "cc -std=c11", "cpp": "c++ -std=c++17"}[block.language]
        library = f"-I{ROOT}/src/c/include -L{BUILT} -ltickweir -Wl,-rpath,{BUILT}"
        user.run(f"{compiler} -Wall -Werror {source} {library} -o example")
    return "$RUN ./example"


def run_until_the_pipeline_stops(user, command, pipeline):
    reader = user.start(command, r"\d|watching")
    pipeline.terminate()
    assert reader.wait(60) == 0, reader.output.read_text()


def run_commands(user, block, pipeline):
    for command in block.commands():
        if any(re.match(pattern, command) for pattern in ELSEWHERE):
            continue
        if re.match(r"tickweir run\b", command):
            user.start_pipeline(command)
        elif "--example strategy" in command:
            run_until_the_pipeline_stops(user, command, pipeline)
        elif re.search(LASTING, command):
            user.start(command)
        elif re.search(r"--print|tickweir (sql|tail)|psql", command):
            assert user.run(f"({command}) 2>/dev/null").count("\n") > 1, f"no rows: {command}"
        else:
            user.run(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_programs(user, page):
    provide_files(user, page)
    for block in blocks(page):
        if block.language in ["", "text", "toml"]:
            continue
        pipeline = provide_processes(user, block.text)
        if block.language == "sh":
            run_commands(user, block, pipeline)
        elif block.language == "sql":
            for query in filter(str.strip, block.text.split(";")):
                Path("query.sql").write_text(query)
                assert user.run("tickweir sql - --data-dir data < query.sql").count("\n") > 1
        elif re.search(r"(?i)writer_gone|until the pipeline stops", block.text):
            run_until_the_pipeline_stops(user, compile_program(user, block), pipeline)
        else:
            user.run(compile_program(user, block))
        for process in user.started:
            if "--push" in process.command:
                process.kill()
                process.wait()
                user.started.remove(process)
        user.stop_all()


CONFIGURATIONS = {
    f"{page.stem}-{number}": block.text
    for page in PAGES
    for number, block in enumerate(blocks(page, "toml"), 1)
    # bin/tickweir/tests/cli/analytics.rs gives these to the command that reads them.
    if page.stem != "analytics"
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_a_pipeline_starts_with_each_configuration(user, name, monkeypatch):
    text = CONFIGURATIONS[name]
    for variable in re.findall(r'_env = "(\w+)"', text):
        monkeypatch.setenv(variable, "secret")
    for file in re.findall(r'(?:password|token)_file = "(.+)"', text):
        Path(file).write_text("secret")
    Path("sectors.csv").write_text("sym,sector\n600000.SH,banks\n")
    if '"bars"' in text and 'name = "bars"' not in text:
        text += BARS
    cores = re.search(r"cores = \[(.*)\]", text)
    if cores and not set(map(int, cores[1].split(","))) <= os.sched_getaffinity(0):
        Path("example.toml").write_text(text)
        assert "cannot be had" in user.attempt("tickweir run --config example.toml")[1]
        text = text.replace(cores[0], "pin = false")
    Path("example.toml").write_text(text)
    user.start_pipeline("tickweir run --config example.toml")
    if "[history]" in text:
        user.start("tickweir history serve --config example.toml", "listening")
    user.stop_all()


def test_the_command_at_the_top_of_each_recipe(user):
    user.simulate("FILES", "--events 20000")
    for recipe in ROOT.glob("recipes/*.toml"):
        [command] = re.findall(r"^#\s+(tickweir .*)", recipe.read_text(), re.MULTILINE)
        assert user.run(f"({command}) 2>/dev/null").count("\n") > 1, command


def test_the_rust_strategy_hears_the_rust_adapter(user):
    Path("idle.toml").write_text("placement.pin = false")
    pipeline = user.start_pipeline("tickweir run --config idle.toml")
    commands = {
        name: re.search(r"`(cargo run .*) \[INSTANCE\]`", source.read_text())[1]
        for name in ["adapter", "strategy"]
        for source in [ROOT / f"src/client/examples/{name}.rs"]
    }
    strategy = user.start(commands["strategy"], "watching flow")
    user.run(commands["adapter"])
    pipeline.terminate()
    assert strategy.wait(60) == 0
    assert "600519.SH: net inflow " in strategy.output.read_text()
