//! A whole Chrome-style file: an array of events, bare or inside an object.

use std::collections::BTreeSet;

use super::chunks::{FileChunker, StreamChunker};
use super::collector::Collector;
use super::event::Event;
use super::faults::{MAX_EVENT_BYTES, MAX_METADATA_BYTES, too_deep, too_long};
use super::members::{Members, MembersEnd};
use super::recover::key_count;
use super::run::{Run, RunEnd};
use super::scan::Scanner;
use super::stencils::Stencils;
use super::stream::{Streamed, stream};
use super::value::Value;
use crate::input::Input;
use crate::tables::diagnostics::{Diagnostics, TRUNCATED};
use crate::tables::error::Failure;
use crate::tables::format::Container;

/// Small enough for a chunk's rows to stay in a core's cache until they are merged.
const CHUNK_BYTES: usize = 1 << 20;
const FIRST_LOOK_BYTES: usize = 64 << 10;
/// The survey goes on past any amount of `M` events until it has seen this many others.
const SURVEYED_EVENTS: usize = 500;

/// Chrome's trace format.
pub(crate) struct ChromeJson;

impl Container for ChromeJson {
    type Evidence<'a> = Survey;
    type Content<'a> = Document<'a>;
}

/// What the beginning of a file shows, from which formats recognise their own.
#[derive(Default)]
pub(crate) struct Survey {
    /// The members before the event array; others may follow it.
    pub members: Members,
    pub categories: BTreeSet<String>,
    /// The names of events, of any phase but `M`.
    pub names: BTreeSet<String>,
    /// Every `pid`, and every name given to one.
    pub processes: BTreeSet<String>,
    arg_keys: BTreeSet<Vec<u8>>,
    /// The number of events seen, of any phase.
    event_count: usize,
    timed_event_count: usize,
}

impl Survey {
    pub fn has_category(&self, category: &str) -> bool {
        self.categories.contains(category)
    }

    pub fn has_arg(&self, key: &str) -> bool {
        self.arg_keys.contains(key.as_bytes())
    }

    fn note(&mut self, event: &Event<'_>) {
        self.event_count += usize::from(event.ph().is_known());
        self.timed_event_count += usize::from(event.ph().raw() != b"M");
        let add = |seen: &mut BTreeSet<String>, value: Value<'_>| {
            if !seen.contains(&*value.text()) {
                seen.insert(value.text().into_owned());
            }
        };
        self.arg_keys.extend(event.args().map(|(key, _)| key.to_vec()));
        add(&mut self.categories, event.cat());
        add(&mut self.processes, event.pid());
        if event.ph().raw() != b"M" {
            add(&mut self.names, event.name());
        } else if event.name().raw() == b"process_name" {
            add(&mut self.processes, event.arg("name"));
        }
    }
}

/// A file whose events have not been read yet.
pub(crate) struct Document<'a> {
    input: &'a mut Input,
    pub survey: Survey,
    is_bare_array: bool,
    events_start: usize,
    pub(super) chunk_bytes: usize,
}

impl<'a> Document<'a> {
    /// `None` if the input is not a Chrome-style trace. Nothing of it is consumed.
    pub fn open(input: &'a mut Input) -> Result<Option<Self>, Failure> {
        let mut scanner = Scanner::new(input.peek(FIRST_LOOK_BYTES)?, 0);
        let (opening, inside) = (scanner.peek(), scanner.at + 1);
        scanner.at = inside;
        let (members, events_start) = match (opening, scanner.peek()) {
            (Ok(b'['), Ok(b'{')) => (Members::default(), inside),
            (Ok(b'{'), Ok(b'"')) | (Ok(b','), Ok(b'{')) => match find_events(input, inside)? {
                Some(found) => found,
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let is_bare_array = opening == Ok(b'[');
        let survey = match survey(input, events_start) {
            Ok(survey) if is_bare_array && survey.event_count == 0 => return Ok(None),
            other => Survey { members, ..other? },
        };
        Ok(Some(Self { input, survey, is_bare_array, events_start, chunk_bytes: CHUNK_BYTES }))
    }

    /// Passes every event to a collector. Returns it with all the metadata and what was damaged.
    pub fn read<C: Collector>(self) -> Result<(C, Members, Diagnostics), Failure> {
        self.input.skip(self.events_start);
        let position = self.events_start as u64;
        let Streamed { collector, mut diagnostics, is_closed, rest, rest_position } = match self.input.remainder() {
            Some(file) => {
                let streamed = stream::<C>(&FileChunker::new(&file, position, self.chunk_bytes));
                file.check_whole()?;
                streamed?
            }
            None => stream::<C>(&StreamChunker::new(&mut *self.input, position, self.chunk_bytes))?,
        };
        let mut members = self.survey.members;
        let is_whole = if !is_closed {
            // The format lets a bare array end without its bracket.
            self.is_bare_array && rest.is_empty()
        } else if key_count(&rest, b"\"ph\"") > 0 {
            return Err(Failure::new(
                format!("more events follow the end of the event array at byte {rest_position}"),
                "If several traces were joined or written to one path, keep each in a file of its own",
            ));
        } else {
            match members.scan(&rest, 0, rest_position) {
                MembersEnd::TooDeep(index) => return Err(too_deep(rest_position + index as u64)),
                end => self.is_bare_array || end != MembersEnd::OutOfBytes,
            }
        };
        if !is_whole || self.input.is_cut_short() {
            diagnostics.count(&TRUNCATED, Some(rest_position));
        }
        diagnostics.merge(std::mem::take(&mut members.diagnostics));
        Ok((collector, members, diagnostics))
    }
}

/// Reads the outer object, from index `inside`, up to its event array.
fn find_events(input: &mut Input, inside: usize) -> Result<Option<(Members, usize)>, Failure> {
    let mut wanted_bytes = FIRST_LOOK_BYTES;
    loop {
        let head = input.peek(wanted_bytes)?;
        let mut members = Members::default();
        match members.scan(head, inside, 0) {
            MembersEnd::Events(start) => return Ok(Some((members, start))),
            _ if members.get("ph").is_known() && members.get("pid").is_known() => {
                return Err(Failure::new(
                    "it is a fragment of a trace: it has events, but not the opening that comes before them",
                    "A profiler that dumps twice writes the opening only once; append this file to the first dump",
                ));
            }
            MembersEnd::TooDeep(index) => return Err(too_deep(index as u64)),
            _ if head.len() == wanted_bytes && wanted_bytes < MAX_METADATA_BYTES => wanted_bytes *= 4,
            MembersEnd::Closed => return Ok(None),
            _ if !members.get("schemaVersion").is_known() => return Ok(None),
            _ if head.len() == wanted_bytes => return Err(too_long("the metadata", 0, MAX_METADATA_BYTES)),
            _ => return Err(Failure::corrupt("it ends before its first event")),
        }
    }
}

fn survey(input: &mut Input, events_start: usize) -> Result<Survey, Failure> {
    let mut wanted_bytes = FIRST_LOOK_BYTES;
    loop {
        let bytes = &input.peek(events_start + wanted_bytes)?[events_start..];
        let run = Run { bytes, position: events_start as u64, is_last: bytes.len() < wanted_bytes };
        let mut survey = Survey::default();
        // Counting events, not bytes, keeps white space from changing what is seen.
        let end = run.scan(&mut Stencils::default(), &mut Diagnostics::default(), |event| {
            if survey.timed_event_count < SURVEYED_EVENTS {
                survey.note(event);
            }
        })?;
        let has_seen_all = run.is_last || matches!(end, RunEnd::Closed(_));
        if has_seen_all || survey.timed_event_count >= SURVEYED_EVENTS || wanted_bytes >= MAX_EVENT_BYTES {
            return Ok(survey);
        }
        wanted_bytes *= 4;
    }
}
