//! The array's methods that are too hot to be written in Python. `wootz/_methods.py` adds the rest.
// PyO3's own code is taken for ours when its methods come from a macro.
#![allow(unsafe_op_in_unsafe_fn)]

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use wootz::{Array, Result};
use wootz_core::ir::Layout;
use wootz_core::raw;

use crate::array::{PyArray, array};
use crate::call::{call, exception, helper};
use crate::device::{On, PyDevice};
use crate::dtype::Type;
use crate::elementwise::{apart_from, run_binary, unary};
use crate::index::Selection;
use crate::operand::Operand;
use crate::ops::product;

type Object<'py> = Bound<'py, PyAny>;

impl PyArray {
    /// What `work` gives for the other side of an operator, if that is an operand.
    fn with<'py>(
        &self,
        other: &Object<'py>,
        work: impl FnOnce(&Operand, &Operand) -> Result<Array> + Send,
    ) -> PyResult<Object<'py>> {
        let py = other.py();
        let Some(other) = Operand::of(other, Some(self.0.device()))? else {
            return Ok(py.NotImplemented().into_bound(py));
        };
        Ok(Bound::new(py, array(py, || work(&Operand::Array(self.0.clone()), &other))?)?.into_any())
    }

    fn left<'py>(&self, name: &str, other: &Object<'py>) -> PyResult<Object<'py>> {
        self.with(other, |own, other| run_binary(name, None, own, other))
    }

    fn right<'py>(&self, name: &str, other: &Object<'py>) -> PyResult<Object<'py>> {
        self.with(other, |own, other| run_binary(name, None, other, own))
    }

    fn update(&self, name: &str, other: &Object<'_>) -> PyResult<()> {
        let operand = Operand::expect(other, Some(self.0.device()))?;
        call(other.py(), || {
            let (own, operand) = (Operand::Array(self.0.clone()), apart_from(&self.0, operand)?);
            run_binary(name, Some(&self.0), &own, &operand).map(drop)
        })
    }
}

/// The class's methods, with an operator's three for each elementwise function.
macro_rules! methods {
    ($(($name:literal, $left:ident, $right:ident, $update:ident))* compare $(($test:literal, $compare:ident))* { $($rest:tt)* }) => {
        #[pymethods]
        impl PyArray {
            $(
                fn $left<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.left($name, other)
                }

                fn $right<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.right($name, other)
                }

                fn $update(&self, other: &Object<'_>) -> PyResult<()> {
                    self.update($name, other)
                }
            )*
            $(
                fn $compare<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.left($test, other)
                }
            )*
            $($rest)*
        }
    };
}

methods! {
    ("add", __add__, __radd__, __iadd__)
    ("subtract", __sub__, __rsub__, __isub__)
    ("multiply", __mul__, __rmul__, __imul__)
    ("divide", __truediv__, __rtruediv__, __itruediv__)
    ("floor_divide", __floordiv__, __rfloordiv__, __ifloordiv__)
    ("remainder", __mod__, __rmod__, __imod__)
    ("bitwise_and", __and__, __rand__, __iand__)
    ("bitwise_or", __or__, __ror__, __ior__)
    ("bitwise_xor", __xor__, __rxor__, __ixor__)
    ("bitwise_left_shift", __lshift__, __rlshift__, __ilshift__)
    ("bitwise_right_shift", __rshift__, __rrshift__, __irshift__)
    compare
    ("equal", __eq__) ("not_equal", __ne__)
    ("less", __lt__) ("less_equal", __le__) ("greater", __gt__) ("greater_equal", __ge__)
    {
        /// The extent of each axis.
        #[getter]
        fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
            PyTuple::new(py, self.0.shape())
        }

        /// The number of axes.
        #[getter]
        fn ndim(&self) -> usize {
            self.0.rank()
        }

        /// The number of elements.
        #[getter]
        fn size(&self) -> usize {
            self.0.len()
        }

        /// The type of its elements.
        #[getter]
        fn dtype(&self) -> Type {
            Type(self.0.dtype())
        }

        /// The device that holds it.
        #[getter]
        fn device(&self) -> PyDevice {
            PyDevice(self.0.device().clone())
        }

        /// A view with the last two axes exchanged.
        #[getter(mT)]
        fn matrix_transpose(&self) -> PyResult<Self> {
            self.0.transpose().map(Self).map_err(exception)
        }

        /// A copy in new, packed memory.
        fn copy(&self, py: Python<'_>) -> PyResult<Self> {
            array(py, || raw::run_cached("copy", None, &[&self.0], || Ok(&self.0)))
        }

        /// Itself if it is on `device`, and otherwise a copy there.
        #[pyo3(signature = (device, /, *, stream = None))]
        fn to_device<'py>(this: Bound<'py, Self>, device: On, stream: Option<Object<'py>>) -> PyResult<Bound<'py, Self>> {
            if stream.is_some() {
                return Err(PyTypeError::new_err("wootz orders the copy itself, so `stream` must be None"));
            }
            let (py, own) = (this.py(), &this.get().0);
            if *own.device() == device.0 { Ok(this) } else { Bound::new(py, array(py, || own.to_device(&device.0))?) }
        }

        /// Waits for its elements, and gives their bytes in row-major order.
        fn tobytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
            Ok(PyBytes::new(py, &call(py, || self.0.to_bytes())?))
        }

        /// Waits for the work that reads or writes it, and raises if that has left it with no valid result.
        fn wait(&self, py: Python<'_>) -> PyResult<()> {
            call(py, || {
                self.0.device().wait_for(&[&self.0])?;
                let nothing = raw::view(&self.0, Layout::vector(0));
                nothing.to_bytes().map(drop)
            })
        }

        fn __pow__<'py>(&self, other: &Object<'py>, modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
            if modulus.is_some() {
                return Err(PyTypeError::new_err("a power of an array takes no modulus"));
            }
            self.left("pow", other)
        }

        fn __rpow__<'py>(&self, other: &Object<'py>, _modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
            self.right("pow", other)
        }

        fn __ipow__(&self, other: &Object<'_>, _modulus: Option<&Object<'_>>) -> PyResult<()> {
            self.update("pow", other)
        }

        fn __matmul__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
            self.with(other, |own, other| product(own, other, false))
        }

        fn __rmatmul__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
            self.with(other, |own, other| product(other, own, false))
        }

        fn __imatmul__(&self, py: Python<'_>, other: Operand) -> PyResult<()> {
            call(py, || self.0.assign(product(&Operand::Array(self.0.clone()), &other, false)?))
        }

        fn __neg__(&self, py: Python<'_>) -> PyResult<Self> {
            unary(py, "negative", self)
        }

        fn __pos__(&self, py: Python<'_>) -> PyResult<Self> {
            self.copy(py)
        }

        fn __abs__(&self, py: Python<'_>) -> PyResult<Self> {
            unary(py, "abs", self)
        }

        fn __invert__(&self, py: Python<'_>) -> PyResult<Self> {
            unary(py, "bitwise_invert", self)
        }

        fn __len__(&self) -> PyResult<usize> {
            self.0.shape().first().copied().ok_or_else(|| PyTypeError::new_err("an array with no axes has no length"))
        }

        fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Object<'py>) -> PyResult<Object<'py>> {
            let py = this.py();
            match Selection::of(&this.get().0, key)? {
                Some(selection) => Ok(Bound::new(py, array(py, || selection.read())?)?.into_any()),
                None => helper(py, "wootz._indexing", "read")?.call1((this, key)),
            }
        }

        fn __setitem__(this: &Bound<'_, Self>, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
            let (py, own) = (this.py(), &this.get().0);
            match Selection::of(own, key)?.zip(Operand::of(value, Some(own.device()))?) {
                Some((selection, value)) => call(py, || selection.write(value)),
                None => helper(py, "wootz._indexing", "write")?.call1((this, key, value)).map(drop),
            }
        }

        fn __str__(&self, py: Python<'_>) -> PyResult<String> {
            call(py, || Ok(self.0.to_string().replace("true", "True").replace("false", "False")))
        }
    }
}
