//! A recipe with its kernels loaded, and running it on a stream.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys;
use smallvec::SmallVec;
use wootz_backend::task::MAX_OPERANDS;
use wootz_backend::{Args, Plan};
use wootz_queue::{Fault, FaultKind, Stream, concrete_mut};

use super::compiler::Unit;
use super::function::Function;
use super::memory::address;
use super::recipe::{Base, RecipeStep};
use super::{Builder, CudaStream, Gpu, Grid, Param, Ptr};

pub(crate) struct Loaded {
    gpu: &'static Gpu,
    steps: Vec<RecipeStep<Arc<Function>>>,
    pub(super) outputs: usize,
    pub(super) scratch_bytes: usize,
    pub(super) uses_status: bool,
}

impl Builder<'_> {
    /// Compiles and loads the kernels, and checks each launch against its kernel.
    pub fn load(self, gpu: &'static Gpu) -> Result<Loaded, Fault> {
        let _current = gpu.enter()?;
        let load = |step| match step {
            RecipeStep::Launch { kernel, grid, params } => {
                let kernel = Function::get(gpu, &Unit::ours(&kernel))?;
                let sizes = params.iter().map(Param::size);
                match kernel.misfit(&grid, kernel.parameter_sizes(params.len())?.as_deref(), sizes) {
                    Some(why) => {
                        Err(Fault::new(FaultKind::Launch, format!("kernel `{}`: {why}", kernel.name)))
                    }
                    None => Ok(RecipeStep::Launch { kernel, grid, params }),
                }
            }
            RecipeStep::Library(call) => Ok(RecipeStep::Library(call)),
        };
        let steps = self.steps.into_iter().map(load).collect::<Result<_, _>>()?;
        Ok(Loaded {
            gpu,
            steps,
            outputs: self.outputs,
            scratch_bytes: self.scratch_bytes,
            uses_status: self.uses_status,
        })
    }
}

impl Loaded {
    /// Enqueues a launch, whose data errors go to the word at `status`.
    pub(super) fn run_on(
        &self,
        stream: &mut CudaStream,
        args: &Args<'_>,
        status: u64,
        constant: &[bool],
    ) -> Result<(), Fault> {
        let operands: SmallVec<[u64; MAX_OPERANDS]> = args.operands.iter().map(address).collect();
        let scratch = args.scratch.as_ref().map_or(0, address);
        self.run(&mut Invocation {
            stream,
            operands: &operands,
            scratch,
            status,
            scalars: args.scalars,
            constant,
        })
    }

    /// Enqueues the steps. The addresses in `call` are of memory that suits the task and outlives the work.
    pub(super) fn run(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
        let _current = self.gpu.enter()?;
        self.steps.iter().try_for_each(|step| match step {
            RecipeStep::Launch { kernel, grid, params } => call.launch(kernel, grid, params),
            RecipeStep::Library(library) => library(call),
        })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // With no context current, a library that frees its descriptors might open the first card.
        let _current = self.gpu.enter();
        self.steps.clear();
    }
}

impl Plan for Loaded {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        let stream = concrete_mut::<CudaStream>(stream);
        let status = if self.uses_status { stream.status_address(args.slot)? } else { 0 };
        self.run_on(stream, args, status, &[])
    }
}

/// One run of a plan: its stream, and what its symbolic addresses stand for.
pub(crate) struct Invocation<'a> {
    pub(super) stream: &'a mut CudaStream,
    pub(super) operands: &'a [u64],
    pub(super) scratch: u64,
    pub(super) status: u64,
    pub(super) scalars: &'a [u64],
    /// [`Param::IsConstant`] for each operand, or for none.
    pub(super) constant: &'a [bool],
}

impl Invocation<'_> {
    pub fn address(&self, ptr: Ptr) -> u64 {
        let base = match ptr.base {
            Base::Operand(index) => self.operands[index],
            Base::Scratch => self.scratch,
            Base::Status => self.status,
        };
        base + ptr.offset as u64
    }

    pub fn scalars(&self) -> &[u64] {
        self.scalars
    }

    pub fn stream(&self) -> sys::CUstream {
        self.stream.raw()
    }

    /// Appends the value of `param`. CUDA's hosts are little-endian.
    fn append(&self, param: &Param, bytes: &mut SmallVec<[u8; 1024]>) -> Result<(), Fault> {
        let end = bytes.len() + param.size();
        match param {
            Param::Pointer(ptr) => bytes.extend_from_slice(&self.address(*ptr).to_le_bytes()),
            Param::Bytes(own) => bytes.extend_from_slice(own),
            Param::Scalars(count) => bytes.extend_from_slice(bytemuck::cast_slice(&self.scalars[..*count])),
            Param::Scalar { index, .. } => bytes.extend_from_slice(&self.scalars[*index].to_le_bytes()),
            Param::NarrowedScalar(index) => {
                bytes.extend_from_slice(&(f64::from_bits(self.scalars[*index]) as f32).to_le_bytes());
            }
            Param::IsConstant(ptr) => {
                let is_constant =
                    matches!(ptr.base, Base::Operand(index) if self.constant.get(index) == Some(&true));
                bytes.push(is_constant.into());
            }
            Param::TensorMap(map) => {
                let words = map.encode(self.stream.gpu, self.address(map.start))?;
                bytes.extend_from_slice(bytemuck::cast_slice(&words));
            }
            Param::Struct(fields) => fields.iter().try_for_each(|field| self.append(field, bytes))?,
        }
        bytes.resize(end, 0);
        Ok(())
    }

    fn launch(&self, kernel: &Function, grid: &Grid, params: &[Param]) -> Result<(), Fault> {
        let (mut bytes, mut starts) = (SmallVec::new(), SmallVec::<[usize; 16]>::new());
        for param in params {
            starts.push(bytes.len());
            self.append(param, &mut bytes)?;
        }
        let mut arguments: SmallVec<[*mut c_void; 16]> =
            starts.iter().map(|&start| bytes[start..].as_ptr().cast_mut().cast()).collect();
        // SAFETY: `run` made the context current, `load` checked the grid and the arguments' sizes, and the
        // planner keeps its kernel within the task's operands and scratch, which the batch keeps alive.
        unsafe { kernel.launch(self.stream(), grid, &mut arguments) }
    }
}
