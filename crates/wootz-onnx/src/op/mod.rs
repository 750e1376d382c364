//! The operators, in one table for each family.
//!
//! A row's `build` reads a node's attributes when the model is loaded, and returns the function that does the work.
//! That function never sees the attributes, and one that `build` leaves unread declines the model.

mod activation;
mod arithmetic;
mod attention;
mod call;
mod conv;
mod einsum;
mod generate;
mod index;
mod loss;
mod norm;
mod pool;
mod product;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod scores;
mod shape;
mod slice;
mod window;

use std::ops::RangeInclusive;
use std::sync::Arc;

use wootz_core::{Array, Result};

pub use self::call::Call;
pub use self::norm::fold_batch_norm;
pub use self::scores::{Scores, written_attention};
use crate::attributes::Attributes;
use crate::error::{damaged, declined};
use crate::value::Id;

/// The last version of the standard whose changes have been followed.
pub const NEWEST_OPSET: i64 = 29;

const FAMILIES: &[&[Definition]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    conv::OPERATORS,
    einsum::OPERATORS,
    generate::OPERATORS,
    index::OPERATORS,
    loss::OPERATORS,
    norm::OPERATORS,
    pool::OPERATORS,
    product::OPERATORS,
    quantize::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    shape::OPERATORS,
    slice::OPERATORS,
];

/// No limit on the number of inputs or outputs.
const MANY: usize = usize::MAX;

type Function = Arc<dyn Fn(&Call<'_>) -> Result<Vec<Array>> + Send + Sync>;

pub struct Definition {
    pub name: &'static str,
    /// The first opset in which it means what is implemented here.
    since: i64,
    /// From the number that it needs to the number that it takes.
    inputs: RangeInclusive<usize>,
    outputs: usize,
    deciding: &'static [usize],
    sources: usize,
    build: fn(&mut Attributes) -> Result<Function>,
}

/// An operator with its attributes.
#[derive(Clone)]
pub struct Operator {
    pub name: &'static str,
    /// The inputs whose elements it reads on the host.
    pub deciding: &'static [usize],
    /// How many of its first inputs have elements that it uses. Of the others it takes only the type and shape.
    pub sources: usize,
    pub function: Function,
}

pub fn all() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Option<&'static Definition> {
    all().find(|definition| definition.name == name)
}

/// A row of a table, for an operator with one output.
const fn define(
    name: &'static str,
    since: i64,
    inputs: RangeInclusive<usize>,
    build: fn(&mut Attributes) -> Result<Function>,
) -> Definition {
    Definition { name, since, inputs, outputs: 1, deciding: &[], sources: MANY, build }
}

impl Definition {
    const fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    const fn deciding(self, deciding: &'static [usize]) -> Self {
        Self { deciding, ..self }
    }

    const fn sources(self, sources: usize) -> Self {
        Self { sources, ..self }
    }

    pub fn build(
        &self,
        attributes: &mut Attributes,
        inputs: &[Option<Id>],
        outputs: usize,
    ) -> Result<Operator> {
        let Self { name, since, deciding, sources, .. } = *self;
        let (least, most) = (*self.inputs.start(), *self.inputs.end());
        if attributes.opset < since {
            return Err(declined!("its meaning before opset {since}"));
        }
        if !self.inputs.contains(&inputs.len()) {
            let expected =
                if inputs.len() < least { format!("least {least}") } else { format!("most {most}") };
            return Err(damaged!("it has {} inputs, expected at {expected}", inputs.len()));
        }
        if let Some(slot) = inputs[..least].iter().position(Option::is_none) {
            return Err(damaged!("input {slot} is missing"));
        }
        if outputs > self.outputs {
            return Err(declined!("{outputs} outputs"));
        }
        Ok(Operator { name, deciding, sources, function: (self.build)(attributes)? })
    }
}

impl Operator {
    /// One that only the passes make.
    fn internal(name: &'static str, function: Function) -> Self {
        Self { name, deciding: &[], sources: MANY, function }
    }
}

fn one(function: impl Fn(&Call<'_>) -> Result<Array> + Send + Sync + 'static) -> Result<Function> {
    several(move |call| Ok(vec![function(call)?]))
}

fn several(function: impl Fn(&Call<'_>) -> Result<Vec<Array>> + Send + Sync + 'static) -> Result<Function> {
    Ok(Arc::new(function))
}
