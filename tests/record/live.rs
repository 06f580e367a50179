//! `record --live`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use kernscope_cupti_testing::fake_nvml_folder;
use regex::Regex;

use super::*;

/// Trains until it is interrupted or its input closes, with GPU 1 half busy and copies at 8 GB/s.
const TRAINING: &str = r#"
        import nvtx, select
        interrupts = []
        signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
        start_cuda()
        t, step = now() + 1000, 0
        while not interrupts and not select.select([0], [], [], 0.02)[0]:
            with nvtx.annotate(f"{os.environ.get('STEP', 'step')} {step}"):
                while t + 2_000_000 < now():
                    launch("_ZN4cuda4gemmIfEEvPT_", 750_000, t, device=1)
                    launch("relu", 250_000, t + 750_000, device=1)
                    shim("copy", HOST_TO_DEVICE, 8000, t, t + 1000, call("cudaMemcpyAsync", t - 200))
                    t += 2_000_000
                print("loss", step, flush=True)
            step += 1
        time.sleep(0.3)
        print("\ninterrupts", len(interrupts))"#;

#[test]
fn without_a_terminal_it_writes_plain_lines_to_standard_error() {
    let lab = Lab::with_gpu(TRAINING, "13.0").set("STEP", "update");
    let mut record = lab.command(KERNSCOPE);
    record.args(lab.record_arguments(&["--live", "--step-marker", "^UPDATE"]));
    let mut child = record.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let expected = r"^kernscope: \d+:\d\d \| GPU 0 50\.\d% \| steps [\d.]+/s \| copies 8\.000 GB/s \| CPU [\d.]+ of \d+ cores, [\d.]+ MiB \| top .*gemm.* 75\.0%$";
    let expected = Regex::new(expected).unwrap();
    let mut seen = Vec::new();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap).take(6);
    let found = lines.any(|line| {
        seen.push(line.clone());
        expected.is_match(&line)
    });
    let output = child.wait_with_output().unwrap();
    assert!(found && output.status.success(), "{seen:#?}");
    assert!(!String::from_utf8(output.stdout).unwrap().contains("kernscope"));
}

#[test]
fn in_a_terminal_the_view_stays_below_the_programs_output_and_ctrl_c_arrives_once() {
    let lab = Lab::with_gpu(TRAINING, "13.0").set("LD_LIBRARY_PATH", fake_nvml_folder().display());
    let mut terminal = lab.command("python3");
    terminal.args(["-m", "terminal", r"loss ([5-9]\d|\d{3}).*steps \d.*313 W.*relu", KERNSCOPE]);
    let output = terminal.args(lab.record_arguments(&["--live"])).output().unwrap();
    let seen: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let lines = |moment: &str| -> Vec<String> { serde_json::from_value(seen[moment].clone()).unwrap() };

    let screen = lines("at_cue").join("\n");
    let view = r"loss \d+\n+── kernscope \d+:\d\d ─+\nsteps [\d.]+/s   copies 8\.000 GB/s   CPU .*\nGPU 0 █{10}░{10}  50\.\d%  6\.000 GiB  313 W  Shim GPU B\n  75\.0%  .*gemm.*\n  25\.0%  relu$";
    assert!(Regex::new(view).unwrap().is_match(&screen), "{screen}");

    let history = lines("at_end");
    let losses: Vec<_> =
        history.iter().filter_map(|line| line.trim_start_matches("^C").strip_prefix("loss ")).collect();
    assert!(
        losses.len() > 40 && losses.iter().zip(0..).all(|(loss, step)| loss.trim_end_matches("^C") == step.to_string()),
        "{history:#?}"
    );
    assert!(
        history.contains(&"interrupts 1".to_owned()) && !history.iter().any(|line| line.contains(['─', '█'])),
        "{history:#?}"
    );
    assert_eq!((&seen["scrolls_whole_screen"], &seen["status"]), (&Value::Bool(true), &Value::from(0)));
}
