//! Losses while a GPU works: on copies, on communication, and on kernels that could be faster.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kernscope_ingest::{GpuKind, GpuRow, MemoryKind, Text};

use super::loss::Loss;
use super::losses::Losses;
use super::places::{Places, Tally};
use crate::base::intervals::{IntervalSet, Span};
use crate::base::names::KernelClass;
use crate::link::activity::Activity;
use crate::questions::flops::{has_tensor_cores, is_plain_fp32};
use crate::run::scope::Scope;

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    /// One of the libraries' FP32 matrix or convolution kernels without tensor cores.
    PlainFp32,
    /// An elementwise or layout kernel that runs one operator.
    Pointwise,
    /// Inductor's or XLA's.
    Compiled,
    Other,
}

impl Kernel {
    fn of(name: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let is_xla = name.trim_end_matches(|letter: char| !letter.is_alphabetic()).ends_with("fusion");
        if name.starts_with("triton_") || name.starts_with("wrapped_") || is_xla {
            return Self::Compiled;
        }
        match KernelClass::of(name) {
            KernelClass::Gemm | KernelClass::Convolution if is_plain_fp32(name) => Self::PlainFp32,
            // No compiler merges the optimizer's kernels, which are fused already, or cuDNN's and the runtime's own.
            KernelClass::Elementwise | KernelClass::Layout
                if !has(&["multi_tensor_apply", "fused", "cudnn", "nchwTo", "nhwcTo", "__amd_rocclr"]) =>
            {
                Self::Pointwise
            }
            _ => Self::Other,
        }
    }
}

/// The work of one GPU that may be a loss, over the whole source.
#[derive(Default)]
pub(super) struct Suspects {
    pageable: Vec<Span>,
    plain_fp32: Vec<Span>,
    pointwise: Vec<Span>,
    /// Two different pointwise kernels: one alone has nothing to be fused with.
    pointwise_names: [Option<Text>; 2],
    pub uses_compiler: bool,
    pub uses_graphs: bool,
}

fn is_pageable(row: &GpuRow) -> bool {
    [row.source_memory, row.destination_memory].contains(&Some(MemoryKind::Pageable))
}

fn place_work(scope: &Scope<'_>, mut tally: Tally<'_, '_>, device: i32, activity: &Activity, window: Span) -> Places {
    let mut kernels = HashMap::default();
    for index in scope.work_by_device().get(&device).into_iter().flatten().map(|&index| index as usize) {
        let row = scope.trace.gpu.row(index);
        let in_window = Span::new(row.start_ns, row.end_ns).overlap(window);
        let Some(span) = in_window.filter(|_| !scope.apart().contains(row.start_ns)) else { continue };
        let exposed_ns = || span.length_ns() - activity.kernels.length_within_ns(span);
        match row.kind {
            GpuKind::Kernel => {
                match kernels.entry(row.name).or_insert_with(|| Kernel::of(scope.trace.text(row.name))) {
                    Kernel::PlainFp32 => tally.add_work(Loss::NoTensorCores, span.length_ns(), index),
                    Kernel::Pointwise => tally.add_work(Loss::Pointwise, span.length_ns(), index),
                    Kernel::Compiled | Kernel::Other => {}
                }
            }
            GpuKind::Copy if is_pageable(&row) => tally.add_work(Loss::PageableCopies, exposed_ns(), index),
            GpuKind::Copy | GpuKind::Memset => tally.add_work(Loss::Copies, exposed_ns(), index),
            _ => {}
        }
    }
    tally.finish()
}

impl Suspects {
    pub fn by_device(scope: &Scope<'_>) -> BTreeMap<i32, Self> {
        let (kernel, mut all) = (scope.by_name(Kernel::of), BTreeMap::<i32, Self>::new());
        let apart = scope.apart();
        scope.trace.gpu.each(|_, row| {
            if apart.contains(row.start_ns) {
                return;
            }
            let (own, span) = (all.entry(row.device).or_default(), Span::new(row.start_ns, row.end_ns));
            match row.kind {
                GpuKind::Kernel => match kernel(row.name) {
                    Kernel::PlainFp32 => own.plain_fp32.push(span),
                    Kernel::Pointwise => {
                        own.pointwise.push(span);
                        let place = usize::from(own.pointwise_names[0].is_some_and(|first| first != row.name));
                        own.pointwise_names[place] = Some(row.name);
                    }
                    Kernel::Compiled => own.uses_compiler = true,
                    Kernel::Other => {}
                },
                GpuKind::Copy if is_pageable(&row) => own.pageable.push(span),
                GpuKind::Copy | GpuKind::Memset => {}
                _ => own.uses_graphs = true,
            }
        });
        all
    }

    pub fn measure(self, scope: &Scope<'_>, device: i32, activity: &Activity, window: Span) -> Losses {
        let mut losses = Losses::default();
        losses.compute_ns = activity.compute.length_within_ns(window);
        (losses.uses_compiler, losses.uses_graphs) = (self.uses_compiler, self.uses_graphs);
        losses.add(Loss::Communication, activity.kernels.length_within_ns(window) - losses.compute_ns);
        losses.add(Loss::Copies, activity.transfers.length_within_ns(window));
        losses.add(
            Loss::PageableCopies,
            IntervalSet::from_iter(self.pageable).without(&activity.kernels).length_within_ns(window),
        );
        if let Some(tally) = Tally::new(scope) {
            losses.places = place_work(scope, tally, device, activity, window);
        }
        if scope.device(device).is_some_and(has_tensor_cores) {
            losses.add(Loss::NoTensorCores, IntervalSet::from_iter(self.plain_fp32).length_within_ns(window));
        }
        if self.pointwise_names[1].is_some() {
            losses.add(Loss::Pointwise, IntervalSet::from_iter(self.pointwise).length_within_ns(window));
        }
        losses
    }
}
