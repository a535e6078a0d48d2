"""Runs one step of the benchmark. A timed step prints its seconds, without start-up or imports."""

import importlib
import sys
import time
from pathlib import Path


def main() -> None:
    step, paths = sys.argv[1], [Path(path) for path in sys.argv[2:]]
    if step == "sort":
        import polars as pl

        pl.read_parquet(paths[0]).sort("sym", maintain_order=True).write_parquet(paths[1])
    elif step == "compare":
        from with_duckdb import differences

        sys.exit("\n".join(differences(*paths)) or None)
    else:
        peer = importlib.import_module(f"with_{step}")
        start = time.perf_counter()
        peer.analyse(*paths)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
