"""Compares every built-in analytic with DuckDB's, on a real day's rebuilt trades and quotes."""

import random
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from with_duckdb import analyse, differences

ORDERS = 2_000


def write_orders(path: Path) -> None:
    """From before the open until after the close, and from an instant to hours long."""
    chance = random.Random(600519)
    lines = [
        (
            "order_id,instrument_id,order_side_code,strike_time,order_completed_time,"
            "placement_qty,executed_qty,average_price,limit_price"
        )
    ]
    for number in range(ORDERS):
        start = datetime.fromisoformat("2023-02-01T09:20") + timedelta(
            seconds=chance.randrange(20_400)
        )
        end = start + timedelta(seconds=chance.randrange(14_400) >> chance.randrange(12))
        placed = 100 * chance.randint(1, 400)
        done = chance.choice([placed, placed, 100 * chance.randrange(placed // 100)])
        average = f"{chance.uniform(1815, 1855):.4f}" if done else ""
        limit = chance.choice(["", f"{chance.uniform(1815, 1855):.2f}"])
        side = chance.choice(["buy", "sell"])
        lines.append(
            f"P{number % 1_500},600519.SH,{side},{start},{end},{placed},{done},{average},{limit}"
        )
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    tickweir, day = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        orders, ours, theirs = (
            folder / name for name in ["orders.csv", "ours.parquet", "theirs.parquet"]
        )
        write_orders(orders)
        replay = [tickweir, "replay", str(day / "entrust.csv"), str(day / "trade.csv")]
        subprocess.run([*replay, "--out", name, "--format", "parquet"], check=True)
        trades, quotes = folder / "trade.parquet", folder / "quote.parquet"
        analyse(orders, trades, quotes, theirs)
        command = [
            tickweir,
            "analytics",
            "--orders",
            str(orders),
            "--out",
            str(ours),
            "--quotes",
            str(quotes),
        ]
        failures = 0
        # The vendor's own file of trades must give the same as the rebuilt one.
        for source in [trades, day / "trade.csv"]:
            subprocess.run([*command, "--trades", str(source)], check=True)
            found = differences(ours, theirs)
            print(
                f"{ORDERS} orders with {source.name}:",
                "\n".join(found) or "the same as DuckDB",
            )
            failures += bool(found)
    print(f"analytics: {2 - failures} passed, {failures} failed")
    sys.exit(failures)


if __name__ == "__main__":
    main()
