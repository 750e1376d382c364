//! Binary archives, which pair a library with machine code.

use std::ops::Range;

use crate::Bytes;

/// What surrounds a library that was read from a binary archive, which pairs it with machine code for some GPUs.
///
/// The library is the archive's first AIR slice. The other slices were made from that library, so they are written
/// back only while it is unchanged.
#[derive(Clone, Debug)]
pub struct FatWrapper {
    pub(crate) table: FatTable,
    pub(crate) others: Vec<FatSlice>,
    /// What precedes each slice in file order, and what follows the last.
    pub(crate) gaps: Vec<Bytes>,
    /// The library as it was read.
    pub(crate) library: Bytes,
}

impl FatWrapper {
    /// The slices other than the library, in the order of the table.
    pub fn other_slices(&self) -> &[FatSlice] {
        &self.others
    }
}

/// A slice of a [`FatWrapper`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FatSlice {
    /// The Mach-O CPU type: `0x0100_0013` for machine code of an Apple GPU, `0x0100_0017` for another library.
    pub cpu_type: u32,
    /// The Mach-O CPU subtype.
    pub cpu_subtype: u32,
    /// The content.
    pub data: Bytes,
}

#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) cpu_type: u32,
    pub(crate) cpu_subtype: u32,
    pub(crate) range: Range<usize>,
    pub(crate) alignment: u32,
}

/// The table of slices. They lie inside the file, after the table, and do not overlap.
#[derive(Clone, Debug)]
pub(crate) struct FatTable {
    pub(crate) magic: [u8; 4],
    pub(crate) records: Vec<Record>,
    /// Indices of `records`: all of them by offset, and that of the library.
    pub(crate) file_order: Vec<usize>,
    pub(crate) library: usize,
}
