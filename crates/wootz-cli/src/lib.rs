//! Internal to wootz: the `wootz` command, which is a program of its own and a part of the Python package.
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

use std::ffi::OsString;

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
    Lib(Box<library::Command>),
}

/// Runs the command line `arguments`, which start with the program's name, and gives the exit status.
/// It ends the process itself after `--help`, or if they do not parse.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Cli::parse_from(arguments).command {
        Command::Run(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Devices => device::list(),
        Command::Model(command) => command.run(),
        Command::Lib(command) => command.run(),
    };
    let Err(failure) = outcome else { return 0 };
    print::note(&failure.message);
    failure.status as u8
}
