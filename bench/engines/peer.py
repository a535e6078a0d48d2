"""Times csp on some of the benchmark's workloads, and prints nanoseconds a row as JSON.

Each workload runs as one Python node that keeps every key's state and, for one key, also as a graph
of csp's own C++ nodes. The faster form counts. Rows enter through csp's NumPy adapter.
"""

import json
import math
import sys
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import csp
import numpy as np
from csp import ts

ROWS = 100_000
WINDOW = 10
START = datetime(2024, 1, 2, 1, 30)
GAP = timedelta(microseconds=100)


@csp.node
def cumulative(sym: ts[int], price: ts[float], qty: ts[float]) -> ts[object]:
    with csp.state():
        s_keys: dict[int, list[float]] = {}
    state = s_keys.get(sym) or s_keys.setdefault(sym, [0.0] * 6)
    volume, amount, high, count, mean, spread = state
    distance = price - mean
    mean += distance / (count + 1)
    spread += distance * (price - mean)
    state[:] = volume + qty, amount + price * qty, max(high, price), count + 1, mean, spread
    return state[0], state[1] / state[0], state[2], math.sqrt(spread / count) if count else None


@csp.node
def row_windows(sym: ts[int], price: ts[float], qty: ts[float]) -> ts[object]:
    with csp.state():
        s_keys: dict[int, Any] = {}
    prices, sizes, sums = s_keys.get(sym) or s_keys.setdefault(sym, (deque(), deque(), [0.0] * 3))
    old, old_qty = (prices.popleft(), sizes.popleft()) if len(prices) == WINDOW else (0.0, 0.0)
    prices.append(price)
    sizes.append(qty)
    sums[:] = sums[0] + qty - old_qty, sums[1] + price - old, sums[2] + price * price - old * old
    variance = abs(sums[2] - sums[1] * sums[1] / WINDOW) / (WINDOW - 1)
    return sums[0], sums[1] / WINDOW, math.sqrt(variance), max(prices)


@csp.node
def technical(sym: ts[int], price: ts[float], qty: ts[float]) -> ts[object]:
    with csp.state():
        s_keys: dict[int, list[float]] = {}
    state = s_keys.get(sym) or s_keys.setdefault(sym, [price] * 3)
    state[0] += (price - state[0]) * (2 / (WINDOW + 1))
    state[1] += (state[0] - state[1]) * (2 / (WINDOW + 1))
    state[2] += (price - state[2]) / WINDOW
    return state[0], 2 * state[0] - state[1], state[2]


@csp.node
def bars(sym: ts[int], price: ts[float], qty: ts[float], close: ts[bool]) -> ts[object]:
    with csp.state():
        s_bars: dict[int, list[float]] = {}
    if csp.ticked(close):
        csp.output([(key, *bar[:5], bar[5] / bar[4]) for key, bar in s_bars.items()])
        s_bars = {}
    if csp.ticked(price):
        bar = s_bars.get(sym) or s_bars.setdefault(sym, [price] * 4 + [0.0] * 2)
        bar[1:] = max(bar[1], price), min(bar[2], price), price, bar[4] + qty, bar[5] + price * qty


@csp.node
def lookup(sym: ts[int], price: ts[float], qty: ts[float]) -> ts[object]:
    with csp.state():
        s_latest: dict[int, float] = {}
    if qty > 5000:
        s_latest[sym] = price
    else:
        other = s_latest.get(sym, math.nan)
        return price, other, price - other


def native(name: str, price: Any, qty: Any) -> list[Any]:
    stats = csp.stats
    if name == "cumulative":
        return [
            stats.sum(qty),
            stats.mean(price, weights=qty),
            stats.max(price),
            stats.stddev(price),
        ]
    if name == "row windows":
        of_price = (stats.mean, stats.stddev, stats.max)
        return [stats.sum(qty, WINDOW), *(statistic(price, WINDOW) for statistic in of_price)]
    single = stats.ema(price, span=WINDOW)
    return [single, stats.ema(single, span=WINDOW), stats.ema(price, alpha=1 / WINDOW)]


def nanoseconds(keys: int, seed: int, outputs: Callable[..., list[Any]]) -> float:
    """The cost of a row: the difference between a long run and a short one, so without start-up."""
    random = np.random.default_rng(seed)
    times = np.datetime64(START, "ns") + np.arange(ROWS) * np.timedelta64(GAP)
    columns = [
        (int, random.integers(0, keys, ROWS)),
        (float, 100 + np.cumsum(random.integers(-2, 3, ROWS)) / 100),
        (float, 100.0 * random.integers(1, 101, ROWS)),
    ]

    def graph() -> None:
        row = [csp.curve(kind, (times, values)) for kind, values in columns]
        for number, output in enumerate(outputs(*row)):
            csp.add_graph_output(number, output, tick_count=1)

    def run(rows: int) -> float:
        start = time.perf_counter()
        csp.run(graph, starttime=START, endtime=GAP * rows)
        return time.perf_counter() - start

    run(100)
    return (run(ROWS) - run(100)) * 1e9 / (ROWS - 100)


def main() -> None:
    seed, results = int(sys.argv[1]), {}
    for keys in (1, 5000):
        step = GAP * WINDOW * keys
        workloads: list[tuple[str, str, Callable[..., Any]]] = [
            ("cumulative", "", cumulative),
            ("row windows", f", window {WINDOW}", row_windows),
            ("technical", f", window {WINDOW}", technical),
            ("time series", f", window {WINDOW}", lambda *row, s=step: bars(*row, csp.timer(s))),
            ("lookup join", "", lookup),
        ]
        for name, window, node in workloads:
            forms: list[Callable[..., list[Any]]] = [lambda *row, node=node: [node(*row)]]
            if keys == 1 and name in ("cumulative", "row windows", "technical"):
                forms.append(lambda _, price, qty, name=name: native(name, price, qty))
            results[f"{name}, {keys} keys{window}"] = min(nanoseconds(keys, seed, f) for f in forms)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
