//! The `wootz` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    wootz_cli::run(std::env::args_os()).into()
}
