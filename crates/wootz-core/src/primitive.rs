//! What each operation tells the graph about itself.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::call::{Call, Lowered};
use crate::error::invalid;
use crate::layout::Dims;
use crate::program::{Literal, Program};
use crate::task::Product;
use crate::{Array, DType, Error, ErrorKind, Result};

/// An operation's options, without its arrays: its checks, its lowering and its gradient rule.
pub trait Primitive: Any + Debug + Send + Sync + Share {
    /// What errors and failures call it.
    fn name(&self) -> &'static str;

    /// Checks everything against the call's destination, and adds the steps.
    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()>;

    /// The vector-Jacobian product, written in operations, so that it fuses and can be differentiated again.
    fn vjp(&self, _: &Backward<'_>) -> Result<Gradients> {
        Err(no_rule("it"))
    }

    /// The outputs after the first, for checked inputs. A trace always has them, for the gradient's sake.
    fn further_results(&self, _inputs: &[&Array]) -> Vec<(DType, Dims)> {
        Vec::new()
    }

    /// The same work as a program that can be fused with others, for checked arrays.
    fn program(&self, _inputs: &[&Array], _dst: &Array) -> Option<Program> {
        None
    }

    /// The same work as a product that can take an epilogue, with its inputs as they lie, and its scalars.
    fn product(&self, _inputs: &[&Array], _dst: &Array) -> Option<(Product, Vec<Literal>)> {
        None
    }

    /// Which of its arrays it takes as they lie. The others cost a copy unless they are packed.
    fn strides(&self) -> Strides {
        Strides::Packed
    }

    /// Whether an output may be the very same view as an input.
    fn runs_in_place(&self) -> bool {
        false
    }
}

impl Lowered {
    /// Checks `primitive` on these arrays and adds its steps. An empty result has none.
    pub fn add(&mut self, primitive: &dyn Primitive, inputs: &[&Array], outputs: &[&Array]) -> Result<()> {
        let (&dst, further) = outputs.split_first().expect("an operation has an output");
        if outputs.iter().any(|output| output.layout.is_broadcast()) {
            return Err(invalid!("`dst` is a broadcast view, which cannot be written"));
        }
        dst.storage.expect_writable()?;
        primitive.lower(inputs, &mut Call { dst, further, lowered: self })
    }
}

/// The error for a gradient that would have to pass through `what`.
pub fn no_rule(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} has no gradient rule"))
}

/// Which arrays of a [`Primitive`] may usually be strided at no cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strides {
    /// None, and no other packed array will do either, since it may rely on their alignment.
    AsTraced,
    /// None.
    Packed,
    /// The inputs.
    Inputs,
    /// The inputs and the outputs.
    All,
}

/// Cloning, for a primitive whose type is not known.
pub trait Share {
    /// A copy that a graph can keep.
    fn share(&self) -> Arc<dyn Primitive>;
}

impl<P: Primitive + Clone> Share for P {
    fn share(&self) -> Arc<dyn Primitive> {
        Arc::new(self.clone())
    }
}

/// A node as its gradient rule sees it. The arrays hold what they held when the node ran, and must not be written.
pub struct Backward<'a> {
    /// Its inputs; then, if it read its outputs, what those held.
    pub inputs: &'a [Array],
    /// Its outputs.
    pub outputs: &'a [Array],
    /// The gradient for each output. At least one has one.
    pub gradients: &'a [Option<Array>],
    /// For each input, whether its gradient is wanted.
    pub wanted: &'a [bool],
}

/// A gradient of each input's shape and type. `None`, or a list that ends early, stands for zeros.
pub type Gradients = Vec<Option<Array>>;

impl Backward<'_> {
    /// The gradient for the only output that can have one.
    pub fn dy(&self) -> &Array {
        self.gradients.iter().flatten().next().expect("a rule only runs when an output has a gradient")
    }

    /// Calls `rule` with the position of each input whose gradient is wanted.
    pub fn each(&self, mut rule: impl FnMut(usize) -> Result<Array>) -> Result<Gradients> {
        self.wanted
            .iter()
            .enumerate()
            .map(|(index, wanted)| wanted.then(|| rule(index)).transpose())
            .collect()
    }
}
