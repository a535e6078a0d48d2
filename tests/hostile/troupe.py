"""The processes of a hostile day, a supervisor that restarts them, and what is done to them."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

PARTS = ["tables", "push", "lock", "input"]


def segment(part):
    return Path(f"/dev/shm/tickweir.default.{part}")


class Role:
    """A command, and its lives so far. Each prints to `NAME.LIFE.out`."""

    def __init__(self, name, command):
        self.name, self.command, self.lives = name, [str(word) for word in command], 0
        self.start()

    def start(self):
        self.lives += 1
        self.frozen_until, self.due = None, None
        with open(self.file("out"), "w") as out, open(self.file("err"), "w") as err:
            self.process = subprocess.Popen(self.command, stdout=out, stderr=err)

    def file(self, extension, life=None):
        return Path(f"{self.name}.{life or self.lives}.{extension}")

    def outputs(self):
        return [self.file("out", life + 1).read_text() for life in range(self.lives)]

    def is_ready(self):
        return self.due is None and self.file("out").stat().st_size > 0

    def is_done(self):
        return self.due is None and self.process.poll() == 0

    def thaw(self):
        self.frozen_until = None
        self.process.send_signal(signal.SIGCONT)


class Troupe:
    def __init__(self, random, disk):
        self.random, self.disk, self.roles = random, disk, {}
        self.disk_size, self.full_until = self.blocks("f_blocks"), None
        self.suffered = []

    def __getitem__(self, name):
        return self.roles[name]

    def add(self, name, *command):
        self.roles[name] = Role(name, command)

    def add_actor(self, name, *arguments):
        self.add(name, sys.executable, Path(__file__).with_name("actors.py"), *arguments)

    def close(self):
        for role in self.roles.values():
            role.process.kill()
            role.process.wait()

    def tend(self):
        """Ends the faults that are over, and restarts whatever had good reason to stop."""
        now = time.monotonic()
        if self.full_until and now > self.full_until:
            self.resize_disk(self.disk_size)
            self.full_until = None
        for role in self.roles.values():
            if role.frozen_until and now > role.frozen_until:
                role.thaw()
            if role.due is None and role.process.poll() not in [None, 0]:
                said = role.file("err").read_text()
                is_early = (
                    re.search("no history in|no pipeline named|NoHistory|NotRunning", said)
                    and not role.file("out").read_text()
                )
                is_excused = "No space left on device" in said or is_early
                assert role.process.returncode == 1 and is_excused, f"{role.name}: {said}"
                role.due = now + 0.3
            if role.due is not None and now > role.due:
                role.start()

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def until(self, condition, patience=180):
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"it never happened, after {self.suffered[-8:]}"
            self.tend()
            time.sleep(0.01)

    def note(self, *what):
        self.suffered.append(" ".join(what))
        print(time.strftime("%T", time.gmtime()), *what)

    def kill(self, name):
        if not (role := self[name]).is_done():
            self.note("kill", name)
            role.process.kill()
            role.process.wait()
            role.due = time.monotonic() + self.random.uniform(0, 0.3)

    def freeze(self, name):
        self.note("freeze", name)
        self[name].process.send_signal(signal.SIGSTOP)
        self[name].frozen_until = time.monotonic() + self.random.uniform(0.1, 2.5)

    def stop_pipeline(self):
        self.note("stop pipeline")
        pipeline = self["pipeline"]
        pipeline.thaw()
        pipeline.process.terminate()
        status, said = pipeline.process.wait(120), pipeline.file("err").read_text()
        assert status in [0, -signal.SIGTERM, -signal.SIGKILL] or "No space left" in said, said
        pipeline.due = time.monotonic() + self.random.uniform(0, 0.3)

    def blocks(self, field):
        space = os.statvfs(self.disk)
        return getattr(space, field) * space.f_frsize

    def resize_disk(self, size):
        command = ["mount", "--options-mode=ignore", "-o", f"remount,size={size}", self.disk]
        return subprocess.run(command, check=False, capture_output=True).returncode == 0

    def fill_disk(self):
        self.note("fill disk")
        # It cannot shrink below what it holds, which may have grown meanwhile.
        room = self.random.randrange(4096, 40_000)
        self.until(
            lambda: self.resize_disk(self.blocks("f_blocks") - self.blocks("f_bfree") + room)
        )
        self.full_until = time.monotonic() + self.random.uniform(0.3, 1.5)

    def delete(self, *parts):
        self.note("delete", *parts)
        for part in parts:
            segment(part).unlink(missing_ok=True)
