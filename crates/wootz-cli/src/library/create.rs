//! `wootz lib create`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use wootz_metallib::{Function, Library, Module};

use super::about;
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
        let modules = self.modules.iter().map(|path| read_module(path)).collect::<Result<Vec<_>>>()?;
        let library = Library::from_modules(&modules).map_err(|error| {
            // If the fault lies in one module alone, that module's path says more than its number.
            let fault = |(module, path): (_, &PathBuf)| Function::from_module(module).err().map(about(path));
            modules.iter().zip(&self.modules).find_map(fault).unwrap_or_else(|| Failure::bad_input(error))
        })?;
        library.save(&self.output).map_err(about(&self.output))
    }
}

/// Whether a file starts as bitcode or as its wrapper does.
pub fn is_module(start: &[u8]) -> bool {
    start.starts_with(b"BC\xC0\xDE") || start.starts_with(b"\xDE\xC0\x17\x0B")
}

/// The first bytes of a file, and the file, from which the rest can be read.
pub fn peek(path: &Path) -> Result<(Vec<u8>, File)> {
    let (mut file, mut start) = (File::open(path).map_err(about(path))?, Vec::new());
    Read::by_ref(&mut file).take(4).read_to_end(&mut start).map_err(about(path))?;
    Ok((start, file))
}

pub fn read_module(path: &Path) -> Result<Module> {
    let (mut bytes, mut file) = peek(path)?;
    if is_module(&bytes) {
        file.read_to_end(&mut bytes).map_err(about(path))?;
    }
    Module::from_bitcode(&bytes).map_err(about(path))
}
