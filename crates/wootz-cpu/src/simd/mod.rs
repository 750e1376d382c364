//! Vectors, so that a loop is written once for every element type and instruction set.
//!
//! ```ignore
//! fn scale<T: Real>(arch: Arch, x: &[T], by: T, out: &mut [T]) {
//!     vectorize!(arch, |v| scale_with(v, x, by, out));
//! }
//!
//! #[inline(always)]
//! fn scale_with<T: Real, V: Simd<T>>(v: V, x: &[T], by: T, out: &mut [T]) {
//!     sweep!(V, x.len(), |span| (v.load(x, span) * v.splat(by)).store(out, span));
//! }
//! ```
//!
//! [`vectorize!`] compiles a closure for AVX-512, for AVX2 and for the target's baseline, and calls the one that
//! an [`Arch`] names. Its argument `v` is a token that exists only if the processor has those instructions. Every
//! [`Vector`] is made from a token and carries it, which is why arithmetic is safe.
//!
//! Only code that is inlined into the closure gets the instructions. So what it calls is `#[inline(always)]`, and
//! handles vectors in plain loops rather than in further closures. Everything else belongs outside the closure, where
//! it is compiled once. A loop that the compiler can vectorise alone ignores the token: see [`map`].
//!
//! Plans are given their `Arch`, rather than detecting it, so that a test can run every level that its machine has.

mod baseline;
mod half;
mod isa;
mod lane;
pub(crate) mod math;
#[cfg(test)]
mod tests;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub(crate) use self::baseline::Baseline;
pub(crate) use self::half::Half;
pub(crate) use self::isa::Isa;
pub(crate) use self::lane::{Lane, Real};
pub(crate) use self::vector::{FILL, Shuffle, Simd, Span, Square, Table, Vector, perfect_shuffle};

/// The most lanes that any vector has.
pub(crate) const MAX_LANES: usize = 16;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arch {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Baseline,
}

impl Arch {
    /// The widest, unless `WOOTZ_SIMD` is `avx2` or `scalar`.
    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Arch> = LazyLock::new(|| {
            let widest = match std::env::var("WOOTZ_SIMD").as_deref() {
                Ok("scalar") => 16,
                Ok("avx2") => 32,
                _ => usize::MAX,
            };
            Arch::all().into_iter().rfind(|arch| arch.lanes::<u8>() <= widest).unwrap_or(Arch::Baseline)
        });
        *BEST
    }

    /// All of them, narrowest first.
    pub(crate) fn all() -> Vec<Self> {
        let levels = [
            Some(Self::Baseline),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
        ];
        levels.into_iter().flatten().collect()
    }

    /// The elements in a vector.
    #[inline]
    pub(crate) fn lanes<T>(self) -> usize {
        let bytes = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => x86::Avx512::BYTES,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => x86::Avx2::BYTES,
            Self::Baseline => Baseline::BYTES,
        };
        bytes / size_of::<T>()
    }
}

/// Calls a closure, which takes a token, with the instructions of an [`Arch`].
macro_rules! vectorize {
    ($arch:expr, $($closure:tt)*) => {
        match $arch {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::Avx512(isa) => $crate::simd::Isa::enter(isa, #[inline(always)] $($closure)*),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::Avx2(isa) => $crate::simd::Isa::enter(isa, #[inline(always)] $($closure)*),
            $crate::simd::Arch::Baseline => {
                $crate::simd::Isa::enter($crate::simd::Baseline, #[inline(always)] $($closure)*)
            }
        }
    };
}
pub(crate) use vectorize;

/// Runs `body` on each [`Span`] of `0..len`. The whole vectors get a loop of their own, free of masks.
macro_rules! sweep {
    ($simd:ty, $len:expr, |$span:ident| $body:expr) => {{
        let (len, lanes): (usize, usize) = ($len, <$simd>::LANES);
        for index in 0..len / lanes {
            let $span = $crate::simd::Span { at: index * lanes, len: lanes };
            $body;
        }
        if !len.is_multiple_of(lanes) {
            let $span = $crate::simd::Span { at: len / lanes * lanes, len: len % lanes };
            $body;
        }
    }};
}
pub(crate) use sweep;

/// Sets each element of `dst` to `f` of its element of `src`. `f` is small enough to be inlined.
#[inline(always)]
pub(crate) fn map<S: Copy, D>(arch: Arch, src: &[S], dst: &mut [D], f: impl Fn(S) -> D) {
    // Without `move`, the compiler could not tell that a store leaves the slices' own addresses alone.
    vectorize!(arch, move |_| for (to, &from) in dst.iter_mut().zip(src) {
        *to = f(from);
    });
}

/// Whether a loop that does little but read long runs should leave the fetching to the hardware, as on AMD's processors.
/// On Zen 3 and 4, asking for lines ahead makes such loops take 1.1 to 1.2 times as long from memory. On Zen 4, from the
/// last cache, it is 1.2 to 1.9 times.
pub(crate) fn streams_unaided() -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        // This is the start of the vendor's name, `AuthenticAMD`.
        #[cfg(target_arch = "x86_64")]
        return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
        #[cfg(not(target_arch = "x86_64"))]
        false
    });
    *IS_AMD
}

/// Asks for the cache line at `address`, which need not be valid.
///
/// A loop that does much with each vector has few loads in flight, too few to keep memory busy. On Zen 5, scans
/// of arrays beyond the caches ran at a third of the speed of a copy without this.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    prefetch_to::<1, T>(address);
}

/// [`prefetch`] into the first or the second level of cache. The second can have more lines on their way.
#[inline(always)]
pub(crate) fn prefetch_to<const LEVEL: usize, T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    let _ = address;
}

/// [`prefetch`] for each line of the `bytes` from `start` on.
#[inline(always)]
pub(crate) fn prefetch_run<T>(start: *const T, bytes: usize) {
    for line in 0..bytes.div_ceil(64) {
        prefetch(start.wrapping_byte_add(64 * line));
    }
}
