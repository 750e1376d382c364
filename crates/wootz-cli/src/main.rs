//! The `wootz` command.
#![deny(unsafe_code)]
// These macros panic if they cannot write; `print` has what to use instead.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod device;
mod failure;
mod input;
mod library;
mod literal;
mod model;
mod number;
mod options;
mod output;
mod print;
mod request;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Array operations, ONNX models and Metal library tools, on the CPU, CUDA and wgpu.
#[derive(Parser)]
#[command(name = "wootz", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one operation on files, or on arrays typed in place
    Run(Box<run::Command>),
    /// Time operations
    Bench(bench::Command),
    /// List the devices, and say why any back end is missing
    Devices,
    /// Inspect, run and time ONNX models
    #[command(subcommand)]
    Model(model::Command),
    /// Inspect, edit and run Metal libraries
    #[command(subcommand)]
    Lib(library::Command),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Devices => device::list(),
        Command::Model(command) => command.run(),
        Command::Lib(command) => command.run(),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
