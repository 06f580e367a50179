//! The waits that the host asked for, from their records and their calls.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use kernscope_ingest::{CallRow, WaitKind, WaitRow};

use super::wait::{Dependency, Stream, Stretch, Waiter, stream_of};
use crate::link::capture::Capture;
use crate::link::launches::{CallRole, Launches};

/// The work that must end before whatever comes next on a stream: the latest of each stream that it has waited for.
type Frontier = BTreeMap<Stream, (usize, usize)>;

/// Nearly all are launches, so the others keep their bulk apart.
enum Action {
    Launch(usize),
    /// An event is recorded on this stream by the call with this id.
    Record(Box<Stream>, i64),
    /// With the row of its call, and whether the trace records it.
    Wait(Box<WaitRow>, Option<usize>, bool),
}

/// What the host did to the streams, in its order.
fn actions(capture: &Capture<'_>, launches: &Launches, stretch: &Stretch) -> Vec<(i64, Action)> {
    let trace = capture.trace;
    let waits = || trace.waits.rows().filter(|wait| wait.time_ns.is_none_or(|time_ns| time_ns <= stretch.span.end_ns));
    let wanted: HashSet<i64> = waits().flat_map(|wait| [wait.correlation, wait.record_correlation]).flatten().collect();
    let mut calls: HashMap<i64, usize> = HashMap::default();
    if !wanted.is_empty() {
        calls.extend(trace.calls.pick(|row, call| call.correlation.filter(|id| wanted.contains(id)).zip(Some(row))));
    }
    let time_ns = |id: Option<i64>| Some(trace.calls.row(*calls.get(&id?)?).start_ns);
    // Not every writer names the GPU of a wait, or of the stream that it waits for.
    let mut in_turn = Vec::new();
    for stream in stretch.rows.iter().map(|&row| stream_of(trace, row)) {
        in_turn.extend((in_turn.last() != Some(&stream)).then_some(stream));
    }
    let each_stream = || in_turn.iter().copied();
    let devices: HashMap<Option<i64>, i32> = each_stream().map(|(device, stream)| (stream, device)).collect();
    let streams: HashSet<Stream> = each_stream().collect();
    let locate = |device: Option<i32>, stream: Option<i64>| match device {
        Some(device) if streams.contains(&(device, stream)) => Some(device),
        _ => devices.get(&stream).copied().or(device),
    };

    let launch = |row: usize| Some((launches.call(trace, row)?.start_ns, Action::Launch(row)));

    let mut actions: Vec<(i64, Action)> = stretch.rows.iter().copied().filter_map(launch).collect();
    let role = capture.by_name(CallRole::of);
    // Asking whether an event has happened is recorded like waiting for it.
    let only_asks = |wait: &WaitRow| {
        let call = wait.correlation.and_then(|id| calls.get(&id)).map(|&call| trace.calls.row(call));
        matches!(wait.kind, WaitKind::HostForEvent | WaitKind::HostForStream)
            && call.is_some_and(|call| trace.text(call.name).contains("Query"))
    };
    for mut wait in waits().filter(|wait| !only_asks(wait)) {
        let (stream, id) = match wait.kind {
            WaitKind::EventRecord => (wait.stream, wait.correlation),
            _ => (wait.awaited_stream, wait.record_correlation),
        };
        if let (Some(_), Some(device), Some(id), Some(at_ns)) = (stream, locate(wait.device, stream), id, time_ns(id)) {
            actions.push((at_ns, Action::Record(Box::new((device, stream)), id)));
        }
        wait.device = if wait.kind == WaitKind::HostForDevice { wait.device } else { locate(wait.device, wait.stream) };
        let call = wait.correlation.and_then(|id| calls.get(&id)).copied();
        actions.extend(
            time_ns(wait.correlation).or(wait.time_ns).map(|at_ns| (at_ns, Action::Wait(Box::new(wait), call, true))),
        );
    }
    let recorded: HashSet<usize> = trace.waits.pick(|_, wait| calls.get(&wait.correlation?).copied()).collect();
    let synchronises = |row, call: CallRow| {
        (stretch.span.contains(call.start_ns) && role(call.name) == CallRole::Synchronisation)
            .then_some((row, call.start_ns))
    };
    for (row, start_ns) in trace.calls.pick(synchronises) {
        if !recorded.contains(&row) {
            let mut wait = WaitRow::default();
            wait.kind = WaitKind::HostForDevice;
            actions.push((start_ns, Action::Wait(Box::new(wait), Some(row), false)));
        }
    }
    actions.sort_by_key(|&(time_ns, _)| time_ns);
    actions
}

fn absorb(frontier: &mut Frontier, other: &Frontier) {
    for (&stream, &latest) in other {
        frontier.entry(stream).and_modify(|known| *known = latest.max(*known)).or_insert(latest);
    }
}

/// Plays the host's actions, and notes what each wait finds in front of it.
pub(super) fn follow_waits(capture: &Capture<'_>, launches: &Launches, stretch: &Stretch, found: &mut Vec<Dependency>) {
    let trace = capture.trace;
    let mut streams: HashMap<Stream, Frontier> = HashMap::default();
    // The streams whose work no wait for the whole device has seen the end of.
    let mut busy: HashSet<Stream> = HashSet::default();
    let (mut records, mut latest_records) = (HashMap::<i64, Frontier>::default(), HashMap::<i64, i64>::default());
    for (place, (_, action)) in actions(capture, launches, stretch).into_iter().enumerate() {
        let (wait, call, is_recorded) = match action {
            Action::Launch(row) => {
                let stream = stream_of(trace, row);
                let ahead = streams.entry(stream).or_default();
                ahead.insert(stream, (place, row));
                for (_, (_, awaited)) in ahead.extract_if(.., |&other, _| other != stream) {
                    found.push(Dependency { waiter: Waiter::Work(row), awaited, is_recorded: true });
                }
                busy.insert(stream);
                continue;
            }
            Action::Record(stream, id) => {
                records.insert(id, streams.get(&*stream).cloned().unwrap_or_default());
                continue;
            }
            Action::Wait(wait, call, is_recorded) => (wait, call, is_recorded),
        };
        let record = wait.record_correlation.or_else(|| latest_records.get(&wait.event?).copied());
        let event = record.and_then(|id| records.get(&id));
        let own_stream = wait.device.map(|device| (device, wait.stream));
        let mut awaited = Frontier::new();
        let mut is_recorded = is_recorded;
        match (wait.kind, event) {
            (WaitKind::EventRecord, _) => latest_records.extend(wait.event.zip(wait.correlation)),
            (WaitKind::StreamForEvent, _) => own_stream
                .zip(event)
                .into_iter()
                .for_each(|(own, event)| absorb(streams.entry(own).or_default(), event)),
            (WaitKind::HostForEvent, Some(event)) => absorb(&mut awaited, event),
            (WaitKind::HostForStream, _) if own_stream.is_some_and(|own| streams.contains_key(&own)) => {
                own_stream.iter().for_each(|own| absorb(&mut awaited, &streams[own]))
            }
            (kind, _) => {
                is_recorded &= kind == WaitKind::HostForDevice;
                let until_ns = call.map_or(i64::MIN, |call| trace.calls.row(call).end_ns);
                // Without a record, a call waited for the work that ended before it returned.
                busy.retain(|stream| {
                    let Some(&(place, row)) = streams[stream].get(stream) else { return false };
                    let is_on_device = wait.device.is_none_or(|device| device == stream.0);
                    let is_awaited = is_on_device && (is_recorded || trace.gpu.row(row).end_ns <= until_ns);
                    awaited.extend(is_awaited.then_some((*stream, (place, row))));
                    !is_awaited
                });
            }
        }
        if let Some(call) = call {
            let waiter = Waiter::Call(call);
            found.extend(awaited.into_values().map(|(_, awaited)| Dependency { waiter, awaited, is_recorded }));
        }
    }
}
