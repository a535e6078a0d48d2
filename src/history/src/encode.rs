//! Merging runs into one Parquet file, sorted by symbol.

use crate::columns::declared;
use crate::error::{At, Result};
use crate::piece::{PIECE_ROWS, Part, Piece, Span, by_name};
use crate::sealed::{CONTENTS_KEY, Contents, FORMAT};
use std::fs::File;
use std::io;
use std::path::Path;
use tickweir_files::{Packing, ParquetFile};
use tickweir_schema::{Schema, Zone};

/// Bounds a row group of wide rows.
const GROUP_BYTES: u64 = 64 << 20;

/// Gives the file, not yet synced, and its count of rows. `parts` are unsealed, share their symbols
/// and are in arrival order. `contents` says where they came from.
pub(crate) fn write_sorted(
    path: &Path,
    schema: &Schema,
    zone: &Zone,
    contents: Contents,
    parts: &[Part],
) -> Result<(File, u64)> {
    let order = by_name(parts);
    let rows = |spans: &[(&Part, &Span)]| spans.iter().map(|(_, span)| span.rows).sum();
    let contents = Contents {
        format: FORMAT,
        zone: zone.name().to_owned(),
        key: schema.key().map(|key| key.name.clone()),
        spans: order.iter().map(|(name, spans)| (name.to_string(), 0, rows(spans))).collect(),
        ..contents
    };
    let spans = order.values().flatten().map(|&(part, span)| (&part.source, *span));
    let groups = Piece::group(spans, PIECE_ROWS.min(GROUP_BYTES / schema.row_size as u64));
    let symbols = parts.first().map(|part| part.symbols.clone()).unwrap_or_default();
    let write = || -> io::Result<File> {
        let (file, arrow) = (File::create(path)?, declared(schema, zone));
        let mut file = ParquetFile::start(file, schema, zone, arrow, Packing::Quick)?;
        file.note(CONTENTS_KEY, serde_json::to_string(&contents)?);
        file.write_groups(&groups, &symbols, |pieces, group| {
            Piece::read_rows(pieces, |rows| group.push(rows, &symbols))
        })?;
        file.finish()
    };
    Ok((write().at(path)?, groups.iter().flatten().map(Piece::rows).sum()))
}
