//! Users' kernels, which come planned: launched at once, or as a node of a graph.

use std::sync::Arc;

use wootz_queue::{Fault, Name, Stream};

use crate::backend::{Args, Plan, Region};
use crate::call::{Call, Place};
use crate::error::invalid;
use crate::executable::{Effect, Executable};
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::trace::{self, located};
use crate::{Array, Error, ErrorKind, Queue, Result};

/// An array that a user's kernel is given, and what the kernel does to it.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    /// The array.
    pub array: &'a Array,
    /// Whether its contents feed the results.
    pub reads: bool,
    /// Whether it is written: all of it, unless it is also read.
    pub writes: bool,
}

/// Launches a user's kernel on arrays that passed [`check_use`](crate::raw::check_use), or adds it to this thread's
/// trace. At each run `encode` gets the queue's stream, and where each array lies.
#[track_caller]
pub fn launch(
    queue: &Queue,
    name: &Arc<str>,
    uses: &[Use<'_>],
    encode: impl Fn(&mut dyn Stream, &[Region<'_>]) -> Result<(), Fault> + Send + Sync + 'static,
) -> Result<()> {
    let plan = Arc::new(Encoder(encode));
    if trace::is_tracing() {
        return located(|| UserKernel::add(name, plan, uses).map_err(|error| error.within(name)));
    }
    let effect = |&Use { array, reads, writes }: &Use<'_>| {
        let overwritten_bytes = if writes { array.byte_span() } else { 0 };
        Effect { reads, writes, overwritten_bytes }
    };
    let arrays = uses.iter().map(|used| (used.array, effect(used)));
    Executable::run_plan(queue, Name::Shared(Arc::clone(name)), plan, arrays)
}

struct Encoder<F>(F);

impl<F: Fn(&mut dyn Stream, &[Region<'_>]) -> Result<(), Fault> + Send + Sync + 'static> Plan for Encoder<F> {
    fn scratch_bytes(&self) -> usize {
        0
    }

    fn joins(&self) -> bool {
        false
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        self.0(stream, args.operands)
    }
}

#[derive(Clone)]
struct UserKernel {
    name: Arc<str>,
    plan: Arc<dyn Plan>,
    /// In the kernel's order. The node's outputs and its inputs are each in that order too.
    arguments: Vec<Argument>,
}

#[derive(Clone, Copy)]
struct Argument {
    is_output: bool,
    /// Whether it overlaps another, one of the two being written.
    is_aliased: bool,
    /// That of the array in the trace, which the kernel may rely on.
    alignment: usize,
}

impl UserKernel {
    fn add(name: &Arc<str>, plan: Arc<dyn Plan>, uses: &[Use<'_>]) -> Result<()> {
        let (mut arguments, mut inputs, mut outputs, mut reads_base) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for (index, &Use { array, reads, writes }) in uses.iter().enumerate() {
            let others =
                || uses.iter().enumerate().filter(move |(other, _)| *other != index).map(|(_, other)| other);
            // Outputs in one buffer stay in one, so an alias that is an output sees the kernel's own writes.
            let is_aliased = others().any(|other| (writes || other.writes) && array.overlaps(other.array));
            let is_output = writes || is_aliased;
            let shares_buffer =
                others().any(|other| other.writes && other.array.storage_id() == array.storage_id());
            reads_base |= is_output && (reads || shares_buffer);
            arguments.push(Argument { is_output, is_aliased, alignment: array.alignment() });
            (if is_output { &mut outputs } else { &mut inputs }).push(array);
        }
        if outputs.is_empty() {
            return Err(invalid!("it writes no array, so a traced function would leave it out"));
        }
        trace::add(Arc::new(Self { name: Arc::clone(name), plan, arguments }), &inputs, &outputs, reads_base)
    }
}

impl Primitive for UserKernel {
    fn name(&self) -> &'static str {
        "kernel"
    }

    /// An argument of a compiled function may turn out less aligned than it was in the trace, and is then copied.
    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (mut inputs, mut outputs) =
            (inputs.iter(), [call.dst].into_iter().chain(call.further.iter().copied()));
        let (mut places, mut moved) = (Vec::new(), Vec::new());
        for argument in &self.arguments {
            let array = if argument.is_output { outputs.next() } else { inputs.next().copied() };
            let array = array.expect("the node has an array for each argument");
            if array.alignment() >= argument.alignment || array.is_empty() {
                places.push(Place::of(array));
            } else if argument.is_aliased {
                return Err(invalid!(
                    "`{}` is given overlapping slices that are not aligned; copy them",
                    self.name
                ));
            } else {
                let copy = call.pack(array)?;
                places.push(Place::of(&copy));
                moved.extend(argument.is_output.then_some((array, copy)));
            }
        }
        call.planned_step(Arc::clone(&self.plan), &places);
        moved.into_iter().for_each(|(array, copy)| call.copy(array, &copy));
        Ok(())
    }

    fn vjp(&self, _: &Backward<'_>) -> Result<Gradients> {
        let message = format!("`{}` has no gradient rule; give it one with `custom_vjp`", self.name);
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    fn strides(&self) -> Strides {
        Strides::AsTraced
    }
}

impl std::fmt::Debug for UserKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
