//! The container under LLVM's bitcode: blocks of records, packed bit by bit through abbreviations.

mod tree;
mod write;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

pub(crate) use self::tree::{Item, Stored, Tree};
pub(crate) use self::write::Writer;
use crate::error::{Error, ErrorKind, Result};

/// The size of the largest module, just under 512 MiB, in which bits can be counted in 32 bits.
pub const MAX_MODULE_BYTES: usize = u32::MAX as usize / 8;

const WRAPPER_MAGIC: [u8; 4] = 0x0B17_C0DE_u32.to_le_bytes();
const MAGIC: [u8; 4] = *b"BC\xC0\xDE";
const TOP_LEVEL_WIDTH: u32 = 2;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
/// What a record costs in the expansion budget, beyond its operands.
const RECORD_COST: usize = 8;

// What an entry of a block starts with. Higher numbers are records, by their abbreviations.
const END_BLOCK: u64 = 0;
const START_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;

static UNABBREVIATED: Abbreviation =
    Abbreviation { code: Scalar::Variable(6), scalars: Vec::new(), tail: Tail::Array(Scalar::Variable(6)) };

/// A position in a run of bits, least significant first.
#[derive(Clone)]
pub(crate) struct Bits<'a> {
    /// The input up to the end of the run, so that positions are offsets in the input.
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(input: &'a [u8], range: Range<usize>) -> Self {
        Self { bytes: &input[..range.end], position: range.start * 8 }
    }

    fn offset(&self) -> usize {
        self.position / 8
    }

    fn remaining(&self) -> usize {
        self.bytes.len() * 8 - self.position
    }

    fn error(&self, kind: ErrorKind, message: &str) -> Error {
        Error::new(kind, self.offset(), message)
    }

    /// Reads at most 32 bits.
    #[inline]
    fn fixed(&mut self, width: u32) -> Result<u64> {
        let rest = &self.bytes[self.offset()..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None if width as usize > self.remaining() => {
                return Err(self.error(ErrorKind::Truncated, "the data ends inside a record"));
            }
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = (word >> (self.position % 8)) & ((1 << width) - 1);
        self.position += width as usize;
        Ok(value)
    }

    /// Reads a number in chunks of 2 to 32 bits, whose top bit says that another follows.
    #[inline]
    pub fn variable(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        while shift < 64 {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
            shift += width - 1;
        }
        Err(self.error(ErrorKind::Malformed, "a number is longer than 64 bits"))
    }

    /// Reads how many items follow, each of which takes at least one bit.
    fn count(&mut self, width: u32) -> Result<usize> {
        match usize::try_from(self.variable(width)?) {
            Ok(count) if count <= self.remaining() => Ok(count),
            _ => Err(self.error(ErrorKind::Truncated, "a count is larger than the data that remains")),
        }
    }
}

#[derive(Clone, Copy)]
enum Scalar {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
}

impl Scalar {
    #[inline]
    fn read(self, bits: &mut Bits<'_>) -> Result<u64> {
        match self {
            Self::Literal(value) => Ok(value),
            Self::Fixed(width) => bits.fixed(width),
            Self::Variable(width) => bits.variable(width),
            Self::Char6 => Ok(CHAR6[bits.fixed(6)? as usize].into()),
        }
    }
}

enum Tail {
    None,
    Array(Scalar),
    Blob,
}

pub(crate) struct Abbreviation {
    code: Scalar,
    scalars: Vec<Scalar>,
    tail: Tail,
}

/// One record. Its storage is reused for the next.
#[derive(Default)]
pub(crate) struct Record {
    pub code: u64,
    pub operands: Vec<u64>,
    /// The bytes of the input that it carries whole.
    pub blob: Range<usize>,
    pub offset: usize,
    abbreviation: u64,
}

/// A block whose header has been read. The stream is past it, so dropping this skips the block.
#[derive(Clone)]
pub(crate) struct Header {
    pub id: u64,
    width: u32,
    pub body: Range<usize>,
}

/// A block that is being read.
pub(crate) struct Block<'a> {
    bits: Bits<'a>,
    width: u32,
    abbreviations: Abbreviations,
}

struct Abbreviations {
    /// Those that every block with this id starts with.
    inherited: Rc<Vec<Rc<Abbreviation>>>,
    own: Vec<Rc<Abbreviation>>,
}

impl Abbreviations {
    fn get(&self, id: u64) -> Option<&Rc<Abbreviation>> {
        let index = id.checked_sub(PLAIN_RECORD + 1)? as usize;
        self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()))
    }
}

pub(crate) enum Entry {
    Record,
    Block(Header),
}

/// What all blocks of one module share.
pub(crate) struct Stream<'a> {
    pub input: &'a [u8],
    bitcode: Range<usize>,
    inherited: HashMap<u64, Rc<Vec<Rc<Abbreviation>>>>,
    /// How many more operands and name bytes the input may expand to.
    budget: usize,
}

impl<'a> Stream<'a> {
    /// Finds the bitcode in `input`, which may have a wrapper.
    pub fn open(input: &'a [u8]) -> Result<Self> {
        let mut bitcode = 0..input.len();
        if input.starts_with(&WRAPPER_MAGIC) {
            let mut header = Bits::new(input, 4..input.len());
            let (_version, start, size) = (header.fixed(32)?, header.fixed(32)?, header.fixed(32)?);
            if start + size > input.len() as u64 {
                return Err(Error::new(ErrorKind::Truncated, 8, "the wrapper points past the end"));
            }
            bitcode = start as usize..(start + size) as usize;
        }
        if !input[bitcode.clone()].starts_with(&MAGIC) {
            return Err(Error::new(ErrorKind::NotBitcode, bitcode.start, "no LLVM bitcode magic"));
        }
        if input.len() > MAX_MODULE_BYTES {
            return Err(Error::new(ErrorKind::Limit, 0, "the module is larger than 512 MiB"));
        }
        Ok(Self { input, budget: bitcode.len() * 8, bitcode, inherited: HashMap::new() })
    }

    /// The outermost blocks. They end at the first word that starts no block, as padding may follow.
    pub fn top_level(&self) -> Result<Vec<Header>> {
        let mut bits = Bits::new(self.input, self.bitcode.start + MAGIC.len()..self.bitcode.end);
        let mut headers = Vec::new();
        while bits.remaining() > 0 && bits.fixed(TOP_LEVEL_WIDTH)? == START_BLOCK {
            headers.push(self.header(&mut bits)?);
        }
        Ok(headers)
    }

    /// Takes `amount` from the expansion budget.
    pub fn spend(&mut self, amount: usize, offset: usize) -> Result<()> {
        let exceeded = || Error::new(ErrorKind::Limit, offset, "the module expands to too much for its size");
        self.budget = self.budget.checked_sub(amount).ok_or_else(exceeded)?;
        Ok(())
    }

    pub fn enter(&self, header: &Header) -> Block<'a> {
        let inherited = self.inherited.get(&header.id).cloned().unwrap_or_default();
        let abbreviations = Abbreviations { inherited, own: Vec::new() };
        Block { bits: Bits::new(self.input, header.body.clone()), width: header.width, abbreviations }
    }

    /// Reads the block's next entry, into `record` if it is one. Gives `None` at the end of the block.
    pub fn next(&mut self, block: &mut Block<'a>, record: &mut Record) -> Result<Option<Entry>> {
        loop {
            record.offset = block.bits.offset();
            match block.bits.fixed(block.width)? {
                END_BLOCK => return Ok(None),
                START_BLOCK => return Ok(Some(Entry::Block(self.header(&mut block.bits)?))),
                DEFINE_ABBREVIATION => block.abbreviations.own.push(abbreviation(&mut block.bits)?.into()),
                id => {
                    self.record(block, id, record)?;
                    return Ok(Some(Entry::Record));
                }
            }
        }
    }

    /// As [`next`](Self::next), skipping inner blocks. Gives whether there was a record.
    pub fn next_record(&mut self, block: &mut Block<'a>, record: &mut Record) -> Result<bool> {
        loop {
            match self.next(block, record)? {
                Some(Entry::Block(_)) => {}
                entry => return Ok(entry.is_some()),
            }
        }
    }

    /// Reads the block that declares abbreviations on behalf of others.
    pub fn read_block_info(&mut self, header: &Header) -> Result<()> {
        const SET_BLOCK_ID: u64 = 1;
        let (mut block, mut record) = (self.enter(header), Record::default());
        let mut declared = HashMap::<u64, Vec<_>>::new();
        let mut subject = None;
        loop {
            let more = self.next_record(&mut block, &mut record)?;
            if let Some(id) = subject {
                declared.entry(id).or_default().append(&mut block.abbreviations.own);
            }
            if !more {
                self.inherited.extend(declared.into_iter().map(|(id, list)| (id, Rc::new(list))));
                return Ok(());
            }
            if record.code == SET_BLOCK_ID {
                subject = record.operands.first().copied();
            }
        }
    }

    fn header(&self, bits: &mut Bits<'a>) -> Result<Header> {
        let id = bits.variable(8)?;
        let width = bits.variable(4)?;
        if !(2..=32).contains(&width) {
            return Err(bits.error(ErrorKind::Malformed, "a block's entries have an impossible width"));
        }
        self.align(bits)?;
        let words = bits.fixed(32)?;
        Ok(Header { id, width: width as u32, body: take_bytes(bits, words * 4, "a block")? })
    }

    fn align(&self, bits: &mut Bits<'a>) -> Result<()> {
        let past = (bits.position - self.bitcode.start * 8) % 32;
        bits.fixed((32 - past as u32) % 32).map(drop)
    }

    fn record(&mut self, block: &mut Block<'a>, id: u64, record: &mut Record) -> Result<()> {
        let bits = &mut block.bits;
        let form: &Abbreviation = match id {
            PLAIN_RECORD => &UNABBREVIATED,
            _ => (block.abbreviations.get(id))
                .ok_or_else(|| bits.error(ErrorKind::Malformed, "a record uses an undefined abbreviation"))?,
        };
        record.abbreviation = id;
        record.code = form.code.read(bits)?;
        record.operands.clear();
        record.blob = 0..0;
        for scalar in &form.scalars {
            record.operands.push(scalar.read(bits)?);
        }
        match form.tail {
            Tail::None => {}
            Tail::Array(element) => {
                for _ in 0..bits.count(6)? {
                    record.operands.push(element.read(bits)?);
                }
            }
            Tail::Blob => {
                let size = bits.variable(6)?;
                self.align(bits)?;
                record.blob = take_bytes(bits, size, "a blob")?;
                self.align(bits)?;
            }
        }
        self.spend(RECORD_COST + record.operands.len(), record.offset)
    }
}

/// Steps over `size` bytes from a byte boundary.
fn take_bytes(bits: &mut Bits<'_>, size: u64, what: &str) -> Result<Range<usize>> {
    if size > (bits.remaining() / 8) as u64 {
        return Err(bits.error(ErrorKind::Truncated, &format!("{what} of {size} bytes runs past the end")));
    }
    let start = bits.offset();
    bits.position += size as usize * 8;
    Ok(start..bits.offset())
}

/// Reads the definition of an abbreviation.
fn abbreviation(bits: &mut Bits<'_>) -> Result<Abbreviation> {
    let count = bits.count(5)?;
    let (mut scalars, mut tail) = (Vec::new(), Tail::None);
    let mut in_array = false;
    for left in (0..count).rev() {
        let encoding = if bits.fixed(1)? == 1 { None } else { Some(bits.fixed(3)?) };
        let scalar = match encoding {
            None => Scalar::Literal(bits.variable(8)?),
            Some(kind @ (1 | 2)) => match (kind, bits.variable(5)?) {
                (_, 0) => Scalar::Literal(0),
                (1, width @ 1..=32) => Scalar::Fixed(width as u32),
                (2, width @ 2..=32) => Scalar::Variable(width as u32),
                _ => return Err(bits.error(ErrorKind::Malformed, "an abbreviation has an impossible width")),
            },
            Some(3) if left == 1 => {
                in_array = true;
                continue;
            }
            Some(4) => Scalar::Char6,
            Some(5) if left == 0 && !in_array => {
                tail = Tail::Blob;
                continue;
            }
            _ => return Err(bits.error(ErrorKind::Malformed, "an abbreviation has a misplaced operand")),
        };
        if in_array {
            tail = Tail::Array(scalar);
        } else {
            scalars.push(scalar);
        }
    }
    if scalars.is_empty() {
        return Err(bits.error(ErrorKind::Malformed, "an abbreviation has no record code"));
    }
    Ok(Abbreviation { code: scalars.remove(0), scalars, tail })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Packs (value, width) pairs after the magic.
    fn pack(fields: impl IntoIterator<Item = (u64, u32)>) -> Vec<u8> {
        let bits: Vec<u8> = fields
            .into_iter()
            .flat_map(|(value, width)| (0..width).map(move |i| (value >> i) as u8 & 1))
            .collect();
        let bytes = bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, bit| all << 1 | bit));
        MAGIC.into_iter().chain(bytes).collect()
    }

    fn read_all(input: &[u8]) -> Result<()> {
        let mut stream = Stream::open(input)?;
        let mut block = stream.enter(&Header { id: 8, width: 3, body: 4..input.len() });
        while stream.next_record(&mut block, &mut Record::default())? {}
        Ok(())
    }

    #[test]
    fn literals_cannot_expand_without_bound() {
        let literals = (0..15).flat_map(|_| [(1, 1), (7, 8)]);
        let uses = std::iter::repeat_n((4, 3), 1000);
        let input = pack([(2, 3), (15, 5)].into_iter().chain(literals).chain(uses).chain([(0, 3)]));
        assert_eq!(read_all(&input).unwrap_err().kind(), ErrorKind::Limit);
    }

    #[test]
    fn a_huge_operand_count_is_refused_before_reading() {
        let count = std::iter::repeat_n((63, 6), 10).chain([(1, 6)]);
        let error = read_all(&pack([(3, 3), (1, 6)].into_iter().chain(count))).unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Truncated, 13));
    }

    #[test]
    fn an_endless_number_is_malformed() {
        let input = pack([(3, 3)].into_iter().chain(std::iter::repeat_n((63, 6), 20)));
        assert_eq!(read_all(&input).unwrap_err().kind(), ErrorKind::Malformed);
    }
}
