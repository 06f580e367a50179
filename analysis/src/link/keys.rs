//! The columns of `work` by which it can be grouped.

use kernscope_ingest::{Detail, GpuKind, RangeKind, Text};
use polars::prelude::{Column, Int64Chunked, IntoColumn};
use serde::{Deserialize, Serialize};

use super::linked::Linked;
use super::phases::Phase;
use crate::base::label::words;
use crate::base::names::{KernelClass, family};
use crate::base::selection::StepKind;
use crate::base::units::counted;
use crate::base::warning::Code;

words! {
    /// What the rows of a table of kernels can stand for.
    Key {
        /// The full demangled name.
        Name = "name",
        /// The name without its return type, template arguments and parameters.
        Family = "family",
        /// A [`KernelClass`](crate::KernelClass).
        Class = "class",
        /// The innermost framework operator around the launch call.
        Operator = "op",
        /// The innermost annotation, NVTX range or step around the launch call.
        Range = "range",
        /// The class of the innermost `nn.Module`.
        Module = "module",
        /// That module's path from the model.
        Layer = "layer",
        /// The innermost Python frame that is not a library's.
        Line = "line",
        /// Forward, backward, optimizer or other.
        Phase = "phase",
        /// The number of the step that launched it.
        Step = "step",
        /// The kind of that step, in a model server.
        StepKind = "step_kind",
        /// The number of its stream.
        Stream = "stream",
        /// Its GPU.
        Device = "device",
        /// Its worker.
        Rank = "rank",
    }
}

impl Key {
    /// Each of `keys` once, in their order.
    pub fn distinct(keys: &[Key]) -> Vec<Key> {
        keys.iter().enumerate().filter(|&(place, key)| !keys[..place].contains(key)).map(|(_, &key)| key).collect()
    }

    /// How much of an input it takes to work the column out.
    pub(crate) fn detail(self) -> Detail {
        match self {
            Self::Name | Self::Family | Self::Stream | Self::Device | Self::Rank => Detail::GpuWork,
            Self::Step | Self::StepKind => Detail::Timeline,
            Self::Class | Self::Operator | Self::Range | Self::Module | Self::Layer | Self::Line | Self::Phase => {
                Detail::Everything
            }
        }
    }

    /// Its name in a query, beside the columns of `gpu`.
    pub(crate) fn column_name(self) -> String {
        format!("by_{}", self.label())
    }

    /// One of what it stands for, in words.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Name => "kernel",
            Self::Operator => "operator",
            Self::StepKind => "step kind",
            _ => self.label(),
        }
    }

    /// Why no kernel of an input may have this key, and how to capture it. PyTorch's advice does not fit a
    /// writer that `names_operators` on the GPU's side.
    fn advice(self, names_operators: bool) -> Option<(Code, &'static str)> {
        Some(match self {
            Self::Module | Self::Layer if names_operators => (
                Code::NoLayers,
                "This input's operators lie in no name scope. TensorFlow has tf.name_scope for that, and JAX jax.named_scope.",
            ),
            Self::Line if names_operators => {
                (Code::NoLines, "This input has no Python frames around its launches. Try --by layer.")
            }
            Self::Operator => (
                Code::NoOwners,
                "This input has no operators around its launches. Try --by range, or capture the host's side as well (ProfilerActivity.CPU, or NVTX).",
            ),
            Self::Range => (
                Code::NoOwners,
                "This input has no ranges around its launches. Try --by op, or capture the host's side as well (ProfilerActivity.CPU, or NVTX).",
            ),
            Self::Module | Self::Layer => (
                Code::NoLayers,
                "This input has no nn.Module frames around its launches: capture with torch.profiler.profile(with_stack=True).",
            ),
            Self::Line => (
                Code::NoLines,
                "This input has no Python frames of the program around its launches: capture with torch.profiler.profile(with_stack=True).",
            ),
            Self::Phase => (
                Code::NoPhases,
                "This input shows no forward or backward pass: capture PyTorch's operators too, or name NVTX ranges forward, backward and optimizer.",
            ),
            Self::Step => (
                Code::NoSteps,
                "This input has no steps: mark them with profiler.step() or NVTX, or name them with --step-marker.",
            ),
            Self::StepKind => (
                Code::NoStepsOfKind,
                "This input has no step markers of vLLM or SGLang, which tell prefill from decode. Try --by step.",
            ),
            _ => return None,
        })
    }
}

/// The value of a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Value {
    Number(i64),
    Text(String),
    /// A worker without a rank, or the number of a GPU that other workers give to theirs too.
    Owned {
        owner: String,
        number: Option<i64>,
    },
    /// The work lies outside every one.
    Absent,
    /// Nothing is known of who asked for the work.
    Unlaunched,
}

const ABSENT: i64 = i64::MIN;
const UNLAUNCHED: i64 = i64::MIN + 1;

impl Linked<'_> {
    /// A number that two rows of `gpu` share only if they have the same value.
    #[inline(always)]
    pub(crate) fn key_id(&self, key: Key, row: usize) -> Option<i64> {
        let text = |text: Text| i64::from(text.id());
        match key {
            Key::Name | Key::Family => Some(text(self.trace.gpu.row(row).name)),
            Key::Class => (self.trace.gpu.row(row).kind == GpuKind::Kernel).then(|| self.work_classes()[row] as i64),
            Key::Operator => self.operator_name(row).map(text),
            Key::Range => self.work_ranges().get(row).map(|range| text(self.host().name(range))),
            Key::Module => self.work_modules()[row].map(i64::from),
            Key::Layer => self.work_layers()[row].map(i64::from),
            Key::Line => self.work_lines()[row].map(i64::from),
            Key::Phase => self.work_phases()[row].map(|phase| phase as i64),
            Key::Step => self.steps().of_work.get(row).map(|step| self.steps().steps[step].number),
            Key::StepKind => Some(self.steps().steps[self.steps().of_work.get(row)?].kind()? as i64),
            Key::Stream => self.trace.gpu.row(row).stream,
            Key::Device => Some(self.trace.gpu.row(row).device.into()),
            Key::Rank => self.trace.source.rank,
        }
    }

    fn lacks_launch(&self, key: Key, row: usize) -> bool {
        // Some writers name the operator on the GPU's side, and record no launch at all.
        let needs_launch = key.detail() == Detail::Everything && key != Key::Class;
        needs_launch && self.launches().call_index(row).is_none() && self.trace.gpu.row(row).operator.is_none()
    }

    /// The key as a column to group by.
    pub(crate) fn key_column(&self, key: Key) -> Column {
        let id = |row| {
            self.key_id(key, row).unwrap_or_else(|| if self.lacks_launch(key, row) { UNLAUNCHED } else { ABSENT })
        };
        let ids: Vec<i64> = (0..self.trace.gpu.len()).map(id).collect();
        let has_kernels = !ids.is_empty() || self.trace.totals.rows().any(|row| row.kind == Some(GpuKind::Kernel));
        let names_operators = || self.trace.gpu.any(|row| row.operator.is_some());
        let is_missing = has_kernels && ids.iter().all(|&id| id <= UNLAUNCHED);
        if let Some((code, advice)) = is_missing.then(|| key.advice(names_operators())).flatten() {
            self.warn(code, advice);
        } else if matches!(key, Key::Module | Key::Layer | Key::Line) && self.graphs().untwinned_count > 0 {
            let message = format!(
                "{} ran in graphs, which call no Python, and count for the code that launched the graph. For their own \
                 layers and lines, capture a step without graphs too.",
                counted(self.graphs().untwinned_count, "kernel")
            );
            self.note(Code::GraphsHideLayers, message);
        }
        if matches!(key, Key::Operator | Key::Module | Key::Layer | Key::Line) && self.twins().unmatched_count > 0 {
            let message = format!(
                "{} ran in passes unlike those of the step that `record` marked, and have no operator, layer or line.",
                counted(self.twins().unmatched_count, "kernel")
            );
            self.note(Code::UnlikeSteps, message);
        }
        Int64Chunked::from_vec(key.column_name().into(), ids).into_column()
    }

    pub(crate) fn key_value(&self, key: Key, row: usize) -> Value {
        let Some(id) = self.key_id(key, row) else {
            return if self.lacks_launch(key, row) { Value::Unlaunched } else { Value::Absent };
        };
        self.spell(key, id)
    }

    /// As [`key_id`](Self::key_id), for a row of `host`. Its name is its operator's, or else its own.
    pub(crate) fn host_key_id(&self, key: Key, row: usize) -> Option<i64> {
        let (host, layer) = (self.host(), || self.layers().of_host.get(row));
        let name = |row: usize| i64::from(host.name(row).id());
        match key {
            Key::Name | Key::Family => {
                let is_step = |row: usize| host.range(row).is_some_and(|range| range.kind == RangeKind::Step);
                self.host_operators().get(row).or_else(|| (!is_step(row)).then_some(row)).map(name)
            }
            Key::Operator => self.host_operators().get(row).map(name),
            Key::Range => self.host_ranges().get(row).map(name),
            Key::Module => layer().filter(|&layer| self.layers().class(layer).is_some()).map(|layer| layer as i64),
            Key::Layer => layer().map(|layer| layer as i64),
            Key::Line => self.lines().of_host.get(row).map(|line| line as i64),
            Key::Phase => self.host_phase(row).map(|phase| phase as i64),
            Key::Step | Key::StepKind => {
                let ((process, _), span, _) = host.describe(row);
                let step = &self.steps().steps[self.steps().of_host(process, span.start_ns)?];
                if key == Key::Step { Some(step.number) } else { step.kind().map(|kind| kind as i64) }
            }
            Key::Class | Key::Stream | Key::Device => None,
            Key::Rank => self.trace.source.rank,
        }
    }

    /// The value that has this id.
    pub(crate) fn spell(&self, key: Key, id: i64) -> Value {
        let text = || self.trace.text(Text::from_id(id as u32));
        Value::Text(match key {
            Key::Name | Key::Operator | Key::Range => text().to_owned(),
            Key::Family => family(text()),
            Key::Class => KernelClass::ALL[id as usize].label().to_owned(),
            Key::Module => self.layers().class(id as usize).unwrap_or_default().to_owned(),
            Key::Layer => self.layers().path(id as usize),
            Key::Line => self.lines().names[id as usize].clone(),
            Key::Phase => Phase::ALL[id as usize].label().to_owned(),
            Key::StepKind => StepKind::ALL[id as usize].label().to_owned(),
            Key::Step | Key::Stream | Key::Device | Key::Rank => return Value::Number(id),
        })
    }
}
