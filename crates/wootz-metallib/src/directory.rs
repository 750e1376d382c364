//! Listing a library without loading it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::container::{Cursor, FatTable, Front, HEADER_SIZE, is_fat};
use crate::{Bytes, FunctionType, Header, LanguageVersion, Result, Uuid, file};

/// A library's table of contents. Reading it touches only the front of the file, a few percent of a large one, so
/// it does not notice damage further on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Directory {
    /// The versions and the target.
    pub header: Header,
    /// The UUID, if there is one.
    pub uuid: Option<Uuid>,
    /// The functions, in file order.
    pub functions: Vec<DirectoryEntry>,
}

/// What a [`Directory`] has of a [`Function`](crate::Function).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirectoryEntry {
    /// The function's name.
    pub name: String,
    /// What the function is for.
    pub function_type: FunctionType,
    /// The version of AIR that its module targets.
    pub air_version: LanguageVersion,
    /// The version of the shading language that its module targets.
    pub metal_version: LanguageVersion,
    /// The size of its module, which some old libraries do not list.
    pub module_size: Option<u64>,
    /// Whether it has reflection data.
    pub has_reflection: bool,
    /// Whether it refers to embedded sources.
    pub has_source: bool,
}

impl Directory {
    /// Reads the directory of the library in a file.
    ///
    /// # Errors
    /// Reading fails, the front of the library is malformed, or the file is not of the size that it gives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            Self::read(file)
        } else {
            Self::read(io::Cursor::new(file::read_stream(file)?))
        }
    }

    /// Reads the directory of the library that makes up the whole of a stream.
    ///
    /// # Errors
    /// Those of [`open`](Self::open).
    pub fn read(mut reader: impl Read + Seek) -> Result<Self> {
        let file_size = reader.seek(SeekFrom::End(0))?;
        let mut fetch = |offset: usize, length: u64| -> io::Result<Bytes> {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length.min(file_size) as usize)?;
            reader.seek(SeekFrom::Start(offset as u64))?;
            reader.by_ref().take(length).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        let (mut start, mut origin, mut size) = (fetch(0, HEADER_SIZE as u64)?, 0, file_size);
        if is_fat(&start) {
            let table = fetch(0, FatTable::size(&start))?;
            let library = FatTable::read(&mut Cursor::new(&table, 0), file_size)?.library_range();
            (origin, size) = (library.start, library.len() as u64);
            start = fetch(origin, size.min(HEADER_SIZE as u64))?;
        }
        let front = Front::read(&mut Cursor::new(&start, origin), size)?;

        let bytes = fetch(origin, front.public.offset.max(HEADER_SIZE as u64))?;
        let mut cursor = Cursor::new(&bytes, origin);
        cursor.take(HEADER_SIZE as u64, "the header")?;
        let listing = front.read_listing(&mut cursor, |entry| DirectoryEntry {
            name: entry.name,
            function_type: entry.function_type,
            air_version: entry.air_version,
            metal_version: entry.metal_version,
            module_size: entry.module_size,
            has_reflection: entry.reflection_offset.is_some(),
            has_source: entry.source_offset.is_some(),
        })?;
        Ok(Self { header: front.header, uuid: listing.uuid, functions: listing.entries })
    }
}
