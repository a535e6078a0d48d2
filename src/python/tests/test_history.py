"""Resuming through a real `tickweir history serve`."""

import subprocess

import numpy as np
import pytest
from support import TICKWEIR, flood, take

import tickweir


def test_a_lapped_reader_resumes_across_a_killed_history(pipeline):
    market = pipeline.start(journal=True)
    data = pipeline.directory / "data"
    command = [TICKWEIR, "history", "serve", "--data-dir", data, "--listen", "127.0.0.1:0"]
    servers = []

    def serve():
        servers.append(subprocess.Popen(command, text=True, stderr=subprocess.PIPE))
        assert any("listening" in line for line in servers[-1].stderr)

    try:
        flood(market, 50_000)
        serve()
        trades = market.subscribe("trade", start="day", history=data)
        first = take(trades, 50_000)
        servers[0].kill()
        servers[0].wait()
        flood(market, 50_000)
        with pytest.raises(tickweir.NotRunningError, match="history serve"):
            trades.wait(1)
        serve()
        second = take(trades, 50_000)
    finally:
        for server in servers:
            server.kill()
            server.communicate()
    for rows in [first, second]:
        assert np.array_equal(rows["qty"], np.arange(1, 50_001))
