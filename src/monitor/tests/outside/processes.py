"""A pipeline with its monitor on a free port, and processes that end with the test."""

import csv
import io
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
DEPLOY = ROOT / "deploy"
TICKWEIR = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/tickweir"
PATIENCE = 90


def output(*command, **options):
    result = subprocess.run(
        list(map(str, command)), text=True, capture_output=True, check=False, timeout=300, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def get(url):
    """The body, or None if the server is not ready."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=PATIENCE) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        assert error.code == 503, error.read()
        return None


class Site:
    def __init__(self, folder):
        self.folder, self.config, self.processes = folder, folder / "tickweir.toml", []
        self.instance = f"monitor-{os.getpid()}-{os.urandom(4).hex()}"

    def configure(self, before="", monitor="", listen="127.0.0.1:0"):
        # Half a day away in Beijing, so that no test meets the end of the day by chance.
        end = (time.gmtime().tm_hour + 8 + 12) % 24
        self.config.write_text(
            f'instance = "{self.instance}"\ndata_dir = "data"\nend_of_day = "{end:02}:30"\n'
            f'placement.pin = false\n{before}\n[monitor]\nlisten = "{listen}"\n{monitor}\n'
        )

    def tickweir(self, *arguments):
        return output(TICKWEIR, *arguments, cwd=self.folder)

    def table(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.tickweir(*arguments))))

    def latest(self, table):
        rows = self.table("tail", table, "--latest", "--instance", self.instance)
        return {row["sym"]: row for row in rows}

    def spawn(self, pattern, *command):
        """Gives the process, and the first group of `pattern` once it has printed that."""
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        self.processes.append(process)

        def printed():
            assert process.poll() is None, log.read_text()
            return re.search(pattern, log.read_text())

        return process, until(printed)[1]

    def start(self):
        command = [TICKWEIR, "run", "--config", self.config]
        self.pipeline, self.address = self.spawn(r"http://(\S+)/", *command)
        self.url = f"http://{self.address}/"
        until(lambda: get(self.url + "api/status"))

    def push(self, *options):
        self.tickweir("simulate", "--push", "--instance", self.instance, *options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        for segment in Path("/dev/shm").glob(f"tickweir.{self.instance}.*"):
            segment.unlink()
