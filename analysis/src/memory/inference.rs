//! Tells what a block is for from when it was allocated, how long it lived and who asked for it.

use std::cell::OnceCell;

use foldhash::HashMap;
use kernscope_ingest::MemoryCategory::{self, *};
use kernscope_ingest::{AllocationRow, RangeKind, RangeRow};

use super::blocks::Ledger;
use crate::intervals::Span;
use crate::nesting::{Innermost, Lane};
use crate::owners::ranges_by_lane;
use crate::phases::{Phase, Phases};
use crate::scope::Scope;

/// What the host was doing around allocations; built only if it is needed.
pub(super) struct Context<'s> {
    scope: &'s Scope<'s>,
    phases: OnceCell<Phases>,
    outermost_operators: OnceCell<HashMap<Lane, Innermost<u32>>>,
    modules: OnceCell<HashMap<Lane, Innermost<u32>>>,
}

impl<'s> Context<'s> {
    pub fn new(scope: &'s Scope<'s>) -> Self {
        Self { scope, phases: OnceCell::new(), outermost_operators: OnceCell::new(), modules: OnceCell::new() }
    }

    fn around(&self, lanes: &HashMap<Lane, Innermost<u32>>, row: &AllocationRow) -> Option<RangeRow> {
        let index = lanes.get(&(row.process, row.thread))?.at(row.time_ns?)?;
        Some(self.scope.trace.ranges.row(index as usize))
    }

    /// The operator that the program called, inside which the allocation happened.
    fn operator(&self, row: &AllocationRow) -> Option<RangeRow> {
        let lanes = self.outermost_operators.get_or_init(|| {
            let operators =
                self.scope.trace.ranges.rows().zip(0..).filter(|(range, _)| range.kind == RangeKind::Operator);
            let mut spans: Vec<_> = operators
                .map(|(range, index)| ((range.process, range.thread), Span::new(range.start_ns, range.end_ns), index))
                .collect();
            spans.sort_by_key(|&(lane, span, _)| (lane, span.start_ns, std::cmp::Reverse(span.end_ns)));
            spans
                .dedup_by(|(lane, span, _), (outer_lane, outer, _)| lane == outer_lane && span.start_ns < outer.end_ns);
            Innermost::by_lane(spans.into_iter())
        });
        self.around(lanes, row)
    }

    /// The writer's name for a block, or else its innermost `nn.Module`, or else its operator.
    pub fn owner(&self, row: &AllocationRow) -> Option<&'s str> {
        let trace = self.scope.trace;
        let modules = self.modules.get_or_init(|| {
            let is_module = self.scope.by_name(|name| name.starts_with("nn.Module: "));
            ranges_by_lane(trace, |range| is_module(range.name))
        });
        let name = trace.text(
            row.owner.or_else(|| self.around(modules, row).or_else(|| self.operator(row)).map(|range| range.name))?,
        );
        Some(name.trim_start_matches("nn.Module: ").trim_start_matches("autograd::engine::evaluate_function: "))
    }
}

/// The category of each row, and whether they are `measured`, `inferred` or unknown.
pub(super) fn categorise(context: &Context<'_>, ledger: &Ledger) -> (Vec<MemoryCategory>, Option<&'static str>) {
    let rows = &ledger.rows;
    let mut categories: Vec<MemoryCategory> = rows.iter().map(|row| row.category.unwrap_or(Other)).collect();
    let is_tagged = rows.iter().any(|row| row.category.is_some());
    if !is_tagged && rows.iter().any(|row| row.stack.is_some()) {
        from_stacks(context, ledger, &mut categories);
    } else if !is_tagged && ledger.has_addresses {
        from_phases(context, ledger, &mut categories);
    }
    for (free, block) in ledger.partners.iter().enumerate().filter(|&(index, _)| rows[index].bytes <= 0) {
        categories[free] = block.map_or(categories[free], |block| categories[block]);
    }
    let kind = if is_tagged {
        Some("measured")
    } else {
        categories.iter().any(|&category| category != Other).then_some("inferred")
    };
    (categories, kind)
}

/// Operators that only make or move a tensor, as fetching a batch does.
fn is_data_movement(operator: &str) -> bool {
    ["to", "_to_copy", "stack", "pin_memory", "rand", "randn", "randint", "tensor", "lift_fresh"]
        .contains(&operator.trim_start_matches("aten::"))
}

fn from_phases(context: &Context<'_>, ledger: &Ledger, categories: &mut [MemoryCategory]) {
    let scope = context.scope;
    let phases = context.phases.get_or_init(|| Phases::find(scope));
    let is_movement = scope.by_name(is_data_movement);
    let pass_from = |time_ns: i64| phases.backward.get(phases.backward.partition_point(|pass| pass.end_ns <= time_ns));
    // Blocks that outlive a whole backward pass, and so may be weights.
    let mut lasting = Vec::new();
    // The pass that the latest activation fed; what is fetched before it is the batch.
    let mut computing_for = None;
    for block in ledger.blocks() {
        let (row, freed_ns) = (&ledger.rows[block], ledger.freed_ns(block));
        let Some(time_ns) = row.time_ns else { continue };
        let (operator, pass) = (context.operator(row), pass_from(time_ns));
        let is_loaded = scope.input_waits().is_some_and(|waits| waits.contains(time_ns));
        categories[block] = match phases.at(time_ns) {
            _ if operator.is_some_and(|operator| freed_ns <= operator.end_ns) => Workspace,
            _ if is_loaded => Inputs,
            Phase::Optimizer
                if phases
                    .optimizer
                    .within(Span::new(time_ns, freed_ns))
                    .next()
                    .is_some_and(|step| freed_ns > step.end_ns) =>
            {
                OptimizerState
            }
            Phase::Optimizer => Workspace,
            Phase::Backward if pass.is_some_and(|pass| freed_ns > pass.end_ns) => Gradients,
            // The gradients of activations are autograd's detail.
            Phase::Backward => Other,
            _ if operator.is_none() => Other,
            _ if freed_ns == i64::MAX && pass.is_some() && pass == phases.backward.first() => {
                lasting.push(block);
                Other
            }
            _ if computing_for != Some(pass) && operator.is_some_and(|operator| is_movement(operator.name)) => Inputs,
            Phase::Other if pass.is_some_and(|pass| freed_ns <= pass.start_ns) => Other,
            _ => {
                computing_for = Some(pass);
                Activations
            }
        };
    }
    find_weights(ledger, phases, lasting, categories);
}

/// A weight lasts, and has a gradient of its own size; a buffer or a fixed batch has none.
fn find_weights(ledger: &Ledger, phases: &Phases, lasting: Vec<usize>, categories: &mut [MemoryCategory]) {
    // In one pass, as each step may allocate the gradients anew; with two models, their sum.
    let mut sizes: HashMap<i64, HashMap<usize, usize>> = HashMap::default();
    for block in ledger.blocks().filter(|&block| categories[block] == Gradients) {
        let pass = phases.backward.partition_point(|pass| Some(pass.end_ns) <= ledger.rows[block].time_ns);
        *sizes.entry(ledger.rows[block].bytes).or_default().entry(pass).or_default() += 1;
    }
    let mut unmatched: HashMap<i64, usize> =
        sizes.into_iter().map(|(bytes, passes)| (bytes, passes.into_values().max().unwrap_or(0))).collect();
    for block in lasting {
        if let Some(count @ 1..) = unmatched.get_mut(&ledger.rows[block].bytes) {
            *count -= 1;
            categories[block] = Weights;
        }
    }
}

/// What a stack shows of a block's purpose, before its lifetime is considered.
fn purpose(stack: &str) -> MemoryCategory {
    let has = |words: &[&str]| words.iter().any(|word| stack.contains(word));
    let innermost = stack.rsplit(';').find(|frame| frame.contains(".py(")).unwrap_or_default();
    match () {
        () if has(&["getCurrentCUDABlas", "getNewWorkspace", "allocate_workspace", "CUDABlasLtWorkspace"]) => Workspace,
        () if has(&["torch/optim/"]) && !has(&[": closure"]) => OptimizerState,
        () if has(&["torch::autograd::Engine", ": backward", ": _engine_run_backward"]) => Gradients,
        () if has(&["dataloader.py", "pin_memory.py"]) => Inputs,
        () if has(&[": forward", ": _call_impl"]) => Activations,
        () if innermost.contains("torch/nn/") && has(&[": _apply", ": __init__", ": load_state_dict"]) => Weights,
        () => Other,
    }
}

/// For memory snapshots, which have stacks but no operators or phases.
fn from_stacks(context: &Context<'_>, ledger: &Ledger, categories: &mut [MemoryCategory]) {
    let purpose_of = context.scope.by_name(purpose);
    let purposes: Vec<(usize, MemoryCategory)> =
        ledger.blocks().map(|block| (block, ledger.rows[block].stack.map_or(Other, &purpose_of))).collect();
    // A backward pass is a run of its allocations; what is still held at the next other one survived it.
    let mut after_pass = usize::MAX;
    for &(block, purpose) in purposes.iter().rev() {
        let survives = ledger.partners[block].is_none_or(|free| free > after_pass);
        categories[block] = match purpose {
            Gradients if !survives => Other,
            OptimizerState if ledger.partners[block].is_some() => Workspace,
            purpose => purpose,
        };
        if matches!(purpose, Activations | OptimizerState | Inputs) {
            after_pass = block;
        }
    }
}
