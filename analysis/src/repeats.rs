//! Recognises a capture that is given twice: a file beside its gzipped copy, or two exports of one run.

use std::collections::{BTreeMap, HashMap};

use kernscope_ingest::{GpuKind, Trace};
use serde::{Deserialize, Serialize};

use crate::intervals::Span;
use crate::source::SourceInfo;

/// A few figures that two different captures never share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Signature {
    rank: Option<i64>,
    kernel_count: i64,
    kernel_total_ns: i64,
    gpu: Option<Span>,
    capture: Option<Span>,
    /// The first host range with a length, where the profiler also saves the capture in another form.
    opening: Option<Span>,
    is_abridged: bool,
    /// Generated ranks may differ in nothing but these.
    first_device_and_process: (Option<i32>, Option<String>),
}

impl Signature {
    pub fn of(trace: &Trace, gpu: Option<Span>, capture: Option<Span>) -> Self {
        let kernels = trace.gpu.rows().filter(|row| row.kind == GpuKind::Kernel);
        let (kernel_count, kernel_total_ns) =
            kernels.fold((0, 0), |(count, total_ns), row| (count + 1, total_ns + (row.end_ns - row.start_ns)));
        let process = trace.calls.rows().next().and_then(|call| call.process).map(|id| trace.text(id).to_owned());
        let ranges = trace.ranges.rows().map(|row| Span::new(row.start_ns, row.end_ns));
        let twin = trace.source.twin();
        Self {
            rank: trace.source.rank,
            kernel_count,
            kernel_total_ns,
            gpu,
            capture,
            opening: twin.and_then(|_| ranges.filter(|span| span.length_ns() > 0).min()),
            is_abridged: twin == Some(kernscope_ingest::Twin::Abridged),
            first_device_and_process: (trace.gpu.rows().next().map(|row| row.device), process),
        }
    }

    pub fn is_richer_than(&self, other: &Signature) -> bool {
        self.opening.is_some() && !self.is_abridged && other.is_abridged
    }

    /// Only sources that agree in this can repeat each other.
    fn family(&self) -> Option<i64> {
        self.opening.is_none().then_some(self.kernel_count)
    }

    fn matches_in_another_format(&self, other: &Signature) -> bool {
        // An abridged twin may lack the capture's end, or the capture may have no kernels to compare.
        if let Some((a, b)) = self.opening.zip(other.opening)
            && a.start_ns.abs_diff(b.start_ns) <= 1
            && a.length_ns().abs_diff(b.length_ns()) <= 1
        {
            return true;
        }
        // Another format rounds each time, to a microsecond at worst, and has its own origin.
        let close = |a: i64, b: i64, slack_ns: i64| (a - b).abs() <= slack_ns.min(a.max(b) / 1000);
        let same_window = self.gpu.zip(other.gpu).is_some_and(|(a, b)| close(a.length_ns(), b.length_ns(), 100_000));
        (self.rank == other.rank || self.rank.is_none() || other.rank.is_none())
            && self.kernel_count == other.kernel_count
            && same_window
            && close(self.kernel_total_ns, other.kernel_total_ns, 1000 * self.kernel_count)
    }
}

/// The distinct captures seen so far, numbered in order. Within one format a repeat is exact, and
/// found by its hash, so many ranks take linear time.
#[derive(Default)]
pub(crate) struct Captures {
    by_family_and_format: HashMap<Option<i64>, BTreeMap<&'static str, HashMap<Signature, usize>>>,
    count: usize,
}

impl Captures {
    /// The number of the capture that `source` repeats. If there is none, it gets the next number.
    pub fn earlier_copy(&mut self, source: &SourceInfo) -> Option<usize> {
        let signature = &source.facts.signature;
        let formats = self.by_family_and_format.entry(signature.family()).or_default();
        let copy_in = |(&format, known): (&&str, &HashMap<Signature, usize>)| {
            if format == source.format {
                return known.get(signature).copied().filter(|_| signature.capture.is_some());
            }
            known
                .iter()
                .filter(|(other, _)| signature.matches_in_another_format(other))
                .map(|(_, &number)| number)
                .min()
        };
        let earlier = formats.iter().filter_map(copy_in).min();
        if earlier.is_none() {
            formats.entry(source.format).or_default().insert(signature.clone(), self.count);
            self.count += 1;
        }
        earlier
    }
}
