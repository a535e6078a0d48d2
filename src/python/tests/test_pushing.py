from datetime import datetime, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from support import take, trade

from tickweir import NotRunningError, UsageError

EVERY_TYPE = """
[[table]]
name = "mixed"
columns = [
    "time timestamp", "sym symbol", "peer symbol", "at timestamp", "flag bool", "small i32",
    "big i64", "ratio f64", "cash money", "mood enum(calm,wild)", "note text(6)",
    "prices list(money,3)",
]
"""
SHANGHAI = ZoneInfo("Asia/Shanghai")


@pytest.fixture
def market(pipeline):
    return pipeline.start(EVERY_TYPE)


def echo(market, *rows):
    """The rows as the pipeline publishes them."""
    mixed = market.subscribe("mixed")
    with market.producer() as producer:
        for cells in rows:
            producer.push("mixed", **{"time": datetime.now(SHANGHAI), "sym": "A", **cells})
    return mixed.frame(take(mixed, len(rows)))


def test_every_type_and_its_null_come_back(market):
    cells = {
        "peer": "沪深300",
        "at": datetime(2023, 2, 1, 9, 30, tzinfo=SHANGHAI),
        "flag": True,
        "small": -5,
        "big": 2**62 + 1,
        "ratio": 0.25,
        "cash": 0.29,
        "mood": "wild",
        "note": "涨停",
        "prices": [1.01, None],
    }
    frame = echo(market, dict.fromkeys(cells), {}, cells)
    nulls = dict.fromkeys(cells)
    assert frame.to_polars().drop("time", "sym").to_dicts() == [nulls, nulls, cells]
    assert frame.to_pandas()["big"][2] == 2**62 + 1
    assert cells.items() <= market.join("mixed")[0].to_polars().row(0, named=True).items()
    assert cells.items() <= market.latest("mixed", "A").to_dict().items()


def test_times_of_every_kind_mean_one_instant(market):
    instant = 1_675_215_000_000_000_000
    times = [
        instant,
        np.int64(instant),
        datetime(2023, 2, 1, 9, 30),
        datetime(2023, 2, 1, 1, 30, tzinfo=timezone.utc),
        np.datetime64("2023-02-01T01:30"),
        pd.Timestamp("2023-02-01 09:30:00.000000007"),
    ]
    found = echo(market, *({"at": at} for at in times)).to_polars()["at"].dt.epoch("ns")
    assert found.to_list() == [instant] * 5 + [instant + 7]


def test_money_is_yuan_and_stays_exact(market):
    amounts = [3, 0.1 + 0.2, np.float32(9.99), Decimal("900000000000000.0001")]
    found = echo(market, *({"cash": cash} for cash in amounts)).to_arrow()["cash"]
    assert found.to_pylist() == [3, Decimal("0.3"), Decimal("9.99"), amounts[-1]]


def test_a_value_that_does_not_fit_is_refused_by_column(market):
    producer = market.producer()
    for column, value in [
        ("small", 2**31),
        ("big", 1.5),
        ("cash", float("inf")),
        ("cash", "12"),
        ("mood", "sulky"),
        ("note", "too long"),
        ("prices", [1, 2, 3, 4]),
        ("at", 1.5e9),
        ("at", np.datetime64("9999-01-01")),
        ("peer", 600519),
    ]:
        with pytest.raises(UsageError, match=f"`mixed.{column}` is "):
            producer.push("mixed", **{column: value})
    with pytest.raises(UsageError, match="no column `cost`"):
        producer.push("mixed", cost=1)
    with pytest.raises(UsageError, match="`flow` takes no pushed rows"):
        producer.push("flow")
    assert producer.pushed == 0


def test_raw_rows_are_checked_before_any_is_pushed(market):
    producer, rows = market.producer(), market.schema("tick").null_rows(2)
    rows["sym"] = [1, 2]
    in_yuan = [(name, "f8" if name == "price" else rows.dtype[name]) for name in rows.dtype.names]
    for arguments, words in [
        ((rows, ["", "A"]), "symbol id 2 is not in `symbols`"),
        ((rows, ["A", "B", "C"]), 'must start with ""'),
        ((rows.astype(in_yuan), ["", "A", "B"]), "the rows have dtype"),
    ]:
        with pytest.raises(UsageError, match=words):
            producer.push_rows("tick", *arguments)
    assert producer.pushed == 0


def test_an_impossible_tick_is_listed_in_rejected(market):
    rejected = market.subscribe("rejected")
    trade(market.producer(), qty=-1)
    [row] = rejected.frame(take(rejected, 1)).to_polars().to_dicts()
    assert row["reason"] == "invalid" and "qty" in row["detail"]


def test_closing_frees_the_ring(market):
    kept = []
    for _ in range(40):
        with market.producer() as producer:
            kept.append(producer)
    with pytest.raises(UsageError, match="closed"):
        trade(kept[0])


def test_a_dead_pipeline_does_not_hang_its_producer(pipeline, market):
    producer = market.producer()
    pipeline.kill()
    with pytest.raises(NotRunningError, match="the pipeline has stopped"):
        producer.push_rows("tick", market.schema("tick").null_rows(100_000))
    assert 0 < producer.pushed < 100_000 and not producer.has_room()
