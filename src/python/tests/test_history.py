"""Resuming through a real `tickweir history serve`."""

import numpy as np
import pytest
from support import flood, take

import tickweir


def test_a_lapped_reader_resumes_across_a_killed_history(pipeline):
    market = pipeline.start(journal=True)
    flood(market, 50_000)
    pipeline.serve_history()
    trades = market.subscribe("trade", start="day", history=pipeline.data)
    first = take(trades, 50_000)
    pipeline.kill_history()
    flood(market, 50_000)
    with pytest.raises(tickweir.NotRunningError, match="history serve"):
        trades.wait(1)
    pipeline.serve_history()
    second = take(trades, 50_000)
    for rows in [first, second]:
        assert np.array_equal(rows["qty"], np.arange(1, 50_001))
