"""What tickweir raises. Each error is also the built-in one that a caller would try first."""


class TickweirError(Exception):
    """The base of all the errors here."""


class UsageError(TickweirError, ValueError):
    """An argument names nothing that exists, or does not fit."""


class NotRunningError(TickweirError, ConnectionError):
    """The pipeline, or a history that is needed, is not running."""


class PermissionDeniedError(TickweirError, PermissionError):
    """This user may not read the tables, or write the push rings."""


class MismatchError(TickweirError):
    """The pipeline's format or a table's schema is not the one expected."""


class TimedOutError(TickweirError, TimeoutError):
    """The pipeline did not take the rows in time."""


class ReplayError(TickweirError):
    """A replay's configuration or input is unusable."""


class MissedRowsWarning(RuntimeWarning):
    """Rows were overwritten before they were read."""


class ReplayWarning(RuntimeWarning):
    """A replay did not apply all its input."""
