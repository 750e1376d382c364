//! Source code embedded in a library.

use std::io::{self, Read, Write};

use bzip2::Compression;
use bzip2::bufread::BzDecoder;
use bzip2::write::BzEncoder;

use crate::layout::GroupLayout;
use crate::{Bytes, Error, ErrorKind, Result};

/// An archive may expand to `ALLOWANCE + EXPANSION × its stored size`, and never beyond `MAX_EXPANDED`. Source code
/// shrinks about tenfold, whereas bzip2 can shrink a run of one byte a millionfold.
const EXPANSION: usize = 1024;
const ALLOWANCE: usize = 64 << 10;
const MAX_EXPANDED: usize = 256 << 20;

/// The sources that `-frecord-sources` embeds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sources {
    /// The command that linked the library, or its options.
    pub link_options: String,
    /// The folder in which it ran. File versions from 1.2.6 record it.
    pub working_directory: Option<String>,
    /// One archive per compiled file. Some may have no function that refers to them.
    pub archives: Vec<SourceArchive>,
}

impl Sources {
    /// The archive that a function's [`source_id`](crate::Function::source_id) names.
    pub fn archive(&self, id: &str) -> Option<&SourceArchive> {
        self.archives.iter().find(|archive| archive.id == id)
    }
}

/// One translation unit's sources and compiler options. It is not written once the last function that referred to
/// it is gone.
#[derive(Clone, Debug)]
pub struct SourceArchive {
    /// The name by which functions refer to it, unique in its library.
    pub id: String,
    /// A tar archive compressed with bzip2, and perhaps padded with zeros.
    pub data: Bytes,
    pub(crate) layout: GroupLayout,
    /// Whether a function has referred to it. It is then written only for as long as one does.
    pub(crate) was_claimed: bool,
}

impl PartialEq for SourceArchive {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.data, &self.layout) == (&other.id, &other.data, &other.layout)
    }
}

impl Eq for SourceArchive {}

/// A file in a [`SourceArchive`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFile {
    /// The path that the archive gives. It is often absolute and may contain `..`, so do not write to it as it is.
    pub path: String,
    /// The file's content.
    pub contents: Bytes,
}

impl SourceFile {
    /// The file at `path` with this content.
    pub fn new(path: impl Into<String>, contents: impl Into<Bytes>) -> Self {
        Self { path: path.into(), contents: contents.into() }
    }
}

impl SourceArchive {
    /// An archive from data that is already compressed, and is not looked at.
    pub fn new(id: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self { id: id.into(), data: data.into(), layout: GroupLayout::default(), was_claimed: false }
    }

    /// Packs and compresses files.
    ///
    /// # Errors
    /// A path is empty or cannot be put in a tar archive, or the files exceed the [limit](crate#limits).
    pub fn from_files(id: impl Into<String>, files: &[SourceFile]) -> Result<Self> {
        let mut builder = tar::Builder::new(Vec::new());
        builder.preserve_absolute(true);
        for file in files {
            let mut header = tar::Header::new_ustar();
            header.set_size(file.contents.len() as u64);
            header.set_mode(0o644);
            let appended = builder.append_data(&mut header, &file.path, &*file.contents);
            appended.map_err(|error| Error::invalid(format!("cannot archive `{}`: {error}", file.path)))?;
        }
        let archive = builder.into_inner()?;
        if archive.len() > MAX_EXPANDED {
            return Err(too_large(MAX_EXPANDED));
        }
        let mut encoder = BzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(&archive)?;
        let mut data = encoder.finish()?;
        // Padding keeps files that compress extremely well within what `files` accepts.
        data.resize(data.len().max(archive.len().div_ceil(EXPANSION)), 0);
        Ok(Self::new(id, data))
    }

    /// Decompresses the archive's regular files. Links and other special members are left out.
    ///
    /// # Errors
    /// The data is damaged or expands beyond the [limit](crate#limits). The offset counts from the start of `data`.
    pub fn files(&self) -> Result<Vec<SourceFile>> {
        let limit = self.data.len().saturating_mul(EXPANSION).saturating_add(ALLOWANCE).min(MAX_EXPANDED);
        let (mut decoder, mut archive) = (BzDecoder::new(&*self.data), Vec::new());
        let read = decoder.by_ref().take(limit as u64 + 1).read_to_end(&mut archive);
        let reached = decoder.total_in() as usize;
        if read.map_err(|error| damaged("bzip2 stream", &error).at(reached))? > limit {
            return Err(too_large(limit).at(reached));
        }
        unpack(&archive.into()).map_err(|error| damaged("tar archive", &error).at(0))
    }
}

fn unpack(archive: &Bytes) -> io::Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(&**archive).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let start = entry.raw_file_position();
            let end = start.checked_add(entry.size()).filter(|end| *end <= archive.len() as u64);
            let contents = archive.slice(start as usize..end.ok_or(io::ErrorKind::UnexpectedEof)? as usize);
            files.push(SourceFile::new(String::from_utf8_lossy(&entry.path_bytes()), contents));
        }
    }
    Ok(files)
}

fn damaged(what: &str, cause: &io::Error) -> Error {
    Error::new(ErrorKind::MalformedLibrary, format!("damaged {what}: {cause}"))
}

fn too_large(limit: usize) -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("the sources expand to more than {limit} bytes"))
}
