//! The relations of one source, each worked out on first use.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use kernscope_ingest::{AllocationRow, DeviceRow, RangeKind, Text, Trace};

use super::activity::Activity;
use super::backward::Backward;
use super::callers;
use super::capture::Capture;
use super::collectives::Collectives;
use super::dependencies::{self, Dependency};
use super::graphs::Graphs;
use super::host::Host;
use super::launches::Launches;
use super::layers::Layers;
use super::lent::Lent;
use super::lines::Lines;
use super::missing::MissingWork;
use super::phases::{Phase, Phases};
use super::scopes::Scoped;
use super::sizes::{self, StepSize};
use super::steps::StepList;
use super::threads::{self, InputWaits, MainLanes};
use super::twin_steps::Twins;
use crate::base::innermost::Lane;
use crate::base::intervals::{IntervalSet, Span};
use crate::base::names::KernelClass;
use crate::base::rows::RowRefs;
use crate::base::selection::Selection;

/// For each row of `gpu`, a row of another table or a number in a list.
pub(crate) type WorkColumn = Vec<Option<u32>>;

/// The columns that have been asked for so far. Working one out must not start a pool task, as
/// other threads may be waiting for it.
#[derive(Default)]
struct Columns<'a> {
    devices: OnceLock<HashMap<i32, DeviceRow>>,
    work_by_device: OnceLock<BTreeMap<i32, Vec<u32>>>,
    launches: OnceLock<Launches>,
    missing_work: OnceLock<MissingWork>,
    activity: OnceLock<BTreeMap<i32, Activity>>,
    shared_activity: OnceLock<BTreeMap<i32, Activity>>,
    collectives: OnceLock<BTreeMap<i32, Collectives>>,
    steps: OnceLock<StepList>,
    apart: OnceLock<IntervalSet>,
    breaks: OnceLock<IntervalSet>,
    step_sizes: OnceLock<Vec<StepSize<'a>>>,
    input_waits: OnceLock<Option<InputWaits>>,
    main_lanes: OnceLock<MainLanes>,
    autograd_lanes: OnceLock<HashSet<Lane>>,
    phases: OnceLock<Phases>,
    host: OnceLock<Host<'a>>,
    host_operators: OnceLock<RowRefs>,
    host_ranges: OnceLock<RowRefs>,
    host_doings: OnceLock<Vec<RowRefs>>,
    backward: OnceLock<Backward>,
    scoped: OnceLock<Scoped<'a>>,
    layers: OnceLock<Layers<'a>>,
    lines: OnceLock<Lines>,
    graphs: OnceLock<Graphs>,
    twins: OnceLock<Twins>,
    callers: OnceLock<RowRefs>,
    work_operators: OnceLock<WorkColumn>,
    work_ranges: OnceLock<RowRefs>,
    work_layers: OnceLock<WorkColumn>,
    work_modules: OnceLock<WorkColumn>,
    work_lines: OnceLock<WorkColumn>,
    work_phases: OnceLock<Vec<Option<Phase>>>,
    work_classes: OnceLock<Vec<KernelClass>>,
}

/// One source with its relations. Questions read these, and never search for a parent, a step or a launch themselves.
pub struct Linked<'a> {
    capture: Capture<'a>,
    columns: Columns<'a>,
}

impl<'a> Deref for Linked<'a> {
    type Target = Capture<'a>;

    fn deref(&self) -> &Capture<'a> {
        &self.capture
    }
}

impl<'a> Linked<'a> {
    pub(crate) fn new(trace: &'a Trace, selection: &'a Selection) -> Self {
        Self::borrowing(trace, selection, None)
    }

    pub(crate) fn borrowing(trace: &'a Trace, selection: &'a Selection, lent: Option<&'a Lent>) -> Self {
        Self { capture: Capture::new(trace, selection, lent), columns: Columns::default() }
    }

    /// What the source says of one of its GPUs.
    pub(crate) fn device(&self, device: i32) -> Option<DeviceRow> {
        let by_number =
            || Vec::from_iter(self.trace.devices.rows()).into_iter().rev().map(|row| (row.device, row)).collect();
        self.columns.devices.get_or_init(by_number).get(&device).copied()
    }

    pub(crate) fn device_name(&self, device: i32) -> Option<String> {
        Some(self.trace.text(self.device(device)?.name?).to_owned())
    }

    /// The rows of `gpu` of each device, so that a pass over one does not read those of all the others.
    pub(crate) fn work_by_device(&self) -> &BTreeMap<i32, Vec<u32>> {
        self.columns.work_by_device.get_or_init(|| {
            let mut rows: BTreeMap<i32, Vec<u32>> = BTreeMap::new();
            self.trace.gpu.each(|index, row| rows.entry(row.device).or_default().push(index as u32));
            rows
        })
    }

    pub(crate) fn missing_work(&self) -> &MissingWork {
        self.columns.missing_work.get_or_init(|| MissingWork::find(self, self.launches()))
    }

    pub(crate) fn launches(&self) -> &Launches {
        self.columns.launches.get_or_init(|| Launches::link(self.trace))
    }

    /// When each selected device was busy, over the whole source but what is [`apart`](Self::apart). Empty without a timeline.
    pub(crate) fn activity(&self) -> &BTreeMap<i32, Activity> {
        self.columns.activity.get_or_init(|| Activity::by_device(self, self.apart()))
    }

    /// The same for the GPUs whose idle time it accounts for. Of a GPU that several workers of a file
    /// share, that is the main user, and with the work of them all.
    pub(crate) fn whole_gpus(&self) -> &BTreeMap<i32, Activity> {
        match self.trace.neighbours.is_empty() && self.trace.borrowed.is_empty() {
            true => self.activity(),
            false => self.columns.shared_activity.get_or_init(|| Activity::with_neighbours(self, self.apart())),
        }
    }

    pub(crate) fn collectives(&self) -> &BTreeMap<i32, Collectives> {
        let range_around = |row| self.work_ranges().get(row).map(|range| self.host().name(range));
        self.columns.collectives.get_or_init(|| Collectives::by_device(self, range_around))
    }

    pub(crate) fn dependencies(&self, span: Span) -> Vec<Dependency> {
        dependencies::link(self, self.launches(), span)
    }

    pub(crate) fn steps(&self) -> &StepList {
        self.columns.steps.get_or_init(|| StepList::find(self, self.launches()))
    }

    /// The time that `record` set apart from the training. Other sources need no steps to tell that they have none.
    pub(crate) fn apart(&self) -> &IntervalSet {
        self.columns.apart.get_or_init(|| {
            let has_any = self.asides().length_ns() + self.details().length_ns() > 0;
            if has_any { self.steps().apart.clone() } else { IntervalSet::default() }
        })
    }

    /// That time and the pauses, which are in no rate or utilization.
    pub(crate) fn breaks(&self) -> &IntervalSet {
        self.columns.breaks.get_or_init(|| self.pauses().union(self.apart()))
    }

    /// The length of `span` without those.
    pub(crate) fn traced_ns(&self, span: Span) -> i64 {
        span.length_ns() - self.breaks().length_within_ns(span)
    }

    pub(crate) fn step_sizes(&self) -> &[StepSize<'a>] {
        self.columns.step_sizes.get_or_init(|| sizes::link(self, self.steps(), || self.phases()))
    }

    /// `None` if the trace does not show a data loader.
    pub(crate) fn loader_waits(&self) -> Option<&InputWaits> {
        self.columns.input_waits.get_or_init(|| InputWaits::find(self, || self.launches())).as_ref()
    }

    /// When the host waited for its data loader.
    pub(crate) fn input_waits(&self) -> Option<&IntervalSet> {
        self.loader_waits().map(|waits| &waits.union)
    }

    pub(crate) fn main_lanes(&self) -> &MainLanes {
        self.columns.main_lanes.get_or_init(|| threads::main_lanes(self))
    }

    /// The threads that launch the kernels.
    pub(crate) fn training_lanes(&self) -> HashSet<Lane> {
        threads::training_lanes(self, self.launches())
    }

    pub(crate) fn autograd_lanes(&self) -> &HashSet<Lane> {
        self.columns.autograd_lanes.get_or_init(|| threads::autograd_lanes(self))
    }

    pub(crate) fn phases(&self) -> &Phases {
        self.columns.phases.get_or_init(|| Phases::find(self, self.steps(), self.autograd_lanes(), self.input_waits()))
    }
}

/// The `host` table.
impl<'a> Linked<'a> {
    pub(crate) fn host(&self) -> &Host<'a> {
        self.columns.host.get_or_init(|| Host::link(self.trace, self.lent_ranges()))
    }

    /// The innermost operator at or around each row.
    pub(crate) fn host_operators(&self) -> &RowRefs {
        self.columns.host_operators.get_or_init(|| self.host().innermost_of(&[RangeKind::Operator]))
    }

    /// Likewise the innermost annotation or step.
    pub(crate) fn host_ranges(&self) -> &RowRefs {
        self.columns.host_ranges.get_or_init(|| self.host().innermost_of(&[RangeKind::Annotation, RangeKind::Step]))
    }

    /// Likewise the innermost call, annotation and Python frame, as far as the trace has any.
    pub(crate) fn host_doings(&self) -> &[RowRefs] {
        self.columns.host_doings.get_or_init(|| {
            let host = self.host();
            let of_kind = |kind| self.trace.ranges.any(|range| range.kind == kind).then(|| host.innermost_of(&[kind]));
            let ranges = [RangeKind::Annotation, RangeKind::PythonFrame].into_iter().filter_map(of_kind);
            [host.innermost(|row| host.range(row).is_none())].into_iter().chain(ranges).collect()
        })
    }

    pub(crate) fn backward(&self) -> &Backward {
        self.columns.backward.get_or_init(|| Backward::link(self, self.host()))
    }

    fn scoped(&self) -> &Scoped<'a> {
        self.columns.scoped.get_or_init(|| Scoped::link(self.trace))
    }

    pub(crate) fn layers(&self) -> &Layers<'a> {
        self.columns.layers.get_or_init(|| Layers::link(self, self.scoped(), || (self.host(), self.backward())))
    }

    pub(crate) fn lines(&self) -> &Lines {
        self.columns.lines.get_or_init(|| Lines::link(self, || (self.host(), self.backward())))
    }

    /// The phase of a row, or of the work that it launches.
    pub(crate) fn host_phase(&self, row: usize) -> Option<Phase> {
        self.phase_at(self.host().span(row).middle_ns(), || self.layers().of_host.get(row).is_some())
    }

    /// Without a backward pass, only a marked range or a layer shows what is a forward pass.
    fn phase_at(&self, time_ns: i64, is_in_layer: impl FnOnce() -> bool) -> Option<Phase> {
        match self.phases().at(time_ns) {
            Phase::Other if !self.phases().are_known() => is_in_layer().then_some(Phase::Forward),
            phase => Some(phase),
        }
    }

    /// The innermost row in which a block was allocated or freed.
    pub(crate) fn owner_of(&self, allocation: &AllocationRow) -> Option<usize> {
        self.host().at(&(allocation.process, allocation.thread), allocation.time_ns?)
    }
}

/// The `work` table. Its `step` is [`StepList::of_work`], and its launch call [`Launches::call_index`].
impl Linked<'_> {
    pub(super) fn graphs(&self) -> &Graphs {
        self.columns.graphs.get_or_init(|| Graphs::link(self, self.launches()))
    }

    pub(super) fn twins(&self) -> &Twins {
        self.columns.twins.get_or_init(|| match self.details().length_ns() {
            0 => Twins::default(),
            _ => Twins::link(self, self.launches(), self.steps(), self.phases(), self.step_sizes()),
        })
    }

    fn callers(&self) -> &RowRefs {
        let link = || callers::callers(self.trace, self.launches(), self.host(), self.host_operators());
        self.columns.callers.get_or_init(link)
    }

    /// A column of `host`, at each row's caller. A graph's kernels take it from where they were captured, or else from
    /// their eager twins, and a plain step's from the observed one.
    fn at_callers<K: PartialEq>(&self, of_host: &RowRefs, mean: impl Fn(usize) -> K) -> WorkColumn {
        let mut column = vec![None; self.trace.gpu.len()];
        if of_host.has_any() {
            let callers = self.callers();
            for (row, value) in column.iter_mut().enumerate() {
                *value = callers.get(row).and_then(|caller| of_host.get(caller)).map(|id| id as u32);
            }
            self.twins().lend(&mut column);
            self.graphs().lend(&mut column, |id| mean(id as usize));
            for &(row, caller) in &self.graphs().captured {
                column[row] = of_host.get(self.host().row_of_lent(caller)).map(|id| id as u32).or(column[row]);
            }
        }
        column
    }

    /// The row of `host` of the innermost operator around the launch.
    pub(crate) fn work_operators(&self) -> &WorkColumn {
        let call = |row: usize| self.host().range(row).map(|range| (range.name, range.input_shapes, range.input_types));
        self.columns.work_operators.get_or_init(|| self.at_callers(self.host_operators(), call))
    }

    /// That operator, unless it is a twin's whose shapes may be others.
    pub(crate) fn shaped_operator(&self, row: usize) -> Option<usize> {
        let operators = self.work_operators();
        let unlike = self.twins().of(row).filter(|twin| !twin.has_same_shapes);
        operators[row]
            .filter(|&own| unlike.is_none_or(|twin| operators[twin.row as usize] != Some(own)))
            .map(|own| own as usize)
    }

    /// Tells apart the times that a graph or a plain step runs its twins' operators again.
    pub(crate) fn rerun(&self, row: usize) -> Option<usize> {
        self.graph_launch(row).or_else(|| Some(self.trace.calls.len() + self.twins().of(row)?.first_row as usize))
    }

    /// For a node of a graph, the row of `calls` that launched the graph.
    pub(crate) fn graph_launch(&self, row: usize) -> Option<usize> {
        self.launches().call_index(row).filter(|call| self.graphs().calls.contains(call))
    }

    /// The operator that the writer names on the work, or else that one.
    pub(crate) fn operator_name(&self, row: usize) -> Option<Text> {
        self.trace.gpu.row(row).operator.or_else(|| Some(self.host().name(self.work_operators()[row]? as usize)))
    }

    /// The row of `host` of the innermost annotation or step around the launch.
    pub(crate) fn work_ranges(&self) -> &RowRefs {
        let link = || {
            callers::ranges(
                self.trace,
                self.host(),
                self.host_ranges(),
                self.callers(),
                self.autograd_lanes(),
                self.main_lanes(),
            )
        };
        self.columns.work_ranges.get_or_init(link)
    }

    /// A number in [`layers`](Self::layers).
    pub(crate) fn work_layers(&self) -> &WorkColumn {
        self.columns.work_layers.get_or_init(|| self.layers_of_work(|layer| layer))
    }

    fn layers_of_work<K: PartialEq>(&self, mean: impl Fn(usize) -> K) -> WorkColumn {
        let layers = self.layers();
        let mut column = self.at_callers(&layers.of_host, mean);
        for (row, layer) in self.trace.gpu.pick(|index, row| Some((index, *layers.of_operator.get(&row.operator?)?))) {
            column[row] = Some(layer as u32);
        }
        column
    }

    /// A layer of the module's class. A graph can show the class where it does not show the layer.
    pub(crate) fn work_modules(&self) -> &WorkColumn {
        self.columns.work_modules.get_or_init(|| {
            let layers = self.layers();
            let mut column = self.layers_of_work(|layer| layers.class(layer));
            column.iter_mut().for_each(|layer| _ = layer.take_if(|layer| layers.class(*layer as usize).is_none()));
            column
        })
    }

    /// A number in [`lines`](Self::lines).
    pub(crate) fn work_lines(&self) -> &WorkColumn {
        self.columns.work_lines.get_or_init(|| self.at_callers(&self.lines().of_host, |line| line))
    }

    /// The phase that launched it.
    pub(crate) fn work_phases(&self) -> &[Option<Phase>] {
        self.columns.work_phases.get_or_init(|| {
            let phase = |row: usize| {
                if let Some(phase) = self.scoped().phase(self.trace.gpu.row(row).operator) {
                    return Some(phase);
                }
                let call = self.launches().call(self.trace, row)?;
                self.phase_at(call.start_ns.midpoint(call.end_ns), || self.work_layers()[row].is_some())
            };
            let mut column: Vec<_> = (0..self.trace.gpu.len()).map(phase).collect();
            // A graph of a whole step is launched in no phase, but one that is launched in a pass belongs to it.
            let mut of_twins = column.clone();
            self.graphs().lend(&mut of_twins, |phase| phase);
            for (own, twins) in
                column.iter_mut().zip(of_twins).filter(|(own, _)| matches!(own, None | Some(Phase::Other)))
            {
                *own = twins;
            }
            column
        })
    }

    /// Whether it is part of a forward pass that activation checkpointing runs again.
    pub(crate) fn is_recomputed(&self, row: usize) -> Option<bool> {
        let row = self.twins().of(row).map_or(row, |twin| twin.row as usize);
        self.callers().get(row).map(|caller| self.backward().is_recomputed(caller))
    }

    /// What a kernel computes. Only the rows of kernels mean anything.
    pub(crate) fn work_classes(&self) -> &[KernelClass] {
        self.columns.work_classes.get_or_init(|| {
            let (trace, mut known) = (self.trace, HashMap::default());
            let class = |row: usize| {
                let (name, operator) = (trace.gpu.row(row).name, self.operator_name(row));
                *known.entry((name, operator)).or_insert_with(|| match trace.text(name) {
                    name if self.is_communication(name) => KernelClass::Communication,
                    name => KernelClass::of_launch(name, operator.map(|operator| trace.text(operator))),
                })
            };
            (0..trace.gpu.len()).map(class).collect()
        })
    }
}
