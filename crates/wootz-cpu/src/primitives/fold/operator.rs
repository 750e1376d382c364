//! The ways that two vectors combine. A few serve every element type and [`Combine`](wootz_backend::Combine).

use crate::primitives::long_sum::kahan;
use crate::simd::{Isa, Vector};

pub(super) type Words<V> = Vector<u32, V>;

/// An associative and commutative operation on the elements in a vector of words.
pub(super) trait Operator: Copy + Sync {
    /// Whether a running total keeps its rounding error, and so uses [`Operator::accumulate`].
    const COMPENSATED: bool = false;

    fn apply<V: Isa>(a: Words<V>, b: Words<V>, identity: Words<V>) -> Words<V>;

    /// Adds `x` to a total and the error that it has so far.
    #[inline(always)]
    fn accumulate<V: Isa>(total: Words<V>, error: Words<V>, _x: Words<V>) -> [Words<V>; 2] {
        [total, error]
    }
}

/// Defines an operator for elements of one word, and one for those of two.
macro_rules! operators {
    ($(#[$doc:meta])* $narrow:ident: $a:ty, $wide:ident: $b:ty, $($rest:tt)*) => {
        operators!(@one $(#[$doc])* $narrow: $a, $($rest)*);
        operators!(@one $(#[$doc])* $wide: $b, $($rest)*);
    };
    (@one $(#[$doc:meta])* $name:ident: $lane:ty, |$a:ident, $b:ident, $identity:pat_param| $body:expr $(, $accumulate:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name;

        impl Operator for $name {
            #[inline(always)]
            fn apply<V: Isa>(a: Words<V>, b: Words<V>, identity: Words<V>) -> Words<V> {
                let ($a, $b, $identity) = (a.cast::<$lane>(), b.cast::<$lane>(), identity.cast::<$lane>());
                $body.cast()
            }

            $(
                const COMPENSATED: bool = true;

                #[inline(always)]
                fn accumulate<V: Isa>(total: Words<V>, error: Words<V>, x: Words<V>) -> [Words<V>; 2] {
                    let [total, error] = $accumulate::<$lane, V>(total.cast(), error.cast(), x.cast());
                    [total.cast(), error.cast()]
                }
            )?
        }
    };
}

operators!(Sum32: u32, Sum64: u64, |a, b, _| a + b);
operators!(Product32: u32, Product64: u64, |a, b, _| a * b);
operators!(SumF32: f32, SumF64: f64, |a, b, _| a + b, kahan);

operators!(
    /// The maximum or minimum of signed or unsigned integers. In all four cases an exclusive or with the
    /// identity turns the order into one where the unsigned maximum wins.
    Extreme32: u32, Extreme64: u64, |a, b, identity| (a ^ identity).max(b ^ identity) ^ identity
);
// A NaN in `b` is what `max` and `min` give; one in `a` differs from itself.
operators!(MaxF32: f32, MaxF64: f64, |a, b, _| a.equals(a).select(a.max(b), a));
operators!(MinF32: f32, MinF64: f64, |a, b, _| a.equals(a).select(a.min(b), a));
