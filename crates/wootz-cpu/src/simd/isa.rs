//! What each instruction set adds to `pulp`'s arithmetic. Kernels use it through [`Vector`].

use super::{Lane, Real, Square, Vector, math, perfect_shuffle};

/// A register seen as 32-bit words. A 64-bit element is two of them.
pub(super) type Words<V> = <<V as Isa>::Pulp as pulp::Simd>::u32s;

/// An instruction set. A value is the proof that the processor has it.
pub(crate) trait Isa: Copy + Send + Sync + 'static {
    type Pulp: pulp::Simd;
    /// Something that is aligned as a register.
    type Alignment: Copy;

    /// Bytes in a vector.
    const BYTES: usize = size_of::<Words<Self>>();
    /// Whether there are instructions for all of this trait, and a fused multiply-add. If not, plain loops stand in.
    const IS_NATIVE: bool = true;

    fn pulp(self) -> Self::Pulp;

    /// Calls an `#[inline(always)]` closure in a function that is compiled with these instructions.
    ///
    /// Asking for `FnOnce` matters: any other closure is called through a shim, which is not always inlined.
    fn enter<R>(self, work: impl FnOnce(Self) -> R) -> R;

    /// As much of `from` as fits, followed by the remaining words of `fill`.
    fn load_words(self, from: &[u32], fill: Words<Self>) -> Words<Self>;
    /// Stores as many words as fit.
    fn store_words(self, to: &mut [u32], words: Words<Self>);

    /// Word `i` of the result is word `from[i]`.
    fn permute(self, words: Words<Self>, from: Words<Self>) -> Words<Self>;
    /// As `permute`, but where `from` holds [`FILL`](super::FILL) the result has that word of `fill`.
    fn permute_or(self, words: Words<Self>, from: Words<Self>, fill: Words<Self>) -> Words<Self>;
    /// The elements of both in turn.
    fn zip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2];
    /// The even-numbered elements of `a` and then `b`, and their odd-numbered ones.
    fn unzip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2];
    /// The elements whose bits are set in `first`, in order, and then the others.
    fn partition<T>(self, words: Words<Self>, first: u32) -> Words<Self>;

    /// Shifts each element left, or right if `by` is negative, bringing in zeros.
    fn shift<T>(self, words: Words<Self>, by: i32) -> Words<Self>;
    /// One bit for each lane of a mask.
    fn mask_bits<T: Lane>(self, mask: T::Mask<Self::Pulp>) -> u32;

    /// See [`Vector::scale`].
    #[inline(always)]
    fn scale<T: Real>(self, value: Vector<T, Self>, power: Vector<T, Self>) -> Vector<T, Self> {
        math::scale_in_halves(value, power)
    }

    /// See [`Vector::transpose`].
    #[inline(always)]
    fn transpose_square<T: Lane>(self, square: Square<T, Self>) -> Square<T, Self> {
        let lanes = Self::BYTES / size_of::<T>();
        perfect_shuffle(square, lanes, lanes.ilog2())
    }

    /// See [`Vector::sum_each`].
    #[inline(always)]
    fn sum_each<T: Real>(self, square: Square<T, Self>) -> Vector<T, Self> {
        sum_by_unzipping(square)
    }
}

#[inline(always)]
pub(super) fn sum_by_unzipping<T: Real, V: Isa>(mut square: Square<T, V>) -> Vector<T, V> {
    // Loops of known lengths unroll, and leave the vectors in registers.
    macro_rules! rounds {
        ($($count:literal)*) => {$(
            for i in 0..if $count < V::BYTES / size_of::<T>() { $count } else { 0 } {
                let [evens, odds] = square[2 * i].unzip(square[2 * i + 1]);
                square[i] = evens + odds;
            }
        )*};
    }
    rounds!(8 4 2 1);
    square[0]
}

/// For each mask of elements, the words of those in the mask and then those of the rest.
pub(super) const fn partition_orders<const WORDS: usize, const MASKS: usize>() -> [[u8; WORDS]; MASKS] {
    let (mut orders, mut mask, each) = ([[0; WORDS]; MASKS], 0, WORDS / MASKS.ilog2() as usize);
    while mask < MASKS {
        let (mut front, mut back, mut word) = (0, mask.count_ones() as usize * each, 0);
        while word < WORDS {
            let place = if mask >> (word / each) & 1 == 1 { &mut front } else { &mut back };
            orders[mask][*place] = word as u8;
            *place += 1;
            word += 1;
        }
        mask += 1;
    }
    orders
}
