//! Layers, as functions of their arrays.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use wootz::{Array, Arrays, ConvOptions, Operation, Result, nn};

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::call;
use crate::device::On;
use crate::dtype::Type;
use crate::operand::Operand;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Init>()?;
    module.add("IGNORED_LABEL", nn::IGNORED_LABEL)?;
    add_functions!(module: linear, embedding, layer_norm, rms_norm, group_norm, batch_norm, rotary, dropout, cross_entropy);
    Ok(())
}

/// The starting values of layers, by name.
#[pyclass(module = "wootz._native", frozen)]
struct Init(Mutex<nn::Init>);

type Named = Vec<(String, PyArray)>;

impl Init {
    fn make<T: Arrays>(
        &self,
        py: Python<'_>,
        layer: impl FnOnce(&nn::Init) -> Result<T> + Send,
    ) -> PyResult<Named> {
        let named =
            call(py, || layer(&self.0.lock().unwrap_or_else(PoisonError::into_inner))?.named_arrays())?;
        Ok(named.into_iter().map(|(name, array)| (name, PyArray(array))).collect())
    }
}

#[pymethods]
impl Init {
    #[new]
    fn new(seed: u32, dtype: Type, device: On) -> Self {
        Self(Mutex::new(nn::Init::new(&device.0, seed).dtype(dtype.0)))
    }

    fn linear(&self, py: Python<'_>, inputs: usize, outputs: usize) -> PyResult<Named> {
        self.make(py, |init| init.linear(inputs, outputs))
    }

    fn conv2d(&self, py: Python<'_>, filters: [usize; 4]) -> PyResult<Named> {
        self.make(py, |init| init.conv2d(filters, ConvOptions::cross_correlation()))
    }

    fn embedding(&self, py: Python<'_>, count: usize, width: usize) -> PyResult<Named> {
        self.make(py, |init| init.embedding(count, width))
    }

    fn layer_norm(&self, py: Python<'_>, width: usize) -> PyResult<Named> {
        self.make(py, |init| init.layer_norm(width))
    }

    fn batch_norm(&self, py: Python<'_>, channels: usize) -> PyResult<Named> {
        self.make(py, |init| init.batch_norm(channels))
    }
}

fn own(array: &PyArray) -> Array {
    array.0.clone()
}

#[pyfunction]
fn linear(py: Python<'_>, x: &PyArray, weight: &PyArray, bias: Option<&PyArray>) -> PyResult<PyArray> {
    array(py, || nn::Linear { weight: own(weight), bias: bias.map(own) }.forward(&x.0))
}

#[pyfunction]
fn embedding(py: Python<'_>, ids: &PyArray, weight: &PyArray) -> PyResult<PyArray> {
    array(py, || nn::Embedding { weight: own(weight) }.forward(&ids.0))
}

#[pyfunction]
fn layer_norm(
    py: Python<'_>,
    x: &PyArray,
    weight: &PyArray,
    bias: Option<&PyArray>,
    eps: f64,
) -> PyResult<PyArray> {
    array(py, || nn::LayerNorm { weight: own(weight), bias: bias.map(own), eps }.forward(&x.0))
}

#[pyfunction]
fn rms_norm(py: Python<'_>, x: &PyArray, weight: &PyArray, eps: f64) -> PyResult<PyArray> {
    array(py, || nn::RmsNorm { weight: own(weight), eps }.forward(&x.0))
}

#[pyfunction]
fn group_norm(
    py: Python<'_>,
    x: &PyArray,
    weight: &PyArray,
    bias: &PyArray,
    groups: usize,
    eps: f64,
) -> PyResult<PyArray> {
    array(py, || nn::GroupNorm { weight: own(weight), bias: own(bias), groups, eps }.forward(&x.0))
}

#[pyfunction]
fn batch_norm(
    py: Python<'_>,
    x: &PyArray,
    arrays: [Py<PyArray>; 5],
    momentum: f64,
    eps: f64,
    training: bool,
) -> PyResult<PyArray> {
    let [weight, bias, running_mean, running_var, num_batches_tracked] = arrays.map(|array| own(array.get()));
    let layer = nn::BatchNorm { weight, bias, running_mean, running_var, num_batches_tracked, momentum, eps };
    array(py, || layer.forward(&x.0, training))
}

#[pyfunction]
fn rotary(
    py: Python<'_>,
    x: &PyArray,
    positions: &PyArray,
    base: f64,
    interleaved: bool,
) -> PyResult<PyArray> {
    array(py, || nn::Rotary { base, interleaved }.forward(&x.0, &positions.0))
}

#[pyfunction]
fn dropout(py: Python<'_>, x: &PyArray, probability: f64, seed: Operand) -> PyResult<PyArray> {
    array(py, || nn::dropout(&x.0, probability, seed.expr())?.run())
}

#[pyfunction]
fn cross_entropy(py: Python<'_>, logits: &PyArray, labels: &PyArray, is_mean: bool) -> PyResult<PyArray> {
    array(py, || match is_mean {
        true => nn::cross_entropy(&logits.0, &labels.0),
        false => nn::cross_entropies(&logits.0, &labels.0),
    })
}
