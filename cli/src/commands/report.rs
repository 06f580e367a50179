//! `kernscope report`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kernscope_analysis::{Analysed, Durations, GroupBy, Kernels, Lanes, Summarise};
use kernscope_plots::Page as Size;

use crate::arguments::RunArgs;
use crate::figures::{breakdown, durations, kernels, utilization};
use crate::output::{OutputFile, Page, print_warnings};
use crate::report;

/// Write one HTML page about a run, to read offline or to send
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope report trace.json.gz
  kernscope report traces/ metrics.csv -o run.html")]
pub struct Report {
    /// The page's file; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "report.html")]
    output: PathBuf,

    #[command(flatten)]
    run: RunArgs,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let file =
            (self.output.as_os_str() != "-").then(|| OutputFile::create(&self.output, &self.run.inputs)).transpose()?;
        let (html, run) = page(&self.run)?;
        print_warnings(&run.warnings, &run.sources);
        let Some(file) = file else { return Ok(std::io::stdout().write_all(html.as_bytes())?) };
        file.finish(html.as_bytes())?;
        Ok(writeln!(std::io::stdout(), "Wrote {}", self.output.display())?)
    }
}

/// The report's HTML, and the run's sources and warnings. The inputs are read once.
pub(super) fn page(run: &RunArgs) -> Result<(String, Analysed<()>)> {
    let mut summarise = Summarise::default();
    summarise.top = 0;
    let mut by_name = Kernels::default();
    by_name.quantiles = true;
    let tables = (summarise, (by_name, breakdown::question()));
    let pictures = (utilization::question(utilization::DEFAULT_BINS), (Durations::default(), Lanes::default()));
    let (answers, run) = run.analyse(&(tables, pictures))?.split();
    let ((summary, (by_name, classes)), (busy, (lengths, lanes))) = answers;
    let sources = &run.sources;

    let mut report = report::Report::new(sources);
    report.page("Summary", &super::summary::page(&run.with(summary)));
    report.figures([
        utilization::figure(&busy, sources),
        kernels::figure(&by_name, GroupBy::Name, kernels::DEFAULT_TOP, sources, Size::DOUBLE),
        breakdown::figure(&classes, sources),
        durations::figure(&lengths, sources),
    ])?;
    report.timeline(lanes.as_ref());
    let mut page = Page::default();
    page.table(super::kernels::rows("Kernel", &by_name.rows));
    report.page("Kernels", &page);
    report.page("Copies", &super::copies::page(&run.with(classes.1.0)));
    Ok((report.finish(&run.warnings), run))
}
