//! `wootz lib verify`.

use std::io::Write;

use super::input::LibraryArg;
use super::output::{self, counted};
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = self.library.open()?;
        let warnings = library.verify().map_err(self.library.about())?;
        warnings.iter().for_each(output::warn);
        let reflected =
            library.functions.iter().filter(|function| function.reflection_data.is_some()).count();
        let functions = counted(library.functions.len(), "function");
        let archives = counted(library.sources.map_or(0, |sources| sources.archives.len()), "source archive");
        let (file, warnings) = (self.library.file.display(), counted(warnings.len(), "warning"));
        print::buffered(|out| {
            writeln!(out, "{file}: ok: {functions}, {reflected} with reflection data, {archives}, {warnings}")
        })
    }
}
