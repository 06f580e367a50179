//! `summary` and `copies` of PyTorch traces.

use kernscope_fixtures::TrainingRun;
use serde_json::json;

use crate::support::*;

#[test]
fn busy_time_is_a_union_and_totals_are_sums() {
    let summary = Sandbox::with_trace(&[
        kernel("gemm", 100, 40),
        kernel("ncclDevKernel_AllReduce", 120, 30),
        with_args(gpu("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 145, 15), json!({"bytes": 300})),
        gpu("gpu_memset", "Memset (Device)", 190, 10),
        gpu("gpu_user_annotation", "forward", 0, 900),
        gpu("cuda_sync", "Stream Sync", 0, 900),
        host("cpu_op", "aten::mm", 50, 200),
    ])
    .json("summary t.json");

    assert_eq!(summary["kernels"], json!({"count": 2, "total_ns": 70_000}));
    assert_eq!(summary["copies"], json!({"count": 1, "total_ns": 15_000, "bytes": 300}));
    assert_eq!(summary["memsets"], json!({"count": 1, "total_ns": 10_000}));
    assert_eq!(columns(&summary["sources"], &["window_ns", "capture_ns"]), json!([[100_000, 200_000]]));
    let figures = ["kernel_busy_ns", "busy_ns", "communication_ns", "exposed_communication_ns"];
    assert_eq!(columns(&summary["devices"], &figures), json!([[50_000, 70_000, 30_000, 10_000]]));
    assert_eq!(summary["gpu_utilization"], 0.5);
}

#[test]
fn utilization_is_the_mean_of_the_devices_that_ran_a_kernel() {
    let on = |device: i32, event| with_args(event, json!({"device": device}));
    let copy = gpu("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 100, 100);
    let sandbox = Sandbox::with_trace(&[kernel("a", 100, 100), on(1, kernel("a", 100, 50)), on(2, copy)]);
    assert_eq!(sandbox.json("summary t.json")["gpu_utilization"], 0.75);
    assert_eq!(sandbox.json("summary t.json --device 2")["gpu_utilization"], 0.0);
    sandbox.run("summary t.json --device 5").refused(&["device 5", "0, 1, 2"]);
}

#[test]
fn epoch_times_keep_every_nanosecond() {
    let sandbox = Sandbox::new();
    let event =
        |ts| format!(r#"{{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": {ts}, "dur": 0.003}}"#);
    sandbox.write("t.json", format!("[{}, {}]", event("1712000000000000.001"), event("1712000000000000.008")));
    assert_eq!(sandbox.json("summary t.json")["sources"][0]["window_ns"], 10);
}

#[test]
fn the_spellings_of_2021_are_read() {
    let sandbox = Sandbox::new();
    let events = json!([
        {"ph": "X", "cat": "Operator", "name": "aten::mm", "pid": 9, "tid": "25", "ts": 10, "dur": 9},
        {"ph": "X", "cat": "Runtime", "name": "cudaLaunchKernel", "pid": 9, "tid": 25, "ts": 12, "dur": 2, "args": {"correlation": 1}},
        {"ph": "X", "cat": "Kernel", "name": "k", "pid": 0, "tid": "stream 7", "ts": 20, "dur": 5, "args": {"correlation": 1}},
    ]);
    sandbox.write("t.json", events.to_string());
    assert_eq!(
        columns(&sandbox.json("kernels t.json --by op")["rows"], &["name", "total_ns"]),
        json!([["aten::mm", 5000]])
    );
}

#[test]
fn copies_are_grouped_and_rocm_sizes_come_from_the_call() {
    let copy = |name, start, args| with_args(gpu("gpu_memcpy", name, start, 10), args);
    let sandbox = Sandbox::with_trace(&[
        copy("Memcpy HtoD (Pageable -> Device)", 10, json!({"bytes": 1000})),
        copy("Memcpy HtoD (Pageable -> Device)", 20, json!({"bytes": 3000})),
        with_args(host("cuda_runtime", "hipMemcpyAsync", 25, 2), json!({"correlation": 4, "size": "500"})),
        copy("Memcpy HtoD (Host -> Device)", 30, json!({"correlation": 4})),
        copy("Memcpy DtoD (Device -> Device)", 40, json!({})),
    ]);
    let table = sandbox.json("copies t.json");
    assert_eq!(
        columns(&table["rows"], &["direction", "source_memory", "count", "bytes", "bytes_per_s"]),
        json!([["HtoD", "pageable", 2, 4000, 2e8], ["HtoD", "host", 1, 500, 5e7], ["DtoD", "device", 1, null, null]])
    );
    assert_eq!(table["copies"]["bytes"], json!(null));
}

#[test]
fn lost_and_unknown_events_are_left_out_and_reported() {
    let summary = Sandbox::with_trace(&[
        kernel("good", 100, 10),
        kernel("lost", 0, 0),
        kernel("backwards", 500, -20),
        host("cpu_op", "unfinished", 90, -1),
        host("npu_op", "other", 90, 5),
    ])
    .json("summary t.json");
    assert_eq!((&summary["kernels"]["count"], &summary["sources"][0]["window_ns"]), (&json!(1), &json!(10_000)));
    assert_eq!(warning_codes(&summary), ["lost_records", "unfinished_ranges", "unknown_events"]);
    assert!(summary["warnings"][0]["message"].as_str().unwrap().contains("2 cases"));
}

#[test]
fn no_gpu_work_is_a_success_that_says_so() {
    let sandbox = Sandbox::with_trace(&[host("cpu_op", "aten::mm", 10, 5)]);
    assert!(sandbox.run("summary t.json").success().stdout.contains("none recorded"));
    let summary = sandbox.json("summary t.json");
    assert_eq!((&summary["gpu_utilization"], warning_codes(&summary)), (&json!(null), vec![]));

    let summary = Sandbox::with_trace(&[launch(10, 1)]).json("summary t.json");
    assert_eq!((&summary["gpu_utilization"], warning_codes(&summary)), (&json!(null), vec!["missing_gpu_activity"]));
}

#[test]
fn doubtful_captures_warn() {
    let graph = with_args(host("cuda_runtime", "cudaGraphLaunch", 5, 2), json!({"correlation": 8}));
    for (events, code) in [
        (vec![host("cpu_op", "start-up", 1, 1000), kernel("k", 900, 50)], "small_window"),
        (vec![launch(900, 1), launched_kernel("k", 100, 900, 1)], "clock_mismatch"),
        (vec![graph, launch(10, 1), launched_kernel("k", 20, 90, 1)], "untraced_graphs"),
        (vec![launch(5, 2), launch(10, 1), launched_kernel("k", 20, 90, 1)], "launches_without_work"),
    ] {
        assert_eq!(warning_codes(&Sandbox::with_trace(&events).json("summary t.json")), [code]);
    }
}

#[test]
fn a_generated_run_gives_its_known_totals_on_any_number_of_threads() {
    let generated = TrainingRun { steps: 40, ..TrainingRun::default() }.generate();
    let sandbox = Sandbox::new();
    sandbox.write("t.json", &generated.json);
    let (summary, truth) = (sandbox.json("summary t.json --threads 1"), generated.truth);
    assert_eq!(summary["kernels"], json!({"count": truth.kernel_count, "total_ns": truth.kernel_total_ns}));
    assert_eq!(
        summary["copies"],
        json!({"count": truth.copy_count, "total_ns": truth.copy_total_ns, "bytes": truth.copy_bytes})
    );
    assert_eq!(
        summary["gpu_utilization"].as_f64().map(|share| (share * truth.window_ns as f64).round() as i64),
        Some(truth.kernel_total_ns)
    );
    assert_eq!(sandbox.json("summary t.json --threads 5"), summary);
}
