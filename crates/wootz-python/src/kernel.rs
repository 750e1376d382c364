//! Users' kernels in CUDA C++ and WGSL.

use pyo3::prelude::*;
use wootz::Device;
use wootz::kernel::{Arg, CudaKernel, Grid, WgslKernel};

use crate::array::PyArray;
use crate::call::call;
use crate::device::On;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Cuda>()?;
    module.add_class::<Wgsl>()
}

#[derive(FromPyObject)]
enum Argument {
    /// With whether it is read, and whether it is written.
    Array(Py<PyArray>, bool, bool),
    Value(Vec<u8>),
}

fn args(arguments: &[Argument]) -> Vec<Arg<'_>> {
    let all = arguments.iter().map(|argument| match argument {
        Argument::Array(array, _, false) => Arg::read(&array.get().0),
        Argument::Array(array, false, true) => Arg::write(&array.get().0),
        Argument::Array(array, true, true) => Arg::read_write(&array.get().0),
        Argument::Value(bytes) => Arg::values(bytes),
    });
    all.collect()
}

#[pyclass(name = "CudaKernel", module = "wootz._native", frozen)]
struct Cuda(CudaKernel, Device);

#[pymethods]
impl Cuda {
    #[new]
    fn new(py: Python<'_>, source: &str, entry: &str, device: On) -> PyResult<Self> {
        Ok(Self(call(py, || CudaKernel::compile(&device.0, source, entry))?, device.0))
    }

    #[allow(unsafe_code)]
    fn launch(
        &self,
        py: Python<'_>,
        arguments: Vec<Argument>,
        blocks: [usize; 3],
        threads: [usize; 3],
        shared_bytes: usize,
    ) -> PyResult<()> {
        let grid = Grid::new(blocks, threads).shared_bytes(shared_bytes);
        // SAFETY: the package's documentation passes the launch's terms on to the kernel's author.
        call(py, || unsafe { self.0.launch(&self.1.default_queue()?, grid, &args(&arguments)) })
    }
}

#[pyclass(name = "WgslKernel", module = "wootz._native", frozen)]
struct Wgsl(WgslKernel, Device);

#[pymethods]
impl Wgsl {
    #[new]
    fn new(py: Python<'_>, source: &str, entry: &str, device: On) -> PyResult<Self> {
        Ok(Self(call(py, || WgslKernel::compile(&device.0, source, entry))?, device.0))
    }

    fn launch(&self, py: Python<'_>, arguments: Vec<Argument>, workgroups: [usize; 3]) -> PyResult<()> {
        call(py, || self.0.launch(&self.1.default_queue()?, workgroups, &args(&arguments)))
    }
}
