//! `wootz lib`: Metal libraries.

mod check;
mod create;
mod edit;
mod extract;
mod input;
mod leftovers;
mod list;
mod output;
mod reflect;
mod run;
mod signature;
mod value;
mod verify;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a library's functions
    List(list::Args),
    /// Parse everything in a library, and check its hashes
    Verify(verify::Args),
    /// Remove, add and replace functions, or strip metadata
    Edit(edit::Args),
    /// Show a function's signature or its reflection data
    Reflect(reflect::Args),
    /// Write the modules and the embedded sources to a folder
    Extract(extract::Args),
    /// Make a library from AIR modules
    Create(create::Args),
    /// Say which kernels can run, and why the others cannot
    Check(check::Args),
    /// Run a kernel on the CPU, which checks its memory accesses and finds data races, or on CUDA
    Run(run::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Edit(args) => args.run(),
            Self::Reflect(args) => args.run(),
            Self::Extract(args) => args.run(),
            Self::Create(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Run(args) => args.run(),
        }
    }
}
