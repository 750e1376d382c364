//! Adam with decoupled weight decay.

use wootz_core::trace::named;
use wootz_core::{Array, DType, Expr, Operation, Result};
use wootz_graph::fuse;

use super::state::{State, Update, weight_decay_setters};
use crate::Arrays;
use crate::check::expect_within;

/// AdamW, with PyTorch's defaults: betas of 0.9 and 0.999, an `eps` of 10⁻⁸, and a weight decay of 0.01.
#[derive(Arrays, Clone, Debug)]
pub struct AdamW {
    /// How many updates it has made. It is on the device, so that a compiled step advances it.
    step: Array,
    state: State<Moments>,
    betas: [f64; 2],
    eps: f64,
}

#[derive(Arrays, Clone, Debug)]
struct Moments {
    exp_avg: Array,
    exp_avg_sq: Array,
}

impl AdamW {
    /// One for the parameters of `model`.
    ///
    /// # Errors
    /// The model has no parameters or two that share memory, or memory ran out.
    #[track_caller]
    pub fn new(model: &impl Arrays) -> Result<Self> {
        named("adamw", || {
            let state = State::new(model, |zeros| Ok(Moments { exp_avg: zeros()?, exp_avg_sq: zeros()? }))?;
            let step = Array::zeros(model.parameters()?[0].1.device(), DType::U32, &[])?;
            Ok(Self { step, state, betas: [0.9, 0.999], eps: 1e-8 }.weight_decay(0.01))
        })
    }

    /// How much of the averages of the gradient and of its square each step keeps.
    #[must_use]
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// What is added to the root of the average square.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    weight_decay_setters!();

    /// Queues one step.
    ///
    /// # Errors
    /// The model or the gradients differ in their parameters from the model that it was made for, or a setting is out
    /// of range. Nothing is written.
    #[track_caller]
    pub fn update<M: Arrays>(&self, model: &M, gradients: &M, rate: impl Into<Expr>) -> Result<()> {
        named("adamw", || {
            self.betas.into_iter().try_for_each(|beta| expect_within("betas", beta, 0.0..1.0))?;
            expect_within("eps", self.eps, 0.0..f64::INFINITY)?;
            fuse(|| self.apply(self.state.updates(model, gradients)?, &rate.into()))
        })
    }

    fn apply(&self, updates: Vec<Update<'_, Moments>>, rate: &Expr) -> Result<()> {
        let has_f64 = updates.iter().any(|update| update.parameter.dtype() == DType::F64);
        let [first, second] = self.betas;
        self.step.assign(&self.step + 1)?;
        // 1 − βᵗ, by which an average that started from 0 falls short.
        let filled = |beta: f64| {
            -(self.step.expr().cast(if has_f64 { DType::F64 } else { DType::F32 }) * beta.ln()).exp_m1()
        };
        let (step_size, root_scale) = ((rate / filled(first)).run()?, filled(second).rsqrt().run()?);
        for Update { parameter, gradient, kept: Moments { exp_avg, exp_avg_sq }, weight_decay } in updates {
            let gradient = gradient.expr().cast(exp_avg.dtype());
            exp_avg.assign(exp_avg * first + &gradient * (1.0 - first))?;
            exp_avg_sq.assign(exp_avg_sq * second + &gradient * &gradient * (1.0 - second))?;
            let step = exp_avg * &step_size / (exp_avg_sq.expr().sqrt() * &root_scale + self.eps);
            parameter.assign(&parameter * (1.0 - rate * weight_decay) - step)?;
        }
        Ok(())
    }
}
