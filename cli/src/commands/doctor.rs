//! `kernscope doctor`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::output::OutputArgs;

/// Check whether `record` can trace GPU work here, and say how to fix what it cannot
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope doctor
  kernscope doctor -- .venv/bin/python

The exit status is 1 if GPU work cannot be traced.")]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Doctor {
    /// Check this libcupti, and not the one that would be found
    #[arg(long, value_name = "PATH")]
    cupti: Option<PathBuf>,

    /// The program to be recorded, whose Python environment is searched for libcupti; it is not run
    #[arg(trailing_var_arg = true, value_name = "COMMAND", default_value = "python3")]
    command: Vec<OsString>,

    /// Try this libcupti in this very process; `doctor` runs itself so.
    #[arg(long, hide = true)]
    probe: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

impl Doctor {
    #[cfg(target_os = "linux")]
    pub fn run(self) -> Result<ExitCode> {
        use kernscope_launcher::{Verdict, diagnose, probe_cupti};
        use serde_json::json;

        use crate::output::{Page, SCHEMA_VERSION};

        if let Some(library) = &self.probe {
            probe_cupti(library, &mut std::io::stdout())?;
            return Ok(ExitCode::SUCCESS);
        }
        let destination = self.output.open(&[])?;
        let ourselves = std::env::current_exe()?;
        let checks = diagnose(&self.command[0], self.cupti.as_deref(), |library| {
            let mut probe = std::process::Command::new(&ourselves);
            probe.args(["doctor", "--probe"]).arg(library);
            probe
        });
        let can_trace = checks.iter().all(|check| check.verdict != Verdict::Problem);

        let (mut page, mut rows) = (Page::default().with_csv_rows("checks"), Vec::new());
        for check in checks {
            let verdict = match check.verdict {
                Verdict::Fine => "ok",
                Verdict::Warning => "warning",
                Verdict::Problem => "problem",
            };
            page.fact(&format!("{verdict:7}  {}", check.subject), &check.finding);
            page.facts(check.fix.iter().map(|fix| ("", format!("Fix: {fix}"))));
            rows.push(
                json!({"subject": check.subject, "verdict": verdict, "finding": check.finding, "fix": check.fix}),
            );
        }
        page.paragraph(if can_trace {
            "GPU work can be traced here: kernscope record -o run -- python train.py"
        } else {
            "GPU work cannot be traced here yet. NVTX ranges and CPU use need no GPU."
        });
        let document = json!({"schema_version": SCHEMA_VERSION, "can_trace": can_trace, "checks": rows});
        destination.write_document(&document, &page)?;
        Ok(if can_trace { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn run(self) -> Result<ExitCode> {
        anyhow::bail!("recording needs Linux. Record there; every other command reads the result here")
    }
}
