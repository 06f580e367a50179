//! Cuts the input into chunks that very probably begin with an event.

use std::io::{self, Read};

use super::event::Run;
use super::recover::follows_an_object;

/// A reusable buffer that holds one piece of the input.
#[derive(Default)]
pub(super) struct Chunk {
    /// Only grows, so that its bytes are zeroed once.
    buffer: Vec<u8>,
    len: usize,
    position: u64,
    is_last: bool,
}

impl Chunk {
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.buffer[..self.len], position: self.position, is_last: self.is_last }
    }
}

pub(super) struct Chunker<R> {
    input: R,
    chunk_bytes: usize,
    /// What was read beyond the previous cut.
    leftover: Vec<u8>,
    position: u64,
    next_number: u64,
    finished: bool,
}

impl<R: Read> Chunker<R> {
    /// `position` is the offset of the input's next byte.
    pub fn new(input: R, position: u64, chunk_bytes: usize) -> Self {
        Self { input, chunk_bytes, leftover: Vec::new(), position, next_number: 0, finished: false }
    }

    /// Fills `chunk`, and returns its place in the sequence with the outcome of reading it.
    pub fn next(&mut self, chunk: &mut Chunk) -> Option<(u64, io::Result<()>)> {
        if self.finished {
            return None;
        }
        let outcome = self.fill(chunk);
        self.finished = chunk.is_last || outcome.is_err();
        self.next_number += 1;
        Some((self.next_number - 1, outcome))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> io::Result<()> {
        let mut len = self.leftover.len();
        let wanted = len + self.chunk_bytes;
        if chunk.buffer.len() < wanted {
            chunk.buffer.resize(wanted, 0);
        }
        chunk.buffer[..len].copy_from_slice(&self.leftover);
        while len < wanted {
            match self.input.read(&mut chunk.buffer[len..wanted]) {
                Ok(0) => break,
                Ok(more) => len += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let bytes = &chunk.buffer[..len];
        chunk.is_last = len < wanted;
        chunk.len = if chunk.is_last { len } else { likely_last_event(bytes).unwrap_or(len) };
        chunk.position = self.position;
        self.position += chunk.len as u64;
        self.leftover.clear();
        self.leftover.extend_from_slice(&bytes[chunk.len..]);
        Ok(())
    }
}

/// A guess: `},{` also occurs inside strings and arguments. The stream verifies every cut.
fn likely_last_event(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'{', bytes).find(|&brace| follows_an_object(bytes, brace))
}
