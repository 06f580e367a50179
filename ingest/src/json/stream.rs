//! Parses the event array on all threads, with the result that one thread would give.
//!
//! Each worker takes the next chunk, parses it as if it began with an event, and waits for its
//! turn to merge. The assumption held if the chunk before it ended between two events. If not,
//! the work is thrown away and the chunk is parsed again together with the unfinished event. At
//! most one chunk per thread is in memory.

use std::io::Read;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::chunks::{Chunk, Chunker};
use super::event::{Run, RunEnd};
use super::{Collector, MAX_EVENT_BYTES, MAX_METADATA_BYTES, too_long};
use crate::diagnostics::Diagnostics;
use crate::error::Failure;

/// What the event array held, and what came after it.
#[derive(Default)]
pub(super) struct Streamed<C> {
    pub collector: C,
    pub diagnostics: Diagnostics,
    /// Whether the array has its closing bracket.
    pub is_closed: bool,
    /// What follows that bracket or, without one, the last whole event.
    pub rest: Vec<u8>,
    pub rest_position: u64,
}

struct Parsed<C> {
    collector: C,
    diagnostics: Diagnostics,
    end: RunEnd,
}

fn parse<C: Collector>(run: Run<'_>) -> Result<Parsed<C>, Failure> {
    let (mut collector, mut diagnostics) = (C::default(), Diagnostics::default());
    let end = run.scan(&mut diagnostics, |event| collector.event(event))?;
    Ok(Parsed { collector, diagnostics, end })
}

#[derive(Default)]
struct Merger<C> {
    streamed: Streamed<C>,
    next_number: u64,
    /// An unfinished event is tried again once it has doubled, which keeps the time linear.
    retry_at_bytes: usize,
    failure: Option<Failure>,
    /// Set on failure or panic, so that no worker waits for a turn that will not come.
    stopped: bool,
}

impl<C: Collector> Merger<C> {
    fn merge(&mut self, run: Run<'_>, speculated: Result<Parsed<C>, Failure>) -> Result<(), Failure> {
        let Streamed { is_closed, rest, rest_position, .. } = &mut self.streamed;
        if !*is_closed && rest.is_empty() {
            self.accept(run, speculated?);
            return Ok(());
        }
        rest.extend_from_slice(run.bytes);
        if *is_closed {
            let fits = rest.len() <= MAX_METADATA_BYTES;
            return if fits { Ok(()) } else { Err(too_long("the metadata", *rest_position, MAX_METADATA_BYTES)) };
        }
        if run.is_last || rest.len() >= self.retry_at_bytes.min(MAX_EVENT_BYTES) {
            let bytes = std::mem::take(rest);
            let joined = Run { bytes: &bytes, position: *rest_position, is_last: run.is_last };
            self.accept(joined, parse(joined)?);
            if !self.streamed.is_closed && self.streamed.rest.len() > MAX_EVENT_BYTES {
                return Err(too_long("the event", self.streamed.rest_position, MAX_EVENT_BYTES));
            }
        }
        Ok(())
    }

    fn accept(&mut self, run: Run<'_>, parsed: Parsed<C>) {
        let (RunEnd::Open(rest_start) | RunEnd::Closed(rest_start)) = parsed.end;
        let streamed = &mut self.streamed;
        streamed.collector.append(parsed.collector);
        streamed.diagnostics.merge(parsed.diagnostics);
        streamed.is_closed = matches!(parsed.end, RunEnd::Closed(_));
        streamed.rest = run.bytes[rest_start..].to_vec();
        streamed.rest_position = run.position + rest_start as u64;
        self.retry_at_bytes = 2 * streamed.rest.len();
    }
}

struct Pipeline<R, C> {
    chunker: Mutex<Chunker<R>>,
    merger: Mutex<Merger<C>>,
    turn_changed: Condvar,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<R: Read, C: Collector> Pipeline<R, C> {
    /// Waiting cannot deadlock the pool: whoever holds an earlier chunk is running, and calls
    /// nothing that could start another task on its stack.
    fn work(&self) {
        let _release_others = StopOnPanic(self);
        let mut chunk = Chunk::default();
        loop {
            let Some((number, outcome)) = lock(&self.chunker).next(&mut chunk) else { return };
            let speculated = outcome.map(|()| parse(chunk.run()));
            let waiting = |merger: &mut Merger<C>| merger.next_number != number && !merger.stopped;
            let mut merger =
                self.turn_changed.wait_while(lock(&self.merger), waiting).unwrap_or_else(PoisonError::into_inner);
            if merger.stopped {
                return;
            }
            merger.failure =
                speculated.map_err(Failure::from).and_then(|parsed| merger.merge(chunk.run(), parsed)).err();
            merger.stopped = merger.failure.is_some();
            merger.next_number += 1;
            self.turn_changed.notify_all();
            if merger.stopped {
                return;
            }
        }
    }
}

struct StopOnPanic<'a, R, C>(&'a Pipeline<R, C>);

impl<R, C> Drop for StopOnPanic<'_, R, C> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.0.merger).stopped = true;
            self.0.turn_changed.notify_all();
        }
    }
}

/// Reads `input`, which begins just inside the event array at byte `position`, to its end.
pub(super) fn stream<C: Collector>(
    input: impl Read + Send,
    position: u64,
    chunk_bytes: usize,
) -> Result<Streamed<C>, Failure> {
    let pipeline = Pipeline {
        chunker: Mutex::new(Chunker::new(input, position, chunk_bytes)),
        merger: Mutex::default(),
        turn_changed: Condvar::new(),
    };
    rayon::in_place_scope(|scope| {
        for _ in 1..rayon::current_num_threads() {
            scope.spawn(|_| pipeline.work());
        }
        pipeline.work();
    });
    let merger: Merger<C> = pipeline.merger.into_inner().unwrap_or_else(PoisonError::into_inner);
    merger.failure.map_or(Ok(merger.streamed), Err)
}
