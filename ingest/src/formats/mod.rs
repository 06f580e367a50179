//! The list of formats, and the way from an input to the reader that recognises it.

mod chrome;
mod cntk_json;
mod cntk_text;
mod cuda;
mod foreign;
mod framework;
mod horovod;
mod mxnet;
mod mxnet_memory;
mod ncu_csv;
mod nsight_reports;
mod nsys_sqlite;
mod nsys_stats;
mod nvidia_smi;
#[cfg(test)]
mod nvidia_tests;
mod nvprof_metrics;
mod nvprof_printed;
mod nvprof_sqlite;
mod nvtx;
mod nvvp_csv;
mod onnxruntime;
mod printed;
mod pytorch;
mod pytorch_autograd;
mod recording;
mod tf_timeline;
mod torch_memory;
mod training_log;
mod unified_memory;
mod xprof;

use std::sync::atomic::Ordering::Relaxed;

pub use self::training_log::LogPattern;
use crate::builder::TraceBuilder;
use crate::diagnostics::TRUNCATED;
use crate::discover::{Location, Origin};
use crate::error::{Failure, ReadError};
use crate::input::Input;
use crate::json::{Document, Survey};
use crate::options::ReadOptions;
use crate::sqlite::{self, Database};
use crate::store;
use crate::text::{Head, Lines};
use crate::trace::Trace;

/// Every format. Among those of one container, the first that recognises an input reads it.
const FORMATS: &[Format] = &[
    recording::FORMAT,
    nvprof_sqlite::FORMAT,
    nsys_sqlite::FORMAT,
    pytorch::FORMAT,
    pytorch_autograd::FORMAT,
    tf_timeline::FORMAT,
    xprof::XPLANE_FORMAT,
    xprof::JSON_FORMAT,
    mxnet::FORMAT,
    cntk_json::FORMAT,
    onnxruntime::FORMAT,
    horovod::FORMAT,
    torch_memory::SNAPSHOT_FORMAT,
    torch_memory::TIMELINE_FORMAT,
    chrome::FORMAT,
    nsight_reports::SYSTEMS_FORMAT,
    nsight_reports::COMPUTE_FORMAT,
    nvprof_printed::CSV_FORMAT,
    nvprof_printed::TEXT_FORMAT,
    ncu_csv::FORMAT,
    nsys_stats::FORMAT,
    nvvp_csv::FORMAT,
    mxnet_memory::CSV_FORMAT,
    cntk_text::SUMMARY_FORMAT,
    cntk_text::DETAIL_FORMAT,
    training_log::PATTERN_FORMAT,
    mxnet_memory::LOG_FORMAT,
    training_log::MLPERF_FORMAT,
    training_log::SPEEDOMETER_FORMAT,
    training_log::TF_BENCHMARKS_FORMAT,
    training_log::CNTK_FORMAT,
    nvidia_smi::FORMAT,
];

/// How much of an input a [`Reader::Stream`] format is shown.
const HEAD_BYTES: usize = 256 << 10;

struct Format {
    /// The name in `sources`; part of the JSON output.
    name: &'static str,
    reader: Reader,
}

/// One trace for each run or process in an input.
type Traces = Result<Vec<TraceBuilder>, Failure>;

/// How a format recognises and reads its inputs, by the container that they come in.
enum Reader {
    Sqlite {
        recognises: fn(&Database) -> bool,
        read: fn(&Database, &ReadOptions) -> Traces,
    },
    ChromeJson {
        recognises: fn(&Survey) -> bool,
        read: fn(Document<'_>, &ReadOptions) -> Traces,
    },
    /// Binary data that is read from front to back, and recognised by its first bytes.
    Stream {
        recognises: fn(&[u8]) -> bool,
        read: fn(&mut Input, &ReadOptions) -> Traces,
    },
    /// Logs and printed tables.
    Text {
        recognises: fn(&Head<'_>) -> bool,
        read: fn(Lines<'_>, &ReadOptions) -> Traces,
    },
}

/// The name as the list of formats has it.
pub(crate) fn format_named(name: &str) -> Option<&'static str> {
    FORMATS.iter().map(|format| format.name).find(|&known| known == name)
}

/// Reads one input, whatever its format. Most hold one trace; some hold several runs.
pub fn read(location: &Location, options: &ReadOptions) -> Result<Vec<Trace>, ReadError> {
    read_unlabelled(location, options).map_err(|failure| failure.at(location.label()))
}

fn read_unlabelled(location: &Location, options: &ReadOptions) -> Result<Vec<Trace>, Failure> {
    if let Origin::Store(folder) = &location.origin {
        return Ok(vec![store::read(folder, location.label(), options)?]);
    }
    let mut input = Input::open(location, &options.bytes_read)?;
    let outcome = detect_and_read(&mut input, options);
    options.bytes_read.fetch_add(location.size_bytes().unwrap_or(0).saturating_sub(input.stored_bytes_read()), Relaxed);
    let (format, builders) = outcome?;
    let finish = |mut builder: TraceBuilder| {
        builder.source.path = location.label();
        if builder.source.format.is_empty() {
            builder.source.format = format;
        }
        if input.is_cut_short() && !builder.diagnostics.has(&TRUNCATED) {
            builder.diagnostics.count(&TRUNCATED, None);
        }
        builder.finish(options.strict)
    };
    builders.into_iter().map(finish).collect()
}

fn detect_and_read(input: &mut Input, options: &ReadOptions) -> Result<(&'static str, Vec<TraceBuilder>), Failure> {
    if input.peek(sqlite::MAGIC.len())? == sqlite::MAGIC {
        let database = Database::open(input)?;
        for format in FORMATS {
            if let Reader::Sqlite { recognises, read } = format.reader
                && recognises(&database)
            {
                return Ok((format.name, read(&database, options)?));
            }
        }
        return Err(foreign::unknown("it is a SQLite database, but not of a known profiler"));
    }
    if let Some(document) = Document::open(input)? {
        for format in FORMATS {
            if let Reader::ChromeJson { recognises, read } = format.reader
                && recognises(&document.survey)
            {
                return Ok((format.name, read(document, options)?));
            }
        }
        return Err(foreign::unknown("it is a Chrome trace, but not of a known profiler"));
    }
    for format in FORMATS {
        if let Reader::Stream { recognises, read } = format.reader
            && recognises(input.peek(HEAD_BYTES)?)
        {
            return Ok((format.name, read(input, options)?));
        }
    }
    if let Some(head) = Head::of(input, options)? {
        for format in FORMATS {
            if let Reader::Text { recognises, read } = format.reader
                && recognises(&head)
            {
                return Ok((format.name, read(Lines::new(input), options)?));
            }
        }
    }
    Err(foreign::explain(input)?)
}
