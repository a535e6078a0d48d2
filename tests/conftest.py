import socket
import subprocess
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, action="append", help="a hostile day's; may be repeated")
    parser.addoption("--seconds", type=float, default=25, help="how long its faults go on")


def pytest_configure():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or any(Path("/dev/shm").iterdir()):
        raise pytest.UsageError("these tests use default names and ports: run scripts/test-product")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seed") or [1])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test starts in an empty folder, and leaves no segment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    yield tmp_path
    for segment in Path("/dev/shm").iterdir():
        segment.unlink()


@pytest.fixture
def mount():
    """Puts a tmpfs of some size on a folder, until the test ends."""
    mounted = []

    def mount(folder, size):
        folder.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "disk", folder], check=True)
        mounted.append(folder.resolve())

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)
