//! Reads the store of one trace.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::{MANIFEST_NAME, Manifest, VERSION, checksum, table_path};
use crate::builder::TraceBuilder;
use crate::error::Failure;
use crate::formats::format_named;
use crate::options::ReadOptions;
use crate::tables::labels::Severity;
use crate::tables::schema::{DiagnosticRow, SourceRow};
use crate::tables::{Interner, Row, TableBuilder};
use crate::trace::{Source, Trace};

const BATCH_ROWS: usize = 1 << 16;

fn damaged(how: impl std::fmt::Display) -> Failure {
    Failure::new(format!("the store is damaged: {how}"), "Copy the whole folder again, or convert the original anew")
}

fn too_new(what: impl std::fmt::Display) -> Failure {
    Failure::new(
        format!("the store was written by a newer kernscope: {what}"),
        "Upgrade kernscope, or convert the original with this version",
    )
}

/// `label` becomes the trace's path; its format is the original's.
pub(crate) fn read(folder: &Path, label: String, options: &ReadOptions) -> Result<Trace, Failure> {
    let store = Store { folder, manifest: read_manifest(folder)? };
    let mut trace = TraceBuilder::default();
    let texts = &mut trace.texts;
    let sources = store.table::<SourceRow>(texts)?.into_rows();
    let [source] = sources[..] else { return Err(damaged("its sources table does not have exactly one row")) };
    let format = texts.get(source.format);
    let format = format_named(format).ok_or_else(|| too_new(format!("it has the format `{format}`")))?;
    trace.source = Source::from_row(source, label, format);
    trace.devices = store.table(texts)?;
    trace.gpu = store.table(texts)?;
    if !options.gpu_only || trace.gpu.is_empty() {
        trace.calls = store.table(texts)?;
        trace.ranges = store.table(texts)?;
    }
    trace.allocations = store.table(texts)?;
    trace.samples = store.table(texts)?;
    trace.metrics = store.table(texts)?;
    trace.totals = store.table(texts)?;
    let diagnostics = store.table::<DiagnosticRow>(texts)?.into_rows();
    if let Some(repair) = diagnostics.iter().find(|row| options.strict && row.severity == Severity::Repair) {
        let cause = format!("its original needed a repair: {}", texts.get(repair.message));
        return Err(Failure::new(cause, "Without --strict, the undamaged part is used"));
    }
    trace.restore(diagnostics)
}

fn read_manifest(folder: &Path) -> Result<Manifest, Failure> {
    let unreadable = |error| damaged(format!("{MANIFEST_NAME} does not parse ({error})"));
    let bytes =
        fs::read(folder.join(MANIFEST_NAME)).map_err(|error| damaged(format!("{MANIFEST_NAME}: {}", error.kind())))?;
    let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
    // The version is judged first, as a later one may lay out the rest differently.
    match json["version"].as_u64() {
        Some(version) if version > VERSION => {
            Err(too_new(format!("it has version {version}, and this one reads up to {VERSION}")))
        }
        _ => serde_json::from_value(json).map_err(unreadable),
    }
}

struct Store<'a> {
    folder: &'a Path,
    manifest: Manifest,
}

impl Store<'_> {
    fn table<R: Row>(&self, texts: &mut Interner) -> Result<TableBuilder<R>, Failure> {
        let mut table = TableBuilder::default();
        let Some(&expected) = self.manifest.checksums.get(R::TABLE) else { return Ok(table) };
        let failed = |error: &dyn std::fmt::Display| damaged(format!("{}.parquet: {error}", R::TABLE));
        let file = File::open(table_path(self.folder, R::TABLE)).map_err(|error| failed(&error.kind()))?;
        if checksum(&file)? != expected {
            return Err(failed(&"it has changed since it was written"));
        }
        for batch in batches(file).map_err(|error| failed(&error))? {
            let batch = batch.map_err(|error| failed(&error))?;
            table.extend(&batch, &mut |text| texts.intern(text)).map_err(|column| {
                too_new(format!("the column `{column}` of `{}` is missing or has unknown values", R::TABLE))
            })?;
        }
        Ok(table)
    }
}

/// Strings come as dictionaries, so that each is looked at once for a batch and not for a row.
fn batches(file: File) -> parquet::errors::Result<parquet::arrow::arrow_reader::ParquetRecordBatchReader> {
    let found = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let fields = found.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, field.is_nullable()),
        _ => field.as_ref().clone(),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    let wanted = ArrowReaderMetadata::try_new(Arc::clone(found.metadata()), options)?;
    ParquetRecordBatchReaderBuilder::new_with_metadata(file, wanted).with_batch_size(BATCH_ROWS).build()
}
