//! The descriptions of arrays that Hopper's copy engine works from.

use cudarc::driver::sys;
use wootz_queue::Fault;

use super::{Gpu, Ptr};

/// A kernel's `TensorMap`: an array of 2-byte elements with four axes, innermost first, which is copied in boxes of
/// 128-byte lines. The lines arrive swizzled, and whatever lies outside the array as zeros.
#[derive(Clone, Debug)]
pub(crate) struct TensorMap {
    /// Aligned to 16 bytes.
    pub start: Ptr,
    pub extents: [usize; 4],
    /// Of all but the first axis, in bytes: multiples of 16 below [`Self::STRIDE_LIMIT`].
    pub strides: [usize; 3],
    /// The lines in a box, along the second axis: at most 256.
    pub lines: usize,
}

impl TensorMap {
    pub const STRIDE_LIMIT: usize = 1 << 40;

    /// The driver's form of it, given where `start` is.
    pub(super) fn encode(&self, gpu: &Gpu, address: u64) -> Result<[u64; 16], Fault> {
        let mut map = sys::CUtensorMap { opaque: [0; 16] };
        let (extents, strides) = (self.extents.map(|n| n as u64), self.strides.map(|n| n as u64));
        let (sides, steps) = ([64, self.lines as u32, 1, 1], [1; 4]);
        // SAFETY: each array has the length that four axes need, and the driver does not follow the address.
        gpu.check(unsafe {
            sys::cuTensorMapEncodeTiled(
                &mut map,
                sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
                4,
                address as *mut _,
                extents.as_ptr(),
                strides.as_ptr(),
                sides.as_ptr(),
                steps.as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        })?;
        Ok(map.opaque)
    }
}
