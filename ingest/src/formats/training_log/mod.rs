//! Training logs: the throughput, loss and accuracy that a program printed among its other output.
//!
//! Times count from the start of training. Where lines carry no date, they are the sum of the
//! intervals logged so far.

mod cntk;
mod mlperf;
mod pattern;
mod speedometer;
#[cfg(test)]
mod tests;
mod tf_benchmarks;

pub use self::pattern::LogPattern;
use super::{Format, Reader, Traces};
use crate::builder::TraceBuilder;
use crate::options::ReadOptions;
use crate::tables::labels::{Quantity, SourceKind};
use crate::tables::schema::SampleRow;
use crate::text::{Head, Line, Lines};

/// A user's pattern takes precedence over the logs that are known.
pub(super) const PATTERN_FORMAT: Format =
    Format { name: "training-log", reader: Reader::Text { recognises: pattern::recognises, read: pattern::read } };
pub(super) const MLPERF_FORMAT: Format = format::<mlperf::Mlperf>("mlperf-log");
pub(super) const SPEEDOMETER_FORMAT: Format = format::<speedometer::Speedometer>("training-log");
pub(super) const TF_BENCHMARKS_FORMAT: Format = format::<tf_benchmarks::TfBenchmarks>("training-log");
pub(super) const CNTK_FORMAT: Format = format::<cntk::Cntk>("training-log");

/// A number as C and Python print it.
const NUMBER: &str = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?";

/// One program's way of logging, and what it remembers within a run.
trait Logger: Default {
    fn recognises(head: &Head<'_>) -> bool;

    /// Whether `line` belongs to another run than the lines before it.
    fn begins_another_run(&self, _line: &str) -> bool {
        false
    }

    fn line(&mut self, line: &Line, run: &mut Run);

    fn finish(self, _run: &mut Run) {}
}

const fn format<L: Logger>(name: &'static str) -> Format {
    Format { name, reader: Reader::Text { recognises: L::recognises, read: read::<L> } }
}

fn read<L: Logger>(mut lines: Lines<'_>, _: &ReadOptions) -> Traces {
    let finish = |(logger, mut run): (L, Run)| {
        logger.finish(&mut run);
        run.finish()
    };
    let mut traces = Vec::new();
    let mut current = (L::default(), Run::default());
    while let Some(line) = lines.next_line()? {
        if current.0.begins_another_run(&line.text) {
            traces.push(finish(std::mem::take(&mut current)));
        }
        current.0.line(&line, &mut current.1);
    }
    traces.push(finish(current));
    Ok(traces)
}

/// The samples of one run, and the moment that its log has reached.
#[derive(Default)]
struct Run {
    trace: TraceBuilder,
    time_ns: Option<i64>,
    step: Option<i64>,
    /// The date at which `time_ns` was zero.
    origin_ns: Option<i64>,
}

impl Run {
    /// Moves on to a line that has a date, or that closes an interval, or both.
    fn advance(&mut self, date_ns: Option<i64>, interval_ns: Option<i64>) {
        let summed_ns = interval_ns.and_then(|interval_ns| self.time_ns.unwrap_or(0).checked_add(interval_ns));
        self.time_ns = match date_ns {
            Some(date_ns) => {
                let origin_ns = date_ns.saturating_sub(summed_ns.or(self.time_ns).unwrap_or(0));
                date_ns.checked_sub(*self.origin_ns.get_or_insert(origin_ns))
            }
            None => summed_ns.or(self.time_ns),
        };
    }

    fn throughput(&mut self, samples_per_s: f64, duration_ns: Option<i64>) {
        if samples_per_s > 0.0 {
            self.push(Quantity::SamplesPerSecond, None, samples_per_s, duration_ns);
        }
    }

    /// A measure of quality is filed as a loss if lower is better, and otherwise as an accuracy.
    fn quality(&mut self, name: &str, value: f64) {
        let lowered = name.to_ascii_lowercase();
        let is_loss = ["loss", "err", "entropy", "perplexity"].iter().any(|part| lowered.contains(part))
            || lowered
                .split(['-', '_'])
                .any(|word| ["ce", "nll", "ppl", "mse", "rmse", "mae", "l1", "smoothl1", "wer", "cer"].contains(&word));
        self.push(if is_loss { Quantity::Loss } else { Quantity::Accuracy }, Some(name), value, None);
    }

    fn push(&mut self, quantity: Quantity, name: Option<&str>, value: f64, duration_ns: Option<i64>) {
        if value.is_finite() {
            let name = name.map(|name| self.trace.texts.intern(name));
            let (time_ns, step) = (self.time_ns, self.step);
            self.trace.samples.push(SampleRow {
                quantity,
                name,
                time_ns,
                duration_ns,
                step,
                value,
                ..SampleRow::default()
            });
        }
    }

    fn finish(mut self) -> TraceBuilder {
        self.trace.source.kind = SourceKind::Auxiliary;
        self.trace
    }
}

/// `None` for a length that no interval of training has.
fn seconds_as_ns(seconds: f64) -> Option<i64> {
    const YEAR_S: f64 = 366.0 * 24.0 * 3600.0;
    (seconds > 0.0 && seconds < YEAR_S).then(|| (seconds * 1e9).round() as i64)
}

fn constant(pattern: &str) -> regex::Regex {
    regex::Regex::new(&format!("(?i-u){pattern}")).expect("a constant")
}
