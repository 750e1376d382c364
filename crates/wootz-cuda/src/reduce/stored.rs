//! The types that folds read, write and carry. The host's side of `fold.cuh`.

use wootz_backend::{Combine, DType};

use crate::headers::{c_combine, c_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    Element(DType),
    /// A product of floats, with its exponent apart.
    Scaled,
}

impl Stored {
    /// What a fold of `dtype` carries.
    pub fn partial(dtype: DType, combine: Combine) -> Self {
        Self::Element(match dtype {
            _ if dtype.is_float() && combine == Combine::Product => return Self::Scaled,
            DType::F16 | DType::BF16 => DType::F32,
            DType::I8 | DType::I16 => DType::I32,
            DType::U8 | DType::U16 => DType::U32,
            wide => wide,
        })
    }

    pub fn size(self) -> usize {
        if let Self::Element(dtype) = self { dtype.size() } else { 16 }
    }

    pub fn c_type(self) -> &'static str {
        if let Self::Element(dtype) = self { c_type(dtype) } else { "Scaled" }
    }
}

/// The functor that combines what a fold of `dtype` carries.
pub(crate) fn c_fold(dtype: DType, combine: Combine) -> String {
    if Stored::partial(dtype, combine) == Stored::Scaled { "FloatProduct".into() } else { c_combine(combine) }
}
