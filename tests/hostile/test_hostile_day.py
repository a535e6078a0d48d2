"""A whole day under faults gives every reader, and the history, the rows of an undisturbed one.

The seed chooses the market, the placement and the faults. Where each fault lands depends on the
machine, so a failing test leaves every process's output in its folder.
"""

import random
import time
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import actors
import numpy as np
import polars as pl
import pytest
from support import BUILT, ROOT, TICKWEIR, run
from troupe import PARTS, Troupe, segment

import tickweir

TICKS_A_SECOND = 500
TABLES = ["tick", "trade", "restored", "flow", "quote", "notes", "signals", "bars", "totals"]
# Timers end a run of fills, and so split some of its rows in two.
BY_WALL_CLOCK = ["restored"]
PLACEMENTS = ["shards = 2", "shards = 1", "shards = 3, threads = 'one'", "threads = 'each'"]
FRAME_FAULTS = "--drop 0.01 --duplicate 0.01 --split 0.02 --corrupt 0.0005 --disconnect 0.0002"
OPEN = 1_704_159_000 * 10**9


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """The command of each language's reader."""
    folder, source = tmp_path_factory.mktemp("dumps"), ROOT / "src/c"
    flags = [f"-I{source}/include", f"-L{BUILT}", "-ltickweir", f"-Wl,-rpath,{BUILT}"]
    run("cc", source / "tests/dump.c", *flags, "-o", folder / "c")
    run("c++", "-std=c++17", source / "tests/dump.cpp", *flags, "-o", folder / "cpp")
    return {"rust": BUILT / "examples/dump", "c": folder / "c", "cpp": folder / "cpp"}


def by_symbol(frame):
    """Each symbol's rows, in their order."""
    kept = frame.drop("incomplete", strict=False)
    kept = kept.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    rows = defaultdict(list)
    for sym, row in zip(kept["sym"], kept.select(pl.all().to_physical()).rows()):
        rows[sym].append(row)
    return dict(rows)


def count(rows):
    return sum(map(len, rows.values()))


def replayed(*inputs, **options):
    frames = tickweir.replay(inputs, TABLES, config="tickweir.toml", **options)
    return {table: frame.to_polars(exact=True) for table, frame in frames.items()}


class Day:
    def __init__(self, seed, seconds, dumps):
        self.random, self.seconds, self.dumps = random.Random(seed), seconds, dumps
        self.events = int(TICKS_A_SECOND * seconds)
        self.market = ["--seed", str(seed), "--stocks", "10", "--events", str(self.events)]
        self.troupe = Troupe(self.random, "disk")
        far_off = datetime.now(ZoneInfo("Asia/Shanghai")) + timedelta(hours=12)
        placement = f"placement = {{ pin = false, {PLACEMENTS[(seed - 1) % len(PLACEMENTS)]} }}"
        rest = Path(__file__).with_name("tickweir.toml").read_text()
        Path("tickweir.toml").write_text(f"end_of_day = '{far_off:%H:%M}'\n{placement}\n{rest}")
        # By role: its table, and whether it fetches lost rows from the history.
        self.readers = {}

    def run_undisturbed(self):
        """The same input as files, which no fault touches."""
        for exchange in ["sse", "szse"]:
            run(TICKWEIR, "simulate", *self.market, "--exchanges", exchange, "--out", exchange)
        for table in ["notes", "signals"]:
            rows = (
                f"{OPEN + n * 10**6},{self.random.choice('ABC')},{n}\n"
                for n in range(self.events // 3)
            )
            Path(f"{table}.csv").write_text("time,sym,n\n" + "".join(rows))
        files = {table: f"{table}.csv" for table in ["notes", "signals"]}
        self.undisturbed = replayed("sse", "szse", table_files=files)

    def save_ticks_for_the_adapter(self, schema):
        ticks = self.undisturbed["tick"].filter(pl.col("sym").cast(pl.String).str.ends_with("SH"))
        symbols, rows = (
            ["", *ticks["sym"].unique(maintain_order=True)],
            schema.null_rows(len(ticks)),
        )
        for name, kind in schema.columns.items():
            column, known = ticks[name].drop_nulls(), ticks[name].is_not_null().to_numpy()
            if kind == "symbol" or kind.startswith("enum"):
                codes = schema.codes(name) if name != "sym" else dict(zip(symbols, range(99)))
                rows[name][known] = [codes[label] for label in column]
            else:
                rows[name][known] = column.to_physical().cast(pl.Int64).to_numpy()
        rows.tofile("sse.ticks")
        Path("sse.symbols").write_text("\n".join(symbols))

    def open(self):
        troupe, config = self.troupe, ["--config", "tickweir.toml"]
        troupe.add("pipeline", TICKWEIR, "run", *config)
        self.live = tickweir.connect(timeout=60)
        self.save_ticks_for_the_adapter(self.live.schema("tick"))
        troupe.add("history", TICKWEIR, "history", "serve", *config)
        languages, tables = [*self.dumps, "python"], ["tick", "restored", "flow", "quote"]
        for history in [[], ["disk"]]:
            for language, table in zip(languages, self.random.sample(tables, 4)):
                if (language, history) == ("rust", []):
                    table = "totals"
                name = "-".join([language, table, *history])
                self.readers[name] = table, bool(history)
                if language == "python":
                    troupe.add_actor(name, "reader", table, *history)
                else:
                    troupe.add(name, self.dumps[language], "default", table, *history)
        troupe.add_actor("rdb", "rdb")
        troupe.until(lambda: all(troupe[name].is_ready() for name in [*self.readers, "rdb"]))

        gateway = ["--serve", "--exchanges", "szse", "--speed", f"{TICKS_A_SECOND}/s"]
        troupe.add("gateway", TICKWEIR, "simulate", *self.market, *gateway, *FRAME_FAULTS.split())
        self.feeds = ["adapter", "signals", "feed_handler"]
        for name in self.feeds:
            troupe.add_actor(name, name, time.time(), self.seconds)

    def suffer(self):
        """Every kind of fault in each round, in an order of the seed's."""
        troupe, choose = self.troupe, self.random.choice
        killable = [*self.readers, "rdb", "adapter", "feed_handler"]
        faults = [
            *[lambda: troupe.kill("pipeline")] * 3,
            troupe.stop_pipeline,
            lambda: troupe.freeze("pipeline"),
            lambda: troupe.kill("history"),
            lambda: troupe.kill(choose(killable)),
            lambda: troupe.freeze(choose(list(self.readers))),
            lambda: troupe.freeze(choose(["gateway", "history", "rdb", *self.feeds])),
            troupe.fill_disk,
            lambda: troupe.delete(choose(["tables", "push", "lock"])),
            self.kill_and_delete,
            self.lose_all_segments,
        ]
        end = time.monotonic() + self.seconds
        while time.monotonic() < end:
            for fault in self.random.sample(faults, len(faults)):
                fault()
                # The others find the pipeline starting or recovering.
                if self.random.random() < 0.6:
                    troupe.until(self.is_serving)
                troupe.pause(self.random.uniform(0, 0.5))

    def kill_and_delete(self):
        """All but the journal's head, whose loss together with the process is a power cut."""
        self.troupe.kill("pipeline")
        self.troupe.delete(*self.random.sample(["tables", "push", "lock"], 2))

    def lose_all_segments(self):
        """As at a logout, under a running pipeline or one that has stopped in good order."""
        troupe = self.troupe
        troupe.until(lambda: not troupe.full_until and self.is_serving())
        if self.random.random() < 0.3:
            troupe.stop_pipeline()
        troupe.delete(*PARTS)
        troupe.until(lambda: all(segment(part).exists() for part in PARTS))

    def is_serving(self):
        """Whether the pipeline has recovered, which its kdb+ server waits for."""
        if self.troupe["pipeline"].frozen_until:
            return False
        try:
            actors.Handle().socket.close()
        except ConnectionError:
            return False
        return True

    def has_read(self, name, total):
        lines = self.troupe[name].file("out").read_text().splitlines()
        last = max((at for at, line in enumerate(lines) if line in ["ready", "reset"]), default=-1)
        return self.troupe[name].is_ready() and len(lines) - 1 - last >= total

    def settle(self):
        troupe, total = self.troupe, {table: len(rows) for table, rows in self.undisturbed.items()}
        troupe.until(lambda: all(troupe[name].is_done() for name in self.feeds))
        troupe.until(lambda: self.live.status().rows["tick"] >= total["tick"])
        troupe.until(lambda: not troupe.full_until and self.is_serving())
        troupe.until(lambda: all(troupe[name].is_ready() for name in self.readers))
        rows = self.live.status().rows
        fetching = {name: rows[table] for name, (table, history) in self.readers.items() if history}
        troupe.until(lambda: all(self.has_read(*reader) for reader in fetching.items()))
        troupe.until(lambda: self.has_read("rdb", total["trade"] + total["notes"]))
        # They keep the day's dictionary, by which readers' bytes become frames.
        self.decoders = {table: self.live.subscribe(table) for table, _ in self.readers.values()}

    def end(self):
        """With faults while the day ends and while it is sealed."""
        troupe, status = self.troupe, self.live.status()
        self.date = datetime.strptime(f"{status.day}+0800", "%Y%m%d%z").date()
        assert (status.counters["missing"], status.counters["held"]) == (0, 0)
        with self.live.producer() as producer:
            producer.end_day()
        troupe.pause(self.random.uniform(0, 0.03))
        troupe.kill("pipeline")
        troupe.until(self.is_serving)
        if self.live.status().lineage == status.lineage:
            run(TICKWEIR, "end-day")
        troupe.until(lambda: all(troupe[name].is_done() for name in self.readers))
        troupe.fill_disk()
        troupe.until(lambda: not troupe.full_until)
        troupe.kill("history")
        troupe.until(lambda: any(Path("disk/history").glob(".sealed/*")))
        troupe.until(lambda: self.is_serving() and self.live.status().counters["gateway_connects"])

    def stretches(self, name):
        """Each run of lines that starts from the day's first row."""
        for output in self.troupe[name].outputs():
            text = output[: output.rfind("\n") + 1].replace("reset\n", "ready\n")
            yield from (stretch.splitlines() for stretch in text.split("ready\n")[1:])

    def decode(self, table, lines):
        names, digits = [line.split()[0] for line in lines], [line.split()[1] for line in lines]
        decoder = self.decoders[table]
        rows = np.frombuffer(bytes.fromhex("".join(digits)), decoder.schema.dtype)
        frame = decoder.frame(rows).to_polars(exact=True)
        assert frame["sym"].to_list() == names
        return by_symbol(frame)


def is_within(rows, whole):
    remaining = iter(whole)
    return all(row in remaining for row in rows)


def check_reader(day, name, truth):
    table, has_history = day.readers[name]
    stretches = list(day.stretches(name))
    for lines in stretches:
        missed = sum(int(line.split()[1]) for line in lines if line.startswith("missed"))
        rows = day.decode(table, [line for line in lines if not line.startswith("missed")])
        assert not (missed and has_history), name
        for sym, read in rows.items():
            whole = truth[table][sym]
            assert is_within(read, whole) if missed else read == whole[: len(read)], (name, sym)
    assert count(rows) + missed == count(truth[table]), name


def check_kdb(day, frames):
    """No subscriber has a hole, and the day's log comes to hold every row."""
    truth = defaultdict(list)
    for table, columns in actors.KDB_COLUMNS.items():
        for sym, *values in frames[table].select("sym", *columns).rows():
            truth[f"{table}:{sym}"].append(",".join(map(str, values)))

    def keyed(lines):
        rows = defaultdict(list)
        for key, values in map(str.split, lines):
            rows[key].append(values)
        return rows

    for lines in day.stretches("rdb"):
        for key, read in keyed(lines).items():
            assert read == truth[key][: len(read)], key

    def logged():
        names = {table: frames[table].columns for table in actors.KDB_COLUMNS}
        logs = sorted(Path("disk/kdb").glob(f"*sym{day.date:%Y.%m.%d}"))
        return [
            line
            for log in logs
            for record in actors.logged(log)
            for line in actors.lines(record, names)
        ]

    day.troupe.until(lambda: len(logged()) >= count(truth))
    assert keyed(logged()) == truth


@pytest.mark.filterwarnings("ignore::tickweir.ReplayWarning")
def test_a_hostile_day(seed, dumps, home, mount, pytestconfig):
    mount(home / "disk", "4g")
    day = Day(seed, pytestconfig.getoption("seconds"), dumps)
    try:
        day.run_undisturbed()
        day.open()
        day.suffer()
        day.settle()
        day.end()

        frames = replayed(f"disk/journal/{day.date}")
        truth = {table: by_symbol(frame) for table, frame in frames.items()}
        for table in TABLES:
            assert count(truth[table]) > 100
            if table not in BY_WALL_CLOCK:
                assert truth[table] == by_symbol(day.undisturbed[table]), table
            sealed = pl.read_parquet(f"disk/history/{table}/*/*.parquet", hive_partitioning=False)
            assert by_symbol(sealed) == truth[table], table
        for name in day.readers:
            check_reader(day, name, truth)
        check_kdb(day, frames)
        assert all(torn.stat().st_size for torn in Path("disk/journal").glob("*/torn-*"))
        assert "\x1b" not in day.troupe["pipeline"].file("err").read_text(), "colours in a log"
        assert not any(day.live.status().rows.values()), "the next day took rows of this one"
    finally:
        day.troupe.close()
