//! Reads the store of one trace.

use std::fs;
use std::path::Path;

use rayon::prelude::*;

use super::folder::{MANIFEST_NAME, Manifest, VERSION, damaged, too_new};
use super::table_file::TableFile;
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::labels::Severity;
use crate::tables::options::{Detail, ReadOptions, is_tie, needs_ties};
use crate::tables::schema::{DiagnosticRow, SourceRow};
use crate::tables::trace::{Source, Trace};
use crate::tables::{AnyColumn, Interner, Row, TableBuilder};

/// `label` becomes the trace's path; its format is the original's, which must be one of `formats`.
pub(crate) fn read(
    folder: &Path,
    label: String,
    formats: &[&'static str],
    options: &ReadOptions,
) -> Result<Trace, Failure> {
    let open = |(table, checksum): (String, u32)| TableFile::open(folder, table, checksum);
    let mut checksums = read_manifest(folder)?.checksums;
    // A name from the manifest must not lead out of the folder.
    checksums.retain(|table, _| table.bytes().all(|byte| byte.is_ascii_lowercase()));
    let files: Vec<_> = checksums.into_par_iter().map(open).collect();
    let files: Vec<TableFile> = files.into_iter().collect::<Result<_, _>>()?;
    let mut trace = TraceBuilder::default();
    let (mut sources, mut diagnostics) =
        (TableBuilder::<SourceRow>::default(), TableBuilder::<DiagnosticRow>::default());
    let all_columns = [
        columns(&files, &mut sources),
        columns(&files, &mut trace.processes),
        columns(&files, &mut trace.captures),
        columns(&files, &mut trace.devices),
        columns(&files, &mut trace.gpu),
        columns(&files, &mut trace.neighbours),
        columns(&files, &mut trace.borrowed),
        columns(&files, &mut trace.calls),
        columns(&files, &mut trace.ranges),
        columns(&files, &mut trace.waits),
        columns(&files, &mut trace.flows),
        columns(&files, &mut trace.allocations),
        columns(&files, &mut trace.samples),
        columns(&files, &mut trace.metrics),
        columns(&files, &mut trace.totals),
        columns(&files, &mut diagnostics),
    ];
    let texts = &mut trace.texts;
    let (ties, others) = all_columns.into_iter().flatten().partition(|(file, name, _)| is_tie(&file.table, name));
    fill(others, options.detail, texts)?;
    if options.detail == Detail::Everything || texts.ids().any(|id| needs_ties(texts.get(id))) {
        fill(ties, options.detail, texts)?;
    } else {
        trace.flows = TableBuilder::default();
    }

    let [source] = sources.into_rows()[..] else {
        return Err(damaged("its sources table does not have exactly one row"));
    };
    let format = texts.get(source.format);
    let format = formats
        .iter()
        .find(|&&known| known == format)
        .ok_or_else(|| too_new(format!("it has the format `{format}`")))?;
    trace.source = Source::from_row(source, label, format);
    let diagnostics = diagnostics.into_rows();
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

/// A column to fill, and the file to fill it from.
type Task<'a> = (&'a TableFile, &'static str, &'a mut dyn AnyColumn);

/// A table without a file, which a later version added, stays empty.
fn columns<'a, R: Row>(files: &'a [TableFile], table: &'a mut TableBuilder<R>) -> Vec<Task<'a>> {
    let Some(file) = files.iter().find(|file| file.table == R::TABLE && file.row_count > 0) else { return Vec::new() };
    table.add_by_columns(file.row_count).into_iter().map(|(name, column)| (file, name, column)).collect()
}

/// Each column collects its strings apart, so that their ids do not depend on the threads.
fn fill(mut tasks: Vec<Task<'_>>, detail: Detail, texts: &mut Interner) -> Result<(), Failure> {
    let read = |(file, name, column): &mut Task<'_>| file.fill(name, *column, detail.needs_column(name));
    let own_texts: Vec<_> = tasks.par_iter_mut().with_max_len(1).map(read).collect();
    let new_ids: Vec<_> = own_texts.into_iter().map(|own| Ok(texts.absorb(&own?))).collect::<Result<_, Failure>>()?;
    tasks.into_par_iter().zip(new_ids).for_each(|((.., column), new_ids)| column.retext(&new_ids));
    Ok(())
}
