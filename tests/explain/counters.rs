//! FP32 utilization from counters, and FLOP/s from shapes.

use serde_json::json;

use crate::support::*;

const METRIC_RUN: &str = "\
==1== Profiling result:
==1== Metric result:
\"Device\",\"Kernel\",\"Invocations\",\"Metric Name\",\"Metric Description\",\"Min\",\"Max\",\"Avg\"
\"TITAN Xp (0)\",\"void gemm<float, int=64, bool=1>(float*)\",1,\"single_precision_fu_utilization\",\"FP32\",\"High (8)\",\"High (8)\",\"High (8)\"
\"TITAN Xp (0)\",\"relu(float*)\",1,\"single_precision_fu_utilization\",\"FP32\",\"Low (2)\",\"Low (2)\",\"Low (2)\"
";

#[test]
fn a_metric_run_joins_a_timeline_across_name_dialects() {
    let sandbox = Sandbox::with_trace(&[
        kernel("void gemm<float, 64, true>(float*)", 100, 30),
        kernel("relu(float*)", 200, 10),
        kernel("unmeasured", 300, 40),
    ]);
    sandbox.write("metrics.csv", METRIC_RUN);
    let summary = sandbox.json("summary t.json metrics.csv");
    assert!((summary["fp32_utilization"].as_f64().unwrap() - 0.65).abs() < 1e-12);
    assert_eq!((&summary["fp32_source"], &summary["fp32_measured_share"]), (&json!("nvprof"), &json!(0.5)));
    assert_eq!(summary["kernels"], json!({"count": 3, "total_ns": 80_000}), "the metric run adds no time");
    assert!(warning_codes(&summary).contains(&"fp32_partial"));
    let low = sandbox.json("kernels t.json metrics.csv --low-utilization");
    assert_eq!(columns(&low["rows"], &["name", "fp32_utilization"]), json!([["relu(float*)", 0.2]]));
}

#[test]
fn without_counters_the_advice_says_how_to_get_them() {
    let sandbox = Sandbox::with_trace(&[kernel("gemm", 100, 30)]);
    assert_eq!(sandbox.json("summary t.json")["fp32_utilization"], json!(null));
    assert!(sandbox.run("kernels t.json --low-utilization").success().stdout.contains("--metrics"));
}

#[test]
fn flops_come_from_shapes_and_are_named_as_estimates() {
    let inputs = json!({"Input Dims": [[100, 200], [200, 500]], "Input type": ["float", "float"]});
    let product = with_args(host("cpu_op", "aten::mm", 10, 20), inputs);
    let sandbox = Sandbox::with_trace(&[product, launch(15, 1), launched_kernel("sgemm", 100, 10, 1)]);
    let figures = ["estimated_flops", "estimated_tflops", "estimated_share_of_peak"];
    let rows = |flags: &str| columns(&sandbox.json(&format!("kernels t.json --by shape{flags}"))["rows"], &figures);
    assert_eq!(rows(""), json!([[2e7, 2.0, null]]));
    assert_eq!(rows(" --peak-tflops 8"), json!([[2e7, 2.0, 0.25]]));
}
