//! Turns stored elements into the words that the kernels work on, and back.

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::DType;

use crate::simd::{Arch, Half};

/// How a word is stored. Narrow integers are extended with zeros: their sums and products wrap all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// As it is: a 32-bit element, or half of a 64-bit one.
    Word,
    Half(Half),
    U16,
    U8,
}

impl Storage {
    pub(crate) fn of(dtype: DType) -> Self {
        match (Half::of(dtype), dtype.size()) {
            (Some(half), _) => Self::Half(half),
            (None, 1) => Self::U8,
            (None, 2) => Self::U16,
            (None, _) => Self::Word,
        }
    }

    /// Bytes in a stored word.
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Word => 4,
            Self::Half(_) | Self::U16 => 2,
            Self::U8 => 1,
        }
    }

    /// The words of `src`, in `stage` if they need converting.
    pub(crate) fn read<'a>(self, arch: Arch, src: &'a [u8], stage: &'a mut [u32]) -> &'a [u32] {
        if self == Self::Word { cast_slice(src) } else { self.widen(arch, src, stage) }
    }

    /// Stores in `dst` the words that `make` writes, by way of `stage` if they need converting.
    pub(crate) fn write(self, arch: Arch, dst: &mut [u8], stage: &mut [u32], make: impl FnOnce(&mut [u32])) {
        if self == Self::Word {
            return make(cast_slice_mut(dst));
        }
        let words = &mut stage[..dst.len() / self.size()];
        make(words);
        self.narrow(arch, words, dst);
    }

    /// Puts the words of `src` at the start of `stage`.
    pub(crate) fn widen<'a>(self, arch: Arch, src: &[u8], stage: &'a mut [u32]) -> &'a [u32] {
        let words = &mut stage[..src.len() / self.size()];
        match self {
            Self::Word => words.copy_from_slice(cast_slice(src)),
            Self::Half(half) => half.widen(arch, cast_slice(src), cast_slice_mut(words)),
            Self::U16 => crate::simd::map(arch, cast_slice::<_, u16>(src), words, u32::from),
            Self::U8 => crate::simd::map(arch, src, words, u32::from),
        }
        words
    }

    /// Stores `words` in `dst`.
    pub(crate) fn narrow(self, arch: Arch, words: &[u32], dst: &mut [u8]) {
        match self {
            Self::Word => dst.copy_from_slice(cast_slice(words)),
            Self::Half(half) => half.narrow(arch, cast_slice(words), cast_slice_mut(dst)),
            Self::U16 => crate::simd::map(arch, words, cast_slice_mut(dst), |word| word as u16),
            Self::U8 => crate::simd::map(arch, words, dst, |word| word as u8),
        }
    }
}
