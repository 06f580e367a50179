//! Any log, through a regular expression of the user's.

use std::str::FromStr;

use regex::{Captures, Regex};

use super::{Run, seconds_as_ns};
use crate::formats::Traces;
use crate::options::ReadOptions;
use crate::tables::labels::Quantity;
use crate::text::{DAMAGED_ROWS, Head, Lines, Number, calendar_ns};

const VALUE_GROUPS: [&str; 4] = ["throughput", "loss", "accuracy", "batch_size"];
const TIME_GROUPS: [&str; 3] = ["step", "seconds", "elapsed"];

/// A regular expression for the lines of a training log.
///
/// Its named groups say what a line holds: `throughput` (samples per second), `loss`, `accuracy`,
/// `batch_size` (over all ranks), `step`, `seconds` (the length of the interval that the line
/// reports on) and `elapsed` (seconds since training began).
#[derive(Clone, Debug)]
pub struct LogPattern(Regex);

impl FromStr for LogPattern {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        let names: Vec<&str> = regex.capture_names().flatten().collect();
        let known = [VALUE_GROUPS.as_slice(), &TIME_GROUPS].concat();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(format!("the group `{unknown}` means nothing; the names are {}", known.join(", ")));
        }
        if !names.iter().any(|name| VALUE_GROUPS.contains(name)) {
            return Err(format!(
                "it needs a group such as (?<throughput>[0-9.]+), named one of {}",
                VALUE_GROUPS.join(", ")
            ));
        }
        Ok(Self(regex))
    }
}

pub(super) fn recognises(head: &Head<'_>) -> bool {
    head.options.log_patterns.iter().any(|pattern| head.lines().any(|line| pattern.0.is_match(line)))
}

pub(super) fn read(mut lines: Lines<'_>, options: &ReadOptions) -> Traces {
    let mut run = Run::default();
    let mut throughput_logged_ns = None;
    while let Some(line) = lines.next_line()? {
        let matches: Vec<Captures<'_>> =
            options.log_patterns.iter().filter_map(|pattern| pattern.0.captures(&line.text)).collect();
        if matches.is_empty() {
            continue;
        }
        let mut value = |group: &str| {
            let text = matches.iter().find_map(|found| found.name(group))?.as_str().trim();
            let value = Number::written(text).and_then(|(number, unit)| match unit {
                "" => number.float(),
                "%" => Some(number.float()? / 100.0),
                _ => None,
            });
            if value.is_none() && !text.eq_ignore_ascii_case("nan") {
                run.trace.diagnostics.count_example(&DAMAGED_ROWS, Some(line.position), &format!("{group} {text}"));
            }
            value
        };
        let [throughput, loss, accuracy, batch_size] = VALUE_GROUPS.map(&mut value);
        let [step, seconds, elapsed] = TIME_GROUPS.map(&mut value);
        let (date_ns, interval_ns) = (calendar_ns(&line.text), seconds.and_then(seconds_as_ns));
        run.advance(date_ns, interval_ns);
        run.time_ns = elapsed.map(|seconds| seconds_as_ns(seconds).unwrap_or(0)).or(run.time_ns);
        run.step = step.map(|step| step as i64);
        let source = &mut run.trace.source;
        source.global_batch_size =
            batch_size.map(|size| size as i64).filter(|&size| size > 0).or(source.global_batch_size);
        if let Some(samples_per_s) = throughput {
            let since_ns = std::mem::replace(&mut throughput_logged_ns, run.time_ns);
            let between_lines_ns =
                run.time_ns.zip(since_ns).and_then(|(now_ns, since_ns)| now_ns.checked_sub(since_ns));
            run.throughput(samples_per_s, interval_ns.or(between_lines_ns.filter(|&length_ns| length_ns > 0)));
        }
        loss.into_iter().for_each(|loss| run.push(Quantity::Loss, Some("loss"), loss, None));
        accuracy.into_iter().for_each(|accuracy| run.push(Quantity::Accuracy, Some("accuracy"), accuracy, None));
    }
    Ok(vec![run.finish()])
}
