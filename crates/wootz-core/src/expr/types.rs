//! The types of an expression's parts, and what two of them have in common.

use crate::error::invalid;
use crate::task::map::Kind;
use crate::{DType, Result};

/// The type of a part of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// Made of plain numbers alone, so it takes on the type of what it meets.
    Open {
        is_float: bool,
    },
    Truth,
    Of(DType),
}

impl Type {
    /// The element type that it has when nothing else decides.
    pub fn dtype(self) -> DType {
        match self {
            Self::Open { is_float: true } => DType::F32,
            Self::Open { is_float: false } => DType::I64,
            Self::Truth => DType::U8,
            Self::Of(dtype) => dtype,
        }
    }

    pub fn kind(self) -> Kind {
        Kind::of(self.dtype())
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Open { .. })
    }

    /// Its type in arithmetic, where truth values count as integers.
    pub fn as_number(self) -> Self {
        if self == Self::Truth { Self::Open { is_float: false } } else { self }
    }

    /// Its type in a function that only floats have.
    pub fn as_float(self) -> Self {
        match self {
            Self::Of(dtype) if dtype.is_float() => self,
            Self::Of(_) => Self::Of(DType::F32),
            _ => Self::Open { is_float: true },
        }
    }

    /// The type in which it meets `other`.
    pub fn with(self, other: Self) -> Result<Self> {
        Ok(match (self.as_number(), other.as_number()) {
            _ if self == other => self,
            (Self::Of(a), Self::Of(b)) => Self::Of(common(a, b)?),
            (Self::Open { is_float: true }, other) | (other, Self::Open { is_float: true }) => {
                other.as_float()
            }
            (Self::Open { .. }, other) | (other, _) => other,
        })
    }

    /// Whether it may be stored as `dtype` without a cast.
    pub fn fits(self, dtype: DType) -> bool {
        match self.as_number() {
            _ if dtype.is_float() => true,
            Self::Of(own) => common(own, dtype).is_ok_and(|both| both == dtype),
            open => !open.dtype().is_float(),
        }
    }
}

fn common(a: DType, b: DType) -> Result<DType> {
    let holds = |wide: DType, narrow: DType| {
        let ((least, greatest), (low, high)) =
            (crate::dtype::integer_range(wide), crate::dtype::integer_range(narrow));
        least <= low && high <= greatest
    };
    match (a.is_float(), b.is_float()) {
        _ if a == b => Ok(a),
        (true, true) if a.size() == b.size() => Ok(DType::F32),
        (true, true) => Ok(if a.size() > b.size() { a } else { b }),
        (true, false) => Ok(a),
        (false, true) => Ok(b),
        (false, false) => ([a, b, DType::I16, DType::I32, DType::I64].into_iter())
            .find(|&wide| holds(wide, a) && holds(wide, b))
            .ok_or_else(|| invalid!("no integer type holds both {a} and {b}; `cast` one of them")),
    }
}
