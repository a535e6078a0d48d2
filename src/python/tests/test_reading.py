from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support import PATIENCE, flood, take, trade, until

import tickweir
from tickweir import Event, MissedRowsWarning, UsageError


def test_tables_and_schemas_are_listed(market):
    assert {"tick", "trade", "flow", "restored", "book", "signal"} <= set(market.tables())
    signal = market.schema("signal")
    assert signal.columns == {"time": "timestamp", "sym": "symbol", "score": "f64"}
    assert signal.takes_pushes and not market.schema("flow").takes_pushes
    assert market.schema("tick").codes("side") == {"buy": 1, "sell": 2}
    assert market.schema("queue").dtype["bid_queue"]["values"].shape == (50,)
    assert (market.zone, market.status().state) == ("Asia/Shanghai", "running")


def test_polled_rows_are_raw_and_belong_to_the_caller(market):
    trades, producer = market.subscribe("trade"), market.producer()
    empty = trades.poll()
    assert (len(empty), empty.dtype, trades.event) == (0, trades.schema.dtype, None)
    trade(producer, price=1801.01, side="buy")
    first = trades.wait(PATIENCE)
    trade(producer, "000001.SZ")
    second = trades.wait(PATIENCE)
    assert first[["price", "qty", "side"]].tolist() == [(18_010_100, 100, 1)]
    assert first["price"][0] / tickweir.UNITS_PER_YUAN == 1801.01
    assert [trades.name(rows["sym"][0]) for rows in (first, second)] == ["600519.SH", "000001.SZ"]
    assert trades.symbols() == market.symbols() == ["", "600519.SH", "000001.SZ"]


def test_frames_carry_names_zoned_times_and_yuan(market):
    now = datetime.now(ZoneInfo("Asia/Shanghai"))
    ticks, producer = market.subscribe("tick"), market.producer()
    trade(producer, price=1801.01, time=now, channel=1, seq=7)
    trade(producer, "000001.SZ", time=now)
    frame = ticks.frame(np.sort(take(ticks, 2), order="sym"))

    arrow, polars, pandas = frame.to_arrow(), frame.to_polars(), frame.to_pandas()
    assert len(frame) == 2 and frame.columns == list(ticks.schema.columns)
    assert pa.table(frame) == arrow
    assert arrow["price"].to_pylist() == [Decimal("1801.01"), Decimal("10.01")]
    assert frame.to_polars(exact=True)["price"].to_list() == arrow["price"].to_pylist()
    assert polars.schema["time"] == pl.Datetime("ns", "Asia/Shanghai")
    assert polars.select("time", "sym", "kind", "price", "seq").rows() == [
        (now, "600519.SH", "trade", 1801.01, 7),
        (now, "000001.SZ", "trade", 10.01, None),
    ]
    assert (pandas["time"][0].hour, pandas["price"][0]) == (now.hour, 1801.01)
    assert (pandas["price"].dtype, pandas["seq"].dtype) == ("float64", "Int64")
    assert ticks.frame(ticks.poll()).to_polars().schema == polars.schema


def test_latest_gives_one_row_a_stock(market):
    assert len(market.latest("flow")) == 0 and market.latest("flow", "600519.SH") is None
    with market.producer() as producer:
        for sym in ["600519.SH", "000001.SZ", "600519.SH"]:
            trade(producer, sym)
    until(lambda: market.status().rows["flow"] == 3)
    until(lambda: market.latest("flow", "600519.SH").buy_small_count == 2)

    everyone, row = market.latest("flow").to_polars(), market.latest("flow", "600519.SH")
    assert everyone.select("sym", "total_amount").rows() == [
        ("600519.SH", 2002),
        ("000001.SZ", 1001),
    ]
    assert row.to_dict() == dict(row) == everyone.row(0, named=True)
    assert row.total_amount == row["total_amount"] == 2002.0
    assert row.to_numpy()["total_amount"] == 20_020_000
    with pytest.raises(AttributeError, match="no column `price`; it has time, sym"):
        _ = row.price


def test_a_join_continues_exactly_after_its_snapshot(market):
    producer = market.producer()
    trade(producer)
    until(lambda: market.latest("flow", "600519.SH"))
    before, after = market.join("flow")
    trade(producer)
    assert before.to_polars()["total_amount"].to_list() == [1001]
    assert take(after, 1)["total_amount"].tolist() == [20_020_000]


@pytest.mark.parametrize("symbols", ["000001.SZ", ["000001.SZ", "000002.SZ"], {"000001.SZ"}])
def test_a_filter_admits_symbols_that_appear_later(market, symbols):
    trades, producer = market.subscribe("trade", symbols), market.producer()
    for qty, sym in enumerate(["600519.SH", "000001.SZ"] * 2, start=1):
        trade(producer, sym, qty=qty)
    assert take(trades, 2)["qty"].tolist() == [2, 4]


def test_a_subscription_starts_where_it_is_told(market):
    flood(market, 5)
    whole = market.subscribe("trade", start="day")
    assert (whole.backlog, whole.poll(max_rows=2)["qty"].tolist()) == (5, [1, 2])
    assert market.subscribe("trade", start=whole.positions).poll()["qty"].tolist() == [3, 4, 5]
    assert len(market.subscribe("trade").poll()) == 0


def test_missed_rows_are_counted_and_polling_goes_on(market):
    warned, strict = market.subscribe("trade"), market.subscribe("trade")
    flood(market, 150_000)
    with pytest.warns(MissedRowsWarning, match=r"missed \d+ rows of `trade`") as caught:
        rows = warned.poll()
    assert caught[0].filename == __file__ and warned.event == Event.LAPPED
    assert warned.missed > 0 and rows["qty"].tolist() == list(range(warned.missed + 1, 150_001))
    assert len(warned.poll()) == 0 and warned.event is None

    # This suite makes warnings errors, which must cost no further row.
    with pytest.raises(MissedRowsWarning):
        strict.poll()
    assert np.array_equal(strict.poll(), rows)


def test_mistakes_are_named(market, tmp_path):
    flow = market.subscribe("flow")
    for mistake, words in [
        (lambda: market.subscribe("flows"), "no table `flows`; it has .*flow,"),
        (lambda: market.subscribe("flow", start="then"), '"now", "day" or row numbers'),
        (lambda: market.subscribe("flow", start=[0] * 99), "a row number for each"),
        (lambda: market.latest("flow", "x" * 33), "longer than 32 bytes"),
        (lambda: market.producer("ordered"), "sparse"),
        (lambda: flow.wait(float("nan")), "NaN"),
        (lambda: flow.frame(market.schema("tick").null_rows(1)), "the rows have dtype"),
        (lambda: tickweir.connect("../etc"), "cannot name an instance"),
    ]:
        with pytest.raises(UsageError, match=words):
            mistake()
    with pytest.raises(tickweir.NotRunningError, match="tickweir history serve"):
        market.subscribe("flow", start="day", history=tmp_path)
