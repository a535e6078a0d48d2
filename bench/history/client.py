"""Runs each line of standard input on a `history serve`, and answers with the count of rows."""

import sys

import psycopg

with psycopg.connect(host="127.0.0.1", port=sys.argv[1], user="bench", autocommit=True) as server:
    for query in sys.stdin:
        print(server.execute(query, prepare=False).rowcount, flush=True)
