//! TensorFlow 2 and JAX captures, written here in both forms from one description.

use super::*;

/// A name, a start and a duration in microseconds after its line's origin, and stats.
type Event = (&'static str, i64, i64, Value);
/// A plane, a line, that line's origin in microseconds, and its events.
type Line = (&'static str, &'static str, i64, Vec<Event>);

fn capture() -> Vec<Line> {
    let allocation = json!({"allocator_name": "GPU_2_bfc", "allocation_bytes": 256, "bytes_allocated": 1256,
        "addr": 4096, "region_type": "temp", "tf_op": "fc/MatMul"});
    let host = vec![
        ("train", 10, 200, json!({"step_num": 7, "group_id": 0})),
        ("fc/MatMul:MatMul", 20, 30, json!({"shape": "(float[8,3];int32[])"})),
        ("gemm", 25, 5, json!({"correlation_id": 1, "kernel_details": "regs:892625488"})),
        ("MemoryAllocation", 22, 0, allocation),
    ];
    let launch = json!({"correlation_id": 1, "group_id": 0, "annotation": "fc/MatMul:MatMul#shape=x#",
        "kernel_details": "regs:32 shm:64 grid:4,2,1 block:128,1,1"});
    let stream = vec![
        ("gemm", 10, 40, launch),
        ("MemcpyH2D", 60, 10, json!({"group_id": 5, "memcpy_details": "kind_src:pinned kind_dst:device size:512"})),
        ("Memset", 80, 1, json!({"memset_details": "kind:device num_bytes:4"})),
        ("relu.kd", 90, 10, json!({"kernel_details": " grid:1,1,1", "tf_op": "XlaModule:", "hlo_op": "fusion.1"})),
    ];
    vec![
        ("/host:CPU", "python", 0, host),
        ("/device:GPU:2", "Stream #13(MemcpyH2D,Compute)", 100, stream),
        ("/device:GPU:2", "TensorFlow Ops", 100, vec![("fc/MatMul:MatMul", 10, 40, json!({}))]),
    ]
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value as u64)].concat()
}

fn nested(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), varint(content.as_ref().len() as u64), content.as_ref().to_vec()].concat()
}

/// One plane for each line, and one metadata entry for each use of a name.
fn xplane(lines: &[Line]) -> Vec<u8> {
    let mut space = Vec::new();
    for (plane, line_name, origin, events) in lines {
        let (mut metadata, mut last_id) = (Vec::new(), 0);
        let mut declare = |field, name: &str| {
            last_id += 1;
            metadata.extend(nested(field, [number(1, last_id), nested(2, nested(2, name))].concat()));
            last_id
        };
        let mut line = [number(1, 1), nested(2, line_name), number(3, origin * 1000)].concat();
        for (name, start, duration, stats) in events {
            let mut event =
                [number(1, declare(4, name)), number(2, start * 1_000_000), number(3, duration * 1_000_000)].concat();
            for (key, value) in stats.as_object().unwrap() {
                let value =
                    value.as_i64().map_or_else(|| number(7, declare(5, value.as_str().unwrap())), |int| number(4, int));
                event.extend(nested(4, [number(1, declare(5, key)), value].concat()));
            }
            line.extend(nested(4, event));
        }
        space.extend(nested(1, [nested(2, plane), nested(3, line), metadata].concat()));
    }
    [space, nested(4, "secret-host")].concat()
}

fn trace_json(lines: &[Line]) -> String {
    let mut events = Vec::new();
    for ((plane, line_name, origin, line), pid) in lines.iter().zip(1..) {
        events.push(process_name(pid, plane));
        events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": 1, "args": {"name": line_name}}));
        for (name, start, duration, stats) in line {
            let stats = stats.as_object().unwrap().iter().filter(|(key, _)| *key != "kernel_details");
            let args = stats.map(|(key, value)| (key.clone(), json!(value.to_string().trim_matches('"'))));
            events.push(slice(pid, "", name, origin + start, *duration, Value::Object(args.collect())));
        }
    }
    events.push(json!({}));
    json!({"metadata": {"highres-ticks": true}, "traceEvents": events}).to_string()
}

#[test]
fn both_forms_give_the_same_tables() {
    for (format, content) in [("xplane", xplane(&capture())), ("xprof-json", trace_json(&capture()).into_bytes())] {
        let tables = Tables::of(content);
        assert_eq!(tables.format(), format);
        let work = [
            "kernel|2|13|gemm|110000|150000|7|fc/MatMul:MatMul|||",
            "copy|2|13|MemcpyH2D|160000|170000|||512|HtoD|pinned",
            "memset|2|13|Memset|180000|181000|||4||",
            "kernel|2|13|relu|190000|200000||fusion.1|||",
        ];
        let columns = "kind device stream name start_ns end_ns step operator bytes direction source_memory";
        assert_eq!(tables.rows("gpu", columns), work);
        assert_eq!(tables.rows("calls", "thread name correlation"), ["1|gemm|1"]);
        let ranges = ["operator|1|MatMul||[[8,3],[]]", "step|1|train|7|"];
        assert_eq!(tables.rows("ranges", "kind thread name step input_shapes"), ranges);
        let allocations = tables.rows("allocations", "device address bytes allocated_bytes category owner");
        assert_eq!(allocations, ["2|4096|256|1256|workspace|fc/MatMul"]);
        assert_eq!(tables.faults(), ["not_gpu_work|1"]);
    }
    let launches =
        Tables::of(xplane(&capture())).rows("gpu", "grid_x grid_y block_x registers_per_thread shared_memory_bytes");
    assert_eq!(launches[0], "4|2|128|32|64");
}

#[test]
fn without_markers_a_group_on_the_steps_line_is_a_step() {
    let group = |id| json!({"group_id": id});
    let tables = Tables::of(xplane(&[
        (
            "/host:CPU",
            "python",
            0,
            vec![("run", 10, 5, group(3)), ("done", 40, 5, group(3)), ("other", 50, 5, group(4))],
        ),
        ("/device:GPU:0", "Stream #1", 0, vec![("gemm", 20, 5, group(3))]),
        ("/device:GPU:0", "Steps", 0, vec![("3", 20, 5, group(3))]),
        ("/device:TPU:0", "XLA Ops", 0, vec![("fusion", 20, 5, json!({}))]),
    ]));
    assert_eq!(tables.rows("ranges", "kind step start_ns end_ns")[3..], ["step|3|10000|45000"]);
    assert_eq!(tables.rows("gpu", "step"), ["3"]);
    assert_eq!(tables.faults(), ["not_gpu_work|1", "unsupported_device|1"]);
}

#[test]
fn a_cut_xplane_keeps_its_whole_planes() {
    let (whole, two_planes) = (xplane(&capture()), xplane(&capture()[..2]));
    let tables = Tables::of(&whole[..two_planes.len() + 10]);
    assert_eq!((tables.rows("gpu", "name").len(), tables.faults()), (4, vec!["truncated|1".to_owned()]));

    let sandbox = Sandbox::new();
    sandbox.write("cut.pb", &whole[..60]);
    sandbox.run("summary cut.pb").refused(&["cut short"]);
}

#[test]
fn a_log_folder_counts_a_capture_once_from_its_whole_form() {
    let (mut capped, mut other_host) = (capture(), capture());
    capped[1].3.pop();
    other_host.iter_mut().for_each(|line| line.2 += 3);
    let sandbox = Sandbox::new();
    sandbox.write("logs/plugins/profile/1/a.trace.json.gz", gzip(trace_json(&capped).as_bytes()));
    sandbox.write("logs/plugins/profile/1/a.xplane.pb", xplane(&capture()));
    sandbox.write("logs/plugins/profile/1/b.xplane.pb", xplane(&other_host));
    sandbox.write("logs/plugins/profile/1/a.kernel_stats.pb", nested(1, nested(1, "gemm")));
    sandbox.write("logs/plugins/profile/1/a.memory_profile.json.gz", gzip(br#"{"numHosts": 1}"#));
    sandbox.write("logs/events.out.tfevents.1", b"\x18\0\0\0\0\0\0\0\xa3\x7fK\"");

    let summary = sandbox.json("summary logs");
    assert_eq!(columns(&summary["sources"], &["format"]), json!([["xplane"], ["xplane"]]));
    assert_eq!(summary["kernels"], json!({"count": 4, "total_ns": 100_000}));
    assert!(summary["notes"].as_array().unwrap().iter().any(|note| note["code"] == "duplicate_capture"));
}

/// https://github.com/openxla/xla/pull/21885
#[test]
fn a_million_events_are_the_cap() {
    let events = r#"{"ph":"C","ts":1},"#.repeat(1_000_000);
    let tables = Tables::of(format!(r#"{{"traceEvents":[{},{events}{{}}]}}"#, process_name(1, "/host:CPU")));
    assert_eq!(tables.faults(), ["event_cap|1000000"]);
    assert!(tables.rows("diagnostics", "message")[0].contains("TF_PROFILER_TRACE_VIEWER_MAX_EVENTS"));
}

#[test]
fn the_host_name_reaches_no_table() {
    let complaint = nested(3, "secret-host: CUPTI dropped events");
    let json = trace_json(&capture()).replace("/host:CPU", "secret-host /host:CPU");
    for content in [[xplane(&capture()), complaint].concat(), json.into_bytes()] {
        let Tables(sandbox) = Tables::of(content);
        assert!(!sandbox.run("convert input --to chrome -o -").success().stdout.contains("secret"));
        for file in std::fs::read_dir(sandbox.path("out/source=0")).unwrap() {
            assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap().contains("secret"));
        }
    }
}

#[test]
fn a_copy_without_its_details_is_no_kernel() {
    let line = ("/device:GPU:0", "Stream #7", 100, vec![("MemcpyD2H", 10, 5, json!({}))]);
    assert_eq!(Tables::of(trace_json(&[line])).rows("gpu", "kind direction bytes"), ["copy|DtoH|"]);
}
