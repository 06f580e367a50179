//! What reading NVIDIA's files and logs asks of the binary: exporters on the PATH, flags and output.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SYSTEMS_REPORT: &[u8] = b"NVIDIA Tegra Profiler Report 2026@2@1@210\n\0\0\0\0";
const COMPUTE_REPORT: &[u8] = b"NVR\0\x02\0\0\0";

/// Runs the binary with nothing on its PATH but the sandbox's `bin` folder.
fn run(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.command(arguments).env("PATH", sandbox.path("bin")).output().unwrap().into()
}

fn install(sandbox: &Sandbox, program: &str, script: &str) {
    let name = format!("bin/{program}");
    sandbox.write(&name, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(sandbox.path(&name), PermissionsExt::from_mode(0o755)).unwrap();
}

fn write_export(sandbox: &Sandbox, name: &str) {
    sandbox.write(name, "");
    let sql = "CREATE TABLE StringIds(id, value); INSERT INTO StringIds VALUES (1, 'gemm');
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, demangledName);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (100, 350, 0, 1);";
    rusqlite::Connection::open(sandbox.path(name)).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn without_an_exporter_the_refusal_gives_the_command() {
    let sandbox = Sandbox::new();
    sandbox.write("runs/my run.nsys-rep", SYSTEMS_REPORT);
    sandbox.write("k.ncu-rep", COMPUTE_REPORT);
    run(&sandbox, "summary runs")
        .refused(&["nsys export --type sqlite --output 'runs/my run.sqlite' 'runs/my run.nsys-rep'"]);
    run(&sandbox, "summary k.ncu-rep").refused(&["ncu --import k.ncu-rep --csv --page raw --print-units base > k.csv"]);
}

#[test]
fn a_report_beside_its_export_needs_no_exporter() {
    let sandbox = Sandbox::new();
    sandbox.write("runs/a.nsys-rep", SYSTEMS_REPORT);
    write_export(&sandbox, "runs/a.sqlite");
    assert_eq!(run(&sandbox, "summary runs --format json").json()["kernels"]["total_ns"], 250);
}

#[test]
fn exporters_on_the_path_are_run_and_leave_nothing_behind() {
    let sandbox = Sandbox::new();
    sandbox.write("runs/a.bin.gz", gzip(SYSTEMS_REPORT));
    sandbox.write("k.ncu-rep", COMPUTE_REPORT);
    write_export(&sandbox, "export");
    install(&sandbox, "nsys", r#"case "$6" in *.nsys-rep) test -s "$6" && /bin/cp export "$5";; esac"#);
    install(&sandbox, "ncu", r#"test -s "$2" && printf 'ID,Kernel Name,gpu__time_duration.sum\n,,us\n0,gemm,1.5\n'"#);

    let summary = run(&sandbox, "summary runs --format json").json();
    assert_eq!(
        (&summary["sources"][0]["format"], &summary["kernels"]["total_ns"]),
        (&"nsys-sqlite".into(), &250.into())
    );
    assert_eq!(std::fs::read_dir(sandbox.path("runs")).unwrap().count(), 1);
    assert_eq!(run(&sandbox, "summary k.ncu-rep --format json").json()["kernels"]["total_ns"], 1500);

    install(&sandbox, "nsys", "echo 'the report is newer than this version' >&2; exit 1");
    run(&sandbox, "summary runs").refused(&["newer than this version", "nsys export"]);
}

#[test]
fn a_log_pattern_makes_any_log_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("train.log", "step 10 speed=1200.5\n");
    sandbox.run("summary train.log").refused(&["not of a known trace format", "--log-pattern"]);
    let summary = sandbox.json("summary train.log --log-pattern speed=(?<throughput>[0-9.]+)");
    assert_eq!(summary["sources"][0]["format"], "training-log");
    assert_eq!(sandbox.run("summary train.log --log-pattern speed=([0-9.]+)").code, Some(2));
}

#[test]
fn copies_lists_unified_memory_traffic_apart() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "nvprof.csv",
        "==7== Profiling result:\nNo kernels were profiled.\n==7== Unified Memory profiling result:\n\
         Device,Count,Avg Size,Total Size,Total Time,\nT4 (0),2,1KB,2KB,5us,Host To Device\n",
    );
    let table = sandbox.json("copies nvprof.csv");
    assert_eq!(table["copies"]["count"], 0);
    assert_eq!(table["migrations"], serde_json::json!({"count": 2, "total_ns": 5000, "bytes": 2048}));
}
