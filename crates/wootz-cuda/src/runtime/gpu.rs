//! An open card: its context, and what its streams share.

use std::ffi::CStr;
use std::sync::{OnceLock, Weak};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use wootz_queue::{Fault, FaultKind, Scheduler};

use super::Card;
use super::autotune::Choices;
use super::compiler::{Compiler, Target, Unit};
use super::driver::{self, Current, translate};
use super::function::Functions;
use super::graph::Graphs;
use super::status::StatusWords;
use super::stream::Events;

/// The largest cluster that is portable among whole cards.
const LARGEST_CLUSTER: usize = 8;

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
    /// The owner of the device's memory pool, which timing runs borrow from.
    pub scheduler: OnceLock<Weak<Scheduler>>,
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

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self, Fault> {
        let unsupported = |reason| Fault::new(FaultKind::Unsupported, reason);
        let driver_version = driver::installed().map_err(unsupported)?.version;
        let compiler = Compiler::get().map_err(unsupported)?;
        let device = driver::device(ordinal)?;
        let attribute = |attribute| driver::attribute(device, attribute);
        let mut card = Card {
            major: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            minor: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            l2_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            largest_cluster: 1,
        };
        let target = compiler.target_for(&card).map_err(unsupported)?;
        let (mut context, mut memory_bytes, mut name) = (std::ptr::null_mut(), 0, [0u8; 256]);
        // SAFETY: `device` is valid, each pointer outlives its call, and the name's last byte stays NUL. The
        // context is never released.
        unsafe {
            translate(sys::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            translate(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            translate(sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let _current = Current::enter(context)?;
        if attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? == 1 {
            card.largest_cluster = largest_cluster(&card, compiler, &target).unwrap_or(1);
        }
        let gpu: &'static Self = Box::leak(Box::new(Self {
            context: Handle(context),
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            card,
            memory_bytes,
            driver_version,
            scheduler: OnceLock::new(),
            compiler,
            target,
            functions: Functions::default(),
            choices: Choices::of_user(),
            graphs: Graphs::default(),
            events: Events::default(),
            status_words: StatusWords::default(),
            lost: OnceLock::new(),
        }));
        gpu.status_words.grow(gpu)?;
        Ok(gpu)
    }

    /// Makes the context current on this thread for a while. Every entry to the driver starts here.
    #[inline]
    pub fn enter(&self) -> Result<Current, Fault> {
        match self.lost.get() {
            Some(cause) => Err(Fault::new(FaultKind::Lost, format!("the device is lost, after {cause}"))),
            None => Current::enter(self.context.0),
        }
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

/// Asks how large a cluster can be when each of its blocks takes a whole multiprocessor. Small cards and slices
/// of one have too few of those in a group for the portable size. The card's context is current.
fn largest_cluster(card: &Card, compiler: &Compiler, target: &Target) -> Result<usize, Fault> {
    let image = compiler.image(&Unit::users("extern \"C\" __global__ void empty() {}", "empty"), target)?;
    let (mut module, mut function, mut size) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
    let config = sys::CUlaunchConfig {
        gridDimX: LARGEST_CLUSTER as u32,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 1024,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: card.shared_bytes as u32,
        hStream: std::ptr::null_mut(),
        attrs: std::ptr::null_mut(),
        numAttrs: 0,
    };
    let most_shared = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    // SAFETY: the image is NVRTC's, and each pointer outlives its call. The module stays loaded, since
    // unloading would wait for whatever else the process is running on the card.
    unsafe {
        translate(sys::cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
        translate(sys::cuModuleGetFunction(&mut function, module, c"empty".as_ptr()))?;
        translate(sys::cuFuncSetAttribute(function, most_shared, card.shared_bytes as i32))?;
        translate(sys::cuOccupancyMaxPotentialClusterSize(&mut size, function, &config))?;
    }
    Ok(1 << (size as usize).clamp(1, LARGEST_CLUSTER).ilog2())
}

#[test]
fn the_threads_context_is_left_as_it_was() {
    use wootz_backend::task::Fill;

    use super::on_card::{self, Trial};

    let Some(gpu) = on_card::gpu() else { return };
    let fill = |b: &mut super::Builder<'_>| {
        crate::fill::plan(&Fill { size: 4, count: 1 }, b);
        Ok(())
    };
    let before = driver::current_context().unwrap();
    assert_ne!(before, gpu.context.0);
    let filled = Trial { scalars: &[0], ..Trial::new(&[vec![1; 4]], 0) }.run(gpu, &gpu.card, fill);
    assert_eq!(filled.unwrap(), [[0; 4]]);
    assert_eq!(driver::current_context().unwrap(), before);
}
