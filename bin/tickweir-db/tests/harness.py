"""Data directories, and the real processes that work on them."""

import csv
import io
import os
import re
import subprocess
import time
from pathlib import Path

import psycopg

ROOT = Path(__file__).resolve().parents[3]
TICKWEIR = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/tickweir"
PATIENCE = 60
KEPT = ["flow", "quote", "restored", "tick", "trade"]


def run(*arguments, **options):
    command = [TICKWEIR, *map(str, arguments)]
    return subprocess.run(
        command, text=True, capture_output=True, check=False, timeout=300, **options
    )


def tickweir(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 1, result.stderr
    return result.stderr


def parse(text):
    return list(csv.reader(io.StringIO(text)))[1:]


def by_symbol(rows):
    """Stable, so each symbol's rows stay in arrival order."""
    return sorted(rows, key=lambda row: row[1])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Site:
    """A data directory, its configuration and its processes."""

    def __init__(self, folder):
        self.folder, self.data, self.config = folder, folder / "data", folder / "tickweir.toml"
        self.instance = f"history-{os.getpid()}-{os.urandom(4).hex()}"
        self.processes = []
        self.configure()

    def configure(self, text=""):
        head = f'instance = "{self.instance}"\ndata_dir = "data"\nshm_budget = "48MB"\n'
        self.config.write_text(head + text)
        return self

    def replay(self, *inputs):
        tickweir(
            "replay",
            *inputs,
            "--config",
            self.config,
            "--data-dir",
            self.data,
            "--print",
            "flow_60m",
        )

    def load(self, **tables):
        """Journals a day of the user's own tables, each given as CSV."""
        for name, text in tables.items():
            (self.folder / f"{name}.csv").write_text(text)
        self.replay(*(f"--input={name}={self.folder / name}.csv" for name in tables))

    def seal(self, *options):
        tickweir("history", "seal", "--data-dir", self.data, *options)

    def sql(self, query):
        return parse(tickweir("sql", query, "--data-dir", self.data))

    def rows(self, table):
        return by_symbol(self.sql(f"SELECT * EXCEPT (date) FROM {table}"))

    def published(self, table):
        """What the pipeline gives for the journals, by a road that shares nothing with the history."""
        return by_symbol(parse(tickweir("replay", self.data, "--print", table)))

    def files(self):
        return sorted(self.data.glob("history/*/date=*/*.parquet"))

    def spawn(self, *arguments, **options):
        self.processes.append(subprocess.Popen([TICKWEIR, *map(str, arguments)], **options))
        return self.processes[-1]

    def start_pipeline(self):
        process = self.spawn("run", "--config", self.config, stderr=subprocess.DEVNULL)
        until(lambda: run("status", "--instance", self.instance).returncode == 0)
        return process

    def push(self, events, *options):
        market = ["--stocks", 8, "--events", events]
        return self.spawn("simulate", "--push", "--instance", self.instance, *market, *options)

    def end_day(self):
        tickweir("end-day", "--instance", self.instance)

    def serve(self):
        self.log = self.folder / "serve.log"
        with self.log.open("w") as log:
            options = ["--config", self.config, "--listen", "127.0.0.1:0"]
            server = self.spawn("history", "serve", *options, stderr=log)
        self.port = until(lambda: re.search(r"listening on .*:(\d+)\n", self.log.read_text()))[1]
        return server

    def connect(self, **options):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="anyone", **options)

    def psql(self, query):
        command = ["psql", "-X", "--csv", "-h", "127.0.0.1", "-p", self.port, "-c", query]
        return subprocess.run(
            command, text=True, capture_output=True, check=False, timeout=PATIENCE
        )

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for segment in Path("/dev/shm").glob(f"tickweir.{self.instance}.*"):
            segment.unlink()
