//! A checked cursor over the operands of one record.

use crate::bitstream::Record;
use crate::error::{Error, ErrorKind, Result};
use crate::{BinaryOp, CastOp, Predicate, ValueId};

pub(super) struct Fields<'r> {
    rest: &'r [u64],
    offset: usize,
}

impl<'r> Fields<'r> {
    pub fn new(record: &'r Record) -> Self {
        Self { rest: &record.operands, offset: record.offset }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn malformed(&self, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Malformed, self.offset, message)
    }

    pub fn unsupported(&self, what: String) -> Error {
        Error::new(ErrorKind::Unsupported, self.offset, format!("unsupported {what}"))
    }

    pub fn next(&mut self) -> Result<u64> {
        self.rest.split_off_first().copied().ok_or_else(|| self.malformed("a record has too few operands"))
    }

    pub fn next_u32(&mut self) -> Result<u32> {
        u32::try_from(self.next()?).map_err(|_| self.malformed("an operand does not fit in 32 bits"))
    }

    /// A number with its sign in the lowest bit.
    pub fn next_signed(&mut self) -> Result<i64> {
        Ok(match self.next()? {
            1 => i64::MIN,
            value if value & 1 == 1 => -((value >> 1) as i64),
            value => (value >> 1) as i64,
        })
    }

    pub fn rest(&mut self) -> &'r [u64] {
        std::mem::take(&mut self.rest)
    }

    /// Reads items until the record ends.
    pub fn all<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.remaining() > 0 {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The remaining operands as one byte each.
    pub fn text(&mut self) -> String {
        let bytes: Vec<u8> = self.rest().iter().map(|&byte| byte as u8).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn absolute_value(&mut self) -> Result<ValueId> {
        self.next_u32().map(ValueId)
    }

    pub fn alignment(&mut self) -> Result<Option<u32>> {
        let encoded = self.next()?;
        self.decode_alignment(encoded)
    }

    /// An alignment is stored as its logarithm plus one, or as 0 for none.
    pub fn decode_alignment(&self, encoded: u64) -> Result<Option<u32>> {
        match encoded {
            0 => Ok(None),
            1..=32 => Ok(Some(1 << (encoded - 1))),
            _ => Err(self.malformed("an alignment is too large")),
        }
    }

    pub fn binary_op(&mut self) -> Result<BinaryOp> {
        use BinaryOp::*;
        self.one_of(
            &[Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor],
            "binary operation",
        )
    }

    pub fn cast_op(&mut self) -> Result<CastOp> {
        use CastOp::*;
        #[rustfmt::skip]
        let casts = [
            Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr, BitCast,
            AddrSpaceCast,
        ];
        self.one_of(&casts, "cast")
    }

    pub fn predicate(&mut self) -> Result<Predicate> {
        let code = self.next()?;
        // A floating-point predicate is already a set: 1 equal, 2 greater, 4 less, 8 unordered.
        let outcomes = match code {
            0..=15 => code,
            32 => 1,
            33 => 6,
            34..=41 => 2 + (code - 34) % 4,
            _ => return Err(self.malformed(format!("unknown comparison {code}"))),
        };
        let [equal, greater, less, unordered] = [1, 2, 4, 8].map(|bit| outcomes & bit != 0);
        Ok(Predicate { less, equal, greater, unordered, signed: code >= 38 })
    }

    fn one_of<T: Copy>(&mut self, table: &[T], what: &str) -> Result<T> {
        let code = self.next_u32()?;
        table.get(code as usize).copied().ok_or_else(|| self.malformed(format!("unknown {what} {code}")))
    }
}
