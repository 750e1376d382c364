//! Arithmetic on floats. A run of it in which each value feeds only the next is one loop, and stays in registers.
//!
//! The loop takes a few vectors through every link before it moves on, so choosing the link costs little. Each
//! operation rounds as it does alone, so chaining changes no result. Chains that follow each other share the loop, so
//! that one's wait for memory overlaps another's for the divider.

use arrayvec::ArrayVec;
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

/// The most chains that share a loop.
pub(super) const MAX_CHAINS: usize = 8;

/// The first argument starts it, and each link takes the next that it needs.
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
        let cost = |link: &Link| if matches!(link.arithmetic[0], Div | ReversedDiv | Sqrt) { 8 } else { 1 };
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

    /// Whether an argument is one number rather than a block.
    #[inline(always)]
    pub(super) fn is_number(&self, argument: usize) -> bool {
        self.numbers >> argument & 1 == 1
    }
}

/// A chain's links, with the places of its arguments and of its result.
pub(super) struct Bound<'a> {
    pub links: &'a [Link],
    pub from: ArrayVec<*const u8, MAX_ARGUMENTS>,
    pub to: *mut u8,
}

/// Runs chains in turn on `len` floats of `size` bytes. Memory is kept busy by `fetching` a little with each few vectors.
///
/// # Safety
/// Each result can be written and each argument read, for `len` floats or for its one number.
#[inline]
pub(super) unsafe fn run(
    arch: Arch,
    [len, size]: [usize; 2],
    chains: &[Bound<'_>],
    fetching: &mut Fetching<'_>,
) {
    // SAFETY: passed on to the caller.
    unsafe {
        match size {
            4 => vectorize!(arch, |v| all::<f32, _>(v, len, chains, fetching)),
            _ => vectorize!(arch, |v| all::<f64, _>(v, len, chains, fetching)),
        }
    }
}

/// # Safety
/// As for [`run`].
#[inline(always)]
unsafe fn all<T: Real, V: Simd<T>>(v: V, len: usize, chains: &[Bound<'_>], fetching: &mut Fetching<'_>) {
    let (rounds, mut at) = (len / (ABREAST * V::LANES), 0);
    // SAFETY: the spans end at `len`.
    unsafe {
        for round in 0..rounds {
            for (index, chain) in chains.iter().enumerate() {
                fetching.round((rounds - round) * chains.len() - index);
                some::<T, V, ABREAST>(v, chain, V::at(at));
            }
            at += ABREAST * V::LANES;
        }
        fetching.finish();
        while at < len {
            for chain in chains {
                some::<T, V, 1>(v, chain, Span { at, len: V::LANES.min(len - at) });
            }
            at += V::LANES;
        }
    }
}

/// Makes `N` vectors, of which `span` is the first.
///
/// # Safety
/// The result and each block have those elements, and each number can be read.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn some<T: Real, V: Simd<T>, const N: usize>(v: V, chain: &Bound<'_>, span: Span) {
    let (links, to, mut from) =
        (chain.links, chain.to.cast::<T>(), chain.from.iter().map(|from| from.cast::<T>()));
    // A lone element, such as a row's value, would wait a long time for a masked load after a masked store.
    let is_lone = span.len == 1;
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
            if is_lone { to.write_unaligned(values[i].first()) } else { values[i].write(to, span.len) }
        }
    }
}

#[inline(always)]
fn unless_nan<T: Real, V: Simd<T>>(first: Vector<T, V>, result: Vector<T, V>) -> Vector<T, V> {
    first.equals(first).select(result, first)
}
