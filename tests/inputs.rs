//! The ways in which traces arrive: compressed, piped, and in folders.

use serde_json::json;

use crate::support::*;

fn rank(rank: i64) -> String {
    json!({"traceEvents": [kernel("k", 100, 10 + rank)], "distributedInfo": {"rank": rank}, "schemaVersion": 1})
        .to_string()
}

#[test]
fn content_decides_whatever_the_name_compression_or_encoding() {
    let text = rank(0);
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (head, tail) = text.as_bytes().split_at(40);
    let sandbox = Sandbox::new();
    for bytes in [
        gzip(text.as_bytes()),
        [gzip(head), gzip(tail)].concat(),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
        format!("\u{feff}{text}").into_bytes(),
        utf16,
    ] {
        sandbox.write("misnamed.csv", &bytes);
        assert_eq!(sandbox.json("summary misnamed.csv")["kernels"]["total_ns"], 10_000);
        assert_eq!(sandbox.pipe("summary - --format json", &bytes).json()["kernels"]["total_ns"], 10_000);
    }
}

#[test]
fn a_folder_is_one_run_in_natural_order_without_its_bystanders() {
    let sandbox = Sandbox::new();
    sandbox.write("run/rank10.json", rank(10));
    sandbox.write("run/rank2.json", rank(2));
    sandbox.write("run/notes.txt", "learning rate 0.1");
    let summary = sandbox.json("summary run run/rank2.json");
    assert_eq!(columns(&summary["sources"], &["rank"]), json!([[2], [10]]));
    assert_eq!(summary["kernels"], json!({"count": 2, "total_ns": 32_000}));
    assert_eq!(columns(&summary["notes"], &["code"]), json!([["skipped_files"]]));
}

#[test]
fn a_capture_beside_its_compressed_copy_counts_once() {
    let sandbox = Sandbox::new();
    sandbox.write("run/a.json", rank(0));
    sandbox.write("run/a.json.gz", gzip(rank(0).as_bytes()));
    let summary = sandbox.json("summary run");
    assert_eq!((&summary["kernels"]["count"], warning_codes(&summary)), (&json!(1), vec!["duplicate_capture"]));
}

#[test]
fn a_broken_trace_in_a_folder_fails_unless_told_to_keep_going() {
    let sandbox = Sandbox::new();
    sandbox.write("run/rank0.json", rank(0));
    sandbox.write("run/rank1.json", rank(1).repeat(2));
    sandbox.run("summary run").refused(&["rank1.json"]);
    let summary = sandbox.json("summary run --keep-going");
    assert_eq!((&summary["kernels"]["count"], warning_codes(&summary)), (&json!(1), vec!["unreadable_input"]));
}

#[test]
fn a_summary_counts_once_and_says_which_flags_cannot_apply() {
    let sandbox = Sandbox::new();
    let summary =
        "Time (%),Total Time (ns),Instances,Avg (ns),Min (ns),Max (ns),Name\n100.0,900,3,300,200,400,gemm(float*)\n";
    sandbox.write("run/a_cuda_gpu_kern_sum.csv", summary);
    sandbox.write("run/a_cuda_gpu_kern_sum.csv.gz", gzip(summary.as_bytes()));
    sandbox.write("run/b_cuda_gpu_kern_sum.csv", summary.replace("400", "401"));
    let kernels = sandbox.json("kernels run");
    assert_eq!((&kernels["kernels"]["count"], warning_codes(&kernels)), (&json!(6), vec!["duplicate_capture"]));
    let narrowed = sandbox.json("kernels run/b_cuda_gpu_kern_sum.csv --device 5 --steps 3..4");
    assert_eq!(warning_codes(&narrowed), ["device_ignored", "window_ignored"]);
}
