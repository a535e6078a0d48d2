"""Each limit that the manual states holds at the limit, and is a quick, clear refusal far beyond.

Tested beside their code instead: SZSE's frame sizes (src/feeds/szse); a kdb+ message, queue, update
and number of connections (src/feeds/kdb); a query's time and memory (bin/tickweir-db); an analytics
row (src/analytics); an engine's `max_keys` and `max_rows` (src/engines); and the numbers that a
channel remembers (src/pipeline).
"""

import contextlib
import os
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import aiokdb as q
import numpy as np
import psycopg
import pytest
from hostile.actors import Handle
from support import ROOT, TICKWEIR, until

import tickweir

# Far above what a debug build needs, and far below what any growth with the excess would take.
CPU_SECONDS = 30
PEAK_MEGABYTES = 1024


def capped(*arguments, text=""):
    """Gives the command's status, its rows, and what it said."""
    caps = ["prlimit", f"--cpu={CPU_SECONDS}", f"--as={12 << 30}"]
    Path("in").write_text(text)
    with open("in") as given, open("out", "w") as out, open("err", "w") as err:
        command = [*caps, TICKWEIR, *map(str, arguments)]
        process = subprocess.Popen(command, stdin=given, stdout=out, stderr=err)
    # Not `ru_maxrss`, which starts from the size of this process.
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0])
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
    assert peak < PEAK_MEGABYTES << 10
    return process.returncode, Path("out").read_text().splitlines()[1:], Path("err").read_text()


def own_table(columns, *rows, config="", show="t"):
    Path("c.toml").write_text(f"{config}\n[[table]]\nname = 't'\ncolumns = {columns!r}\n")
    header = ",".join(column.split()[0] for column in columns)
    Path("t.csv").write_text("\n".join([header, *rows, ""]))
    return capped("replay", "--config", "c.toml", "--input", "t=t.csv", "--print", show)


def configured(config, show="t"):
    return own_table(["time timestamp", "x f64"], "2024-01-02 10:00,1", config=config, show=show)


def engine(*select, name="e", more="kind = 'reactive'"):
    return f"[[engine]]\nname = '{name}'\ninput = 't'\nselect = {list(select)!r}\n{more}\n"


def computed(*select):
    return configured(engine(*select), "e")


def market(*changes, config="", above="", header=""):
    """Replays a trade for each dictionary of changed cells."""
    usual = {"time": "2024-01-02T10:00:00", "sym": "600000.SH", "kind": "trade", "side": "buy"}
    usual |= {"order_type": "", "price": 10, "qty": 100, "buy_order": 2, "sell_order": 1}
    usual |= {"exchange": "sse", "channel": 1, "seq": 1, "phase": "", "incomplete": "", "note": ""}
    rows = [",".join(map(str, (usual | changed).values())) for changed in changes]
    Path("ticks.csv").write_text(above + "\n".join([",".join(usual) + header, *rows, ""]))
    Path("c.toml").write_text(config)
    return capped("replay", "ticks.csv", "--config", "c.toml", "--print", "trade")


def sql(query):
    Path("data/journal").mkdir(parents=True, exist_ok=True)
    return capped("sql", "-", "--data-dir", "data", text=query)


def padded_configuration(size):
    configured("")
    return configured("#" * (size - Path("c.toml").stat().st_size))


def many_tables(count):
    return configured(
        "".join(f"[[table]]\nname='t{n}'\ncolumns=['x i64']\n" for n in range(count - 1))
    )


def doubling_functions(values):
    """One call that stands for about so many different values."""
    levels = (values // 4).bit_length() - 1
    body = "f{0}(x + {0}.5) - f{0}(x * {0}.5)"
    bodies = ["x", *(body.format(level) for level in range(levels))]
    functions = (
        f"[[function]]\nname='f{n}'\nargs=['x']\nbody='{b}'\n" for n, b in enumerate(bodies)
    )
    return configured(engine(f"f{levels}(x) AS y") + "".join(functions), "e")


def analytics_text(size):
    Path("o.csv").write_text("sym,side,time\nA,buy,2024-01-02 10:00\n")
    Path("t.csv").write_text(f"time,sym,price,qty,note\n2024-01-02 09:59,A,1,1,{'x' * size}\n")
    Path("c.toml").write_text("[[analytic]]\nkind='as_of'\ntable='trade'\nselect=['note AS n']")
    return capped("analytics", "--orders", "o.csv", "--trades", "t.csv", "--config", "c.toml")


class Limit(NamedTuple):
    page: str
    stated: str
    attempt: Callable
    at: int
    far: int
    refusal: str
    status: int = 1


# fmt: off
LIMITS = {
    "configuration": Limit("configuration", "at most 1 MiB", padded_configuration, 1 << 20, 100 << 20, "1 MiB"),
    "tables": Limit("configuration", "There may be 256", many_tables, 256, 20_000, "256 tables"),
    "row": Limit("configuration", "rows of up to 32 KiB", lambda n: own_table([f"x text({n})"], "a"), 32 << 10, 1 << 40, "32"),
    "columns": Limit("configuration", "rows of up to 32 KiB", lambda n: own_table([f"c{i} i64" for i in range(n)], ",".join("1" * n)), 4096, 70_000, "32"),
    "list": Limit("configuration", "rows of up to 32 KiB", lambda n: own_table([f"x list(f64,{n})"], "[1]"), 4095, 1 << 61, "32"),
    "shards": Limit("configuration", "up to 255", lambda n: market({}, config=f"placement = {{ shards = {n}, threads = 'one' }}"), 255, 10**9, "255"),
    "symbols": Limit("configuration", "16,384", lambda n: own_table(["sym symbol"], *map(str, range(n))), 16_384, 2_000_000, "max_symbols"),
    "name": Limit("tables", "up to 32 bytes", lambda n: own_table(["sym symbol"], "x" * n), 32, 1 << 20, "32 bytes"),
    "year": Limit("tables", "1970 to 2199", lambda n: market({"time": f"{n}-12-31T23:59:59"}), 2199, 9999, "line 2"),
    "price": Limit("tables", "at most ¥10,000,000", lambda n: market({"price": n}), 10**7, 10**30, "line 2"),
    "quantity": Limit("tables", "1 to 2,000,000,000", lambda n: market({"qty": n}), 2 * 10**9, 10**30, "line 2"),
    "number": Limit("tables", "0 to 4,294,967,295", lambda n: market({"seq": n}), 2**32 - 1, 10**30, "line 2"),
    "turnover": Limit("tables", "¥922 trillion", lambda n: market(*({"seq": i + 1, "price": 10**6, "qty": 10**6} for i in range(n))), 922, 100_000, "line 924"),
    "channels": Limit("tables", "At most 2,048 channels", lambda n: market(*({"sym": f"{600000 + i}.SH", "channel": i} for i in range(n))), 2048, 16_000, "13952 rejected at a limit", 0),
    "file row": Limit("files", "up to 4 MiB each", lambda n: market({"note": "x" * n}), (4 << 20) - 100, 200 << 20, "4 MiB"),
    "title lines": Limit("files", "first 50 lines", lambda n: market({}, above="title\n" * n), 49, 1_000_000, "50 lines"),
    "title bytes": Limit("files", "and 64 KiB", lambda n: market({}, above="x" * n + "\n"), (64 << 10) - 200, 3 << 20, "64 KiB"),
    "depth": Limit("books", "1 to 100", lambda n: market({}, config=f"book.depth = {n}"), 100, 10**9, "100"),
    "interval": Limit("books", "1ms to 24h", lambda n: market({}, config=f"book.interval = '{n}h'"), 24, 10**6, "24h"),
    "tokens": Limit("expressions", "4,000 tokens", lambda n: computed(f"x IN ({','.join(map(str, range(n // 2 - 3)))}) AS y"), 4000, 300_000, "tokens"),
    "operations": Limit("expressions", "128 operations", lambda n: computed("x" + " + 1" * (n - 1) + " AS y"), 128, 1900, "deep"),
    "parentheses": Limit("expressions", "about 50 parentheses", lambda n: computed("(" * n + "x" + ")" * n + " AS y"), 45, 1900, "deep"),
    "values": Limit("expressions", "65,536 values", doubling_functions, 65_536, 1 << 30, "values"),
    "engines": Limit("expressions", "256 engines", lambda n: configured("".join(engine("x", name=f"e{i}") for i in range(n)), "e0"), 256, 10_000, "256"),
    "window": Limit("expressions", "up to 1,000,000", lambda n: computed(f"msum(x, {n}) AS y", f"mmed(x, {n}) AS z"), 10**6, 10**15, "1000000"),
    "classes": Limit("expressions", "2 to 8 classes", lambda n: computed(f"dynamicGroupCumcount(1, 0, {n}) AS g"), 8, 10**12, "8"),
    "tick text": Limit("analytics", "32 bytes long", analytics_text, 32, 1 << 20, "32"),
    "query": Limit("history", "up to 256 KiB", lambda n: sql("SELECT 1".ljust(n)), 256 << 10, 100 << 20, "the limit is"),
    "selects": Limit("history", "256 `SELECT`s", lambda n: sql(" UNION ALL ".join(["SELECT 1"] * n)), 256, 13_000, "256"),
    "operators": Limit("history", "256 operators", lambda n: sql("SELECT 1" + "+1" * (n - 1)), 256, 100_000, "256"),
}
# fmt: on


def is_stated(page, words):
    return words in " ".join((ROOT / f"docs/{page}.md").read_text().split())


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_of_a_command(name):
    limit = LIMITS[name]
    assert is_stated(limit.page, limit.stated)
    status, rows, said = limit.attempt(limit.at)
    assert status == 0 and rows and "rejected" not in said.replace(" 0 rejected", ""), said[:2000]
    status, _, said = limit.attempt(limit.far)
    assert status == limit.status and limit.refusal in said and len(said) < 5000, said[:2000]


def test_filling_stops_after_so_many_empty_windows():
    assert is_stated("engines", "stops after 100,000 empty windows")
    config = engine("sum(x) AS y", more="kind='time_series'\nwindow='1ms'\nfill=0\nmax_jump='off'")
    for last, windows in [("2024-01-02 10:01:40.001", 100_002), ("2124-01-02 10:00", 100_002)]:
        rows = ["2024-01-02 10:00,1", f"{last},1"]
        _, rows, said = own_table(["time timestamp", "x f64"], *rows, config=config, show="e")
        assert len(rows) == windows, said


@contextlib.contextmanager
def running(*arguments, config=""):
    Path("c.toml").write_text(f"data_dir = 'data'\nplacement.pin = false\n{config}")
    with open("said", "w") as said:
        process = subprocess.Popen([TICKWEIR, *arguments, "--config", "c.toml"], stderr=said)
    try:
        yield process
        assert process.poll() is None, Path("said").read_text()
    finally:
        process.kill()
        process.wait()


def test_producers_and_their_rings():
    assert is_stated("rust", "one of 16 rings") and is_stated("rust", "holds 4,096 ticks")
    with running("run"):
        live = tickweir.connect(timeout=60)
        producers = [live.producer() for _ in range(16)]
        for _ in range(1000):
            with pytest.raises(tickweir.TickweirError, match="16"):
                live.producer()
    with pytest.raises(tickweir.NotRunningError):
        producers[0].push_rows("tick", live.schema("tick").null_rows(1_000_000))
    assert producers[0].pushed == 4096


def test_ticks_that_wait_for_a_missing_one():
    assert is_stated("journal", "At most four million ticks wait")
    config = "journal.enabled = false\ntables = []\nsequencing.gap_wait = '1h'"
    with running("run", config=config):
        live = tickweir.connect(timeout=60)
        schema, producer, most = live.schema("tick"), live.producer("gapless"), 4 << 20
        ticks = schema.null_rows(most // 16)
        ticks["time"], ticks["sym"], ticks["channel"] = 1, 1, 1
        ticks["kind"], ticks["phase"] = schema.codes("kind")["status"], 1
        for first in range(2, most, len(ticks)):
            ticks["seq"] = np.arange(first, first + len(ticks))
            producer.push_rows("tick", ticks, ["", "600000.SH"])
        until(lambda: live.status().counters["held"] == most)
        assert live.status().counters["ticks"] == 0
        ticks["seq"] = most + 2
        producer.push_rows("tick", ticks[:1], ["", "600000.SH"])
        until(lambda: live.status().counters["ticks"] == most + 1, 120)
        assert live.status().counters["missing"] == 1


def test_what_a_kdb_client_may_send():
    assert is_stated("kdb", "1,024 bytes, values nested 32 deep, 100,000 symbols in a filter")

    def greet(size):
        with socket.create_connection(("127.0.0.1", 5010)) as link:
            with contextlib.suppress(ConnectionError):
                link.sendall(b"u" * (size - 2) + b"\3\0")
                return link.recv(1)
            return b""

    def ask(body):
        handle = Handle()
        handle.socket.sendall(b"\1\1\0\0" + (8 + len(body)).to_bytes(4, "little") + body)
        try:
            handle.receive()
        except q.KException as error:
            return str(error)
        return ""

    def subscribe(count):
        names = b"".join(b"%d\0" % number for number in range(count))
        filter = b"\x0b\0" + count.to_bytes(4, "little") + names
        return ask(b"\0\0\3\0\0\0\xf5.u.sub\0\xf5trade\0" + filter)

    with running("run", config="kdb.listen = '127.0.0.1:5010'"):
        tickweir.connect(timeout=60)
        assert (greet(1024), greet(100 << 20)) == (b"\3", b"")
        assert "deep" not in ask(b"\0\0\1\0\0\0" * 31 + b"\x65\0")
        assert "deep" in ask(b"\0\0\1\0\0\0" * 5_000_000 + b"\x65\0")
        assert subscribe(100_000) == "" and "100000" in subscribe(3_000_000).replace(",", "")


def test_the_historys_connections():
    assert is_stated("history", "It takes 200 connections")

    def connect():
        return psycopg.connect(host="127.0.0.1", port=5433, user="anyone", connect_timeout=60)

    def try_connect():
        with contextlib.suppress(psycopg.OperationalError):
            return connect()

    os.makedirs("data/journal")
    with running("history", "serve"):
        held = [until(try_connect), *(connect() for _ in range(199))]
        for _ in range(300):
            with pytest.raises(psycopg.OperationalError):
                connect()
        assert all(connection.execute("SELECT 1").fetchone() == (1,) for connection in held[::20])
        held.pop().close()
        until(try_connect).close()
