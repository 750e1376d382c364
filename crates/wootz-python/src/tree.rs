//! Nested Python values as [`Arrays`]. `wootz/_tree.py` takes apart whatever is not an array, a list or a tuple.

use std::collections::HashSet;
use std::sync::Arc;

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use wootz::onnx::Model;
use wootz::{Array, Arrays, Expr, Result, Visitor};
use wootz_core::raw;

use crate::array::PyArray;
use crate::call::helper;
use crate::onnx::OnnxModel;
use crate::operand::Symbol;
use crate::optim::Optimiser;

/// Deeper nesting is taken to be a cycle.
const MAX_DEPTH: usize = 100;

#[derive(Clone)]
pub enum Tree {
    Array(Array),
    /// A compiled function's `position`-th number, which was given as `value`.
    Number {
        expr: Expr,
        position: usize,
        value: Arc<Py<PyAny>>,
    },
    Optimiser(Box<Optimiser>),
    Model(Model),
    List(Vec<Tree>),
    Tuple(Vec<Tree>),
    /// Anything else. A setting has no parts.
    Other(Arc<Form>, Vec<Tree>),
}

/// All of a value but its parts.
pub struct Form {
    /// Makes the value from a list of parts. It keeps alive whatever `key` names by its identity.
    join: Py<PyAny>,
    /// Differs between forms that a function could tell apart.
    key: String,
    /// Each part's name, and whether it is frozen.
    fields: Vec<(String, bool)>,
}

impl Arrays for Tree {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visitor.setting(&std::mem::discriminant(self));
        Ok(match self {
            Self::Array(array) => Self::Array(array.visit(visitor)?),
            Self::Number { expr, position, value } => {
                Self::Number { expr: expr.visit(visitor)?, position: *position, value: Arc::clone(value) }
            }
            Self::Optimiser(optimiser) => Self::Optimiser(optimiser.visit(visitor)?),
            Self::Model(model) => Self::Model(model.visit(visitor)?),
            Self::List(parts) => Self::List(parts.visit(visitor)?),
            Self::Tuple(parts) => Self::Tuple(parts.visit(visitor)?),
            Self::Other(form, parts) => {
                visitor.setting(&(&form.key, parts.len()));
                let visit = |((name, is_frozen), part): (&(String, bool), &Self)| match is_frozen {
                    true => visitor.frozen(|visitor| visitor.field(name, part)),
                    false => visitor.field(name, part),
                };
                Self::Other(
                    Arc::clone(form),
                    form.fields.iter().zip(parts).map(visit).collect::<Result<_>>()?,
                )
            }
        })
    }
}

impl Tree {
    /// `object`, with its numbers as settings.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Reader { fixed: None, numbers: 0 }.read(object, 0)
    }

    /// A compiled function's arguments. Its numbers may change, but for those at the `fixed` positions.
    pub fn of_arguments(object: &Bound<'_, PyAny>, fixed: &HashSet<usize>) -> PyResult<Self> {
        Reader { fixed: Some(fixed), numbers: 0 }.read(object, 0)
    }

    /// The Python value. `on_symbol` makes what stands for a traced number, from its symbol, position and value.
    pub fn build<'py>(
        &self,
        py: Python<'py>,
        on_symbol: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let build_all =
            |parts: &[Self]| parts.iter().map(|part| part.build(py, on_symbol)).collect::<PyResult<Vec<_>>>();
        Ok(match self {
            Self::Array(array) => Bound::new(py, PyArray(array.clone()))?.into_any(),
            Self::Number { expr, position, value } => match on_symbol.filter(|_| raw::number(expr).is_none())
            {
                Some(on_symbol) => {
                    let symbol =
                        Symbol { expr: expr.clone(), is_float: value.bind(py).is_instance_of::<PyFloat>() };
                    on_symbol.call1((symbol, position, &**value))?
                }
                None => value.bind(py).clone(),
            },
            Self::Optimiser(optimiser) => Bound::new(py, (**optimiser).clone())?.into_any(),
            Self::Model(model) => Bound::new(py, OnnxModel(model.clone()))?.into_any(),
            Self::List(parts) => PyList::new(py, build_all(parts)?)?.into_any(),
            Self::Tuple(parts) => PyTuple::new(py, build_all(parts)?)?.into_any(),
            Self::Other(form, parts) => form.join.bind(py).call1((build_all(parts)?,))?,
        })
    }
}

struct Reader<'a> {
    fixed: Option<&'a HashSet<usize>>,
    /// How many it has met.
    numbers: usize,
}

impl Reader<'_> {
    fn read(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Tree> {
        static SPLIT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if depth == MAX_DEPTH {
            return Err(PyRecursionError::new_err("the structure contains itself, or is nested too deeply"));
        }
        if let Ok(array) = object.cast::<PyArray>() {
            return Ok(Tree::Array(array.get().0.clone()));
        }
        if let Ok(optimiser) = object.cast::<Optimiser>() {
            return Ok(Tree::Optimiser(Box::new(optimiser.get().clone())));
        }
        if let Ok(model) = object.cast::<OnnxModel>() {
            return Ok(Tree::Model(model.get().0.clone()));
        }
        if let Some(number) = self.number(object) {
            return Ok(number);
        }
        let mut read_all = |parts: &Bound<'_, PyAny>| {
            parts.try_iter()?.map(|part| self.read(&part?, depth + 1)).collect::<PyResult<Vec<_>>>()
        };
        if object.is_exact_instance_of::<PyList>() {
            return read_all(object).map(Tree::List);
        }
        if object.is_exact_instance_of::<PyTuple>() {
            return read_all(object).map(Tree::Tuple);
        }
        let py = object.py();
        let split = SPLIT.get_or_try_init(py, || helper(py, "wootz._tree", "split").map(Bound::unbind))?;
        let split = split.bind(py).call1((object,))?;
        if !split.is_exact_instance_of::<PyTuple>() {
            return self.read(&split, depth + 1);
        }
        let (join, key, fields, parts): (_, _, _, Bound<'_, PyAny>) = split.extract()?;
        Ok(Tree::Other(Arc::new(Form { join, key, fields }), read_all(&parts)?))
    }

    fn number(&mut self, object: &Bound<'_, PyAny>) -> Option<Tree> {
        let fixed = self.fixed?;
        let expr = match object.cast::<PyFloat>() {
            Ok(float) => Expr::from(float.value()),
            Err(_) => Expr::from(object.cast_exact::<PyInt>().ok()?.extract::<i64>().ok()?),
        };
        let position = self.numbers;
        self.numbers += 1;
        (!fixed.contains(&position)).then(|| Tree::Number {
            expr,
            position,
            value: Arc::new(object.clone().unbind()),
        })
    }
}

impl FromPyObject<'_, '_> for Tree {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::of(&object)
    }
}

impl<'py> IntoPyObject<'py> for Tree {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.build(py, None)
    }
}
