//! Inputs that are damaged, or are no trace at all.

use kernscope_fixtures::TrainingRun;

use crate::support::*;

#[test]
fn refusals_name_the_file_and_the_cause() {
    let mut bad_checksum = gzip(trace(&[kernel("k", 1, 1)]).as_bytes());
    let checksum_at = bad_checksum.len() - 8;
    bad_checksum[checksum_at] ^= 1;
    let sandbox = Sandbox::new();
    for (content, cause) in [
        (&b""[..], "is empty"),
        (br#"{"lr": 0.1}"#, "no trace events"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not of a known trace format"),
        (b"PK\x03\x04rest", "unzip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (br#"{"schemaVersion": 1, "deviceProp"#, "before its first event"),
        (b"SQLite format 3\0", "cut short"),
        (&bad_checksum, "does not decompress"),
    ] {
        sandbox.write("input.json", content);
        sandbox.run("summary input.json --format json").refused(&["input.json", cause]);
    }
    sandbox.run("summary absent.json").refused(&["absent.json", "no such file"]);
    sandbox.write("folder/notes.txt", "no trace here");
    sandbox.run("summary folder").refused(&["no trace could be read", "notes.txt"]);
}

#[test]
fn a_cut_stream_keeps_its_whole_events_unless_strict() {
    let generated = TrainingRun::default().generate();
    let compressed = gzip(generated.json.as_bytes());
    let sandbox = Sandbox::new();
    sandbox.write("t.gz", &compressed[..compressed.len() / 2]);
    let summary = sandbox.json("summary t.gz");
    assert!((1..generated.truth.kernel_count).contains(&summary["kernels"]["count"].as_i64().unwrap()));
    assert!(warning_codes(&summary).contains(&"truncated"));
    sandbox.run("summary t.gz --strict").refused(&["cut short", "--strict"]);
}

#[test]
fn sums_that_would_overflow_are_refused() {
    let copy = with_args(gpu("gpu_memcpy", "Memcpy", 1, 1), serde_json::json!({"bytes": i64::MAX}));
    Sandbox::with_trace(&[copy.clone(), copy]).run("summary t.json").refused(&["add up to more"]);
}

#[test]
fn a_decompression_bomb_is_refused() {
    let padding = zstd::encode_all(&vec![b' '; 32 << 20][..], 1).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("t.zst", [zstd::encode_all(&b"SQLite format 3\0"[..], 1).unwrap(), padding.repeat(64)].concat());
    sandbox.run("summary t.zst").refused(&["decompression limit"]);
}
