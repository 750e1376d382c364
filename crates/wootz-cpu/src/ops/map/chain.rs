//! Arithmetic on floats. A run of it in which each value feeds only the next is one loop, and stays in registers.
//!
//! The loop takes a few vectors through every link before it moves on, so choosing the link costs little. Each
//! operation rounds as it does alone, so chaining changes no result.

use bytemuck::cast_slice_mut;
use wootz_backend::task::map::Binary;

use super::kernels::MAX_ARGUMENTS;
use super::lookahead::Fetching;
use crate::simd::{Arch, Real, Simd, Span, Vector, sweep, vectorize};

/// The vectors that go through the links together: half of AVX2's registers.
const ABREAST: usize = 8;

/// Combines the value so far with one more argument.
#[derive(Clone, Copy)]
pub(super) struct Link(u8);

/// What a link does, in the order of its code.
const OPERATIONS: [Binary; 7] =
    [Binary::Add, Binary::Mul, Binary::Sub, Binary::Div, Binary::Min, Binary::Max, Binary::MulNoNan];
/// The bits of a code which say that the other argument is one number for the whole block, and that it comes first.
const NUMBER: u8 = 1;
const REVERSED: u8 = 2;

impl Link {
    /// `None` if this operation on floats cannot be one.
    pub(super) fn new(binary: Binary, is_number: bool) -> Option<Self> {
        let operation = OPERATIONS.iter().position(|&own| own == binary)?;
        Some(Self(4 * operation as u8 + if is_number { NUMBER } else { 0 }))
    }

    /// With its two arguments the other way round, if `swaps`.
    pub(super) fn swapped(self, swaps: bool) -> Self {
        Self(self.0 ^ if swaps { REVERSED } else { 0 })
    }
}

/// The first argument starts it, and each link takes the next. If the first is empty, it lies where the result goes.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    links: [Link; MAX_ARGUMENTS - 1],
    len: usize,
}

impl Chain {
    pub(super) fn new(link: Link) -> Self {
        Self { links: [link; _], len: 1 }
    }

    pub(super) fn links(&self) -> &[Link] {
        &self.links[..self.len]
    }

    /// `None` if it is as long as it can be.
    pub(super) fn then(mut self, link: Link) -> Option<Self> {
        *self.links.get_mut(self.len)? = link;
        Some(Self { len: self.len + 1, ..self })
    }

    /// `size` is that of a float. Memory is kept busy by `fetching` a little with each few vectors.
    #[inline]
    pub(super) fn run(
        &self,
        arch: Arch,
        size: usize,
        to: &mut [u8],
        from: &[&[u8]],
        fetching: &mut Fetching<'_>,
    ) {
        match size {
            4 => vectorize!(arch, |v| all::<f32, _>(v, self, cast_slice_mut(to), from, fetching)),
            _ => vectorize!(arch, |v| all::<f64, _>(v, self, cast_slice_mut(to), from, fetching)),
        }
    }
}

/// Where a chain's elements are. Only [`all`] makes one, having checked their lengths.
struct Ends<'a, T> {
    to: *mut T,
    first: *const T,
    links: &'a [Link],
    others: &'a [&'a [u8]],
}

#[inline(always)]
fn all<T: Real, V: Simd<T>>(v: V, chain: &Chain, to: &mut [T], from: &[&[u8]], fetching: &mut Fetching<'_>) {
    let (len, bytes, to, others) = (to.len(), size_of_val(to), to.as_mut_ptr(), &from[1..=chain.len]);
    let fits = |(link, other): (&Link, &&[u8])| {
        other.len() >= if link.0 & NUMBER == 0 { bytes } else { size_of::<T>() }
    };
    assert!((from[0].is_empty() || from[0].len() >= bytes) && chain.links().iter().zip(others).all(fits));
    let first = if from[0].is_empty() { to.cast_const() } else { from[0].as_ptr().cast() };
    let (ends, rounds) = (Ends { to, first, links: chain.links(), others }, len / (ABREAST * V::LANES));
    if len == 1 {
        return some::<T, V, 1>(v, &ends, Span { at: 0, len });
    }
    let (mut fetching, whole) = (fetching.in_rounds(rounds), rounds * ABREAST * V::LANES);
    for round in 0..rounds {
        fetching.next();
        some::<T, V, ABREAST>(v, &ends, V::at(round * ABREAST * V::LANES));
    }
    sweep!(V, len - whole, |span| some::<T, V, 1>(v, &ends, Span { at: whole + span.at, ..span }));
}

/// Makes `N` vectors, of which `span` is the first.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn some<T: Real, V: Simd<T>, const N: usize>(v: V, ends: &Ends<'_, T>, span: Span) {
    macro_rules! read {
        ($from:expr, $index:expr) => {
            // SAFETY: `all` checked that every argument but a number has the elements that it hands out.
            unsafe {
                let from = $from.add(span.at + $index * V::LANES);
                if span.len == 1 { v.splat(from.read_unaligned()) } else { v.read(from, span.len) }
            }
        };
    }
    let mut values = [v.zero(); N];
    for i in 0..N {
        values[i] = read!(ends.first, i);
    }
    for (link, other) in ends.links.iter().zip(ends.others) {
        let other = other.as_ptr().cast::<T>();
        macro_rules! operations {
            ($($code:literal $(| $also:literal)?, $number:literal $(| $too:literal)? => |$a:ident, $b:ident| $body:expr;)*) => {
                match link.0 {
                    $($code $(| $also)? => {
                        for i in 0..N {
                            let ($a, $b) = (values[i], read!(other, i));
                            values[i] = $body;
                        }
                    }
                    $number $(| $too)? => {
                        // SAFETY: `all` checked that it has an element.
                        let $b = v.splat(unsafe { other.read_unaligned() });
                        for i in 0..N {
                            let $a = values[i];
                            values[i] = $body;
                        }
                    })*
                    _ => unreachable!(),
                }
            };
        }
        operations! {
            0 | 2, 1 | 3 => |a, b| a + b;
            4 | 6, 5 | 7 => |a, b| a * b;
            8, 9 => |a, b| a - b;
            10, 11 => |a, b| b - a;
            12, 13 => |a, b| a / b;
            14, 15 => |a, b| b / a;
            16, 17 => |a, b| unless_nan(a, a.min(b));
            18, 19 => |a, b| unless_nan(b, b.min(a));
            20, 21 => |a, b| unless_nan(a, a.max(b));
            22, 23 => |a, b| unless_nan(b, b.max(a));
            24, 25 => |a, b| (a * b).split(a.equals(v.zero())).1;
            26, 27 => |a, b| (a * b).split(b.equals(v.zero())).1;
        }
    }
    for i in 0..N {
        // SAFETY: as for reading. What lies there in place has been read.
        unsafe {
            let to = ends.to.add(span.at + i * V::LANES);
            if span.len == 1 { to.write(values[i].first()) } else { values[i].write(to, span.len) }
        }
    }
}

#[inline(always)]
fn unless_nan<T: Real, V: Simd<T>>(first: Vector<T, V>, result: Vector<T, V>) -> Vector<T, V> {
    first.equals(first).select(result, first)
}
