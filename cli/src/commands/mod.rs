//! The commands, a module for each.

mod completions;
mod convert;
mod copies;
mod demo;
mod doctor;
mod kernels;
mod plot;
mod record;
mod summary;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Summary(summary::Summary),
    Kernels(kernels::Kernels),
    Copies(copies::Copies),
    Convert(convert::Convert),
    Plot(plot::Plot),
    Record(record::Record),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Demo(command) => command.run()?,
            Self::Summary(command) => command.run()?,
            Self::Kernels(command) => command.run()?,
            Self::Copies(command) => command.run()?,
            Self::Convert(command) => command.run()?,
            Self::Plot(command) => command.run()?,
            Self::Record(command) => command.run()?,
            Self::Doctor(command) => return command.run(),
            Self::Completions(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
