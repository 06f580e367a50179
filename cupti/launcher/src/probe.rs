//! Tries a libcupti in a child process, because some versions crash when there is no driver.

use std::ffi::c_void;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use cupti_sys::*;

/// The driver's first start can take many seconds on a machine with many GPUs.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Finding {
    Works {
        api_version: u32,
    },
    Unloadable(String),
    Refused {
        result: CUptiResult,
        description: String,
    },
    /// It crashed or hung, as described.
    Died(String),
}

/// The child's half of [`diagnose`](crate::diagnose): tries the libcupti at `path` and writes one
/// line for the parent. It may crash this process.
pub fn probe_cupti(path: &Path, output: &mut impl Write) -> std::io::Result<()> {
    extern "C" fn ignore(_: *mut c_void, _: CUpti_CallbackDomain, _: CUpti_CallbackId, _: *const c_void) {}

    // SAFETY: this process exists to find out whether the library is sound. The crash that it may
    // meet is expected, so it leaves no core dump; the pointers are writable.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        let cupti = match Cupti::open(path) {
            Ok(cupti) => Box::leak(Box::new(cupti)),
            Err(error) => return writeln!(output, "unloadable 0 {error}"),
        };
        let (mut version, mut subscriber) = (0, ptr::null_mut());
        let mut result = cupti.cuptiGetVersion(&mut version);
        if result == CUPTI_SUCCESS {
            result = cupti.cuptiSubscribe(&mut subscriber, Some(ignore), ptr::null_mut());
        }
        if result == CUPTI_SUCCESS {
            result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        }
        match result {
            CUPTI_SUCCESS => writeln!(output, "works {version} "),
            _ => writeln!(output, "refused {result} {}", cupti.describe(result)),
        }
    }
}

/// Runs `command`, which must call [`probe_cupti`] with its standard output.
pub fn run(mut command: Command) -> Finding {
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = match spawned {
        Ok(child) => child,
        Err(error) => return Finding::Died(format!("could not be tried: {error}")),
    };
    let deadline = Instant::now() + PATIENCE;
    let status = loop {
        match child.try_wait() {
            Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            Ok(Some(status)) => break status,
            Ok(None) | Err(_) => {
                // Not waited for: a process that is stuck in the driver may never die.
                let _ = child.kill();
                return Finding::Died("hung".to_owned());
            }
        }
    };
    let mut output = String::new();
    let _ = child.stdout.take().map(|mut pipe| pipe.read_to_string(&mut output));
    output.lines().find_map(parse).unwrap_or_else(|| match status.signal() {
        Some(signal) => Finding::Died(format!("crashed with signal {signal}")),
        None => Finding::Died(format!("ended the process ({status})")),
    })
}

fn parse(line: &str) -> Option<Finding> {
    let mut words = line.splitn(3, ' ');
    match (words.next()?, words.next()?.parse().ok()?, words.next()?.to_owned()) {
        ("works", api_version, _) => Some(Finding::Works { api_version }),
        ("unloadable", _, error) => Some(Finding::Unloadable(error)),
        ("refused", result, description) => Some(Finding::Refused { result, description }),
        _ => None,
    }
}
