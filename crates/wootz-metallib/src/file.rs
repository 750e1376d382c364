//! Getting a library's bytes from and to the file system.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::Bytes;
use crate::container::{Front, HEADER_SIZE, MAGIC, is_fat};

/// The slices of a fat file have 32-bit offsets and sizes.
const MAX_FAT_SIZE: u64 = 2 << 32;

/// Reads one library. If the stream does not start as one, this reads only enough for the parser to say so.
pub(crate) fn read_stream(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.by_ref().take(HEADER_SIZE as u64).read_to_end(&mut bytes)?;
    let size = if is_fat(&bytes) { MAX_FAT_SIZE } else { Front::claimed_size(&bytes).unwrap_or(0) };
    reader.take(size.saturating_sub(bytes.len() as u64)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads the whole of a file, unless it does not start as a library.
pub(crate) fn read_file(path: &Path) -> io::Result<Bytes> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes == MAGIC || is_fat(&bytes) {
        #[cfg(target_os = "linux")]
        if let Some(mut memory) = huge_pages(file.metadata()?.len()) {
            bytes.chain(file).read_exact(&mut memory)?;
            return Ok(Bytes::owning(memory));
        }
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes.into())
}

/// Memory for a large file. Faulting in ordinary pages is most of the time that an edit takes: reading and freeing
/// 153 MB took 130 ms with them and 20 ms with huge ones (AMD EPYC virtual machine). The file itself is not mapped,
/// since it could then change under the library.
#[cfg(target_os = "linux")]
fn huge_pages(size: u64) -> Option<memmap2::MmapMut> {
    const WORTHWHILE: usize = 4 << 20; // two huge pages
    let memory =
        memmap2::MmapMut::map_anon(usize::try_from(size).ok().filter(|size| *size >= WORTHWHILE)?).ok()?;
    memory.advise(memmap2::Advice::HugePage).ok().map(|()| memory)
}

/// Writes a new file beside `path`, and renames it over `path` once it is complete. A link is followed, and the
/// permissions are kept. What is not a regular file, such as a pipe, cannot be replaced and is written directly.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    let path = match &existing {
        Some(metadata) if !metadata.is_file() => return write(&File::create(path)?),
        Some(_) => &fs::canonicalize(path)?,
        None => path,
    };
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Creating the file here gives it the permissions of any new file, and errors that do not name it.
    let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(metadata) = existing {
        temporary.as_file().set_permissions(metadata.permissions())?;
    }
    write(temporary.as_file())?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}
