//! The functions that trace a Python function, and those that walk its structures.

use std::collections::HashSet;
use std::sync::Arc;

use pyo3::prelude::*;
use wootz::{Arrays, Compiled, Result, Visitor};

use crate::add_functions;
use crate::array::PyArray;
use crate::call::{call, callback};
use crate::explain::{Explained, Kernel, explained, fields};
use crate::tree::Tree;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Traces>()?;
    add_functions!(module: is_tracing, value_and_grad, vjp, custom_vjp, fuse, named_arrays, map_arrays);
    Ok(())
}

#[pyfunction]
fn is_tracing() -> bool {
    wootz_core::trace::is_tracing()
}

/// `function`, on structures.
fn on_trees(function: &Py<PyAny>) -> impl Fn(&Tree) -> Result<Tree> {
    move |argument| callback(|py| Tree::of(&function.bind(py).call1((argument.build(py, None)?,))?))
}

/// A tree with something that visitors do not see.
struct With<T>(Tree, Arc<T>);

impl<T> Arrays for With<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        Ok(Self(self.0.visit(visitor)?, Arc::clone(&self.1)))
    }
}

/// Arguments, with an object whose `run` is the function and whose `number` makes traced numbers. It comes with each
/// call, so that the garbage collector sees every lasting reference to the function.
type Call = With<Py<PyAny>>;

/// The traces of one compiled function.
#[pyclass(module = "wootz._native", frozen)]
struct Traces(Compiled<Call, With<Tree>>);
type Profiled = (Vec<(Kernel, f64)>, String, String);

#[pymethods]
impl Traces {
    #[new]
    fn new() -> Self {
        Self(wootz::compile(|With(arguments, caller): &Call| {
            callback(|py| {
                let caller = caller.bind(py);
                let given = arguments.build(py, Some(&caller.getattr("number")?))?;
                // The trace keeps its arguments, so that no other object takes the identity of a setting.
                Ok(With(Tree::of(&caller.call_method1("run", (given,))?)?, Arc::new(arguments.clone())))
            })
        }))
    }

    fn call(&self, caller: Py<PyAny>, arguments: &Bound<'_, PyAny>, fixed: HashSet<usize>) -> PyResult<Tree> {
        let given = With(Tree::of_arguments(arguments, &fixed)?, Arc::new(caller));
        call(arguments.py(), || self.0.call(&given)).map(|With(result, _)| result)
    }

    /// The result; each kernel with its seconds; and the same as a table and as a Chrome trace.
    fn profile(
        &self,
        caller: Py<PyAny>,
        arguments: &Bound<'_, PyAny>,
        fixed: HashSet<usize>,
    ) -> PyResult<(Tree, Profiled)> {
        let given = With(Tree::of_arguments(arguments, &fixed)?, Arc::new(caller));
        let (With(result, _), found) = call(arguments.py(), || self.0.profile(&given))?;
        let (text, trace) = (found.to_string(), found.to_chrome_trace());
        let kernels = found.kernels.into_iter().map(|(kernel, time)| (fields(kernel), time.as_secs_f64()));
        Ok((result, (kernels.collect(), text, trace)))
    }

    fn explain(
        &self,
        caller: Py<PyAny>,
        arguments: &Bound<'_, PyAny>,
        fixed: HashSet<usize>,
    ) -> PyResult<Explained> {
        let given = With(Tree::of_arguments(arguments, &fixed)?, Arc::new(caller));
        call(arguments.py(), || self.0.explain(&given)).map(explained)
    }
}

#[pyfunction]
fn value_and_grad(py: Python<'_>, function: Py<PyAny>, at: Tree) -> PyResult<(Tree, Tree)> {
    call(py, || wootz::value_and_grad(&at, on_trees(&function)))
}

#[pyfunction]
fn vjp(py: Python<'_>, function: Py<PyAny>, at: Tree, cotangent: Tree) -> PyResult<(Tree, Tree)> {
    call(py, || wootz::vjp(&at, &cotangent, on_trees(&function)))
}

#[pyfunction]
fn custom_vjp(py: Python<'_>, forward: Py<PyAny>, backward: Py<PyAny>, inputs: Tree) -> PyResult<Tree> {
    let rule = move |inputs: &Tree, result: &Tree, cotangent: &Tree| {
        on_trees(&backward)(&Tree::Tuple(vec![inputs.clone(), result.clone(), cotangent.clone()]))
    };
    call(py, || wootz::custom_vjp(&inputs, on_trees(&forward), rule))
}

#[pyfunction]
fn fuse(py: Python<'_>, work: Py<PyAny>) -> PyResult<Tree> {
    call(py, || wootz::fuse(|| callback(|py| Tree::of(&work.bind(py).call0()?))))
}

#[pyfunction]
fn named_arrays(py: Python<'_>, tree: Tree, only_parameters: bool) -> PyResult<Vec<(String, PyArray)>> {
    let named = call(py, || if only_parameters { tree.parameters() } else { tree.named_arrays() })?;
    Ok(named.into_iter().map(|(path, array)| (path, PyArray(array))).collect())
}

#[pyfunction]
fn map_arrays(py: Python<'_>, function: Py<PyAny>, tree: Tree) -> PyResult<Tree> {
    call(py, || {
        tree.map_arrays(|_, array| {
            callback(|py| {
                Ok(function.bind(py).call1((PyArray(array.clone()),))?.cast::<PyArray>()?.get().0.clone())
            })
        })
    })
}
