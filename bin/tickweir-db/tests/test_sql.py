"""What queries mean."""

import bisect
import os
import pty
import re
import subprocess
from collections import defaultdict
from decimal import Decimal

import duckdb
import pytest
from harness import TICKWEIR, refusal, tickweir


def column(site, query):
    return [cell for (cell,) in site.sql(query)]


def test_csv_is_exact_and_text_stays_text(small):
    assert tickweir("sql", "SELECT * FROM fills", "--data-dir", small.data).splitlines() == [
        "date,time,sym,price,note",
        "2024-01-02,2024-01-02T07:00:00.000,A,10.07,early",
        '2024-01-02,2024-01-02T09:30:00.000,A,10.01,"a,b"',
        "2024-01-02,2024-01-02T09:30:00.000,A,10.03,",
        "2024-01-02,2024-01-02T09:31:30.000001,A,-0.0005,last",
        '2024-01-02,2024-01-02T09:30:00.000,B,20.50,"\'=1+1"',
    ]


@pytest.mark.parametrize(
    "condition, count",
    [
        ("time = '2024-01-02 09:30:00'", 3),
        ("time = '2024-01-02T09:30'", 3),
        ("time = TIMESTAMP '2024-01-02 09:30:00'", 3),
        ("time = TIMESTAMPTZ '2024-01-02 09:30:00'", 3),
        ("time = TIMESTAMP '2024-01-02 09:29:00' + INTERVAL '1 minute'", 3),
        ("time IN ('2024-01-02 09:30:00', '2024-01-02 07:00:00')", 4),
        ("time = '2024-01-02T01:30:00Z'", 3),
        ("time BETWEEN '2024-01-02T01:30:00Z' AND '2024-01-02 09:31'", 3),
        ("time >= '2024-01-02'", 5),
        ("time >= DATE '2024-01-02'", 5),
        ("time::date = date", 5),
        ("time >= date", 5),
        ("time >= date::timestamptz", 5),
        ("time - date = INTERVAL '7 hours'", 1),
        ("time = date + INTERVAL '9 hours 30 minutes'", 3),
        ("time < now() AND date < current_date", 5),
        ("date_trunc('day', time) = '2024-01-02'", 5),
        ("time < '2024-01-02'", 0),
        ("time > '9:30'", 1),
        ("TIME '09:30:00' <= time", 4),
        ("time NOT BETWEEN '09:30' AND '09:31'", 2),
        ("extract(hour FROM time) = 7", 1),
        ("price = 10.07", 1),
        ("price > 10.03", 2),
        ("price IN (10.01, 10.03, -0.0005, 20.5)", 4),
        ("sym <> 'A'", 1),
        ("sym = 'B' OR price < 0", 2),
        ("date > '2024-01-02' OR sym = 'B'", 1),
    ],
)
def test_conditions(small, condition, count):
    assert len(small.sql(f"SELECT 1 FROM fills WHERE {condition}")) == count


@pytest.mark.parametrize(
    "arguments, starts",
    [
        ("'1 day', time", ["2024-01-02T00:00"]),
        ("INTERVAL '7 days', time", ["2024-01-01T00:00"]),
        ("'1 hour', time, '30 minutes'", ["2024-01-02T06:30", "2024-01-02T09:30"]),
        ("'1m', time", ["2024-01-02T07:00", "2024-01-02T09:30", "2024-01-02T09:31"]),
    ],
)
def test_buckets_follow_the_markets_clock(small, arguments, starts):
    query = f"SELECT DISTINCT time_bucket({arguments}) AS t FROM fills ORDER BY t"
    assert column(small, query) == [f"{start}:00.000" for start in starts]


def test_a_zone_with_summer_time(site):
    site.configure("zone = 'America/New_York'\n[[table]]\nname = 't'\ncolumns = ['time timestamp']")
    site.load(t="time\n2024-03-10T01:00:00\n2024-03-10T23:30:00\n")
    site.seal()
    query = "SELECT time_bucket('1 day', time), count(*), max(time) FROM t WHERE time >= '01:00' GROUP BY 1"
    assert site.sql(query) == [["2024-03-10T00:00:00.000", "2", "2024-03-10T23:30:00.000"]]


@pytest.mark.parametrize(
    "operator, bids",
    [
        (">=", ["", "2.0", "2.0", "4.0", ""]),
        (">", ["", "", "", "4.0", ""]),
        ("<=", ["2.0", "2.0", "2.0", "", "5.0"]),
        ("<", ["2.0", "4.0", "4.0", "", "5.0"]),
    ],
)
def test_the_last_arrival_wins_an_as_of_tie(small, operator, bids):
    join = f"ASOF JOIN bids b MATCH_CONDITION (f.time {operator} b.time) USING (sym)"
    assert column(small, f"SELECT bid FROM fills f {join}") == bids


def test_as_of_join_across_days_agrees_with_a_search(market):
    quotes = defaultdict(list)
    for time, sym, bid, *_ in market.published("quote"):
        quotes[sym].append((time, bid))
    expected = []
    for time, sym, *_ in market.published("trade"):
        at = bisect.bisect_right(quotes[sym], time, key=lambda quote: quote[0])
        expected.append([time, sym, quotes[sym][at - 1][1] if at else ""])
    join = "ASOF JOIN quote q MATCH_CONDITION (t.time >= q.time) ON t.sym = q.sym"
    assert sorted(market.sql(f"SELECT t.time, t.sym, bid_price FROM trade t {join}")) == sorted(
        expected
    )


def test_first_and_last_go_by_arrival(market):
    prices = defaultdict(list)
    for time, sym, price, *_ in market.published("trade"):
        prices[sym, time[:13]].append(price)
    query = "SELECT first(price), last(price) FROM trade GROUP BY sym, time_bucket('1h', time)"
    assert sorted(market.sql(query)) == sorted([some[0], some[-1]] for some in prices.values())


@pytest.mark.parametrize("date", ["2024-01-02", "2024-01-03"])
def test_filters_prune(market, date):
    rows = f"FROM tick WHERE date = '{date}' AND sym IN ('600000.SH', 'none')"
    (count,) = column(market, f"SELECT count(*) {rows}")
    scan = re.search(r"days=(\d+), rows=(\d+)", str(market.sql(f"EXPLAIN SELECT qty {rows}")))
    assert int(count) > 0 and scan.groups() == ("1", count)


def test_time_prunes_sealed_days(market):
    assert "days=1," in str(market.sql("EXPLAIN SELECT qty FROM tick WHERE time > '2024-01-03'"))


def test_columns_are_named_as_written(small):
    query = (
        "SELECT sym, last(price), sum(price) FROM fills GROUP BY sym ORDER BY sum(price) LIMIT 1"
    )
    assert (
        tickweir("sql", query, "--data-dir", small.data)
        == "sym,last(price),sum(price)\nB,20.50,20.50\n"
    )


def test_parquet_output(small, tmp_path):
    out = tmp_path / "out.parquet"
    tickweir("sql", "-", "--data-dir", small.data, "--out", out, input="SELECT * FROM fills")
    assert duckdb.sql(f"SELECT sum(price), max(sym) FROM '{out}'").fetchall() == [
        (Decimal("50.6095"), "B")
    ]
    refusal("sql", "SELECT 1 / (count(*) - 5) FROM fills", "--data-dir", small.data, "--out", out)
    assert list(tmp_path.iterdir()) == [out] and duckdb.sql(f"FROM '{out}'").shape == (5, 5)


def test_a_terminal_gets_a_table(small):
    ours, theirs = pty.openpty()
    query = "SELECT sym, price FROM fills WHERE sym = 'B'"
    subprocess.run([TICKWEIR, "sql", query, "--data-dir", small.data], stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    assert "│ B   ┆ 20.50 │" in shown and "1 row" in shown


@pytest.mark.parametrize(
    "query, words",
    [
        ("SELECT * FROM trades", "it has: bids, fills, flow"),
        ("SELECT prise FROM fills", "prise"),
        ("SELEKT 1", "Column: 1"),
        ("SELECT 1; SELECT 2", "one query"),
        ("SELECT time_bucket('1 month', time) FROM fills", "date_trunc"),
        pytest.param("SELECT " + "1+" * 100_000 + "1", "one chain", id="deep"),
        pytest.param("SELECT 1" + " UNION SELECT 1" * 10_000, "SELECTs", id="unions"),
        pytest.param("SELECT " + " " * 300_000 + "1", "the limit is", id="long"),
    ],
)
def test_mistakes_are_explained(small, query, words):
    assert words in refusal("sql", "-", "--data-dir", small.data, input=query)


def test_wrong_places_and_settings_are_explained(site):
    assert "not a data directory" in refusal("sql", "SELECT 1", "--data-dir", site.folder)
    site.configure("[history]\ntables = ['trades']")
    assert "`trades`" in refusal("history", "seal", "--config", site.config)
    site.configure("[history]\nlisen = '127.0.0.1:0'")
    assert "lisen" in refusal("history", "seal", "--config", site.config)
