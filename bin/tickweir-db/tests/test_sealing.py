"""Days become Parquet whole, once, and in a form that others read."""

import random
import resource
import shutil
import signal
import subprocess
import time
from decimal import Decimal

import duckdb
import polars
import pytest
from harness import KEPT, ROOT, parse, refusal, tickweir, until


@pytest.mark.parametrize("table", KEPT)
def test_sealed_and_unsealed_days_hold_what_was_published(market, table):
    assert market.rows(table) == market.published(table)


def test_duckdb_and_polars_read_a_sealed_day(market):
    totals = (
        "SELECT date, sym, side, count(*), sum(amount) FROM {} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
    )
    ours = market.sql(totals.format("trade WHERE date = '2024-01-02'"))
    files = f"{market.data}/history/trade/*/*.parquet"
    theirs = duckdb.sql(totals.format(f"'{files}'")).fetchall()
    assert [(str(date), sym, side or "", n, total) for date, sym, side, n, total in theirs] == [
        (date, sym, side, int(n), Decimal(total)) for date, sym, side, n, total in ours
    ]
    frame = polars.read_parquet(market.data / "history/trade")
    assert frame.schema["time"] == polars.Datetime("ns", "Asia/Shanghai")
    assert frame["amount"].sum() == sum(total for *_, total in theirs)
    assert frame["sym"].is_sorted() and frame.height > 1000


def test_other_readers_agree_on_extremes_and_nulls(site):
    """The pages are packed by tickweir's own code, so each width of packing is tried."""
    site.configure(own_table("wide i64", "narrow i32", "flag bool", "way enum(up,down)", "no i64"))
    chance, rows = random.Random(1), []
    for at in range(20_000):
        bits = at // 256 % 64

        def maybe(value, nulls=at // 3000 % 3):
            return None if chance.random() < nulls / 3 else value

        wide, narrow = (chance.randint(1 - 2**n, 2**n - 1) for n in [bits, bits // 2])
        flag, way = chance.random() < 0.5, chance.choice(["up", "down"][: 1 + bits % 2])
        rows.append((f"S{at // 70:03}", *map(maybe, [wide, narrow, flag, way]), None))
    lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
    body = "".join(f"2024-01-02T10:00:00,{line}\n" for line in lines)
    site.load(own="time,sym,wide,narrow,flag,way,no\n" + body)
    site.seal()
    path = site.data / "history/own/date=2024-01-02/data.parquet"
    assert polars.read_parquet(path).drop("time").rows() == rows
    assert duckdb.sql(f"SELECT * EXCLUDE (time, date) FROM '{path}'").fetchall() == rows
    # DuckDB answers these from the footer's statistics.
    for place, column in enumerate(["sym", "wide", "narrow", "flag", "way"]):
        values = [row[place] for row in rows if row[place] is not None]
        query = f"SELECT min({column}), max({column}), count({column}) FROM '{path}'"
        assert duckdb.sql(query).fetchall() == [(min(values), max(values), len(values))]


def test_every_built_in_table_can_be_kept(site, days):
    tables = ["auction", "book", "flow_60m", "order_fill"]
    site.configure(f"[history]\ntables = {[*tables, 'queue', 'rejected']}\n[placement]\nshards = 2")
    site.replay(days[0])
    unsealed = site.rows("queue")
    site.seal()
    assert len(site.files()) == 6 and site.rows("queue") == unsealed != []
    for table in tables:
        assert site.rows(table) == site.published(table) != []


def test_sealing_again_changes_nothing_and_restores_what_is_missing(site, days):
    site.replay(days[0])
    site.seal()
    before = {path: path.read_bytes() for path in site.files()}
    site.seal()
    shutil.rmtree(site.data / "history/trade")
    site.seal("--date", "2024-01-02")
    assert {path: path.read_bytes() for path in site.files()} == before


def test_kills_during_sealing_lose_and_repeat_nothing(site, days):
    site.replay(days[0])
    expected, staging = site.published("tick"), site.data / "history/.staging"
    for draft in range(len(KEPT)):
        shutil.rmtree(site.data / "history", ignore_errors=True)
        sealing = site.spawn("history", "seal", "--data-dir", site.data, stderr=subprocess.DEVNULL)
        while sealing.poll() is None and not (staging / f"{draft}.draft").exists():
            time.sleep(0.001)
        sealing.kill()
        sealing.wait()
        assert len(site.files()) in (0, len(KEPT))
        assert site.rows("tick") == expected
    site.seal()
    # As a kill between two renames would leave it.
    shutil.rmtree(site.data / "history/.sealed")
    shutil.rmtree(site.data / "history/quote")
    for _ in range(2):
        assert site.rows("tick") == expected and site.rows("quote") == site.published("quote")
        site.seal()
    assert len(site.files()) == len(KEPT) and not staging.exists()


def test_a_full_disk_leaves_the_day_absent(site, days):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    site.replay(days[0])
    message = refusal("history", "seal", "--data-dir", site.data, preexec_fn=limit_files)
    assert "File too large" in message and site.files() == []
    site.seal()
    assert site.rows("trade") == site.published("trade")


def own_table(*columns):
    return f"[[table]]\nname = 'own'\ncolumns = {['time timestamp', 'sym symbol', *columns]}"


def test_late_rows_merge_into_a_sealed_day(site):
    site.configure(own_table("n i64"))
    site.load(own="time,sym,n\n2024-01-02T10:00:00,C,1\n2024-01-02T10:00:01,A,2\n")
    site.seal()
    shutil.rmtree(site.data / "journal")
    site.load(own="time,sym,n\n2024-01-02T09:00:00,B,3\n2024-01-02T09:00:01,A,4\n")
    assert site.sql("SELECT n FROM own WHERE sym = 'A'") == [["4"], ["2"]]
    site.seal()
    (path,) = site.data.glob("history/own/*/*")
    assert polars.read_parquet(path)["n"].to_list() == [4, 2, 3, 1]
    assert site.sql("SELECT n FROM own WHERE sym IN ('A', 'C')") == [["4"], ["2"], ["1"]]


def test_days_with_different_columns_query_together(site):
    site.configure(own_table("n i32", "old bool", "code i64"))
    site.load(own="time,sym,n,old,code\n2024-01-02T10:00:00,A,1,true,7\n")
    site.seal()
    site.configure(own_table("code symbol", "n f64", "new money"))
    site.load(own="time,sym,code,n,new\n2024-01-02T11:00:00,A,x,2.5,0.01\n")
    site.load(own="time,sym,code,n,new\n2024-01-03T11:00:00,A,y,3.5,0.02\n")
    for _ in range(2):
        assert site.sql("SELECT date, n, old, new, code FROM own") == [
            ["2024-01-02", "1.0", "true", "", "7"],
            ["2024-01-02", "2.5", "", "0.01", "x"],
            ["2024-01-03", "3.5", "", "0.02", "y"],
        ]
        site.seal()


def test_a_day_that_goes_on_after_sealing_is_counted_once(site):
    site.start_pipeline()
    site.push(3000, "--speed", "2000/s")
    until(lambda: site.sql("SELECT count(*) > 0 FROM tick") == [["true"]])
    site.seal()
    assert site.processes[-1].wait() == 0
    site.end_day()
    for _ in range(2):
        assert site.rows("tick") == site.published("tick")
        site.seal()


def test_a_damaged_file_is_named(site, days):
    site.replay(days[0])
    site.seal()
    path = site.data / "history/trade/date=2024-01-02/data.parquet"
    path.write_bytes(path.read_bytes()[:1000])
    assert str(path) in refusal("sql", "SELECT * FROM trade", "--data-dir", site.data)
    assert site.sql("SELECT count(*) > 0 FROM quote") == [["true"]]


@pytest.mark.parametrize("table", KEPT)
def test_the_first_format_still_reads(table):
    fixture = ROOT / "bin/tickweir-db/tests/format-1"
    rows = parse(tickweir("sql", f"SELECT * EXCEPT (date) FROM {table}", "--data-dir", fixture))
    assert rows == sorted(parse((fixture / f"{table}.csv").read_text()), key=lambda row: row[1])
    query = f"SELECT * EXCEPT (date) FROM {table} WHERE sym = '{rows[-1][1]}'"
    assert parse(tickweir("sql", query, "--data-dir", fixture)) == [
        row for row in rows if row[1] == rows[-1][1]
    ]
