//! The sorts of file that people hand over as a library.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;
use wootz_bitcode::MAX_MODULE_BYTES;

use crate::container::{Front, HEADER_SIZE, MAGIC, is_archive};
use crate::{Error, ErrorKind, Result};

/// Enough to get past the licence at the top of a source file.
pub(crate) const SNIFFED_BYTES: usize = 16 << 10;
/// The slices of a fat file have 32-bit offsets and sizes.
const MAX_STREAM_BYTES: u64 = 2 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Alone, or in a binary archive.
    Library,
    MachO,
    Module,
    Source,
    Unknown,
}

impl Format {
    pub fn of(start: &[u8]) -> Self {
        const METAL: [&str; 5] =
            ["metal_stdlib", "namespace metal", "kernel void", "[[kernel]]", "[[buffer("];
        let start = &start[..start.len().min(SNIFFED_BYTES)];
        match start {
            _ if start.starts_with(MAGIC) || is_archive(start) => Self::Library,
            [0xCE | 0xCF, 0xFA, 0xED, 0xFE, ..] | [0xCA, 0xFE, 0xBA, 0xBE | 0xBF, ..] => Self::MachO,
            [b'B', b'C', 0xC0, 0xDE, ..] | [0xDE, 0xC0, 0x17, 0x0B, ..] => Self::Module,
            _ if !start.contains(&0)
                && METAL.iter().any(|word| memmem::find(start, word.as_bytes()).is_some()) =>
            {
                Self::Source
            }
            _ => Self::Unknown,
        }
    }

    pub fn sniff(reader: impl Read) -> io::Result<Self> {
        read_start(reader).map(|start| Self::of(&start))
    }
}

/// Reads enough to tell the format, and of a library no more than its header.
fn read_start(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.by_ref().take(HEADER_SIZE as u64).read_to_end(&mut start)?;
    if !start.starts_with(MAGIC) {
        reader.take((SNIFFED_BYTES - HEADER_SIZE) as u64).read_to_end(&mut start)?;
    }
    Ok(start)
}

/// Reads one file from a stream. If it is of no known format, this reads only enough for the parser to say so.
pub(crate) fn read_stream(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = read_start(&mut reader)?;
    let size = match Format::of(&bytes) {
        Format::Source | Format::Unknown => 0,
        _ if bytes.starts_with(MAGIC) => Front::claimed_size(&bytes).unwrap_or(0),
        // One byte more, so that the parser refuses it.
        Format::Module => MAX_MODULE_BYTES as u64 + 1,
        _ => MAX_STREAM_BYTES,
    };
    reader.take(size.saturating_sub(bytes.len() as u64)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a file, unless its name says that it is source code and its content does not say otherwise.
pub(crate) fn open(path: &Path) -> Result<File> {
    let is_named_source = path.extension().is_some_and(|extension| extension == "metal") && path.is_file();
    if is_named_source && Format::sniff(File::open(path)?)? == Format::Unknown {
        return Err(source_code());
    }
    Ok(File::open(path)?)
}

pub(crate) fn source_code() -> Error {
    let message = "it is Metal source code, which only Apple's compiler reads; on a Mac, \
                   `xcrun metal NAME.metal -o NAME.metallib` makes a library of it, and `-c` an AIR module";
    Error::new(ErrorKind::Unsupported, message)
}
