"""The built-in analytics in DuckDB. The tests compare tickweir with this too."""

from pathlib import Path

import duckdb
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

# Joining on periods as well as symbols keeps an order from meeting its stock's whole day.
PERIOD = 300 * SECOND


def load(orders: Path, trades: Path, quotes: Path) -> str:
    return f"""
    CREATE TEMP TABLE orders AS
    SELECT row_number() OVER () AS id, * REPLACE (placement_qty::DOUBLE AS placement_qty),
        epoch_ns(strike_time::TIMESTAMPTZ) AS t0, epoch_ns(order_completed_time::TIMESTAMPTZ) AS t1,
        if(order_side_code = 'buy', 1, -1) AS side_sign
    FROM read_csv('{orders}');

    CREATE TEMP TABLE trades AS
    SELECT *, sum(qty) OVER day AS volume, sum(price * qty) OVER day AS amount
    FROM (
        SELECT sym, epoch_ns(time) AS time, price::DOUBLE AS price, qty::DOUBLE AS qty,
            file_row_number AS arrival
        FROM read_parquet('{trades}', file_row_number = true)
        WHERE sym IN (SELECT instrument_id FROM orders)
    )
    WINDOW day AS (PARTITION BY sym ORDER BY time, arrival ROWS UNBOUNDED PRECEDING);

    CREATE TEMP TABLE quotes AS
    SELECT sym, time, bid_price, ask_price, mid,
        sum(coalesce(mid * stood, 0)) OVER earlier AS area,
        sum(if(mid IS NULL, 0, stood)) OVER earlier AS quoted
    FROM (
        SELECT sym, epoch_ns(time) AS time, ({BID})::DOUBLE AS bid_price, ({ASK})::DOUBLE AS ask_price,
            ({MID})::DOUBLE AS mid,
            (lead(epoch_ns(time)) OVER (PARTITION BY sym ORDER BY time, file_row_number)
                - epoch_ns(time))::DOUBLE AS stood
        FROM read_parquet('{quotes}', file_row_number = true)
        WHERE sym IN (SELECT instrument_id FROM orders)
    )
    WHERE stood IS DISTINCT FROM 0
    WINDOW earlier AS (PARTITION BY sym ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);
    """


def quoted(quotes: Path) -> str:
    moments = " UNION ALL ".join(
        f"SELECT id, instrument_id AS sym, {number} AS number, {time} + {seconds * SECOND} AS moment FROM orders"
        for number, (time, seconds, _) in enumerate(LOOKUPS)
    )
    picks = ", ".join(
        f"max(if(number = {number}, {field}, NULL)) AS {name.format(field)}"
        for number, (_, _, name) in enumerate(LOOKUPS)
        for field in QUOTE_FIELDS
    )
    sign = "CASE number WHEN 0 THEN -1 WHEN 1 THEN 1 END"
    return f"""
    SELECT id, {picks},
        sum({sign} * (coalesce(area, 0) + coalesce(mid * (moment - time), 0)))
        / nullif(sum({sign} * (coalesce(quoted, 0) + if(mid IS NULL, 0, moment - time))), 0) AS interval_twap
    FROM (
        FROM ({moments}) WHERE number < 2 OR moment <= (SELECT epoch_ns(max(time)) FROM '{quotes}')
    ) AS moments
    ASOF JOIN quotes ON moments.sym = quotes.sym AND moment >= time
    GROUP BY id
    """


def traded() -> str:
    edges = " + ".join(f"(time >= t0 + (t1 - t0) * {bucket} // 5)::INT" for bucket in BUCKETS[:-1])
    buckets = ", ".join(
        f"max(if(bucket = {bucket}, {figure}, NULL)) AS {name}_{bucket}"
        for figure, name in [
            ("high", "high"),
            ("low", "low"),
            ("close", "close"),
            ("shares", "interval_volume"),
        ]
        for bucket in BUCKETS
    )
    return f"""
    SELECT id, arg_min(open, bucket) AS interval_open, max(high) AS interval_high, min(low) AS interval_low,
        arg_max(close, bucket) AS interval_close, sum(shares) AS interval_volume,
        sum(paid) / sum(shares) AS interval_vwap, max(limit_high) AS in_limit_interval_high,
        min(limit_low) AS in_limit_interval_low, sum(limit_shares) AS in_limit_interval_volume,
        sum(limit_paid) / sum(limit_shares) AS in_limit_interval_vwap, {buckets}
    FROM (
        SELECT id, 1 + {edges} AS bucket, arg_min(price, volume) AS open, max(price) AS high,
            min(price) AS low, arg_max(price, volume) AS close, sum(qty) AS shares, sum(price * qty) AS paid,
            max(in_limit) AS limit_high, min(in_limit) AS limit_low,
            sum(if(in_limit IS NULL, NULL, qty)) AS limit_shares, sum(in_limit * qty) AS limit_paid
        FROM (
            SELECT *, if(side_sign * price > side_sign * limit_price, NULL, price) AS in_limit
            FROM (SELECT *, unnest(generate_series(t0 // {PERIOD}, t1 // {PERIOD})) AS period FROM orders)
            JOIN trades ON sym = instrument_id AND period = time // {PERIOD} AND time BETWEEN t0 AND t1
        )
        GROUP BY ALL
    )
    GROUP BY id
    """


def participated() -> str:
    picks = ", ".join(
        f"max(if(rate = {rate}, paid / wanted, NULL)) AS pwp_{rate}" for rate in RATES
    )
    return f"""
    SELECT id, {picks}
    FROM (
        SELECT id, rate, wanted, amount - spent - price * (volume - goal) AS paid
        FROM (
            SELECT id, instrument_id, rate, executed_qty * 100 / rate AS wanted,
                coalesce(volume, 0) + wanted AS goal, coalesce(amount, 0) AS spent
            FROM orders
            ASOF LEFT JOIN (
                SELECT sym, time, max(volume) AS volume, max(amount) AS amount FROM trades GROUP BY ALL
            ) ON sym = instrument_id AND t0 > time
            CROSS JOIN unnest({RATES}) AS rates(rate)
            WHERE executed_qty > 0
        )
        ASOF JOIN trades ON sym = instrument_id AND goal <= volume
    )
    GROUP BY id
    """


def analyse(orders: Path, trades: Path, quotes: Path, out: Path) -> None:
    database = duckdb.connect()
    database.execute(f"SET TimeZone = '{ZONE}'; SET enable_progress_bar = false")
    database.execute(load(orders, trades, quotes))
    figures = ", ".join(f"{sql} AS {name}" for name, sql in derived().items())
    database.execute(f"""
    COPY (
        SELECT * EXCLUDE ({", ".join(working())}), {figures}
        FROM orders
        LEFT JOIN ({quoted(quotes)}) USING (id)
        LEFT JOIN ({traded()}) USING (id)
        LEFT JOIN ({participated()}) USING (id)
        LEFT JOIN (
            SELECT sym AS instrument_id, arg_min(price, volume) AS open_price,
                arg_max(price, volume) AS close_price
            FROM trades GROUP BY sym
        ) USING (instrument_id)
        ORDER BY id
    ) TO '{out}'
    """)


def differences(ours: Path, theirs: Path) -> list[str]:
    """How two files of results disagree, beyond what the peers' running totals lose to rounding."""
    database = duckdb.connect()
    left, right = database.read_parquet(str(ours)), database.read_parquet(str(theirs))
    if set(left.columns) != set(right.columns) or len(left) != len(right):
        odd = set(left.columns) ^ set(right.columns)
        return [f"{len(left)} rows against {len(right)}; on one side only: {odd}"]
    counts = []
    for name, kind in zip(left.columns, map(str, left.types), strict=True):
        differs = f"a.{name} IS DISTINCT FROM b.{name}"
        if kind == "DOUBLE":
            differs += (
                f" AND coalesce(abs(a.{name} - b.{name}) > 1e-4 + 1e-9 * abs(a.{name}), true)"
            )
        if not kind.startswith("TIMESTAMP"):
            counts.append(f"count_if({differs}) AS {name}")
    found = database.sql(f"SELECT {', '.join(counts)} FROM '{ours}' a POSITIONAL JOIN '{theirs}' b")
    pairs = zip(found.columns, found.fetchall()[0], strict=True)
    return [f"{name}: {count} rows differ" for name, count in pairs if count]
