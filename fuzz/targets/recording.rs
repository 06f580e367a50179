//! The files of `kernscope record`.
#![no_main]

use kernscope_recording::preamble;

const FRAME_MARK: &[u8] = b"\xffKSF";
const FRAME_HEADER_BYTES: usize = 12;

/// A file without its preamble and the headers of its frames.
fn payloads(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut events) = (file.get(preamble().len()..).unwrap_or_default(), Vec::new());
    while let [first, after @ ..] = rest {
        if rest.starts_with(FRAME_MARK) {
            rest = rest.get(FRAME_HEADER_BYTES..).unwrap_or_default();
        } else {
            events.push(*first);
            rest = after;
        }
    }
    events
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kernscope_fuzz::read(bytes, &Default::default());
    // No mutation gets past a checksum, so the events are given again in one sound frame.
    let events = payloads(bytes);
    let (length, checksum) = ((events.len() as u32).to_le_bytes(), crc32fast::hash(&events).to_le_bytes());
    kernscope_fuzz::read(&[&preamble()[..], FRAME_MARK, &length, &checksum, &events].concat(), &Default::default());
});
