//! The ways that two vectors combine. Fourteen serve every element type and [`Combine`](wootz_backend::Combine).

use pulp::cast;

use crate::lanes::Vectors;

/// An associative and commutative operation on the elements in a vector of words.
pub(super) trait Operator: Copy + Sync {
    /// Whether a running total keeps its rounding error, and so uses [`Operator::accumulate`].
    const COMPENSATED: bool = false;

    fn apply<V: Vectors>(v: V, a: V::u32s, b: V::u32s, identity: V::u32s) -> V::u32s;

    /// Adds `x` to a total and the error that it has so far, as Kahan does.
    #[inline(always)]
    fn accumulate<V: Vectors>(_: V, _total: &mut V::u32s, _error: &mut V::u32s, _x: V::u32s) {}
}

macro_rules! operator {
    ($(#[$doc:meta])* $name:ident, |$v:ident, $a:ident, $b:ident, $identity:pat_param| $body:expr $(, $rest:item)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name;

        impl Operator for $name {
            #[inline(always)]
            fn apply<V: Vectors>($v: V, $a: V::u32s, $b: V::u32s, $identity: V::u32s) -> V::u32s {
                let ($a, $b) = (cast($a), cast($b));
                cast($body)
            }

            $($rest)*
        }
    };
}

operator!(Sum32, |v, a, b, _| v.add_u32s(a, b));
operator!(Sum64, |v, a, b, _| v.add_u64s(a, b));
operator!(Product32, |v, a, b, _| v.mul_u32s(a, b));
operator!(Product64, |v, a, b, _| v.mul_u64s(a, b));
operator!(ProductF32, |v, a, b, _| v.mul_f32s(a, b));
operator!(ProductF64, |v, a, b, _| v.mul_f64s(a, b));

operator!(
    /// The maximum or minimum of signed or unsigned integers. In all four cases an exclusive or with the
    /// identity turns the order into one where the unsigned maximum wins.
    Extreme32,
    |v, a, b, identity| v.xor_u32s(v.max_u32s(v.xor_u32s(a, identity), v.xor_u32s(b, identity)), identity)
);
operator!(
    /// As [`Extreme32`].
    Extreme64,
    |v, a, b, identity| {
        let flip = cast(identity);
        v.select_u64s(v.greater_than_u64s(v.xor_u64s(a, flip), v.xor_u64s(b, flip)), a, b)
    }
);

// A NaN in `b` loses the comparison and is chosen; one in `a` differs from itself.
macro_rules! float_extreme {
    ($name:ident, $wins:ident, $equal:ident, $select:ident) => {
        operator!($name, |v, a, b, _| v.$select(v.$equal(a, a), v.$select(v.$wins(a, b), a, b), a));
    };
}

float_extreme!(MaxF32, greater_than_f32s, equal_f32s, select_f32s);
float_extreme!(MinF32, less_than_f32s, equal_f32s, select_f32s);
float_extreme!(MaxF64, greater_than_f64s, equal_f64s, select_f64s);
float_extreme!(MinF64, less_than_f64s, equal_f64s, select_f64s);

macro_rules! float_sum {
    ($name:ident, $add:ident, $sub:ident, $equal:ident, $select:ident) => {
        operator!(
            $name,
            |v, a, b, _| v.$add(a, b),
            const COMPENSATED: bool = true;,
            #[inline(always)]
            fn accumulate<V: Vectors>(v: V, total: &mut V::u32s, error: &mut V::u32s, x: V::u32s) {
                let (before, x) = (cast(*total), v.$add(cast(x), cast(*error)));
                let after = v.$add(before, x);
                let lost = v.$sub(x, v.$sub(after, before));
                // An infinite total has no error; keeping one would turn it into NaN.
                let zero = cast(v.splat_u32s(0));
                *error = cast(v.$select(v.$equal(v.$sub(lost, lost), zero), lost, zero));
                *total = cast(after);
            }
        );
    };
}

float_sum!(SumF32, add_f32s, sub_f32s, equal_f32s, select_f32s);
float_sum!(SumF64, add_f64s, sub_f64s, equal_f64s, select_f64s);
