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
//! | CPU | An interpreter that checks every access and barrier, and finds data races | [`Launch::run`] |
//! | CUDA | Translated to CUDA C++, and compiled with NVRTC | [`Launch::run_unchecked`], which is `unsafe` |
//! | wgpu | Declined | |
//!
//! Buffers, argument buffers, threadgroup memory, barriers, simd and quad operations, atomics, function constants,
//! recursion and `simdgroup_matrix` work. Textures, tensor operations and unknown intrinsics are declined by name, before
//! anything runs. Results have been checked against NumPy and PyTorch, and never against a Mac.

mod binding;
mod constant;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod element;
mod error;
mod kernel;
mod launch;
mod slot;

use std::fmt::{self, Debug};
use std::path::Path;

pub use self::constant::ConstantValue;
use self::error::{invalid, library_error};
pub use self::kernel::{BufferArgument, Kernel};
pub use self::launch::Launch;
pub use self::slot::Slot;
use crate::Result;

/// A Metal library to take kernels from. To inspect or edit one, use the `wootz-metallib` crate, whose
/// `Library` converts into this.
pub struct Library(wootz_metallib::Library);

impl Library {
    /// Reads a `.metallib` file, an `.air` module, or a Mach-O file with one library in it.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) or [`BadFile`](crate::ErrorKind::BadFile).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        wootz_metallib::Library::open(path).map(Self).map_err(|error| library_error(path.display(), &error))
    }

    /// Reads one of several libraries in a Mach-O file, such as `metal_basic` in `libtorch_cpu.dylib`.
    ///
    /// # Errors
    /// Those of [`open`](Self::open). If the file has no such section, the error lists those that it has.
    pub fn open_section(path: impl AsRef<Path>, section: &str) -> Result<Self> {
        let library = wootz_metallib::Library::open_section(&path, section);
        library.map(Self).map_err(|error| library_error(path.as_ref().display(), &error))
    }

    /// Reads a library from memory.
    ///
    /// # Errors
    /// [`BadFile`](crate::ErrorKind::BadFile).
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
