//! Operations that other processes take part in. Each is a node like any other, but for two things: the passes keep
//! all of them in their order, and each starts in a launch of its own.

use std::sync::Arc;

use crate::call::{Call, Place};
use crate::executable::{Collective, Exchange, Phase};
use crate::layout::{Dims, checked_shape};
use crate::operation::{Application, Describe, Held, Inputs};
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::program::Unbound;
use crate::{Array, DType, Device, Operation, Result};

impl Exchange {
    /// Queues `collective` from `src` into a new array of the same type.
    ///
    /// # Errors
    /// As [`Operation::run`].
    #[track_caller]
    pub fn run(collective: Arc<dyn Collective>, src: &Array, shape: &[usize]) -> Result<Array> {
        Applied { exchange: Self { collective, phase: Phase::Whole }, array: src, shape }.run()
    }

    /// Queues each collective in place on its array, which is packed and has its buffer to itself. In a traced function
    /// each starts as soon as its array is ready, and the work up to this call runs beside it.
    ///
    /// # Errors
    /// As [`Array::assign`].
    #[track_caller]
    pub fn overlapped(all: &[(Arc<dyn Collective>, Array)]) -> Result<()> {
        for phase in [Phase::Start, Phase::Wait] {
            for (collective, array) in all {
                let exchange = Self { collective: Arc::clone(collective), phase };
                array.assign(Applied { exchange, array, shape: array.shape() })?;
            }
        }
        Ok(())
    }
}

struct Applied<'a> {
    exchange: Exchange,
    array: &'a Array,
    shape: &'a [usize],
}

impl Describe for Applied<'_> {
    fn name(&self) -> &'static str {
        self.exchange.name()
    }

    fn home(&self) -> Option<&Device> {
        Some(self.array.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.array.dtype(), checked_shape(self.shape, self.array.dtype())?))
    }

    fn apply(&self, _: &Array, _: &Unbound) -> Result<Application<'_>> {
        let inputs = Inputs::from_iter((self.exchange.phase == Phase::Whole).then_some(self.array));
        Ok(Application { primitive: Held::Borrowed(&self.exchange), inputs })
    }
}

impl Primitive for Exchange {
    fn name(&self) -> &'static str {
        if self.phase == Phase::Wait { "wait" } else { self.collective.name() }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let dst = Place::of(call.dst);
        let src = match inputs {
            [src] if src.is_empty() => Place::of(src),
            [src] => call.packed(src)?,
            _ => dst,
        };
        call.lowered.reads_dst |= inputs.is_empty();
        call.planned_step(Arc::new(self.clone()), &[dst, src]);
        Ok(())
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        node.each(|_| {
            if self.phase == Phase::Wait { Ok(node.dy().clone()) } else { self.collective.vjp(node.dy()) }
        })
    }

    fn strides(&self) -> Strides {
        if self.phase == Phase::Whole { Strides::Packed } else { Strides::AsTraced }
    }
}
