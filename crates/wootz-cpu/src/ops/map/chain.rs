//! Arithmetic on floats. A run of it in which each value feeds only the next is one loop, and stays in registers.
//!
//! The loop takes a few vectors through every link before it moves on, so choosing the link costs little. Each
//! operation rounds as it does alone, so chaining changes no result.

use bytemuck::cast_slice_mut;
use wootz_backend::task::map::Binary;

use super::kernels::MAX_ARGUMENTS;
use super::lookahead::Fetching;
use crate::simd::{Arch, Real, Simd, Span, Vector, vectorize};

/// The vectors that go through the links together: half of AVX2's registers.
const ABREAST: usize = 8;

/// What a link does to the value so far. In those named `Reversed`, that value is the second argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arithmetic {
    Add,
    Mul,
    Sub,
    ReversedSub,
    Div,
    ReversedDiv,
    Min,
    ReversedMin,
    Max,
    ReversedMax,
    MulNoNan,
    ReversedMulNoNan,
    Sqrt,
}

/// The arguments that a link takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Other {
    None,
    Block,
    /// One number for the whole block.
    Number,
    /// A block, and then a number that it is first multiplied by.
    Scaled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    /// What it does, and what it would with its arguments the other way round.
    arithmetic: [Arithmetic; 2],
    pub other: Other,
}

impl Link {
    pub(super) const SQRT: Self = Self { arithmetic: [Arithmetic::Sqrt; 2], other: Other::None };
    pub(super) const SCALE: Self = Self { arithmetic: [Arithmetic::Mul; 2], other: Other::Number };

    /// `None` if this operation on floats cannot be one.
    pub(super) fn new(binary: Binary, other: Other) -> Option<Self> {
        use Arithmetic::*;
        let arithmetic = match binary {
            Binary::Add => [Add, Add],
            Binary::Mul => [Mul, Mul],
            Binary::Sub => [Sub, ReversedSub],
            Binary::Div => [Div, ReversedDiv],
            Binary::Min => [Min, ReversedMin],
            Binary::Max => [Max, ReversedMax],
            Binary::MulNoNan => [MulNoNan, ReversedMulNoNan],
            _ => return None,
        };
        Some(Self { arithmetic, other })
    }

    /// With its two arguments the other way round, if `swaps`.
    pub(super) fn swapped(mut self, swaps: bool) -> Self {
        self.arithmetic.rotate_left(swaps.into());
        self
    }
}

/// The first argument starts it, and each link takes the next that it needs. An empty one lies where the result goes.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    links: [Link; MAX_ARGUMENTS],
    len: usize,
    arguments: usize,
    /// A bit for each argument that is a number.
    numbers: usize,
}

impl Chain {
    pub(super) fn new(link: Link) -> Self {
        Self { links: [link; _], len: 0, arguments: 1, numbers: 0 }.then(link).expect("one link fits")
    }

    pub(super) fn links(&self) -> &[Link] {
        &self.links[..self.len]
    }

    /// Roughly the cycles for 16 elements.
    pub(super) fn cost(&self) -> usize {
        use Arithmetic::*;
        let cost = |link: &Link| if matches!(link.arithmetic[0], Div | ReversedDiv | Sqrt) { 4 } else { 1 };
        self.links().iter().map(cost).sum::<usize>() + self.arguments - self.numbers.count_ones() as usize
    }

    /// `None` if that would be too long.
    pub(super) fn then(mut self, link: Link) -> Option<Self> {
        *self.links.get_mut(self.len)? = link;
        let has_number = usize::from(matches!(link.other, Other::Number | Other::Scaled));
        self.arguments += has_number + usize::from(matches!(link.other, Other::Block | Other::Scaled));
        self.numbers |= has_number << (self.arguments - 1);
        (self.arguments <= MAX_ARGUMENTS).then_some(Self { len: self.len + 1, ..self })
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

#[inline(always)]
fn all<T: Real, V: Simd<T>>(v: V, chain: &Chain, to: &mut [T], from: &[&[u8]], fetching: &mut Fetching<'_>) {
    let (len, bytes, to) = (to.len(), size_of_val(to), to.as_mut_ptr());
    let mut starts = [to.cast_const(); MAX_ARGUMENTS];
    for (index, (start, from)) in starts.iter_mut().zip(&from[..chain.arguments]).enumerate() {
        if !from.is_empty() {
            assert!(from.len() >= if chain.numbers >> index & 1 == 1 { size_of::<T>() } else { bytes });
            *start = from.as_ptr().cast();
        }
    }
    let (links, rounds, mut at) = (chain.links(), len / (ABREAST * V::LANES), 0);
    let mut fetching = fetching.in_rounds(rounds);
    // SAFETY: every argument but a number has `len` elements, as `to` has, and the spans end there.
    unsafe {
        for _ in 0..rounds {
            fetching.next();
            some::<T, V, ABREAST>(v, links, &starts, to, V::at(at));
            at += ABREAST * V::LANES;
        }
        while at < len {
            fetching.next();
            some::<T, V, 1>(v, links, &starts, to, Span { at, len: V::LANES.min(len - at) });
            at += V::LANES;
        }
    }
}

/// Makes `N` vectors, of which `span` is the first.
///
/// # Safety
/// `to` and each block in `from` have those elements, and each number in `from` can be read.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn some<T: Real, V: Simd<T>, const N: usize>(
    v: V,
    links: &[Link],
    from: &[*const T],
    to: *mut T,
    span: Span,
) {
    // A lone element, such as a row's value, would wait a long time for a masked load after a masked store.
    let (mut from, is_lone) = (from.iter().copied(), span.len == 1);
    let mut next = || from.next().expect("a chain has its arguments");
    // SAFETY: passed on to the caller. Nothing is written until all has been read.
    unsafe {
        macro_rules! read {
            ($block:expr, $index:expr) => {{
                let from = $block.add(span.at + $index * V::LANES);
                if is_lone { v.splat(from.read_unaligned()) } else { v.read(from, span.len) }
            }};
        }
        let (first, mut values) = (next(), [v.zero(); N]);
        for i in 0..N {
            values[i] = read!(first, i);
        }
        macro_rules! each {
            (|$a:ident, $b:ident| $body:expr, |$i:ident| $other:expr) => {
                for $i in 0..N {
                    let ($a, $b) = (values[$i], $other);
                    values[$i] = $body;
                }
            };
        }
        for link in links {
            macro_rules! apply {
                (|$a:ident, $b:ident| $body:expr) => {{
                    let other = next();
                    if link.other == Other::Block {
                        each!(|$a, $b| $body, |i| read!(other, i));
                    } else if link.other == Other::Number {
                        let number = v.splat(other.read_unaligned());
                        each!(|$a, $b| $body, |i| number);
                    } else {
                        let number = v.splat(next().read_unaligned());
                        each!(|$a, $b| $body, |i| read!(other, i) * number);
                    }
                }};
            }
            match link.arithmetic[0] {
                Arithmetic::Add => apply!(|a, b| a + b),
                Arithmetic::Mul => apply!(|a, b| a * b),
                Arithmetic::Sub => apply!(|a, b| a - b),
                Arithmetic::ReversedSub => apply!(|a, b| b - a),
                Arithmetic::Div => apply!(|a, b| a / b),
                Arithmetic::ReversedDiv => apply!(|a, b| b / a),
                Arithmetic::Min => apply!(|a, b| unless_nan(a, a.min(b))),
                Arithmetic::ReversedMin => apply!(|a, b| unless_nan(b, b.min(a))),
                Arithmetic::Max => apply!(|a, b| unless_nan(a, a.max(b))),
                Arithmetic::ReversedMax => apply!(|a, b| unless_nan(b, b.max(a))),
                Arithmetic::MulNoNan => apply!(|a, b| (a * b).split(a.equals(v.zero())).1),
                Arithmetic::ReversedMulNoNan => apply!(|a, b| (a * b).split(b.equals(v.zero())).1),
                Arithmetic::Sqrt => each!(|a, _none| a.sqrt(), |i| ()),
            }
        }
        for i in 0..N {
            let to = to.add(span.at + i * V::LANES);
            if is_lone { to.write(values[i].first()) } else { values[i].write(to, span.len) }
        }
    }
}

#[inline(always)]
fn unless_nan<T: Real, V: Simd<T>>(first: Vector<T, V>, result: Vector<T, V>) -> Vector<T, V> {
    first.equals(first).select(result, first)
}
