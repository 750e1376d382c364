//! Seeded data for the kernels' tests, and a way to launch them.

pub(crate) mod floats;
pub(crate) mod folds;

use wootz_backend::DType;

use crate::kernel::{BadData, Buffers, Disjoint, Input, Kernel, Outputs};
use crate::simd::Arch;
use crate::threads::Threads;

/// One thread, and many, that will take any scrap of work.
pub(crate) const ONE: Threads = Threads { count: 1, grain: 1 };
pub(crate) const MANY: Threads = Threads { count: 7, grain: 1 };

/// Every level of instructions, planned for one thread and for many.
pub(crate) fn setups() -> Vec<(Arch, Threads)> {
    Arch::all().into_iter().flat_map(|arch| [(arch, ONE), (arch, MANY)]).collect()
}

/// Runs a kernel with scratch that is full of NaNs, and gives back its outputs.
pub(crate) fn launch<const N: usize>(
    kernel: &dyn Kernel,
    mut outputs: [Bytes; N],
    inputs: &[Input<'_>],
    scalars: &[u64],
) -> Result<[Bytes; N], BadData> {
    let mut scratch = Bytes::junk(kernel.scratch_bytes());
    scratch.fill(0xff);
    let mut shared = outputs.each_mut().map(|output| Disjoint::new(output));
    kernel.run(Buffers { outputs: Outputs::new(&mut shared), inputs, scalars, scratch: &mut scratch })?;
    Ok(outputs)
}

/// The types that reductions, scans and sorts take.
pub(crate) fn real_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.is_float() || dtype.is_integer())
}

/// A SplitMix64 generator.
pub(crate) struct Rng(pub(crate) u64);

impl Rng {
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

/// Bytes that are aligned for any element, though not for a vector.
#[derive(Clone)]
pub(crate) struct Bytes {
    words: Vec<u64>,
    len: usize,
}

impl Bytes {
    /// Stands for an output or scratch, whose contents are arbitrary.
    pub(crate) fn junk(len: usize) -> Self {
        Self { words: vec![0xa5a5_a5a5_a5a5_a5a5; len.div_ceil(8) + 1], len }
    }

    /// Packs the low `size` bytes of each element.
    pub(crate) fn pack(size: usize, elements: &[u64]) -> Self {
        let mut bytes = Self::junk(size * elements.len());
        for (slot, element) in bytes.chunks_exact_mut(size).zip(elements) {
            slot.copy_from_slice(&element.to_le_bytes()[..size]);
        }
        bytes
    }

    /// The inverse of [`pack`](Self::pack).
    pub(crate) fn unpack(&self, size: usize) -> Vec<u64> {
        self.chunks_exact(size)
            .map(|slot| slot.iter().rfold(0, |bits, &b| bits << 8 | u64::from(b)))
            .collect()
    }
}

impl std::ops::Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words[1..])[..self.len]
    }
}

impl std::ops::DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words[1..])[..self.len]
    }
}

/// The bits of `value`, rounded to a floating-point type.
pub(crate) fn float_bits(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F16 => half::f16::from_f64(value).to_bits().into(),
        DType::BF16 => half::bf16::from_f64(value).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// The value of a floating-point element.
pub(crate) fn float_value(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => half::f16::from_bits(bits as u16).to_f64(),
        DType::BF16 => half::bf16::from_bits(bits as u16).to_f64(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The value of an integer element.
pub(crate) fn integer_value(dtype: DType, bits: u64) -> i128 {
    let unused = 64 - 8 * dtype.size();
    match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => ((bits << unused) as i64 >> unused).into(),
        _ => (bits << unused >> unused).into(),
    }
}

/// Fails at the first difference, without printing the whole of both.
#[track_caller]
pub(crate) fn assert_same(got: &[u64], want: &[u64], case: &dyn std::fmt::Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    if let Some(at) = got.iter().zip(want).position(|(got, want)| got != want) {
        panic!("element {at} is {:#x}, not {:#x}, in {case:?}", got[at], want[at]);
    }
}
