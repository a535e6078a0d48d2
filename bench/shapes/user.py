"""The Python user. It prints the seconds that its job took, then what the job found."""

import sys
import time
from pathlib import Path

import numpy as np

import tickweir


def push(folder: Path, instance: str, /) -> None:
    market = tickweir.connect(instance)
    ticks = np.fromfile(folder / "ticks.bin", dtype=market.schema("tick").null_rows(0).dtype)
    symbols = ["", *(folder / "symbols.txt").read_text().split()]
    start = time.perf_counter()
    with market.producer("gapless") as producer:
        producer.push_rows("tick", ticks, symbols)
    print(time.perf_counter() - start)


def replay(folder: Path, config: str, /) -> None:
    start = time.perf_counter()
    batches = tickweir.replay_batches(
        folder / "ticks.csv", ["flow", "quote", "bars"], config=config
    )
    flows = sum(len(frame) for table, frame in batches if table == "flow")
    print(time.perf_counter() - start, flows)


if __name__ == "__main__":
    {"push": push, "replay": replay}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
