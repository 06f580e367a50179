//! `kernscope doctor`.

use kernscope_cupti_testing::{fake_nvml_folder, real_cupti};

use super::*;

fn with_driver() -> Lab {
    let libraries = format!("{}:{}", fake_nvml_folder().display(), shim("12.9").parent().unwrap().display());
    Lab::new("").set("LD_LIBRARY_PATH", libraries).set("HOME", "nowhere").set("CUDA_VISIBLE_DEVICES", "0")
}

/// The exit code, and each check of `subject` as `verdict: finding => fix`.
fn diagnose(lab: &Lab, arguments: &[&str], subject: &str) -> (i32, Vec<String>) {
    let run = lab.kernscope(&[&["doctor", "--format", "json"], arguments].concat());
    let report: Value = serde_json::from_slice(&run.output.stdout).unwrap();
    assert_eq!(report["can_trace"], run.output.status.success());
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| (check["verdict"] == "ok") == check["fix"].is_null()), "{report}");
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let line =
        |check: &Value| format!("{}: {} => {}", text(&check["verdict"]), text(&check["finding"]), text(&check["fix"]));
    (run.output.status.code().unwrap(), checks.iter().filter(|check| check["subject"] == subject).map(line).collect())
}

#[track_caller]
fn assert_finds(found: (i32, Vec<String>), code: i32, parts: &[&str]) {
    assert!(found.0 == code && parts.iter().all(|part| found.1.join("\n").contains(part)), "{found:#?}");
}

#[test]
fn a_sound_machine_passes() {
    let (lab, cupti) = (with_driver(), format!("--cupti={}", shim("12.9").display()));
    assert_finds(diagnose(&lab, &[&cupti], "driver"), 0, &["ok: NVIDIA driver 550.54.15, for CUDA up to 12.4"]);
    assert_finds(diagnose(&lab, &[&cupti], "libcupti"), 0, &["libcupti.so.shim works (API version 28)"]);
    let gpus = ["0: Shim GPU B (GPU-b0b1", "with FP32 and tensor activity", "1: Shim GPU A", "need Hopper"];
    assert_finds(diagnose(&lab, &[&cupti], "gpu"), 0, &gpus);
    assert!(lab.kernscope(&["doctor", &cupti]).stdout().contains("GPU work can be traced here"));
}

#[test]
fn each_problem_comes_with_its_fix() {
    let cupti = format!("--cupti={}", shim("12.9").display());
    for (variable, value, subject, code, parts) in [
        ("FAKE_NVML", "mismatch", "driver", 1, ["version mismatch", "reboot"]),
        ("FAKE_NVML", "no-gpm-permission", "gpu", 0, ["warning: 0: Shim GPU B", "Insufficient Permissions"]),
        ("CUDA_VISIBLE_DEVICES", "", "gpu", 1, ["hides every GPU", "Unset it"]),
        ("CUDA_INJECTION64_PATH", "other.so", "other tools", 0, ["other.so", "unset the variable"]),
        (
            "SHIM_FAIL",
            "cuptiSubscribe:15",
            "libcupti",
            1,
            ["NOT_INITIALIZED", "pip install 'nvidia-cuda-cupti-cu12<12.5'"],
        ),
        ("SHIM_FAIL", "cuptiSubscribe:35", "libcupti", 1, ["PRIVILEGES", "NVreg_RestrictProfilingToAdminUsers=0"]),
        ("SHIM_FAIL", "cuptiSubscribe:39", "libcupti", 1, ["MULTIPLE_SUBSCRIBERS", "outside Nsight"]),
    ] {
        assert_finds(diagnose(&with_driver().set(variable, value), &[&cupti], subject), code, &parts);
    }
    assert_finds(diagnose(&with_driver(), &["--cupti=program.py"], "libcupti"), 1, &["does not load", "pip install"]);
}

#[test]
fn a_libcupti_that_crashes_is_survived_and_one_that_works_is_offered() {
    if Path::new("/dev/nvidiactl").exists() {
        return eprintln!("skipped: this version crashes only without a driver");
    }
    let lab = with_driver();
    fs::create_dir_all(lab.path("venv/lib/python3.13")).unwrap();
    std::os::unix::fs::symlink(wheels("13.2"), lab.path("venv/lib/python3.13/site-packages")).unwrap();
    let crash = format!("problem: {} crashed with signal", real_cupti("13.2").canonicalize().unwrap().display());
    assert_finds(
        diagnose(&lab, &["venv/bin/python"], "libcupti"),
        1,
        &[&crash, "Record with --cupti", "libcupti.so.shim"],
    );
}
