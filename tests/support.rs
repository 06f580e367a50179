//! A scratch folder in which to run the binary, and builders of small inputs.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

pub struct Sandbox(tempfile::TempDir);

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success().stdout).unwrap()
    }

    /// Asserts exit status 1, no result, and a message with all of `phrases`.
    #[track_caller]
    pub fn refused(self, phrases: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        assert!(phrases.iter().all(|phrase| self.stderr.contains(phrase)), "{phrases:?} in {}", self.stderr);
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox that holds `t.json`, a PyTorch trace of these events.
    pub fn with_trace(events: &[Value]) -> Self {
        let sandbox = Self::new();
        sandbox.write("t.json", trace(events));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kernscope"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Finished {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --format json")).json()
    }
}

pub fn trace(events: &[Value]) -> String {
    json!({"schemaVersion": 1, "traceEvents": events}).to_string()
}

/// An event on host thread 1. Here and below, times are microseconds.
pub fn host(category: &str, name: &str, start: i64, duration: i64) -> Value {
    json!({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": 1, "ts": start, "dur": duration, "args": {}})
}

pub fn launch(start: i64, correlation: i64) -> Value {
    with_args(host("cuda_runtime", "cudaLaunchKernel", start, 2), json!({"correlation": correlation}))
}

/// Work on device 0.
pub fn gpu(category: &str, name: &str, start: i64, duration: i64) -> Value {
    let args = json!({"device": 0, "stream": 7});
    json!({"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7, "ts": start, "dur": duration, "args": args})
}

pub fn kernel(name: &str, start: i64, duration: i64) -> Value {
    gpu("kernel", name, start, duration)
}

pub fn launched_kernel(name: &str, start: i64, duration: i64, correlation: i64) -> Value {
    with_args(kernel(name, start, duration), json!({"correlation": correlation}))
}

pub fn with_args(mut event: Value, args: Value) -> Value {
    event["args"].as_object_mut().unwrap().extend(args.as_object().unwrap().clone());
    event
}

/// These fields of each item of `list`, as an array of arrays.
pub fn columns(list: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| fields.iter().map(|&field| item[field].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(row).collect()
}

pub fn warning_codes(document: &Value) -> Vec<&str> {
    document["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
