"""Someone at a shell, who is not root and has the debug build on their path."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from support import BUILT, ROOT, until

# The manual's commands run as they are written, but for two economies: nothing is built, since a
# release build takes minutes, and a simulated day is small.
SHELL = f"""
set -eu
tickweir() {{
    [[ $1 == simulate && $* != *--events* ]] && set -- "$@" --events 4000
    $RUN {BUILT}/tickweir "$@"
}}
cargo() {{
    local manifest=(--offline --quiet --manifest-path {ROOT}/Cargo.toml)
    case "$*" in
    "run --release -- "*) shift 3 && tickweir "$@" ;;
    "run -p "*" --example "*) command cargo pkgid "${{manifest[@]}}" -p "$3" >/dev/null
        $RUN {BUILT}/examples/"$5" "${{@:6}}" ;;
    "build --release -p "*) command cargo pkgid "${{manifest[@]}}" -p "$4" ;;
    "install --locked --path "*) test -f {ROOT}/"$4"/src/main.rs ;;
    *) echo "these tests do not know cargo $*" >&2 && false ;;
    esac
}}
"""
NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]


class User:
    def __init__(self):
        self.started = []
        os.symlink(ROOT / "recipes", "recipes")

    def spawn(self, command, run):
        output = Path(f"output-{len(list(Path().glob('output-*')))}")
        with output.open("w") as file:
            process = subprocess.Popen(
                [*NOT_ROOT, "bash", "-c", f"RUN={run}\n{SHELL}\n{command}"],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.command, process.output = command, output
        return process

    def attempt(self, command):
        process = self.spawn(command, "")
        return process.wait(120), process.output.read_text()

    def run(self, command):
        """Gives all that it printed."""
        status, printed = self.attempt(command)
        assert status == 0, f"{command}\n{printed}"
        return printed

    def start(self, command, sign=r"\n"):
        """Leaves it running, as in another terminal, once it has printed `sign`."""
        self.started.append(process := self.spawn(command, "exec"))
        until(lambda: re.search(sign, process.output.read_text()) or process.poll() is not None, 90)
        assert process.poll() is None, f"{command}\n{process.output.read_text()}"
        return process

    def start_pipeline(self, command):
        process = self.start(command)
        status = " ".join(["tickweir status --json", *re.findall(r"--config \S+", command)])
        until(lambda: process.poll() is not None or '"running"' in self.attempt(status)[1])
        assert process.poll() is None, f"{command}\n{process.output.read_text()}"
        return process

    def stop_all(self):
        """The latest first. Each must go in good order."""
        while self.started:
            process = self.started.pop()
            process.terminate()
            status = process.wait(60)
            assert status in [0, -signal.SIGTERM], (
                f"{process.command}\n{process.output.read_text()}"
            )

    def simulate(self, folder, options=""):
        """Gives the day's files."""
        self.run(f"tickweir simulate --stocks 6 --out {folder} {options}")
        return sorted(Path(folder).iterdir())

    def copy_szse_day(self, *names):
        """Orders, trades and snapshots under these names. The folder above gives their date."""
        files = self.simulate("szse", "--exchanges szse --snapshots --overwrite")
        for file, name in zip(files, names):
            Path(name).parent.mkdir(exist_ok=True)
            shutil.copy(file, name)
