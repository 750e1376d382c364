//! The words that a kernel is passed, of which some are known only at launch.

use half::{bf16, f16};
use wootz_backend::DType;

/// One word of a kernel's `p`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param {
    Fixed(u32),
    /// The low word of a launch's scalar, which is an element of this type, once [widened](widen).
    Low(usize, DType),
    /// The high word of a launch's scalar.
    High(usize),
}

impl Param {
    pub fn word(self, scalars: &[u64]) -> u32 {
        match self {
            Self::Fixed(word) => word,
            Self::Low(index, dtype) => widen(dtype, scalars[index]) as u32,
            Self::High(index) => (scalars[index] >> 32) as u32,
        }
    }
}

/// The bits of an element, as those of the type that kernels compute in. For every float that is `f32`.
pub(crate) fn widen(dtype: DType, bits: u64) -> u64 {
    let unused = 64 - 8 * dtype.size();
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f32().to_bits().into(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f32().to_bits().into(),
        DType::F64 => (f64::from_bits(bits) as f32).to_bits().into(),
        _ if is_signed(dtype) => ((bits << unused) as i64 >> unused) as u64,
        _ => bits << unused >> unused,
    }
}

pub(crate) fn is_signed(dtype: DType) -> bool {
    dtype.is_integer() && !dtype.is_unsigned()
}
