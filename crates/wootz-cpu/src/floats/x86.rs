//! AVX-512 and AVX2 vectors.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::cast;

use super::{MAX_LANES, Vector};

/// Defines methods whose bodies use intrinsics.
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: only `vectorize!` hands out these types, and only when the processor has their instructions.
            unsafe { $body }
        }
    )*};
}

/// Defines a vector from the intrinsics that differ only in their names, and the rest of its methods.
macro_rules! vector {
    (
        $name:ident($register:ty) = [$float:ty; $lanes:literal],
        [$add:ident, $sub:ident, $mul:ident, $div:ident, $fma:ident, $max:ident, $min:ident, $and:ident, $or:ident],
        [$splat:ident, $load:ident, $store:ident, $left:path, $right:path],
        load_first = |$from:ident, $read:ident| $load_first:expr,
        store_first = |$to:ident, $len:ident, $value:ident| $store_first:expr,
        $($rest:tt)*
    ) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name($register);

        vector!(@operators $name: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Vector<$float> for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn read($from: *const $float, len: usize) -> Self {
                // SAFETY: the caller vouches for `len` elements, and lanes that are masked off are not touched.
                Self(unsafe { if len == $lanes { $load($from) } else { let $read = Self::first(len); $load_first } })
            }

            #[inline(always)]
            unsafe fn write(self, $to: *mut $float, $len: usize) {
                let $value = self.0;
                // SAFETY: as in `read`.
                unsafe { if $len == $lanes { $store($to, $value) } else { $store_first } }
            }

            methods! {
                fn splat(value: $float) -> Self { Self($splat(value)) }
                fn mul_add(self, factor: Self, term: Self) -> Self { Self($fma(self.0, factor.0, term.0)) }
                fn max(self, other: Self) -> Self { Self($max(self.0, other.0)) }
                fn min(self, other: Self) -> Self { Self($min(self.0, other.0)) }
                fn and(self, other: Self) -> Self { Self($and(self.0, other.0)) }
                fn or(self, other: Self) -> Self { Self($or(self.0, other.0)) }
                fn into_exponent(self) -> Self { Self(cast($left(cast(self.0)))) }
                fn out_of_exponent(self) -> Self { Self(cast($right(cast(self.0)))) }
            }

            $($rest)*
        }
    };
    (@operators $name:ident: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl $trait for $name {
            type Output = Self;

            methods! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
        }
    )*};
}

vector! {
    F32x16(__m512) = [f32; 16],
    [_mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps, _mm512_fmadd_ps, _mm512_max_ps, _mm512_min_ps,
        _mm512_and_ps, _mm512_or_ps],
    [_mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_slli_epi32::<23>, _mm512_srli_epi32::<23>],
    load_first = |from, mask| _mm512_maskz_loadu_ps(mask, from),
    store_first = |to, len, value| _mm512_mask_storeu_ps(to, Self::first(len), value),
    type Mask = __mmask16;

    methods! {
        fn less(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn beats(self, best: Self) -> __mmask16 {
            _mm512_mask_cmp_ps_mask::<_CMP_NLE_UQ>(_mm512_cmp_ps_mask::<_CMP_ORD_Q>(best.0, best.0), self.0, best.0)
        }
        fn first(len: usize) -> __mmask16 { _bzhi_u32(u32::MAX, len as u32) as __mmask16 }
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_ps(mask, no.0, yes.0)) }
        fn scale(self, power: Self) -> Self { Self(_mm512_scalef_ps(self.0, power.0)) }
        fn zip(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0))]
        }
        fn evens(self, next: Self) -> Self {
            let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            Self(_mm512_permutex2var_ps(self.0, evens, next.0))
        }
        fn odds(self, next: Self) -> Self {
            let odds = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
            Self(_mm512_permutex2var_ps(self.0, odds, next.0))
        }
        fn has_nan(self) -> bool { _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0) != 0 }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn largest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
    }
}

vector! {
    F64x8(__m512d) = [f64; 8],
    [_mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_div_pd, _mm512_fmadd_pd, _mm512_max_pd, _mm512_min_pd,
        _mm512_and_pd, _mm512_or_pd],
    [_mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_slli_epi64::<52>, _mm512_srli_epi64::<52>],
    load_first = |from, mask| _mm512_maskz_loadu_pd(mask, from),
    store_first = |to, len, value| _mm512_mask_storeu_pd(to, Self::first(len), value),
    type Mask = __mmask8;

    methods! {
        fn less(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn beats(self, best: Self) -> __mmask8 {
            _mm512_mask_cmp_pd_mask::<_CMP_NLE_UQ>(_mm512_cmp_pd_mask::<_CMP_ORD_Q>(best.0, best.0), self.0, best.0)
        }
        fn first(len: usize) -> __mmask8 { _bzhi_u32(u32::MAX, len as u32) as __mmask8 }
        fn select(mask: __mmask8, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_pd(mask, no.0, yes.0)) }
        fn scale(self, power: Self) -> Self { Self(_mm512_scalef_pd(self.0, power.0)) }
        fn zip(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
            let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
            [Self(_mm512_permutex2var_pd(self.0, low, other.0)), Self(_mm512_permutex2var_pd(self.0, high, other.0))]
        }
        fn evens(self, next: Self) -> Self {
            Self(_mm512_permutex2var_pd(self.0, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), next.0))
        }
        fn odds(self, next: Self) -> Self {
            Self(_mm512_permutex2var_pd(self.0, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), next.0))
        }
        fn has_nan(self) -> bool { _mm512_cmp_pd_mask::<_CMP_UNORD_Q>(self.0, self.0) != 0 }
        fn sum(self) -> f64 { _mm512_reduce_add_pd(self.0) }
        fn largest(self) -> f64 { _mm512_reduce_max_pd(self.0) }
    }
}

/// Stores the first `len` of eight words, where `len` is under 8. AVX's masked store is microcoded on AMD before Zen 4.
///
/// # Safety
/// The processor has AVX2, and `len` words can be written.
#[inline(always)]
pub(crate) unsafe fn store_words(mut to: *mut f32, len: usize, words: __m256) {
    // SAFETY: the three stores together cover the first `len` words.
    unsafe {
        let mut rest = _mm256_castps256_ps128(words);
        if len & 4 != 0 {
            _mm_storeu_ps(to, rest);
            (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(words));
        }
        if len & 2 != 0 {
            _mm_storeu_si64(to.cast(), cast(rest));
            (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
        }
        if len & 1 != 0 {
            _mm_store_ss(to, rest);
        }
    }
}

vector! {
    F32x8(__m256) = [f32; 8],
    [_mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps, _mm256_fmadd_ps, _mm256_max_ps, _mm256_min_ps,
        _mm256_and_ps, _mm256_or_ps],
    [_mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_slli_epi32::<23>, _mm256_srli_epi32::<23>],
    load_first = |from, mask| _mm256_maskload_ps(from, cast(mask)),
    store_first = |to, len, value| store_words(to, len, value),
    type Mask = __m256;

    methods! {
        fn less(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0) }
        fn beats(self, best: Self) -> __m256 {
            _mm256_and_ps(_mm256_cmp_ps::<_CMP_ORD_Q>(best.0, best.0), _mm256_cmp_ps::<_CMP_NLE_UQ>(self.0, best.0))
        }
        fn first(len: usize) -> __m256 {
            cast(_mm256_cmpgt_epi32(_mm256_set1_epi32(len as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)))
        }
        fn select(mask: __m256, yes: Self, no: Self) -> Self { Self(_mm256_blendv_ps(no.0, yes.0, mask)) }
        fn split(self, mask: __m256) -> (Self, Self) {
            (Self(_mm256_and_ps(mask, self.0)), Self(_mm256_andnot_ps(mask, self.0)))
        }
        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high))]
        }
        fn evens(self, next: Self) -> Self {
            Self(cast(_mm256_permute4x64_pd::<0xd8>(cast(_mm256_shuffle_ps::<0x88>(self.0, next.0)))))
        }
        fn odds(self, next: Self) -> Self {
            Self(cast(_mm256_permute4x64_pd::<0xd8>(cast(_mm256_shuffle_ps::<0xdd>(self.0, next.0)))))
        }
        // Crossing between the halves once, rather than in each round of zips, takes half as many shuffles.
        fn turn(square: [Self; MAX_LANES]) -> [Self; MAX_LANES] {
            let mut square = square;
            for i in 0..4 {
                let (top, bottom) = (square[i].0, square[i + 4].0);
                square[i] = Self(_mm256_permute2f128_ps::<0x20>(top, bottom));
                square[i + 4] = Self(_mm256_permute2f128_ps::<0x31>(top, bottom));
            }
            for i in [0, 4] {
                let [a, b, c, d] = [square[i].0, square[i + 1].0, square[i + 2].0, square[i + 3].0];
                let (left, right) = (_mm256_shuffle_ps::<0x44>(a, b), _mm256_shuffle_ps::<0xee>(a, b));
                let (lower_left, lower_right) = (_mm256_shuffle_ps::<0x44>(c, d), _mm256_shuffle_ps::<0xee>(c, d));
                square[i] = Self(_mm256_shuffle_ps::<0x88>(left, lower_left));
                square[i + 1] = Self(_mm256_shuffle_ps::<0xdd>(left, lower_left));
                square[i + 2] = Self(_mm256_shuffle_ps::<0x88>(right, lower_right));
                square[i + 3] = Self(_mm256_shuffle_ps::<0xdd>(right, lower_right));
            }
            square
        }
        fn sum_each(square: [Self; MAX_LANES]) -> Self {
            let [a, b, c, d, e, f, g, h, ..] = square;
            let first = _mm256_hadd_ps(_mm256_hadd_ps(a.0, b.0), _mm256_hadd_ps(c.0, d.0));
            let second = _mm256_hadd_ps(_mm256_hadd_ps(e.0, f.0), _mm256_hadd_ps(g.0, h.0));
            Self(_mm256_add_ps(_mm256_blend_ps::<0xf0>(first, second), _mm256_permute2f128_ps::<0x21>(first, second)))
        }
        fn has_nan(self) -> bool { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0)) != 0 }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn largest(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }
}

vector! {
    F64x4(__m256d) = [f64; 4],
    [_mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd, _mm256_fmadd_pd, _mm256_max_pd, _mm256_min_pd,
        _mm256_and_pd, _mm256_or_pd],
    [_mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_slli_epi64::<52>, _mm256_srli_epi64::<52>],
    load_first = |from, mask| _mm256_maskload_pd(from, cast(mask)),
    store_first = |to, len, value| store_words(to.cast(), 2 * len, cast(value)),
    type Mask = __m256d;

    methods! {
        fn less(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0) }
        fn beats(self, best: Self) -> __m256d {
            _mm256_and_pd(_mm256_cmp_pd::<_CMP_ORD_Q>(best.0, best.0), _mm256_cmp_pd::<_CMP_NLE_UQ>(self.0, best.0))
        }
        fn first(len: usize) -> __m256d {
            cast(_mm256_cmpgt_epi64(_mm256_set1_epi64x(len as i64), _mm256_setr_epi64x(0, 1, 2, 3)))
        }
        fn select(mask: __m256d, yes: Self, no: Self) -> Self { Self(_mm256_blendv_pd(no.0, yes.0, mask)) }
        fn split(self, mask: __m256d) -> (Self, Self) {
            (Self(_mm256_and_pd(mask, self.0)), Self(_mm256_andnot_pd(mask, self.0)))
        }
        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_pd(self.0, other.0), _mm256_unpackhi_pd(self.0, other.0));
            [Self(_mm256_permute2f128_pd::<0x20>(low, high)), Self(_mm256_permute2f128_pd::<0x31>(low, high))]
        }
        fn evens(self, next: Self) -> Self { Self(_mm256_permute4x64_pd::<0xd8>(_mm256_unpacklo_pd(self.0, next.0))) }
        fn odds(self, next: Self) -> Self { Self(_mm256_permute4x64_pd::<0xd8>(_mm256_unpackhi_pd(self.0, next.0))) }
        fn has_nan(self) -> bool { _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_UNORD_Q>(self.0, self.0)) != 0 }
        fn sum(self) -> f64 {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
        fn largest(self) -> f64 {
            let two = _mm_max_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_max_sd(two, _mm_unpackhi_pd(two, two)))
        }
    }
}
