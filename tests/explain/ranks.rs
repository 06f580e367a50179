//! The `ranks` command.

use kernscope_fixtures::TrainingRun;
use serde_json::json;

use super::generate;
use crate::support::*;

#[test]
fn overlap_and_bus_bandwidth_match_a_calculation_by_hand() {
    let arguments = json!({"Collective name": "allreduce", "dtype": "Float", "In msg nelems": 25_000, "Group size": 4});
    let all_reduce = with_args(kernel("ncclDevKernel_Generic", 130, 40), arguments);
    let ranks = Sandbox::with_trace(&[kernel("gemm", 100, 40), all_reduce]).json("ranks t.json");
    let figures = columns(&ranks["ranks"], &["communication_ns", "exposed_communication_ns", "overlap", "waited_ns"]);
    assert_eq!(figures, json!([[40_000, 30_000, 0.25, null]]));
    assert_eq!(columns(&ranks["collectives"], &["bytes", "bus_bytes_per_s"]), json!([[100_000, 3.75e9]]));
}

#[test]
fn one_classifier_knows_the_libraries_and_takes_more_patterns() {
    let names =
        ["rccl_main_kernel", "dpsk::ep::dispatch", "nvshmemi_barrier", "vllm::cross_device_reduce_1stage", "my_swap"];
    let kernels: Vec<_> = names.iter().zip(1..).map(|(name, index)| kernel(name, 100 * index, 10)).collect();
    let sandbox = Sandbox::with_trace(&kernels);
    assert_eq!(sandbox.json("ranks t.json")["ranks"][0]["communication_ns"], 40_000);
    assert_eq!(sandbox.json("ranks t.json --communication swap")["ranks"][0]["communication_ns"], 50_000);
}

#[test]
fn a_planted_straggler_and_clock_skew_are_recovered() {
    for seed in 0..16 {
        let (late, clock_skew_ns) = (seed as usize % 4, 7_000_001 * (seed as i64 - 8));
        let straggler = Some((late, 1.5));
        let (sandbox, truths) =
            generate(&TrainingRun { seed, steps: 5, ranks: 4, straggler, clock_skew_ns, ..TrainingRun::default() });
        let expected = (0..4).map(|rank| json!([rank == late, clock_skew_ns * rank as i64, truths[rank].rank_wait_ns]));
        let found = columns(&sandbox.json("ranks run")["ranks"], &["straggler", "clock_offset_ns", "waited_ns"]);
        assert_eq!(found, expected.collect::<serde_json::Value>(), "seed {seed}");
    }
}

#[test]
fn equal_ranks_have_no_straggler() {
    for seed in 0..16 {
        let run = TrainingRun { seed, steps: 8, ranks: 2 + seed as usize % 3, ..TrainingRun::default() };
        let ranks = generate(&run).0.json("ranks run");
        assert!(ranks["ranks"].as_array().unwrap().iter().all(|rank| rank["straggler"] == false), "seed {seed}");
    }
}

#[test]
fn each_capture_of_a_rank_meets_only_the_same_capture_of_the_others() {
    let sandbox = Sandbox::new();
    // In the second capture rank 1 comes late, and its file is named first.
    for (name, rank, start, wait) in [("a", 0, 1000, 0), ("b", 0, 9000, 300), ("c", 1, 9000, 0), ("d", 1, 1000, 0)] {
        let events = [kernel("gemm", start, 500 - wait), kernel("ncclKernel", start + 500 - wait, 100 + wait)];
        let trace = json!({"schemaVersion": 1, "distributedInfo": {"rank": rank}, "traceEvents": events});
        sandbox.write(&format!("run/{name}.json"), trace.to_string());
    }
    let found = columns(&sandbox.json("ranks run")["ranks"], &["capture", "clock_offset_ns", "waited_ns", "straggler"]);
    assert_eq!(found, json!([[0, 0, 0, false], [1, 0, 300_000, false], [1, 0, 0, true], [0, 0, 0, false]]));
}
