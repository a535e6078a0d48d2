"""kola and aiokdb, unmodified, against the whole pipeline."""

import asyncio
import datetime as dt
import time

import polars as pl
import pytest
from aiokdb import KException, TypeEnum, cv, d9, kf, kj, kk, ks
from aiokdb.client import open_qipc_connection
from conftest import TRADE
from kola.exceptions import KolaError

OPEN = dt.timedelta(hours=9, minutes=30)
SYMBOL = pl.Categorical
TRADES = pl.DataFrame(
    {"time": [OPEN] * 3, "sym": ["A", "B", "A"], "price": [1.5, None, 3.5], "size": [1, 2, None]},
    schema_overrides={"time": pl.Duration("ns"), "sym": SYMBOL},
)


def received(subscriber, table):
    function, name, rows = subscriber.receive()
    assert (function, name) == ("upd", table)
    return rows


def logged(client):
    """The first `.u.i` records of `.u.L`, as aiokdb reads them."""
    count, path = client.sync(".u `i`L")
    with open(path.removeprefix(":"), "rb") as log:
        assert log.read(8)[:4] == b"\xff\x01\0\0"
        body = b"\0\0" + count.to_bytes(4, "little") + log.read()
    return d9(b"\1\0\0\0" + (len(body) + 8).to_bytes(4, "little") + body).kK()


def test_kola_publishes_and_subscribes(plant):
    plant.start()
    feed, everything, only_b = plant.kola(), plant.kola(), plant.kola()
    name, empty = everything.sync(".u.sub", "trade", "")
    assert (name, empty.schema, empty.height) == ("trade", TRADES.schema, 0)
    only_b.sync(".u.sub", "trade", ["B", "C"])
    feed.asyn(".u.upd", "trade", TRADES)
    feed.asyn("upd", "trade", TRADES.get_columns())
    feed.sync(".u.upd", "trade", ["C", 2.5, 7])
    for _ in range(2):
        assert received(everything, "trade").rows() == TRADES.rows()
        assert received(only_b, "trade").rows() == TRADES[1].rows()
    assert received(only_b, "trade").row(0)[1:] == ("C", 2.5, 7)


def test_aiokdb_publishes_and_subscribes(plant):
    async def session():
        _, feed = await open_qipc_connection(port=plant.port, user="feed")
        reader, rdb = await open_qipc_connection(port=plant.port, user="rdb")
        schemas, position = (await rdb.sync_req(cv("(.u.sub[`;`];`.u `i`L)"))).kK()
        tables = {pair.kK()[0].aS(): pair.kK()[1] for pair in schemas.kK()}
        assert {"trade", "flow", "book", "rejected"} <= set(tables)
        assert list(tables) == sorted(tables)
        assert position.kK()[0].aJ() == -(2**63)
        await feed.async_msg(kk(ks(".u.upd"), ks("trade"), kk(ks("A"), kf(1.5), kj(1))))
        function, name, rows = (await reader.read())[1].kK()
        assert (function.aS(), name.aS()) == ("upd", "trade")
        assert rows["time"].t == TypeEnum.KN
        assert [*rows["sym"].kS(), *rows["price"].kF(), *rows["size"].kJ()] == ["A", 1.5, 1]
        with pytest.raises(KException, match="trade: column `price` takes float, got symbol"):
            await feed.sync_req(kk(ks(".u.upd"), ks("trade"), kk(ks("A"), ks("x"), kj(1))))
        today = (await feed.sync_req(cv(".u.d"))).aI()
        plant.command("end-day")
        function, date = (await reader.read())[1].kK()
        assert (function.aS(), date.t, date.aI()) == (".u.end", -TypeEnum.KD, today)
        await feed.async_msg(kk(ks(".u.upd"), ks("trade"), kk(ks("B"), kf(1.5), kj(1))))
        assert list((await reader.read())[1].kK()[2]["sym"].kS()) == ["B"]

    plant.start()
    asyncio.run(asyncio.wait_for(session(), 60))


def test_a_bad_async_update_is_kept_and_counted(plant):
    plant.start()
    feed, watcher = plant.kola(), plant.kola()
    watcher.sync(".u.sub[`rejected;`]")
    feed.asyn(".u.upd", "trade", TRADES.with_columns(pl.col("size").cast(pl.Float64)))
    [row] = received(watcher, "rejected").to_dicts()
    assert (row["reason"], row["table"]) == ("invalid", "trade")
    assert row["detail"] == "column `size` takes long, got float (it is i64)"
    plant.stop()
    assert "1 rejected" in plant.said()


def test_rows_reach_engines_and_ticks_reach_flow_and_book(plant):
    engine = """
    [[engine]]
    name = "doubled"
    kind = "reactive"
    input = "trade"
    by = ["sym"]
    select = ["price * 2 AS twice"]
    """
    plant.start(tables=TRADE + engine)
    feed, doubled, flow, book = (plant.kola() for _ in range(4))
    doubled.sync(".u.sub[`doubled;`A]")
    flow.sync(".u.sub[`flow;`600519.SH]")
    book.sync(".u.sub", "book", "")
    feed.sync(".u.upd", "trade", TRADES[0])
    assert received(doubled, "doubled").rows() == [(OPEN, "A", 3.0)]
    ticks = {
        "time": [OPEN] * 2,
        "sym": ["600519.SH"] * 2,
        "kind": ["add", "trade"],
        "side": ["buy", "sell"],
        "price": [1700.01] * 2,
        "qty": [300, 100],
        "buy_order": [1, 1],
        "sell_order": [None, 2],
    }
    ticks = pl.DataFrame(ticks, schema_overrides={"time": pl.Duration("ns"), "sym": SYMBOL})
    feed.sync(".u.upd", "tick", ticks)
    assert received(flow, "flow")["total_amount"].to_list() == [170001.0]
    assert received(book, "book").select("bid_price_1", "bid_qty_1").row(0) == (1700.01, 300)


def test_passwords_are_read_beside_the_configuration(plant):
    (plant.folder / "users").write_text("feed:secret:publish\n")
    plant.start('users = "users"')
    with pytest.raises(Exception, match="(?i)auth|credential"):
        plant.kola("feed", "wrong")
    feed = plant.kola("feed", "secret")
    feed.sync(".u.upd", "trade", TRADES)
    with pytest.raises(KolaError, match="no right to subscribe"):
        feed.sync(".u.sub", "trade", "")


def test_a_wrong_setting_stops_the_run(plant):
    for setting in ['tables = ["trades"]', 'types.trade.px = "real"', "lisen = 1"]:
        plant.configure(setting)
        assert setting[:5] in plant.command("run", status=1).stderr


def test_confirmed_rows_survive_a_kill_in_the_journal_and_the_log(plant):
    for size in range(3):
        plant.start("log = true")
        plant.kola().sync(".u.upd", "trade", [OPEN, "A", 1.5, size])
        plant.kill()
    plant.start("log = true")
    records = logged(plant.kola())
    assert [size for record in records for size in record.kK()[2].kK()[3].kJ()] == [0, 1, 2]
    plant.stop()
    from_journal = plant.command("replay", plant.folder / "data", "--print", "trade").stdout
    from_log = plant.command("replay", plant.folder / "data/kdb", "--print", "trade").stdout
    assert from_journal.count("T09:30:00.000,A,1.5,") == 3
    assert from_log == from_journal


def test_clients_carry_on_when_the_segments_are_deleted(plant):
    plant.start()
    feed, subscriber = plant.kola(), plant.kola()
    subscriber.sync(".u.sub", "trade", "")
    feed.sync(".u.upd", "trade", TRADES)
    assert received(subscriber, "trade").height == 3
    for segment in plant.segments():
        segment.unlink()
    deadline, size, rounds_after = time.monotonic() + 60, 0, 0
    while rounds_after < 20:
        assert time.monotonic() < deadline
        size += 1
        rounds_after += "making it again" in plant.said()
        feed.sync(".u.upd", "trade", ["C", 1.5, size])
        assert received(subscriber, "trade").select("sym", "size").rows() == [("C", size)]
