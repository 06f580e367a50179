//! Recognises an event that differs from an earlier one only in its digits.
//!
//! A training loop repeats its operators and kernels, so nearly every event is such a one. Its values then lie where
//! the earlier one's did, and comparing the two is many times quicker than parsing. The result is the same either way.
//!
//! A table suggests a stencil for a hash of the event. If that one does not fit, the table suggests another for
//! the first byte that differs, and so on. An event that no stencil fits is parsed, and becomes the next stencil.

use wide::bytemuck::cast;
use wide::i8x16;

#[cfg(target_arch = "x86_64")]
use super::blocks::Avx2;
use super::blocks::{ANY_DIGIT, BLOCK_BYTES, Block, Blocks, Portable, each};
use super::event::Layout;

/// Shorter events are always parsed.
const LEAST_STENCIL_BYTES: usize = 64;
const MAX_HASHED_BYTES: usize = 2048;
const SLOT_BITS: u32 = 15;
/// These bound the memory and the work that a file without repeats can cause.
const MAX_STENCILS: usize = 8192;
const MAX_STENCIL_BYTES: usize = 16 << 10;
const MAX_TOTAL_BYTES: usize = 4 << 20;
const MAX_SUGGESTIONS: usize = 24;
/// A full set is dropped when it has missed so many events, as the file has then moved on to others.
const MISSES_TO_START_OVER: usize = 8 * MAX_STENCILS;

pub(super) struct Stencil {
    /// An event and what follows it, up to and including the next one's brace. Digits that may vary are [`ANY_DIGIT`].
    text: Box<[u8]>,
    pub layout: Layout,
}

impl Stencil {
    /// How far it is to the next event.
    #[inline(always)]
    pub fn stride_bytes(&self) -> usize {
        self.text.len() - 1
    }

    /// The index of the first of `bytes` that does not fit. Both have the same length, of a block at least.
    #[inline(always)]
    fn first_misfit(&self, blocks: impl Blocks, bytes: &[u8]) -> Option<usize> {
        let whole_blocks = self.text.as_chunks().0.iter().zip(bytes.as_chunks().0);
        for (index, (stencil, block)) in whole_blocks.enumerate() {
            if let misfits @ 1.. = blocks.misfits(stencil, block) {
                return Some(index * BLOCK_BYTES + misfits.trailing_zeros() as usize);
            }
        }
        let misfits = blocks.misfits(self.text.last_chunk()?, bytes.last_chunk()?);
        (misfits != 0).then(|| bytes.len() - BLOCK_BYTES + misfits.trailing_zeros() as usize)
    }
}

/// The outcome of looking for an event's stencil.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Search {
    Fits(usize),
    /// None fits, and this slot of the table is free for a new one.
    Free(usize),
    GaveUp,
}

/// The stencils that one thread has made.
pub(super) struct Stencils {
    stencils: Vec<Stencil>,
    /// Numbers of stencils, by a hash. A collision only costs one more suggestion.
    slots: Box<[u16; 1 << SLOT_BITS]>,
    total_bytes: usize,
    misses_while_full: usize,
    #[cfg(target_arch = "x86_64")]
    avx2: Option<Avx2>,
}

impl Default for Stencils {
    fn default() -> Self {
        Self {
            stencils: Vec::new(),
            slots: Box::new([u16::MAX; _]),
            total_bytes: 0,
            misses_while_full: 0,
            #[cfg(target_arch = "x86_64")]
            avx2: Avx2::detect(),
        }
    }
}

#[inline(always)]
fn slot_of(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

/// A hash of the text up to the first `}`, or of nearly all of it, that is blind to which digits it has.
#[inline(always)]
fn first_slot(blocks: impl Blocks, bytes: &[u8]) -> Option<usize> {
    let mix = |sum: i8x16, text: &[u8; LEAST_STENCIL_BYTES]| {
        let [a, b, c, d] = cast::<_, [i8x16; 4]>(*text).map(|part| part.max(each(b'9')));
        (sum + a + b) ^ (c - d)
    };
    let (mut sum, mut brace) = (each(0), 0);
    for halves in bytes.as_chunks::<LEAST_STENCIL_BYTES>().0.as_chunks::<2>().0.iter().take(MAX_HASHED_BYTES / 128) {
        let four: [Block; 4] = cast(*halves);
        let braces =
            four.iter().rev().fold(0, |later, block| later << BLOCK_BYTES | u128::from(blocks.closing_braces(block)));
        brace += braces.trailing_zeros() as usize;
        if braces != 0 {
            break;
        }
        sum = halves.iter().fold(sum, mix);
    }
    sum = mix(mix(sum, bytes.get(..brace.max(LEAST_STENCIL_BYTES))?.last_chunk()?), bytes.first_chunk()?);
    let [low, high]: [u64; 2] = cast(sum);
    Some(slot_of(low.wrapping_add(high.rotate_left(29)).wrapping_add(brace as u64)))
}

impl Stencils {
    #[inline(always)]
    pub fn get(&self, number: usize) -> &Stencil {
        &self.stencils[number]
    }

    /// Looks for the stencil of the event with which `bytes` begin.
    #[inline(always)]
    pub fn search(&self, bytes: &[u8]) -> Search {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.avx2 {
            // SAFETY: `avx2` proves the features that the function is compiled for.
            return unsafe { self.search_with_avx2(avx2, bytes) };
        }
        self.search_with(Portable, bytes)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1")]
    fn search_with_avx2(&self, avx2: Avx2, bytes: &[u8]) -> Search {
        avx2.prefetch_after(bytes);
        self.search_with(avx2, bytes)
    }

    #[inline(always)]
    fn search_with(&self, blocks: impl Blocks, bytes: &[u8]) -> Search {
        let Some(mut slot) = first_slot(blocks, bytes) else { return Search::GaveUp };
        for _ in 0..MAX_SUGGESTIONS {
            let number = usize::from(self.slots[slot]);
            let Some(stencil) = self.stencils.get(number) else { return Search::Free(slot) };
            let Some(bytes) = bytes.get(..stencil.text.len()) else { break };
            let Some(at) = stencil.first_misfit(blocks, bytes) else { return Search::Fits(number) };
            // A longer number leads to one stencil, whatever its digit here.
            let is_any_digit = bytes[at].is_ascii_digit() & !stencil.text[at].is_ascii_digit();
            slot = slot_of(
                (number << 32 | at << 8 | usize::from(if is_any_digit { ANY_DIGIT } else { bytes[at] })) as u64,
            );
        }
        Search::GaveUp
    }

    /// `text` is an event that needed no repair, up to and including the next one's brace.
    pub fn add(&mut self, slot: usize, text: &[u8], layout: &Layout) {
        if self.stencils.len() == MAX_STENCILS || self.total_bytes > MAX_TOTAL_BYTES {
            self.misses_while_full += 1;
        } else if (LEAST_STENCIL_BYTES..=MAX_STENCIL_BYTES).contains(&text.len()) && !layout.repeats_a_member {
            let mut stencil: Box<[u8]> =
                text.iter().map(|&byte| if byte.is_ascii_digit() { ANY_DIGIT } else { byte }).collect();
            layout.identifying_spans().for_each(|span| stencil[span.clone()].copy_from_slice(&text[span]));
            self.slots[slot] = self.stencils.len() as u16;
            self.total_bytes += text.len();
            self.stencils.push(Stencil { text: stencil, layout: layout.clone() });
        }
    }

    /// This gives their numbers a new meaning, so it must not happen while a collector takes events.
    pub fn drop_if_stale(&mut self) {
        if self.misses_while_full > MISSES_TO_START_OVER {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::event::{Event, Scanned};
    use super::super::scan::Scanner;
    use super::*;

    const EVENTS: [&str; 5] = [
        r#"{"ph": "X", "name": "conv1", "pid": 12, "ts": 1.5, "args": {"dims 1": [1, [20, 3]], "b": "x\u0041"}}"#,
        r#"{"ph": "X", "name": "b\n", "tid": "7", "ts": -2e3, "args": {"a key that is longer than a block": 3}}"#,
        r#"{"ph": "f", "name":"", "cat": "ac2g", "bp": "e", "args": {}, "tts": 1234567, "id": 7777777777 }"#,
        r#"{"ph": "X", "name": "the same member twice, with one value", "ts": 11111, "ts": 11111}"#,
        r#"{"ph": "X", "name": "arguments that are no object", "args": 123456, "ts": 1, "dur": 0.25}"#,
    ];

    fn identity(bytes: &[u8], layout: &Layout) -> String {
        let event = Event { position: 0, stencil: None, bytes, layout };
        let keys = Vec::from_iter(event.args().map(|(key, _)| key));
        format!("{:?}", ([event.ph(), event.cat(), event.name(), event.pid(), event.tid()], keys))
    }

    #[test]
    fn a_stencil_that_fits_gives_what_parsing_gives_whatever_is_changed() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut changed = |event: &str| {
            let mut bytes = event.as_bytes().to_vec();
            for _ in 0..random.u8(..4) {
                let (at, byte) = (random.usize(..bytes.len()), *random.choice(b" \"\\,:{}[]1X\0\xff").unwrap());
                match bytes[at] {
                    b'0'..=b'9' if random.bool() => bytes[at] = random.u8(b'0'..=b'9'),
                    _ => drop(bytes.splice(at..at + random.usize(..2), random.bool().then_some(byte))),
                }
            }
            [bytes, b",{".to_vec(), vec![b' '; 8]].concat()
        };
        let (mut stencils, mut identities, mut fitted) = (Stencils::default(), Vec::new(), 0);
        for index in 0..40_000 {
            let bytes = changed(EVENTS[index % EVENTS.len()]);
            let (mut layout, mut scanner) = (Layout::default(), Scanner::new(&bytes, 0));
            let is_sound = layout.scan(&mut scanner) == Ok(Scanned::Event) && scanner.repairs == 0;
            let search = stencils.search(&bytes);
            assert_eq!(search, stencils.search_with(Portable, &bytes));
            if let Search::Fits(number) = search {
                let stencil = stencils.get(number);
                assert!(is_sound && stencil.layout == layout && stencil.stride_bytes() == scanner.at + 1);
                assert_eq!(identities[number], identity(&bytes, &layout));
                fitted += 1;
            } else if let (Search::Free(slot), true) = (search, is_sound && bytes[scanner.at..].starts_with(b",{")) {
                stencils.add(slot, &bytes[..scanner.at + 2], &layout);
                identities.resize(stencils.stencils.len(), identity(&bytes, &layout));
            }
        }
        assert!(fitted > 10_000, "{fitted}");
    }
}
