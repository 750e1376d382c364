//! `wootz lib create`.

use std::path::PathBuf;

use wootz_metallib::{Function, Library};

use super::about;
use super::input::Input;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Args {
    /// AIR modules: LLVM bitcode with kernels or visible functions, with or without the wrapper
    #[arg(value_name = "MODULE", required = true)]
    modules: Vec<PathBuf>,
    /// The library to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let modules =
            self.modules.iter().map(|path| Input::open(path)?.into_module()).collect::<Result<Vec<_>>>()?;
        let library = Library::from_modules(&modules).map_err(|error| {
            // If the fault lies in one module alone, that module's path says more than its number.
            let fault = |(module, path): (_, &PathBuf)| Function::from_module(module).err().map(about(path));
            modules.iter().zip(&self.modules).find_map(fault).unwrap_or_else(|| Failure::bad_input(error))
        })?;
        library.save(&self.output).map_err(about(&self.output))
    }
}
