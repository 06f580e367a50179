//! One Parquet file of a store, whose columns are read one by one.

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::folder::{checksum, damaged, table_path, too_new};
use crate::tables::error::Failure;
use crate::tables::{AnyColumn, Interner};

/// Small enough to stay in a core's cache between decoding and copying.
const BATCH_ROWS: usize = 1 << 14;

pub(super) struct TableFile {
    pub table: String,
    pub row_count: usize,
    path: PathBuf,
    metadata: ArrowReaderMetadata,
}

fn unreadable(table: &str, error: impl Display) -> Failure {
    damaged(format!("{table}.parquet: {error}"))
}

impl TableFile {
    pub fn open(folder: &Path, table: String, expected_checksum: u32) -> Result<Self, Failure> {
        let path = table_path(folder, &table);
        let file = File::open(&path).map_err(|error| unreadable(&table, error.kind()))?;
        if checksum(&file)? != expected_checksum {
            return Err(unreadable(&table, "it has changed since it was written"));
        }
        let metadata = with_dictionaries(&file).map_err(|error| unreadable(&table, error))?;
        let row_count = metadata.metadata().file_metadata().num_rows();
        let row_count =
            u32::try_from(row_count).map_err(|_| unreadable(&table, "its row count is impossible"))? as usize;
        Ok(Self { table, row_count, path, metadata })
    }

    /// Fills `column`, and returns the strings that its text ids stand for. A column that is not
    /// needed, or that a later version added, is null.
    pub fn fill(&self, name: &str, column: &mut dyn AnyColumn, is_needed: bool) -> Result<Interner, Failure> {
        let misfit = || too_new(format!("the column `{name}` of `{}` is missing or has unknown values", self.table));
        let mut texts = Interner::default();
        let Some(index) = self.metadata.schema().index_of(name).ok().filter(|_| is_needed) else {
            return column.is_nullable().then_some(texts).ok_or_else(misfit);
        };
        let (file, mut rows_read) = (File::open(&self.path)?, 0);
        // Group by group, as a batch across two would have its dictionary rebuilt from every row.
        for (group_index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let null_count = group.columns().get(index).and_then(|chunk| chunk.statistics()?.null_count_opt());
            if let Some(count) =
                null_count.filter(|&count| count as i64 == group.num_rows() && count <= u32::MAX.into())
            {
                if count > 0 && !column.is_nullable() {
                    return Err(misfit());
                }
                rows_read += count as usize;
                continue;
            }
            let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, self.metadata.clone())
                .with_row_groups(vec![group_index])
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [index]))
                .with_batch_size(BATCH_ROWS);
            for batch in batches.build().map_err(|error| unreadable(&self.table, error))? {
                let batch = batch.map_err(|error| unreadable(&self.table, error))?;
                batch
                    .columns()
                    .first()
                    .and_then(|array| column.extend(rows_read, array, &mut texts))
                    .ok_or_else(misfit)?;
                rows_read += batch.num_rows();
            }
        }
        if rows_read == self.row_count {
            Ok(texts)
        } else {
            Err(unreadable(&self.table, "its columns differ in length"))
        }
    }
}

/// Asks for strings as dictionaries, so that each is looked at once for a batch and not for a row.
fn with_dictionaries(file: &File) -> parquet::errors::Result<ArrowReaderMetadata> {
    let found = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let fields = found.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, field.is_nullable()),
        _ => field.as_ref().clone(),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    ArrowReaderMetadata::try_new(Arc::clone(found.metadata()), options)
}
