//! What the user asked to look at.

use kernscope_ingest::Detail;
use regex::Regex;

use super::label::words;

words! {
    /// What a step of a model server worked on.
    StepKind {
        /// Prompts alone.
        Prefill = "prefill",
        /// The next tokens of running requests alone.
        Decode = "decode",
        /// Both.
        Mixed = "mixed",
        /// Nothing, a part of speculative decoding, or what its marker does not tell.
        Other = "other",
    }
}

/// Which steps make the window, and the rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepChoice {
    /// Those after warm-up and autotuning.
    Steady,
    /// All but a stub.
    All,
    /// Those numbered from the first to the second, inclusive.
    Numbered(i64, i64),
    /// A model server's steps of one kind.
    Kind(StepKind),
}

/// Which part of each source to analyse, and how to read its names. The default is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// GPUs by number; empty for all.
    pub devices: Vec<i32>,
    /// The window's start, counted from each source's first GPU activity.
    pub from_ns: Option<i64>,
    /// The window's end, counted likewise.
    pub to_ns: Option<i64>,
    /// Kernels that count as communication besides the known libraries'.
    pub communication: Vec<Regex>,
    /// Steps that make the window and the rates, in place of `from_ns` and `to_ns`. Without it,
    /// the window is whole and the rates use the steady steps.
    pub steps: Option<StepChoice>,
    /// The ranges that are steps, in place of those that would be found.
    pub step_marker: Option<Regex>,
    /// Samples, or other units, in a step of one rank.
    pub batch_size: Option<f64>,
    /// What `batch_size` counts, if not samples.
    pub unit: Option<String>,
    /// Whether memory means the host's.
    pub host_memory: bool,
}

impl Selection {
    /// What it takes to find the window.
    pub(crate) fn detail(&self) -> Detail {
        if self.steps.is_some() { Detail::Timeline } else { Detail::GpuWork }
    }

    #[inline]
    pub(crate) fn has_device(&self, device: i32) -> bool {
        self.devices.is_empty() || self.devices.contains(&device)
    }
}
