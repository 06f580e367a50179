//! Finds the kernels of each graph among those that were launched one by one, whose callers are known.

use foldhash::{HashMap, HashSet};
use kernscope_ingest::{GpuKind, Text};

use super::capture::Capture;
use super::launches::{CallRole, Launches};
use super::lent::launch_id;

/// Fewer kernels in a row could match by chance.
const MIN_KERNELS: usize = 3;
/// Bounds the search for a graph whose every kernel is common.
const MOST_TRIES: usize = 1024;

/// The launches of one sequence of kernels.
struct Graph {
    /// The rows of `gpu` of each launch, in order.
    launches: Vec<Vec<u32>>,
    /// Where the same sequence begins in [`Graphs::eager`].
    matches: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Graphs {
    /// The rows of `calls` that launched the kernels of a graph.
    pub calls: HashSet<usize>,
    /// The rows of `gpu` that a start-up capture explains, each with the lent range in which it was captured.
    pub captured: Vec<(usize, usize)>,
    graphs: Vec<Graph>,
    /// The rows of `gpu` of the other kernels, in order of launch.
    eager: Vec<u32>,
    /// How many kernels ran in graphs whose sequence was never launched one by one.
    pub untwinned_count: usize,
}

/// The rows of `gpu` of each call that launched a graph's kernels, in order.
pub(super) fn kernels_by_launch(capture: &Capture<'_>, launches: &Launches) -> HashMap<usize, Vec<u32>> {
    let (trace, role, mut by_call) = (capture.trace, capture.by_name(CallRole::of), HashMap::<_, Vec<_>>::default());
    if !trace.calls.any(|call| role(call.name) == CallRole::GraphLaunch) {
        return by_call;
    }
    for row in trace.gpu.pick(|index, row| (row.kind == GpuKind::Kernel).then_some(index)) {
        let call = launches.call_index(row).filter(|&call| role(trace.calls.row(call).name) == CallRole::GraphLaunch);
        call.into_iter().for_each(|call| by_call.entry(call).or_default().push(row as u32));
    }
    by_call.values_mut().for_each(|rows| rows.sort_by_key(|&row| trace.gpu.row(row as usize).start_ns));
    by_call
}

/// Takes the launches that a start-up capture explains out of `by_call`.
fn take_captured(capture: &Capture<'_>, by_call: &mut HashMap<usize, Vec<u32>>) -> Vec<(usize, usize)> {
    let mut captured = Vec::new();
    by_call.retain(|&call, rows| {
        let callers = capture.lent.and_then(|lent| lent.graphs.get(&launch_id(&capture.trace.calls.row(call))));
        let Some(callers) = callers.filter(|callers| callers.len() == rows.len()) else { return true };
        captured.extend(rows.iter().zip(callers).filter_map(|(&row, &caller)| Some((row as usize, caller?))));
        false
    });
    captured
}

impl Graphs {
    pub fn link(capture: &Capture<'_>, launches: &Launches) -> Self {
        let (trace, mut by_call) = (capture.trace, kernels_by_launch(capture, launches));
        if by_call.is_empty() {
            return Self::default();
        }
        let calls: HashSet<usize> = by_call.keys().copied().collect();
        let captured = take_captured(capture, &mut by_call);
        let mut eager = Vec::from_iter(trace.gpu.pick(|index, row| {
            let call =
                launches.call_index(index).filter(|call| row.kind == GpuKind::Kernel && !calls.contains(call))?;
            Some((trace.calls.row(call).start_ns, index as u32))
        }));
        eager.sort();
        let eager: Vec<u32> = eager.into_iter().map(|(_, row)| row).collect();
        let names = |rows: &[u32]| rows.iter().map(|&row| trace.gpu.row(row as usize).name).collect::<Vec<Text>>();
        let kernel_count: usize = by_call.values().map(Vec::len).sum();
        let mut by_names: HashMap<Vec<Text>, Vec<Vec<u32>>> = HashMap::default();
        for rows in by_call.into_values().filter(|rows| rows.len() >= MIN_KERNELS) {
            by_names.entry(names(&rows)).or_default().push(rows);
        }
        let sequence = names(&eager);
        let mut places: HashMap<Text, Vec<usize>> = HashMap::default();
        sequence.iter().enumerate().for_each(|(place, &name)| places.entry(name).or_default().push(place));
        let find = |(wanted, launches): (Vec<Text>, Vec<Vec<u32>>)| {
            let (offset, rarest) =
                wanted.iter().enumerate().min_by_key(|(_, name)| places.get(name).map_or(0, Vec::len))?;
            let starts = places.get(rarest)?.iter().filter_map(|place| place.checked_sub(offset)).take(MOST_TRIES);
            Some(Graph { launches, matches: starts.filter(|&start| sequence[start..].starts_with(&wanted)).collect() })
        };
        let graphs: Vec<Graph> = by_names.into_iter().filter_map(find).collect();
        let twinned = graphs.iter().filter(|graph| !graph.matches.is_empty()).flat_map(|graph| &graph.launches);
        let untwinned_count = kernel_count - twinned.map(Vec::len).sum::<usize>();
        Self { calls, captured, graphs, eager, untwinned_count }
    }

    /// Gives each kernel of a graph the value of its eager twins, where they all `mean` the same.
    /// They do not when every layer runs the same kernels, and each is a graph of its own.
    pub fn lend<T: Copy, K: PartialEq>(&self, column: &mut [Option<T>], mean: impl Fn(T) -> K) {
        for Graph { launches, matches } in &self.graphs {
            for node in 0..launches[0].len() {
                let mut twins = matches.iter().map(|start| column[self.eager[start + node] as usize]);
                let Some(value) = twins.next().flatten() else { continue };
                if twins.all(|other| other.is_some_and(|other| mean(other) == mean(value))) {
                    launches.iter().for_each(|rows| column[rows[node] as usize] = Some(value));
                }
            }
        }
    }
}
