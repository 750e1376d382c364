//! The primitives that only fusion makes, beside [`Program`]s.

use std::sync::Arc;

use crate::call::{Call, Place};
use crate::layout::Dims;
use crate::primitive::Primitive;
use crate::program::{Literal, Program};
use crate::task::{self, Op, Product};
use crate::{Array, Result};

fn places<'a>(arrays: impl IntoIterator<Item = &'a &'a Array>) -> Vec<Place> {
    arrays.into_iter().map(|array| Place::of(array)).collect()
}

/// One program on several sets of vectors. The outputs are those of each set in turn, and so are the inputs.
#[derive(Clone, Debug)]
pub struct ProgramBatch {
    /// The program. Its shape is not used.
    pub program: Program,
    /// For each input of a set, whether it is a single element.
    pub are_single: Vec<bool>,
}

impl Primitive for ProgramBatch {
    fn name(&self) -> &'static str {
        "map"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (outputs, each) = ([&[call.dst], call.further].concat(), self.program.results.len());
        let counts: Vec<_> = outputs.iter().step_by(each).map(|output| output.len()).collect();
        let arrays = [&outputs[..each], &inputs[..self.are_single.len()]].concat();
        let strides =
            std::iter::repeat_n(1, each).chain(self.are_single.iter().map(|&single| usize::from(!single)));
        let walks: Vec<_> = strides.map(|stride| Dims::from_iter([stride])).collect();
        let map = self.program.map(Dims::from_iter([counts[0]]), &arrays, &walks);
        call.lowered.data_error = self.program.data_error;
        let op = Op::MapBatch(Arc::new(task::MapBatch { map, counts }));
        call.step(op, &places(&outputs), &places(inputs), self.program.literals.iter().cloned());
        Ok(())
    }

    fn runs_in_place(&self) -> bool {
        true
    }
}

/// A product and the program that takes its sums. The inputs are the program's, then the product's two.
#[derive(Clone, Debug)]
pub struct WithEpilogue {
    /// What errors call the product.
    pub name: &'static str,
    /// The product.
    pub product: Product,
    /// Its scalars.
    pub scalars: Vec<Literal>,
    /// The program, over the three axes of the product's result.
    pub epilogue: Program,
}

impl Primitive for WithEpilogue {
    fn name(&self) -> &'static str {
        self.name
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let outputs = [&[call.dst], call.further].concat();
        let arrays = [&outputs, &inputs[..inputs.len() - 2]].concat();
        let epilogue =
            self.epilogue.map(self.epilogue.shape.clone(), &arrays, &self.epilogue.walks(&arrays)?);
        let op = Op::WithEpilogue(Arc::new(task::WithEpilogue { product: self.product, epilogue }));
        let scalars = self.epilogue.literals.iter().chain(&self.scalars).cloned();
        call.step(op, &places(&outputs), &places(inputs), scalars);
        Ok(())
    }
}
