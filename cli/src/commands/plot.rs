//! `kernscope plot`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum, value_parser};
use kernscope_analysis::replay::{PathLanes, Target};
use kernscope_analysis::{
    Analysed, Analysis, ByLayer, Code, Durations, Flops, Idle, Kernels, Key, Lanes, OnRunClock, Ranks, SourceInfo,
    Steps, Warning,
};
use kernscope_plots::{Chart, Figure, Page};
use regex::Regex;

use super::arguments::{RunArgs, pattern, positive};
use super::keys;
use crate::figures::{
    self, FigureFile, StyleArgs, accuracy, breakdown, budget, compare, durations, kernels, layers, memory, path, ranks,
    roofline, steps, timeline, utilization, whatif,
};
use crate::output::print_warnings;

/// Draw one figure as SVG, PDF or PNG, with its data beside it
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope plot kernels profile.nvvp -o top.svg
  kernscope plot layers trace.json -o layers.pdf
  kernscope plot utilization traces/ -o busy.png --dpi 200
  kernscope plot breakdown trace.json -o classes.pdf --width single --title ''
  kernscope plot timeline trace.json --steps 5 -o step.pdf
  kernscope plot compare before.json after.json -o change.svg")]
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

    /// kernels, compare: the number of kernels
    #[arg(long, value_name = "N", default_value_t = kernels::DEFAULT_TOP as u16, value_parser = value_parser!(u16).range(1..=200))]
    top: u16,

    /// kernels, compare: what a bar stands for
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', default_value = "name", ignore_case = true, value_parser = keys::parser())]
    by: Vec<Key>,

    /// layers: give each of a run of like blocks a frame of its own
    #[arg(long)]
    unfold: bool,

    /// kernels, layers, durations: only kernels whose full name matches, in any letter case
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern)]
    matching: Option<Regex>,

    /// utilization: the number of bins
    #[arg(long, value_name = "N", default_value_t = utilization::DEFAULT_BINS as u16, value_parser = value_parser!(u16).range(1..=5000))]
    bins: u16,

    /// roofline: the GPU's peak, instead of the built-in table's
    #[arg(long, value_name = "TFLOPS", value_parser = positive)]
    peak_tflops: Option<f64>,

    /// roofline: the GPU's memory bandwidth in GB/s, likewise
    #[arg(long, value_name = "GB_PER_S", value_parser = positive)]
    peak_bandwidth: Option<f64>,

    /// whatif: the part that a line is for, as in `whatif --faster` [default: gpu, host, input, communication, copies]
    #[arg(long, value_name = "WHAT")]
    faster: Vec<Target>,

    /// accuracy: mark this value, and say when it was reached
    #[arg(long, value_name = "VALUE")]
    target_accuracy: Option<f64>,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    style: Box<StyleArgs>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The kernels that took longest
    Kernels,
    /// Kernel time by layer, as a flame graph
    Layers,
    /// GPU time by class of kernel, with copies and idle time
    Breakdown,
    /// Utilization over time, of each GPU and of the CPUs
    Utilization,
    /// Host ranges, streams and copies over time
    Timeline,
    /// A histogram of kernel durations
    Durations,
    /// The time of each step, with the steady ones marked
    Steps,
    /// Compute, exposed communication and copies, and the causes of idle time
    Budget,
    /// Memory over time by category, with its peak marked
    Memory,
    /// Estimated FLOP/s against arithmetic intensity
    Roofline,
    /// Compute and communication of each rank
    Ranks,
    /// One replayed step, with its critical path marked
    Path,
    /// The predicted speed-up against the factor by which a part gets faster
    Whatif,
    /// Logged accuracy, or else loss, over time
    Accuracy,
    /// What changed from the first input, A, to the second, B
    Compare,
}

impl Plot {
    pub fn run(mut self) -> Result<()> {
        self.run.reading.label_for_sharing();
        self.width = self.style.page(self.width);
        match self.kind {
            Kind::Kernels => {
                let mut question = Kernels::by(&self.by);
                question.matching = self.matching.clone();
                self.draw(&question, |table, sources| {
                    kernels::figure(table, &question.by, self.top.into(), sources, self.width)
                })
            }
            Kind::Layers => {
                let mut question = ByLayer::default();
                (question.matching, question.unfolded) = (self.matching.clone(), self.unfold);
                self.draw(&question, layers::figure)
            }
            Kind::Timeline => self.draw(&OnRunClock(Lanes::default()), timeline::figure),
            Kind::Durations => {
                let mut question = Durations::default();
                question.matching = self.matching.clone();
                self.draw(&question, |bins, sources| durations::figure(bins, sources))
            }
            Kind::Breakdown => self.draw(&breakdown::question(), breakdown::figure),
            Kind::Utilization => self.draw(&OnRunClock(utilization::question(self.bins.into())), utilization::figure),
            Kind::Steps => self.draw(&Steps::default(), steps::figure),
            Kind::Budget => self.draw(&Idle::default(), budget::figure),
            Kind::Memory => self.draw(&OnRunClock(memory::question()), memory::figure),
            Kind::Roofline => {
                let mut question = Flops::default();
                question.peak_tflops = self.peak_tflops;
                let bytes_per_s = self.peak_bandwidth.map(|gigabytes| gigabytes * 1e9);
                self.draw(&question, |table, sources| roofline::figure(table, bytes_per_s, sources))
            }
            Kind::Ranks => self.draw(&Ranks, ranks::figure),
            Kind::Path => self.draw(&PathLanes, path::figure),
            Kind::Whatif => self.draw(&whatif::question(&self.faster), whatif::figure),
            Kind::Accuracy => {
                let mut question = Steps::default();
                question.target_accuracy = self.target_accuracy;
                self.draw(&question, |table, sources| accuracy::figure(&table.logs, self.target_accuracy, sources))
            }
            Kind::Compare => {
                let [a, b] = &self.run.inputs[..] else {
                    bail!("`plot compare` takes two inputs, A and B. Put a run of several files in a folder.");
                };
                let file = self.open()?;
                let runs = super::compare::compare([a, b], &self.by, &self.run.reading, &self.run.selection)?;
                self.write(&runs, compare::figure(&runs, self.top.into(), self.width), file)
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
        self.write(&analysed, figure(&analysed.result, &analysed.sources), file)
    }

    fn write<T>(&self, analysed: &Analysed<T>, figure: Result<Figure>, file: FigureFile) -> Result<()> {
        print_warnings(&analysed.warnings, &analysed.sources);
        let mut figure = figure?;
        if let Chart::Blank(reason) = &figure.chart {
            print_warnings(&[Warning::note(Code::BlankFigure, format!("{reason} The figure says so."))], &[]);
        }
        if let Some(name) = self.style.unmatched_names(&figure.chart).first() {
            bail!("this figure has no series, row, panel or tick to restyle that is named {name}.");
        }
        self.style.apply(&mut figure)?;
        figures::note_damage(&mut figure, &analysed.warnings);
        file.write(&figure, self.width)?;
        if self.output.is_none() {
            writeln!(std::io::stdout(), "Wrote {}", self.path().display())?;
        }
        Ok(())
    }
}
