//! The protocol buffers of TensorFlow and JAX.
#![no_main]

/// An empty plane, so that the input is taken for this format however it begins.
const FIRST_PLANE: &[u8] = b"\x0a\x0b\x12\x09/host:CPU";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kernscope_fuzz::read(&[FIRST_PLANE, bytes].concat(), &Default::default());
});
