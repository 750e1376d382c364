//! `wootz lib extract`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::input::{LibraryArg, about};
use super::output::counted;
use crate::failure::Result;
use crate::print;

/// File systems allow 255 bytes for a name. This leaves room for a number and an extension.
const LONGEST_NAME: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// Where to put NAME.air for each module, and sources/ID/PATH for each embedded file
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = self.library.open()?;
        fs::create_dir_all(&self.output).map_err(about(&self.output))?;
        let mut folder = Folder { root: &self.output, uses: HashMap::new() };

        let (mut modules, mut source_count) = (HashSet::new(), 0);
        for function in &library.functions {
            let bytes = function.module.bytes();
            if modules.insert(bytes.as_ptr_range()) {
                folder.write(&[], &(safe_name(&function.name) + ".air"), bytes)?;
            }
        }
        for archive in library.sources.iter().flat_map(|sources| &sources.archives) {
            let damaged = |error| self.library.about()(format!("source archive {:?}: {error}", archive.id));
            for file in archive.files().map_err(damaged)? {
                let parts = file.path.split('/').filter(|part| !["", "."].contains(part));
                let mut parts: Vec<_> =
                    ["sources", &archive.id].into_iter().chain(parts).map(safe_name).collect();
                let name = if parts.len() > 2 { parts.pop() } else { None };
                folder.write(&parts, name.as_deref().unwrap_or("_"), &file.contents)?;
                source_count += 1;
            }
        }
        let (modules, sources) = (counted(modules.len(), "module"), counted(source_count, "source file"));
        print::buffered(|out| writeln!(out, "{}: {modules}, {sources}", self.output.display()))
    }
}

/// A folder that nothing written through it can leave, by way of a path or of a link that was already there.
struct Folder<'a> {
    root: &'a Path,
    /// How often each path was asked for, in lower case, since many file systems ignore case.
    uses: HashMap<String, usize>,
}

impl Folder<'_> {
    /// Writes a file, with a number in its name if an earlier one took that. Every part must be a [`safe_name`].
    fn write(&mut self, folders: &[String], name: &str, contents: &[u8]) -> Result<()> {
        let mut path = self.root.to_owned();
        for folder in folders {
            path.push(folder);
            enter(&path).map_err(about(&path))?;
        }
        let uses = self.uses.entry(path.join(name).to_string_lossy().to_lowercase()).or_default();
        *uses += 1;
        // No safe name has a `~`, so a numbered name is never taken.
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        path.push(if *uses == 1 { name.to_owned() } else { format!("{stem}~{uses}{extension}") });
        // A link is replaced and not followed, but a file that is read-only is meant to stay.
        if fs::symlink_metadata(&path).is_ok_and(|old| old.is_file() && old.permissions().readonly()) {
            return Err(about(&path)("it is read-only"));
        }
        wootz_file::put(&path, |mut file| file.write_all(contents)).map_err(about(&path))
    }
}

/// Makes sure that `path` is a folder, and not a link to one.
fn enter(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(existing) if existing.is_dir() => Ok(()),
        Ok(_) => Err(io::Error::other("a file or a link is where a folder must go")),
        Err(_) => fs::create_dir(path),
    }
}

/// One part of a path, which names an ordinary file on every system.
fn safe_name(text: &str) -> String {
    let is_special = |letter: char| letter.is_control() || r#"/\:*?"<>|~"#.contains(letter);
    let mut name = text[..text.floor_char_boundary(LONGEST_NAME)].replace(is_special, "_");
    // Windows drops trailing dots and spaces, and `..` is all trailing dots.
    if name.is_empty() || name.ends_with(['.', ' ']) {
        name.push('_');
    }
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let is_device = matches!(
        stem.as_bytes(),
        b"CON" | b"PRN" | b"AUX" | b"NUL" | [b'C', b'O', b'M', b'0'..=b'9'] | [b'L', b'P', b'T', b'0'..=b'9']
    );
    if is_device { format!("_{name}") } else { name }
}
