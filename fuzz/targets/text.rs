//! Printed tables and logs.
#![no_main]

use std::sync::LazyLock;

use kernscope_ingest::ReadOptions;

static OPTIONS: LazyLock<ReadOptions> = LazyLock::new(|| {
    let pattern = r"it (?<step>\S+) (?<throughput>\S+)/s (?<seconds>\S+)s(?: at (?<elapsed>\S+))?(?: (?<loss>\S+))?";
    let mut options = ReadOptions::default();
    options.log_patterns.push(pattern.parse().expect("a constant"));
    options
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kernscope_fuzz::read(bytes, &OPTIONS);
});
