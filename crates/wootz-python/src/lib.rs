//! Internal to wootz: `wootz._native`, the extension module under the Python package in `python/wootz`.
//!
//! It converts arguments, lets go of the interpreter, and calls wootz. The package gives it the Array API's signatures.
#![deny(unsafe_code)]

mod array;
mod call;
mod device;
mod distributed;
mod dtype;
mod elementwise;
mod explain;
mod index;
mod io;
mod kernel;
mod memory;
mod metal;
mod methods;
mod nn;
mod onnx;
mod operand;
mod ops;
mod optim;
mod transform;
mod tree;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Adds functions to a module.
macro_rules! add_functions {
    ($module:ident: $($function:ident),* $(,)?) => {
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)*
    };
}
use add_functions;

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| wootz_cli::run(arguments))
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::PyArray>()?;
    module.add_class::<dtype::PyDType>()?;
    module.add_class::<operand::Symbol>()?;
    add_functions!(module: run_command);
    [
        call::register,
        device::register,
        distributed::register,
        elementwise::register,
        io::register,
        kernel::register,
        memory::register,
        metal::register,
        nn::register,
        onnx::register,
        ops::register,
        optim::register,
        transform::register,
    ]
    .into_iter()
    .try_for_each(|register| register(module))?;
    // PyO3 lists everything there, but the package decides what is public.
    module.delattr("__all__")
}
