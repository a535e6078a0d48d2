"""Tools that browse the server find its tables and columns."""

from decimal import Decimal

import pandas
import pytest
import sqlalchemy
from harness import KEPT, parse

TABLES = sorted([*KEPT, "bids", "fills"])
COLUMNS = ["date", "time", "sym", "price", "note"]
# The shapes of the questions that Grafana's query builder asks.
ON_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
    string_to_array(current_setting('search_path'), ',') s)"""
LIST_TABLES = f"""SELECT CASE WHEN {ON_PATH} THEN quote_ident(table_name)
    ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
    FROM information_schema.tables
    WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
    ORDER BY CASE WHEN {ON_PATH} THEN 0 ELSE 1 END, 1"""
LIST_COLUMNS = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type"
    FROM information_schema.columns WHERE CASE WHEN array_length(parse_ident('{{0}}'), 1) = 2
    THEN quote_ident(table_schema) = (parse_ident('{{0}}'))[1]
        AND quote_ident(table_name) = (parse_ident('{{0}}'))[2]
    ELSE quote_ident(table_name) = '{{0}}' AND {ON_PATH} END"""


def ask(site, command):
    answer = site.psql(command)
    assert answer.returncode == 0, answer.stderr
    return parse(answer.stdout)


def test_psql_lists_and_describes(small):
    assert ask(small, r"\dt") == [["public", name, "table", "tickweir"] for name in TABLES]
    assert [row[1] for row in ask(small, r"\dt f*")] == ["fills", "flow"]
    kinds = ["date", "timestamp with time zone", "text", "numeric", "text"]
    assert [tuple(row[:2]) for row in ask(small, r"\d fills")] == list(zip(COLUMNS, kinds))
    assert "Did not find" in small.psql(r"\d nothing").stderr


def test_a_history_with_no_tables_lists_none(site):
    site.serve()
    assert "Did not find any" in site.psql(r"\dt").stderr


@pytest.mark.filterwarnings("error")
def test_pandas_reads_through_sqlalchemy(small):
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://anyone@127.0.0.1:{small.port}")
    query = sqlalchemy.text("SELECT price FROM fills WHERE sym = :sym")
    frame = pandas.read_sql(query, engine, params={"sym": "B"}, coerce_float=False)
    assert frame["price"].tolist() == [Decimal("20.5")]
    assert pandas.read_sql("SELECT count(*) AS n FROM bids", engine)["n"].tolist() == [5]
    whole = pandas.read_sql("fills", engine)
    assert list(whole.columns) == COLUMNS and len(whole) == 5
    assert sorted(sqlalchemy.inspect(engine).get_table_names()) == TABLES
    engine.dispose()


def test_grafanas_questions(small):
    assert ask(small, "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []
    assert ask(small, LIST_TABLES) == [[name] for name in TABLES]
    for name in ["fills", "public.fills"]:
        assert [row[0] for row in ask(small, LIST_COLUMNS.format(name))] == COLUMNS
