//! The functions that take a function on arrays, and trace it.

mod compile;
mod custom;
mod grad;
mod signature;

use wootz_core::Result;
use wootz_core::trace::Trace;

pub use self::compile::{Compiled, compile};
pub use self::custom::custom_vjp;
pub use self::grad::{grad, value_and_grad, vjp};
use crate::arrays::{flatten, unflatten};
use crate::schedule::Schedule;
use crate::{Arrays, invalid};

/// Traces `work`, and runs it once as a [compiled](compile) function would: fused, and with its memory planned.
///
/// The kernels are cached, but the tracing and the passes are not, and take some microseconds for each operation.
///
/// # Errors
/// As [`Compiled::call`].
pub fn fuse<R: Arrays>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    let Some(trace) = Trace::begin(false) else { return work() };
    let result = work()?;
    let graph = trace.finish(&flatten(&result)?)?;
    let schedule = Schedule::new(graph);
    if schedule.clashes(&[]) {
        return Err(invalid!(
            "the function writes to memory that it also reaches through another import; write to a copy"
        ));
    }
    unflatten(&result, schedule.run(&[], |executable, queue, slots| executable.launch(queue, slots, None))?)
}
