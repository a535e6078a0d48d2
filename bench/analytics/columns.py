"""What both peers compute from their joins: the built-in analytics of one day, as SQL."""

HORIZONS = [60, 120, 180, 240, 300, 600, 900, 1200, 1500, 1800, 3600]
RATES = [5, 10, 20]
BUCKETS = range(1, 6)
SECOND = 1_000_000_000
ZONE = "Asia/Shanghai"

BID = "CASE WHEN ask_price > 0 AND ask_price < bid_price THEN NULL WHEN bid_price > 0 THEN bid_price END"
ASK = "CASE WHEN ask_price < bid_price THEN NULL WHEN ask_price > 0 THEN ask_price END"
MID = "CASE WHEN bid_price > 0 AND ask_price >= bid_price THEN (bid_price + ask_price) / 2 END"

# The quotes that are looked up: a time column, seconds after it, and the names of the results.
LOOKUPS = [("t0", 0, "arrival_{}"), ("t1", 0, "end_{}")] + [
    ("t1", seconds, f"reversion_{{}}_{seconds}") for seconds in HORIZONS
]
QUOTE_FIELDS = ["bid_price", "ask_price", "mid"]

# These need fills, rates or earlier days, which the orders here do not have.
WITHOUT_INPUT = [
    "executed_value_usd",
    "arrival_value_usd",
    "effective_spread",
    "spread_capture",
    "previous_close_price",
    "previous_close_slippage",
    "adv",
    "percent_adv",
]


def bps(price: str, benchmark: str) -> str:
    return f"10000 * side_sign * ({price} - {benchmark}) / {benchmark}"


def derived() -> dict[str, str]:
    """The columns that are arithmetic on the joins' results, whose buckets are named `high_1`."""
    cost = "side_sign * (average_price - arrival_mid) * executed_qty"
    missed = (
        "CASE WHEN executed_qty = placement_qty THEN 0.0 "
        "ELSE side_sign * (close_price - arrival_mid) * (placement_qty - executed_qty) END"
    )
    shortfall = f"(CASE WHEN executed_qty = 0 THEN 0.0 ELSE {cost} END + {missed})"
    columns = {
        "executed_value": "CASE WHEN executed_qty = 0 THEN 0.0 ELSE average_price * executed_qty END",
        "duration_mins": "(t1 - t0) / 60000000000.0",
        "order_completion": "executed_qty = placement_qty",
        "quantity_fill_rate": "executed_qty / placement_qty",
        "arrival_value": "arrival_mid * executed_qty",
        "execution_shortfall": bps("average_price", "arrival_mid"),
        "execution_cost": cost,
        "strike_to_end_return": bps("end_mid", "arrival_mid"),
        "interval_spread": "arrival_ask_price - arrival_bid_price",
        "interval_spread_bps": "10000 * (arrival_ask_price - arrival_bid_price) / arrival_mid",
        "participation_rate": "executed_qty / interval_volume",
        "in_limit_participation_rate": "executed_qty / in_limit_interval_volume",
        "vwap_slippage": bps("average_price", "interval_vwap"),
        "in_limit_vwap_slippage": bps("average_price", "in_limit_interval_vwap"),
        "twap_slippage": bps("average_price", "interval_twap"),
        "open_slippage": bps("average_price", "open_price"),
        "close_slippage": bps("average_price", "close_price"),
        "opportunity_cost": missed,
        "implementation_shortfall": shortfall,
        "implementation_shortfall_bps": f"10000 * {shortfall} / (arrival_mid * placement_qty)",
    }
    for bucket in BUCKETS:
        earlier = [f"close_{number}" for number in range(bucket - 1, 0, -1)]
        for figure in ["high", "low", "close"]:
            chain = ", ".join([f"{figure}_{bucket}", *earlier])
            columns[f"interval_{figure}_{bucket}"] = f"coalesce({chain})"
    for rate in RATES:
        columns[f"pwp_slippage_{rate}"] = bps("average_price", f"pwp_{rate}")
    for seconds in HORIZONS:
        mid = f"reversion_mid_{seconds}"
        columns[f"reversion_return_{seconds}"] = bps(mid, "arrival_mid")
        columns[f"reversion_from_end_{seconds}"] = bps(mid, "end_mid")
        columns[f"markout_{seconds}"] = bps(mid, "average_price")
    return columns | dict.fromkeys(WITHOUT_INPUT, "CAST(NULL AS DOUBLE)")


def working() -> list[str]:
    """The joins' columns that are not written out."""
    buckets = [f"{figure}_{bucket}" for figure in ["high", "low", "close"] for bucket in BUCKETS]
    return ["id", "t0", "t1", *buckets]
