//! `kernscope convert`.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use kernscope_analysis::{EachTrace, Selection, SourceInfo, printable, units};
use kernscope_ingest::{self as ingest, Trace};
use tempfile::TempDir;

use crate::arguments::{ReadArgs, analyse};
use crate::output::{OutputFile, OutputFolder, print_warnings, spreadsheet_text};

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
}

#[derive(Clone, Copy, Default, ValueEnum)]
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
        let folder = OutputFolder::create(&self.output)?;
        let write_source = |trace: &Trace| {
            let written = TempDir::new_in(folder.draft()).and_then(|part| write(trace, part.path()).map(|()| part));
            written.map_err(|error| format!("cannot write {}: {error}", self.output.display()))
        };
        let analysed = analyse(&inputs, &Selection::default(), &EachTrace(write_source))?;
        for (index, part) in analysed.result.into_iter().enumerate() {
            // Query engines turn a folder's `key=value` into a column.
            fs::rename(part.keep(), folder.draft().join(format!("source={index}")))?;
        }
        folder.finish()?;
        print_warnings(&analysed.warnings, &analysed.sources);
        self.confirm(&analysed.sources);
        Ok(())
    }

    fn write_chrome(&self) -> Result<()> {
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
