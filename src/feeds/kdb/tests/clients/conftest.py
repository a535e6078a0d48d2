"""A real `tickweir run` that listens for kdb+ clients."""

import os
import re
import subprocess
import time
import uuid
from pathlib import Path

import kola
import pytest

ROOT = Path(__file__).resolve().parents[5]
TICKWEIR = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "tickweir"
TRADE = """
[[table]]
name = "trade"
columns = ["time timestamp", "sym symbol", "price f64", "size i64"]
"""


class Plant:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "tickweir.toml"
        self.instance = f"kdb-{uuid.uuid4().hex}"
        self.process = None

    def configure(self, kdb="", tables=TRADE):
        self.config.write_text(
            f'instance = "{self.instance}"\ndata_dir = "data"\n'
            'shm_budget = "32 MB"\nmax_symbols = 100\nplacement.wait = "sleep"\n'
            f'{tables}\n[kdb]\nlisten = "127.0.0.1:0"\n{kdb}\n'
        )

    def start(self, kdb="", tables=TRADE):
        self.configure(kdb, tables)
        with (self.folder / "stderr").open("w") as stderr:
            command = [TICKWEIR, "run", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=stderr)
        deadline = time.monotonic() + 60
        while not (found := re.search(r"connect to 127\.0\.0\.1:(\d+)\n", self.said())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.said()
            time.sleep(0.01)
        self.port = int(found[1])

    def segments(self):
        return list(Path("/dev/shm").glob(f"tickweir.{self.instance}.*"))

    def said(self):
        return (self.folder / "stderr").read_text()

    def kola(self, user="test", password=""):
        client = kola.Q("127.0.0.1", self.port, user, password, timeout=60)
        client.connect()
        return client

    def command(self, *arguments, status=0):
        command = [TICKWEIR, *arguments, "--config", self.config]
        done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.said()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def plant(tmp_path):
    plant = Plant(tmp_path)
    yield plant
    if plant.process:
        plant.kill()
    for segment in plant.segments():
        segment.unlink()


@pytest.fixture
def real_log():
    path = ROOT.parent / "shared/cases/kdb-wire/kdb-tickerplant.log"
    if not path.exists():
        assert "CI" not in os.environ, f"{path} is missing"
        pytest.skip("left out: a real tickerplant's log (needs ../shared)")
    return path
