//! The `kernscope` command.

mod allocator;
mod arguments;
mod cache;
mod commands;
mod figures;
mod output;
mod progress;
mod report;
mod study;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use kernscope_analysis::printable;

/// Where GPU time and memory go in neural-network training.
#[derive(Parser)]
#[command(name = "kernscope", version, arg_required_else_help = true, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    /// Use at most this many cores [default: all]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), display_order = 900)]
    threads: Option<u16>,
}

const EXAMPLES: &str = "\
Examples:
  kernscope demo                                    Try it on a built-in trace
  kernscope summary profile.nvvp                    An nvprof dump on one screen
  kernscope summary traces/                         PyTorch traces, one per rank
  kernscope kernels trace.json.gz --by op           Kernel time by operator
  kernscope plot kernels profile.nvvp -o top.svg    A figure of the top kernels

An input is a file, a folder or `-`, plain, gzip or zstd. Its format is found from its content.";

/// Whoever reads the output has seen enough, as with `| head`.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    if let Some(threads) = cli.threads {
        // The environment is the only way to size Polars' pool.
        for variable in ["RAYON_NUM_THREADS", "POLARS_MAX_THREADS"] {
            // SAFETY: no other thread has been started yet, so none can be reading the environment.
            unsafe { std::env::set_var(variable, threads.to_string()) };
        }
    }
    match cli.command.run() {
        Ok(code) => code,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let label = console::style("error:").for_stderr().red().bold();
            let _ = writeln!(io::stderr(), "{label} {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
