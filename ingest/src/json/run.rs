//! The loop that reads a run of consecutive events.

use super::event::{Event, Layout, Scanned};
use super::faults::{DAMAGED_EVENTS, REPAIRED_VALUES, interleaved, too_deep, zeroed};
use super::recover::{Recovery, recover};
use super::scan::{Scanner, Stop};
use super::stencils::{Search, Stencils};
use crate::tables::diagnostics::Diagnostics;
use crate::tables::error::Failure;

/// How a run of events ended. Indices are into the bytes that were scanned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RunEnd {
    /// The bytes ran out. Those from this index on are the beginning of an event.
    Open(usize),
    /// The array's closing bracket lies just before this index.
    Closed(usize),
}

/// Bytes that begin between two events.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub bytes: &'a [u8],
    /// The offset of the first byte in the input.
    pub position: u64,
    /// Whether the input ends with these bytes.
    pub is_last: bool,
}

impl Run<'_> {
    /// Calls `visit` with each whole event. No decision rests on where the bytes end, unless the
    /// input ends there too; that is what makes results independent of the chunking.
    pub fn scan(
        self,
        stencils: &mut Stencils,
        diagnostics: &mut Diagnostics,
        mut visit: impl FnMut(&Event<'_>),
    ) -> Result<RunEnd, Failure> {
        stencils.drop_if_stale();
        let (mut scanner, mut layout) = (Scanner::new(self.bytes, 0), Layout::default());
        loop {
            match scanner.peek() {
                Err(_) => return Ok(RunEnd::Open(self.bytes.len())),
                Ok(b']') => return Ok(RunEnd::Closed(scanner.at + 1)),
                Ok(b',') => {
                    scanner.at += 1;
                    continue;
                }
                Ok(_) => {}
            }
            let (start, free_slot) = self.visit_repeats(scanner.at, stencils, &mut visit);
            let (bytes, position) = (&self.bytes[start..], self.position + start as u64);
            let mut own = Scanner::new(bytes, 0);
            let scanned = layout.scan(&mut own);
            scanner.at = start + own.at;
            // A brace after a bare quote in a name looks like the event's end; what follows tells.
            let scanned = scanned.and_then(|scanned| match scanner.peek() {
                Ok(b',' | b']' | b'{') => Ok(scanned),
                Ok(0) | Err(_) if self.is_last => Ok(scanned),
                Ok(0) => Err(Stop::OutOfBytes),
                Ok(_) => Err(Stop::Syntax),
                Err(stop) => Err(stop),
            });
            match scanned {
                Ok(Scanned::Event) => {
                    diagnostics.count_many(&REPAIRED_VALUES, own.repairs, Some(position));
                    visit(&Event { position, stencil: None, bytes, layout: &layout });
                    scanner.at += usize::from(scanner.peek() == Ok(b','));
                    if let (Some(slot), 0, Ok(b'{')) = (free_slot, own.repairs, scanner.peek()) {
                        stencils.add(slot, &self.bytes[start..=scanner.at], &layout);
                    }
                }
                Ok(Scanned::Empty) => {}
                Ok(Scanned::Spliced) => return Err(interleaved(position)),
                Err(Stop::TooDeep) => return Err(too_deep(position)),
                Err(Stop::OutOfBytes) => return Ok(RunEnd::Open(start)),
                Err(Stop::Syntax) => match recover(self.bytes, start, self.is_last) {
                    Recovery::ResumeAt(next) => {
                        diagnostics.count(&DAMAGED_EVENTS, Some(position));
                        scanner.at = next;
                    }
                    Recovery::OutOfBytes => return Ok(RunEnd::Open(start)),
                    Recovery::Zeroed(hole) => return Err(zeroed(self.position + hole as u64)),
                    Recovery::Ambiguous => return Err(interleaved(position)),
                },
            }
        }
    }

    /// Visits the events from `start` on that a stencil fits. Returns where the next one begins, and the slot for its own.
    #[inline(never)]
    fn visit_repeats(
        self,
        mut start: usize,
        stencils: &Stencils,
        visit: &mut impl FnMut(&Event<'_>),
    ) -> (usize, Option<usize>) {
        loop {
            let (bytes, position) = (&self.bytes[start..], self.position + start as u64);
            let number = match stencils.search(bytes) {
                Search::Fits(number) => number,
                Search::Free(slot) => return (start, Some(slot)),
                Search::GaveUp => return (start, None),
            };
            let stencil = stencils.get(number);
            visit(&Event { position, stencil: Some(number), bytes, layout: &stencil.layout });
            start += stencil.stride_bytes();
        }
    }
}
