"""Plots one stock's net inflow through the day, by order size.

    tickweir simulate --out simulated
    python net_inflow.py 600000.SH simulated --out net_inflow.png

Needs polars and matplotlib.
"""

import argparse

import matplotlib.dates
import matplotlib.pyplot as plt
import polars as pl

import tickweir

CLASSES = ["small", "medium", "big", "huge"]


def net_inflow(symbol: str, inputs: list[str]) -> pl.DataFrame:
    """Yuan bought less yuan sold so far, after each of the stock's trades."""
    nets = {size: pl.col(f"buy_{size}_amount") - pl.col(f"sell_{size}_amount") for size in CLASSES}
    # In batches, since only one stock of the whole market is wanted.
    return pl.concat(
        frame.to_polars().filter(sym=symbol).select("time", **nets)
        for _, frame in tickweir.replay_batches(inputs, "flow")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Plot one stock's net inflow by order size.")
    parser.add_argument("symbol", help="such as 600519.SH")
    parser.add_argument("inputs", nargs="+", help="market files, or a data directory")
    parser.add_argument("--out", default="net_inflow.png")
    arguments = parser.parse_args()

    flow = net_inflow(arguments.symbol, arguments.inputs)
    if flow.is_empty():
        parser.error(f"the input has no trades of {arguments.symbol}")
    figure, axes = plt.subplots(figsize=(10, 5), layout="constrained")
    # The market's clock, whatever this computer's.
    time = flow["time"].dt.replace_time_zone(None)
    for size in CLASSES:
        axes.step(time, flow[size] / 1e6, where="post", label=size)
    axes.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%H:%M"))
    axes.set(title=f"{arguments.symbol}: net inflow by order size", ylabel="million yuan")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(arguments.out)


if __name__ == "__main__":
    main()
