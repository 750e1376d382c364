//! The gradients of a function for a structure of arrays.

use wootz_core::ir::View;
use wootz_core::trace::{self, located_at, with_graph};
use wootz_core::{Array, Error, ErrorKind, Expr, Result, raw};

use super::fuse;
use crate::arrays::{Leaf, flatten};
use crate::gradient::reverse;
use crate::{Arrays, Visitor, invalid};

/// The gradient of `function`, which gives one floating-point number, for each array of `at`.
///
/// The gradients have the structure, shapes and types of `at`, with zeros for integer and frozen arrays. Each array
/// is a variable of its own, even if it stands twice in `at` or `function` captures it too. Gradients can be nested.
///
/// `function` is traced, and runs fused with its reverse, so it cannot read what it computes on the host. Inside
/// [`compile`](crate::compile) that tracing happens only once.
///
/// ```
/// # use wootz::{Array, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[3], &[1f32, 2.0, 3.0])?;
/// assert_eq!(wootz::grad(&x, |x| (x * x).sum(..))?.to_vec::<f32>()?, [2.0, 4.0, 6.0]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// What `function` returned; its result is not one float; or the gradient must pass through an operation that has no
/// rule, which is [`Unsupported`](ErrorKind::Unsupported) and names it.
#[track_caller]
pub fn grad<T: Arrays>(at: &T, function: impl FnOnce(&T) -> Result<Array>) -> Result<T> {
    let line = std::panic::Location::caller();
    fuse(|| Ok(differentiate(line, at, function, unit_seed)?.1))
}

/// As [`grad`], with the function's result too. That may be any structure: its first array is differentiated, and the
/// rest is passed on.
///
/// # Errors
/// As [`grad`].
#[track_caller]
pub fn value_and_grad<T: Arrays, R: Arrays>(
    at: &T,
    function: impl FnOnce(&T) -> Result<R>,
) -> Result<(R, T)> {
    let line = std::panic::Location::caller();
    fuse(|| differentiate(line, at, function, unit_seed))
}

/// The function's result, and its vector-Jacobian product: the gradient for `at`, given `cotangent` as that for the result.
///
/// ```
/// # use wootz::{Array, Operation, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[2], &[3f32, 4.0])?;
/// let dy = Array::from_slice(&device, &[2], &[1f32, 10.0])?;
/// let (y, dx) = wootz::vjp(&x, &dy, |x| (x * x).run())?;
/// assert_eq!((y.to_vec::<f32>()?, dx.to_vec::<f32>()?), (vec![9.0, 16.0], vec![6.0, 80.0]));
/// # Ok(()) }
/// ```
///
/// # Errors
/// As [`grad`], or `cotangent` differs from the result in its arrays' number, shapes or types.
#[track_caller]
pub fn vjp<T: Arrays, R: Arrays>(
    at: &T,
    cotangent: &R,
    function: impl FnOnce(&T) -> Result<R>,
) -> Result<(R, T)> {
    let line = std::panic::Location::caller();
    let seeds = |results: &[Array]| {
        flatten(cotangent).and_then(|seeds| expect_alike("`cotangent`", &seeds, results).map(|()| seeds))
    };
    fuse(|| differentiate(line, at, function, seeds))
}

/// Checks that each of `gradients` has the shape and type of its value.
pub(super) fn expect_alike(name: &str, gradients: &[Array], values: &[Array]) -> Result<()> {
    let forms = |arrays: &[Array]| {
        arrays
            .iter()
            .map(|array| format!("{}{:?}", array.dtype(), array.shape()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let is_alike = |(gradient, value): (&Array, &Array)| {
        (gradient.dtype(), gradient.shape()) == (value.dtype(), value.shape())
    };
    if gradients.len() == values.len() && gradients.iter().zip(values).all(is_alike) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::ShapeMismatch,
        format!("{name} has {}, expected {}", forms(gradients), forms(values)),
    ))
}

fn unit_seed(results: &[Array]) -> Result<Vec<Array>> {
    match results.first() {
        Some(loss) if loss.len() == 1 && loss.dtype().is_float() => {
            Ok(vec![Array::full(loss.device(), loss.dtype(), loss.shape(), 1)?])
        }
        Some(other) => Err(invalid!(
            "the function gives {}{:?}, expected one float; sum it, or use `vjp`",
            other.dtype(),
            other.shape()
        )),
        None => Err(invalid!("the function gives no array")),
    }
}

/// An array of `at`, and the copy of it that the function is given.
struct Variable {
    original: Array,
    copy: Array,
    /// What each held at the start.
    views: [View; 2],
}

/// Runs `function` and its reverse in this thread's trace. `seeds` gives the gradients for its first few results.
fn differentiate<T: Arrays, R: Arrays>(
    line: &'static std::panic::Location<'static>,
    at: &T,
    function: impl FnOnce(&T) -> Result<R>,
    seeds: impl FnOnce(&[Array]) -> Result<Vec<Array>>,
) -> Result<(R, T)> {
    let own =
        |error: Error| located_at(line, || Err::<(), _>(error.within("grad"))).expect_err("it is an error");
    let mut variables = Vec::new();
    let mut vary = |leaf: Leaf<'_>| match leaf.array {
        array if array.dtype().is_complex() && !leaf.is_frozen => {
            Err(wootz_core::ir::no_rule("a complex array"))
        }
        array if !leaf.is_parameter() => Ok(array.clone()),
        array => {
            let copy = array.copy()?;
            variables.push(Variable {
                views: [trace::view_of(array)?, trace::view_of(&copy)?],
                original: array.clone(),
                copy: copy.clone(),
            });
            Ok(copy)
        }
    };
    let mut refuse = |_: &Expr| Err(invalid!("`at` holds an expression, and only arrays have gradients"));
    let varied = located_at(line, || {
        at.visit(&mut Visitor::new(&mut vary).with_numbers(&mut refuse)).map_err(|error| error.within("grad"))
    })?;
    if variables.is_empty() {
        return Err(own(invalid!("`at` has no floating-point array to differentiate for")));
    }
    let start = with_graph(|graph| graph.nodes.len());
    let result = function(&varied)?;
    let (nodes, results) = (start..with_graph(|graph| graph.nodes.len()), flatten(&result).map_err(own)?);
    let seeded = |seeds: Vec<Array>| {
        results.iter().zip(seeds).map(|(result, seed)| Ok((trace::view_of(result)?, seed))).collect()
    };
    let seeds: Vec<_> =
        located_at(line, || seeds(&results).and_then(seeded).map_err(|error| error.within("grad")))?;
    let inputs: Vec<_> = variables.iter().map(|variable| variable.views[1].clone()).collect();
    let mut gradients = reverse(nodes.clone(), &inputs, &seeds)?.into_iter();
    write_back(&variables, nodes).map_err(own)?;

    // Each gradient gets a buffer of its own, since two may be the same array, or a broadcast.
    let mut gradient =
        |leaf: Leaf<'_>| match leaf.is_parameter().then(|| gradients.next()).flatten().flatten() {
            Some(gradient) => gradient.copy(),
            None => Array::zeros(leaf.array.device(), leaf.array.dtype(), leaf.array.shape()),
        };
    Ok((result, located_at(line, || at.visit(&mut Visitor::new(&mut gradient)))?))
}

/// Passes what the function wrote to its copies on to the originals, unless it also used those by another name.
fn write_back(variables: &[Variable], nodes: std::ops::Range<usize>) -> Result<()> {
    let mut written = Vec::new();
    for (index, Variable { original, copy, views }) in variables.iter().enumerate() {
        let is_written = trace::view_of(copy)?.value != views[1].value;
        let is_same = |other: &View| other.value == views[0].value && other.layout.overlaps(&views[0].layout);
        let has_alias = || {
            variables
                .iter()
                .enumerate()
                .any(|(other, variable)| other != index && raw::overlap(original, &variable.original))
                || with_graph(|graph| {
                    graph.nodes[nodes.clone()].iter().flat_map(|node| &node.inputs).any(is_same)
                })
        };
        if trace::view_of(original)?.value != views[0].value || is_written && has_alias() {
            return Err(invalid!(
                "the function writes to an array of `at` that it also reaches by another name; write to a copy"
            ));
        }
        written.extend(is_written.then_some((original, copy)));
    }
    written.into_iter().try_for_each(|(original, copy)| original.assign(copy))
}
