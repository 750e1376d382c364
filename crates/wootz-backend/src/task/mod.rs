//! What a back end is asked to do: each operation, checked and normalised, as plain data.
//!
//! A back end may rely on all of this:
//! - No operand is empty: every extent is at least 1.
//! - Operands are packed and row-major, unless their description carries strides.
//! - Strides count elements and are never negative.
//! - No output shares an element with another operand, except where [`Operand::aliases`] says that an input is
//!   the very same view. Then each element is read before it is written, as far as the description allows it at all.
//! - `Bool` arrives as `U8`.
//! - An operand starts at a multiple of its element size, and perhaps at nothing coarser.

mod attention;
mod fused;
pub mod map;
mod window;

use std::sync::Arc;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

pub use self::attention::{Attention, AttentionGrad, Bias, Heads};
pub use self::fused::{Level, MapBatch, Product, Rows, WithEpilogue};
use crate::{Combine, DType, MAX_RANK};

/// One operation with the facts about its operands that a plan may depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    /// The operation.
    pub op: Op,
    /// The [outputs](Op::outputs), then the inputs, in the order that the operation's description gives.
    pub operands: SmallVec<[Operand; MAX_OPERANDS]>,
}

/// How many operands fit in place in the lists of a launch. Only fused tasks and attention have more.
pub const MAX_OPERANDS: usize = 8;

/// Where an operand lies, short of its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Bytes from its first element to the end of its last.
    pub bytes: usize,
    /// The largest power of two, at most 32, that divides its byte offset in its buffer.
    pub align: u8,
    /// The output, if any, that is the very same view as this input.
    pub aliases: Option<u16>,
}

/// Every operation that a back end implements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    Fill(Fill),
    Copy(Copy),
    Reduce(Reduce),
    Scan(Scan),
    Sort(Sort),
    Bounds(Bounds),
    Matmul(Matmul),
    Softmax(Softmax),
    Conv(Conv),
    Pool(Pool),
    Map(Arc<map::Map>),
    Gather(Gather),
    ScatterAdd(ScatterAdd),
    SegmentSoftmax(SegmentSoftmax),
    Scatter(Scatter),
    TopK(TopK),
    Attention(Arc<Attention>),
    Rows(Arc<Rows>),
    MapBatch(Arc<MapBatch>),
    WithEpilogue(Arc<WithEpilogue>),
}

impl Op {
    /// What its sort is called.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fill(_) => "fill",
            Self::Copy(_) => "copy",
            Self::Reduce(_) => "reduce",
            Self::Scan(_) => "scan",
            Self::Sort(_) => "sort",
            Self::Bounds(_) => "sequence bounds",
            Self::Matmul(_) => "matmul",
            Self::Softmax(_) => "softmax",
            Self::Conv(_) => "conv",
            Self::Pool(_) => "pool",
            Self::Map(_) => "map",
            Self::Gather(_) => "gather",
            Self::ScatterAdd(_) => "scatter add",
            Self::SegmentSoftmax(_) => "segment softmax",
            Self::Scatter(_) => "scatter",
            Self::TopK(_) => "top-k",
            Self::Attention(_) => "attention",
            Self::Rows(_) => "rows",
            Self::MapBatch(_) => "map batch",
            Self::WithEpilogue(fused) => {
                if matches!(fused.product, Product::Matmul(_)) {
                    "matmul"
                } else {
                    "conv"
                }
            }
        }
    }

    /// How many of its operands are outputs.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Map(map) => map.results.len(),
            Self::Rows(rows) => rows.map.results.len(),
            Self::MapBatch(batch) => batch.map.results.len() * batch.counts.len(),
            Self::WithEpilogue(fused) => fused.epilogue.results.len(),
            Self::TopK(_) => 2,
            Self::Attention(attention) => 2 + usize::from(attention.grad.is_some()),
            _ => 1,
        }
    }
}

/// Sets `count` packed elements to one value, which is the low bytes of its only scalar. No inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fill {
    /// Bytes in an element: 1, 2, 4 or 8.
    pub size: usize,
    /// How many elements.
    pub count: usize,
}

/// Copies elements between two strided views. This is the packing step that all operations share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Copy {
    /// Bytes in an element: 1, 2, 4 or 8.
    pub size: usize,
    /// At least one axis, by falling `dst` stride, with neighbours merged where both views allow.
    pub axes: ArrayVec<CopyAxis, MAX_RANK>,
}

/// One axis of a [`Copy`](struct@Copy).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CopyAxis {
    /// Its length.
    pub extent: usize,
    /// The output's stride; never 0.
    pub dst: usize,
    /// The input's stride; 0 for a broadcast.
    pub src: usize,
}

/// An axis that is walked with a stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Its length.
    pub extent: usize,
    /// Elements between neighbours.
    pub stride: usize,
}

/// Up to three axes, outermost first, numbered through by one row-major index. With none, it has one position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Walk(pub ArrayVec<Axis, 3>);

impl Walk {
    /// How many positions there are.
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.extent).product()
    }

    /// The element offset of position `index`.
    #[inline]
    pub fn offset(&self, mut index: usize) -> usize {
        let Some((outermost, rest)) = self.0.split_first() else { return 0 };
        let mut offset = 0;
        for axis in rest.iter().rev() {
            offset += index % axis.extent * axis.stride;
            index /= axis.extent;
        }
        offset + index * outermost.stride
    }
}

/// Folds one packed input into a packed `kept.count() × inner` output:
///
/// `out[k, i] = init ∘ fold over r and l of src[kept.offset(k) + folded.offset(r) + l * inner + i]`
///
/// Usually `folded` has no axis and `kept` at most one, which makes the input `outer × len × inner`.
/// Summing NCHW images per channel has C in `kept`, N in `folded`, `len` = HW and `inner` = 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    /// Any real type, for both operands.
    pub dtype: DType,
    /// How elements combine.
    pub combine: Combine,
    /// With this, its only scalar is the bits of an element that is combined with each result exactly once.
    pub has_init: bool,
    /// The kept axes outside the innermost reduced one.
    pub kept: Walk,
    /// The reduced axes outside the innermost one.
    pub folded: Walk,
    /// The innermost reduced axis.
    pub len: usize,
    /// The kept elements inside it.
    pub inner: usize,
}

/// A packed array seen as `outer × len × inner`, with the operation running along `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lines {
    /// The product of the axes before.
    pub outer: usize,
    /// The length of a line.
    pub len: usize,
    /// The product of the axes after, which is the stride along a line.
    pub inner: usize,
}

impl Lines {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.outer * self.len * self.inner
    }
}

/// A running fold of one input, which may be the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// Any real type, for both operands.
    pub dtype: DType,
    /// How elements combine.
    pub combine: Combine,
    /// With this, its only scalar is the bits of an element that is combined with each result exactly once.
    pub has_init: bool,
    /// The shape.
    pub lines: Lines,
    /// Whether a result leaves out its own element.
    pub exclusive: bool,
    /// Whether it runs from the end.
    pub reverse: bool,
}

/// Sorts each line of one input, stably in both directions, keeping each element's bits.
///
/// The order is −∞ < −0.0 < 0.0 < ∞ < NaN, and NaNs of either sign tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// The input's type; any real one.
    pub dtype: DType,
    /// The shape.
    pub lines: Lines,
    /// Whether the largest comes first.
    pub descending: bool,
    /// With this the output is the sorting permutation; without, the sorted elements.
    pub indices: Option<Indices>,
}

/// The first `k` elements of each line of one input in the order of a [`Sort`], which is stable. The outputs are
/// those elements and their positions along the line as `I64`, both `outer × k × inner`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    /// The input's type; any real one.
    pub dtype: DType,
    /// The input's shape.
    pub lines: Lines,
    /// From 1 to [`TopK::MAX`], and less than the length of a line, which is below 2³¹.
    pub k: usize,
    /// Whether the largest comes first.
    pub descending: bool,
}

impl TopK {
    /// The greatest `k`. For more, the lines are sorted.
    pub const MAX: usize = 1024;
}

/// The form of a sorting permutation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indices {
    /// `I32` or `I64`, and wide enough.
    pub dtype: DType,
    /// Whether an index counts through the whole array rather than along its line.
    pub flat: bool,
}

/// Sequence bounds of `rows × len` ids into `rows × 2 × len`. A negative, fractional, infinite or NaN id
/// is a data error; −0.0 is padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// `I32`, `I64` or `F32`.
    pub input: DType,
    /// `I32`, `I64` or `F32`, and wide enough for `len`.
    pub output: DType,
    /// How many sequences.
    pub rows: usize,
    /// Ids in each.
    pub len: usize,
}

/// `C = α A B + β C` for inputs A (`m × k`) and B (`k × n`) and a packed `batch × m × n` output C,
/// which is read only if it `accumulates`. A matrix-vector product has `n` = 1.
///
/// The scalars are the real and imaginary parts of α, then of β, as the bits of `f64`s. They are applied in the
/// precision of the sums, to which they have been rounded: `f64` for `F64`, and otherwise `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matmul {
    /// The type of A and B.
    pub input: DType,
    /// The type of C. The pair is one of `MATMUL_TYPES`.
    pub output: DType,
    /// How many products.
    pub batch: usize,
    /// Rows of C.
    pub m: usize,
    /// Columns of C.
    pub n: usize,
    /// The length of each sum.
    pub k: usize,
    /// How A is stored.
    pub a: Matrix,
    /// How B is stored.
    pub b: Matrix,
    /// A second batch axis, outside `batch`, where the two do not merge. C is then `count × batch × m × n`.
    pub outer: Option<OuterBatch>,
    /// Whether β is other than 0.
    pub accumulates: bool,
    /// Whether f32 inputs may be rounded to TF32.
    pub tf32: bool,
}

/// The outer batch axis of a [`Matmul`], as strided heads and partly broadcast batches have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OuterBatch {
    /// Its length.
    pub count: usize,
    /// Its strides in A and in B, which may be 0.
    pub strides: [usize; 2],
}

/// How a factor of a product is stored, in a form that BLAS takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    /// Whether element (r, c) is at `c * leading + r` rather than `r * leading + c`.
    pub transposed: bool,
    /// At least the length of a stored row.
    pub leading: usize,
    /// Elements between matrices; 0 when one serves the whole batch.
    pub batch_stride: usize,
    /// Whether elements are conjugated as they are read. Only for complex types, with either storage order.
    pub conjugate: bool,
}

/// Softmax along lines, of input x; or its gradient, of inputs dy and y. Any input may be the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    /// Any real floating-point type, for all operands.
    pub dtype: DType,
    /// The shape.
    pub lines: Lines,
    /// Whether it is log-softmax.
    pub log: bool,
    /// Whether it is the gradient.
    pub grad: bool,
}

/// A window sliding along one axis of an image. Tap `t` of output `o` reads `o * stride + t * dilation - before`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// The image's length.
    pub input: usize,
    /// How many windows.
    pub output: usize,
    /// Taps in a window.
    pub kernel: usize,
    /// Distance between windows.
    pub stride: usize,
    /// Distance between taps.
    pub dilation: usize,
    /// Padding at the start.
    pub before: usize,
    /// Padding at the end.
    pub after: usize,
}

/// Which array of a convolution is the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvPass {
    /// y, from inputs x and w.
    Forward,
    /// dx, from inputs dy and w.
    DataGrad,
    /// dw, from inputs x and dy.
    FilterGrad,
}

/// A 2-D convolution of NCHW images with OIHW filters, or one of its gradients.
/// Each padded image axis, stride and dilation is below 2³¹.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// Any real floating-point type, for all operands.
    pub dtype: DType,
    /// What is computed.
    pub pass: ConvPass,
    /// How many images.
    pub batch: usize,
    /// How many groups.
    pub groups: usize,
    /// Channels of x in each group.
    pub inputs: usize,
    /// Channels of y in each group.
    pub outputs: usize,
    /// The window's vertical movement.
    pub rows: Slide,
    /// The window's horizontal movement.
    pub columns: Slide,
    /// Whether the filter is reversed along both axes (a true convolution).
    pub flip: bool,
    /// Whether f32 inputs may be rounded to TF32.
    pub tf32: bool,
}

/// What a pooling window computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    /// The maximum. NaN propagates; the gradient goes to the first maximum, or first NaN, in row order.
    Max,
    /// The sum over the number of taps.
    Mean,
    /// The sum over the number of taps inside the image.
    MeanInside,
}

/// Pooling of input x; or its gradient, of input dy and, for [`PoolKind::Max`] alone, x.
/// Every window has a tap inside the image. Each padded image axis, stride and dilation is below 2³¹.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// Any real floating-point type, for all operands.
    pub dtype: DType,
    /// What a window computes.
    pub kind: PoolKind,
    /// Whether it is the gradient.
    pub grad: bool,
    /// Images times channels.
    pub planes: usize,
    /// The window's vertical movement.
    pub rows: Slide,
    /// The window's horizontal movement.
    pub columns: Slide,
}

/// Packed indices into the middle axis of an `outer × len × inner` array, for `outer × count × inner` positions.
/// An index outside `0..len` is a data error, and must not be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    /// `I32` or `I64`.
    pub dtype: DType,
    /// The array that is indexed.
    pub lines: Lines,
    /// Indices for each of its lines.
    pub count: usize,
    /// Whether the indices have the `outer` axis. If not, one set serves all along it.
    pub per_outer: bool,
    /// Whether the indices have the `inner` axis. If not, one index picks a whole run of `inner` elements.
    pub per_inner: bool,
}

impl Indexing {
    /// The shape of the indices.
    pub fn index_lines(&self) -> Lines {
        let Lines { outer, inner, .. } = self.lines;
        Lines {
            outer: if self.per_outer { outer } else { 1 },
            len: self.count,
            inner: if self.per_inner { inner } else { 1 },
        }
    }
}

/// `out[o, c, i] = src[o, indices[o, c, i], i]`, for inputs src and indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// Bytes in an element: 1, 2, 4 or 8.
    pub size: usize,
    /// How src is indexed.
    pub indexing: Indexing,
}

/// `out[o, indices[o, c, i], i] += src[o, c, i]`, for inputs src, indices and order.
///
/// `order` is `I32`, shaped like the indices: for each of their lines, the positions `c` in stably ascending
/// order of index. So the terms of each output element are one run of it, found by binary search and added in
/// a fixed order with no atomics; and a line is in range if its first and last index are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScatterAdd {
    /// Any real type, for src and the output. Integers wrap, and long floating-point sums must stay accurate.
    pub dtype: DType,
    /// How the output is indexed.
    pub indexing: Indexing,
    /// Whether the sums start from the output's contents. If not they start from zero, and it is not read.
    pub accumulate: bool,
}

/// `out[o, indices[o, c, i], i] = src[o, c, i]`, where the greatest `c` wins, for inputs src, indices and order.
/// The other elements of the output stay as they are, and the time does not depend on how many they are.
///
/// `order` is as for [`ScatterAdd`], so the winner is the last of its run. With one index for each line it is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// Bytes in an element: 1, 2, 4 or 8.
    pub size: usize,
    /// How the output is indexed.
    pub indexing: Indexing,
}

/// Softmax of input x, or its gradient of inputs dy and y, over part of each row of `batch × heads × len × len`
/// scores. Any of those inputs may be the output. The last input is `batch × 2 × len` bounds, of `I32`.
///
/// Row `r` covers columns `start[r]..end[r]`, cut off after column `r` if causal. The rest of the row is written
/// as zeros, whatever the inputs hold there. With `start[r] >= end[r]` that is the whole row; otherwise, a negative
/// start or an end beyond `len` is a data error, and must not be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SegmentSoftmax {
    /// Any real floating-point type, for all but the bounds.
    pub dtype: DType,
    /// How many packed sequences.
    pub batch: usize,
    /// How many matrices of scores share each one's bounds.
    pub heads: usize,
    /// The length of a packed sequence; below 2³¹.
    pub len: usize,
    /// Whether a position sees only itself and those before.
    pub causal: bool,
    /// Whether it is the gradient.
    pub grad: bool,
}
