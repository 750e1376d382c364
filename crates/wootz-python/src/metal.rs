//! Metal libraries, and their kernels.

use std::collections::HashSet;
use std::path::PathBuf;

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use wootz::metal::{ConstantValue, Kernel, Launch, Slot};
use wootz::{DType, Error, ErrorKind, bf16, f16};
use wootz_metallib::reflection::{Argument, Member};
use wootz_metallib::{Function, Library};

use crate::array::PyArray;
use crate::call::{call, helper};
use crate::device::On;
use crate::dtype::Type;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyLibrary>()?;
    module.add_class::<PyKernel>()
}

/// As [`call`], for the container's functions.
fn tool<T: Send>(py: Python<'_>, work: impl FnOnce() -> wootz_metallib::Result<T> + Send) -> PyResult<T> {
    call(py, || {
        work().map_err(|error| {
            let is_io = error.kind() == wootz_metallib::ErrorKind::Io;
            Error::new(if is_io { ErrorKind::Io } else { ErrorKind::BadFile }, error.to_string())
        })
    })
}

#[pyclass(name = "MetalLibrary", module = "wootz._native")]
struct PyLibrary(Library);

impl PyLibrary {
    fn function(&self, name: &str) -> PyResult<&Function> {
        self.0
            .function(name)
            .ok_or_else(|| PyKeyError::new_err(format!("the library has no function {name:?}")))
    }
}

#[pymethods]
impl PyLibrary {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, section: Option<&str>) -> PyResult<Self> {
        tool(py, || {
            section.map_or_else(|| Library::open(&path), |section| Library::open_section(&path, section))
        })
        .map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        tool(py, || Library::from_bytes(data.to_vec())).map(Self)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &tool(py, || self.0.to_bytes())?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        tool(py, || self.0.save(path))
    }

    /// Each function's name and type.
    fn functions(&self) -> Vec<(&str, String)> {
        self.0
            .functions
            .iter()
            .map(|function| (&*function.name, function.function_type.to_string()))
            .collect()
    }

    fn module(&self, name: &str) -> PyResult<&[u8]> {
        Ok(self.function(name)?.module.bytes())
    }

    fn signature<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let function = self.function(name)?;
        let derived =
            || Ok(function.derive_reflection()?.signatures()?.into_iter().find(|own| own.name == name));
        let found = tool(py, || function.signature()?.map_or_else(derived, |stored| Ok(Some(stored))))?;
        let Some(signature) = found else { return Ok(None) };
        let arguments =
            signature.arguments.iter().map(|each| argument(py, each)).collect::<PyResult<Vec<_>>>()?;
        let constant = helper(py, "wootz.metal", "Constant")?;
        let constants = (signature.constants.iter())
            .map(|each| constant.call1((&each.name, &each.type_name, each.index, each.required)))
            .collect::<PyResult<Vec<_>>>()?;
        let (kind, limit) = (signature.function_type.to_string(), signature.max_threads_per_threadgroup);
        helper(py, "wootz.metal", "Signature")?.call1((name, kind, arguments, constants, limit)).map(Some)
    }

    fn verify(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(tool(py, || self.0.verify())?.iter().map(ToString::to_string).collect())
    }

    fn retain(&mut self, names: HashSet<String>) {
        self.0.functions.retain(|function| names.contains(&function.name));
    }

    fn add_from(&mut self, py: Python<'_>, other: &Self, names: HashSet<String>) -> PyResult<()> {
        tool(py, || self.0.add_from(&other.0, |function| names.contains(&function.name)))
    }

    fn strip(&mut self, py: Python<'_>, sources: bool, debug_info: bool, reflection: bool) -> PyResult<()> {
        tool(py, || {
            sources.then(|| self.0.strip_sources()).transpose()?;
            debug_info.then(|| self.0.strip_debug_info()).transpose()?;
            reflection.then(|| self.0.strip_reflection());
            Ok(())
        })
    }

    fn derive_reflection(&mut self, py: Python<'_>) -> PyResult<()> {
        tool(py, || self.0.derive_reflection())
    }

    /// `constants` are slots with their values as text.
    fn kernel(&self, py: Python<'_>, name: &str, constants: Vec<(Key, String)>) -> PyResult<PyKernel> {
        let module = self.module(name)?;
        let set = |kernel: Kernel, (key, value): &(Key, String)| {
            kernel.constant(key.slot(), value.parse::<ConstantValue>()?)
        };
        call(py, || constants.iter().try_fold(Kernel::from_module(module, name)?, set)).map(PyKernel)
    }
}

fn argument<'py>(py: Python<'py>, argument: &Argument) -> PyResult<Bound<'py, PyAny>> {
    let Argument { name, type_name, attribute, index, size, alignment, is_used, .. } = argument;
    let (kind, access) =
        (format!("{:?}", argument.kind), argument.access.map(|access| format!("{access:?}")));
    let fields = (
        name,
        type_name,
        kind,
        attribute,
        index,
        access,
        size,
        alignment,
        is_used,
        members(py, &argument.members)?,
    );
    helper(py, "wootz.metal", "Argument")?.call1(fields)
}

fn members<'py>(py: Python<'py>, all: &[Member]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let member = |member: &Member| {
        let Member { name, type_name, offset, size, array_length, .. } = member;
        helper(py, "wootz.metal", "Member")?.call1((
            name,
            type_name,
            offset,
            size,
            array_length,
            members(py, &member.members)?,
        ))
    };
    all.iter().map(member).collect()
}

#[derive(FromPyObject)]
enum Key {
    Index(u32),
    Name(String),
}

impl Key {
    fn slot(&self) -> Slot<'_> {
        match self {
            Self::Index(index) => Slot::Index(*index),
            Self::Name(name) => Slot::Name(name),
        }
    }
}

#[derive(FromPyObject)]
enum Binding {
    /// With whether the kernel may write it.
    Array(Py<PyArray>, bool),
    Values(Vec<u8>, Type),
    Threadgroup(usize),
}

impl Binding {
    fn bind<'a>(&'a self, launch: Launch<'a>, slot: Slot<'a>) -> Launch<'a> {
        macro_rules! typed {
            ($bytes:ident, $given:ident: $($dtype:ident => $rust:ty),*) => {
                match $given {
                    $(DType::$dtype => launch.values::<$rust>(slot, &bytemuck::pod_collect_to_vec($bytes)),)*
                    _ => launch.values(slot, $bytes),
                }
            };
        }
        match self {
            Self::Array(array, true) => launch.buffer(slot, &array.get().0),
            Self::Array(array, false) => launch.read_only(slot, &array.get().0),
            Self::Threadgroup(bytes) => launch.threadgroup_memory(slot, *bytes),
            Self::Values(bytes, Type(dtype)) => typed!(bytes, dtype:
                I8 => i8, I16 => i16, I32 => i32, I64 => i64, U16 => u16, U32 => u32, U64 => u64,
                F16 => f16, BF16 => bf16, F32 => f32, F64 => f64
            ),
        }
    }
}

#[pyclass(name = "MetalKernel", module = "wootz._native", frozen)]
struct PyKernel(Kernel);

#[pymethods]
impl PyKernel {
    /// The type of the scalars of a buffer argument, if they have one.
    fn dtype(&self, py: Python<'_>, slot: Key) -> PyResult<Option<Type>> {
        call(py, || Ok(self.0.buffer(slot.slot())?.dtype.map(Type)))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.check())
    }

    /// `sizes` are those of the grid and of a threadgroup.
    #[allow(unsafe_code)]
    fn run(
        &self,
        py: Python<'_>,
        sizes: [[usize; 3]; 2],
        bindings: Vec<(Key, Binding)>,
        step_limit: Option<u64>,
        allow_races: bool,
        device: On,
    ) -> PyResult<()> {
        call(py, || {
            let launch = step_limit.into_iter().fold(self.0.launch(sizes[0], sizes[1]), Launch::step_limit);
            let launch =
                bindings.iter().fold(launch, |launch, (key, binding)| binding.bind(launch, key.slot()));
            let launch = if allow_races { launch.allow_races() } else { launch };
            // SAFETY: the CPU checks the kernel, and CUDA is used only if the user names it and so takes its terms.
            unsafe { launch.run_unchecked(&device.0.default_queue()?) }
        })
    }
}
