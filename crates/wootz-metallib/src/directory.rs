//! Listing a library without loading it.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::container::{Cursor, Front, HEADER_SIZE, is_fat};
use crate::fat::FatTable;
use crate::format::{self, Format};
use crate::{Bytes, Function, FunctionType, Header, LanguageVersion, Library, Result, Uuid, file};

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
    /// Reads the directory of the library in a file, of any sort that [`Library::from_bytes`] takes.
    ///
    /// # Errors
    /// Reading fails, the front of the library is malformed, or the file is not of the size that it gives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_at(path.as_ref(), None)
    }

    /// Reads the directory of one of the libraries in a Mach-O file, by its [name](crate::EmbeddedLibrary::name).
    ///
    /// # Errors
    /// The file has no such library, or as for [`open`](Self::open).
    pub fn open_section(path: impl AsRef<Path>, section: &str) -> Result<Self> {
        Self::open_at(path.as_ref(), Some(section))
    }

    /// Reads the directory of the library that makes up the whole of a stream.
    ///
    /// # Errors
    /// Those of [`open`](Self::open).
    pub fn read(reader: impl Read + Seek) -> Result<Self> {
        Self::read_at(reader, None)
    }

    fn open_at(path: &Path, section: Option<&str>) -> Result<Self> {
        let file = format::open(path)?;
        if file.metadata()?.is_file() {
            Self::read_at(file, section)
        } else {
            Self::read_at(io::Cursor::new(format::read_stream(file)?), section)
        }
    }

    fn read_at(mut reader: impl Read + Seek, section: Option<&str>) -> Result<Self> {
        let (format, range) = file::locate(&mut reader, section)?;
        let file_size = range.len() as u64;
        let mut fetch = |offset: usize, length: u64| -> io::Result<Bytes> {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length.min(file_size) as usize)?;
            reader.seek(SeekFrom::Start(offset as u64))?;
            reader.by_ref().take(length).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        if format == Format::Module {
            return Library::from_bytes(fetch(0, file_size)?).map(Self::of);
        }
        let (mut origin, mut size) = (range.start, file_size);
        let mut start = fetch(origin, size.min(HEADER_SIZE as u64))?;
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

    fn of(library: Library) -> Self {
        let entry = |function: &Function| DirectoryEntry {
            name: function.name.clone(),
            function_type: function.function_type,
            air_version: function.air_version,
            metal_version: function.metal_version,
            module_size: Some(function.module.bytes().len() as u64),
            has_reflection: function.reflection_data.is_some(),
            has_source: function.source_id.is_some(),
        };
        Self {
            header: library.header,
            uuid: library.uuid(),
            functions: library.functions.iter().map(entry).collect(),
        }
    }
}
