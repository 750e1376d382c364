//! A library named on the command line: `FILE`, or `FILE:SECTION` for one inside a Mach-O file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use wootz_file::excerpt;
use wootz_metallib::{Directory, Function, Library};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct LibraryArg {
    /// The library: a .metallib, an AIR module, or a Mach-O file with :SECTION if it holds several
    #[arg(value_name = "FILE[:SECTION]")]
    pub file: PathBuf,
}

impl LibraryArg {
    pub fn open(&self) -> Result<Library> {
        open(&self.file)
    }

    pub fn directory(&self) -> Result<Directory> {
        match split(&self.file) {
            (file, Some(section)) => Directory::open_section(file, section),
            (file, None) => Directory::open(file),
        }
        .map_err(self.about())
    }

    pub fn about<E: Display>(&self) -> impl Fn(E) -> Failure {
        about(&self.file)
    }
}

pub fn open(argument: &Path) -> Result<Library> {
    match split(argument) {
        (file, Some(section)) => Library::open_section(file, section),
        (file, None) => Library::open(file),
    }
    .map_err(about(argument))
}

/// Splits `FILE[:REST]`. Paths and C++ names can both hold colons, so the file is the longest prefix that exists.
pub fn split(argument: &Path) -> (&Path, Option<&str>) {
    let text = argument.to_str().filter(|_| !argument.exists()).unwrap_or_default();
    let mut splits =
        text.rmatch_indices(':').map(|(colon, _)| (Path::new(&text[..colon]), Some(&text[colon + 1..])));
    splits.find(|(file, _)| file.exists() && !file.is_dir()).unwrap_or((argument, None))
}

/// Makes a failure that names the file.
pub fn about<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
    |error| Failure::bad_input(format_args!("{}: {error}", path.display()))
}

/// The function `name` of the library that was read from `path`.
pub fn function<'a>(library: &'a Library, path: &Path, name: &str) -> Result<&'a Function> {
    library.function(name).ok_or_else(|| {
        let wanted = name.to_lowercase();
        let names = library.functions.iter().map(|function| &function.name);
        let similar =
            names.filter(|other| other.to_lowercase().contains(&wanted)).map(|other| excerpt(other));
        let similar: Vec<_> = similar.take(5).collect();
        about(path)(match similar[..] {
            [] => format!("there is no function `{name}`; `wootz lib list` shows the names"),
            _ => format!("there is no function `{name}`; similar names: {similar:?}"),
        })
    })
}
