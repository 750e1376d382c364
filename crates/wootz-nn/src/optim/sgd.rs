//! Stochastic gradient descent.

use wootz_core::trace::named;
use wootz_core::{Array, Expr, Result};
use wootz_graph::fuse;

use super::state::{State, Update, weight_decay_setters};
use crate::Arrays;
use crate::check::{expect_within, wide_type};

/// Gradient descent with momentum, as PyTorch has it. Weight decay is added to the gradient, and is 0 by default.
#[derive(Arrays, Clone, Debug)]
pub struct Sgd {
    #[arrays(rename = "momentum")]
    state: State<Option<Array>>,
    momentum: f64,
    nesterov: bool,
}

impl Sgd {
    /// One for the parameters of `model`. With a `momentum` of 0 it keeps no arrays.
    ///
    /// # Errors
    /// The model has no parameters or two that share memory, `momentum` is not at least 0 and below 1, or memory ran out.
    #[track_caller]
    pub fn new(model: &impl Arrays, momentum: f64) -> Result<Self> {
        named("sgd", || {
            expect_within("momentum", momentum, 0.0..1.0)?;
            let state = State::new(model, |zeros| (momentum > 0.0).then(zeros).transpose())?;
            Ok(Self { state, momentum, nesterov: false })
        })
    }

    /// Whether to look ahead along the momentum, as Nesterov does.
    #[must_use]
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    weight_decay_setters!();

    /// Queues one step.
    ///
    /// # Errors
    /// The model or the gradients differ in their parameters from the model that it was made for. Nothing is written.
    #[track_caller]
    pub fn update<M: Arrays>(&self, model: &M, gradients: &M, rate: impl Into<Expr>) -> Result<()> {
        let rate = rate.into();
        let update = |Update { parameter, gradient, kept, weight_decay }: Update<'_, Option<Array>>| {
            let mut step = gradient.expr().cast(wide_type("gradients", &gradient)?);
            if weight_decay != 0.0 {
                step = step + &parameter * weight_decay;
            }
            if let Some(velocity) = kept {
                velocity.assign(velocity * self.momentum + &step)?;
                step = if self.nesterov { step + velocity * self.momentum } else { velocity.expr() };
            }
            parameter.assign(&parameter - step * &rate)
        };
        named("sgd", || fuse(|| self.state.updates(model, gradients)?.into_iter().try_for_each(update)))
    }
}
