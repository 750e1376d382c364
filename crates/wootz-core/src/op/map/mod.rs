//! A [`Program`] as an operation: what an expression runs as, and what fusion makes.

mod gradient;
mod split;

use std::sync::Arc;

use smallvec::SmallVec;

use crate::call::{Call, Place};
use crate::dtype::stored;
use crate::layout::{Dims, merge_axes};
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::program::Program;
use crate::task::map::{MAX_SCALARS, Map, Strided};
use crate::task::{MAX_OPERANDS, Op, Rows};
use crate::{Array, Result};

impl Program {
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
