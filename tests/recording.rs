//! Reading recordings, on any system.
//!
//! `fixtures/recording-v1` must open for ever, so it is never made again. The collector wrote it,
//! with the test shim as its GPU: its kernels' times are made up.

use serde_json::json;

use crate::support::{Sandbox, columns, gzip, warning_codes};

const PROCESS: &[u8] = include_bytes!("../fixtures/recording-v1/process-node-2.ksr");
const LAUNCHER: &[u8] = include_bytes!("../fixtures/recording-v1/samples.ksr");

fn with_process(bytes: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("run/samples.ksr", LAUNCHER);
    sandbox.write("run/process-node-2.ksr", bytes);
    sandbox
}

#[test]
fn version_1_opens_and_survives_conversion() {
    let sandbox = with_process(&gzip(PROCESS));
    sandbox.run("convert run -o store").success();
    for input in ["run", "store"] {
        let summary = sandbox.json(&format!("summary {input} --strict"));
        let sources = json!([["kernscope", "timeline", 3], ["kernscope", "auxiliary", null]]);
        assert_eq!(columns(&summary["sources"], &["format", "kind", "rank"]), sources);
        let kernels =
            json!([["void axpy<float>(float, float const*, float*)", 4, 400_000_000], ["node", 8, 80_000_000]]);
        assert_eq!(columns(&summary["top_kernels"], &["name", "count", "total_ns"]), kernels);
        assert_eq!(summary["copies"], json!({"count": 8, "total_ns": 12_000_000, "bytes": 4_016_384}));
        assert_eq!(summary["memsets"], json!({"count": 4, "total_ns": 2000}));
        assert_eq!(columns(&summary["devices"], &["name", "kernel_busy_ns"]), json!([["Shim GPU A", 480_000_000]]));
        assert_eq!((&summary["cpu"]["cores"], &summary["cpu"]["is_gpu_window"]), (&json!(2), &json!(true)));
        assert_eq!(warning_codes(&summary), ["dropped_records"]);
    }
    let by_range = sandbox.json("kernels run --by range");
    assert_eq!(columns(&by_range["rows"], &["name", "count"]), json!([["forward", 12]]));
}

#[test]
fn a_cut_or_damaged_file_keeps_its_sound_frames_and_warns() {
    let mut flipped = PROCESS.to_vec();
    flipped[PROCESS.len() * 2 / 3] ^= 0x10;
    for (bytes, code) in [(&PROCESS[..PROCESS.len() * 2 / 3], "truncated"), (&flipped, "damaged_frames")] {
        let sandbox = with_process(bytes);
        let summary = sandbox.json("summary run");
        assert!((1..12).contains(&summary["kernels"]["count"].as_i64().unwrap()), "{summary}");
        assert!(warning_codes(&summary).contains(&code), "{summary}");
        sandbox.run("summary run --strict").refused(&["process-node-2.ksr"]);
    }
}

#[test]
fn a_later_version_is_refused_with_advice() {
    let mut later = PROCESS.to_vec();
    later[8] = 2;
    with_process(&later).run("summary run").refused(&["format version 2", "Upgrade kernscope"]);
}
