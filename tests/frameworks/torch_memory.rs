//! PyTorch's memory snapshots and memory timelines.

use super::*;

/// A pickle of protocol 4, with the opcodes that Python uses for such data.
pub(super) fn pickle(value: &Value) -> Vec<u8> {
    fn object(value: &Value) -> Vec<u8> {
        match value {
            Value::Number(number) => [&b"\x8a\x08"[..], &number.as_i64().unwrap().to_le_bytes()].concat(),
            Value::String(text) => [&[0x8c, text.len() as u8], text.as_bytes(), b"\x94"].concat(),
            Value::Array(items) => {
                [b"]\x94(".to_vec(), items.iter().flat_map(object).collect(), b"e".to_vec()].concat()
            }
            Value::Object(members) => {
                let pairs = members.iter().flat_map(|(key, value)| [object(&json!(key)), object(value)].concat());
                [b"}\x94(".to_vec(), pairs.collect(), b"u".to_vec()].concat()
            }
            _ => b"N".to_vec(),
        }
    }
    [b"\x80\x04".to_vec(), object(value), b".".to_vec()].concat()
}

/// 1000 bytes are held throughout and 300 from before the history; 500 come and go, and 70 stay.
pub(super) fn snapshot() -> Value {
    let frames = json!([
        {"filename": "??", "line": 0, "name": "at::empty"},
        {"filename": "C:\\env\\site-packages\\torch\\nn\\linear.py", "line": 9, "name": "forward"},
        {"filename": "model.py", "line": 12, "name": "forward"},
        {"filename": "train.py", "line": 3, "name": "main"},
    ]);
    let event = |action, address, size, time| json!({"action": action, "addr": address, "size": size, "time_us": time});
    let block =
        |address, size, state| json!({"address": address, "size": 1024, "requested_size": size, "state": state});
    let mut allocation = event("alloc", 30, 500, 2);
    allocation["frames"] = frames;
    json!({
        "segments": [{"device": 1, "total_size": 6000, "blocks": [
            block(10, 1000, "active_allocated"), block(20, 70, "active_allocated"), block(30, 500, "inactive"),
        ]}],
        "device_traces": [[], [
            event("segment_alloc", 30, 2000, 1),
            allocation,
            event("free_requested", 20, 300, 3),
            event("free_completed", 20, 300, 3),
            event("alloc", 20, 70, 4),
            event("free_requested", 30, 500, 5),
            event("free_completed", 30, 500, 6),
        ]],
        "external_annotations": [
            {"stage": "START", "name": "Optimizer.step", "time_us": 3},
            {"stage": "END", "name": "Optimizer.step", "time_us": 5},
        ],
    })
}

#[test]
fn a_snapshot_is_anchored_on_its_segments() {
    let tables = Tables::of(pickle(&snapshot()));
    assert_eq!(tables.rows("sources", "format kind"), ["torch-memory-snapshot|auxiliary"]);
    let expected = [
        "1||20|300|300|4000",
        "1||10|1000|1300|4000",
        "1|2000|30|500|1800|6000",
        "1|3000|20|-300|1500|6000",
        "1|4000|20|70|1570|6000",
        "1|5000|30|-500|1070|6000",
    ];
    assert_eq!(tables.rows("allocations", "device time_ns address bytes allocated_bytes reserved_bytes"), expected);
    let stack = "train.py(3): main;model.py(12): forward;torch/nn/linear.py(9): forward;at::empty";
    assert_eq!(tables.rows("allocations", "owner stack")[2], format!("model.py(12): forward|{stack}"));
    assert_eq!(tables.rows("ranges", "name start_ns end_ns"), ["Optimizer.step|3000|5000"]);
    assert!(tables.faults().is_empty());
}

#[test]
fn a_history_that_stopped_before_the_dump_has_no_totals() {
    let mut stale = snapshot();
    stale["device_traces"][1].as_array_mut().unwrap().truncate(5);
    let tables = Tables::of(pickle(&stale));
    assert_eq!(tables.rows("allocations", "allocated_bytes").concat(), "");
    assert_eq!(tables.faults(), ["stale_memory_history|1"]);
}

#[test]
fn a_pickle_that_imports_or_is_cut_short_is_refused() {
    let (sandbox, whole) = (Sandbox::new(), pickle(&snapshot()));
    sandbox.write("imports.pickle", [&whole[..whole.len() - 1], b"ccollections\nOrderedDict\n)R."].concat());
    sandbox.run("summary imports.pickle").refused(&["more than plain data", "0x63"]);
    sandbox.write("cut.pickle", &whole[..whole.len() - 40]);
    sandbox.run("summary cut.pickle").refused(&["cut short"]);
}

#[test]
fn a_deep_and_cyclic_pickle_does_no_harm() {
    // A list that holds itself, inside 200,000 tuples, as one more member of the root.
    let whole = pickle(&snapshot());
    let nest = [&b"N]r\xff\xff\0\0j\xff\xff\0\0a"[..], &b"\x85".repeat(200_000), b"s."].concat();
    assert_eq!(Tables::of([&whole[..whole.len() - 1], &nest].concat()).rows("allocations", "bytes").len(), 6);
}

const RAW_TIMELINE: &str = "[[-1, 1, 100, 0], [1700000000000000001, 2, 40, 7], [1700000000000000003, 3, -40, 7], \
                            [1700000000000000003, 3, 40, 5], [1700000000000000009, 4, -40, 5]]";

#[test]
fn a_raw_timeline_keeps_categories_and_exact_times() {
    let expected = [
        "|100|100|weights",
        "1700000000000000001|40|140|other",
        "1700000000000000003|-40|100|other",
        "1700000000000000003|40|140|gradients",
        "1700000000000000009|-40|100|gradients",
    ];
    let columns = "time_ns bytes allocated_bytes category";
    assert_eq!(Tables::of(RAW_TIMELINE).rows("allocations", columns), expected);

    let cut = Tables::of(&RAW_TIMELINE[..RAW_TIMELINE.len() - 6]);
    assert_eq!(cut.rows("allocations", columns), expected[..4]);
    assert_eq!(cut.faults(), ["assumed_device|1", "truncated|1"]);
}

#[test]
fn a_timeline_of_totals_frees_before_it_allocates() {
    let tables = Tables::of("[[1700000000000001, 1700000000000002], [[0,100,0,0,0,0,0,0,50], [0,100,0,0,0,30,0,0,0]]]");
    assert_eq!(tables.format(), "torch-memory-timeline");
    let expected = ["50|50|other", "100|150|weights", "-50|100|other", "30|130|activations"];
    assert_eq!(tables.rows("allocations", "bytes allocated_bytes category"), expected);
}
