//! The wrapper of a binary archive: a Mach-O style table of slices, with big-endian fields.

use std::collections::HashMap;
use std::ops::Range;

use super::Cursor;
use super::output::{Output, narrow};
use crate::fat::{FatTable, Record};
use crate::{Bytes, ErrorKind, FatSlice, FatWrapper, Result};

const MAGICS: [[u8; 4]; 2] = [[0xCB, 0xFE, 0xBA, 0xBE], [0xCA, 0xFE, 0xBA, 0xBE]];
const AIR_CPU_TYPE: u32 = 0x0100_0017;
const RECORD_SIZE: u64 = 20;

/// The largest alignment that Apple's `lipo` accepts, as a power of two.
const MAX_ALIGNMENT: u32 = 15;

pub(crate) fn is_fat(file: &[u8]) -> bool {
    MAGICS.iter().any(|magic| file.starts_with(magic))
}

/// Tells a binary archive from a universal program, which may have the same magic, by the start of the file.
pub(crate) fn is_archive(start: &[u8]) -> bool {
    let table = start.get(8..start.len().min(FatTable::size(start).try_into().unwrap_or(usize::MAX)));
    let mut records = table.unwrap_or_default().chunks(RECORD_SIZE as usize);
    start.starts_with(&MAGICS[0])
        || is_fat(start) && records.any(|it| it.starts_with(&AIR_CPU_TYPE.to_be_bytes()))
}

impl FatTable {
    /// The size of the table that a fat file starts with.
    pub fn size(start: &[u8]) -> u64 {
        let count =
            start.get(4..).and_then(|rest| rest.first_chunk()).map_or(0, |count| u32::from_be_bytes(*count));
        8 + RECORD_SIZE * u64::from(count)
    }

    pub fn read(cursor: &mut Cursor, file_size: u64) -> Result<Self> {
        let mut cursor = cursor.take(Self::size(cursor.rest()), "the table of slices")?;
        let (magic, count) =
            (cursor.array("the magic")?, u32::from_be_bytes(cursor.array("the number of slices")?));
        let records = cursor.repeat(count, |cursor| {
            let record = cursor.clone();
            let mut word = || cursor.array("a slice's record").map(u32::from_be_bytes);
            let (cpu_type, cpu_subtype, offset, size, alignment) =
                (word()?, word()?, word()?, word()?, word()?);
            if u64::from(offset) + u64::from(size) > file_size {
                return Err(record.malformed(format!(
                    "a slice of {size} bytes at {offset} lies outside the file's {file_size}"
                )));
            }
            if alignment > MAX_ALIGNMENT {
                return Err(record.malformed(format!("a slice asks for an alignment of 2^{alignment}")));
            }
            Ok(Record {
                cpu_type,
                cpu_subtype,
                range: offset as usize..offset as usize + size as usize,
                alignment,
            })
        })?;

        let mut file_order: Vec<_> = (0..records.len()).collect();
        file_order.sort_by_key(|index| (records[*index].range.start, records[*index].range.end));
        let mut end = cursor.position();
        for &index in &file_order {
            if records[index].range.start < std::mem::replace(&mut end, records[index].range.end) {
                let record = cursor.at(8 + index * RECORD_SIZE as usize);
                return Err(record.malformed("a slice overlaps another, or the table of slices"));
            }
        }
        let library = records.iter().position(|record| record.cpu_type == AIR_CPU_TYPE);
        let library = library
            .ok_or_else(|| cursor.at(4).error(ErrorKind::Unsupported, "the fat file has no AIR slice"))?;
        Ok(Self { magic, records, file_order, library })
    }

    pub fn library_range(&self) -> Range<usize> {
        self.records[self.library].range.clone()
    }
}

impl FatWrapper {
    /// Reads the wrapper, and says where the library is.
    pub(super) fn read(file: &Bytes) -> Result<(Self, Range<usize>)> {
        let mut cursor = Cursor::new(file, 0);
        let table = FatTable::read(&mut cursor, file.len() as u64)?;
        let (mut gaps, mut end) = (Vec::new(), cursor.position());
        for range in table.file_order.iter().map(|index| &table.records[*index].range) {
            gaps.push(file.slice(end..range.start));
            end = range.end;
        }
        gaps.push(file.slice(end..file.len()));
        let mut others: Vec<_> = (table.records.iter())
            .map(|&Record { cpu_type, cpu_subtype, ref range, .. }| FatSlice {
                cpu_type,
                cpu_subtype,
                data: file.slice(range.clone()),
            })
            .collect();
        others.remove(table.library);
        let library = table.library_range();
        Ok((Self { table, others, gaps, library: file.slice(library.clone()) }, library))
    }

    pub(super) fn wrap<'a>(&'a self, mut library: Output<'a>) -> Result<Output<'a>> {
        let FatTable { magic, records, file_order, .. } = &self.table;
        let is_unchanged = library.equals(&self.library);
        let stays = |index: &usize| is_unchanged || *index == self.table.library;
        let mut out = Output::default();
        out.put(magic);
        out.put(&((0..records.len()).filter(stays).count() as u32).to_be_bytes());
        let mut extents = HashMap::new();
        for index in (0..records.len()).filter(stays) {
            let record = &records[index];
            out.put([record.cpu_type, record.cpu_subtype].map(u32::to_be_bytes).as_flattened());
            extents.insert(index, (out.blank(), out.blank()));
            out.put(&record.alignment.to_be_bytes());
        }
        for (&index, gap) in file_order.iter().zip(&self.gaps).filter(|(index, _)| stays(index)) {
            let record = &records[index];
            if is_unchanged && out.len() + gap.len() == record.range.start {
                out.borrow(gap);
            } else {
                out.align(1 << record.alignment);
            }
            let start = out.len();
            if index == self.table.library {
                out.append(std::mem::take(&mut library));
            } else {
                out.borrow(&self.others[index - usize::from(index > self.table.library)].data);
            }
            let (offset, size) = extents[&index];
            out.fill(offset, narrow::<u32>(start, "a slice's offset")?.to_be_bytes());
            out.fill(size, narrow::<u32>(out.len() - start, "a slice's size")?.to_be_bytes());
        }
        if is_unchanged {
            out.borrow(&self.gaps[records.len()]);
        }
        Ok(out)
    }
}
