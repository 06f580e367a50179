//! The arguments that every analysis command takes.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kernscope_analysis::{Analysed, Analysis, Inputs, Selection, StepChoice, StepKind};
use kernscope_ingest::LogPattern;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use crate::output::{OutputArgs, Page, progress};

/// The inputs of a run, and the part of it to look at.
#[derive(Args)]
pub struct RunArgs {
    /// Traces, folders of traces, or `-` for standard input; together they are one run
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    #[command(flatten)]
    pub reading: ReadArgs,

    #[command(flatten)]
    pub selection: SelectionArgs,
}

impl RunArgs {
    pub fn analyse<A: Analysis>(&self, analysis: &A) -> Result<Analysed<A::Output>> {
        analyse(&self.reading.inputs(&self.inputs)?, &self.selection.selection(), analysis)
    }

    /// The whole of a plain command: analyse the run, and write the answer.
    pub fn answer<A: Analysis<Output: Serialize>>(
        &self,
        output: &OutputArgs,
        analysis: &A,
        page: impl FnOnce(&Analysed<A::Output>) -> Page,
    ) -> Result<()> {
        let destination = output.open(&self.inputs)?;
        let analysed = self.analyse(analysis)?;
        destination.write(&analysed, &page(&analysed))
    }
}

/// Runs an analysis, with a progress bar if it takes a while.
pub fn analyse<A: Analysis>(inputs: &Inputs, selection: &Selection, analysis: &A) -> Result<Analysed<A::Output>> {
    Ok(progress::while_reading(inputs, || kernscope_analysis::analyse(inputs, selection, analysis))?)
}

#[derive(Args, Default)]
#[command(next_help_heading = "Reading")]
pub struct ReadArgs {
    /// Fail on a damaged input, instead of reading what is whole and warning
    #[arg(long)]
    pub strict: bool,

    /// Skip an input that cannot be read, with a warning
    #[arg(long)]
    keep_going: bool,

    /// Read a training log through this pattern, as in 'speed=(?<throughput>[0-9.]+)'; may be repeated
    ///
    /// Named groups say what a line holds: throughput (samples per second), loss, accuracy, batch_size (over all
    /// ranks), step, seconds (the interval that the line reports on) and elapsed (seconds since the start).
    #[arg(long, value_name = "REGEX")]
    log_pattern: Vec<LogPattern>,

    #[arg(skip)]
    is_for_sharing: bool,
}

impl ReadArgs {
    /// For a command whose result travels: its inputs are then named without users, machines or absolute paths.
    pub fn label_for_sharing(&mut self) {
        self.is_for_sharing = true;
    }

    pub fn inputs(&self, paths: &[PathBuf]) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        inputs.locations = kernscope_ingest::discover(paths)?;
        if self.is_for_sharing {
            kernscope_ingest::Location::label_for_sharing(&mut inputs.locations);
        }
        super::allocator::prepare_for(&inputs.locations);
        inputs.options.strict = self.strict;
        inputs.options.log_patterns = self.log_pattern.clone();
        inputs.keep_going = self.keep_going;
        Ok(inputs)
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Only these GPUs, by their numbers in the trace; for memory, `cpu` is the host
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = device)]
    device: Vec<Device>,

    /// Take the window and the rates from these steps: steady, all, a number, a range such as 3..8 (inclusive),
    /// or a model server's prefill, decode or mixed
    #[arg(long, value_name = "STEPS", value_parser = step_choice, conflicts_with_all = ["from", "to"])]
    steps: Option<StepChoice>,

    /// The ranges whose name matches are the steps
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    step_marker: Option<Regex>,

    /// Samples in one step of one rank
    #[arg(long, value_name = "N", value_parser = positive)]
    batch_size: Option<f64>,

    /// What --batch-size counts, such as tokens or seconds of audio [default: samples]
    #[arg(long, value_name = "NAME")]
    unit: Option<String>,

    /// Begin the window this long after the first GPU activity, as in 250ms or 1.5s
    #[arg(long, value_name = "TIME", value_parser = duration_ns)]
    from: Option<i64>,

    /// End the window this long after the first GPU activity
    #[arg(long, value_name = "TIME", value_parser = duration_ns)]
    to: Option<i64>,

    /// Count kernels whose name matches as communication too; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    communication: Vec<Regex>,
}

impl SelectionArgs {
    pub fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        selection.devices = self.device.iter().flatten().copied().collect();
        selection.host_memory = self.device.contains(&None);
        (selection.steps, selection.step_marker) = (self.steps, self.step_marker.clone());
        (selection.batch_size, selection.unit) = (self.batch_size, self.unit.clone());
        (selection.from_ns, selection.to_ns) = (self.from, self.to);
        selection.communication = self.communication.clone();
        selection
    }
}

/// A GPU's number, or `None` for the host.
type Device = Option<i32>;

pub fn device(text: &str) -> Result<Device, &'static str> {
    if text.eq_ignore_ascii_case("cpu") {
        Ok(None)
    } else {
        text.parse().map(Some).map_err(|_| "give a GPU's number, or cpu")
    }
}

pub fn step_choice(text: &str) -> Result<StepChoice, &'static str> {
    if let Some(&kind) = StepKind::ALL.iter().find(|kind| kind.label().eq_ignore_ascii_case(text)) {
        return Ok(StepChoice::Kind(kind));
    }
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let bound = |text: &str, open: i64| if text.is_empty() { Ok(open) } else { text.parse() };
    match (text, bound(first, i64::MIN), bound(last.trim_start_matches('='), i64::MAX)) {
        ("steady", ..) => Ok(StepChoice::Steady),
        ("all", ..) => Ok(StepChoice::All),
        (_, Ok(first), Ok(last)) if first <= last => Ok(StepChoice::Numbered(first, last)),
        _ => Err("give steady, all, prefill, decode, mixed, a step's number, or a rising range such as 3..8"),
    }
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| *value > 0.0 && value.is_finite()).ok_or("give a number above 0")
}

/// A regular expression that ignores case.
pub fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

/// A time with its unit. A bare number other than 0 is refused, as traces differ in their units.
pub fn duration_ns(text: &str) -> Result<i64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_ns = match unit {
        "ns" => 1.0,
        "us" | "µs" | "μs" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "min" => 60e9,
        "" if number == "0" => 0.0,
        _ => return Err("give a number and a unit (ns, us, ms, s or min), as in 250ms".to_owned()),
    };
    match number.trim().parse::<f64>() {
        Ok(value) if value >= 0.0 => Ok((value * unit_ns).round() as i64),
        _ => Err("give a number that is not negative before the unit, as in 250ms".to_owned()),
    }
}
