//! Tests that run the binary. They are one crate, because each crate has to link Polars.

mod bad_input;
mod inputs;
mod kernels;
mod nvprof;
mod output;
mod pytorch;
#[cfg(target_os = "linux")]
mod record;
mod recording;
mod support;
