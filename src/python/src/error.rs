//! The client's errors as the exceptions of `tickweir.errors`.

use pyo3::{PyErr, PyResult, import_exception};
use tickweir_client::Error;

import_exception!(tickweir.errors, TickweirError);
import_exception!(tickweir.errors, MismatchError);
import_exception!(tickweir.errors, MissedRowsWarning);
import_exception!(tickweir.errors, NotRunningError);
import_exception!(tickweir.errors, PermissionDeniedError);
import_exception!(tickweir.errors, ReplayError);
import_exception!(tickweir.errors, ReplayWarning);
import_exception!(tickweir.errors, TimedOutError);
import_exception!(tickweir.errors, UsageError);

#[cold]
pub fn exception(error: Error) -> PyErr {
    use Error::*;
    let raise = match error {
        BadInstance(_) | Usage(_) | Symbol(_) => UsageError::new_err,
        NoTable { .. } | NoLatest(_) | NoKey(_) | NotAnInput(_) => UsageError::new_err,
        NotRunning(_) | NoHistory { .. } | WriterGone => NotRunningError::new_err,
        Permission { .. } => PermissionDeniedError::new_err,
        Format { .. } | Schema { .. } => MismatchError::new_err,
        TimedOut => TimedOutError::new_err,
        _ => TickweirError::new_err::<String>,
    };
    raise(error.to_string())
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}
