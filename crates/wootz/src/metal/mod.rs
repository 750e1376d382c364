//! Compute kernels that Apple's compiler built, run from their `.metallib` on the CPU and on NVIDIA GPUs.
//!
//! ```no_run
//! use wootz::metal::Library;
//! use wootz::{Array, DType};
//!
//! # fn main() -> wootz::Result<()> {
//! let cpu = wootz::cpu();
//! let x = Array::full(&cpu, DType::F32, &[8, 1000], 1.0)?;
//! let y = Array::zeros(&cpu, DType::F32, &[8, 1000])?;
//!
//! let softmax = Library::open("mlx.metallib")?.kernel("block_softmax_float32")?;
//! (softmax.launch([8 * 256, 1, 1], [256, 1, 1]))
//!     .buffer("in", &x)
//!     .buffer("out", &y)
//!     .value(2, &1000i32)
//!     .run(&cpu.default_queue()?)?;
//! assert_eq!(y.to_vec::<f32>()?[0], 0.001);
//! # Ok(()) }
//! ```
//!
//! | Device | How | Launch |
//! |---|---|---|
//! | CPU | An interpreter that checks every access and barrier | [`Launch::run`] |
//! | CUDA | Translated to CUDA C++, and compiled with NVRTC | [`Launch::run_unchecked`], which is `unsafe` |
//! | wgpu | Declined | |
//!
//! Buffers, threadgroup memory, barriers, simd and quad operations, atomics, function constants and
//! `simdgroup_matrix` work. Textures, tensor operations and unknown intrinsics are declined by name, before
//! anything runs. Results have been checked against NumPy, and never against a Mac.

mod constant;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod launch;

use std::fmt::{self, Debug, Display};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use wootz_air::{ArgumentKind, Program};

pub use self::constant::ConstantValue;
pub use self::launch::Launch;
use crate::{Error, ErrorKind, Result};

/// A Metal library to take kernels from. To inspect or edit one, use the `wootz-metallib` crate, whose
/// `Library` converts into this.
pub struct Library(wootz_metallib::Library);

impl Library {
    /// Reads a `.metallib` file.
    ///
    /// # Errors
    /// [`Io`](ErrorKind::Io) or [`BadFile`](ErrorKind::BadFile).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        wootz_metallib::Library::open(path).map(Self).map_err(|error| library_error(path.display(), &error))
    }

    /// Reads a library from memory.
    ///
    /// # Errors
    /// [`BadFile`](ErrorKind::BadFile).
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        wootz_metallib::Library::from_bytes(bytes.into())
            .map(Self)
            .map_err(|error| library_error("the library", &error))
    }

    /// The names of its kernels, in file order.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let kernels =
            self.0.functions.iter().filter(|f| f.function_type == wootz_metallib::FunctionType::KERNEL);
        kernels.map(|function| function.name.as_str())
    }

    /// The kernel with this name. It does not keep the library in memory.
    ///
    /// # Errors
    /// There is no such function, or one of [`Kernel::from_module`]'s.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let function =
            self.0.function(name).ok_or_else(|| invalid(name, "the library has no such function"))?;
        Kernel::from_module(function.module.bytes(), name)
    }
}

impl From<wootz_metallib::Library> for Library {
    fn from(library: wootz_metallib::Library) -> Self {
        Self(library)
    }
}

impl Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library({} functions)", self.0.functions.len())
    }
}

/// A kernel, with the function constants that have been set on it. It belongs to no device.
///
/// Keep it between launches: it holds the translated code, which its clones share.
#[derive(Clone)]
pub struct Kernel {
    name: Arc<str>,
    source: Arc<wootz_air::Kernel>,
    /// One for each of the source's constants.
    constants: Vec<Option<Vec<u8>>>,
    translations: Arc<Translations>,
}

/// What is made from a kernel and one choice of its constants.
#[derive(Default)]
struct Translations {
    program: OnceLock<Result<Arc<Program>>>,
    #[cfg(feature = "cuda")]
    cuda: cuda::Compiled,
}

/// A buffer argument of a [`Kernel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferArgument<'a> {
    /// Its name in the source.
    pub name: &'a str,
    /// The `n` of its `[[buffer(n)]]`.
    pub index: u32,
    /// Whether it is neither `constant` nor `const`.
    pub is_writable: bool,
}

impl Kernel {
    /// The kernel `name` of an AIR module: an `.air` file, or what `wootz lib extract` writes.
    ///
    /// # Errors
    /// [`BadFile`](ErrorKind::BadFile) if the module is damaged, [`InvalidArgument`](ErrorKind::InvalidArgument) if
    /// it has no such entry point, and [`Unsupported`](ErrorKind::Unsupported) if that is not a kernel. Whether
    /// the kernel's code can run is for [`Launch::check`] to say.
    pub fn from_module(bitcode: &[u8], name: &str) -> Result<Self> {
        let source = wootz_air::Kernel::parse(bitcode, name).map_err(|error| air_error(name, &error))?;
        let constants = vec![None; source.constants.len()];
        Ok(Self { name: name.into(), source: source.into(), constants, translations: Arc::default() })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its buffer arguments, in the order of its parameters.
    pub fn buffers(&self) -> impl Iterator<Item = BufferArgument<'_>> {
        let buffers =
            self.source.arguments.iter().filter(|argument| argument.kind != ArgumentKind::Threadgroup);
        buffers.map(|argument| BufferArgument {
            name: &argument.name,
            index: argument.index,
            is_writable: argument.kind == ArgumentKind::Output,
        })
    }

    /// Sets a function constant, converting the value to the constant's type.
    ///
    /// # Errors
    /// The kernel has no such constant, or its type cannot hold the value.
    pub fn constant<'a>(
        mut self,
        slot: impl Into<Slot<'a>>,
        value: impl Into<ConstantValue>,
    ) -> Result<Self> {
        let (slot, all) = (slot.into(), &self.source.constants);
        let index =
            slot.find("function constant", all.iter().map(|constant| (constant.index, &*constant.name)));
        let (index, value) = (index.map_err(|why| invalid(&self.name, why))?, value.into());
        // Files that were compiled apart each declare a constant that they share.
        for (constant, bytes) in
            all.iter().zip(&mut self.constants).filter(|(constant, _)| constant.index == index)
        {
            *bytes = Some(value.encode(constant).map_err(|error| within(&self.name, &error))?);
        }
        Ok(Self { translations: Arc::default(), ..self })
    }

    /// Starts describing a launch. Both sizes are in threads, as (x, y, z). As with Metal's `dispatchThreads`,
    /// the threadgroups at the far edges of the grid are cut to fit it.
    pub fn launch<'a>(&'a self, grid: [usize; 3], group: [usize; 3]) -> Launch<'a> {
        Launch::new(self, grid, group)
    }

    fn program(&self) -> Result<Arc<Program>> {
        let lower = || {
            self.source.lower(&self.constants).map(Arc::new).map_err(|error| air_error(&self.name, &error))
        };
        self.translations.program.get_or_init(lower).clone()
    }
}

impl Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.name)
    }
}

/// Picks an argument or a function constant. Made from its index (a `u32`) or its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The `n` of `[[buffer(n)]]`, `[[threadgroup(n)]]` or `[[function_constant(n)]]`.
    Index(u32),
    /// The name in the source.
    Name(&'a str),
}

impl From<u32> for Slot<'_> {
    fn from(index: u32) -> Self {
        Self::Index(index)
    }
}

impl<'a> From<&'a str> for Slot<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "{index}"),
            Self::Name(name) => write!(f, "`{name}`"),
        }
    }
}

impl Slot<'_> {
    /// The index that this stands for, among the (index, name) pairs of one table.
    fn find<'k>(
        self,
        table: &str,
        entries: impl Iterator<Item = (u32, &'k str)> + Clone,
    ) -> Result<u32, String> {
        let found =
            entries.clone().find(|&(index, name)| self == Self::Index(index) || self == Slot::Name(name));
        found.map(|(index, _)| index).ok_or_else(|| {
            let known: Vec<_> = entries.map(|(index, name)| format!("{index} `{name}`")).collect();
            format!(
                "there is no {table} {self}; it has {}",
                if known.is_empty() { "none".into() } else { known.join(", ") }
            )
        })
    }
}

fn invalid(kernel: &str, reason: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{kernel}: {reason}"))
}

fn within(kernel: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("{kernel}: {error}"))
}

fn air_error(kernel: &str, error: &wootz_air::Error) -> Error {
    let kind = match error.kind {
        wootz_air::ErrorKind::Malformed => ErrorKind::BadFile,
        wootz_air::ErrorKind::Unsupported => ErrorKind::Unsupported,
        wootz_air::ErrorKind::Invalid => ErrorKind::InvalidArgument,
    };
    Error::new(kind, format!("{kernel}: {error}"))
}

fn library_error(subject: impl Display, error: &wootz_metallib::Error) -> Error {
    let kind = if error.kind() == wootz_metallib::ErrorKind::Io { ErrorKind::Io } else { ErrorKind::BadFile };
    Error::new(kind, format!("{subject}: {error}"))
}
