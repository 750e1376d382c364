//! ONNX models.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, types::PyTuple};
use wootz::Array;
use wootz::onnx::{self, Dim, Model, Port, Summary};

use crate::add_functions;
use crate::array::PyArray;
use crate::call::{call, helper};
use crate::device::{On, PyDevice};
use crate::dtype::Type;
use crate::explain::{Explained, explained};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<OnnxModel>()?;
    add_functions!(module: inspect_onnx);
    Ok(())
}

#[pyfunction]
fn inspect_onnx(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    summary(py, &call(py, || onnx::inspect(path))?)
}

fn summary<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Bound<'py, PyAny>> {
    let extent = |dim: &Dim| match dim {
        Dim::Fixed(extent) => extent.into_py_any(py),
        Dim::Symbolic(name) => name.into_py_any(py),
    };
    let shape = |dims: &Vec<Dim>| PyTuple::new(py, dims.iter().map(extent).collect::<PyResult<Vec<_>>>()?);
    let port = |port: &Port| {
        let shape = port.shape.as_ref().map(shape).transpose()?;
        helper(py, "wootz.onnx", "Port")?.call1((&port.name, port.dtype.map(Type), shape))
    };
    let ports = |ports: &[Port]| ports.iter().map(port).collect::<PyResult<Vec<_>>>();
    let Summary { opset, inputs, outputs, operators, stored_bytes, unsupported, .. } = summary;
    let fields = (opset, ports(inputs)?, ports(outputs)?, operators, stored_bytes, unsupported);
    helper(py, "wootz.onnx", "Summary")?.call1(fields)
}

#[pyclass(module = "wootz._native", frozen)]
pub struct OnnxModel(pub Model);

fn arrays(given: &[Py<PyArray>]) -> Vec<Array> {
    given.iter().map(|array| array.get().0.clone()).collect()
}

#[pymethods]
impl OnnxModel {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, device: On) -> PyResult<Self> {
        call(py, || onnx::load(&device.0, path)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8], device: On) -> PyResult<Self> {
        call(py, || onnx::from_bytes(&device.0, data)).map(Self)
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        summary(py, self.0.summary())
    }

    fn device(&self) -> PyDevice {
        PyDevice(self.0.device().clone())
    }

    fn call(&self, py: Python<'_>, inputs: Vec<Py<PyArray>>) -> PyResult<Vec<PyArray>> {
        Ok(call(py, || self.0.call(&arrays(&inputs)))?.into_iter().map(PyArray).collect())
    }

    fn run(
        &self,
        py: Python<'_>,
        inputs: BTreeMap<String, Py<PyArray>>,
    ) -> PyResult<BTreeMap<String, PyArray>> {
        let outputs = call(py, || self.0.run(inputs.iter().map(|(name, array)| (&**name, &array.get().0))))?;
        Ok(outputs.into_iter().map(|(name, array)| (name, PyArray(array))).collect())
    }

    fn explain(&self, py: Python<'_>, inputs: Vec<Py<PyArray>>) -> PyResult<Explained> {
        call(py, || self.0.explain(&arrays(&inputs))).map(explained)
    }
}
