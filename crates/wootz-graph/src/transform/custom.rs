//! Functions with gradient rules of their own.

use rustc_hash::FxHashSet;
use wootz_core::ir::{Backward, Identity, Layout, View, no_rule};
use wootz_core::trace::{self, located, with_graph};
use wootz_core::{Array, Result};

use super::grad::expect_alike;
use crate::Arrays;
use crate::arrays::{flatten, unflatten};

/// Calls `forward` on `inputs`, and has gradients pass through `backward` in place of the operations inside it.
///
/// `backward` gets the inputs, the result and the gradient for the result, and gives the gradient for the inputs. It
/// is how a kernel of your own gets a rule. Outside a traced function this only calls `forward`.
///
/// ```
/// # use wootz::{Array, Operation, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// // Rounding, with a gradient that passes straight through.
/// let quantise = |x: &Array| wootz::custom_vjp(x, |x| x.expr().round().run(), |_, _, dy| Ok(dy.clone()));
/// let x = Array::from_slice(&device, &[2], &[0.9f32, 2.2])?;
/// assert_eq!(wootz::grad(&x, |x| quantise(x)?.expr().pow(2).sum(..))?.to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// What `forward` returned. The gradient is refused if `backward` gives other shapes or types than the inputs have, or
/// if `forward` captures an array that needs a gradient, which `backward` has no way to give.
#[track_caller]
pub fn custom_vjp<T, R>(
    inputs: &T,
    forward: impl FnOnce(&T) -> Result<R>,
    backward: impl Fn(&T, &R, &R) -> Result<T> + Send + Sync + 'static,
) -> Result<R>
where
    T: Arrays + Send + Sync + 'static,
    R: Arrays + Send + Sync + 'static,
{
    if !trace::is_tracing() {
        return forward(inputs);
    }
    let declared = flatten(inputs)?.iter().map(trace::view_of).collect::<Result<Vec<_>>>()?;
    let (start, first_new) = with_graph(|graph| (graph.nodes.len(), graph.values.len()));
    let result = forward(inputs)?;
    let results = flatten(&result)?;
    let captured = captured_since(start, first_new, &declared, &results)?;

    let (outputs, given) = (results.len(), results.len()..results.len() + declared.len());
    let templates = (unflatten(inputs, flatten(inputs)?)?, unflatten(&result, results.clone())?);
    let rule = move |node: &Backward<'_>| {
        if node.wanted[given.end..].contains(&true) {
            return Err(no_rule("an array that `forward` captures, and that is not among `inputs`,"));
        }
        let or_zeros = |(gradient, output): (&Option<Array>, &Array)| {
            gradient.clone().map_or_else(|| Array::zeros(output.device(), output.dtype(), output.shape()), Ok)
        };
        let dy = unflatten(
            &templates.1,
            node.gradients.iter().zip(node.outputs).map(or_zeros).collect::<Result<_>>()?,
        )?;
        let (inputs, result) = (&node.inputs[given.clone()], unflatten(&templates.1, node.outputs.to_vec())?);
        let gradients = flatten(&backward(&unflatten(&templates.0, inputs.to_vec())?, &result, &dy)?)?;
        expect_alike("what `backward` gives", &gradients, inputs)?;
        Ok(std::iter::repeat_n(None, outputs).chain(gradients.into_iter().map(Some)).collect())
    };
    let read: Vec<_> =
        results.into_iter().chain(declared.iter().chain(&captured).map(trace::array_of)).collect();
    unflatten(&result, located(|| Identity::with_rule(rule).add(&read, outputs))?)
}

/// What the nodes from `start` on, and `results`, use of the values before `first_new`, apart from the `declared` ones.
fn captured_since(start: usize, first_new: usize, declared: &[View], results: &[Array]) -> Result<Vec<View>> {
    let results = results.iter().map(trace::view_of).collect::<Result<Vec<_>>>()?;
    Ok(with_graph(|graph| {
        let mut seen: FxHashSet<_> = declared.iter().map(|view| view.value).collect();
        let used = graph.nodes[start..]
            .iter()
            .flat_map(|node| node.reads())
            .chain(results.iter().map(|view| view.value));
        let captured = used.filter(|&value| value < first_new && seen.insert(value));
        captured.map(|value| View { value, layout: Layout::vector(graph.values[value].count) }).collect()
    }))
}
