//! Will tracing work here, and if not, what is the fix?

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use cupti_sys::*;

use crate::nvml::{Gpu, Nvml, Unavailable};
use crate::probe::{self, Finding};
use crate::record::INJECTION_VARIABLES;
use crate::unpack;

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing to do.
    Fine,
    /// Kernels can be traced, but something else will be missing.
    Warning,
    /// Kernels cannot be traced.
    Problem,
}

/// One thing that was looked at.
#[derive(Clone, Debug)]
pub struct Check {
    /// `driver`, `gpu`, `permissions`, `libcupti`, `collector` or `other tools`.
    pub subject: &'static str,
    /// How it came out.
    pub verdict: Verdict,
    /// What was found.
    pub finding: String,
    /// What to do, unless it is fine.
    pub fix: Option<String>,
}

impl Check {
    fn fine(subject: &'static str, finding: impl Into<String>) -> Self {
        Self { subject, verdict: Verdict::Fine, finding: finding.into(), fix: None }
    }

    fn warning(subject: &'static str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Warning, ..Self::problem(subject, finding, fix) }
    }

    fn problem(subject: &'static str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { subject, verdict: Verdict::Problem, finding: finding.into(), fix: Some(fix.into()) }
    }
}

/// Checks this machine for recording `program`, with `cupti` or the one that would be found.
///
/// `probe` makes a command that calls [`probe_cupti`](crate::probe_cupti) for a path.
pub fn diagnose(program: &OsStr, cupti: Option<&Path>, probe: impl Fn(&Path) -> Command) -> Vec<Check> {
    let nvml = Nvml::open();
    let mut checks = vec![driver(&nvml)];
    if let Ok(nvml) = &nvml {
        checks.extend(gpus(nvml));
    }
    checks.extend(device_files(Path::new("/dev")));
    let advice = match &nvml {
        Ok(nvml) => install_advice(nvml.cuda_version()),
        Err(_) => format!("Once the driver works: {}", install_advice(None)),
    };
    let candidates = cupti.map_or_else(|| locate::installed(program), |path| vec![Path::new(".").join(path)]);
    checks.extend(libraries(&candidates, &advice, probe));
    checks.push(match unpack::collector() {
        Ok(path) => Check::fine("collector", format!("unpacked to {}", path.display())),
        Err(error) => Check::problem("collector", "not available", error.to_string()),
    });
    checks.extend(INJECTION_VARIABLES.into_iter().filter_map(other_tool));
    checks
}

fn driver(nvml: &Result<Nvml, Unavailable>) -> Check {
    match nvml {
        Ok(nvml) => {
            let version = nvml.driver_version().unwrap_or_else(|| "of unknown version".to_owned());
            match nvml.cuda_version() {
                Some((major, minor)) if major < 11 => Check::problem(
                    "driver",
                    format!("NVIDIA driver {version} serves only CUDA {major}.{minor}"),
                    "Upgrade the driver to one for CUDA 11.8 or later.",
                ),
                Some((major, minor)) => {
                    Check::fine("driver", format!("NVIDIA driver {version}, for CUDA up to {major}.{minor}"))
                }
                None => Check::fine("driver", format!("NVIDIA driver {version}")),
            }
        }
        Err(Unavailable::NoLibrary) => Check::problem(
            "driver",
            "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded",
            "Install the driver. In a container, pass the GPUs in (docker run --gpus all, apptainer \
             --nv). On a cluster, run on a GPU node.",
        ),
        Err(Unavailable::Failed(error)) => Check::problem(
            "driver",
            format!("the NVIDIA driver does not answer: {error}"),
            "See whether nvidia-smi works. After a driver upgrade, reboot.",
        ),
    }
}

fn gpus(nvml: &Nvml) -> Vec<Check> {
    const FIX: &str = "See what `nvidia-smi -L` lists. Under a scheduler or in a container, ask for a GPU.";
    let found = match nvml.gpus() {
        Ok(found) if found.is_empty() => return vec![Check::problem("gpu", "the driver shows no GPU", FIX)],
        Ok(found) => found,
        Err(error) => return vec![Check::problem("gpu", error, FIX)],
    };
    let unreachable = if found.iter().any(Result::is_ok) { Check::warning } else { Check::problem };
    let mut checks: Vec<_> = found
        .iter()
        .map(|gpu| gpu.as_ref().map_or_else(|error| unreachable("gpu", error.clone(), FIX), describe_gpu))
        .collect();
    if env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|visible| visible.is_empty() || visible == "-1") {
        checks.push(Check::problem("gpu", "CUDA_VISIBLE_DEVICES hides every GPU", "Unset it."));
    }
    checks
}

fn describe_gpu(gpu: &Gpu) -> Check {
    let [name, uuid] = [&gpu.name, &gpu.uuid].map(|text| text.as_deref().unwrap_or("unknown"));
    let label = format!("{}: {name} ({uuid})", gpu.index);
    match gpu.activity_meter() {
        Ok(Some(_)) => Check::fine("gpu", format!("{label}, with FP32 and tensor activity")),
        Ok(None) => Check::fine("gpu", format!("{label}; FP32 and tensor activity need Hopper or later")),
        Err(error) => Check::warning(
            "gpu",
            format!("{label} refuses to give FP32 and tensor activity: {error}"),
            "Try as root, or ask the machine's owner to allow GPU performance monitoring (GPM).",
        ),
    }
}

/// Tracing needs no privileges beyond those of running CUDA. Without the files there is nothing
/// to say: the driver check has spoken, or this is WSL.
fn device_files(folder: &Path) -> Option<Check> {
    let control = folder.join("nvidiactl");
    let is_denied = |path: &PathBuf| {
        let opened = OpenOptions::new().read(true).write(true).open(path);
        opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    };
    fs::metadata(&control).ok()?;
    Some(match [control, folder.join("nvidia-uvm")].into_iter().find(is_denied) {
        None => Check::fine("permissions", "the driver's device files are open to you; tracing needs no more"),
        Some(path) => Check::problem(
            "permissions",
            format!("you may not use {}", path.display()),
            "Join the group that owns it (often `video`) and log in again.",
        ),
    })
}

/// Goes through the candidates as the collector does: the first that loads is the one.
fn libraries(candidates: &[PathBuf], advice: &str, probe: impl Fn(&Path) -> Command) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut findings = candidates.iter().map(|path| (path.display(), probe::run(probe(path))));
    for (path, finding) in findings.by_ref() {
        let (finding, fix) = match finding {
            Finding::Unloadable(error) => {
                checks.push(Check::warning(
                    "libcupti",
                    format!("{path} does not load: {error}"),
                    "It must be from CUDA 11.8 or later.",
                ));
                continue;
            }
            Finding::Works { api_version } => {
                let finding =
                    format!("{path} works (API version {api_version}); a program that has loaded its own uses that");
                checks.push(Check::fine("libcupti", finding));
                return checks;
            }
            Finding::Died(how) => (format!("{path} {how}"), advice),
            Finding::Refused { result, description } => {
                (format!("{path} gave {description}"), fix_for(result).unwrap_or(advice))
            }
        };
        let better = findings.find(|(_, finding)| matches!(finding, Finding::Works { .. }));
        let fix =
            better.map_or_else(|| fix.to_owned(), |(path, _)| format!("Record with --cupti {path}, which works."));
        checks.push(Check::problem("libcupti", finding, fix));
        return checks;
    }
    checks.push(Check::problem(
        "libcupti",
        "no usable one was found in the Python environment or a CUDA toolkit",
        advice,
    ));
    checks
}

/// `None` where the likely cause is a CUPTI that is newer than the driver.
fn fix_for(result: CUptiResult) -> Option<&'static str> {
    match result {
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => Some("Run outside Nsight, cuda-gdb and other profilers."),
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => Some(
            "Run as root, or have the driver loaded with NVreg_RestrictProfilingToAdminUsers=0. On a \
             virtual GPU, its owner must allow profiling.",
        ),
        _ => None,
    }
}

fn install_advice(driver_cuda: Option<(i32, i32)>) -> String {
    let Some((major, minor)) = driver_cuda else {
        return "pip install nvidia-cuda-cupti-cu12 for CUDA 12, or nvidia-cuda-cupti for CUDA 13.".to_owned();
    };
    let package = match major {
        ..=11 => "nvidia-cuda-cupti-cu11".to_owned(),
        12 => format!("'nvidia-cuda-cupti-cu12<12.{}'", minor + 1),
        _ => format!("'nvidia-cuda-cupti<{major}.{}'", minor + 1),
    };
    format!("Use a CUPTI no newer than the driver: pip install {package}, or pass --cupti PATH.")
}

fn other_tool(variable: &str) -> Option<Check> {
    let library = env::var_os(variable).filter(|library| !library.is_empty())?;
    let finding = format!("{variable} names {}, which `record` would displace", library.display());
    Some(Check::warning("other tools", finding, "Run outside the other profiler, or unset the variable."))
}
