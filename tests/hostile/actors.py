"""The Python processes of a hostile day: `actors.py ROLE ARGUMENT...`.

Each does what the manual asks of a client and no more. Readers print as src/c/tests/dump.c does.
"""

import csv
import itertools
import socket
import struct
import sys
import time
import warnings
from pathlib import Path

import aiokdb as q
import numpy as np

import tickweir

# Of each table that kdb+ clients get, the columns that are compared.
KDB_COLUMNS = {"bars": ["volume"], "notes": ["n"], "trade": ["qty", "buy_order", "sell_order"]}


def paced(first, count, begin, seconds):
    """Ranges of the rows from `first` on, each once it is due."""
    while first < count:
        time.sleep(0.01)
        due = min(int(count * (time.time() - float(begin)) / float(seconds)), count, first + 500)
        if due > first:
            yield first, due
            first = due


def patiently(attempt):
    while True:
        try:
            return attempt()
        except tickweir.NotRunningError:
            time.sleep(0.02)


def push_all(producer, table, rows, symbols):
    before = producer.pushed
    patiently(lambda: producer.push_rows(table, rows[producer.pushed - before :], symbols))


def adapter(*pace):
    """SSE's ticks. It may be killed, and then repeats some, which their numbers give away."""
    producer, progress = patiently(lambda: tickweir.connect().producer("gapless")), Path("taken")
    ticks = np.fromfile("sse.ticks", patiently(tickweir.connect).schema("tick").dtype)
    symbols = Path("sse.symbols").read_text().split("\n")
    progress.touch()
    for first, end in paced(progress.stat().st_size, len(ticks), *pace):
        push_all(producer, "tick", ticks[first:end], symbols)
        patiently(producer.flush)
        with progress.open("ab") as file:
            file.truncate(end)


def signals(*pace):
    """Rows with no sequence number, pushed once and not flushed: nothing could hide a repeat."""
    rows = list(csv.DictReader(Path("signals.csv").read_text().splitlines()))
    producer = patiently(lambda: tickweir.connect().producer())
    for first, end in paced(0, len(rows), *pace):
        for row in rows[first:end]:
            cells = {"time": int(row["time"]), "sym": row["sym"], "n": int(row["n"])}
            patiently(lambda cells=cells: producer.push("signals", **cells))
    patiently(producer.flush)


def reader(table, history=None):
    warnings.simplefilter("ignore", tickweir.MissedRowsWarning)
    rows, missed = tickweir.connect().subscribe(table, start="day", history=history), 0
    print("ready", flush=True)
    while rows.event != tickweir.Event.END_OF_DAY:
        batch = patiently(rows.wait)
        lines = [f"missed {rows.missed - missed}"] * (rows.missed > missed)
        lines += ["reset"] * (rows.event == tickweir.Event.RESET)
        raw = batch.view("u1").reshape(len(batch), batch.itemsize)
        lines += [f"{rows.name(id)} {row.tobytes().hex()}" for id, row in zip(batch["sym"], raw)]
        print("".join(f"{line}\n" for line in lines), end="", flush=True)
        missed = rows.missed


class Handle:
    """A blocking kdb+ connection."""

    def __init__(self):
        self.socket = socket.create_connection(("127.0.0.1", 5010))
        self.socket.sendall(b"test\3\0")
        self.stream = self.socket.makefile("rb")
        self.read(1)

    def read(self, count):
        if len(data := self.stream.read(count)) < count:
            raise ConnectionResetError
        return data

    def receive(self):
        header = self.read(8)
        message = q.d9(header + self.read(int.from_bytes(header[4:], "little") - 8))
        if message.t == q.TypeEnum.KRR:
            raise q.KException(message.aS())
        return message

    def call(self, message):
        self.socket.sendall(q.b9(message, msgtype=q.MessageType.SYNC))
        return self.receive()

    def check(self):
        """Fails unless the server lives. Gives the messages that came before its answer."""
        messages = [self.call(q.cv(""))]
        while messages[-1].t == q.TypeEnum.K:
            messages.append(self.receive())
        return messages[:-1]


def reconnecting(session, *arguments):
    while True:
        try:
            return session(Handle(), *arguments)
        except ConnectionError:
            time.sleep(0.05)
        except q.KException as error:
            if "log" not in str(error):
                raise
            print(error, file=sys.stderr)
            time.sleep(0.1)


def vector(kind, values):
    made = q.ktn(kind)
    made.appendS(*values) if kind == q.TypeEnum.KS else made.kJ().extend(values)
    return made


def feed_handler(handle, *pace):
    """Sync updates. One that got no answer may have been taken, so it counts what the day has."""
    rows = list(csv.DictReader(Path("notes.csv").read_text().splitlines()))
    handle.call(q.cv(""))
    taken = patiently(tickweir.connect).status().rows["notes"]
    epoch = (946_684_800 - 8 * 3600) * 10**9
    for first, end in paced(taken, len(rows), *pace):
        columns = q.kk(
            vector(q.TypeEnum.KP, [int(row["time"]) - epoch for row in rows[first:end]]),
            vector(q.TypeEnum.KS, [row["sym"] for row in rows[first:end]]),
            vector(q.TypeEnum.KJ, [int(row["n"]) for row in rows[first:end]]),
        )
        handle.call(q.kk(q.ks(".u.upd"), q.ks("notes"), columns))


def logged(path, count=None):
    """A log's first `count` records, or all that are whole."""
    data, offset, records = Path(path).read_bytes(), 8, []
    while len(records) != count and (count or offset < len(data)):
        try:
            record, offset = q._d9_unpackfrom(data, offset)
        except (struct.error, ValueError):
            assert count is None, f"{path} has only {len(records)} records of {count}"
            break
        records.append(record)
    return records


def lines(message, names):
    """`TABLE:SYMBOL VALUES` for each row of a call of `upd`. `names` are each table's columns."""
    _, table, data = message.kK()
    table, columns = table.aS(), data.kvalue().kvalue() if data.t == q.TypeEnum.XT else data
    cells = dict(zip(names[table], columns.kK()))
    rows = zip(cells["sym"].kS(), *(cells[name].kJ() for name in KDB_COLUMNS[table]))
    return [f"{table}:{sym} {','.join(map(str, values))}\n" for sym, *values in rows]


def rdb(handle):
    """As the stock one: subscribes, replays the log, and goes on until the day ends."""
    schemas, position = handle.call(q.cv("(.u.sub[`;`];`.u `i`L)")).kK()
    names = {pair.kK()[0].aS(): list(pair.kK()[1].kS()) for pair in schemas.kK()}
    count, path = position.kK()
    try:
        records = logged(path.aS().removeprefix(":"), count.aJ())
    finally:
        # The log is that connection's, and a restart may have cut it.
        records_since = handle.check()
    print("ready", flush=True)
    for message in itertools.chain(records, records_since, iter(handle.receive, None)):
        if message.kK()[0].aS() == ".u.end":
            return
        print("".join(lines(message, names)), end="", flush=True)


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    if role in ["feed_handler", "rdb"]:
        reconnecting(globals()[role], *arguments)
    else:
        globals()[role](*arguments)
