//! Optimisers.

use std::collections::HashMap;

use pyo3::prelude::*;
use wootz::optim::{self, AdamW, Sgd};
use wootz::{Arrays, Result, Visitor};

use crate::add_functions;
use crate::array::PyArray;
use crate::call::call;
use crate::operand::Operand;
use crate::tree::Tree;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Optimiser>()?;
    add_functions!(module: clip_by_global_norm);
    Ok(())
}

/// An optimiser's state and settings.
#[pyclass(module = "wootz._native", frozen)]
#[derive(Clone)]
pub struct Optimiser(Method);

#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // It lives in a Python object or in a box.
enum Method {
    AdamW(AdamW),
    Sgd(Sgd),
}

impl Arrays for Optimiser {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visitor.setting(&std::mem::discriminant(&self.0));
        Ok(Self(match &self.0 {
            Method::AdamW(adamw) => Method::AdamW(adamw.visit(visitor)?),
            Method::Sgd(sgd) => Method::Sgd(sgd.visit(visitor)?),
        }))
    }
}

/// The weight decay of each parameter, by its path.
type Decays = HashMap<String, f64>;

#[pymethods]
impl Optimiser {
    #[staticmethod]
    fn adamw(py: Python<'_>, model: Tree, decays: Decays, betas: (f64, f64), eps: f64) -> PyResult<Self> {
        let adamw = call(py, || AdamW::new(&model))?.betas(betas.0, betas.1).eps(eps);
        Ok(Self(Method::AdamW(adamw.weight_decay_by(|path, _| decays[path]))))
    }

    #[staticmethod]
    fn sgd(py: Python<'_>, model: Tree, decays: Decays, momentum: f64, nesterov: bool) -> PyResult<Self> {
        let sgd = call(py, || Sgd::new(&model, momentum))?.nesterov(nesterov);
        Ok(Self(Method::Sgd(sgd.weight_decay_by(|path, _| decays[path]))))
    }

    fn update(&self, py: Python<'_>, model: Tree, gradients: Tree, rate: Operand) -> PyResult<()> {
        call(py, || match &self.0 {
            Method::AdamW(adamw) => adamw.update(&model, &gradients, rate.expr()),
            Method::Sgd(sgd) => sgd.update(&model, &gradients, rate.expr()),
        })
    }
}

#[pyfunction]
fn clip_by_global_norm(py: Python<'_>, gradients: Tree, limit: f64) -> PyResult<(Tree, PyArray)> {
    call(py, || optim::clip_by_global_norm(&gradients, limit)).map(|(clipped, norm)| (clipped, PyArray(norm)))
}
