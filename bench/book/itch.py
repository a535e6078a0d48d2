"""Times itch-book's C++ core on an ITCH file held in memory, producing its table of best quotes.

Prints the median seconds of some runs, and how many orders were left in the books.
"""

import statistics
import sys
import time
from pathlib import Path

from itch_book._core import Session

CHUNK_BYTES = 1 << 18
SMALLEST_MESSAGE_BYTES = 21


def run(chunks: list[bytes]) -> tuple[float, int]:
    session = Session(tables=["bbo"], depth=0, symbols=[])
    session.reserve(CHUNK_BYTES // SMALLEST_MESSAGE_BYTES + 1)
    seconds = 0.0
    for chunk in chunks:
        start = time.perf_counter()
        session.feed(chunk)
        seconds += time.perf_counter() - start
        session.take_bbo()
    return seconds, session.stats()["live_orders"]


def main(path: str, repeats: str) -> None:
    data = Path(path).read_bytes()
    chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    runs = [run(chunks) for _ in range(int(repeats))]
    print(statistics.median(seconds for seconds, _ in runs), runs[0][1])


if __name__ == "__main__":
    main(*sys.argv[1:])
