//! Finds the end of a damaged event, so that it costs no other.

use memchr::{memchr, memchr_iter, memmem};

use super::event::{Event, Layout, Scanned};
use super::scan::{Scanner, Stop, is_space};

pub(super) enum Recovery {
    /// The next event, or the array's closing bracket, is at this index.
    ResumeAt(usize),
    OutOfBytes,
    /// The damage covers more than one event, so what was lost cannot be counted.
    Ambiguous,
    /// Likewise, as a crash or a bad copy left a hole of zero bytes at this index.
    Zeroed(usize),
}

/// Keys that an event has at most once. `name` is not one: `args` may hold another.
const SINGLE_KEYS: [&[u8]; 5] = [b"\"ph\"", b"\"cat\"", b"\"ts\"", b"\"pid\"", b"\"tid\""];

/// Looks past the event that begins at `start` and does not scan.
pub(super) fn recover(bytes: &[u8], start: usize, is_last: bool) -> Recovery {
    let next = match next_event(bytes, start, is_last) {
        Ok(Some(next)) => Some(next),
        Ok(None) if is_last => array_end(bytes, start),
        _ => None,
    };
    let Some(next) = next else { return Recovery::OutOfBytes };
    let damaged = &bytes[start..next];
    if let Some(hole) = memchr(0, damaged) {
        return Recovery::Zeroed(start + hole);
    }
    if SINGLE_KEYS.iter().any(|key| key_count(damaged, key) > 1) {
        return Recovery::Ambiguous;
    }
    Recovery::ResumeAt(next)
}

/// How often `quoted_key` occurs with a colon after it.
pub(super) fn key_count(bytes: &[u8], quoted_key: &[u8]) -> usize {
    let has_colon = |at: &usize| Scanner::new(bytes, at + quoted_key.len()).peek() == Ok(b':');
    memmem::find_iter(bytes, quoted_key).filter(has_colon).count()
}

/// The last byte before `end` that is not white space, with its index.
pub(super) fn byte_before(bytes: &[u8], end: usize) -> Option<(usize, u8)> {
    bytes[..end].iter().copied().enumerate().rfind(|&(_, byte)| !is_space(byte))
}

/// Whether `},` comes just before the brace at `brace`, as it does between two events.
pub(super) fn follows_an_object(bytes: &[u8], brace: usize) -> bool {
    matches!(byte_before(bytes, brace), Some((comma, b',')) if matches!(byte_before(bytes, comma), Some((_, b'}'))))
}

fn next_event(bytes: &[u8], start: usize, is_last: bool) -> Result<Option<usize>, Stop> {
    let rest = &bytes[start..];
    for brace in memchr_iter(b'{', rest).filter(|&brace| matches!(byte_before(rest, brace), Some((_, b',')))) {
        match begins_event(rest, brace) {
            Ok(true) => return Ok(Some(start + brace)),
            Err(Stop::OutOfBytes) if !is_last => return Err(Stop::OutOfBytes),
            _ => {}
        }
    }
    Ok(None)
}

/// The next event may be damaged as well, so a telling first key in the right place is enough.
fn begins_event(bytes: &[u8], brace: usize) -> Result<bool, Stop> {
    let first_key = Scanner::new(bytes, brace + 1).key()?.raw();
    let is_event_key = matches!(first_key, b"ph" | b"cat" | b"name" | b"pid" | b"tid" | b"ts" | b"dur" | b"args");
    if is_event_key && follows_an_object(bytes, brace) {
        return Ok(true);
    }
    let (bytes, mut layout) = (&bytes[brace..], Layout::default());
    let scanned = layout.scan(&mut Scanner::new(bytes, 0))?;
    Ok(scanned == Scanned::Event && Event { position: 0, stencil: None, bytes, layout: &layout }.ph().is_known())
}

fn array_end(bytes: &[u8], start: usize) -> Option<usize> {
    let rest = &bytes[start..];
    let bracket = memchr_iter(b']', rest).find(|&bracket| matches!(byte_before(rest, bracket), Some((_, b'}'))))?;
    Some(start + bracket)
}
