//! The front of a library: its header, function list and header extension. Reading these is enough to list it.

use super::group::rules;
use super::output::{Output, narrow};
use super::{Cursor, GroupLayout, TagId, tag};
use crate::{Bytes, Error, FileType, FunctionType, Header, LanguageVersion, Platform, Result, Uuid, Version};

pub(crate) const MAGIC: &[u8; 4] = b"MTLB";
pub(crate) const HEADER_SIZE: usize = 88;

/// Where the header has the library's size.
const SIZE_POSITION: usize = 16;

/// The top bit of three of the header's fields is a flag.
const FLAG_16: u16 = 0x8000;
const FLAG_8: u8 = 0x80;

/// A section's extent, as the file gives it.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: u64,
    /// Where the file gives it.
    position: usize,
}

impl Extent {
    fn read(cursor: &mut Cursor) -> Result<Self> {
        let position = cursor.position();
        Ok(Self {
            offset: cursor.u64("a section's offset")?,
            size: cursor.u64("a section's size")?,
            position,
        })
    }

    fn check(self, cursor: &Cursor, library_size: u64) -> Result<Self> {
        let Self { offset, size, position } = self;
        if offset.checked_add(size).is_none_or(|end| end > library_size) {
            let message = format!(
                "a section of {size} bytes at {offset} lies outside the library's {library_size} bytes"
            );
            return Err(cursor.at(position).malformed(message));
        }
        Ok(self)
    }

    /// Moves `cursor` to the section, and returns what lay in between.
    pub(super) fn approach<'a>(self, cursor: &mut Cursor<'a>) -> Result<Cursor<'a>> {
        let Some(gap) = self.offset.checked_sub(cursor.position() as u64) else {
            let message =
                format!("the section at {} starts before the end of the one that precedes it", self.offset);
            return Err(cursor.at(self.position).malformed(message));
        };
        cursor.take(gap, "the space before a section")
    }
}

/// A decoded header. Every extent lies inside the library.
pub(crate) struct Front {
    pub header: Header,
    size: u64,
    list: Extent,
    pub public: Extent,
    pub(super) private: Extent,
    pub(super) modules: Extent,
}

/// A function as the list gives it. Offsets count from the start of their sections.
pub(crate) struct Entry {
    /// Where the entry is.
    pub position: usize,
    pub name: String,
    pub function_type: FunctionType,
    pub hash: [u8; 32],
    pub air_version: LanguageVersion,
    pub metal_version: LanguageVersion,
    pub public_offset: u64,
    pub private_offset: u64,
    pub module_offset: u64,
    pub module_size: Option<u64>,
    pub source_offset: Option<u64>,
    pub reflection_offset: Option<u64>,
    pub layout: GroupLayout,
}

/// What lies between the header and the public metadata.
pub(crate) struct Listing<T> {
    pub(super) after_header: Bytes,
    pub entries: Vec<T>,
    pub(super) extension: Option<GroupLayout>,
    pub(super) after_extension: Bytes,
    pub(super) sections: Vec<(TagId, Extent)>,
    pub uuid: Option<Uuid>,
}

impl Front {
    /// The size that a library's header gives, if `start` has that much of one.
    pub fn claimed_size(start: &[u8]) -> Option<u64> {
        let bytes = start.get(SIZE_POSITION..)?.first_chunk().filter(|_| start.starts_with(MAGIC))?;
        Some(u64::from_le_bytes(*bytes))
    }

    /// Reads the header of a library that is `actual_size` bytes long.
    pub fn read(cursor: &mut Cursor, actual_size: u64) -> Result<Self> {
        if !cursor.rest().starts_with(MAGIC) {
            return Err(cursor.malformed("not a Metal library: it does not start with `MTLB`"));
        }
        let mut cursor = cursor.take(HEADER_SIZE as u64, "the header")?;
        cursor.array::<4>("the magic")?;
        let mut half = || cursor.u16("the header");
        let (major, minor, patch) = (half()?, half()?, half()?);
        let ([file_type, platform], platform_major) = (half()?.to_le_bytes(), half()?);
        let [platform_minor, platform_patch] = half()?.to_le_bytes();
        let header = Header {
            file_version: Version::new((major & !FLAG_16).into(), minor.into(), patch.into()),
            is_macos: major & FLAG_16 != 0,
            file_type: FileType(file_type & !FLAG_8),
            is_stub: file_type & FLAG_8 != 0,
            platform: Platform(platform & !FLAG_8),
            is_64_bit: platform & FLAG_8 != 0,
            platform_version: Version::new(
                platform_major.into(),
                platform_minor.into(),
                platform_patch.into(),
            ),
        };
        let size = cursor.u64("the library's size")?;
        if size != actual_size {
            let fault = if size > actual_size { "is cut short" } else { "is followed by other data" };
            let message =
                format!("the library {fault}: its header gives {size} bytes, and there are {actual_size}");
            return Err(cursor.at(SIZE_POSITION).malformed(message));
        }
        let mut extent = || Extent::read(&mut cursor)?.check(&cursor, size);
        Ok(Self { header, size, list: extent()?, public: extent()?, private: extent()?, modules: extent()? })
    }

    /// Reads from the end of the header to the public metadata, keeping what `keep` makes of each entry.
    pub fn read_listing<T>(&self, cursor: &mut Cursor, keep: impl Fn(Entry) -> T) -> Result<Listing<T>> {
        let after_header = self.list.approach(cursor)?.take_rest();
        // The size of the list leaves out the count.
        let count = cursor.u32("the number of functions")?;
        let mut list = cursor.take(self.list.size, "the function list")?;
        let entries = list.repeat(count, |list| read_entry(list).map(&keep))?;
        list.finish("the function list")?;

        let mut gap = self.public.approach(cursor)?;
        let (mut extension, mut sections, mut uuid) = (None, Vec::new(), None);
        if !gap.rest().is_empty() {
            extension = Some(rules::EXTENSION.read(&mut gap, |id, payload| {
                match id {
                    tag::UUID => uuid = Some(Uuid(payload.array("the UUID")?)),
                    _ => sections.push((id, Extent::read(payload)?.check(payload, self.size)?)),
                }
                Ok(())
            })?);
        }
        sections.sort_by_key(|(_, extent)| (extent.offset, extent.size));
        Ok(Listing { after_header, entries, extension, after_extension: gap.take_rest(), sections, uuid })
    }
}

fn read_entry(cursor: &mut Cursor) -> Result<Entry> {
    let position = cursor.position();
    let (mut name, mut function_type, mut hash) = (String::new(), 0, [0; 32]);
    let (mut offsets, mut versions) = ([0; 3], [LanguageVersion::default(); 2]);
    let (mut module_size, mut source_offset, mut reflection_offset) = (None, None, None);
    let layout = rules::FUNCTION.read(cursor, |id, payload| {
        match id {
            tag::NAME => name = payload.string("a function's name")?,
            tag::TYPE => function_type = payload.u8("a function's type")?,
            tag::HASH => hash = payload.array("a module's hash")?,
            tag::OFFT => {
                for offset in &mut offsets {
                    *offset = payload.u64("a function's offset")?;
                }
            }
            tag::VERS => {
                for version in &mut versions {
                    *version = LanguageVersion::new(payload.u16("a version")?, payload.u16("a version")?);
                }
            }
            tag::MDSZ => module_size = Some(payload.u64("a module's size")?),
            tag::SOFF => source_offset = Some(payload.u64("a source archive's offset")?),
            _ => reflection_offset = Some(payload.u64("a reflection entry's offset")?),
        }
        Ok(())
    })?;
    let ([public_offset, private_offset, module_offset], [air_version, metal_version]) = (offsets, versions);
    Ok(Entry {
        position,
        name,
        function_type: FunctionType(function_type),
        hash,
        air_version,
        metal_version,
        public_offset,
        private_offset,
        module_offset,
        module_size,
        source_offset,
        reflection_offset,
        layout,
    })
}

/// Writes the header as far as the library's size.
pub(super) fn write_header(out: &mut Output, header: &Header) -> Result<()> {
    let Header { file_version: file, platform_version: platform, .. } = *header;
    let flagged = |value: u32, flag_bit: u16, flag: bool, what: &str| match u16::try_from(value) {
        Ok(value) if value < flag_bit => Ok(value | if flag { flag_bit } else { 0 }),
        _ => Err(Error::invalid(format!("{what} is {value}, but must be less than {flag_bit}"))),
    };
    out.put(MAGIC);
    out.put(&flagged(file.major, FLAG_16, header.is_macos, "the major file version")?.to_le_bytes());
    out.put(&narrow::<u16>(file.minor as usize, "the minor file version")?.to_le_bytes());
    out.put(&narrow::<u16>(file.patch as usize, "the patch file version")?.to_le_bytes());
    out.put(&[flagged(header.file_type.0.into(), FLAG_8.into(), header.is_stub, "the file type")? as u8]);
    out.put(&[flagged(header.platform.0.into(), FLAG_8.into(), header.is_64_bit, "the platform")? as u8]);
    out.put(&narrow::<u16>(platform.major as usize, "the major platform version")?.to_le_bytes());
    out.put(&[narrow(platform.minor as usize, "the minor platform version")?]);
    out.put(&[narrow(platform.patch as usize, "the patch platform version")?]);
    Ok(())
}
