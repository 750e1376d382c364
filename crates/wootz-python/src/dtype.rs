//! Element types, under NumPy's names.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyType};
use wootz::DType;

use crate::call::helper;

const NAMES: [(DType, &str); 15] = [
    (DType::Bool, "bool"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::C32, "complex32"),
    (DType::C64, "complex64"),
];

/// The type of an array's elements. `DType(x)` finds the one for a name or for a NumPy type.
#[pyclass(name = "DType", module = "wootz", frozen)]
pub struct PyDType(DType);

#[pymethods]
impl PyDType {
    #[new]
    #[pyo3(signature = (dtype, /))]
    fn new<'py>(py: Python<'py>, dtype: Type) -> PyResult<Bound<'py, Self>> {
        dtype.into_pyobject(py)
    }

    /// Its name in NumPy.
    #[getter]
    fn name(&self) -> &'static str {
        NAMES[position(self.0)].1
    }

    /// The bytes in an element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    fn __repr__(&self) -> String {
        format!("wootz.{}", self.name())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (&'static str,)) {
        (py.get_type::<Self>(), (self.name(),))
    }
}

fn position(dtype: DType) -> usize {
    NAMES.iter().position(|(known, _)| *known == dtype).expect("each type has a name")
}

/// An element type as an argument or a result. In Python there is one object for each.
#[derive(Clone, Copy)]
pub struct Type(pub DType);

impl<'py> IntoPyObject<'py> for Type {
    type Target = PyDType;
    type Output = Bound<'py, PyDType>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        static ALL: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
        let all = ALL
            .get_or_try_init(py, || NAMES.iter().map(|&(dtype, _)| Py::new(py, PyDType(dtype))).collect())?;
        Ok(all[position(self.0)].bind(py).clone())
    }
}

impl FromPyObject<'_, '_> for Type {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(ours) = object.cast::<PyDType>() {
            return Ok(Self(ours.get().0));
        }
        let name: String = if object.is_instance_of::<PyString>() || object.is_none() {
            object.str()?.extract()?
        } else {
            helper(object.py(), "numpy", "dtype")?.call1((object,))?.getattr("name")?.extract()?
        };
        NAMES.iter().find(|(_, known)| *known == name).map(|&(dtype, _)| Self(dtype)).ok_or_else(|| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            PyTypeError::new_err(format!("wootz has no element type {name:?}; it has {names}"))
        })
    }
}
