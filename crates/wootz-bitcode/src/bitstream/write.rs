//! Writes a bitstream from its [`Tree`]s.

use std::collections::HashMap;

use super::{
    Abbreviation, CHAR6, DEFINE_ABBREVIATION, END_BLOCK, Item, MAGIC, PLAIN_RECORD, Record, START_BLOCK,
    Scalar, Stored, TOP_LEVEL_WIDTH, Tail, Tree, UNABBREVIATED,
};

#[derive(Default)]
pub(crate) struct Writer {
    pub bytes: Vec<u8>,
    /// The new [position](Tree::position) of each block, by its old one.
    pub positions: HashMap<u64, u64>,
    /// The bits that do not fill a word yet, and how many they are.
    pending: (u64, u32),
}

impl Writer {
    /// Bitcode of these outermost blocks, with no wrapper.
    pub fn of(blocks: &[Tree<'_>]) -> Self {
        let mut writer = Self { bytes: MAGIC.into(), ..Self::default() };
        blocks.iter().for_each(|block| writer.block(block, TOP_LEVEL_WIDTH));
        writer
    }

    /// Writes at most 32 bits.
    fn fixed(&mut self, value: u64, width: u32) {
        let (bits, count) = (self.pending.0 | value << self.pending.1, self.pending.1 + width);
        self.pending = (bits, count);
        if count >= 32 {
            self.bytes.extend((bits as u32).to_le_bytes());
            self.pending = (bits >> 32, count - 32);
        }
    }

    pub fn variable(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    pub fn align(&mut self) {
        self.fixed(0, (32 - self.pending.1) % 32);
    }

    fn words(&mut self, bytes: &[u8]) {
        self.align();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn block(&mut self, block: &Tree<'_>, outer_width: u32) {
        self.fixed(START_BLOCK, outer_width);
        self.variable(block.id, 8);
        self.variable(block.width.into(), 4);
        self.words(&[0; 4]);
        let start = self.bytes.len();
        self.positions.insert(block.position, start as u64 / 4 - 2);
        for item in &block.items {
            match item {
                Item::Abbreviation(form) => self.abbreviation(form, block.width),
                Item::Record(stored) => self.record(stored, block.width),
                Item::Block(inner) => self.block(inner, block.width),
            }
        }
        if block.closed.is_none() {
            self.fixed(END_BLOCK, block.width);
        }
        self.words(block.closed.unwrap_or_default());
        let length = ((self.bytes.len() - start) / 4) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    fn abbreviation(&mut self, Abbreviation { code, scalars, tail }: &Abbreviation, width: u32) {
        self.fixed(DEFINE_ABBREVIATION, width);
        let extra = match tail {
            Tail::None => 0,
            Tail::Blob => 1,
            Tail::Array(_) => 2,
        };
        self.variable(1 + scalars.len() as u64 + extra, 5);
        [code].into_iter().chain(scalars).for_each(|&scalar| self.define(scalar));
        match *tail {
            Tail::None => {}
            Tail::Blob => self.encoding(5),
            Tail::Array(element) => {
                self.encoding(3);
                self.define(element);
            }
        }
    }

    /// Starts an abbreviation's operand that is no literal.
    fn encoding(&mut self, kind: u64) {
        self.fixed(kind << 1, 4);
    }

    fn define(&mut self, scalar: Scalar) {
        match scalar {
            Scalar::Literal(value) => {
                self.fixed(1, 1);
                self.variable(value, 8);
            }
            Scalar::Fixed(width) | Scalar::Variable(width) => {
                self.encoding(if let Scalar::Fixed(_) = scalar { 1 } else { 2 });
                self.variable(width.into(), 5);
            }
            Scalar::Char6 => self.encoding(4),
        }
    }

    fn record(&mut self, Stored { record, blob, form }: &Stored<'_>, width: u32) {
        let fitting = form.as_deref().filter(|form| form.holds(record));
        self.fixed(fitting.map_or(PLAIN_RECORD, |_| record.abbreviation), width);
        let form = fitting.unwrap_or(&UNABBREVIATED);
        let (first, rest) = record.operands.split_at(form.scalars.len());
        self.scalar(form.code, record.code);
        form.scalars.iter().zip(first).for_each(|(&scalar, &value)| self.scalar(scalar, value));
        match form.tail {
            Tail::None => {}
            Tail::Array(element) => {
                self.variable(rest.len() as u64, 6);
                rest.iter().for_each(|&value| self.scalar(element, value));
            }
            Tail::Blob => {
                self.variable(blob.len() as u64, 6);
                self.words(blob);
            }
        }
    }

    fn scalar(&mut self, scalar: Scalar, value: u64) {
        match scalar {
            Scalar::Literal(_) => {}
            Scalar::Fixed(width) => self.fixed(value, width),
            Scalar::Variable(width) => self.variable(value, width),
            Scalar::Char6 => self.fixed(char6(value).expect("the abbreviation holds the record"), 6),
        }
    }
}

fn char6(value: u64) -> Option<u64> {
    CHAR6.iter().position(|&letter| u64::from(letter) == value).map(|position| position as u64)
}

impl Scalar {
    fn holds(self, value: u64) -> bool {
        match self {
            Self::Literal(only) => value == only,
            Self::Fixed(width) => value >> width == 0,
            Self::Variable(_) => true,
            Self::Char6 => char6(value).is_some(),
        }
    }
}

impl Abbreviation {
    fn holds(&self, record: &Record) -> bool {
        let Some((first, rest)) = record.operands.split_at_checked(self.scalars.len()) else { return false };
        self.code.holds(record.code)
            && self.scalars.iter().zip(first).all(|(scalar, &value)| scalar.holds(value))
            && rest.iter().all(|&value| matches!(self.tail, Tail::Array(element) if element.holds(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codes::block;

    #[test]
    fn what_llvm_wrote_is_written_again_exactly() {
        // `llvm-as` wraps bitcode for Apple's targets.
        let wrapped = include_bytes!("../../tests/modules/instructions.bc");
        let blocks = Tree::read_all(wrapped, |_, id| id != block::INFO).unwrap();
        let length = u32::from_le_bytes(*wrapped[12..].first_chunk().unwrap()) as usize;
        assert_eq!(Writer::of(&blocks).bytes, wrapped[20..][..length]);
    }
}
