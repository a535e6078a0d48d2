"""`history serve`, through PostgreSQL's own clients."""

import threading
import time
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
import pytest
from harness import KEPT, parse, refusal, until

SHANGHAI = ZoneInfo("Asia/Shanghai")
SMALL_RUNS = '[history]\nbuffer = "200KB"\n'
ENDLESS = "SELECT max(value % 7) FROM generate_series(1, 100000000000)"


def test_psql_and_psycopg_query_a_live_day(site):
    site.configure(SMALL_RUNS + "[placement]\nshards = 2")
    site.serve()
    site.start_pipeline()
    assert site.push(8000).wait() == 0
    trades = site.published("trade")
    totals = (len(trades), sum(Decimal(trade[4]) for trade in trades))
    query = "SELECT count(*), sum(amount) FROM trade"
    with site.connect() as connection:
        assert connection.execute(query).fetchone() == totals
    assert [(int(n), Decimal(total)) for n, total in parse(site.psql(query).stdout)] == [totals]
    assert site.rows("trade") == trades and site.files() == []
    site.end_day()
    until(lambda: len(site.files()) == len(KEPT))
    assert site.rows("restored") == site.published("restored")
    assert "ERROR" not in site.log.read_text()


def test_kills_during_write_down_lose_and_repeat_nothing(site):
    site.configure(SMALL_RUNS).start_pipeline()
    feed = site.push(20000, "--speed", "8000/s")
    for pause in [0.3, 0.02, 0.1, 0.4, 0.05, 0.2]:
        server = site.serve()
        time.sleep(pause)
        server.kill()
        server.wait()
    site.serve()
    assert feed.wait() == 0
    assert site.rows("tick") == site.published("tick")
    site.end_day()
    until(lambda: len(site.files()) == len(KEPT))
    for table in KEPT:
        assert site.rows(table) == site.published(table)


def test_queries_across_write_down_and_sealing_see_each_row_once(site):
    site.configure(SMALL_RUNS).start_pipeline()
    site.serve()
    feed, seen = site.push(8000, "--speed", "8000/s"), 0
    # A channel's numbers have no gaps, so any whole prefix of the day has these equal.
    query = "SELECT count(*), count(DISTINCT seq), max(seq) FROM tick GROUP BY exchange, channel"
    ending = threading.Thread(target=lambda: (feed.wait(), site.end_day()))
    ending.start()
    with site.connect() as connection:
        is_last = False
        while not is_last:
            is_last = not ending.is_alive() and len(site.files()) == len(KEPT)
            channels = connection.execute(query).fetchall()
            assert all(len(set(counts)) == 1 for counts in channels)
            total = sum(counts[0] for counts in channels)
            assert total >= seen
            seen = total
    assert seen == len(site.published("tick"))


def test_ticks_after_the_end_of_the_day_join_it(site):
    site.configure("[history]\ntables = ['tick', 'flow']").start_pipeline()
    site.serve()
    assert site.push(2000).wait() == 0
    site.end_day()
    until(lambda: len(site.files()) == 2)
    expected = site.rows("flow")
    # The same ticks again, into a journal that stays open.
    assert site.push(2000).wait() == 0
    assert site.rows("flow") == expected
    until(lambda: " with " in site.log.read_text())
    assert site.rows("flow") == expected and len(site.files()) == 2


def test_a_late_server_seals_the_days_that_it_missed(site, days):
    site.replay(*days)
    site.serve()
    until(lambda: len(site.files()) == 2 * len(KEPT))
    assert site.rows("trade") == site.published("trade")
    assert "already running" in refusal(
        "history", "serve", "--data-dir", site.data, "--listen", "127.0.0.1:0"
    )


@pytest.mark.parametrize("binary", [False, True])
def test_types(small, binary):
    query = """SELECT date, time, sym, price, -price * 100000000, note, 1.5, 2::int, price > 0,
        time::time, time - TIMESTAMPTZ '2024-01-02 09:30:00+08:00', NULL, CASE WHEN true THEN 1 ELSE 2.5 END
        FROM fills WHERE note = 'last'"""
    moment = datetime(2024, 1, 2, 9, 31, 30, 1, SHANGHAI)
    with small.connect() as connection:
        row = connection.execute(query, binary=binary).fetchone()
    assert row == (
        *(date(2024, 1, 2), moment, "A", Decimal("-0.0005"), Decimal(50000), "last", 1.5, 2, False),
        *(moment.time(), timedelta(seconds=90, microseconds=1), None, 1.0),
    )
    assert row[1].tzinfo == SHANGHAI


@pytest.mark.parametrize("form", ["%s", "%b", "%t"])
@pytest.mark.parametrize(
    "condition, value, count",
    [
        ("sym = {}", "B", 1),
        ("sym = {}", "B' OR 'x' = 'x", 0),
        ("sym = {}", None, 0),
        ("sym = ANY({})", ["B", 'no "such", one'], 1),
        ("date = {}", date(2024, 1, 2), 5),
        ("time = {}", datetime(2024, 1, 2, 9, 30), 3),
        ("time = {}", datetime(2024, 1, 2, 1, 30, tzinfo=timezone.utc), 3),
        ("time - {} > '2024-01-02 09:30'", timedelta(seconds=80), 1),
        ("price = {}", Decimal("-0.0005"), 1),
        ("price = {}", 10.07, 1),
        ("price > {}", -1, 5),
        ("true LIMIT {}", 2, 2),
    ],
)
def test_parameters(small, form, condition, value, count):
    with small.connect() as connection:
        query = f"SELECT sym FROM fills WHERE {condition.format(form)}"
        assert len(connection.execute(query, [value], prepare=True).fetchall()) == count


def test_a_driver_that_asks_for_parameter_types(small):
    with small.connect() as connection:
        wire = connection.pgconn
        wire.prepare(b"q", b"SELECT price FROM fills WHERE sym = $1 AND time > $2")
        described = wire.describe_prepared(b"q")
        assert [described.param_type(0), described.param_type(1), described.ftype(0)] == [
            25,
            1184,
            1700,
        ]
        assert (
            wire.exec_prepared(b"q", [b"B", b"2024-01-02 01:00:00+00"]).get_value(0, 0) == b"20.50"
        )


@pytest.mark.parametrize(
    "query, words",
    [
        ("SELECT current_setting('server_version_num')::int/100 as version", "1600"),
        ("select pg_catalog.version()", "PostgreSQL"),
        ("SET extra_float_digits = 3; SHOW TimeZone", "Asia/Shanghai"),
        ("SHOW TABLES", "fills"),
        ("DESCRIBE fills", "price"),
        ("SELECT column_name FROM information_schema.columns WHERE table_name = 'bids'", "bid"),
        ("-- ping", ""),
    ],
)
def test_what_tools_ask(small, query, words):
    answer = small.psql(query)
    assert answer.returncode == 0 and words in answer.stdout, answer.stderr


@pytest.mark.parametrize(
    "statement",
    [
        "COPY fills TO '{folder}/copy.csv'",
        "COPY (SELECT 1) TO '{folder}/copy.csv'",
        "EXPLAIN ANALYZE COPY fills TO '{folder}/copy.csv'",
        "CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '{folder}/fills.csv'",
        "SELECT * FROM '{folder}/fills.csv'",
        "SELECT * FROM read_csv('{folder}/fills.csv')",
        'SELECT * FROM "../history/fills"',
        "SELECT * INTO x FROM fills",
        "INSERT INTO fills SELECT * FROM fills",
        "WITH one AS (SELECT 1) DELETE FROM fills",
        "DROP TABLE fills",
        "SET datafusion.runtime.memory_limit = '100G'",
        "SELECT repeat('x', 2000000000)",
    ],
)
def test_it_is_read_only(small, statement):
    before = sorted(small.folder.rglob("*"))
    assert "ERROR" in small.psql(statement.format(folder=small.folder)).stderr
    assert sorted(small.folder.rglob("*")) == before


def test_the_time_limit_ends_the_query_and_not_the_connection(small):
    with small.connect(autocommit=True) as connection:
        with pytest.raises(psycopg.errors.QueryCanceled, match="query_timeout"):
            connection.execute(ENDLESS)
        assert connection.execute("SELECT count(*) FROM fills").fetchone() == (5,)


def test_so_do_the_memory_limit_and_cancelling(site):
    site.configure('[history]\nquery_memory = "32MB"').serve()
    with site.connect(autocommit=True) as connection:
        with pytest.raises(psycopg.errors.OutOfMemory, match="query_memory"):
            connection.execute("SELECT value FROM generate_series(1, 100000000) ORDER BY -value")
        threading.Timer(0.3, connection.cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
            connection.execute(ENDLESS)
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_passwords(site):
    assert "password_file" in refusal(
        "history", "serve", "--config", site.config, "--listen", "0.0.0.0:0"
    )
    (site.folder / "password").write_text("open sesame\n")
    site.configure('[history]\npassword_file = "password"').serve()
    for password in ["wrong", None]:
        with pytest.raises(psycopg.OperationalError, match="(?i)password"):
            site.connect(password=password)
    with site.connect(password="open sesame") as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)
