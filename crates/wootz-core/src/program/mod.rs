//! Programs: typed elementwise code, perhaps with folds. Expressions compile to them, and fusion merges them.

mod builder;
mod gradient;
mod literal;
mod split;

use std::sync::Arc;

use smallvec::SmallVec;

pub use self::builder::ProgramBuilder;
pub use self::literal::{Conversion, LateNumber, Literal, Relation};
use crate::call::{Call, Place};
use crate::dtype::stored;
use crate::ir::{Backward, Gradients, Primitive, Strides};
use crate::layout::{Dims, merge_axes};
use crate::task::map::{Instruction, MAX_SCALARS, Map, Opcode, Strided, Value};
use crate::task::{MAX_OPERANDS, Op, Rows};
use crate::{Array, Result};

/// What a data error means when the launch can report several.
pub const SOME_DATA_ERROR: &str = "an index, a segment id, a bound or a power is out of range";

/// Code that runs at each position of a shape. Its arrays, the outputs too, are broadcast to that shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// The positions.
    pub shape: Dims,
    /// The axes that its folds run along, in rising order.
    pub folded: Dims,
    /// As in a [`Map`].
    pub code: Vec<Instruction>,
    /// The value for each output.
    pub results: Vec<Value>,
    /// Its scalars.
    pub literals: SmallVec<[Literal; 2]>,
    /// The strides of each ramp, along the axes of `shape`.
    pub ramps: Vec<Dims>,
    /// What it means if a requirement fails.
    pub data_error: &'static str,
}

impl Program {
    /// The most instructions in one kernel. A longer program is split.
    pub const MAX_STEPS: usize = 1024;
    /// Up to this length one block or thread takes a row in good time, however few the rows.
    pub const SHORT_ROW: usize = 1 << 18;

    /// Whether it has a fold.
    pub fn folds(&self) -> bool {
        self.code.iter().any(|instruction| matches!(instruction.opcode, Opcode::Fold(..)))
    }

    /// The program as a map over `shape`, with `walks` as the strides of its outputs, inputs and ramps.
    pub(crate) fn map(&self, shape: Dims, arrays: &[&Array], walks: &[Dims]) -> Map {
        let strided = |(array, strides): (&&Array, &Dims)| Strided {
            dtype: stored(array.dtype()),
            strides: strides.clone(),
        };
        Map {
            shape,
            operands: arrays.iter().zip(walks).map(strided).collect(),
            ramps: walks[arrays.len()..].to_vec(),
            scalars: self.literals.len(),
            code: self.code.clone(),
            results: self.results.clone(),
        }
    }

    /// The strides of `arrays` and then of the ramps, along its axes.
    pub(crate) fn walks(&self, arrays: &[&Array]) -> Result<SmallVec<[Dims; MAX_OPERANDS]>> {
        let mut walks = SmallVec::new();
        for array in arrays {
            walks.push(array.layout.strides_within(&self.shape)?);
        }
        walks.extend(self.ramps.iter().cloned());
        Ok(walks)
    }

    /// Adds it to the call as one step. No array is empty.
    fn step(&self, inputs: &[&Array], outputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let arrays: SmallVec<[_; MAX_OPERANDS]> = outputs.iter().chain(inputs).copied().collect();
        let mut walks = self.walks(&arrays)?;
        let op = if self.folds() {
            let (shape, along) = self.merge_rows(&mut walks);
            Op::Rows(Arc::new(Rows { map: self.map(shape, &arrays, &walks), along }))
        } else {
            let shape = merge_axes(&self.shape, &mut walks, true);
            Op::Map(Arc::new(self.map(shape, &arrays, &walks)))
        };
        let places: SmallVec<[_; MAX_OPERANDS]> = arrays.iter().map(|array| Place::of(array)).collect();
        call.step(op, &places[..outputs.len()], &places[outputs.len()..], self.literals.iter().cloned());
        Ok(())
    }

    /// Puts the folded axes last, and merges each of the two runs. Gives the new shape, and how many axes make a row.
    fn merge_rows(&self, walks: &mut [Dims]) -> (Dims, usize) {
        let kept: Dims = (0..self.shape.len()).filter(|axis| !self.folded.contains(axis)).collect();
        let merged = |axes: &[usize]| {
            let pick = |dims: &Dims| axes.iter().map(|&axis| dims[axis]).collect::<Dims>();
            let mut run: Vec<_> = walks.iter().map(pick).collect();
            let shape = merge_axes(&pick(&self.shape), &mut run, false);
            (shape, run)
        };
        let ((mut shape, mut before), (mut row, mut along)) = (merged(&kept), merged(&self.folded));
        if row.is_empty() {
            row.push(1);
            along.iter_mut().for_each(|strides| strides.push(0));
        }
        shape.extend(row.iter().copied());
        for (walk, (before, along)) in walks.iter_mut().zip(before.iter_mut().zip(along)) {
            *walk = before.drain(..).chain(along).collect();
        }
        (shape, row.len())
    }
}

impl Primitive for Program {
    fn name(&self) -> &'static str {
        if self.folds() { "rows" } else { "map" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        for input in inputs {
            input.layout.strides_within(&self.shape)?;
            call.reads_perhaps_in_place("an input", input)?;
        }
        if call.dst.is_empty() {
            return Ok(());
        }
        if !self.data_error.is_empty() {
            call.lowered.data_error = self.data_error;
        }
        let outputs: SmallVec<[_; 4]> = [call.dst].into_iter().chain(call.further.iter().copied()).collect();
        let operands = call.dst.device().max_operands();
        let fits = self.literals.len() <= MAX_SCALARS && self.code.len() <= Self::MAX_STEPS;
        if fits && inputs.len() + outputs.len() <= operands {
            self.step(inputs, &outputs, call)
        } else {
            self.split(inputs, &outputs, operands, call)
        }
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        self.gradients(node)
    }

    fn program(&self, _: &[&Array], _: &Array) -> Option<Program> {
        Some(self.clone())
    }

    fn strides(&self) -> Strides {
        Strides::All
    }

    fn runs_in_place(&self) -> bool {
        !self.folds()
    }
}
