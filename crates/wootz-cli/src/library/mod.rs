//! `wootz lib`: Metal libraries.

mod create;
mod edit;
mod extract;
mod input;
mod list;
mod output;
mod reflect;
mod run;
mod signature;
mod verify;

use std::fmt::Display;
use std::path::Path;

use wootz_metallib::{Function, Library};

use crate::failure::{Failure, Result};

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
    /// Run a kernel on the CPU, which checks its memory accesses, or on CUDA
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
            Self::Run(args) => args.run(),
        }
    }
}

/// Makes a failure that names the file.
fn about<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
    |error| Failure::bad_input(format_args!("{}: {error}", path.display()))
}

fn open(path: &Path) -> Result<Library> {
    Library::open(path).map_err(about(path))
}

/// The function `name` of the library that was read from `path`.
fn function<'a>(library: &'a Library, path: &Path, name: &str) -> Result<&'a Function> {
    library.function(name).ok_or_else(|| {
        let wanted = name.to_lowercase();
        let names = library.functions.iter().map(|function| &function.name);
        let similar: Vec<_> = names.filter(|other| other.to_lowercase().contains(&wanted)).take(5).collect();
        about(path)(match similar[..] {
            [] => format!("there is no function `{name}`; `wootz lib list` shows the names"),
            _ => format!("there is no function `{name}`; similar names: {similar:?}"),
        })
    })
}
