//! Parses the event array on all threads, with the result that one thread would give.
//!
//! Each worker takes the next chunk, parses it as if it began with an event, and hands it in.
//! Chunks are merged in order. The assumption held if the chunk before ended between two events.
//! If not, the work is thrown away and the chunk is parsed again together with the unfinished
//! event. At most three chunks per thread are in memory.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::chunks::{Chunk, Chunker};
use super::collector::Collector;
use super::faults::{MAX_EVENT_BYTES, MAX_METADATA_BYTES, too_long};
use super::run::{Run, RunEnd};
use super::stencils::Stencils;
use crate::tables::diagnostics::Diagnostics;
use crate::tables::error::Failure;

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

type Speculated<C> = Result<Parsed<C>, Failure>;

fn parse<C: Collector>(run: Run<'_>, stencils: &mut Stencils) -> Speculated<C> {
    let (mut collector, mut diagnostics) = (C::default(), Diagnostics::default());
    let end = run.scan(stencils, &mut diagnostics, |event| collector.event(event))?;
    Ok(Parsed { collector, diagnostics, end })
}

#[derive(Default)]
struct Merger<C> {
    streamed: Streamed<C>,
    /// An unfinished event is tried again once it has doubled, which keeps the time linear.
    retry_at_bytes: usize,
}

impl<C: Collector> Merger<C> {
    fn merge(&mut self, run: Run<'_>, speculated: Speculated<C>) -> Result<(), Failure> {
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
            self.accept(joined, parse(joined, &mut Stencils::default())?);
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

type HandedIn<C> = (Chunk, std::io::Result<Box<Speculated<C>>>);

struct Queue<C> {
    /// Absent while a worker merges. The others hand in their chunks meanwhile, and go on.
    merger: Option<Box<Merger<C>>>,
    next_number: u64,
    /// Chunks that have yet to be merged. A failure to read ends the input.
    waiting: BTreeMap<u64, HandedIn<C>>,
    spare_chunks: Vec<Chunk>,
    failure: Option<Failure>,
    /// Set on failure or panic, so that no worker waits for a chunk that will not come.
    stopped: bool,
}

struct Pipeline<'a, C> {
    chunker: &'a dyn Chunker,
    queue: Mutex<Queue<C>>,
    chunk_freed: Condvar,
}

impl<C> Pipeline<'_, C> {
    fn queue(&self) -> MutexGuard<'_, Queue<C>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C: Collector> Pipeline<'_, C> {
    /// Waiting cannot deadlock the pool: whoever holds an earlier chunk is running, and calls
    /// nothing that could start another task on its stack.
    fn work(&self) {
        let _release_others = StopOnPanic(self);
        let (mut chunk, mut stencils) = (Chunk::default(), Stencils::default());
        loop {
            let Some((number, outcome)) = self.chunker.next(&mut chunk) else { return };
            let speculated = outcome.map(|()| Box::new(parse(self.chunker.run(&chunk), &mut stencils)));
            let mut queue = self.queue();
            queue.waiting.insert(number, (chunk, speculated));
            let must_wait = |queue: &mut Queue<C>| queue.spare_chunks.is_empty() && !queue.stopped;
            let queue = self.chunk_freed.wait_while(self.merge_waiting(queue), must_wait);
            let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
            match queue.spare_chunks.pop() {
                Some(spare) if !queue.stopped => chunk = spare,
                _ => return,
            }
        }
    }

    /// Merges every chunk whose turn has come, unless another worker is doing that.
    fn merge_waiting<'q>(&'q self, mut queue: MutexGuard<'q, Queue<C>>) -> MutexGuard<'q, Queue<C>> {
        let Some(mut merger) = queue.merger.take() else { return queue };
        while !queue.stopped
            && let number = queue.next_number
            && let Some((chunk, outcome)) = queue.waiting.remove(&number)
        {
            drop(queue);
            let merged =
                outcome.map_err(Failure::from).and_then(|parsed| merger.merge(self.chunker.run(&chunk), *parsed));
            self.chunker.release(&chunk);
            queue = self.queue();
            queue.stopped |= merged.is_err();
            (queue.next_number, queue.failure) = (number + 1, merged.err());
            queue.spare_chunks.push(chunk);
            self.chunk_freed.notify_all();
        }
        queue.merger = Some(merger);
        queue
    }
}

struct StopOnPanic<'a, C>(&'a Pipeline<'a, C>);

impl<C> Drop for StopOnPanic<'_, C> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.queue().stopped = true;
            self.0.chunk_freed.notify_all();
        }
    }
}

/// Reads all chunks, the first of which begins just inside the event array.
pub(super) fn stream<C: Collector>(chunker: &dyn Chunker) -> Result<Streamed<C>, Failure> {
    let queue = Queue {
        merger: Some(Box::<Merger<C>>::default()),
        next_number: 0,
        waiting: BTreeMap::new(),
        spare_chunks: (0..2 * rayon::current_num_threads()).map(|_| Chunk::default()).collect(),
        failure: None,
        stopped: false,
    };
    let pipeline = Pipeline { chunker, queue: Mutex::new(queue), chunk_freed: Condvar::new() };
    rayon::in_place_scope(|scope| {
        for _ in 1..rayon::current_num_threads() {
            scope.spawn(|_| pipeline.work());
        }
        pipeline.work();
    });
    let Queue { merger, failure, .. } = pipeline.queue.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or_else(|| Ok(merger.expect("each worker gives it back").streamed), Err)
}
