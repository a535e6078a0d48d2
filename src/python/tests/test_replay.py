import io
import os
import signal
import sys
import threading
import time
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import ROOT, SIGNAL, TICKWEIR, run

import tickweir
from tickweir import ReplayError

BARS = """
[[engine]]
name = "bars"
kind = "time_series"
input = "trade"
by = ["sym"]
window = "30m"
select = ["first(price) AS open", "sum(qty) AS volume"]
"""


def threads():
    return len(os.listdir("/proc/self/task"))


def assert_as_printed(frame, table, *arguments):
    ours = frame.to_polars(exact=True).with_columns(pl.col("time").dt.replace_time_zone(None))
    printed = run(TICKWEIR, "replay", *arguments, "--print", table)
    assert len(ours) > 0
    assert_frame_equal(ours, pl.read_csv(io.StringIO(printed), schema=ours.schema))


def test_replay_gives_the_rows_that_the_command_prints(day, tmp_path):
    config = tmp_path / "tickweir.toml"
    config.write_text(BARS + "[book]\ndepth = 3\n")
    tables = ["flow", "restored", "book", "bars"]
    frames = tickweir.replay(sorted(day.rglob("*.csv")), tables=tables, config=config)
    assert list(frames) == tables
    for table, frame in frames.items():
        assert_as_printed(frame, table, day, "--config", config)


def test_each_day_of_a_journal_keeps_its_own_names(tmp_path):
    for seed, when, venue in [("1", "2024-01-02", "sse"), ("2", "2024-01-03", "szse")]:
        market = ["--seed", seed, "--date", when, "--exchanges", venue, "--stocks", "2"]
        run(TICKWEIR, "simulate", *market, "--events", "500", "--out", tmp_path / "files")
    data = tmp_path / "data"
    run(TICKWEIR, "replay", tmp_path / "files", "--data-dir", data, "--print", "rejected")
    assert_as_printed(tickweir.replay(data, "trade")["trade"], "trade", tmp_path / "files")
    second = tickweir.replay(data, "trade", date=date(2024, 1, 3))["trade"].to_polars()
    assert set(second["sym"].str.slice(-2)) == {"SZ"}


@pytest.mark.parametrize("max_rows", [7, 5_000])
def test_batches_add_up_to_the_whole(day, max_rows):
    tables = ["restored", "trade", "rejected"]
    pieces = list(tickweir.replay_batches(day, tables, max_rows=max_rows))
    assert max(len(frame) for _, frame in pieces) == max_rows
    for table, whole in tickweir.replay(day, tables).items():
        joined = pl.concat(frame.to_polars() for name, frame in pieces if name == table)
        assert_frame_equal(joined, whole.to_polars())


def test_an_abandoned_replay_leaves_no_thread(day):
    before = threads()
    for _ in tickweir.replay_batches(day, "tick", max_rows=1):
        assert threads() > before
        break
    time.sleep(0.2)
    assert threads() <= before


def test_ctrl_c_ends_a_replay(tmp_path):
    run(TICKWEIR, "simulate", "--events", "300000", "--out", tmp_path)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    frames = None
    with pytest.raises(KeyboardInterrupt) as caught:
        timer.start()
        frames = tickweir.replay(tmp_path, ["book", "queue"])
        timer.join()
    assert frames is None and caught.traceback[-1].name == "replay"


def test_rejected_input_is_a_warning(day, tmp_path):
    header, first, *rest = max(day.rglob("*4_24*.csv")).read_text().splitlines(keepends=True)
    repeated = tmp_path / "20240102.csv"
    repeated.write_text("".join([header, first, first, *rest]))
    with pytest.warns(tickweir.ReplayWarning, match="1 rejected as duplicates"):
        rejected = tickweir.replay(repeated, "rejected")["rejected"]
    assert rejected.to_polars()["reason"].to_list() == ["duplicate"]


def test_errors_say_where(day, tmp_path):
    config, rows = tmp_path / "signal.toml", tmp_path / "signal.csv"
    config.write_text(SIGNAL)
    rows.write_text("time,sym,score\n2024-01-02T09:30:00,A,high\n")
    with pytest.raises(ReplayError, match=r"signal\.csv.*2.*score"):
        tickweir.replay(tables="signal", config=config, table_files={"signal": rows})
    config.write_text("\nzoen = 1\n")
    with pytest.raises(ReplayError, match=r"signal\.toml:2:1: unknown field `zoen`"):
        tickweir.replay(day, config=config)
    with pytest.raises(ReplayError, match="no table `flows`"):
        tickweir.replay(day, "flows")
    with pytest.raises(ReplayError, match=r"absent\.csv"):
        tickweir.replay(tmp_path / "absent.csv")
    with pytest.raises(tickweir.UsageError, match="no files"):
        tickweir.replay(day.glob("*.nothing"))


def test_the_example_plots_a_stock(day, tmp_path):
    symbol = tickweir.replay(day)["flow"].to_polars()["sym"][0]
    example = ROOT / "src/python/examples/net_inflow.py"
    run(sys.executable, example, symbol, day, "--out", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
