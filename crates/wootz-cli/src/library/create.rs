//! `wootz lib create`.

use std::path::PathBuf;

use wootz_metallib::{Function, Library, Module};

use super::input::about;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Args {
    /// AIR modules: LLVM bitcode with kernels or visible functions, with or without the wrapper. The first sets
    /// the oldest system that loads the library
    #[arg(value_name = "MODULE", required = true)]
    modules: Vec<PathBuf>,
    /// The library to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Leave reflection data out
    #[arg(long)]
    no_reflection: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let open = |path: &PathBuf| Module::open(path).map_err(about(path));
        let modules = self.modules.iter().map(open).collect::<Result<Vec<_>>>()?;
        let link =
            if self.no_reflection { Library::from_modules_without_reflection } else { Library::from_modules };
        let library = link(&modules).map_err(|error| {
            // If the fault lies in one module alone, that module's path says more than its number.
            let fault = |(module, path): (_, &PathBuf)| Function::from_module(module).err().map(about(path));
            modules.iter().zip(&self.modules).find_map(fault).unwrap_or_else(|| Failure::bad_input(error))
        })?;
        library.save(&self.output).map_err(about(&self.output))
    }
}
