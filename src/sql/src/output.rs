//! A query's result as CSV, as a table for a terminal, or as a Parquet file.

use crate::Rows;
use crate::text::Cells;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use std::io::Write;
use tickweir_files::write_csv_text;
use tickweir_schema::Zone;

/// More would only scroll away, and a table must be held whole to be aligned.
const TABLE_ROWS: usize = 1000;

fn cells<'a>(batch: &'a RecordBatch, zone: &Zone) -> Result<Vec<Cells<'a>>> {
    batch.columns().iter().map(|column| Cells::new(column, zone)).collect()
}

/// Gives the count of rows, as the other two do.
pub async fn write_csv(mut rows: Rows, mut out: impl Write) -> Result<usize> {
    let (fields, mut text, mut cell, mut count) = (rows.schema.fields(), Vec::new(), Vec::new(), 0);
    let separator = |column: usize| if column + 1 == fields.len() { b'\n' } else { b',' };
    for (column, field) in fields.iter().enumerate() {
        write_csv_text(field.name().as_bytes(), &mut text);
        text.push(separator(column));
    }
    let is_plain: Vec<_> = fields.iter().map(|field| field.data_type().is_primitive()).collect();
    while let Some(batch) = rows.batches.try_next().await? {
        let mut columns = cells(&batch, &rows.zone)?;
        for row in 0..batch.num_rows() {
            for (column, cells) in columns.iter_mut().enumerate() {
                if fields.len() == 1 && cells.is_null(row) {
                    // Readers skip an empty line.
                    text.extend_from_slice(b"\"\"");
                } else if is_plain[column] {
                    cells.write(row, &mut text);
                } else {
                    cell.clear();
                    cells.write(row, &mut cell);
                    write_csv_text(&cell, &mut text);
                }
                text.push(separator(column));
            }
        }
        out.write_all(&text)?;
        text.clear();
        count += batch.num_rows();
    }
    out.write_all(&text)?;
    Ok(out.flush().map(|()| count)?)
}

pub async fn write_table(mut rows: Rows, mut out: impl Write) -> Result<usize> {
    use comfy_table::{CellAlignment, Table, presets};
    // A stored escape sequence must not reach the terminal.
    let shown = |text: &str| text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let (mut table, mut count) = (Table::new(), 0);
    table.load_style(presets::UTF8_FULL_CONDENSED);
    table.set_header(rows.schema.fields().iter().map(|field| shown(field.name())));
    while count <= TABLE_ROWS
        && let Some(batch) = rows.batches.try_next().await?
    {
        let mut columns = cells(&batch, &rows.zone)?;
        for row in 0..batch.num_rows().min(TABLE_ROWS - count) {
            table.add_row(columns.iter_mut().map(|cells| {
                let mut text = Vec::new();
                cells.write(row, &mut text);
                shown(&String::from_utf8_lossy(&text))
            }));
        }
        count += batch.num_rows();
    }
    let columns = table.column_iter_mut().zip(rows.schema.fields());
    for (column, _) in columns.filter(|(_, field)| field.data_type().is_numeric()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    match count {
        1 => writeln!(out, "{table}\n1 row")?,
        ..=TABLE_ROWS => writeln!(out, "{table}\n{count} rows")?,
        _ => writeln!(
            out,
            "{table}\nthe first {TABLE_ROWS} rows; for all of them, use a pipe or --out"
        )?,
    }
    Ok(count.min(TABLE_ROWS))
}

pub async fn write_parquet(mut rows: Rows, out: impl Write + Send) -> Result<usize> {
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    let mut writer = ArrowWriter::try_new(out, rows.schema, Some(properties.build()))?;
    while let Some(batch) = rows.batches.try_next().await? {
        writer.write(&batch)?;
    }
    Ok(writer.close()?.file_metadata().num_rows() as usize)
}
