//! Losses.

use wootz_core::{Array, DType, Expr, Operation, Result, op};

use super::call::{axis, expect_shape, wide, with_extent};
use super::reduce::log_softmax;
use super::{Call, Definition, define, one, several};
use crate::attributes::Attributes;
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("NegativeLogLikelihoodLoss", 12, 2..=3, |attributes| {
        let loss = Loss::read(attributes)?;
        one(move |call| loss.of(call, call.array(0)?))
    }),
    define("SoftmaxCrossEntropyLoss", 12, 2..=3, |attributes| {
        let loss = Loss::read(attributes)?;
        several(move |call| {
            let logs = log_softmax(call.array(0)?, axis(1, call.shape(0)?.len())? as isize)?;
            Ok(vec![loss.of(call, &logs)?, logs])
        })
    })
    .outputs(2),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

struct Loss {
    ignored: Option<i64>,
    reduction: Reduction,
}

impl Loss {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let choices = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
        Ok(Self {
            ignored: attributes.int("ignore_index")?,
            reduction: attributes.choice("reduction", &choices)?,
        })
    }

    /// From the logarithms of the probabilities, `[batch, classes, …]`.
    fn of(&self, call: &Call<'_>, logs: &Array) -> Result<Array> {
        let (dtype, labels) = (call.float_dtype([0, 2])?, call.array(1)?);
        let [batch, classes, rest @ ..] = logs.shape() else {
            return Err(invalid!("the scores have shape {:?}, expected [batch, classes, ..]", logs.shape()));
        };
        expect_shape(labels, "target", &[&[*batch], rest].concat())?;
        let (shape, column) = (with_extent(logs.shape(), 1, 1), labels.unsqueeze(1)?);
        let counts =
            self.ignored.map_or(Expr::from(true).cast(DType::Bool), |ignored| column.expr().ne(ignored));
        let classes_named = counts.clone().select(&column, 0).run()?;
        let weight = match call.optional(2, Call::array)? {
            Some(weights) => {
                expect_shape(weights, "weight", &[*classes])?;
                op::gather(weights, &classes_named).run()?.expr()
            }
            None => 1.into(),
        };
        let losses = counts.clone().select(-logs.gather(1, &classes_named)? * &weight, 0);
        let total = |terms: &Expr| call.map(wide(dtype), &shape, terms)?.sum(..)?.reshape(&[]);
        match self.reduction {
            Reduction::None => call.map(dtype, &shape, losses)?.squeeze(1),
            Reduction::Sum => call.map(dtype, &[], total(&losses)?),
            Reduction::Mean => call.map(dtype, &[], total(&losses)? / total(&counts.select(weight, 0))?),
        }
    }
}
