//! The Rust types of elements, at the host's edge.

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;

use crate::DType;

/// A Rust type that can be an array's element.
pub trait Element: bytemuck::Pod + fmt::Debug + Send + Sync + Into<crate::Scalar> + sealed::Sealed {
    /// Its run-time name.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($variant:ident $rust:ty),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$variant;
        }
    )*};
}

elements!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);
elements!(F16 f16, BF16 bf16, F32 f32, F64 f64, C32 Complex<f16>, C64 Complex<f32>);

/// The least and greatest values of an integer type, or of `Bool`.
pub(crate) fn integer_range(dtype: DType) -> (i128, i128) {
    let bits = 8 * dtype.size();
    match dtype {
        DType::Bool => (0, 1),
        _ if dtype.is_unsigned() => (0, (1 << bits) - 1),
        _ => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
    }
}
