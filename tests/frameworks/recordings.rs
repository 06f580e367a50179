//! Files that the frameworks themselves wrote; the answers follow from the scripts beside them.

use super::*;

pub(super) fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../fixtures/frameworks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

const JAX_FILES: [&str; 3] = ["host.trace.json.gz", "host.xplane.pb.gz", "perfetto_trace.json.gz"];

fn jax(name: &str) -> Vec<u8> {
    recording(&format!("jax/plugins/profile/run/{name}"))
}

#[test]
fn each_recording_has_its_steps_and_operators() {
    for (content, format, steps, operator, count) in [
        (recording("pytorch.pt.trace.json.gz"), "pytorch", "123", "aten::addmm", 6),
        (recording("pytorch-autograd.json.gz"), "pytorch-autograd", "", "aten::addmm", 2),
        (recording("onnxruntime.json.gz"), "onnxruntime", "012", "MatMul", 3),
        (recording("tensorflow.xplane.pb.gz"), "xplane", "567", "MatMul", 6),
        (recording("tf-timeline.json.gz"), "tf-timeline", "0", "Tanh", 1),
        (recording("cntk-detail.json.gz"), "cntk", "012", "Weight Update", 3),
        (jax(JAX_FILES[0]), "xprof-json", "567", "PjitFunction(train_step)", 6),
        (jax(JAX_FILES[1]), "xplane", "567", "PjitFunction(train_step)", 6),
    ] {
        let tables = Tables::of(content);
        assert_eq!((tables.format().as_str(), tables.rows("ranges", "step").concat().as_str()), (format, steps));
        assert_eq!(tables.rows("ranges", "name").iter().filter(|name| *name == operator).count(), count, "{format}");
        assert_eq!(tables.faults(), [""; 0], "{format}");
    }
}

#[test]
fn the_three_files_of_a_jax_capture_are_one_source() {
    let sandbox = Sandbox::new();
    JAX_FILES.iter().for_each(|name| sandbox.write(&format!("logs/{name}"), jax(name)));
    assert_eq!(columns(&sandbox.json("summary logs")["sources"], &["format"]), json!([["xplane"]]));
}

#[test]
fn both_memory_timelines_hold_the_model() {
    let read = |name| {
        let rows = Tables::of(recording(name)).rows("allocations", "category bytes allocated_bytes");
        let cell = |row: &String, index| row.split('|').nth(index).unwrap().parse::<i64>().unwrap();
        let held_bytes = |category| rows.iter().filter(|row| row.starts_with(category)).map(|row| cell(row, 1)).sum();
        (held_bytes("weights"), held_bytes("optimizer_state"), rows.iter().map(|row| cell(row, 2)).max())
    };
    let raw: (i64, i64, _) = read("pytorch-memory.raw.json.gz");
    assert_eq!((raw.0, raw.1), (2704, 2704));
    assert_eq!(read("pytorch-memory.json.gz"), raw);
}
