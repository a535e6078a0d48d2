"""Start order, restarts, days, signals and other users."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, next_event, run, spawn, take, trade, until

import tickweir
from tickweir import Event

NOBODY = 65534


def test_connecting_waits_for_the_pipeline_without_the_gil(pipeline):
    with pytest.raises(ConnectionError, match="no pipeline named"):
        tickweir.connect(pipeline.instance, timeout=0.01)
    with ThreadPoolExecutor() as pool:
        early = pool.submit(tickweir.connect, pipeline.instance, timeout=PATIENCE)
        time.sleep(0.1)
        trade(pipeline.start().producer())
        assert len(take(early.result().subscribe("trade"), 1)) == 1
    # By now that row is old, and no longer passes for a new one.
    time.sleep(5)
    assert len(early.result().subscribe("trade").poll()) == 0


def test_waiting_lets_other_threads_run(market):
    trades = market.subscribe("trade")
    assert len(trades.wait(0.01)) == 0
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(trades.wait, PATIENCE)
        time.sleep(0.1)
        trade(market.producer())
        assert len(rows.result()) == 1


@pytest.mark.parametrize(
    "blocking",
    [
        "tickweir.connect(market.instance + '-absent', timeout=None)",
        "market.subscribe('flow').wait()",
        "list(market.subscribe('flow'))",
        "market.producer().push_rows('tick', market.schema('tick').null_rows(100_000))",
        "producer = market.producer(); producer.push('tick'); producer.flush()",
    ],
)
def test_ctrl_c_ends_any_wait(pipeline, market, blocking):
    pipeline.process.send_signal(signal.SIGSTOP)
    script = f"""
import signal, numpy, tickweir, tickweir._convert
signal.signal(signal.SIGINT, signal.default_int_handler)
market = tickweir.connect({market.instance!r})
try:
    print("waiting", flush=True)
    {blocking}
except KeyboardInterrupt:
    print("interrupted")
"""
    with spawn(sys.executable, "-c", script) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        try:
            assert child.communicate(timeout=PATIENCE)[0] == "interrupted\n"
        finally:
            child.kill()


def test_a_restart_from_the_journal_leaves_no_gap(pipeline):
    market = pipeline.start(journal=True)
    flow, producer = market.subscribe("flow"), market.producer()
    trade(producer)
    take(flow, 1)
    pipeline.kill()
    assert next_event(flow) == Event.WRITER_GONE and market.status().state == "dead"
    trade(producer)
    pipeline.start(journal=True)
    assert next_event(flow) == Event.RESTARTED
    assert take(flow, 1)["total_amount"].tolist() == [20_020_000]


def test_kept_rows_keep_their_names_after_a_fresh_start(pipeline, market):
    flow, producer = market.subscribe("flow"), market.producer()
    trade(producer, "600519.SH")
    old = take(flow, 1)
    pipeline.kill()
    pipeline.start()
    assert next_event(flow) == Event.RESET
    assert flow.frame(old).to_polars()["sym"].to_list() == ["600519.SH"]
    trade(producer, "000001.SZ")
    trade(producer, "600519.SH")
    kept = flow.frame(np.concatenate([old, take(flow, 2)]))
    assert kept.to_polars()["sym"].to_list() == ["600519.SH", "000001.SZ", "600519.SH"]
    assert until(lambda: market.latest("flow", "000001.SZ")).sym == "000001.SZ"
    assert "signal" not in market.tables()


def test_iterating_shows_the_end_of_day_and_ends_with_the_writer(pipeline, market):
    trades, producer, seen = market.subscribe("trade"), market.producer(), []
    trade(producer)
    producer.end_day()
    for rows in trades:
        seen.append((len(rows), trades.event))
        if trades.event:
            until(lambda: market.status().state == "running")
            pipeline.stop()
    assert seen == [(1, None), (0, Event.END_OF_DAY)] and trades.event == Event.WRITER_GONE


def test_an_exiting_reader_removes_nothing(pipeline, market):
    script = f"import tickweir; tickweir.connect({market.instance!r}).subscribe('flow').poll()"
    run(sys.executable, "-c", script)
    assert pipeline.segment("tables").exists() and pipeline.segment("push").exists()
    assert tickweir.connect(market.instance).status().state == "running"


def test_another_format_is_refused_with_both_versions(pipeline):
    pipeline.segment("tables").write_bytes(b"TWTABLES" + (99).to_bytes(4096, "little"))
    with pytest.raises(
        tickweir.MismatchError, match=r"format 99, and this program reads format \d"
    ):
        tickweir.connect(pipeline.instance)


def test_a_changed_schema_is_refused_with_both_versions(pipeline, market):
    book = market.subscribe("book")
    pipeline.kill()
    pipeline.start("[book]\ndepth = 5\n")
    with pytest.raises(tickweir.MismatchError, match=r"schema \w{8} in the pipeline and \w{8}"):
        book.wait(PATIENCE)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_needs_only_group_read_permission(pipeline, market):
    trade(market.producer())
    until(lambda: market.latest("flow", "600519.SH"))
    assert pipeline.segment("tables").stat().st_mode & 0o777 == 0o640

    def read_as(group):
        # Imports come first, since the other user may not be able to read this Python.
        script = f"""
import os, numpy, tickweir
os.setgroups([]); os.setgid({group}); os.setuid({NOBODY})
try:
    market = tickweir.connect({market.instance!r})
    print(len(market.subscribe("flow", start="day").poll()), market.status().state)
except PermissionError as error:
    print(error)
"""
        return run(sys.executable, "-c", script, stderr=subprocess.STDOUT)

    assert read_as(os.getgid()) == "1 running\n"
    assert "needs read permission; run as the pipeline's user, or join its group" in read_as(NOBODY)
