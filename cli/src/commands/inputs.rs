//! `kernscope inputs`, from which the Python package's cluster learns what to hand out.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

/// List the files and stores behind these paths, as JSON
#[derive(Args)]
pub struct Inputs {
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
}

impl Inputs {
    pub fn run(self) -> Result<()> {
        let labels: Vec<String> = kernscope_ingest::discover(&self.inputs)?.iter().map(|input| input.label()).collect();
        Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&labels)?)?)
    }
}
