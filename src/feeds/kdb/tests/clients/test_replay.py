"""`tickweir replay` of tickerplant logs."""

import datetime as dt
import io

import polars as pl
from aiokdb import b9, d9, kf, kj, kk, ks

REAL_TRADE = """
[[table]]
name = "trade"
columns = ["time timestamp", "sym symbol", "price f64", "size i32", "stop bool",
           "cond text(1)", "ex text(1)", "side symbol"]
"""
HEADER = b"\xff\x01\0\0\0\0\0\0"


def record(sym, price=1.5, hour=9):
    time = b"\xf0" + (hour * 3600 * 10**9).to_bytes(8, "little")
    price = kf(price) if isinstance(price, float) else kj(price)
    cells = b"".join(b9(cell)[8:] for cell in [ks(sym), price, kj(1)])
    start = b9(kk(ks("upd"), ks("trade"), kk()))[8:-4]
    return start + (4).to_bytes(4, "little") + time + cells


def printed(plant, *arguments, table="trade"):
    done = plant.command("replay", *arguments, "--print", table)
    return pl.read_csv(io.StringIO(done.stdout), try_parse_dates=True), done.stderr


def test_a_real_log_gives_what_another_reader_finds_in_it(plant, real_log):
    body = b"\0\0" + (100).to_bytes(4, "little") + real_log.read_bytes()[8:]
    records = d9(b"\1\0\0\0" + (len(body) + 8).to_bytes(4, "little") + body).kK()
    updates = [record.kK()[2].kK() for record in records if record.kK()[1].aS() == "trade"]
    plant.configure(tables=REAL_TRADE)
    rows, said = printed(plant, real_log)
    assert rows["sym"].to_list() == [sym for columns in updates for sym in columns[1].kS()]
    assert rows["price"].to_list() == [price for columns in updates for price in columns[2].kF()]
    since_2000 = dt.timedelta(microseconds=updates[0][0].kJ()[0] // 1000)
    assert rows["time"][0] == dt.datetime(2000, 1, 1) + since_2000
    assert "table `quote`: declare it as a [[table]]; its data is timestamp, symbol, float" in said
    assert printed(plant, real_log, table="rejected")[0].height == 50
    plant.configure(tables="")
    assert "no record" in plant.command("replay", real_log, "--print", "trade", status=1).stderr


def test_a_folder_is_replayed_by_date_and_journalled_once(plant):
    plant.configure()
    logs = plant.folder / "logs"
    logs.mkdir()
    (logs / "a2024.08.23").write_bytes(HEADER + record("B"))
    (logs / "b2024.08.22").write_bytes(HEADER + record("A") + record("C", hour=10))
    (logs / "b2024.08.22.old1").write_bytes(HEADER + record("X"))
    for _ in range(2):
        rows, _ = printed(plant, logs, "--data-dir", plant.folder / "kept")
    times = [dt.datetime(2024, 8, day, hour) for day, hour in [(22, 9), (22, 10), (23, 9)]]
    assert rows.select("time", "sym").rows() == list(zip(times, "ACB"))
    assert printed(plant, plant.folder / "kept")[0].equals(rows)


def test_bad_records_and_a_torn_tail_are_reported_and_other_damage_refused(plant):
    plant.configure()
    log = plant.folder / "undated.log"
    for tail in [record("D")[:-3], bytes(4096)]:
        log.write_bytes(HEADER + record("A") + record("B", price=2) + record("C") + tail)
        rows, said = printed(plant, log, "--date", "2024-08-22")
        assert rows["sym"].to_list() == ["A", "C"]
        assert "record 2 is rejected: table `trade`: column `price` takes float, got long" in said
        assert f"its last {len(tail)} bytes, from record 4 on" in said
    assert "--date" in plant.command("replay", log, "--print", "trade", status=1).stderr
    log.write_bytes(HEADER + record("A") + b"\x03" * 20 + record("B"))
    arguments = ["replay", log, "--date", "2024-08-22", "--print", "trade"]
    assert "damaged" in plant.command(*arguments, status=1).stderr
