"""Real pipelines to test against, and ways to feed and read them."""

import itertools
import os
import subprocess
import time
from pathlib import Path

import numpy as np

import tickweir

ROOT = Path(__file__).resolve().parents[3]
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
TICKWEIR = BUILT / "tickweir"
PATIENCE = 30

EVERY_TABLE = """
tables = [
    "tick", "restored", "order_fill", "flow", "flow_60m", "trade",
    "quote", "book", "queue", "auction", "signal",
]
"""
SIGNAL = """
[[table]]
name = "signal"
columns = ["time timestamp", "sym symbol", "score f64"]
"""

_orders = itertools.count(1)


class Pipeline:
    """A `tickweir run` under a name of its own."""

    def __init__(self, directory):
        self.instance = f"test-{os.getpid()}-{os.urandom(4).hex()}"
        self.directory = directory
        self.process = None
        self.data = directory / "data"
        self.history = None

    def start(self, config="", budget="48MB", journal=False):
        """Gives a connection, once this process is the one that publishes."""
        path = self.directory / "tickweir.toml"
        path.write_text(f"""
            instance = "{self.instance}"
            data_dir = "data"
            shm_budget = "{budget}"
            journal.enabled = {str(journal).lower()}
            placement.pin = false
            placement.wait = "sleep"
            {config}
        """)
        self.process = subprocess.Popen([TICKWEIR, "run", "--config", path], cwd=self.directory)
        market = tickweir.connect(self.instance, timeout=PATIENCE)
        until(lambda: market.status().pid == self.process.pid)
        # One that did not wait, so that its subscriptions start from now.
        return tickweir.connect(self.instance)

    def serve_history(self):
        command = [TICKWEIR, "history", "serve", "--data-dir", self.data, "--listen", "127.0.0.1:0"]
        self.history = subprocess.Popen(command, text=True, stderr=subprocess.PIPE)
        assert any("listening" in line for line in self.history.stderr)

    def kill_history(self):
        self.history.kill()
        self.history.communicate()
        self.history = None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def segment(self, part):
        return Path(f"/dev/shm/tickweir.{self.instance}.{part}")

    def clean_up(self):
        if self.history:
            self.kill_history()
        if self.process:
            self.kill()
        for segment in Path("/dev/shm").glob(f"tickweir.{self.instance}.*"):
            segment.unlink()


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def trade(producer, sym="600519.SH", price=10.01, qty=100, **cells):
    cells = {
        "time": time.time_ns(),
        "buy_order": next(_orders),
        "sell_order": next(_orders),
        **cells,
    }
    producer.push("tick", sym=sym, kind="trade", price=price, qty=qty, **cells)


def flood(market, count):
    """Has the pipeline publish `count` more trades of one stock, with quantities 1, 2, 3..."""
    schema, before = market.schema("tick"), market.status().rows["trade"]
    ticks = schema.null_rows(count)
    ticks["time"], ticks["sym"], ticks["price"] = time.time_ns(), 1, 100_000
    ticks["kind"], ticks["qty"] = schema.codes("kind")["trade"], np.arange(1, count + 1)
    ticks["buy_order"], ticks["sell_order"] = 1, 2
    with market.producer() as producer:
        producer.push_rows("tick", ticks, ["", "600519.SH"])
    until(lambda: market.status().rows["trade"] == before + count)


def take(subscription, count):
    batches = []
    while (missing := count - sum(map(len, batches))) > 0:
        batches.append(subscription.wait(PATIENCE, max_rows=missing))
        assert len(batches[-1]), f"{missing} rows never came: {subscription.event}"
    return np.concatenate(batches)


def next_event(subscription):
    assert len(subscription.wait(PATIENCE)) == 0
    return subscription.event


def run(*command, **options):
    options = {"text": True, "stdout": subprocess.PIPE, "timeout": 600, **options}
    return subprocess.run(command, check=True, **options).stdout


def spawn(*command, **options):
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, **options)
