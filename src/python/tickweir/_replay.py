"""Research: files or journals through the live stages, into frames."""

import datetime
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from os import PathLike
from typing import TypeAlias

from ._native import Frame, Replayer
from .errors import UsageError

Path: TypeAlias = str | PathLike[str]


def replay(
    inputs: Path | Iterable[Path] = (),
    tables: str | Iterable[str] = "flow",
    *,
    config: Path | None = None,
    table_files: Mapping[str, Path] | None = None,
    date: datetime.date | str | None = None,
) -> dict[str, Frame]:
    """Runs the pipeline as `tickweir replay` does, and gives every row of `tables`, by name.

    `inputs` are market files, folders of them, or a data directory. `config` is the command's TOML
    file, and `table_files` feeds the tables that it declares. `date` is that of rows that have
    none, or the one day of a data directory to replay.
    """
    pieces = replay_batches(
        inputs, tables, config=config, table_files=table_files, date=date, max_rows=sys.maxsize
    )
    with closing(pieces):
        return dict(pieces)


def replay_batches(
    inputs: Path | Iterable[Path] = (),
    tables: str | Iterable[str] = "flow",
    *,
    config: Path | None = None,
    table_files: Mapping[str, Path] | None = None,
    date: datetime.date | str | None = None,
    max_rows: int = 65_536,
) -> Replayer:
    """`replay` in bounded memory: yields `(table, frame)`, with each table's rows in order."""
    paths = [inputs] if isinstance(inputs, (str, PathLike)) else list(inputs)
    names = [tables] if isinstance(tables, str) else list(dict.fromkeys(tables))
    if not paths and not table_files:
        raise UsageError("there are no files to replay")
    if not names:
        raise UsageError("`tables` names no table")
    files = list((table_files or {}).items())
    return Replayer(paths, names, config, files, None if date is None else str(date), max_rows)
