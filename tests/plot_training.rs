//! The figures of a training run hold the values of the commands that print them.

use kernscope_fixtures::TrainingRun;
use serde_json::{Value, json};

use crate::support::*;

fn with_ranks(run: TrainingRun) -> Sandbox {
    let sandbox = Sandbox::new();
    for (rank, trace) in run.generate_ranks().iter().enumerate() {
        sandbox.write(&format!("run/{rank}.json"), &trace.json);
    }
    sandbox
}

/// These fields of the marks of one series.
fn series(data: &Value, name: &str, fields: &[&str]) -> Value {
    columns(&data.as_array().unwrap().iter().filter(|row| row["series"] == name).cloned().collect(), fields)
}

#[test]
fn steps_are_drawn_with_the_steady_ones_marked() {
    let sandbox = with_ranks(TrainingRun { steps: 7, warm_up_steps: 2, ..TrainingRun::default() });
    let (data, table) = (sandbox.plotted("steps run"), sandbox.json("steps run"));
    assert_eq!(series(&data, "step time", &["step", "time_ns"]), columns(&table["rows"], &["step", "duration_ns"]));
    assert_eq!(series(&data, "steady", &["step", "step_end"]), json!([[1.5, 6.5]]));
    assert_eq!(
        series(&sandbox.plotted("steps run --steps 3..4"), "chosen", &["step", "step_end"]),
        json!([[2.5, 4.5]])
    );
}

#[test]
fn the_budget_is_that_of_each_step_or_of_each_gpu() {
    let sandbox = with_ranks(TrainingRun { steps: 4, ranks: 2, ..TrainingRun::default() });
    for (input, rows) in [("run/0.json", "steps"), ("run", "devices"), ("run/0.json --steps 2", "devices")] {
        let (data, table) = (sandbox.plotted(&format!("budget {input}")), sandbox.json(&format!("idle {input}")));
        assert_eq!(series(&data, "compute", &["time_ns"]), columns(&table[rows], &["compute_ns"]), "{input}");
        let sum = |list: &Value, field: &str| {
            list.as_array().unwrap().iter().map(|row| row[field].as_i64().unwrap()).sum::<i64>()
        };
        assert_eq!(sum(&data, "time_ns"), sum(&table[rows], "window_ns"), "{input}");
    }
}

#[test]
fn memory_stacks_up_to_its_peak_and_falls_between_steps() {
    let run = TrainingRun { steps: 3, ..TrainingRun::default() };
    let (truth, data) = (run.generate().truth, with_ranks(run).plotted("memory run"));
    let mut totals = std::collections::BTreeMap::<i64, i64>::new();
    for row in data.as_array().unwrap() {
        let (name, bytes) = (row["series"].as_str().unwrap(), row["memory_bytes"].as_i64().unwrap());
        if name.starts_with("peak") {
            assert_eq!(bytes, truth.peak_bytes);
        } else if name != "reserved" {
            *totals.entry(row["time_since_the_first_gpu_activity_ns"].as_i64().unwrap()).or_default() += bytes;
        }
    }
    assert_eq!(totals.values().max(), Some(&truth.peak_bytes));
    let at_rest = totals.values().filter(|&&bytes| bytes == 2 * truth.weight_bytes);
    assert!(at_rest.count() >= 2, "only weights and momentum are left after each step: {totals:?}");
}

#[test]
fn the_roofline_has_a_mark_for_each_shape_under_the_given_roof() {
    let sandbox = with_ranks(TrainingRun { steps: 2, ..TrainingRun::default() });
    let data = sandbox.plotted("roofline run --peak-tflops 10 --peak-bandwidth 500");
    let table = sandbox.json("kernels run --by shape");
    let products =
        table["rows"].as_array().unwrap().iter().filter(|row| row["operator"] == "aten::mm").cloned().collect();
    assert_eq!(
        series(&data, "GEMM", &["estimated_tflop_per_s", "share"]),
        columns(&products, &["estimated_tflops", "share"])
    );
    assert_eq!(
        series(&data, "roof at 500 GB/s", &["arithmetic_intensity_flop_byte", "estimated_tflop_per_s"])[1],
        json!([20, 10])
    );
}

#[test]
fn ranks_equal_their_table_and_keep_the_straggler_among_many() {
    let sandbox = with_ranks(TrainingRun { steps: 3, ranks: 10, straggler: Some((5, 1.5)), ..TrainingRun::default() });
    let drawn = series(&sandbox.plotted("ranks run"), "compute", &["name", "time_ns"]);
    let straggler = json!(["rank 5", sandbox.json("ranks run")["ranks"][5]["compute_ns"]]);
    assert!(drawn.as_array().unwrap().contains(&straggler), "{drawn}");
    assert!([">straggler<", "most busy of 10 ranks"].iter().all(|text| sandbox.read("figure.svg").contains(text)));
}

#[test]
fn accuracy_is_drawn_against_the_logs_time() {
    let sandbox = Sandbox::new();
    sandbox.write("t.log", "t=10,top1=0.25\nt=20,top1=0.5\n");
    let data =
        sandbox.plotted(r"accuracy t.log --target-accuracy 0.4 --log-pattern t=(?<elapsed>\d+),top1=(?<accuracy>.+)");
    assert_eq!(
        series(&data, "accuracy", &["training_time_ns", "accuracy"]),
        json!([[1e10 as i64, 0.25], [2e10 as i64, 0.5]])
    );
    assert!(sandbox.read("figure.svg").contains("reached the target after 20.00 s"));
}

#[test]
fn a_recording_has_a_strip_for_its_cpus() {
    let (sandbox, recording) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/recording-v1"));
    for file in std::fs::read_dir(recording).unwrap().map(Result::unwrap) {
        sandbox.write(&format!("run/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
    }
    let (data, cpu) = (sandbox.plotted("utilization run --bins 4"), sandbox.json("cpu run"));
    let mean = data.as_array().unwrap().last().unwrap();
    assert!(mean["panel"].as_str().unwrap().starts_with("CPU") && mean["series"] == "mean", "{mean}");
    assert!((mean["utilization"].as_f64().unwrap() - cpu["cpu"]["utilization"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn a_figure_whose_facts_are_missing_says_how_to_get_them() {
    let sandbox = Sandbox::with_trace(&[kernel("k", 100, 5)]);
    let advice =
        [("steps", "--step-marker"), ("memory", "profile_memory"), ("roofline", "record_shapes"), ("accuracy", "log")];
    advice.iter().for_each(|(kind, phrase)| sandbox.run(&format!("plot {kind} t.json")).refused(&[phrase]));
}
