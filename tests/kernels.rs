//! The `kernels` command.

use serde_json::json;

use crate::support::*;

fn three_kernels() -> Sandbox {
    let add = |start, duration| kernel("void at::native::elementwise_kernel<Add>(int)", start, duration);
    Sandbox::with_trace(&[
        add(100, 1),
        add(110, 2),
        add(120, 3),
        add(130, 14),
        kernel("void at::native::elementwise_kernel<Mul>(int)", 200, 30),
        kernel("ampere_sgemm_64x64", 300, 50),
    ])
}

#[test]
fn statistics_match_a_calculation_by_hand() {
    let row = &three_kernels().json("kernels t.json --match add")["rows"][0];
    let figures = ["count", "total_ns", "share", "mean_ns", "median_ns", "min_ns", "max_ns"];
    assert_eq!(columns(&json!([row]), &figures), json!([[4, 20_000, 0.2, 5000.0, 2500.0, 1000, 14_000]]));
    assert!((row["p95_ns"].as_f64().unwrap() - (3000.0 + 0.85 * 11_000.0)).abs() < 1e-6);
}

#[test]
fn rows_can_be_grouped_sorted_and_cut() {
    let sandbox = three_kernels();
    let rows =
        |arguments: &str| columns(&sandbox.json(&format!("kernels t.json {arguments}"))["rows"], &["name", "count"]);
    assert_eq!(rows("--by family"), json!([["at::native::elementwise_kernel", 5], ["ampere_sgemm_64x64", 1]]));
    assert_eq!(rows("--by class --sort max"), json!([["GEMM", 1], ["elementwise", 5]]));
    assert_eq!(rows("--sort count --top 1"), json!([["void at::native::elementwise_kernel<Add>(int)", 4]]));
}

#[test]
fn a_time_range_counts_what_starts_in_it_and_clips_busy_time() {
    let summary = three_kernels().json("summary t.json --from 20us --to 0.12ms");
    assert_eq!(summary["kernels"], json!({"count": 3, "total_ns": 47_000}));
    assert_eq!(columns(&summary["devices"], &["window_ns", "kernel_busy_ns"]), json!([[100_000, 37_000]]));
    assert_eq!(three_kernels().run("kernels t.json --from 20").code, Some(2), "a time needs its unit");
}

#[test]
fn operators_own_kernels_through_the_launch_and_orphans_are_kept() {
    let sandbox = Sandbox::with_trace(&[
        host("cpu_op", "aten::linear", 10, 30),
        host("cpu_op", "aten::addmm", 12, 10),
        launch(15, 1),
        host("cpu_op", "replay", 50, 10),
        with_args(host("cuda_runtime", "cudaGraphLaunch", 52, 4), json!({"correlation": 2})),
        launch(70, 3),
        launched_kernel("gemm", 100, 40, 1),
        launched_kernel("node_a", 140, 20, 2),
        launched_kernel("node_b", 160, 10, 2),
        launched_kernel("bare", 170, 20, 3),
        launched_kernel("orphan", 190, 10, 99),
    ]);
    assert_eq!(
        columns(&sandbox.json("kernels t.json --by op")["rows"], &["name", "count", "total_ns"]),
        json!([
            ["aten::addmm", 1, 40_000],
            ["replay", 2, 30_000],
            ["(no operator)", 1, 20_000],
            ["(no launch record)", 1, 10_000]
        ])
    );
}

#[test]
fn an_external_id_that_only_repeats_the_correlation_is_not_believed() {
    let sandbox = Sandbox::with_trace(&[
        with_args(host("cpu_op", "unrelated", 5, 50), json!({"External id": 1})),
        with_args(host("cpu_op", "caller", 10, 10), json!({"External id": 2})),
        launch(12, 1),
        with_args(launched_kernel("k", 30, 5, 1), json!({"External id": 1})),
    ]);
    assert_eq!(sandbox.json("kernels t.json --by op")["rows"][0]["name"], "caller");
}

#[test]
fn the_range_around_backward_owns_the_autograd_threads_work() {
    let on_thread = |thread: i64, mut event: serde_json::Value| {
        event["tid"] = json!(thread);
        event
    };
    let sandbox = Sandbox::with_trace(&[
        host("user_annotation", "backward", 10, 50),
        on_thread(2, host("cpu_op", "MmBackward0", 20, 10)),
        on_thread(2, launch(22, 1)),
        on_thread(3, launch(24, 2)),
        launched_kernel("gradient", 30, 20, 1),
        launched_kernel("prefetch", 50, 10, 2),
    ]);
    let rows = &sandbox.json("kernels t.json --by range")["rows"];
    assert_eq!(columns(rows, &["name", "total_ns"]), json!([["backward", 20_000], ["(no range)", 10_000]]));
}
