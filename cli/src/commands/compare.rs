//! `kernscope compare`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use kernscope_analysis::{self as analysis, Analysed, Change, ComparedRun, Comparison, Profile, Warning, units};
use serde::Serialize;

use super::steps::describe_throughput;
use crate::arguments::{ReadArgs, SelectionArgs, analyse};
use crate::output::{Cell, OutputArgs, Page, Table, signed};

const GATE_FAILED: u8 = 3;

/// Show what changed from run A to run B, and whether it is more than noise
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope compare before.json after.json
  kernscope compare main/ branch/ --fail-above 5% --format markdown
  kernscope plot compare before.json after.json -o change.pdf")]
pub struct Compare {
    /// The baseline: a trace, or a folder that holds one run
    a: PathBuf,

    /// The run to judge against it
    b: PathBuf,

    /// Exit with status 3 if the step time rose by more than this, as in 5%, and its interval excludes zero
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,

    /// How many kernels to list; JSON and CSV have all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    reading: ReadArgs,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    output: OutputArgs,
}

/// A bare number is refused, as 0.05 could mean either of two limits.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("give a percentage with its sign, as in 5%")
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Failed,
    /// The rise is over the limit, but may be noise.
    Inconclusive,
}

#[derive(Clone, Copy, Serialize)]
struct Gate {
    limit: f64,
    outcome: Outcome,
}

impl Gate {
    fn judge(limit: f64, step: Change) -> Self {
        let outcome = match step.significant {
            _ if step.change_ns <= limit * step.a_ns => Outcome::Passed,
            Some(true) => Outcome::Failed,
            _ => Outcome::Inconclusive,
        };
        Self { limit, outcome }
    }

    fn describe(self) -> String {
        let limit = units::percent(self.limit);
        match self.outcome {
            Outcome::Passed => format!("passed: the step time did not rise by more than {limit}"),
            Outcome::Failed => format!("failed: the step time rose by more than {limit}"),
            Outcome::Inconclusive => {
                format!("inconclusive: the step time rose by more than {limit}, but that may be noise")
            }
        }
    }
}

#[derive(Serialize)]
struct Judged<'a> {
    gate: Option<Gate>,
    #[serde(flatten)]
    comparison: &'a Comparison,
}

/// Reads both runs, one after the other, and compares them.
pub(super) fn compare(runs: [&Path; 2], reading: &ReadArgs, selection: &SelectionArgs) -> Result<Analysed<Comparison>> {
    if runs.iter().all(|run| run.as_os_str() == "-") {
        bail!("standard input can be only one of A and B. Save the other to a file.");
    }
    let [a, b] = runs.map(|run| reading.inputs(&[run.to_owned()]));
    let (a, b, selection) = (a?, b?, selection.selection());
    Ok(analysis::compare(analyse(&a, &selection, &Profile)?, analyse(&b, &selection, &Profile)?)?)
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        let destination = self.output.open(&[self.a.clone(), self.b.clone()])?;
        let (comparison, mut runs) = compare([&self.a, &self.b], &self.reading, &self.selection)?.split();
        let gate = match (self.fail_above, comparison.time.filter(|_| comparison.per_step)) {
            (Some(_), None) => bail!(
                "--fail-above judges the step time, and {} has no steps. Mark them, or name them with --step-marker.",
                if comparison.a.steps == 0 { &self.a } else { &self.b }.display()
            ),
            (limit, step) => limit.zip(step).map(|(limit, step)| Gate::judge(limit, step)),
        };
        let outcome = gate.map(|gate| gate.outcome);
        if outcome == Some(Outcome::Inconclusive) {
            let advice = "The step time rose by more than the limit, but the steps are too few or too uneven to tell \
                          that from noise, so the gate does not fail. Capture more steps.";
            runs.warnings.insert(0, Warning::new("gate_inconclusive", advice));
        }
        let page = self.page(&comparison, &runs, gate);
        let written = destination.write(&runs.with(Judged { gate, comparison: &comparison }), &page);
        // A reader that stops early, as `head` does, must not turn a failed gate into a success.
        match written {
            Err(error) if outcome != Some(Outcome::Failed) || !crate::is_broken_pipe(&error) => Err(error),
            _ if outcome == Some(Outcome::Failed) => Ok(GATE_FAILED.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    fn page(&self, comparison: &Comparison, runs: &Analysed<()>, gate: Option<Gate>) -> Page {
        let mut page = Page::default().with_csv_rows("kernels");
        page.heading(verdict(comparison));
        for (label, path, run) in [("A", &self.a, &comparison.a), ("B", &self.b, &comparison.b)] {
            page.fact(label, describe_run(path, run, runs));
        }
        for (label, run) in [("Throughput of A", &comparison.a), ("Throughput of B", &comparison.b)] {
            page.facts(describe_throughput(&run.throughput).map(|text| (label, text)));
        }
        page.facts(gate.map(|gate| ("Gate", gate.describe())));
        times(&mut page, comparison);
        kernels(&mut page, comparison, self.top);
        memory(&mut page, comparison);
        // Markdown is pasted into a pull request, where standard error does not follow.
        if self.output.format == crate::output::Format::Markdown {
            let doubts = runs.warnings.iter().filter(|warning| !warning.is_note).take(self.top.max(10));
            doubts.for_each(|warning| page.paragraph(format!("Warning: {}", warning.message)));
        }
        page
    }
}

fn describe_run(path: &Path, run: &ComparedRun, runs: &Analysed<()>) -> String {
    let sources = || run.sources.iter().map(|&index| &runs.sources[index]);
    let mut traits =
        Vec::from_iter(std::collections::BTreeSet::from_iter(sources().map(|source| source.format.into())));
    traits.extend(sources().any(|source| source.synthetic).then(|| "synthetic".to_owned()));
    traits.extend((run.gpus > 1).then(|| units::counted(run.gpus, "GPU")));
    traits.extend(
        (run.steps > 0).then(|| units::counted(run.steps, if run.inferred { "inferred step" } else { "step" })),
    );
    format!("{} ({})", path.display(), traits.join(", "))
}

fn verdict(comparison: &Comparison) -> String {
    let step = comparison.time.filter(|_| comparison.per_step);
    let Some((step, relative)) = step.and_then(|step| Some((step, step.relative?))) else {
        return "Totals of the whole runs".to_owned();
    };
    let share = |ns: f64| signed(ns / step.a_ns, units::percent);
    let size = signed(relative, units::percent);
    let Some((low_ns, high_ns)) = step.interval_ns() else {
        return format!("The step time changed by {size}, with too few steps to tell that from noise");
    };
    let size = format!("{size} (95%: {} to {})", share(low_ns), share(high_ns));
    match (step.significant, comparison.cause) {
        (Some(true), cause) => {
            let cause = cause.map(|cause| format!("; the largest part is {cause}")).unwrap_or_default();
            format!("B is {}: step time {size}{cause}", if relative > 0.0 { "slower" } else { "faster" })
        }
        _ => format!("No change beyond the noise: step time {size}"),
    }
}

const CHANGE_HEADERS: [&str; 6] = ["A", "B", "Change", "Relative", "95% interval", "Beyond noise"];

/// A row for each change, which ends in the cells that say what changed.
fn change_table(last_headers: &[&str], rows: impl Iterator<Item = (Change, Vec<Cell>)>) -> Table {
    let time = |ns: f64| signed(ns, units::duration);
    let row = |(change, last): (Change, Vec<Cell>)| {
        let figures = [
            Some(units::duration(change.a_ns)),
            Some(units::duration(change.b_ns)),
            Some(time(change.change_ns)),
            change.relative.map(|share| signed(share, units::percent)),
            change.high_ns.map(|high_ns| format!("±{}", units::duration(high_ns - change.change_ns))),
            change.significant.map(|significant| if significant { "yes" } else { "no" }.to_owned()),
        ];
        figures.map(Cell::Figure).into_iter().chain(last).collect()
    };
    Table::of(CHANGE_HEADERS.iter().chain(last_headers), rows.map(row)).without_unknown_columns().dispensable(&[
        "Launches",
        "Relative",
        "A",
        "B",
        "Beyond noise",
    ])
}

fn times(page: &mut Page, comparison: &Comparison) {
    let Some(total) = comparison.time else { return };
    page.heading(if comparison.per_step { "Time per step" } else { "Time" });
    let total = (total, if comparison.per_step { "whole step" } else { "whole window" });
    let buckets = comparison.budget.iter().map(|row| (row.time, row.name));
    let wait = comparison.input_wait.map(|wait| (wait, "(the host's wait for its loader)"));
    let rows = [total].into_iter().chain(buckets).chain(wait);
    page.table(change_table(&["Spent on"], rows.map(|(change, name)| (change, vec![Cell::text(name)]))));
}

fn kernels(page: &mut Page, comparison: &Comparison, top: usize) {
    let all = &comparison.kernels;
    if all.is_empty() {
        return;
    }
    let count = |status: &str| units::count(all.iter().filter(|row| row.status == status).count() as i64);
    page.heading(format!(
        "Kernel time{}: {} matched, {} new, {} vanished",
        if comparison.per_step { " per step" } else { "" },
        count("matched"),
        count("new"),
        count("vanished")
    ));
    let (shown, rest) = all.split_at(top.min(all.len()));
    let launches = |count: f64| ((count * 10.0).round() / 10.0).to_string();
    let rows = shown.iter().map(|row| {
        let launches = match [row.a_count, row.b_count].map(launches) {
            [a, b] if a == b => a,
            [a, b] => format!("{a} to {b}"),
        };
        let status = if row.status == "matched" { "" } else { row.status };
        (row.time, vec![Cell::Figure(Some(launches)), Cell::text(status), Cell::Name(row.name.clone())])
    });
    let table = change_table(&["Launches", "Status", "Kernel"], rows);
    page.table(table.without("Status", shown.iter().all(|row| row.status == "matched")));
    if !rest.is_empty() {
        let change = signed(rest.iter().map(|row| row.time.change_ns).sum(), units::duration);
        page.paragraph(format!("Not shown: {}, with {change} in all.", units::counted(rest.len(), "kernel")));
    }
}

fn memory(page: &mut Page, comparison: &Comparison) {
    let rows = comparison.memory.iter().map(|row| {
        let change = Cell::Figure(Some(signed(row.change_bytes as f64, units::bytes)));
        [Cell::bytes(row.a_bytes), Cell::bytes(row.b_bytes), change, Cell::text(row.name)]
    });
    if !comparison.memory.is_empty() {
        page.heading("Memory at the peak");
        page.table(Table::new(["A", "B", "Change", "Held by"], rows));
    }
}
