//! The `wootz` command.
#![forbid(unsafe_code)]

mod failure;
mod library;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Array operations and Metal library tools, on the CPU, CUDA and wgpu.
#[derive(Parser)]
#[command(name = "wootz", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Inspect, edit and run Metal libraries
    #[command(subcommand)]
    Lib(library::Command),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Lib(command) => command.run(),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
