//! Libraries inside programs and dynamic libraries. Each is a section, or lies in one among other constants.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use memchr::memmem;
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{Architecture, FileKind, Object, ObjectSection, ReadCache, SectionKind};
use sha2::{Digest, Sha256};
use wootz_file::excerpt;

use crate::container::{Cursor, Front, HEADER_SIZE, MAGIC};
use crate::format::{Format, SNIFFED_BYTES};
use crate::{Error, ErrorKind, Result};

const MAX_ARCHITECTURES: usize = 16;
const MAX_LIBRARIES: usize = 4096;
const CHUNK_BYTES: usize = 256 << 10;

/// A library inside a Mach-O file, for [`Library::open_section`](crate::Library::open_section).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmbeddedLibrary {
    /// The name of its section. Where a universal file has different libraries in sections of one name, `@` and the
    /// architecture follow. Further libraries of the same name end in `.2`, `.3` and so on.
    pub name: String,
    /// The architectures that hold these very bytes, such as `arm64`.
    pub architectures: Vec<&'static str>,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl EmbeddedLibrary {
    /// The libraries in a Mach-O file, thin or universal. Any other file has none.
    ///
    /// # Errors
    /// Reading fails, or the Mach-O file is malformed.
    pub fn list(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        if !std::fs::metadata(&path)?.is_file() {
            return Ok(Vec::new());
        }
        let mut file = File::open(path)?;
        if Format::sniff(&file)? != Format::MachO {
            return Ok(Vec::new());
        }
        let sections = sections(&mut file)?;
        libraries(&mut file, &sections)
    }
}

/// Where the library of this name is, or without a name the only one.
pub(crate) fn select(reader: &mut (impl Read + Seek), name: Option<&str>) -> Result<Range<usize>> {
    let sections = sections(reader)?;
    let all = libraries(reader, &sections)?;
    let found = all.iter().find(|library| name.map_or(all.len() == 1, |name| library.name == name));
    if let Some(&EmbeddedLibrary { offset, size, .. }) = found {
        return Ok(offset as usize..(offset + size) as usize);
    }
    if all.is_empty() {
        let mut message = "the Mach-O file holds no Metal library".to_owned();
        for Section { name, range, .. } in &sections {
            if Format::of(&read_at(reader, range.clone(), SNIFFED_BYTES)?) == Format::Source {
                message += &format!(
                    "; its section `{}` is Metal source code, which it compiles as it runs",
                    excerpt(name)
                );
                break;
            }
        }
        return Err(Error::invalid(message));
    }
    let shown = all.iter().map(|library| format!("`{}`", excerpt(&library.name))).take(16);
    let names = shown.chain((all.len() > 16).then(|| "…".into())).collect::<Vec<_>>().join(", ");
    Err(Error::invalid(match name {
        Some(name) => format!("the Mach-O file has no library `{}`; it has {names}", excerpt(name)),
        None => format!("the Mach-O file holds {} libraries, so name the section of one: {names}", all.len()),
    }))
}

struct Section {
    name: String,
    architecture: &'static str,
    range: Range<u64>,
}

/// The sections that hold data, in file order, cut so that they lie in the file and do not overlap.
fn sections(reader: &mut (impl Read + Seek)) -> Result<Vec<Section>> {
    let malformed = |error| Error::new(ErrorKind::MalformedLibrary, format!("damaged Mach-O file: {error}"));
    let size = reader.seek(SeekFrom::End(0))?;
    let cache = &ReadCache::new(reader);
    fn extents(all: &[impl FatArch]) -> Vec<(u64, u64)> {
        all.iter().map(FatArch::file_range).collect()
    }
    let slices = match FileKind::parse(cache).map_err(malformed)? {
        FileKind::MachOFat32 => extents(MachOFatFile32::parse(cache).map_err(malformed)?.arches()),
        FileKind::MachOFat64 => extents(MachOFatFile64::parse(cache).map_err(malformed)?.arches()),
        _ => vec![(0, size)],
    };
    if slices.len() > MAX_ARCHITECTURES {
        return Err(too_many(MAX_ARCHITECTURES, "architectures"));
    }
    let mut sections = Vec::new();
    for (start, length) in slices {
        let program =
            object::File::parse(cache.range(start.min(size), length.min(size))).map_err(malformed)?;
        let architecture = match program.architecture() {
            Architecture::Aarch64 => "arm64",
            Architecture::Aarch64_Ilp32 => "arm64_32",
            Architecture::Arm => "arm",
            Architecture::X86_64 => "x86_64",
            Architecture::I386 => "i386",
            _ => "other",
        };
        for section in program.sections().filter(|section| section.kind() != SectionKind::Text) {
            let Some((offset, length)) = section.file_range() else { continue };
            let name = String::from_utf8_lossy(section.name_bytes().map_err(malformed)?).into_owned();
            let offset = start.saturating_add(offset);
            sections.push(Section {
                name,
                architecture,
                range: offset..offset.saturating_add(length).min(size),
            });
        }
    }
    sections.sort_by_key(|section| section.range.start);
    let mut end = 0;
    sections.retain_mut(|Section { range, .. }| {
        range.start = range.start.max(end);
        end = end.max(range.end);
        !range.is_empty()
    });
    Ok(sections)
}

fn libraries(reader: &mut (impl Read + Seek), sections: &[Section]) -> Result<Vec<EmbeddedLibrary>> {
    let is_universal = sections.iter().any(|section| section.architecture != sections[0].architecture);
    let (mut all, mut first_copies) = (Vec::<EmbeddedLibrary>::new(), HashMap::new());
    for Section { name, architecture, range: whole } in sections {
        let mut rest = whole.clone();
        while let Some(found) = find(reader, rest.clone(), whole.start)? {
            rest.start = found.end;
            let digest = is_universal.then(|| digest(reader, found.clone())).transpose()?;
            let first =
                digest.map_or(all.len(), |digest| *first_copies.entry((name, digest)).or_insert(all.len()));
            match all.get_mut(first) {
                Some(copy) if copy.architectures.contains(architecture) => {}
                Some(copy) => copy.architectures.push(architecture),
                None if first == MAX_LIBRARIES => return Err(too_many(MAX_LIBRARIES, "libraries")),
                None => all.push(EmbeddedLibrary {
                    name: name.clone(),
                    architectures: vec![architecture],
                    offset: found.start,
                    size: found.end - found.start,
                }),
            }
        }
    }

    let differs = |library: &EmbeddedLibrary| {
        all.iter().any(|other| other.name == library.name && other.architectures != library.architectures)
    };
    let (needs_architecture, mut uses) = (all.iter().map(differs).collect::<Vec<_>>(), HashMap::new());
    for (library, needs_architecture) in all.iter_mut().zip(needs_architecture) {
        if needs_architecture {
            library.name += &format!("@{}", library.architectures[0]);
        }
        if let count @ 2.. = *uses.entry(library.name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            library.name += &format!(".{count}");
        }
    }
    Ok(all)
}

/// The first library in `rest` of the section that starts at `section_start`. The magic alone makes one only at
/// that start, so that damage there is reported. Elsewhere it takes a sound header.
fn find(
    reader: &mut (impl Read + Seek),
    mut rest: Range<u64>,
    section_start: u64,
) -> Result<Option<Range<u64>>> {
    while !rest.is_empty() {
        let chunk = read_at(reader, rest.clone(), CHUNK_BYTES + HEADER_SIZE)?;
        for at in memmem::find_iter(&chunk, MAGIC).take_while(|&at| at < CHUNK_BYTES) {
            let (start, header) = (rest.start + at as u64, &chunk[at..chunk.len().min(at + HEADER_SIZE)]);
            let is_sound = |&size: &u64| {
                (HEADER_SIZE as u64..=rest.end - start).contains(&size)
                    && Front::read(&mut Cursor::new(&header.into(), 0), size).is_ok()
            };
            match Front::claimed_size(header).filter(is_sound) {
                Some(size) => return Ok(Some(start..start + size)),
                None if start == section_start => return Ok(Some(rest)),
                None => {}
            }
        }
        rest.start += CHUNK_BYTES as u64;
    }
    Ok(None)
}

fn digest(reader: &mut (impl Read + Seek), range: Range<u64>) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    for start in range.clone().step_by(CHUNK_BYTES) {
        hasher.update(read_at(reader, start..range.end, CHUNK_BYTES)?);
    }
    Ok(hasher.finalize().into())
}

/// The start of a range, up to `most` bytes.
fn read_at(reader: &mut (impl Read + Seek), range: Range<u64>, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start).min(most as u64) as usize];
    reader.seek(SeekFrom::Start(range.start))?;
    reader.read_exact(&mut bytes).map(|()| bytes)
}

fn too_many(limit: usize, what: &str) -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("the Mach-O file has more than {limit} {what}"))
}
