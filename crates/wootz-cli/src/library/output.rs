//! Where the commands' results go: standard output, standard error and files.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::failure::Result;
use crate::print;

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print::buffered(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub fn warn(message: impl Display) {
    // There is nowhere left to report a failure to warn.
    let _ = writeln!(io::stderr(), "wootz: warning: {message}");
}

/// Text from a file, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain { text.into() } else { text.escape_debug().collect() }
}

/// `1 function`, `2 functions`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Makes `path` a new file, whole or not at all. A link there is itself replaced, and its target is left alone.
pub fn put_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    temporary.as_file_mut().write_all(contents)?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Writes a file that the user named, following links. A pipe or a device is written directly.
pub fn save(path: &Path, contents: &[u8]) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(existing) if existing.is_file() => {
            put_file(&fs::canonicalize(path)?, contents)?;
            fs::set_permissions(path, existing.permissions())
        }
        Ok(_) => fs::write(path, contents),
        Err(_) => put_file(path, contents),
    }
}
