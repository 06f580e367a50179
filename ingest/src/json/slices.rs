//! A collector for formats whose events only make sense once the whole file is known: lanes are
//! named by metadata events, and an interval may be a pair of events.

use std::marker::PhantomData;
use std::ops::Range;

use foldhash::HashMap;

use super::collector::Collector;
use super::document::Document;
use super::event::Event;
use super::value::Value;
use crate::tables::diagnostics::{Diagnostics, INCOMPLETE_EVENTS, UNFINISHED_RANGES, UNKNOWN_EVENTS};
use crate::tables::error::Failure;
use crate::tables::{Interner, Text};

/// What one format needs of each event's `args`.
pub(crate) trait Dialect: Default + Send {
    /// Flows are arrows between other events, which most formats do not need.
    const KEEPS_FLOWS: bool = false;

    fn keeps_arg(key: &[u8]) -> bool;
}

/// For formats that need no arguments.
#[derive(Default)]
pub(crate) struct NoArgs;

impl Dialect for NoArgs {
    fn keeps_arg(_: &[u8]) -> bool {
        false
    }
}

/// What a [`Slice`] stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// An `X` event, or a `B` event with its `E`.
    Interval,
    /// A `b` event with its `e`.
    AsyncInterval,
    Instant,
    /// Its one arg, `value`, is the first of the event's values.
    Counter,
    ObjectCreated,
    ObjectSnapshot,
    ObjectDestroyed,
    Metadata,
    FlowStart,
    /// A step of a flow too.
    FlowEnd,
}

#[derive(Clone, Copy, PartialEq)]
enum Pairing {
    Whole,
    Begin,
    End,
}

struct Record {
    position: u64,
    phase: Phase,
    pairing: Pairing,
    cat: Text,
    name: Text,
    pid: Text,
    tid: Text,
    id: Text,
    start_ns: i64,
    end_ns: i64,
    args: Range<usize>,
    /// The args of the event that ended it.
    end_args: Range<usize>,
}

/// The events of a file. Their strings have a dictionary of their own, so that only what a
/// reader picks reaches a trace.
#[derive(Default)]
pub(crate) struct Slices<D> {
    texts: Interner,
    records: Vec<Record>,
    args: Vec<(Text, Text)>,
    process_names: HashMap<Text, Text>,
    thread_names: HashMap<(Text, Text), Text>,
    diagnostics: Diagnostics,
    dialect: PhantomData<D>,
}

/// One event, or one pair of them. A member that it lacks is `""`.
#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub position: Option<u64>,
    pub phase: Phase,
    pub cat: &'a str,
    pub name: &'a str,
    pub pid: &'a str,
    pub tid: &'a str,
    pub id: &'a str,
    pub process_name: &'a str,
    pub thread_name: &'a str,
    pub start_ns: i64,
    pub end_ns: i64,
    texts: &'a Interner,
    args: [&'a [(Text, Text)]; 2],
}

impl<'a> Slice<'a> {
    /// The args that the dialect keeps. An array or object comes as compact JSON.
    pub fn args(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let texts = self.texts;
        self.args.into_iter().flatten().map(move |&(key, value)| (texts.get(key), texts.get(value)))
    }

    pub fn arg(&self, key: &str) -> Option<&'a str> {
        self.args().find(|&(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn int_arg<T: TryFrom<i64>>(&self, key: &str) -> Option<T> {
        crate::tables::decimal::scaled(self.arg(key)?.as_bytes(), 0)?.try_into().ok()
    }
}

impl<D: Dialect> Slices<D> {
    /// Reads the whole file, and adds what was wrong with it to `diagnostics`.
    pub fn read(document: Document<'_>, diagnostics: &mut Diagnostics) -> Result<Self, Failure> {
        let (mut slices, _, damage) = document.read::<Self>()?;
        slices.join_pairs();
        diagnostics.merge(damage);
        diagnostics.merge(std::mem::take(&mut slices.diagnostics));
        Ok(slices)
    }

    /// In the order of the file; a pair stands where it begins.
    pub fn iter(&self) -> impl Iterator<Item = Slice<'_>> {
        let lane_name = |name: Option<&Text>| name.map_or("", |&name| self.texts.get(name));
        self.records.iter().map(move |record| Slice {
            position: Some(record.position),
            phase: record.phase,
            cat: self.texts.get(record.cat),
            name: self.texts.get(record.name),
            pid: self.texts.get(record.pid),
            tid: self.texts.get(record.tid),
            id: self.texts.get(record.id),
            process_name: lane_name(self.process_names.get(&record.pid)),
            thread_name: lane_name(self.thread_names.get(&(record.pid, record.tid))),
            start_ns: record.start_ns,
            end_ns: record.end_ns,
            texts: &self.texts,
            args: [&self.args[record.args.clone()], &self.args[record.end_args.clone()]],
        })
    }

    /// An end closes the latest open interval of its lane that has its name, or else the latest.
    fn join_pairs(&mut self) {
        let mut open: HashMap<_, Vec<usize>> = HashMap::default();
        let mut is_used_end = vec![false; self.records.len()];
        for (index, is_used) in is_used_end.iter_mut().enumerate() {
            let Record { phase, pairing, pid, tid, id, cat, name, end_ns, .. } = self.records[index];
            let lane = if phase == Phase::AsyncInterval { (pid, id, Some(cat)) } else { (pid, tid, None) };
            let keys = [(lane, Some(name)), (lane, None)];
            if pairing == Pairing::Begin {
                keys.into_iter().for_each(|key| open.entry(key).or_default().push(index));
            } else if pairing == Pairing::End
                && let Some(begin) = keys.iter().find_map(|key| {
                    let stack = open.get_mut(key)?;
                    std::iter::from_fn(|| stack.pop()).find(|&begin| self.records[begin].pairing == Pairing::Begin)
                })
            {
                let end_args = self.records[index].args.clone();
                let record = &mut self.records[begin];
                (record.pairing, record.end_ns, record.end_args) = (Pairing::Whole, end_ns, end_args);
                *is_used = true;
            }
        }
        let mut is_used_end = is_used_end.into_iter();
        self.records.retain(|record| {
            if is_used_end.next() == Some(false) && record.pairing != Pairing::Whole {
                self.diagnostics.count(&UNFINISHED_RANGES, Some(record.position));
            }
            record.pairing == Pairing::Whole
        });
    }

    fn text(&mut self, value: Value<'_>) -> Text {
        self.texts.intern_bytes(&value.compact())
    }

    fn keep_args(&mut self, event: &Event<'_>, phase: Phase) -> Range<usize> {
        let first = self.args.len();
        for (key, value) in event.args() {
            let is_first_value = phase == Phase::Counter && self.args.len() == first;
            if value.is_known() && (is_first_value || D::keeps_arg(key)) {
                let arg = (self.texts.intern_bytes(if is_first_value { b"value" } else { key }), self.text(value));
                self.args.push(arg);
            }
        }
        first..self.args.len()
    }

    fn name_lane(&mut self, event: &Event<'_>, pid: Text, tid: Text) {
        let name = event.arg("name");
        if name.is_known() {
            let name = self.text(name);
            match event.name().raw() {
                b"process_name" => self.process_names.insert(pid, name),
                b"thread_name" => self.thread_names.insert((pid, tid), name),
                _ => None,
            };
        }
    }
}

impl<D: Dialect> Collector for Slices<D> {
    fn event(&mut self, event: &Event<'_>) {
        let (phase, pairing) = match event.ph().raw() {
            b"X" => (Phase::Interval, Pairing::Whole),
            b"B" => (Phase::Interval, Pairing::Begin),
            b"E" => (Phase::Interval, Pairing::End),
            b"b" | b"S" => (Phase::AsyncInterval, Pairing::Begin),
            b"e" | b"F" => (Phase::AsyncInterval, Pairing::End),
            b"i" | b"I" | b"n" | b"R" => (Phase::Instant, Pairing::Whole),
            b"C" => (Phase::Counter, Pairing::Whole),
            b"N" => (Phase::ObjectCreated, Pairing::Whole),
            b"O" => (Phase::ObjectSnapshot, Pairing::Whole),
            b"D" => (Phase::ObjectDestroyed, Pairing::Whole),
            b"M" => (Phase::Metadata, Pairing::Whole),
            b"s" if D::KEEPS_FLOWS => (Phase::FlowStart, Pairing::Whole),
            b"t" | b"f" if D::KEEPS_FLOWS => (Phase::FlowEnd, Pairing::Whole),
            b"s" | b"t" | b"f" => return,
            _ => {
                let kind = format!("ph \"{}\"", event.ph().text());
                return self.diagnostics.count_example(&UNKNOWN_EVENTS, Some(event.position), &kind);
            }
        };
        let span_ns = match event.ph().raw() {
            b"X" => event.span_ns(),
            b"M" => Some((0, 0)),
            _ => event.ts().micros_as_ns().map(|time_ns| (time_ns, time_ns)),
        };
        let Some((start_ns, end_ns)) = span_ns else {
            return self.diagnostics.count(&INCOMPLETE_EVENTS, Some(event.position));
        };
        let [cat, name] = [event.cat(), event.name()].map(|value| self.text(value));
        let [pid, tid, id] = [event.pid(), event.tid(), event.id()].map(|value| self.texts.intern_bytes(&value.id()));
        if phase == Phase::Metadata {
            self.name_lane(event, pid, tid);
        }
        let (position, args, end_args) = (event.position, self.keep_args(event, phase), 0..0);
        self.records.push(Record {
            position,
            phase,
            pairing,
            cat,
            name,
            pid,
            tid,
            id,
            start_ns,
            end_ns,
            args,
            end_args,
        });
    }

    fn append(&mut self, next: Self) {
        let new_ids = self.texts.absorb(&next.texts);
        let here = |text: Text| new_ids[text.id() as usize];
        let shift = self.args.len();
        self.records.extend(next.records.into_iter().map(|record| {
            let [cat, name, pid, tid, id] = [record.cat, record.name, record.pid, record.tid, record.id].map(here);
            Record { cat, name, pid, tid, id, args: record.args.start + shift..record.args.end + shift, ..record }
        }));
        self.args.extend(next.args.into_iter().map(|(key, value)| (here(key), here(value))));
        self.process_names.extend(next.process_names.into_iter().map(|(pid, name)| (here(pid), here(name))));
        self.thread_names
            .extend(next.thread_names.into_iter().map(|((pid, tid), name)| ((here(pid), here(tid)), here(name))));
        self.diagnostics.merge(next.diagnostics);
    }
}
