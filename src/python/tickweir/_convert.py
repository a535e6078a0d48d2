"""Conversions that the native module leaves to Python's own libraries."""

from __future__ import annotations

import operator
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, SupportsIndex
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from .errors import UsageError

if TYPE_CHECKING:
    import pandas
    import pyarrow

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)


def to_datetime(nanoseconds: int, zone: str) -> datetime:
    return (EPOCH + nanoseconds // 1000 * MICROSECOND).astimezone(ZoneInfo(zone))


def to_nanoseconds(time: datetime | np.datetime64 | SupportsIndex, zone: str) -> int:
    if isinstance(time, np.datetime64):
        exact = time.astype("datetime64[ns]")
        if not np.isnat(time) and exact.astype(time.dtype) != time:
            raise ValueError(f"{time} is out of range")
        return int(exact.astype(np.int64))
    if isinstance(time, datetime):
        zoned = time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))
        # A pandas Timestamp is a datetime with nanoseconds.
        return (zoned - EPOCH) // MICROSECOND * 1000 + getattr(time, "nanosecond", 0)
    return operator.index(time)


def to_units(yuan: float | Decimal, units_per_yuan: int) -> int:
    return round(Fraction(str(yuan)) * units_per_yuan)


def packed_rows(rows: NDArray[np.void], dtype: np.dtype[np.void]) -> bytes:
    """The rows' bytes in the layout of `dtype`, which `np.concatenate` does not keep."""
    rows = np.asarray(rows)
    if rows.dtype != dtype:
        if not np.can_cast(rows.dtype, dtype, "equiv"):
            raise UsageError(f"the rows have dtype {rows.dtype}, and the table's have {dtype}")
        laid_out = np.zeros(rows.shape, dtype)
        laid_out[...] = rows
        rows = laid_out
    return rows.tobytes()


def to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    import pandas
    import pyarrow

    # Otherwise one null would turn a column of order numbers into floats.
    nullable = {
        pyarrow.bool_(): pandas.BooleanDtype(),
        pyarrow.int32(): pandas.Int32Dtype(),
        pyarrow.int64(): pandas.Int64Dtype(),
    }
    return table.to_pandas(types_mapper=nullable.get)
