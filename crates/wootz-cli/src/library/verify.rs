//! `wootz lib verify`.

use std::io::Write;
use std::path::PathBuf;

use super::output::{self, counted};
use super::{about, open};
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The library
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = open(&self.file)?;
        let warnings = library.verify().map_err(about(&self.file))?;
        warnings.iter().for_each(output::warn);
        let reflected =
            library.functions.iter().filter(|function| function.reflection_data.is_some()).count();
        let functions = counted(library.functions.len(), "function");
        let archives = counted(library.sources.map_or(0, |sources| sources.archives.len()), "source archive");
        let (file, warnings) = (self.file.display(), counted(warnings.len(), "warning"));
        print::buffered(|out| {
            writeln!(out, "{file}: ok: {functions}, {reflected} with reflection data, {archives}, {warnings}")
        })
    }
}
