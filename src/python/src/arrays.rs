//! Rows as NumPy structured arrays, byte for byte.

use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API};
use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use std::ptr::null_mut;
use tickweir_schema::{ColumnType, Schema};

pub type Array<'py> = Bound<'py, PyUntypedArray>;
pub type Dtype<'py> = Bound<'py, PyArrayDescr>;

pub fn dtype<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Dtype<'py>> {
    let field = |column: &tickweir_schema::Column| {
        Ok((column.name.clone(), cell_dtype(py, &column.kind)?, column.offset))
    };
    record(py, &schema.columns.iter().map(field).collect::<PyResult<Vec<_>>>()?, schema.row_size)
}

fn record<'py>(
    py: Python<'py>,
    fields: &[(String, Dtype<'py>, usize)],
    size: usize,
) -> PyResult<Dtype<'py>> {
    let spec = PyDict::new(py);
    spec.set_item("names", fields.iter().map(|field| &field.0).collect::<Vec<_>>())?;
    spec.set_item("formats", fields.iter().map(|field| &field.1).collect::<Vec<_>>())?;
    spec.set_item("offsets", fields.iter().map(|field| field.2).collect::<Vec<_>>())?;
    spec.set_item("itemsize", size)?;
    PyArrayDescr::new(py, spec)
}

fn cell_dtype<'py>(py: Python<'py>, kind: &ColumnType) -> PyResult<Dtype<'py>> {
    let code = match kind {
        ColumnType::Bool => "i1",
        ColumnType::I32 => "i4",
        ColumnType::I64 | ColumnType::Money => "i8",
        ColumnType::F64 => "f8",
        // Our null is NumPy's NaT.
        ColumnType::Timestamp => "datetime64[ns]",
        ColumnType::Symbol => "u4",
        ColumnType::Enum(_) => "u1",
        ColumnType::Text(bytes) => &format!("S{bytes}"),
        ColumnType::List(element, capacity) => {
            let values = PyArrayDescr::new(py, (cell_dtype(py, element)?, (*capacity,)))?;
            let len = cell_dtype(py, &ColumnType::I64)?;
            let fields = [("len".into(), len, 0), ("values".into(), values, size_of::<i64>())];
            return record(py, &fields, kind.size());
        }
    };
    PyArrayDescr::new(py, code)
}

/// A new array that owns a copy of `rows`. Through the C API, since a call to NumPy from Python
/// would cost several times the poll.
pub fn from_bytes<'py>(dtype: &Dtype<'py>, rows: &[u8]) -> PyResult<Array<'py>> {
    let (py, count) = (dtype.py(), rows.len() / dtype.itemsize());
    assert_eq!(count * dtype.itemsize(), rows.len(), "rows are whole");
    // SAFETY: NumPy takes over the reference to the dtype, and allocates `count` contiguous items
    // of it, which hold no objects and are exactly as long as `rows`. The cast only finds them.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.clone().into_dtype_ptr(),
            1,
            &mut (count as _),
            null_mut(),
            null_mut(),
            0,
            null_mut(),
        );
        let array: Array = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked();
        array.cast_unchecked::<PyArray1<u8>>().data().copy_from(rows.as_ptr(), rows.len());
        Ok(array)
    }
}

/// The rows of an array that has `dtype`'s fields, wherever slicing or joining has put them.
pub fn to_bytes<'py>(
    dtype: &Dtype<'py>,
    rows: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyBytes>> {
    let convert = dtype.py().import("tickweir._convert")?;
    Ok(convert.call_method1("packed_rows", (rows, dtype))?.cast_into()?)
}
