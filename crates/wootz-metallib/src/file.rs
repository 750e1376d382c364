//! Reading and writing libraries.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use wootz_bitcode::MAX_MODULE_BYTES;

use crate::format::{self, Format};
use crate::{Bytes, Error, ErrorKind, Library, Module, Result, container, macho};

impl Library {
    /// Reads a library. A `Vec<u8>` is taken over without copying. The bytes may also be:
    /// - a binary archive, for its first AIR slice;
    /// - a Mach-O file, thin or universal, with one library in it;
    /// - an AIR module, for a library of its entry points with what reflection data can be derived.
    ///
    /// This checks the container. It hashes and decodes neither modules, reflection data nor sources: see
    /// [`verify`](Self::verify).
    ///
    /// # Errors
    /// The file is malformed, or is arranged in a way that could not be written back exactly.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        from_memory(&bytes.into(), None)
    }

    /// Reads a library from a stream, and stops where its header says that it ends. The other sorts of file have no
    /// such field, and take the rest of the stream.
    ///
    /// # Errors
    /// Reading fails, or as for [`from_bytes`](Self::from_bytes).
    pub fn read(reader: impl Read) -> Result<Self> {
        Self::from_bytes(format::read_stream(reader)?)
    }

    /// Reads the library in a file. To list its functions, [`Directory`](crate::Directory) is quicker.
    ///
    /// # Errors
    /// Reading fails, or as for [`from_bytes`](Self::from_bytes).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        open(path.as_ref(), None)
    }

    /// Reads one of the libraries in a Mach-O file, by its [name](crate::EmbeddedLibrary::name).
    ///
    /// # Errors
    /// The file has no such library, or as for [`open`](Self::open).
    pub fn open_section(path: impl AsRef<Path>, section: &str) -> Result<Self> {
        open(path.as_ref(), Some(section))
    }

    /// The library as a file's bytes.
    ///
    /// # Errors
    /// The format cannot hold some field (a string with a NUL, a tag of more than 65,535 bytes), two source archives
    /// have one id, a function's `source_id` names no archive, or a function of a bare module is neither a kernel
    /// nor visible.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(container::write(&self.settled())?.to_vec())
    }

    /// Writes the library to a stream, with no second copy in memory. The writer needs no buffer.
    ///
    /// # Errors
    /// Writing fails, or as for [`to_bytes`](Self::to_bytes), in which case nothing is written.
    pub fn write(&self, writer: impl Write) -> Result<()> {
        Ok(container::write(&self.settled())?.write_to(writer)?)
    }

    /// Writes the library to a file, which is replaced whole or left as it was. It may be the one that was opened.
    ///
    /// # Errors
    /// Those of [`write`](Self::write). The file is read-only, a link to nothing, or a Mach-O file, of which a
    /// library is only a part.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, library) = (path.as_ref(), self.settled());
        if path.is_file() && File::open(path).and_then(Format::sniff).is_ok_and(|it| it == Format::MachO) {
            return Err(Error::invalid(
                "it is a Mach-O file, and a library written in its place would destroy it",
            ));
        }
        let output = container::write(&library)?;
        Ok(wootz_file::replace(path, |file| output.write_to(file))?)
    }
}

impl Module {
    /// Reads an `.air` or `.bc` file.
    ///
    /// # Errors
    /// Reading fails, the file is source code, or as for [`from_bitcode`](Self::from_bitcode).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = format::read_stream(format::open(path.as_ref())?)?;
        if Format::of(&bytes) == Format::Source {
            Err(format::source_code())
        } else {
            Self::from_bitcode(&bytes)
        }
    }
}

fn open(path: &Path, section: Option<&str>) -> Result<Library> {
    let mut file = format::open(path)?;
    if !file.metadata()?.is_file() {
        return from_memory(&format::read_stream(file)?.into(), section);
    }
    let (format, range) = locate(&mut file, section)?;
    parse(format, &read_range(file, range.clone())?, range.start)
}

fn from_memory(bytes: &Bytes, section: Option<&str>) -> Result<Library> {
    let (format, range) = locate(&mut io::Cursor::new(&**bytes), section)?;
    parse(format, &bytes.slice(range.clone()), range.start)
}

fn parse(format: Format, bytes: &Bytes, origin: usize) -> Result<Library> {
    match format {
        Format::Module => Library::from_bare_module(&Module::from_bitcode(bytes)?),
        _ => container::read(bytes, origin),
    }
}

/// What sort of file this is, and the part of it to parse.
pub(crate) fn locate(
    reader: &mut (impl Read + Seek),
    section: Option<&str>,
) -> Result<(Format, Range<usize>)> {
    let size = usize::try_from(reader.seek(SeekFrom::End(0))?).unwrap_or(usize::MAX);
    reader.rewind()?;
    let format = Format::sniff(&mut *reader)?;
    let range = match (format, section) {
        (Format::Source, _) => return Err(format::source_code()),
        (Format::MachO, _) => macho::select(reader, section)?,
        (_, Some(_)) => return Err(Error::invalid("it is not a Mach-O file, so it has no sections")),
        (Format::Module, None) if size > MAX_MODULE_BYTES => {
            let message = format!("the module is larger than {} MiB", MAX_MODULE_BYTES >> 20);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        // This is enough for the parser to say what is wrong.
        (Format::Unknown, None) => 0..size.min(container::HEADER_SIZE),
        _ => 0..size,
    };
    Ok((format, range))
}

fn read_range(mut file: File, range: Range<usize>) -> io::Result<Bytes> {
    file.seek(SeekFrom::Start(range.start as u64))?;
    #[cfg(target_os = "linux")]
    if let Some(mut memory) = huge_pages(range.len()) {
        file.read_exact(&mut memory)?;
        return Ok(Bytes::owning(memory));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(range.len())?;
    file.take(range.len() as u64).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Memory for a large file. Faulting in ordinary pages is most of the time that an edit takes: reading and freeing
/// 153 MB took 130 ms with them and 20 ms with huge ones (AMD EPYC virtual machine). The file itself is not mapped,
/// since it could then change under the library.
#[cfg(target_os = "linux")]
fn huge_pages(size: usize) -> Option<memmap2::MmapMut> {
    const WORTHWHILE: usize = 4 << 20; // two huge pages
    let memory = memmap2::MmapMut::map_anon(Some(size).filter(|size| *size >= WORTHWHILE)?).ok()?;
    memory.advise(memmap2::Advice::HugePage).ok().map(|()| memory)
}
