"""Runs each line of standard input on a sealed history. Answers with the seconds, and a CSV file.

The connection stays open, so DuckDB pays neither for starting nor for reading footers again.
"""

import sys
import time

import duckdb

history, answer = sys.argv[1:]
connection = duckdb.connect()
connection.execute("SET parquet_metadata_cache = true; SET TimeZone = 'Asia/Shanghai'")
connection.execute("SET enable_progress_bar = false")
for table in ["tick", "trade", "quote", "flow"]:
    files = f"{history}/{table}/*/*.parquet"
    connection.read_parquet(files, hive_partitioning=True).create_view(table)

for query in sys.stdin:
    start = time.perf_counter()
    connection.sql(query).write_csv(answer)
    print(time.perf_counter() - start, flush=True)
