//! The group of processes.

use pyo3::prelude::*;
use wootz::Combine;
use wootz::distributed::{Group, world_on};

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::call;
use crate::device::{On, PyDevice};
use crate::ops::{combine, widened};
use crate::tree::Tree;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyGroup>()?;
    add_functions!(module: world);
    Ok(())
}

#[pyfunction]
fn world(py: Python<'_>, device: On) -> PyResult<PyGroup> {
    call(py, || world_on(&device.0)).map(PyGroup)
}

/// The processes that work together, as one of them sees them. Every rank makes the same calls, in the same order.
#[pyclass(name = "Group", module = "wootz.distributed", frozen)]
pub struct PyGroup(Group);

/// `shard` in the type in which the standard combines it.
fn as_combined(shard: &PyArray, combine: Combine) -> wootz::Result<wootz::Array> {
    let (own, wide) = (shard.0.dtype(), widened(shard.0.dtype()));
    if wide != own && matches!(combine, Combine::Sum | Combine::Product) {
        shard.0.cast(wide)
    } else {
        Ok(shard.0.clone())
    }
}

#[pymethods]
impl PyGroup {
    /// This process's number, from 0.
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    /// How many processes there are.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// This rank's device.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device().clone())
    }

    /// The ranks' arrays, combined element by element: by `"sum"`, `"prod"`, `"max"` or `"min"`.
    #[pyo3(signature = (x, /, combine = "sum"))]
    fn all_reduce(&self, py: Python<'_>, x: &PyArray, combine: &str) -> PyResult<PyArray> {
        array(py, || self.0.all_reduce(self::combine(combine)?, &x.0))
    }

    /// This rank's part of `all_reduce`'s result, when that is cut evenly along its first axis.
    #[pyo3(signature = (x, /, combine = "sum"))]
    fn reduce_scatter(&self, py: Python<'_>, x: &PyArray, combine: &str) -> PyResult<PyArray> {
        array(py, || self.0.reduce_scatter(self::combine(combine)?, &x.0))
    }

    /// The ranks' arrays, joined along the first axis. Single numbers make a vector.
    #[pyo3(signature = (x, /))]
    fn all_gather(&self, py: Python<'_>, x: &PyArray) -> PyResult<PyArray> {
        array(py, || self.0.all_gather(&x.0))
    }

    /// The array of the rank `root`. The others' arrays give only the shape and the type.
    #[pyo3(signature = (x, /, root = 0))]
    fn broadcast(&self, py: Python<'_>, x: &PyArray, root: usize) -> PyResult<PyArray> {
        array(py, || self.0.broadcast(&x.0, root))
    }

    /// Cuts `x` evenly along its first axis, sends part `r` to rank `r`, and joins what arrives.
    #[pyo3(signature = (x, /))]
    fn all_to_all(&self, py: Python<'_>, x: &PyArray) -> PyResult<PyArray> {
        array(py, || self.0.all_to_all(&x.0))
    }

    /// Waits until every rank has made this call, and has finished the earlier work of its queue.
    fn barrier(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.barrier())
    }

    /// The mean over the ranks of each floating-point array in a structure. In a compiled function the arrays travel
    /// while the backward pass goes on.
    #[pyo3(signature = (gradients, /))]
    fn average_gradients(&self, py: Python<'_>, gradients: Tree) -> PyResult<Tree> {
        call(py, || self.0.average_gradients(&gradients))
    }

    /// The `combine` of the whole vector of which `shard` is this rank's part. Integers are summed in 64 bits.
    #[pyo3(signature = (shard, /, combine = "sum"))]
    fn reduce(&self, py: Python<'_>, shard: &PyArray, combine: &str) -> PyResult<PyArray> {
        array(py, || {
            let combine = self::combine(combine)?;
            self.0.reduce(combine, &as_combined(shard, combine)?)?.reshape(&[])
        })
    }

    /// This rank's part of the running `combine` of the whole vector. Integers are summed in 64 bits.
    #[pyo3(signature = (shard, combine, /))]
    fn scan(&self, py: Python<'_>, shard: &PyArray, combine: &str) -> PyResult<PyArray> {
        array(py, || {
            let combine = self::combine(combine)?;
            self.0.accumulate(combine, &as_combined(shard, combine)?)
        })
    }

    /// This rank's part of the running sums of the whole vector. Integers are summed in 64 bits.
    #[pyo3(signature = (shard, /))]
    fn cumulative_sum(&self, py: Python<'_>, shard: &PyArray) -> PyResult<PyArray> {
        self.scan(py, shard, "sum")
    }

    /// This rank's part of the whole vector when that is sorted. It has the length of `shard`.
    #[pyo3(signature = (shard, /, *, descending = false))]
    fn sort(&self, py: Python<'_>, shard: &PyArray, descending: bool) -> PyResult<PyArray> {
        array(py, || if descending { self.0.sort_reverse(&shard.0) } else { self.0.sort(&shard.0) })
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
