//! Copies that steer gradients.

use std::fmt;
use std::sync::Arc;

use super::copy::Copy;
use crate::call::Call;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::trace;
use crate::{Array, Result};

type Rule = dyn Fn(&Backward<'_>) -> Result<Gradients> + Send + Sync;

/// Copies its first inputs to its outputs, with a gradient rule of its own or none. The other inputs are for that rule.
#[derive(Clone, Default)]
pub struct Identity {
    rule: Option<Arc<Rule>>,
}

impl Identity {
    /// One whose gradient `rule` gives.
    pub fn with_rule(rule: impl Fn(&Backward<'_>) -> Result<Gradients> + Send + Sync + 'static) -> Self {
        Self { rule: Some(Arc::new(rule)) }
    }

    /// Whether it ends every gradient's path.
    pub fn stops_gradients(&self) -> bool {
        self.rule.is_none()
    }

    /// Adds it to this thread's trace, and gives the copies of the first `count` inputs.
    ///
    /// # Errors
    /// An input belongs to another trace or device.
    pub fn add(self, inputs: &[Array], count: usize) -> Result<Vec<Array>> {
        let like = |input: &Array| Array::alloc(input.device(), input.dtype(), input.shape());
        let outputs = inputs[..count].iter().map(like).collect::<Result<Vec<_>>>()?;
        if count > 0 {
            trace::add(
                Arc::new(self),
                &inputs.iter().collect::<Vec<_>>(),
                &outputs.iter().collect::<Vec<_>>(),
                false,
            )?;
        }
        Ok(outputs)
    }
}

impl Primitive for Identity {
    fn name(&self) -> &'static str {
        if self.stops_gradients() { "stop_gradient" } else { "custom_vjp" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let outputs = [call.dst].into_iter().chain(call.further.iter().copied());
        inputs
            .iter()
            .zip(outputs)
            .try_for_each(|(input, output)| call.lowered.add(&Copy, &[input], &[output]))
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        self.rule.as_ref().map_or(Ok(Gradients::new()), |rule| rule(node))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
