//! AVX-512 and AVX2.

use std::arch::x86_64::{__m256, __m256i, __m512i};

use pulp::cast;
use pulp::x86::{V3, V4};

use super::isa::{Words, partition_orders, sum_by_unzipping};
use super::{Isa, Lane, Real, Square, Table, Vector, perfect_shuffle};

static EIGHT_LANES: [[u8; 8]; 256] = partition_orders();
static FOUR_LANES: [[u8; 8]; 16] = partition_orders();

macro_rules! token {
    ($name:ident($pulp:ident)) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name($pulp);

        impl $name {
            pub(super) fn detect() -> Option<Self> {
                $pulp::try_new().map(Self)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("..")
            }
        }
    };
}

token!(Avx512(V4));
token!(Avx2(V3));

/// Hides that a closure could be called again, for the reason that [`Isa::enter`] gives.
#[inline(always)]
fn once<R, F: FnOnce() -> R>(work: F) -> F {
    work
}

impl Avx512 {
    /// Two vectors, each of whose words is picked from those of `a` and then `b`.
    #[inline(always)]
    fn pick(self, a: Words<Self>, b: Words<Self>, [first, second]: [Table; 2]) -> [Words<Self>; 2] {
        let (f, a, b) = (self.0.avx512f, cast(a), cast(b));
        [
            cast(f._mm512_permutex2var_epi32(a, cast(first), b)),
            cast(f._mm512_permutex2var_epi32(a, cast(second), b)),
        ]
    }
}

/// The tables that zip or unzip elements of `size` bytes.
const fn zip_orders(size: usize, unzip: bool) -> [Table; 2] {
    let (mut orders, each, mut word) = ([[0; 16]; 2], size / 4, 0);
    while word < 32 {
        let (lane, lanes) = (word / each, 16 / each);
        let from = if unzip { lane % lanes * 2 + lane / lanes } else { lane % 2 * lanes + lane / 2 };
        orders[word / 16][word % 16] = (from * each + word % each) as u32;
        word += 1;
    }
    orders
}

#[inline(always)]
fn first_of_16(len: usize) -> u16 {
    ((1u32 << len.min(16)) - 1) as u16
}

impl Isa for Avx512 {
    type Pulp = V4;
    type Alignment = __m512i;

    #[inline(always)]
    fn pulp(self) -> V4 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce(Self) -> R) -> R {
        self.0.vectorize(once(
            #[inline(always)]
            move || work(self),
        ))
    }

    #[inline(always)]
    fn load_words(self, from: &[u32], fill: Words<Self>) -> Words<Self> {
        let mask = first_of_16(from.len());
        // SAFETY: only the lanes in the mask are read, and they lie in `from`.
        cast(unsafe { self.0.avx512f._mm512_mask_loadu_epi32(cast(fill), mask, from.as_ptr().cast()) })
    }

    #[inline(always)]
    fn store_words(self, to: &mut [u32], words: Words<Self>) {
        let mask = first_of_16(to.len());
        // SAFETY: only the lanes in the mask are written, and they lie in `to`.
        unsafe { self.0.avx512f._mm512_mask_storeu_epi32(to.as_mut_ptr().cast(), mask, cast(words)) }
    }

    #[inline(always)]
    fn permute(self, words: Words<Self>, from: Words<Self>) -> Words<Self> {
        cast(self.0.avx512f._mm512_permutexvar_epi32(cast(from), cast(words)))
    }

    #[inline(always)]
    fn permute_or(self, words: Words<Self>, from: Words<Self>, fill: Words<Self>) -> Words<Self> {
        let picked = !self.0.avx512dq._mm512_movepi32_mask(cast(from));
        cast(self.0.avx512f._mm512_mask_permutexvar_epi32(cast(fill), picked, cast(from), cast(words)))
    }

    #[inline(always)]
    fn zip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        self.pick(a, b, const { zip_orders(size_of::<T>(), false) })
    }

    #[inline(always)]
    fn unzip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        self.pick(a, b, const { zip_orders(size_of::<T>(), true) })
    }

    #[inline(always)]
    fn partition<T>(self, words: Words<Self>, first: u32) -> Words<Self> {
        let (f, words): (_, __m512i) = (self.0.avx512f, cast(words));
        if size_of::<T>() == 8 {
            let order = f._mm512_cvtepu8_epi64(cast([EIGHT_LANES[first as usize % 256], [0; 8]]));
            return cast(f._mm512_permutexvar_epi64(order, words));
        }
        let reversed = cast([15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
        let rest =
            f._mm512_permutexvar_epi32(reversed, f._mm512_mask_compress_epi32(words, !first as u16, words));
        cast(f._mm512_mask_compress_epi32(rest, first as u16, words))
    }

    #[inline(always)]
    fn shift<T>(self, words: Words<Self>, by: i32) -> Words<Self> {
        let (f, words, count) = (self.0.avx512f, cast(words), cast([i64::from(by.abs()), 0]));
        cast(match (size_of::<T>(), by < 0) {
            (4, false) => f._mm512_sll_epi32(words, count),
            (4, true) => f._mm512_srl_epi32(words, count),
            (_, false) => f._mm512_sll_epi64(words, count),
            (_, true) => f._mm512_srl_epi64(words, count),
        })
    }

    #[inline(always)]
    fn mask_bits<T: Lane>(self, mask: T::Mask<V4>) -> u32 {
        match size_of::<T>() {
            4 => bytemuck::cast::<_, u16>(mask).into(),
            _ => bytemuck::cast::<_, u8>(mask).into(),
        }
    }

    #[inline(always)]
    fn scale<T: Real>(self, value: Vector<T, Self>, power: Vector<T, Self>) -> Vector<T, Self> {
        let (f, a, b) = (self.0.avx512f, value.words(), power.words());
        value.with(match size_of::<T>() {
            4 => cast(f._mm512_scalef_ps(cast(a), cast(b))),
            _ => cast(f._mm512_scalef_pd(cast(a), cast(b))),
        })
    }
}

impl Avx2 {
    #[inline(always)]
    fn shuffle<const ORDER: i32>(self, a: __m256, b: __m256) -> __m256 {
        self.0.avx._mm256_shuffle_ps::<ORDER>(a, b)
    }

    /// The low halves of both, and their high halves.
    #[inline(always)]
    fn cross(self, a: __m256, b: __m256) -> [__m256; 2] {
        [self.0.avx._mm256_permute2f128_ps::<0x20>(a, b), self.0.avx._mm256_permute2f128_ps::<0x31>(a, b)]
    }
}

impl Isa for Avx2 {
    type Pulp = V3;
    type Alignment = __m256i;

    #[inline(always)]
    fn pulp(self) -> V3 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce(Self) -> R) -> R {
        self.0.vectorize(once(
            #[inline(always)]
            move || work(self),
        ))
    }

    #[inline(always)]
    fn load_words(self, from: &[u32], fill: Words<Self>) -> Words<Self> {
        if let Some(&whole) = from.first_chunk::<8>() {
            return cast(whole);
        }
        let V3 { avx, avx2, .. } = self.0;
        let mask =
            avx2._mm256_cmpgt_epi32(avx._mm256_set1_epi32(from.len() as i32), cast([0, 1, 2, 3, 4, 5, 6, 7]));
        // SAFETY: only the lanes in the mask are read, and they lie in `from`.
        let part = unsafe { avx2._mm256_maskload_epi32(from.as_ptr().cast(), mask) };
        cast(avx._mm256_blendv_ps(cast(fill), cast(part), cast(mask)))
    }

    /// In up to three plain stores, since the masked one is microcoded on AMD before Zen 4.
    #[inline(always)]
    fn store_words(self, mut to: &mut [u32], words: Words<Self>) {
        if let Some(whole) = to.first_chunk_mut::<8>() {
            *whole = cast(words);
            return;
        }
        let V3 { avx, sse, .. } = self.0;
        let mut rest = avx._mm256_castps256_ps128(cast(words));
        if to.len() >= 4 {
            let (four, later) = to.split_at_mut(4);
            four.copy_from_slice(&cast::<_, [u32; 4]>(rest));
            (to, rest) = (later, avx._mm256_extractf128_ps::<1>(cast(words)));
        }
        if to.len() >= 2 {
            let (two, later) = to.split_at_mut(2);
            two.copy_from_slice(&cast::<_, [u32; 4]>(rest)[..2]);
            (to, rest) = (later, sse._mm_movehl_ps(rest, rest));
        }
        if let [one, ..] = to {
            *one = cast::<_, [u32; 4]>(rest)[0];
        }
    }

    #[inline(always)]
    fn permute(self, words: Words<Self>, from: Words<Self>) -> Words<Self> {
        cast(self.0.avx2._mm256_permutevar8x32_epi32(cast(words), cast(from)))
    }

    #[inline(always)]
    fn permute_or(self, words: Words<Self>, from: Words<Self>, fill: Words<Self>) -> Words<Self> {
        cast(self.0.avx._mm256_blendv_ps(cast(self.permute(words, from)), cast(fill), cast(from)))
    }

    #[inline(always)]
    fn zip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        let (avx, a, b) = (self.0.avx, cast(a), cast(b));
        let [low, high] = match size_of::<T>() {
            4 => self.cross(avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b)),
            _ => self.cross(self.shuffle::<0x44>(a, b), self.shuffle::<0xee>(a, b)),
        };
        [cast(low), cast(high)]
    }

    #[inline(always)]
    fn unzip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        let (avx2, a, b) = (self.0.avx2, cast(a), cast(b));
        let (evens, odds) = match size_of::<T>() {
            4 => (self.shuffle::<0x88>(a, b), self.shuffle::<0xdd>(a, b)),
            _ => (self.shuffle::<0x44>(a, b), self.shuffle::<0xee>(a, b)),
        };
        [
            cast(avx2._mm256_permute4x64_pd::<0xd8>(cast(evens))),
            cast(avx2._mm256_permute4x64_pd::<0xd8>(cast(odds))),
        ]
    }

    #[inline(always)]
    fn partition<T>(self, words: Words<Self>, first: u32) -> Words<Self> {
        let order = if size_of::<T>() == 4 {
            EIGHT_LANES[first as usize % 256]
        } else {
            FOUR_LANES[first as usize % 16]
        };
        self.permute(words, cast(self.0.avx2._mm256_cvtepu8_epi32(cast([order, [0; 8]]))))
    }

    #[inline(always)]
    fn shift<T>(self, words: Words<Self>, by: i32) -> Words<Self> {
        let (avx2, words, count): (_, __m256i, _) =
            (self.0.avx2, cast(words), cast([i64::from(by.abs()), 0]));
        cast(match (size_of::<T>(), by < 0) {
            (4, false) => avx2._mm256_sll_epi32(words, count),
            (4, true) => avx2._mm256_srl_epi32(words, count),
            (_, false) => avx2._mm256_sll_epi64(words, count),
            (_, true) => avx2._mm256_srl_epi64(words, count),
        })
    }

    #[inline(always)]
    fn mask_bits<T: Lane>(self, mask: T::Mask<V3>) -> u32 {
        match size_of::<T>() {
            4 => self.0.avx._mm256_movemask_ps(bytemuck::cast(mask)) as u32,
            _ => self.0.avx._mm256_movemask_pd(bytemuck::cast(mask)) as u32,
        }
    }

    /// Crossing between the halves once, rather than in each round of zips, takes half as many shuffles.
    #[inline(always)]
    fn transpose_square<T: Lane>(self, mut square: Square<T, Self>) -> Square<T, Self> {
        if const { size_of::<T>() == 8 } {
            return perfect_shuffle(square, 4, 2);
        }
        let mut rows: [__m256; 8] = [cast(square[0].words()); 8];
        for i in 0..4 {
            [rows[i], rows[i + 4]] = self.cross(cast(square[i].words()), cast(square[i + 4].words()));
        }
        for i in [0, 4] {
            let [a, b, c, d] = [rows[i], rows[i + 1], rows[i + 2], rows[i + 3]];
            let (left, right) = (self.shuffle::<0x44>(a, b), self.shuffle::<0xee>(a, b));
            let (lower_left, lower_right) = (self.shuffle::<0x44>(c, d), self.shuffle::<0xee>(c, d));
            square[i] = square[i].with(cast(self.shuffle::<0x88>(left, lower_left)));
            square[i + 1] = square[i].with(cast(self.shuffle::<0xdd>(left, lower_left)));
            square[i + 2] = square[i].with(cast(self.shuffle::<0x88>(right, lower_right)));
            square[i + 3] = square[i].with(cast(self.shuffle::<0xdd>(right, lower_right)));
        }
        square
    }

    #[inline(always)]
    fn sum_each<T: Real>(self, square: Square<T, Self>) -> Vector<T, Self> {
        if const { size_of::<T>() == 8 } {
            return sum_by_unzipping(square);
        }
        let (avx, mut pairs): (_, [__m256; 4]) = (self.0.avx, [cast(square[0].words()); 4]);
        for (i, pair) in pairs.iter_mut().enumerate() {
            *pair = avx._mm256_hadd_ps(cast(square[2 * i].words()), cast(square[2 * i + 1].words()));
        }
        let [low, high] =
            self.cross(avx._mm256_hadd_ps(pairs[0], pairs[1]), avx._mm256_hadd_ps(pairs[2], pairs[3]));
        square[0].with(cast(avx._mm256_add_ps(low, high)))
    }
}
