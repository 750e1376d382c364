//! `.npz` files: zip archives of `.npy` files.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use wootz_file::excerpt;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::source::{ReadSeek, Source, unreadable};
use super::{MAX_TENSORS, error, npy};
use crate::{Array, Device, Error, ErrorKind, Result};

const SUFFIX: &str = ".npy";

pub(super) struct Npz {
    label: String,
    archive: ZipArchive<Box<dyn ReadSeek>>,
    /// Each array's name, and its index among the members.
    arrays: Vec<(String, usize)>,
}

impl Npz {
    pub fn open(source: Source) -> Result<Self> {
        let label = source.label.clone();
        let (failed, invalid) =
            (|cause| damaged(&label, cause), |why| error(ErrorKind::BadFile, &label, why));
        let mut reader = source.into_seekable()?;
        let count = large_count(&mut reader).map_err(|cause| unreadable(&label, cause))?;
        if let Some(count) = count.filter(|&count| count > MAX_TENSORS as u64) {
            return Err(invalid(format!("it has {count} members; the most is {MAX_TENSORS}")));
        }
        let archive = ZipArchive::new(reader).map_err(failed)?;
        if archive.has_duplicate_names() {
            return Err(invalid("two of its members have the same name".into()));
        }
        let mut arrays = Vec::new();
        for (index, name) in archive.file_names().enumerate() {
            arrays.extend(name.map_err(failed)?.strip_suffix(SUFFIX).map(|name| (name.into(), index)));
        }
        if arrays.is_empty() && !archive.is_empty() {
            let why =
                "it is a zip archive with no .npy file in it; convert a PyTorch checkpoint to safetensors";
            return Err(invalid(why.into()));
        }
        Ok(Self { label, archive, arrays })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.arrays.iter().map(|(name, _)| &name[..])
    }

    pub fn load(&mut self, index: usize, device: &Device) -> Result<Array> {
        let (name, index) = &self.arrays[index];
        let label = format!("{}:{}", self.label, excerpt(name));
        let member = self.archive.by_index(*index).map_err(|cause| damaged(&label, cause))?;
        let len = member.size();
        let mut source = Source::member(label, member, len);
        let array = npy::load(&mut source, device)?;
        // The checksum is compared only when a read meets the end.
        match source.read_up_to(1)?[..] {
            [] => Ok(array),
            _ => Err(source.invalid("it goes on after its last element")),
        }
    }
}

/// The count of members in an archive's ZIP64 record, which any with more than 65,535 has. It is read here because
/// [`ZipArchive::new`] first makes room for them all.
fn large_count(archive: &mut (impl Read + Seek)) -> io::Result<Option<u64>> {
    /// The record's locator, the end record, and the longest comment.
    const TAIL_BYTES: u64 = 20 + 22 + 0xFFFF;
    let (len, mut tail) = (archive.seek(SeekFrom::End(0))?, Vec::new());
    archive.seek(SeekFrom::Start(len.saturating_sub(TAIL_BYTES)))?;
    archive.read_to_end(&mut tail)?;
    let is_locator = |bytes: &&[u8]| bytes.starts_with(b"PK\x06\x07") && bytes.ends_with(b"PK\x05\x06");
    let Some(locator) = tail.windows(24).rfind(is_locator) else { return Ok(None) };
    let number = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().expect("eight bytes"));
    let mut record = [0; 40];
    archive.seek(SeekFrom::Start(number(&locator[8..16]).min(len)))?;
    archive.read_exact(&mut record)?;
    Ok(record.starts_with(b"PK\x06\x06").then(|| number(&record[24..32]).max(number(&record[32..]))))
}

fn damaged(label: &str, cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) => unreadable(label, cause),
        _ => error(ErrorKind::BadFile, label, excerpt(&format!("it cannot be read as a .npz file: {cause}"))),
    }
}

/// A file that is ready to be written. Like NumPy's `savez`, it does not compress.
pub(super) struct Draft<'a> {
    members: Vec<(String, npy::Draft<'a>)>,
    old: Option<Npz>,
}

impl<'a> Draft<'a> {
    /// A file with `arrays`, and with the other members of `old`, whatever they are.
    pub fn new(arrays: &[(&str, &'a Array)], old: Option<Npz>) -> Result<Self, String> {
        let member =
            |&(name, array): &(&str, &'a Array)| Ok((format!("{name}{SUFFIX}"), npy::Draft::new(array)?));
        Ok(Self { members: arrays.iter().map(member).collect::<Result<_, String>>()?, old })
    }

    pub fn write(self, file: &File) -> io::Result<()> {
        let mut writer = ZipWriter::new(BufWriter::new(file));
        if let Some(Npz { mut archive, .. }) = self.old {
            for index in 0..archive.len() {
                let member = archive.by_index_raw(index)?;
                if !self.members.iter().any(|(name, _)| name.as_bytes() == member.name_raw()) {
                    writer.raw_copy_file(member)?;
                }
            }
        }
        let options =
            SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
        for (name, member) in self.members {
            writer.start_file(name, options)?;
            member.write(&mut writer)?;
        }
        writer.finish()?.flush()
    }
}
