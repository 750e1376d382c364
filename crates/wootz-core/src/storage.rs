//! What an array's elements are kept in.

use std::sync::Arc;

use wootz_queue::Buffer;

use crate::Result;
use crate::error::invalid;

/// The coarsest alignment that a plan may depend on.
pub const MAX_ALIGN: usize = 32;

/// The memory that an array and its views share.
pub enum Storage {
    /// Device memory: from the pool, or another library's.
    Real(Buffer),
    /// A stand-in for memory that is only found when the work is launched.
    Symbolic(Symbol),
}

/// What symbolic storage stands for.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Who gives it a meaning.
    pub scope: Scope,
    /// Its number there.
    pub index: usize,
    /// Its size.
    pub bytes: usize,
    /// A power of two that divides its address.
    pub align: usize,
}

/// Where a [`Symbol`] has a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// In the trace with this number.
    Trace(u64),
    /// In one call, as the temporary that starts `index` bytes into its scratch memory.
    Temporary,
    /// For the one who checks or lowers a call, and launches nothing.
    Placeholder,
}

/// Tells storage apart while it is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorageId(usize);

impl StorageId {
    pub(crate) fn of(storage: &Arc<Storage>) -> Self {
        Self(Arc::as_ptr(storage).addr())
    }
}

impl Storage {
    /// Its memory, which only a traced array lacks.
    pub(crate) fn buffer(&self) -> Result<&Buffer> {
        match self {
            Self::Real(buffer) => Ok(buffer),
            Self::Symbolic(_) => Err(invalid!(
                "the array was made in a traced function, and has no value outside it or on another thread; return it from the function"
            )),
        }
    }

    /// Refuses memory that must not be written.
    pub(crate) fn expect_writable(&self) -> Result<()> {
        match self {
            Self::Real(buffer) if buffer.is_read_only() => Err(invalid!(
                "the destination is another library's memory that is read-only or overlaps itself; write to a copy"
            )),
            _ => Ok(()),
        }
    }

    /// Where it starts, if other libraries could share it.
    pub(crate) fn address(&self) -> Option<usize> {
        if let Self::Real(buffer) = self { buffer.address() } else { None }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Real(buffer) => buffer.len(),
            Self::Symbolic(symbol) => symbol.bytes,
        }
    }

    /// The largest power of two, at most [`MAX_ALIGN`], that surely divides the address of its byte `offset`.
    pub(crate) fn align_at(&self, offset: usize) -> usize {
        let (start, most) = match self {
            Self::Real(buffer) => (buffer.address().unwrap_or(0), MAX_ALIGN),
            Self::Symbolic(symbol) => (0, symbol.align),
        };
        1 << ((start + offset) | most).trailing_zeros()
    }
}
