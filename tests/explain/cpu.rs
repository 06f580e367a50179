//! The `cpu` command. Sampled load is tested with `record`.

use serde_json::json;

use crate::support::*;

#[test]
fn self_time_leaves_out_what_an_operator_called() {
    let sandbox = Sandbox::with_trace(&[
        host("cpu_op", "aten::linear", 100, 50),
        host("cpu_op", "aten::addmm", 110, 32),
        launch(120, 1),
        host("cpu_op", "aten::linear", 200, 5),
    ]);
    let cpu = sandbox.json("cpu t.json");
    let figures = ["name", "count", "self_ns", "total_ns"];
    let operators = json!([["aten::addmm", 1, 30_000, 32_000], ["aten::linear", 2, 23_000, 55_000]]);
    assert_eq!(columns(&cpu["operators"], &figures), operators);
    assert_eq!(columns(&cpu["calls"], &figures), json!([["cudaLaunchKernel", 1, 2000, 2000]]));
}

#[test]
fn time_in_ranges_is_not_taken_for_cpu_utilization() {
    let sandbox = Sandbox::with_trace(&[host("cpu_op", "aten::linear", 100, 50)]);
    assert_eq!(sandbox.json("cpu t.json")["cpu"], json!(null));
    assert!(sandbox.run("cpu t.json").success().stdout.contains("kernscope record"));
}
