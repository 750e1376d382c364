//! Facts about element types that the checks share.

use crate::DType;

/// The type that back ends see in place of `dtype`.
pub(crate) fn stored(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// The least and greatest values of an integer type, or of `Bool`.
pub fn integer_range(dtype: DType) -> (i128, i128) {
    let bits = 8 * dtype.size();
    match dtype {
        DType::Bool => (0, 1),
        _ if dtype.is_unsigned() => (0, (1 << bits) - 1),
        _ => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
    }
}
