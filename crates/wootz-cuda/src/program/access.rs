//! The host's side of `access.cuh`: how operands are walked.

use wootz_backend::MAX_RANK;
use wootz_backend::task::map::{Map, Strided, Strides};

use crate::headers::{Divisor, WideDivisor};
use crate::runtime::{Kernel, Param};

/// How the elements of a vector lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Aligned, in an array that is packed, so that a vector may run on from one row into the next.
    Packed,
    /// Side by side, from an address that suits one access.
    Aligned,
    /// Side by side, from any address.
    Skewed,
    /// All in one place.
    Same,
    Strided,
}

impl Mode {
    /// For elements that are `stride` apart.
    pub fn new(stride: usize, is_aligned: bool) -> Self {
        match stride {
            0 => Self::Same,
            1 if is_aligned => Self::Aligned,
            1 => Self::Skewed,
            _ => Self::Strided,
        }
    }

    /// Its name in a kernel.
    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

/// Whether an address that is a multiple of `align` suits a vector of `width` of the operand's elements.
pub(crate) fn starts_vector(operand: &Strided, align: usize, width: usize) -> bool {
    align >= (width * operand.dtype.size()).min(16)
}

/// Whether each vector of `width` along `axis` can move in aligned accesses.
pub(crate) fn has_aligned_vectors(operand: &Strided, align: usize, axis: usize, width: usize) -> bool {
    let suits = |(other, &stride): (usize, &usize)| {
        if other == axis { stride == 1 } else { stride.is_multiple_of(width) }
    };
    starts_vector(operand, align, width) && operand.strides.iter().enumerate().all(suits)
}

/// The strides of the operands, and then of the ramps.
pub(crate) fn walks(map: &Map) -> impl Iterator<Item = &Strides> {
    map.operands.iter().map(|operand| &operand.strides).chain(&map.ramps)
}

/// How a kernel counts positions and offsets in a program's arrays.
pub(crate) struct Indices<'a> {
    map: &'a Map,
    /// Whether they need 64 bits.
    is_wide: bool,
}

impl<'a> Indices<'a> {
    pub fn new(map: &'a Map) -> Self {
        // Threads past the end still work out where they are.
        const MOST_NARROW: usize = (1 << 31) - (1 << 26);
        let reach = |strides: &Strides| {
            map.shape.iter().zip(strides).map(|(extent, stride)| (extent - 1) * stride).sum::<usize>()
        };
        let count = map.shape.iter().product();
        Self { map, is_wide: walks(map).map(reach).fold(count, usize::max) > MOST_NARROW }
    }

    /// Adds the settings of `access.cuh`, and `SCALARS`.
    pub fn define(&self, kernel: Kernel) -> Kernel {
        kernel
            .define("INDEX", if self.is_wide { "i64" } else { "i32" })
            .define("RANK", self.map.shape.len())
            .define("OPERANDS", self.map.operands.len())
            .define("WALKS", walks(self.map).count())
            .define("SCALARS", self.map.scalars)
    }

    /// A kernel's `Extent`.
    fn extent(&self, extent: usize) -> Vec<u8> {
        match self.is_wide {
            true => bytemuck::bytes_of(&WideDivisor::new(extent)).into(),
            false => bytemuck::bytes_of(&Divisor::new(extent)).into(),
        }
    }

    /// A kernel's `Extents`, in which some axes count steps of several positions.
    pub fn extents(&self, steps: &[(usize, usize)]) -> Param {
        let mut shape = self.map.shape.clone();
        steps.iter().for_each(|&(axis, step)| shape[axis] /= step);
        Param::Bytes(shape.iter().rev().flat_map(|&extent| self.extent(extent)).collect())
    }

    /// A kernel's `Strides`.
    pub fn strides(&self) -> Param {
        let none = [0; MAX_RANK][..self.map.shape.len()].iter().copied().collect();
        let padding = walks(self.map).next().is_none().then_some(&none);
        let strides = walks(self.map).chain(padding).flat_map(|strides| strides.iter().rev());
        let size = if self.is_wide { 8 } else { 4 };
        Param::Bytes(
            strides.flat_map(|&stride| (stride as u64).to_le_bytes().into_iter().take(size)).collect(),
        )
    }
}
