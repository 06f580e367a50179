//! The `steps` command.

use kernscope_fixtures::TrainingRun;
use serde_json::json;

use super::generate;
use crate::support::*;

/// Three steps, each with one kernel that outlasts its range, and a stub.
fn queued_steps() -> Sandbox {
    let step =
        |number: i64, start, duration| host("user_annotation", &format!("ProfilerStep#{number}"), start, duration);
    Sandbox::with_trace(&[
        step(5, 100, 100),
        launch(110, 1),
        launched_kernel("work", 150, 250, 1),
        step(6, 200, 100),
        launch(210, 2),
        launched_kernel("work", 400, 100, 2),
        step(7, 300, 100),
        launch(310, 3),
        launched_kernel("work", 520, 80, 3),
        step(8, 400, 1),
    ])
}

#[test]
fn a_step_lasts_from_one_completion_to_the_next() {
    let steps = queued_steps().json("steps t.json");
    assert_eq!(
        columns(&steps["rows"], &["step", "state", "duration_ns", "kernel_total_ns"]),
        json!([
            [5, "warm_up", 300_000, 250_000],
            [6, "steady", 100_000, 100_000],
            [7, "steady", 100_000, 80_000],
            [8, "stub", 0, 0]
        ])
    );
    assert_eq!(warning_codes(&steps), ["stub_step"]);
}

#[test]
fn throughput_is_samples_over_the_time_of_the_chosen_steps() {
    let sandbox = queued_steps();
    let rate = |flags: &str| sandbox.json(&format!("steps t.json --batch-size 10{flags}"))["throughput"].clone();
    assert_eq!(rate("")["samples_per_s"], 100_000.0);
    assert_eq!(rate(" --steps all")["samples_per_s"], 60_000.0);
    assert_eq!(rate(" --steps 5..6 --unit tokens")["samples_per_s"], 50_000.0);
    assert_eq!(rate(" --unit tokens")["unit"], "tokens");
    assert_eq!(sandbox.json("steps t.json")["throughput"]["samples_per_s"], json!(null));
    sandbox.run("steps t.json --steps 20..30").refused(&["5..7"]);
}

#[test]
fn chosen_steps_are_the_window_of_other_commands() {
    let sandbox = queued_steps();
    assert_eq!(sandbox.json("kernels t.json --steps 7")["kernels"], json!({"count": 1, "total_ns": 80_000}));
    assert_eq!(sandbox.json("summary t.json --steps 6..7")["gpu_utilization"], 0.9);
}

#[test]
fn captures_of_one_worker_are_pooled_by_their_steps() {
    let sandbox = Sandbox::new();
    for (name, start, steps, length) in [("a.json", 1000, 2, 1000), ("b.json", 900_000, 18, 2000)] {
        let step = |index| host("user_annotation", &format!("ProfilerStep#{index}"), start + index * length, length);
        sandbox.write(name, trace(&(0..steps).map(step).collect::<Vec<_>>()));
    }
    let throughput = &sandbox.json("steps a.json b.json")["throughput"];
    assert!((throughput["steps_per_s"].as_f64().unwrap() - 20.0 / 0.038).abs() < 1e-9);
    assert_eq!(throughput["steps_per_s_interval"], json!(null), "the two differ too much");
}

#[test]
fn a_marker_that_covers_part_of_a_step_is_warned_of() {
    let (sandbox, _) = generate(&TrainingRun { steps: 4, ..TrainingRun::default() });
    assert_eq!(warning_codes(&sandbox.json("steps run --step-marker Optimizer.step")), ["work_between_steps"]);
    assert_eq!(warning_codes(&sandbox.json("steps run")), [""; 0]);
}

#[test]
fn a_steps_kernels_are_those_of_the_chosen_gpu() {
    let other = with_args(launched_kernel("b", 120, 30, 2), json!({"device": 1}));
    let events = [
        host("user_annotation", "ProfilerStep#0", 100, 90),
        launch(101, 1),
        launch(105, 2),
        launched_kernel("a", 110, 9, 1),
        other,
    ];
    assert_eq!(Sandbox::with_trace(&events).json("steps t.json --device 1")["rows"][0]["kernel_total_ns"], 30_000);
}

#[test]
fn any_range_can_mark_the_steps() {
    let round = |index: i64| {
        let start = 100 + 100 * index;
        [
            host("cpu_op", "my_round", start, 100),
            launch(start + 1, index + 1),
            launched_kernel("k", start + 5, 9, index + 1),
        ]
    };
    let sandbox = Sandbox::with_trace(&[0, 1, 2].map(round).concat());
    assert_eq!(sandbox.json("steps t.json")["rows"], json!([]), "one kernel alone is no sequence");
    assert_eq!(sandbox.json("steps t.json --step-marker ^my_")["throughput"]["steps_per_s"], 10_000.0);
    assert_eq!(warning_codes(&sandbox.json("steps t.json --step-marker absent")), ["no_step_marker"]);
}

#[test]
fn phases_add_up_and_the_batch_size_is_estimated_from_shapes() {
    let steps = generate(&TrainingRun { batch_size: 48, ..TrainingRun::default() }).0.json("steps run");
    assert_eq!(columns(&json!([steps["throughput"]]), &["batch_size", "samples_source"]), json!([[48.0, "shapes"]]));
    for row in steps["rows"].as_array().unwrap() {
        let parts = |phases: &str| {
            ["forward_ns", "backward_ns", "optimizer_ns", "other_ns"].map(|part| row[phases][part].as_i64().unwrap())
        };
        assert_eq!(parts("kernel_phases").iter().sum::<i64>(), row["kernel_total_ns"]);
        assert_eq!(parts("host_phases").iter().sum::<i64>(), row["host_ns"]);
        assert!(matches!(parts("kernel_phases"), [(1..), (1..), (1..), 0]), "{row}");
    }
}

#[test]
fn a_planted_warm_up_is_found_and_a_later_stall_stays_in() {
    for seed in 0..24 {
        let warm_up_steps = seed as usize % 4;
        let run =
            TrainingRun { seed, steps: 14, warm_up_steps, stall: Some((9, 80_000_000)), ..TrainingRun::default() };
        let steps = generate(&run).0.json("steps run");
        let used = columns(&steps["steady"], &["first_step", "last_step"]);
        assert_eq!(used, json!([[warm_up_steps, 13]]), "seed {seed}");
        let reason = steps["steady"][0]["reason"].as_str().unwrap();
        assert_eq!(reason.contains("autotuning"), warm_up_steps > 0, "{reason}");
    }
}

#[test]
fn steps_are_inferred_without_markers() {
    for seed in 0..12 {
        let run = TrainingRun { seed, steps: 4 + seed as usize, ..TrainingRun::default() };
        let marked = generate(&run).0.json("summary run");
        let inferred = generate(&TrainingRun { marks_steps: false, ..run }).0.json("summary run");
        assert_eq!(inferred["steps"]["inferred"], true);
        assert_eq!(inferred["steps"]["count"], marked["steps"]["count"], "seed {seed}");
        let [marked, inferred] = [marked, inferred].map(|run| run["throughput"]["steps_per_s"].as_f64().unwrap());
        assert!((inferred / marked - 1.0).abs() < 0.01, "seed {seed}: {inferred} for {marked}");
    }
}

#[test]
fn neither_layers_nor_alternating_steps_change_the_inferred_count() {
    let count = |step: fn(usize) -> String| {
        let names: String = (0..8).map(step).collect();
        let kernels: Vec<_> = names.chars().zip(1..).map(|(name, at)| kernel(&name.to_string(), 10 * at, 5)).collect();
        Sandbox::with_trace(&kernels).json("summary t.json")["steps"]["count"].take()
    };
    assert_eq!(count(|_| format!("E{}LO", "abcd".repeat(12))), 8);
    assert_eq!(count(|step| format!("abcdefghijklmnopqrstu{}", ["WX", "YZ"][step % 2])), 8);
}

#[test]
fn kernels_that_do_not_repeat_make_no_steps() {
    let mut random = fastrand::Rng::with_seed(4);
    let kernels: Vec<_> = (1..400).map(|index| kernel(&format!("k{}", random.u8(0..40)), index * 10, 5)).collect();
    let summary = Sandbox::with_trace(&kernels).json("summary t.json");
    assert_eq!((&summary["steps"]["count"], &summary["throughput"]["steps_per_s"]), (&json!(0), &json!(null)));
}

#[test]
fn the_interval_covers_the_true_throughput_19_times_in_20() {
    let throughput = |seed, steps, step_noise| {
        generate(&TrainingRun { seed, steps, step_noise, ..TrainingRun::default() }).0.json("steps run")["throughput"]
            .take()
    };
    // The noise has a mean of zero, so a long run without it gives the true rate.
    let true_per_s = throughput(0, 100, 0.0)["steps_per_s"].as_f64().unwrap();
    let covers = |&seed: &u64| {
        let interval = &throughput(seed, 7, 0.08)["steps_per_s_interval"];
        (interval[0].as_f64().unwrap()..interval[1].as_f64().unwrap()).contains(&true_per_s)
    };
    let covered = (1..=200).filter(covers).count();
    assert!((180..=198).contains(&covered), "{covered} of 200");
}

#[test]
fn a_log_gives_throughput_and_the_time_to_an_accuracy() {
    let sandbox = Sandbox::new();
    sandbox.write("train.log", "t=10 speed=100 acc=0.5\nt=20 speed=100 acc=0.8\nt=30 speed=100 acc=0.9\n");
    let pattern = r"t=(?<elapsed>\d+).speed=(?<throughput>\d+).acc=(?<accuracy>[\d.]+)";
    let steps = sandbox.json(&format!("steps train.log --log-pattern {pattern} --target-accuracy 0.75"));
    assert_eq!(steps["throughput"]["samples_per_s"], 100.0);
    let series = steps["logs"][0]["series"].as_array().unwrap();
    let reached: Vec<_> = series.iter().filter_map(|series| series["reached_target"]["time_ns"].as_i64()).collect();
    assert_eq!(reached, [20_000_000_000]);
}
