//! Schemas as C structs.

use crate::boundary::text;
use crate::code::{Failure, TW_ERROR_MISMATCH};
use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, PoisonError};
use tickweir_client::TableSpec;
use tickweir_client::schema::{self, ColumnType, Schema};

/// What a column holds: one of TW_TYPE_*.
pub type Type = u32;

/// int8_t: 0, 1 or TW_NULL_BOOL.
pub const TW_TYPE_BOOL: Type = 1;
pub const TW_TYPE_I32: Type = 2;
pub const TW_TYPE_I64: Type = 3;
pub const TW_TYPE_F64: Type = 4;
pub const TW_TYPE_MONEY: Type = 5;
pub const TW_TYPE_TIMESTAMP: Type = 6;
pub const TW_TYPE_SYMBOL: Type = 7;
/// uint8_t: 0 is null, and n is labels[n - 1].
pub const TW_TYPE_ENUM: Type = 8;
/// UTF-8 padded with NULs. Text that fills its column has none.
pub const TW_TYPE_TEXT: Type = 9;
/// An int64_t length (TW_NULL_I64 for null), then room for `capacity` elements.
pub const TW_TYPE_LIST: Type = 10;

/// In place of a TW_*_LAYOUT: the caller reads rows through their tw_table.
pub const TW_ANY_LAYOUT: u32 = 0;

#[repr(C)]
pub struct Column {
    name: *const c_char,
    kind: Type,
    /// Of a list; otherwise 0.
    element: Type,
    /// Bytes from the start of the row.
    offset: usize,
    size: usize,
    /// Bytes of text, elements of a list or labels of an enumeration; otherwise 0.
    capacity: usize,
    labels: *const *const c_char,
}

/// A table's schema. It stays valid, and unchanged, until the program exits.
#[repr(C)]
pub struct Table {
    name: *const c_char,
    columns: *const Column,
    column_count: usize,
    row_size: usize,
    /// Equal in tables whose rows are laid out alike.
    layout: u32,
    /// Whether it can be subscribed to.
    is_published: bool,
    keeps_latest: bool,
    takes_pushes: bool,
}

// SAFETY: a table and all that it points to are never written or freed.
unsafe impl Sync for Table {}

/// A schema's fingerprint without its name, so that `flow` and `flow_60m` share a struct.
pub fn layout_of(schema: &Schema) -> u32 {
    Schema { name: String::new(), ..schema.clone() }.fingerprint()
}

fn lasting(text: &str) -> *const c_char {
    CString::new(text).unwrap_or_default().into_raw()
}

fn type_of(kind: &ColumnType) -> Type {
    match kind {
        ColumnType::Bool => TW_TYPE_BOOL,
        ColumnType::I32 => TW_TYPE_I32,
        ColumnType::I64 => TW_TYPE_I64,
        ColumnType::F64 => TW_TYPE_F64,
        ColumnType::Money => TW_TYPE_MONEY,
        ColumnType::Timestamp => TW_TYPE_TIMESTAMP,
        ColumnType::Symbol => TW_TYPE_SYMBOL,
        ColumnType::Enum(_) => TW_TYPE_ENUM,
        ColumnType::Text(_) => TW_TYPE_TEXT,
        ColumnType::List(..) => TW_TYPE_LIST,
    }
}

impl From<&schema::Column> for Column {
    fn from(schema::Column { name, kind, offset }: &schema::Column) -> Self {
        let (element, capacity, labels) = match kind {
            ColumnType::Enum(labels) => {
                let texts: Vec<_> = labels.iter().map(|label| lasting(label)).collect();
                (0, labels.len(), texts.leak().as_ptr())
            }
            ColumnType::Text(capacity) => (0, *capacity, std::ptr::null()),
            ColumnType::List(element, capacity) => (type_of(element), *capacity, std::ptr::null()),
            _ => (0, 0, std::ptr::null()),
        };
        let (name, offset, size) = (lasting(name), *offset, kind.size());
        Self { name, kind: type_of(kind), element, offset, size, capacity, labels }
    }
}

impl Table {
    /// Made once for each distinct table and kept, so that callers have nothing to free.
    pub(crate) fn of(spec: &TableSpec) -> &'static Self {
        static KNOWN: Mutex<Vec<(TableSpec, &Table)>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = known.iter().find(|(known, _)| known == spec) {
            return table;
        }
        let columns: Vec<_> = spec.schema.columns.iter().map(Column::from).collect();
        let table = Box::leak(Box::new(Self {
            name: lasting(&spec.schema.name),
            column_count: columns.len(),
            columns: columns.leak().as_ptr(),
            row_size: spec.schema.row_size,
            layout: layout_of(&spec.schema),
            is_published: spec.rings > 0,
            keeps_latest: spec.latest,
            takes_pushes: spec.input,
        }));
        known.push((spec.clone(), table));
        table
    }

    pub(crate) fn row_size(&self) -> usize {
        self.row_size
    }

    #[inline]
    pub(crate) fn check(&self, name: &str, layout: u32) -> Result<(), Failure> {
        check_layout(name, self.layout, layout)
    }
}

#[inline]
pub(crate) fn check_layout(table: &str, found: u32, expected: u32) -> Result<(), Failure> {
    if expected == found || expected == TW_ANY_LAYOUT {
        return Ok(());
    }
    let message = format_args!(
        "table `{table}` has layout {found:08x} in the pipeline and {expected:08x} in this program; \
         use the row type and tickweir.h that match the pipeline, or go by the table's columns"
    );
    Err(Failure::new(TW_ERROR_MISMATCH, message))
}

/// NULL if the table has no such column.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_find_column(
    table: Option<&Table>,
    name: *const c_char,
) -> Option<&Column> {
    // SAFETY: the crate's contract, and `Table::of` made the table's own pointers.
    unsafe {
        let (table, name) = (table?, text(name, "name").ok()?);
        let columns = std::slice::from_raw_parts(table.columns, table.column_count);
        columns.iter().find(|column| CStr::from_ptr(column.name).to_bytes() == name.as_bytes())
    }
}
