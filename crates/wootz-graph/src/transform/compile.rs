//! Compiled functions, and their caches of traces.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashlink::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wootz_core::ir::{Arguments, StorageId, Variable};
use wootz_core::raw::Key;
use wootz_core::trace::{self, Trace};
use wootz_core::{Array, Expr, Result, raw};

use super::signature::Signature;
use crate::arrays::{Leaf, flatten, known_number, unflatten};
use crate::schedule::Schedule;
use crate::{Arrays, Explanation, Profile, Visitor, invalid};

/// How many traces a function keeps. The least recently used goes.
const CACHED_TRACES: usize = 64;

/// Makes `function` run as a graph: fused, with its temporaries in one arena, and as one launch.
///
/// A call gives what calling `function` would, within rounding, or is refused. But `function` itself runs only to be
/// traced, once for each set of shapes, types and [settings](Arrays) in its argument.
/// - The arrays that it captures are read afresh at each call, and it may assign to them and to its arguments.
/// - Anything else that it captures or computes on the host keeps the value that it had. A number that must change
///   is an [`Expr`] in the argument, and changing it traces and compiles nothing.
/// - It cannot read an array on the host, use a second device, or hand work to another thread.
/// - What it returns belongs to the caller. Returning a captured array copies it.
///
/// ```
/// # use wootz::{Array, Expr, Operation, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let weights = Array::from_slice(&device, &[2], &[1f32, 2.0])?;
/// let step = wootz::compile(|(x, rate): &(Array, Expr)| {
///     let (loss, gradient) = wootz::value_and_grad(&weights, |w| (w * x).pow(2).sum(..))?;
///     weights.assign(&weights - rate * gradient)?;
///     Ok(loss)
/// });
/// let x = Array::from_slice(&device, &[2], &[1f32, 1.0])?;
/// assert_eq!(step.call(&(x.clone(), 0.25.into()))?.item::<f32>()?, 5.0);
/// assert_eq!(step.call(&(x, 0.5.into()))?.item::<f32>()?, 1.25);
/// assert_eq!(weights.to_vec::<f32>()?, [0.0, 0.0]);
/// # Ok(()) }
/// ```
pub fn compile<A: Arrays, R: Arrays, F: Fn(&A) -> Result<R>>(function: F) -> Compiled<A, R, F> {
    Compiled {
        function,
        traces: Mutex::new(LruCache::with_hasher(CACHED_TRACES, FxBuildHasher)),
        argument: PhantomData,
    }
}

/// A function from [`compile`]. Threads may share it.
pub struct Compiled<A, R, F = fn(&A) -> Result<R>> {
    function: F,
    traces: Mutex<LruCache<Key, Arc<Traced<R>>, FxBuildHasher>>,
    argument: PhantomData<fn(&A)>,
}

struct Traced<R> {
    id: u64,
    schedule: Schedule,
    /// What the function returned, for its structure.
    result: R,
    /// The captured buffers, with whether each is written.
    captured: FxHashMap<StorageId, bool>,
    /// The arguments that the key names by their identity, which must go to no others.
    _pinned: Vec<Array>,
}

/// A trace with what one call gives it.
struct Bound<R> {
    traced: Arc<Traced<R>>,
    variables: Vec<Array>,
    numbers: Arguments,
}

impl<A: Arrays, R: Arrays, F: Fn(&A) -> Result<R>> Compiled<A, R, F> {
    /// Queues the function on this thread's default queue. In another traced function it becomes a part of that.
    ///
    /// # Errors
    /// What the function returned when it was traced, with the line of the call that failed; a number does not suit
    /// its use; or the device could not compile a kernel or find memory.
    pub fn call(&self, argument: &A) -> Result<R> {
        if trace::is_tracing() {
            return (self.function)(argument);
        }
        let Bound { traced, variables, numbers } = self.bind(argument)?;
        if traced.schedule.clashes(&variables) {
            return (self.function)(argument);
        }
        let results = traced
            .schedule
            .run(&variables, |executable, queue, slots| executable.launch(queue, slots, Some(&numbers)));
        unflatten(&traced.result, results?)
    }

    /// Calls the function, waits, and gives the device's time for each kernel as well as the result.
    ///
    /// The kernels are launched one by one, so on a GPU each takes a few microseconds more than in a call. Call the
    /// function once beforehand, to leave out the first use of its memory.
    ///
    /// # Errors
    /// As [`call`](Self::call) and [`explain`](Self::explain), or the device cannot tell the time.
    pub fn profile(&self, argument: &A) -> Result<(R, Profile)> {
        let (Bound { traced, variables, numbers }, mut times) = (self.bind(argument)?, Vec::new());
        if trace::is_tracing() || traced.schedule.clashes(&variables) {
            return Err(invalid!(
                "profile: this thread is tracing, or the function reaches memory through two imports"
            ));
        }
        let results = traced.schedule.run(&variables, |executable, queue, slots| {
            executable.time(queue, slots, Some(&numbers)).map(|found| times = found)
        })?;
        let alignments = traced.schedule.alignments(&variables);
        let kernels =
            Explanation::of(&traced.schedule, &alignments)?.kernels.into_iter().zip(times).collect();
        Ok((unflatten(&traced.result, results)?, Profile { kernels }))
    }

    /// The kernels that a call would launch, and the memory planned for them. Nothing runs.
    ///
    /// # Errors
    /// The function could not be traced, or this thread is tracing another.
    pub fn explain(&self, argument: &A) -> Result<Explanation> {
        let Bound { traced, variables, .. } = self.bind(argument)?;
        Explanation::of(&traced.schedule, &traced.schedule.alignments(&variables))
    }

    fn traces(&self) -> MutexGuard<'_, LruCache<Key, Arc<Traced<R>>, FxBuildHasher>> {
        self.traces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn bind(&self, argument: &A) -> Result<Bound<R>> {
        let (mut arrays, mut numbers, mut settings) = (Vec::new(), Vec::new(), Key::default());
        let mut on_array = |leaf: Leaf<'_>| {
            arrays.push(leaf.array.clone());
            Ok(leaf.array.clone())
        };
        let mut on_number =
            |expr: &Expr| known_number(expr).map(|number| numbers.push(number)).map(|()| expr.clone());
        argument.visit(
            &mut Visitor::new(&mut on_array).with_numbers(&mut on_number).with_settings(&mut settings),
        )?;
        numbers.iter().for_each(|&number| raw::is_float(number).hash(&mut settings));

        // An argument may turn out to be an array that the function captures. It is then traced as just that.
        let mut pinned = Vec::new();
        loop {
            let mut key = settings.clone();
            let signature = Signature::of(&arrays, &pinned, &mut key);
            let known = self.traces().get(&key).cloned();
            let traced = match known {
                Some(traced) => traced,
                None => {
                    let traced = Arc::new(self.trace(argument, &signature, &arrays, &pinned)?);
                    self.traces().insert(key, Arc::clone(&traced));
                    traced
                }
            };
            let clashes = |(array, variable): (&Array, &Variable)| {
                let storage = raw::storage(array);
                traced
                    .captured
                    .get(&storage)
                    .filter(|&&is_written| is_written || variable.is_written())
                    .map(|_| storage)
            };
            let before = pinned.len();
            pinned
                .extend(signature.variables.iter().zip(&traced.schedule.graph.variables).filter_map(clashes));
            if pinned.len() == before {
                let numbers = Arguments { trace: traced.id, numbers };
                return Ok(Bound { traced, variables: signature.variables, numbers });
            }
        }
    }

    fn trace(
        &self,
        argument: &A,
        signature: &Signature,
        arrays: &[Array],
        pinned: &[StorageId],
    ) -> Result<Traced<R>> {
        let trace = Trace::begin(true).ok_or_else(|| invalid!("this thread is tracing another function"))?;
        let argument = unflatten(argument, signature.stand_ins(&trace, arrays)?)?;
        let mut on_number = |expr: &Expr| known_number(expr).map(|number| trace.number(number).into());
        let argument = argument
            .visit(&mut Visitor::new(&mut |leaf| Ok(leaf.array.clone())).with_numbers(&mut on_number))?;
        let (id, result) = (trace.id(), (self.function)(&argument)?);
        let graph = trace.finish(&flatten(&result)?)?;
        let captured = (graph.variables.iter())
            .filter_map(|variable| Some((raw::storage(variable.captured.as_ref()?), variable.is_written())))
            .collect();
        let pinned = arrays.iter().filter(|array| pinned.contains(&raw::storage(array))).cloned().collect();
        Ok(Traced { id, schedule: Schedule::new(graph), result, captured, _pinned: pinned })
    }
}

impl<A, R, F> fmt::Debug for Compiled<A, R, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compiled({})", std::any::type_name::<F>())
    }
}
