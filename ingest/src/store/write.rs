//! Writes the store of one trace.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;

use super::folder::{MANIFEST_NAME, Manifest, VERSION, checksum, table_path};
use crate::tables::AnyTable;
use crate::tables::portable::portable;
use crate::tables::trace::Trace;

const ROW_GROUP_ROWS: usize = 1 << 18;
const ZSTD_LEVEL: i32 = 7;
/// Columns that mostly rise, and so are stored as differences. The others repeat a few values.
const RISING_COLUMNS: &[&str] = &[
    "start_ns",
    "end_ns",
    "time_ns",
    "from_ns",
    "to_ns",
    "correlation",
    "external_id",
    "sequence_number",
    "id",
    "aligned_start_ns",
    "aligned_end_ns",
];

/// Writes `trace` into `folder`, which must exist. [`discover`](crate::discover) finds it there,
/// and [`read`](crate::read) gives the same tables back.
pub fn write_store(trace: &Trace, folder: &Path) -> io::Result<()> {
    let write = |table: Box<dyn AnyTable>| {
        let file = File::create_new(table_path(folder, table.name()))?;
        write_table(table.row_count(), &|rows| table.batch(rows), &file).map_err(io::Error::other)?;
        Ok((table.name().to_owned(), checksum(&file)?))
    };
    let checksums = trace.tables().into_par_iter().map(write).collect::<io::Result<_>>()?;
    // Last, so that a folder with a manifest is whole.
    fs::write(
        folder.join(MANIFEST_NAME),
        serde_json::to_string_pretty(&Manifest { version: VERSION, checksums })? + "\n",
    )
}

/// Writes one more table into the folder of a store, such as `work.parquet`. Only other tools read it.
pub fn write_parquet_table(table: &str, batch: &RecordBatch, folder: &Path) -> io::Result<()> {
    let file = File::create_new(table_path(folder, table))?;
    write_table(batch.num_rows(), &|rows| batch.slice(rows.start, rows.len()), &file).map_err(io::Error::other)
}

fn write_table(row_count: usize, batch: &dyn Fn(Range<usize>) -> RecordBatch, file: &File) -> Result<(), ParquetError> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        // Their null counts let the reader skip empty columns.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_statistics_truncate_length(Some(8))
        .set_offset_index_disabled(true);
    for &column in RISING_COLUMNS {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    // Without Arrow's schema, other tools see plain strings, which they can compare across files.
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(file, portable(&batch(0..0))?.schema(), options)?;
    for first in (0..row_count).step_by(ROW_GROUP_ROWS) {
        writer.write(&portable(&batch(first..row_count.min(first + ROW_GROUP_ROWS)))?)?;
        writer.flush()?;
    }
    writer.close().map(drop)
}
