//! Kernels from a user's own source.

use std::ffi::c_void;
use std::sync::Arc;

use smallvec::SmallVec;
use wootz_backend::Region;
use wootz_queue::{Fault, Stream, concrete_mut};

use super::compiler::Unit;
use super::function::Function;
use super::memory::address;
use super::{CudaStream, Gpu, Grid};

/// A compiled kernel.
pub struct UserKernel {
    function: Arc<Function>,
    parameter_sizes: Option<Vec<usize>>,
}

/// What a kernel's parameter gets.
pub enum UserArgument<'a> {
    /// The address of device memory.
    Pointer(Region<'a>),
    /// A value's bytes.
    Bytes(&'a [u8]),
}

impl UserKernel {
    pub(crate) fn compile(gpu: &'static Gpu, source: &str, entry: &str) -> Result<Self, Fault> {
        let function = Function::get(gpu, &Unit::users(source, entry))?;
        let _current = gpu.enter()?;
        Ok(Self { parameter_sizes: function.parameter_sizes(usize::MAX)?, function })
    }

    /// Why the kernel cannot be launched in this shape with arguments of these sizes, if it cannot.
    pub fn misfit(
        &self,
        [blocks, threads]: [[usize; 3]; 2],
        shared_bytes: usize,
        sizes: impl Iterator<Item = usize> + Clone,
    ) -> Option<String> {
        self.function.misfit(
            &Grid::new(blocks, threads).shared(shared_bytes),
            self.parameter_sizes.as_deref(),
            sizes,
        )
    }

    /// Appends a launch to the stream's open batch.
    ///
    /// # Safety
    /// The launch passed [`Self::misfit`], the arguments suit the kernel's parameters, and the kernel touches
    /// only their regions, in the ways that were declared to the queue.
    pub unsafe fn encode(
        &self,
        stream: &mut dyn Stream,
        [blocks, threads]: [[usize; 3]; 2],
        shared_bytes: usize,
        arguments: &[UserArgument<'_>],
    ) -> Result<(), Fault> {
        let stream = concrete_mut::<CudaStream>(stream);
        let _current = stream.gpu.enter()?;
        let addresses: SmallVec<[u64; 16]> = (arguments.iter())
            .map(|argument| if let UserArgument::Pointer(region) = argument { address(region) } else { 0 })
            .collect();
        let mut pointers: SmallVec<[*mut c_void; 16]> = (arguments.iter().zip(&addresses))
            .map(|(argument, address)| match argument {
                UserArgument::Pointer(_) => std::ptr::from_ref(address).cast_mut().cast(),
                UserArgument::Bytes(bytes) => bytes.as_ptr().cast_mut().cast(),
            })
            .collect();
        // SAFETY: the context is current, and the caller promises the rest.
        unsafe {
            self.function.launch(
                stream.raw(),
                &Grid::new(blocks, threads).shared(shared_bytes),
                &mut pointers,
            )
        }
    }
}
