//! The packs of GPU work: each piece with its launch and its waits, and the gaps between them.

use std::ops::Range;

use foldhash::HashMap;
use kernscope_ingest::{GpuKind, Text};
use serde::Serialize;

use super::layout::{Layout, category, work_span};
use super::pack::{Dictionary, Layer, Pack, PackWriter};
use super::texts::Texts;
use crate::base::intervals::Span;
use crate::base::names::short_names;
use crate::base::search::partition_point_near;
use crate::link::dependencies::{Dependency, Waiter};
use crate::link::keys::Key;
use crate::questions::idle::{Blamed, Cause, Gap};
use crate::questions::kernels::Group;
use crate::run::scope::Scope;

const SHORT_NAME_CHARS: usize = 80;
const KEYS: [Key; 5] = [Key::Phase, Key::Operator, Key::Module, Key::Layer, Key::Line];

/// What a pack of work holds.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Work(u32),
    /// With its GPU.
    Gap(i32, Gap),
    /// Time that no figure counts: the profiler was off, or it was evaluation or a step of another kind.
    Pause(Span),
}

/// What like launches share. Texts are places in the pack's list of them.
#[derive(Serialize)]
struct Like {
    name: i64,
    short_name: i64,
    kind: &'static str,
    category: u8,
    grid: [Option<u32>; 3],
    block: [Option<u32>; 3],
    registers: Option<u32>,
    shared_memory_bytes: Option<u32>,
    bytes: Option<i64>,
    phase: Option<i64>,
    operator: Option<i64>,
    module: Option<i64>,
    layer: Option<i64>,
    line: Option<i64>,
    shapes: Option<i64>,
    types: Option<i64>,
    /// The row of the layer tree that a kernel counts for.
    branch: Option<i64>,
}

/// What the packs of one source are made from.
pub(super) struct Packer<'s, 'a> {
    pub scope: &'s Scope<'a>,
    pub layout: &'s Layout,
    /// Where the source's own time begins.
    pub origin_ns: i64,
    dependencies: Vec<Dependency>,
    short_names: HashMap<Text, String>,
}

impl<'s, 'a> Packer<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, layout: &'s Layout, origin_ns: i64, extent: Span) -> Self {
        let mut is_seen = vec![false; scope.trace.text_count()];
        let mut is_new = |name: Text| !std::mem::replace(&mut is_seen[name.id() as usize], true);
        let mut names = Vec::from_iter(
            scope.trace.gpu.pick(|_, work| (work.kind == GpuKind::Kernel && is_new(work.name)).then_some(work.name)),
        );
        names.sort_unstable();
        let full = Vec::from_iter(names.iter().map(|&name| scope.trace.text(name)));
        let short_names = names.into_iter().zip(short_names(&full, SHORT_NAME_CHARS)).collect();
        Self { scope, layout, origin_ns, dependencies: scope.dependencies(extent), short_names }
    }

    pub fn own_time(&self, span: Span) -> Span {
        span.shifted(self.origin_ns.saturating_neg())
    }

    fn like(&self, row: usize, likes: &mut Dictionary<LikeKey, Like>, texts: &mut Texts) -> i64 {
        let (scope, work) = (self.scope, self.scope.trace.gpu.row(row));
        let operator = scope.work_operators()[row].and_then(|operator| scope.host().range(operator as usize));
        let inputs = [operator.and_then(|range| range.input_shapes), operator.and_then(|range| range.input_types)];
        let (grid, block) = ([work.grid_x, work.grid_y, work.grid_z], [work.block_x, work.block_y, work.block_z]);
        let (ids, bytes) = (KEYS.map(|key| scope.key_id(key, row)), work.bytes.or(work.collective_bytes));
        let (registers, shared_memory_bytes) = (work.registers_per_thread, work.shared_memory_bytes);
        let is_launched = scope.launches().call_index(row).is_some();
        let key = (
            (work.name, work.kind as u8, is_launched),
            ids,
            inputs,
            [grid, block, [registers, shared_memory_bytes, None]],
            bytes,
        );
        likes.id(key, || {
            let name = texts.of_trace(scope, work.name);
            let [phase, operator, module, layer, line] =
                std::array::from_fn(|place| texts.of_key(scope, KEYS[place], ids[place]));
            let [shapes, types] = inputs.map(|text| Some(texts.of_trace(scope, text?)));
            let outside = || {
                let keys = [Key::Layer, Key::Class];
                let group = Group::new(&keys, keys.map(|key| scope.key_value(key, row)).into());
                Vec::from_iter(group.words().map(|(_, words)| words)).join(".")
            };
            Like {
                name,
                branch: (work.kind == GpuKind::Kernel).then(|| layer.unwrap_or_else(|| texts.add(&outside()))),
                short_name: self.short_names.get(&work.name).map_or(name, |short| texts.add(short)),
                kind: work.kind.label(),
                category: category(scope, row),
                grid,
                block,
                registers,
                shared_memory_bytes,
                bytes,
                phase,
                operator,
                module,
                layer,
                line,
                shapes,
                types,
            }
        })
    }

    /// Adds the table of what these events, each with its start, waited for.
    pub fn add_waits(
        &self,
        waiters: impl Iterator<Item = (usize, Waiter, i64)>,
        texts: &mut Texts,
        writer: &mut PackWriter,
    ) {
        let (mut waits, mut first) = (Vec::new(), 0);
        for (event, waiter, start_ns) in waiters {
            first = partition_point_near(&self.dependencies, first, |wait| wait.waiter < waiter);
            let own = self.dependencies[first..].iter().take_while(|wait| wait.waiter == waiter);
            waits.extend(own.map(|wait| (event, start_ns, wait, self.scope.trace.gpu.row(wait.awaited))));
        }
        let (scope, rows) = (self.scope, || waits.iter());
        let seat = |wait: &Dependency| self.layout.work_seats[wait.awaited];
        writer.rising("waits", "event", rows().map(|wait| wait.0 as i64));
        writer.rising("waits", "id", rows().map(|wait| wait.2.awaited as i64));
        writer.column("waits", "before_ns", rows().map(|wait| wait.1.saturating_sub(wait.3.start_ns)));
        writer.column("waits", "duration_ns", rows().map(|wait| work_span(scope, wait.2.awaited).length_ns()));
        writer.column("waits", "lane", rows().map(|wait| seat(wait.2).map_or(-1, |seat| seat.lane.into())));
        writer.column("waits", "row", rows().map(|wait| seat(wait.2).map_or(0, |seat| seat.row.into())));
        writer.column("waits", "is_recorded", rows().map(|wait| wait.2.is_recorded.into()));
        writer.column("waits", "name", rows().map(|wait| self.label(wait.3.name, texts)));
    }

    fn label(&self, name: Text, texts: &mut Texts) -> i64 {
        match self.short_names.get(&name) {
            Some(short) => texts.add(short),
            None => texts.of_trace(self.scope, name),
        }
    }

    /// Returns their likes, and when the first of their launches starts.
    fn add_work(&self, rows: &[usize], texts: &mut Texts, writer: &mut PackWriter) -> (Vec<Like>, Option<i64>) {
        let (scope, mut likes) = (self.scope, Dictionary::<LikeKey, Like>::default());
        let (rows, start_ns) = (|| rows.iter().copied(), |row: usize| scope.trace.gpu.row(row).start_ns);
        let seats = || rows().filter_map(|row| self.layout.work_seats[row]);
        writer.events("work", rows().map(|row| self.own_time(work_span(scope, row))));
        writer.rising("work", "id", rows().map(|row| row as i64));
        writer.column("work", "lane", seats().map(|seat| seat.lane.into()));
        writer.column("work", "row", seats().map(|seat| seat.row.into()));
        writer.column("work", "like", rows().map(|row| self.like(row, &mut likes, texts)));
        writer.rising("work", "step", rows().map(|row| scope.steps().of_work.get(row).map_or(-1, |step| step as i64)));

        let launch = |(event, row)| {
            let call = scope.host().row_of_call(scope.launches().call_index(row)?);
            Some((
                event as i64,
                self.own_time(scope.host().span(call)),
                scope.host().name(call),
                self.layout.host_seats[call],
            ))
        };
        let launches = Vec::from_iter(rows().enumerate().filter_map(launch));
        let calls = || launches.iter();
        writer.rising("launches", "event", calls().map(|call| call.0));
        writer.rising("launches", "start_ns", calls().map(|call| call.1.start_ns));
        writer.column("launches", "duration_ns", calls().map(|call| call.1.length_ns()));
        writer.column("launches", "name", calls().map(|call| texts.of_trace(scope, call.2)));
        writer.column("launches", "lane", calls().map(|call| call.3.map_or(-1, |seat| seat.lane.into())));
        writer.column("launches", "row", calls().map(|call| call.3.map_or(0, |seat| seat.row.into())));
        self.add_waits(rows().enumerate().map(|(event, row)| (event, Waiter::Work(row), start_ns(row))), texts, writer);
        (likes.values, calls().map(|call| call.1.start_ns).min())
    }

    fn add_gaps(&self, gaps: &[(i32, Span, Blamed)], texts: &mut Texts, writer: &mut PackWriter) {
        let gaps = || gaps.iter();
        writer.events("gaps", gaps().map(|gap| self.own_time(gap.1)));
        writer.column("gaps", "id", gaps().map(|gap| gap.0.into()));
        writer.column("gaps", "lane", gaps().map(|gap| self.layout.idle_lanes[&gap.0].into()));
        writer.column("gaps", "cause", gaps().map(|gap| gap.2.cause.place() as i64));
        let operation = |blamed: &Blamed| blamed.operation.map_or(-1, |name| texts.of_trace(self.scope, name));
        writer.column("gaps", "operation", gaps().map(|gap| &gap.2).map(operation));
        writer.column("gaps", "blamed_ns", gaps().map(|gap| gap.2.blamed_ns));
        for (place, cause) in Cause::LABELS.into_iter().enumerate() {
            writer.column("gaps", cause, gaps().map(|gap| gap.2.by_cause_ns[place]));
        }
    }

    pub fn pack_work(
        &self,
        (items, steps): (&[Item], Range<usize>),
        blame: &mut impl FnMut(i32, Gap) -> Blamed,
    ) -> Pack {
        let (mut rows, mut gaps, mut pauses) = (Vec::new(), Vec::new(), Vec::new());
        for &item in items {
            match item {
                Item::Work(row) => rows.push(row as usize),
                Item::Gap(device, gap) => gaps.push((device, gap.span, blame(device, gap))),
                Item::Pause(span) => pauses.push(self.own_time(span)),
            }
        }
        let (mut writer, mut texts) = (PackWriter::default(), Texts::default());
        let (likes, first_launch_ns) = self.add_work(&rows, &mut texts, &mut writer);
        self.add_gaps(&gaps, &mut texts, &mut writer);
        writer.events("pauses", pauses.into_iter());
        Pack { first_launch_ns, ..writer.finish(Layer::Work, steps, texts.all(), &likes) }
    }
}

/// All that a [`Like`] is spelled from.
type LikeKey = ((Text, u8, bool), [Option<i64>; KEYS.len()], [Option<Text>; 2], [[Option<u32>; 3]; 3], Option<i64>);
