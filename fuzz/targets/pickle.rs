//! PyTorch's memory snapshots.
#![no_main]

/// The protocol and an unused string, so that the input is taken for a snapshot however it begins.
const OPENING: &[u8] = b"\x80\x04\x8c\x0ddevice_traces";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kernscope_fuzz::read(&[OPENING, bytes].concat(), &Default::default());
});
