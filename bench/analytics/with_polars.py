"""The built-in analytics in Polars.

The files are sorted, so symbol and time fold into one sorted key. Binary searches on it, running
totals and gathers then stand in for joins, and are several times faster than `join_asof` and
`join_where`.
"""

from pathlib import Path

import polars as pl
from columns import (
    ASK,
    BID,
    BUCKETS,
    LOOKUPS,
    MID,
    QUOTE_FIELDS,
    RATES,
    SECOND,
    ZONE,
    derived,
    working,
)

# More nanoseconds than a day has.
STRIDE = 1 << 47


def read_ticks(path: Path, stocks: pl.Enum, midnight: int) -> pl.DataFrame:
    time = pl.col("time").dt.epoch("ns") - midnight
    return (
        pl.scan_parquet(path)
        .with_columns(pl.col("sym").cast(stocks, strict=False).to_physical())
        .filter(pl.col("sym").is_not_null())
        .with_columns(key=pl.col("sym").cast(pl.Int64) * STRIDE + time)
        .drop("sym", "time")
        .collect()
        .rechunk()
    )


def before(values: pl.Expr) -> pl.Expr:
    """The total of the rows before each."""
    return values.cum_sum().shift(1, fill_value=0)


def quoted(orders: pl.DataFrame, quotes: pl.DataFrame, end: int) -> pl.DataFrame:
    keys, base = quotes["key"], orders["base"]
    stood = (pl.col("key").shift(-1) - pl.col("key")).fill_null(0)
    stood = (
        pl.when(pl.col("key").shift(-1) // STRIDE == pl.col("key") // STRIDE)
        .then(stood)
        .otherwise(0)
    )
    quotes = quotes.with_columns(mid=pl.sql_expr(MID), stood=stood).with_columns(
        area=before((pl.col("mid") * pl.col("stood")).fill_null(0).cast(pl.Int128)),
        quoted=before(pl.col("mid").is_not_null() * pl.col("stood")),
    )
    first = keys.search_sorted(base, "left").cast(pl.Int64)
    columns: list[pl.Series] = []
    totals = []
    for time, seconds, name in LOOKUPS:
        moment = orders[time] + seconds * SECOND
        row = keys.search_sorted(base + moment, "right").cast(pl.Int64) - 1
        is_known = (row >= first) & ((moment <= end) | (seconds == 0))
        found = quotes.select("key", *QUOTE_FIELDS).select(
            pl.all().gather(row.set(~is_known, None))
        )
        found = found.with_columns(bid_price=pl.sql_expr(BID), ask_price=pl.sql_expr(ASK))
        columns += [found[field].alias(name.format(field)) for field in QUOTE_FIELDS]
        if seconds == 0:
            row = row.zip_with(is_known, first).clip(0, len(keys) - 1)
            since = (base + moment - found["key"]) * found["mid"].is_not_null()
            area = quotes["area"][row] + (found["mid"] * since).fill_null(0).cast(pl.Int128)
            totals.append((area, quotes["quoted"][row] + since.fill_null(0)))
    twap = (totals[1][0] - totals[0][0]).cast(pl.Float64) / (totals[1][1] - totals[0][1])
    return pl.DataFrame([*columns, twap.fill_nan(None).alias("interval_twap")])


def extremes(prices: pl.Series, starts: pl.Series, stops: pl.Series) -> pl.DataFrame:
    rows = pl.LazyFrame({"start": starts, "stop": stops}).with_row_index("window")
    found = (
        rows.filter(pl.col("start") < pl.col("stop"))
        .select("window", row=pl.int_ranges("start", "stop", dtype=pl.UInt32))
        .explode("row")
        .select(pl.col("window").set_sorted(), price=pl.lit(prices).gather(pl.col("row")))
        .group_by("window")
        .agg(high=pl.col("price").max(), low=pl.col("price").min())
    )
    return rows.join(found, on="window", how="left", maintain_order="left").collect()


def in_limit(orders: pl.DataFrame, trades: pl.DataFrame) -> pl.DataFrame:
    """Scans the trades of only those orders whose limit lies within their window's range."""
    side, limit, price, qty = (
        pl.col(name) for name in ["side_sign", "limit_price", "price", "qty"]
    )
    worst = pl.when(side == 1).then("interval_high").otherwise("interval_low")
    best = pl.when(side == 1).then("interval_low").otherwise("interval_high")
    is_cut = side * worst > side * limit
    scanned = (
        orders.lazy()
        .filter(is_cut & (side * best <= side * limit))
        .select("id", side, limit, row=pl.int_ranges("start", "stop", dtype=pl.UInt32))
        .explode("row")
        .with_columns(pl.lit(trades[name]).gather(pl.col("row")) for name in ["price", "qty"])
        .filter(side * price <= side * limit)
        .with_columns(pl.col("id").set_sorted(), amount=price * qty)
        .group_by("id")
        .agg(
            high=price.max(),
            low=price.min(),
            volume=qty.sum(),
            vwap=pl.col("amount").sum() / qty.sum(),
        )
    )
    joined = orders.lazy().join(scanned, on="id", how="left", maintain_order="left")
    return joined.select(
        pl.when(is_cut).then(name).otherwise(f"interval_{name}").alias(f"in_limit_interval_{name}")
        for name in ["high", "low", "volume", "vwap"]
    ).collect()


def traded(orders: pl.DataFrame, trades: pl.DataFrame) -> pl.DataFrame:
    keys, prices, base = trades["key"], trades["price"], orders["base"]
    padded = pl.concat([trades, trades.tail(1)]).select(
        volume=before(pl.col("qty")),
        amount=before((pl.col("price") * pl.col("qty") * 10_000).round().cast(pl.Int64)),
    )
    volume, amount = padded["volume"], padded["amount"]
    length = orders["t1"] - orders["t0"]
    moments = [orders["t0"] + length * bucket // 5 for bucket in range(5)] + [orders["t1"] + 1]
    edges = [keys.search_sorted(base + moment, "left").cast(pl.Int64) for moment in moments]
    start, stop = edges[0], edges[-1]
    first, last = (keys.search_sorted(base + time, "left").cast(pl.Int64) for time in [0, STRIDE])

    def pick(row: pl.Series, is_there: pl.Series) -> pl.Series:
        return prices.gather(row.set(~is_there, None))

    shares = (volume[stop] - volume[start]).set(start == stop, None)
    columns = {
        "interval_open": pick(start, start < stop),
        "interval_close": pick(stop - 1, start < stop),
        "interval_volume": shares,
        "interval_vwap": (amount[stop] - amount[start]) / shares / 10_000,
        "open_price": pick(first, first < last),
        "close_price": pick(last - 1, first < last),
    }
    for bucket, low, high in zip(BUCKETS, edges, edges[1:], strict=False):
        found = extremes(prices, low, high)
        columns[f"high_{bucket}"], columns[f"low_{bucket}"] = (
            found["high"],
            found["low"],
        )
        columns[f"close_{bucket}"] = pick(high - 1, low < high)
        columns[f"interval_volume_{bucket}"] = (volume[high] - volume[low]).set(low == high, None)
    for rate in RATES:
        wanted = (orders["executed_qty"] * 100 // rate).cast(pl.Int64)
        row = volume.search_sorted(volume[start] + wanted, "left").cast(pl.Int64) - 1
        price, row = pick(row, (row < last) & (wanted > 0)), row.clip(0)
        paid = (amount[row] - amount[start]) / 10_000 + price * (
            volume[start] + wanted - volume[row]
        )
        columns[f"pwp_{rate}"] = paid / wanted
    result = pl.DataFrame(columns).with_columns(
        interval_high=pl.max_horizontal(f"high_{bucket}" for bucket in BUCKETS),
        interval_low=pl.min_horizontal(f"low_{bucket}" for bucket in BUCKETS),
    )
    return result.hstack(
        in_limit(orders.hstack(result).with_columns(start=start, stop=stop), trades)
    )


def analyse(orders_file: Path, trades: Path, quotes: Path, out: Path) -> None:
    orders = pl.read_csv(
        orders_file, try_parse_dates=True, schema_overrides={"limit_price": pl.Float64}
    )
    orders = orders.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(ZONE))
    midnight = orders["strike_time"].dt.truncate("1d").dt.epoch("ns")[0]
    stocks = pl.Enum(orders["instrument_id"].unique().sort())
    orders = orders.with_row_index("id").with_columns(
        pl.col("placement_qty", "executed_qty").cast(pl.Float64),
        base=pl.col("instrument_id").cast(stocks).to_physical().cast(pl.Int64) * STRIDE,
        t0=pl.col("strike_time").dt.epoch("ns") - midnight,
        t1=pl.col("order_completed_time").dt.epoch("ns") - midnight,
        side_sign=pl.when(pl.col("order_side_code") == "buy").then(1).otherwise(-1),
    )
    # In this order, neighbouring searches share the cache.
    orders = orders.sort("base", "t0").rename({"id": "place"}).with_row_index("id")
    end = (
        pl.scan_parquet(quotes).select(pl.col("time").max().dt.epoch("ns")).collect().item()
        - midnight
    )
    (
        orders.hstack(quoted(orders, read_ticks(quotes, stocks, midnight), end))
        .hstack(traded(orders, read_ticks(trades, stocks, midnight)))
        .sort("place")
        .with_columns(pl.sql_expr(sql).alias(name) for name, sql in derived().items())
        .drop("base", "place", *working())
        .write_parquet(out)
    )
