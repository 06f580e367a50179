//! The JSON and binary formats of the frameworks, seen through the tables that they become.

mod chrome_like;
mod mutations;
mod recordings;
mod tf_timeline;
mod torch_memory;
mod xprof;

use serde_json::{Value, json};

use crate::support::*;

/// The tables of an input's first source.
struct Tables(Sandbox);

impl Tables {
    #[track_caller]
    fn of(content: impl AsRef<[u8]>) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("input", content);
        sandbox.run("convert input --to csv -o out").success();
        Self(sandbox)
    }

    #[track_caller]
    fn of_events(events: &[Value]) -> Self {
        Self::of(json!({"traceEvents": events}).to_string())
    }

    /// Each row's cells of the space-separated `columns`, joined by `|`.
    #[track_caller]
    fn rows(&self, table: &str, columns: &str) -> Vec<String> {
        let mut reader = csv::Reader::from_path(self.0.path(&format!("out/source=0/{table}.csv"))).unwrap();
        let headers = reader.headers().unwrap().clone();
        let indices: Vec<_> = columns.split(' ').map(|name| headers.iter().position(|h| h == name).unwrap()).collect();
        let row = |record: csv::StringRecord| indices.iter().map(|&index| &record[index]).collect::<Vec<_>>().join("|");
        reader.records().map(Result::unwrap).map(row).collect()
    }

    fn format(&self) -> String {
        self.rows("sources", "format").concat()
    }

    fn faults(&self) -> Vec<String> {
        self.rows("diagnostics", "code count")
    }
}

fn process_name(pid: i64, name: &str) -> Value {
    json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
}

/// An `X` event on thread 1; times are microseconds.
fn slice(pid: i64, category: &str, name: &str, start: i64, duration: i64, args: Value) -> Value {
    json!({"ph": "X", "pid": pid, "tid": 1, "cat": category, "name": name, "ts": start, "dur": duration, "args": args})
}

/// An event without a duration, on thread 1.
fn point(phase: &str, pid: i64, category: &str, name: &str, time: i64) -> Value {
    json!({"ph": phase, "pid": pid, "tid": 1, "cat": category, "name": name, "ts": time, "args": {}})
}

fn counter(pid: i64, category: &str, name: &str, time: i64, value: i64) -> Value {
    with_args(point("C", pid, category, name, time), json!({name: value}))
}
