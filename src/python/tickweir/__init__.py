"""Read a tickweir pipeline's live tables, push rows into it, and replay files through its stages.

market = tickweir.connect("default", timeout=10)
flow = market.subscribe("flow")
for rows in flow:
    print(flow.frame(rows).to_polars())
"""

from ._native import (
    Event,
    Frame,
    Market,
    Producer,
    Row,
    Schema,
    Status,
    Subscription,
    __version__,
    connect,
)
from ._replay import replay, replay_batches
from .errors import (
    MismatchError,
    MissedRowsWarning,
    NotRunningError,
    PermissionDeniedError,
    ReplayError,
    ReplayWarning,
    TickweirError,
    TimedOutError,
    UsageError,
)

UNITS_PER_YUAN = 10_000
"""Money in raw rows is an integer count of these parts of a yuan."""

__all__ = [
    "UNITS_PER_YUAN",
    "Event",
    "Frame",
    "Market",
    "MismatchError",
    "MissedRowsWarning",
    "NotRunningError",
    "PermissionDeniedError",
    "Producer",
    "ReplayError",
    "ReplayWarning",
    "Row",
    "Schema",
    "Status",
    "Subscription",
    "TickweirError",
    "TimedOutError",
    "UsageError",
    "__version__",
    "connect",
    "replay",
    "replay_batches",
]
