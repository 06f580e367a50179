//! `kernscope demo`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use kernscope_analysis::Summarise;
use kernscope_fixtures::TrainingRun;

use crate::arguments::{ReadArgs, RunArgs, SelectionArgs};
use crate::output::{OutputArgs, OutputFile};

const TRACE_NAME: &str = "synthetic.pt.trace.json";

/// Summarise and draw a built-in, synthetic training run
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope demo
  kernscope demo -o tour && kernscope kernels tour/synthetic.pt.trace.json --by op")]
pub struct Demo {
    /// The folder for the figures and the trace itself
    #[arg(short, long, value_name = "DIR", default_value = "kernscope-demo")]
    output: PathBuf,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        std::fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot create the folder {}", self.output.display()))?;
        let trace = self.output.join(TRACE_NAME);
        OutputFile::create(&trace, &[])?.finish(TrainingRun::default().generate().json.as_bytes())?;
        let run = RunArgs { inputs: vec![trace], reading: ReadArgs::default(), selection: SelectionArgs::default() };
        OutputArgs::default().answer(&run, &Summarise::default(), super::summary::page)
    }
}
