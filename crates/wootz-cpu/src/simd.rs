//! Chooses the vector instructions at run time: AVX-512, AVX2, NEON or none.
//!
//! A kernel takes an [`Arch`] and runs its loops under [`run`], which compiles them once for each
//! instruction set. Only code that is inlined into the dispatched closure gets those instructions, hence the
//! many `#[inline(always)]` in this crate. Passing the `Arch` down, rather than detecting it where it is
//! used, lets a test run every level that its machine has.

use std::sync::LazyLock;

pub(crate) use pulp::Arch;

/// The widest instructions that this machine has, unless `WOOTZ_SIMD` is `avx2` or `scalar`.
#[inline]
pub(crate) fn best() -> Arch {
    static BEST: LazyLock<Arch> = LazyLock::new(|| capped(std::env::var("WOOTZ_SIMD").ok().as_deref()));
    *BEST
}

fn capped(name: Option<&str>) -> Arch {
    match name {
        Some("scalar") => Arch::Scalar,
        #[cfg(target_arch = "x86_64")]
        Some("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
        _ => Arch::new(),
    }
}

/// Runs an `#[inline(always)]` closure with the instructions of `arch`.
///
/// Asking for `FnOnce` matters. A closure that is handed straight to `pulp` may be inferred as `Fn`, and is then
/// called through a shim that is not always inlined, which leaves it with no vector instructions.
#[inline(always)]
pub(crate) fn run<R>(arch: Arch, work: impl FnOnce() -> R) -> R {
    arch.dispatch(work)
}

/// Sets each element of `dst` to `f` of its element of `src`. `f` is small enough to be inlined.
#[inline(always)]
pub(crate) fn map<S: Copy, D>(arch: Arch, src: &[S], dst: &mut [D], f: impl Fn(S) -> D) {
    run(
        arch,
        #[inline(always)]
        move || {
            for (to, &from) in dst.iter_mut().zip(src) {
                *to = f(from);
            }
        },
    );
}

/// Asks for the cache line at `address`, which need not be valid.
///
/// A loop that does much with each vector has few loads in flight, too few to keep memory busy. On Zen 5, scans
/// of arrays beyond the caches ran at a third of the speed of a copy without this.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    let _ = address;
}

/// Every level that this machine can run, narrowest first.
#[cfg(test)]
pub(crate) fn levels() -> Vec<Arch> {
    let mut levels = vec![capped(Some("scalar")), capped(Some("avx2")), capped(None)];
    levels.dedup_by_key(|arch| std::mem::discriminant(arch));
    levels
}
