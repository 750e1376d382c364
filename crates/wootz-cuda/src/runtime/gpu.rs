//! An open card: its context, its properties, and what the driver's errors mean.

use std::ffi::CStr;
use std::sync::{LazyLock, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use wootz_queue::{Fault, FaultKind};

use super::autotune::Choices;
use super::compiler::{Compiler, Target};
use super::function::Functions;
use super::graph::Graphs;
use super::library::load_library;
use super::status::StatusWords;
use super::stream::Events;

/// What a planner may know about a card.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Card {
    /// The compute capability, with `minor`.
    pub major: usize,
    pub minor: usize,
    pub multiprocessors: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
    pub l2_bytes: usize,
}

/// A driver object that any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub T);

// SAFETY: the driver's API is thread-safe, and its handles are opaque: Rust never reads through them.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<*mut T> {}

/// One card's primary context, which other CUDA users in the process share.
pub(crate) struct Gpu {
    context: Handle<sys::CUcontext>,
    pub name: String,
    pub card: Card,
    pub memory_bytes: usize,
    /// As the driver gives it: 12040 for 12.4.
    pub driver_version: i32,
    pub(super) compiler: &'static Compiler,
    pub(super) target: Target,
    pub(super) functions: Functions,
    pub(super) choices: Choices,
    pub(super) graphs: Graphs,
    pub(super) events: Events,
    pub(super) status_words: StatusWords,
    /// Set by the first fault that kills the context.
    lost: OnceLock<String>,
}

/// How many cards there are, or why CUDA does not work here.
pub fn device_count() -> Result<usize, String> {
    static COUNT: LazyLock<Result<usize, String>> = LazyLock::new(|| {
        load_library("cuda", "cuLaunchKernelEx")
            .or_else(|reason| load_library("nvcuda", "cuLaunchKernelEx").map_err(|_| reason))
            .map_err(|reason| format!("no NVIDIA driver for CUDA 12 or later: {reason}"))?;
        let mut count = 0;
        // SAFETY: the library is loaded, and `count` outlives the call.
        unsafe { translate(sys::cuInit(0)).and_then(|()| translate(sys::cuDeviceGetCount(&mut count))) }
            .map_err(|fault| format!("the NVIDIA driver did not start: {fault}"))?;
        Ok(count as usize)
    });
    COUNT.clone()
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self, Fault> {
        let unsupported = |reason| Fault::new(FaultKind::Unsupported, reason);
        device_count().map_err(unsupported)?;
        let compiler = Compiler::get().map_err(unsupported)?;
        let (mut device, mut driver_version, mut memory_bytes, mut name) = (0, 0, 0, [0u8; 256]);
        // SAFETY: the driver has started, each pointer outlives its call, and the name's last byte stays NUL.
        unsafe {
            translate(sys::cuDeviceGet(&mut device, ordinal as i32))?;
            translate(sys::cuDriverGetVersion(&mut driver_version))?;
            translate(sys::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            translate(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: `device` is valid and `value` outlives the call.
            translate(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) })
                .map(|()| value as usize)
        };
        let card = Card {
            major: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            minor: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            l2_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        };
        let target = compiler.target_for(&card, driver_version).map_err(unsupported)?;
        let mut context = std::ptr::null_mut();
        // SAFETY: `device` is valid and `context` outlives the call. The context is never released.
        translate(unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, device) })?;
        let gpu: &'static Self = Box::leak(Box::new(Self {
            context: Handle(context),
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            card,
            memory_bytes,
            driver_version,
            compiler,
            target,
            functions: Functions::default(),
            choices: Choices::default(),
            graphs: Graphs::default(),
            events: Events::default(),
            status_words: StatusWords::default(),
            lost: OnceLock::new(),
        }));
        gpu.status_words.grow(gpu)?;
        Ok(gpu)
    }

    /// Makes the context current on this thread. Every entry to the driver starts here.
    pub fn bind(&self) -> Result<(), Fault> {
        if let Some(cause) = self.lost.get() {
            return Err(Fault::new(FaultKind::Lost, format!("the device is lost, after {cause}")));
        }
        // SAFETY: the context lives as long as the process.
        self.check(unsafe { sys::cuCtxSetCurrent(self.context.0) })
    }

    /// Turns a driver call's result into ours, and remembers if it killed the context.
    #[inline]
    pub fn check(&self, result: CUresult) -> Result<(), Fault> {
        translate(result).inspect_err(|fault| {
            if fault.kind == FaultKind::Lost {
                self.lost.get_or_init(|| fault.message.clone());
            }
        })
    }
}

#[inline]
fn translate(result: CUresult) -> Result<(), Fault> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(result)) }
}

#[cold]
fn describe(result: CUresult) -> Fault {
    let kind = match result {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => FaultKind::OutOfMemory,
        // The driver's documentation says of each of these that the process must be started again.
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
        | CUresult::CUDA_ERROR_ASSERT
        | CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
        | CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUresult::CUDA_ERROR_INVALID_PC
        | CUresult::CUDA_ERROR_LAUNCH_FAILED
        | CUresult::CUDA_ERROR_ECC_UNCORRECTABLE
        | CUresult::CUDA_ERROR_DEINITIALIZED => FaultKind::Lost,
        _ => FaultKind::Launch,
    };
    let mut text = std::ptr::null();
    // SAFETY: the driver either leaves `text` null or points it at a static C string.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Fault::new(kind, format!("{} (CUDA error {})", text.to_string_lossy(), result as u32))
}
