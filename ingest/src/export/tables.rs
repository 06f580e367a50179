//! A trace's tables as Arrow IPC or CSV, one file for each.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_ipc::reader::FileReader;
use arrow_ipc::writer::FileWriter;
use arrow_schema::DataType;

use crate::tables::portable::portable;
use crate::tables::trace::Trace;

/// Writes each table as an Arrow IPC file, such as `gpu.arrow`, into `folder`, which must exist.
pub fn write_arrow(trace: &Trace, folder: &Path) -> io::Result<()> {
    trace.tables().iter().try_for_each(|table| write_arrow_table(table.name(), &table.whole(), folder))
}

/// Writes one table so.
pub fn write_arrow_table(table: &str, batch: &RecordBatch, folder: &Path) -> io::Result<()> {
    let file = File::create_new(folder.join(format!("{table}.arrow")))?;
    let write = || {
        let batch = portable(batch)?;
        let mut writer = FileWriter::try_new_buffered(file, batch.schema_ref())?;
        writer.write(&batch)?;
        writer.finish()
    };
    write().map_err(io::Error::other)
}

/// Reads such a table back.
pub fn read_arrow_table(table: &str, folder: &Path) -> io::Result<RecordBatch> {
    let file = File::open(folder.join(format!("{table}.arrow")))?;
    let mut batches = FileReader::try_new_buffered(file, None).map_err(io::Error::other)?;
    batches.next().ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)
}

/// Writes each table as a CSV file, such as `gpu.csv`, into `folder`, which must exist. Null is an
/// empty cell; every text passes through `as_cell`, which can make it safe for a spreadsheet.
pub fn write_csv(trace: &Trace, folder: &Path, as_cell: impl Fn(&str) -> String) -> io::Result<()> {
    trace.tables().iter().try_for_each(|table| write_csv_table(table.name(), &table.whole(), folder, &as_cell))
}

/// Writes one table so.
pub fn write_csv_table(
    table: &str,
    batch: &RecordBatch,
    folder: &Path,
    as_cell: impl Fn(&str) -> String,
) -> io::Result<()> {
    let batch = portable(batch).map_err(io::Error::other)?;
    let mut writer = csv::Writer::from_writer(File::create_new(folder.join(format!("{table}.csv")))?);
    writer.write_record(batch.schema_ref().fields().iter().map(|field| field.name()))?;
    let cells_of = |column: &ArrayRef| {
        let texts = column.as_dictionary_opt::<Int32Type>().map(|dictionary| dictionary.values().as_string::<i32>());
        texts.into_iter().flatten().flatten().map(&as_cell).collect()
    };
    let text_cells: Vec<Vec<String>> = batch.columns().iter().map(cells_of).collect();
    let mut cell = String::new();
    for row in 0..batch.num_rows() {
        for (column, text_cells) in batch.columns().iter().zip(&text_cells) {
            cell.clear();
            if column.is_valid(row) {
                spell_cell(column, row, text_cells, &mut cell).map_err(io::Error::other)?;
            }
            writer.write_field(&cell)?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    writer.flush()
}

fn spell_cell(column: &ArrayRef, row: usize, text_cells: &[String], cell: &mut String) -> std::fmt::Result {
    match column.data_type() {
        DataType::Int32 => write!(cell, "{}", column.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => write!(cell, "{}", column.as_primitive::<Int64Type>().value(row)),
        DataType::UInt32 => write!(cell, "{}", column.as_primitive::<UInt32Type>().value(row)),
        DataType::UInt64 => write!(cell, "{}", column.as_primitive::<UInt64Type>().value(row)),
        DataType::Float64 => write!(cell, "{}", column.as_primitive::<Float64Type>().value(row)),
        DataType::Boolean => write!(cell, "{}", column.as_boolean().value(row)),
        _ => cell.write_str(&text_cells[column.as_dictionary::<Int32Type>().keys().value(row) as usize]),
    }
}
