//! The writing side: a file's first bytes, and the frames that follow.

use crate::event::Event;
use crate::field::Field;

/// The first bytes of every file. The high bit and the line feed expose a transfer as text.
pub const MAGIC: [u8; 8] = *b"\x89KSCOPE\n";
pub(crate) const VERSION: u32 = 1;
pub(crate) const PREAMBLE_BYTES: usize = 12;

/// Starts each frame, so that a reader can find the next one after damage.
pub(crate) const FRAME_MARK: [u8; 4] = *b"\xffKSF";
/// The mark, the payload's length and its CRC-32.
pub(crate) const FRAME_HEADER_BYTES: usize = 12;
/// A longer payload is taken for damage. Writers stay far below it.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// What a file starts with: [`MAGIC`] and the format version.
pub fn preamble() -> [u8; PREAMBLE_BYTES] {
    let mut bytes = [0; PREAMBLE_BYTES];
    bytes[..8].copy_from_slice(&MAGIC);
    bytes[8..].copy_from_slice(&VERSION.to_le_bytes());
    bytes
}

/// Events that are written together, and are later read whole or not at all.
#[derive(Debug)]
pub struct Frame {
    bytes: Vec<u8>,
}

impl Default for Frame {
    fn default() -> Self {
        Self::new()
    }
}

impl Frame {
    /// A frame without events.
    pub fn new() -> Self {
        Self { bytes: vec![0; FRAME_HEADER_BYTES] }
    }

    /// Adds an event as its tag, the length of its fields, and the fields.
    // Inlined all the way down, the match on the event disappears from the collector's hot paths.
    #[inline(always)]
    pub fn push(&mut self, event: &Event) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0, 0]);
        self.bytes[start] = event.write_fields(&mut self.bytes);
        let length = self.bytes.len() - start - 2;
        if length < 0x80 {
            self.bytes[start + 1] = length as u8;
        } else {
            self.widen_length(start + 1, length);
        }
    }

    #[cold]
    fn widen_length(&mut self, position: usize, length: usize) {
        let mut encoded = Vec::new();
        (length as u64).write(&mut encoded);
        self.bytes.splice(position..=position, encoded);
    }

    /// Forgets the events and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.truncate(FRAME_HEADER_BYTES);
    }

    /// Size of the events so far.
    #[inline]
    pub fn payload_bytes(&self) -> usize {
        self.bytes.len() - FRAME_HEADER_BYTES
    }

    /// The bytes to append to the file.
    pub fn seal(&mut self) -> &[u8] {
        let (header, payload) = self.bytes.split_at_mut(FRAME_HEADER_BYTES);
        header[..4].copy_from_slice(&FRAME_MARK);
        header[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[8..].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        &self.bytes
    }
}
