//! `kernscope convert`.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use kernscope_analysis::{Cached, EachTrace, Selection, SourceInfo, printable, units};
use kernscope_ingest::{self as ingest, Trace};
use tempfile::TempDir;

use crate::arguments::{ReadArgs, analyse};
use crate::cache::CacheArgs;
use crate::output::{OutputFile, OutputFolder, print_warnings, spreadsheet_text};
use crate::progress;

/// Save traces as a Parquet store, or as Arrow, CSV or a trace for Perfetto
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope convert traces/ -o run.store
  kernscope summary run.store
  duckdb -c \"SELECT name, sum(end_ns - start_ns) FROM 'run.store/*/gpu.parquet' GROUP BY name\"
  kernscope convert profile.nvvp --to chrome -o profile.json")]
pub struct Convert {
    /// Traces, folders of traces, or `-` for standard input; together they are one run
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// What to write
    #[arg(long, value_enum, default_value_t)]
    to: Target,

    /// The folder to create; with --to chrome, the file, or `-` for standard output
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,

    #[command(flatten)]
    reading: ReadArgs,

    #[command(flatten)]
    cache: CacheArgs,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Target {
    /// A store, which every command reads, and DuckDB, Polars and pandas too
    #[default]
    Parquet,
    /// The same tables as Arrow IPC files
    #[value(alias = "ipc")]
    Arrow,
    /// The same tables as CSV files
    Csv,
    /// One Chrome trace, for ui.perfetto.dev
    #[value(alias = "perfetto")]
    Chrome,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        match self.to {
            Target::Parquet => self.write_tables(ingest::write_store),
            Target::Arrow => self.write_tables(ingest::write_arrow),
            Target::Csv => self.write_tables(|trace, folder| ingest::write_csv(trace, folder, spreadsheet_text)),
            Target::Chrome => self.write_chrome(),
        }
    }

    fn is_to_stdout(&self) -> bool {
        self.output.as_os_str() == "-"
    }

    /// Each source is written as soon as it is read, so memory does not grow with their number.
    fn write_tables(&self, write: impl Fn(&Trace, &Path) -> io::Result<()> + Sync) -> Result<()> {
        if self.is_to_stdout() {
            bail!("tables are several files, so they cannot go to standard output. Give -o the name of a folder.");
        }
        let inputs = self.reading.inputs(&self.inputs)?;
        let selection = Selection::default();
        let write_into = |parent: &Path, trace: &Trace| {
            let part = TempDir::new_in(parent).and_then(|part| write(trace, part.path()).map(|()| part.keep()));
            let name = part.map(|part| PathBuf::from(part.file_name().unwrap_or_default()));
            name.map_err(|error| format!("cannot write in {}: {error}", parent.display()))
        };
        // Query engines turn a folder's `key=value` into a column.
        let place = |folder: &OutputFolder, index: usize| folder.draft().join(format!("source={index}"));
        let (folder, analysed);
        if let Some(cache) = &self.cache.cache {
            let cache = cache.join(format!("{:?}", self.to).to_lowercase());
            let write_source = EachTrace(|trace: &Trace| write_into(&cache, trace));
            let cached = Cached::new(&cache, &inputs, &selection, &write_source)?;
            if self.cache.cache_only {
                return Ok(cached.fill()?);
            }
            folder = OutputFolder::create(&self.output)?;
            analysed = progress::while_reading(&inputs, || cached.analyse())?;
            for (index, name) in analysed.result.iter().enumerate() {
                link_files(&cache.join(name), &place(&folder, index)).with_context(|| {
                    format!("cannot copy from {}; if files were deleted there, delete all of it", cache.display())
                })?;
            }
        } else {
            folder = OutputFolder::create(&self.output)?;
            // What is left in it at the end repeats another source.
            let parts = TempDir::new_in(folder.draft())?;
            analysed = analyse(&inputs, &selection, &EachTrace(|trace: &Trace| write_into(parts.path(), trace)))?;
            for (index, name) in analysed.result.iter().enumerate() {
                fs::rename(parts.path().join(name), place(&folder, index))?;
            }
        }
        folder.finish()?;
        print_warnings(&analysed.warnings, &analysed.sources);
        self.confirm(&analysed.sources);
        Ok(())
    }

    fn write_chrome(&self) -> Result<()> {
        if self.cache.cache.is_some() {
            bail!("a Chrome trace is one file of all inputs, so --cache does not apply to it.");
        }
        let file = (!self.is_to_stdout()).then(|| OutputFile::create(&self.output, &self.inputs)).transpose()?;
        let keep = EachTrace(|trace: &Trace| Ok(trace.clone()));
        let analysed = analyse(&self.reading.inputs(&self.inputs)?, &Selection::default(), &keep)?;
        let traces: Vec<_> = analysed.sources.iter().map(SourceInfo::label).zip(analysed.result).collect();
        let write = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            ingest::write_chrome(&traces, &mut out)?;
            out.flush()
        };
        match file {
            Some(file) => file.finish_with(write)?,
            None => write(&mut io::stdout().lock())?,
        }
        print_warnings(&analysed.warnings, &analysed.sources);
        self.confirm(&analysed.sources);
        Ok(())
    }

    fn confirm(&self, sources: &[SourceInfo]) {
        if !self.is_to_stdout() {
            let path = printable(&self.output.display().to_string());
            let _ = writeln!(io::stderr(), "Wrote {} to {path}.", units::counted(sources.len(), "source"));
        }
    }
}

/// Gives a new folder the files of `from`, without a copy where the file system allows.
fn link_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|file| {
        let name = file?.file_name();
        let (original, link) = (from.join(&name), to.join(&name));
        fs::hard_link(&original, &link).or_else(|_| fs::copy(&original, &link).map(drop))
    })
}
