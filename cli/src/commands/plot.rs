//! `kernscope plot`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use kernscope_analysis::{Analysis, Durations, Kernels, Lanes, SourceInfo, Warning};
use kernscope_plots::{Chart, Figure, Page};
use regex::Regex;

use super::kernels::By;
use crate::arguments::{RunArgs, pattern};
use crate::figures::{self, FigureFile, StyleArgs, breakdown, durations, kernels, timeline, utilization};
use crate::output::print_warnings;

/// Draw one figure as SVG, PDF or PNG, with its data beside it
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope plot kernels profile.nvvp -o top.svg
  kernscope plot utilization traces/ -o busy.png --dpi 200
  kernscope plot breakdown trace.json -o classes.pdf --width single --title ''")]
pub struct Plot {
    /// What to draw
    #[arg(value_enum)]
    kind: Kind,

    /// The figure's file, ending in .svg, .pdf or .png; `-` is SVG on standard output [default: KIND.svg]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Its printed width: single (3.3in), double (7in), slide (12in), or a length in in, cm, mm or pt
    #[arg(long, value_name = "WIDTH", default_value = "double")]
    width: Page,

    /// The resolution of a PNG
    #[arg(long, value_name = "N", default_value_t = figures::DEFAULT_DPI, value_parser = value_parser!(u32).range(36..=1200))]
    dpi: u32,

    /// Do not write the figure's data to a .csv file beside it
    #[arg(long)]
    no_data: bool,

    /// kernels: the number of bars
    #[arg(long, value_name = "N", default_value_t = kernels::DEFAULT_TOP as u16, value_parser = value_parser!(u16).range(1..=200))]
    top: u16,

    /// kernels: what a bar stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,

    /// kernels, durations: only kernels whose full name matches, in any letter case
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern)]
    matching: Option<Regex>,

    /// utilization: the number of bins
    #[arg(long, value_name = "N", default_value_t = utilization::DEFAULT_BINS as u16, value_parser = value_parser!(u16).range(1..=5000))]
    bins: u16,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    style: StyleArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The kernels that took longest
    Kernels,
    /// GPU time by class of kernel, with copies and idle time
    Breakdown,
    /// Utilization over time, for each GPU
    Utilization,
    /// Host ranges, streams and copies over time
    Timeline,
    /// A histogram of kernel durations
    Durations,
}

impl Plot {
    pub fn run(self) -> Result<()> {
        match self.kind {
            Kind::Kernels => {
                let mut question = Kernels::by(self.by.grouping().0);
                question.matching = self.matching.clone();
                self.draw(&question, |table, sources| {
                    kernels::figure(table, question.by, self.top.into(), sources, self.width)
                })
            }
            Kind::Timeline => self.draw(&Lanes::default(), timeline::figure),
            Kind::Durations => {
                let mut question = Durations::default();
                question.matching = self.matching.clone();
                self.draw(&question, |bins, sources| durations::figure(bins, sources))
            }
            Kind::Breakdown => self.draw(&breakdown::question(), breakdown::figure),
            Kind::Utilization => {
                self.draw(&utilization::question(self.bins.into()), |all, sources| utilization::figure(all, sources))
            }
        }
    }

    fn path(&self) -> PathBuf {
        let kind = self.kind.to_possible_value().unwrap_or_default();
        self.output.clone().unwrap_or_else(|| format!("{}.svg", kind.get_name()).into())
    }

    fn open(&self) -> Result<FigureFile> {
        FigureFile::create(&self.path(), self.dpi, !self.no_data, &self.run.inputs)
    }

    fn draw<A: Analysis>(
        &self,
        question: &A,
        figure: impl FnOnce(&A::Output, &[SourceInfo]) -> Result<Figure>,
    ) -> Result<()> {
        let file = self.open()?;
        let analysed = self.run.analyse(question)?;
        print_warnings(&analysed.warnings, &analysed.sources);
        let mut figure = figure(&analysed.result, &analysed.sources)?;
        figures::note_damage(&mut figure, &analysed.warnings);
        self.write(figure, file)
    }

    fn write(&self, mut figure: Figure, file: FigureFile) -> Result<()> {
        if let Chart::Blank(reason) = &figure.chart {
            print_warnings(&[Warning::note("blank_figure", format!("{reason} The figure says so."))], &[]);
        }
        self.style.apply(&mut figure)?;
        file.write(&figure, self.width)?;
        if self.output.is_none() {
            writeln!(std::io::stdout(), "Wrote {}", self.path().display())?;
        }
        Ok(())
    }
}
