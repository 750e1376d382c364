//! The bounds of packed sequences.

use super::rules::expect_one_of;
use crate::call::Call;
use crate::error::{invalid, mismatch};
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{Bounds, Op};
use crate::{Array, DType, Result};

const TYPES: &[DType] = &[DType::I32, DType::I64, DType::F32];

/// For each position of packed sequences, where its segment starts and ends.
///
/// `ids` is `[n]` or `[m, n]`, and the result `[2, n]` or `[m, 2, n]`: the starts, then the exclusive ends.
/// A segment is a run of equal ids, so an id may come back later. Id 0 is padding, which gets start `n` and
/// end −1. Both arrays are `i32`, `i64` or `f32`; a result type that cannot hold `n` exactly is refused.
///
/// A negative, fractional, infinite or NaN id makes reading the result an
/// [`InvalidData`](crate::ErrorKind::InvalidData) error.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let ids = Array::from_slice(&device, &[5], &[4, 4, 0, 7, 0])?;
/// let bounds = op::sequence_bounds(&ids).run()?;
/// assert_eq!(bounds.to_vec::<i32>()?, [0, 0, 5, 3, 5, 2, 2, -1, 4, -1]);
/// # Ok(()) }
/// ```
pub fn sequence_bounds(ids: &Array) -> SequenceBounds<'_> {
    SequenceBounds::new(Options { out_type: None }, &[ids])
}

operation! {
    /// The operation that [`sequence_bounds`] describes.
    SequenceBounds(Options)
}

impl SequenceBounds<'_> {
    /// The type of the result. By default it is the destination's, or that of the ids.
    pub fn out_type(mut self, dtype: DType) -> Self {
        self.options.out_type = Some(dtype);
        self
    }
}

#[derive(Clone, Debug, Hash)]
struct Options {
    out_type: Option<DType>,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        self.normalise(inputs[0], inputs[0].dtype()).map(|(op, shape)| (op.output, shape))
    }

    fn normalise(&self, ids: &Array, default_output: DType) -> Result<(Bounds, Dims)> {
        let (input, output) = (ids.dtype(), self.out_type.unwrap_or(default_output));
        expect_one_of("ids", input, TYPES)?;
        expect_one_of("dst", output, TYPES)?;
        let (rows, len, shape) = match *ids.shape() {
            [len] => (1, len, [2, len].into_iter().collect()),
            [rows, len] => (rows, len, [rows, 2, len].into_iter().collect()),
            ref other => return Err(mismatch!("`ids` has shape {other:?}, expected [n] or [m, n]")),
        };
        let greatest = match output {
            DType::F32 => 1 << 24,
            DType::I32 => i32::MAX as usize,
            _ => usize::MAX,
        };
        if len > greatest {
            return Err(invalid!("`dst` holds {output}, which is exact only to {greatest}, but n is {len}"));
        }
        Ok((Bounds { input, output, rows, len }, shape))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        "sequence_bounds"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (op, shape) = self.normalise(inputs[0], call.dst.dtype())?;
        call.expect_dst(op.output, &shape)?;
        call.reads("ids", inputs[0])?;
        call.lowered.data_error = "a segment id is negative, fractional, infinite or NaN";
        call.finish(Op::Bounds(op), inputs, &[])
    }

    /// The bounds are whole numbers, whatever their type.
    fn vjp(&self, _: &Backward<'_>) -> Result<Gradients> {
        Ok(Gradients::new())
    }
}
