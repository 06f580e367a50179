//! The lane of each event of a source, and its row in that lane.

use std::collections::BTreeMap;

use kernscope_ingest::{GpuKind, RangeKind};
use serde::Serialize;

use super::overview::Overview;
use crate::base::innermost::Lane as Thread;
use crate::base::intervals::Span;
use crate::base::names::{KernelClass, printable};
use crate::base::sort::sort_by_column;
use crate::base::stacking::Stack;
use crate::run::scope::Scope;

/// Work that overlaps even more shares the last row of its stream.
const MOST_STREAM_ROWS: usize = 16;
const MOST_THREAD_ROWS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaneKind {
    /// The critical path.
    Path,
    /// The work of one stream.
    Stream,
    /// The gaps of one GPU.
    Idle,
    /// A thread's annotations and steps.
    Ranges,
    Operators,
    Calls,
    Frames,
}

#[derive(Debug, Serialize)]
pub struct Lane {
    pub kind: LaneKind,
    pub device: Option<i32>,
    pub stream: Option<i64>,
    pub thread: Option<String>,
    /// Whether its thread launches work or marks the steps.
    pub is_driving: bool,
    pub rows: usize,
    /// The cells of one row after those of another.
    pub overview: Vec<u16>,
}

impl Lane {
    pub(super) fn new(kind: LaneKind) -> Self {
        Self { kind, device: None, stream: None, thread: None, is_driving: false, rows: 1, overview: Vec::new() }
    }
}

/// Where an event is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Seat {
    pub lane: u32,
    pub row: u8,
}

/// What colours GPU work: a kernel's class, or what else it is.
pub(super) fn categories() -> impl Iterator<Item = &'static str> {
    KernelClass::ALL.iter().map(|class| class.label()).chain(["copies", "memsets"])
}

pub(super) fn category(scope: &Scope<'_>, row: usize) -> u8 {
    match scope.trace.gpu.row(row).kind {
        GpuKind::Copy | GpuKind::Migration => KernelClass::ALL.len() as u8,
        GpuKind::Memset => KernelClass::ALL.len() as u8 + 1,
        _ => scope.work_classes()[row] as u8,
    }
}

pub(super) fn work_span(scope: &Scope<'_>, row: usize) -> Span {
    let work = scope.trace.gpu.row(row);
    Span::new(work.start_ns, work.end_ns)
}

/// An event without length is inside where it lies.
pub(super) fn touches(span: Span, window: Span) -> bool {
    span.overlap(window).is_some() || window.hull(span) == window
}

#[derive(Default)]
pub(super) struct Layout {
    pub lanes: Vec<Lane>,
    /// The rows of `gpu` that are shown, in order of their starts.
    pub work: Vec<u32>,
    /// For each row of `gpu`, and of `host`; `None` if it is not shown.
    pub work_seats: Vec<Option<Seat>>,
    pub host_seats: Vec<Option<Seat>>,
    pub idle_lanes: BTreeMap<i32, u32>,
}

impl Layout {
    fn add(&mut self, lane: Lane) -> u32 {
        self.lanes.push(lane);
        self.lanes.len() as u32 - 1
    }

    pub fn add_gpus(&mut self, scope: &Scope<'_>, window: Span) {
        let gpu = &scope.trace.gpu;
        self.work = Vec::from_iter(gpu.pick(|row, work| {
            let is_shown = touches(Span::new(work.start_ns, work.end_ns), window);
            (is_shown && scope.selection.has_device(work.device)).then_some(row as u32)
        }));
        sort_by_column(&mut self.work, |row| gpu.row(row as usize).start_ns);
        let mut devices: BTreeMap<i32, BTreeMap<Option<i64>, Vec<u32>>> =
            scope.whole_gpus().keys().map(|&device| (device, BTreeMap::new())).collect();
        for &row in &self.work {
            let work = gpu.row(row as usize);
            devices.entry(work.device).or_default().entry(work.stream).or_default().push(row);
        }
        self.work_seats = vec![None; gpu.len()];
        for (device, streams) in devices {
            for (stream, rows) in streams {
                let (lane, mut stack) = (self.lanes.len() as u32, Stack::default());
                for row in rows.into_iter().map(|row| row as usize) {
                    let place = stack.place(work_span(scope, row), MOST_STREAM_ROWS);
                    self.work_seats[row] = Some(Seat { lane, row: place as u8 });
                }
                self.add(Lane { device: Some(device), stream, rows: stack.rows(), ..Lane::new(LaneKind::Stream) });
            }
            if scope.whole_gpus().contains_key(&device) {
                let lane = self.add(Lane { device: Some(device), ..Lane::new(LaneKind::Idle) });
                self.idle_lanes.insert(device, lane);
            }
        }
    }

    pub fn add_threads(&mut self, scope: &Scope<'_>, extent: Span) {
        let host = scope.host();
        let mut driving = scope.training_lanes();
        driving.extend(scope.main_lanes().values());
        let name = |thread: Thread| {
            let id = thread.1.map(|id| printable(scope.trace.text(id)));
            match () {
                () if scope.main_lanes().get(&thread.0) == Some(&thread) => "main thread".to_owned(),
                () if scope.autograd_lanes().contains(&thread) => "autograd thread".to_owned(),
                () => id.map_or("host".to_owned(), |id| format!("thread {id}")),
            }
        };
        // The host's rows come thread by thread, so only the lanes of the latest are open.
        let (mut open, mut latest) = (Vec::<(LaneKind, u32, Stack)>::new(), None);
        self.host_seats = vec![None; host.len()];
        for row in host.rows() {
            let (thread, span, _) = host.describe(row);
            if !touches(span, extent) {
                continue;
            }
            let kind = match host.range(row).map(|range| range.kind) {
                None => LaneKind::Calls,
                Some(RangeKind::Operator) => LaneKind::Operators,
                Some(RangeKind::PythonFrame) => LaneKind::Frames,
                Some(_) => LaneKind::Ranges,
            };
            if latest.replace(thread) != Some(thread) {
                open.clear();
            }
            let place = open.iter().position(|own| own.0 == kind).unwrap_or_else(|| {
                let lane =
                    Lane { thread: Some(name(thread)), is_driving: driving.contains(&thread), ..Lane::new(kind) };
                open.push((kind, self.add(lane), Stack::default()));
                open.len() - 1
            });
            let (_, lane, stack) = &mut open[place];
            self.host_seats[row] = Some(Seat { lane: *lane, row: stack.place(span, MOST_THREAD_ROWS) as u8 });
            self.lanes[*lane as usize].rows = stack.rows();
        }
    }

    /// An overview for each row of each lane, of the work and the host's events so far.
    pub fn overviews(&self, scope: &Scope<'_>, extent: Span, bins: usize) -> Vec<Vec<Overview>> {
        let of_lane = |lane: &Lane| Vec::from_iter((0..lane.rows).map(|_| Overview::new(extent, bins)));
        let mut all = Vec::from_iter(self.lanes.iter().map(of_lane));
        let work = self.work.iter().map(|&row| row as usize);
        let work = work.filter_map(|row| Some((self.work_seats[row]?, work_span(scope, row), category(scope, row))));
        let host = scope.host();
        let on_host = host.rows().filter_map(|row| Some((self.host_seats[row]?, host.span(row), 0)));
        work.chain(on_host)
            .for_each(|(seat, span, category)| all[seat.lane as usize][seat.row as usize].add(span, category));
        all
    }
}
