//! Starting the driver, what its errors mean, and the thread's current context.

use std::ffi::CStr;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use wootz_queue::{Fault, FaultKind};

/// The major versions of CUDA whose libraries we know, newest first, each with the least compute capability
/// that it serves, as 10 × major + minor.
const MAJORS: [(u32, usize); 2] = [(13, 75), (12, 70)];

pub(super) struct Installed {
    /// As the driver gives it: 12040 for 12.4.
    pub version: i32,
    /// The compute capability of each card, as in [`MAJORS`].
    capabilities: Vec<usize>,
}

/// The driver, or why CUDA does not work here.
pub(super) fn installed() -> Result<&'static Installed, String> {
    static INSTALLED: LazyLock<Result<Installed, String>> = LazyLock::new(|| {
        // SAFETY: the library is NVIDIA's, and the symbol is only looked up.
        if unsafe { !sys::is_culib_present() || sys::culib().get::<*const ()>("cuLaunchKernelEx").is_err() } {
            return Err("no NVIDIA driver for CUDA 12 or later is installed".into());
        }
        start().map_err(|fault| format!("the NVIDIA driver did not start: {fault}"))
    });
    INSTALLED.as_ref().map_err(String::clone)
}

fn start() -> Result<Installed, Fault> {
    let (mut version, mut count) = (0, 0);
    // SAFETY: the library is loaded, and each pointer outlives its call.
    unsafe {
        translate(sys::cuInit(0))?;
        translate(sys::cuDriverGetVersion(&mut version))?;
        translate(sys::cuDeviceGetCount(&mut count))?;
    }
    let capability = |ordinal| {
        let device = device(ordinal)?;
        let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok(10 * major + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    };
    Ok(Installed { version, capabilities: (0..count as usize).map(capability).collect::<Result<_, _>>()? })
}

/// How many cards there are, or why CUDA does not work here.
pub fn device_count() -> Result<usize, String> {
    installed().map(|installed| installed.capabilities.len())
}

/// The major versions of CUDA whose libraries suit the driver and its cards, newest first. Never empty.
pub(crate) fn usable_majors() -> Vec<u32> {
    installed().map_or(MAJORS.map(|(major, _)| major).into(), Installed::majors)
}

impl Installed {
    fn majors(&self) -> Vec<u32> {
        let (oldest, least) = MAJORS[MAJORS.len() - 1];
        let serves = |&(major, needed): &(u32, usize)| {
            major <= oldest.max(self.version as u32 / 1000)
                && !self.capabilities.iter().any(|capability| (least..needed).contains(capability))
        };
        MAJORS.into_iter().filter(serves).map(|(major, _)| major).collect()
    }
}

/// The driver must have started.
pub(super) fn device(ordinal: usize) -> Result<sys::CUdevice, Fault> {
    let mut device = 0;
    // SAFETY: `device` outlives the call.
    translate(unsafe { sys::cuDeviceGet(&mut device, ordinal as i32) }).map(|()| device)
}

pub(super) fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<usize, Fault> {
    let mut value = 0;
    // SAFETY: `value` outlives the call.
    translate(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }).map(|()| value as usize)
}

/// Keeps a context current on this thread, and then gives the thread back the one that it had, so that other
/// users of CUDA in the process stay on their own card.
#[must_use = "the context is current only while this lives"]
pub(crate) struct Current {
    displaced: Option<sys::CUcontext>,
}

impl Current {
    /// `context` must live as long as the process.
    #[inline]
    pub(super) fn enter(context: sys::CUcontext) -> Result<Self, Fault> {
        let before = current_context()?;
        if before != context {
            // SAFETY: the driver checks the handle.
            translate(unsafe { sys::cuCtxSetCurrent(context) })?;
        }
        Ok(Self { displaced: (before != context).then_some(before) })
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(context) = self.displaced {
            // SAFETY: it was current on this thread, or is null.
            unsafe { sys::cuCtxSetCurrent(context) };
        }
    }
}

#[inline]
pub(super) fn current_context() -> Result<sys::CUcontext, Fault> {
    let mut context = std::ptr::null_mut();
    // SAFETY: `context` outlives the call.
    translate(unsafe { sys::cuCtxGetCurrent(&mut context) }).map(|()| context)
}

#[inline]
pub(super) fn translate(result: CUresult) -> Result<(), Fault> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(result)) }
}

#[cold]
fn describe(result: CUresult) -> Fault {
    let mut text = std::ptr::null();
    // SAFETY: the driver either leaves `text` null or points it at a static C string.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Fault::new(kind(result as u32), format!("{} (CUDA error {})", text.to_string_lossy(), result as u32))
}

fn kind(code: u32) -> FaultKind {
    /// The driver's documentation says of each of these that the process must be started again.
    const STICKY: [CUresult; 15] = [
        CUresult::CUDA_ERROR_DEINITIALIZED,
        CUresult::CUDA_ERROR_ECC_UNCORRECTABLE,
        CUresult::CUDA_ERROR_CONTAINED,
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
        CUresult::CUDA_ERROR_ASSERT,
        CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
        CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUresult::CUDA_ERROR_INVALID_PC,
        CUresult::CUDA_ERROR_LAUNCH_FAILED,
        CUresult::CUDA_ERROR_TENSOR_MEMORY_LEAK,
        CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED,
        CUresult::CUDA_ERROR_EXTERNAL_DEVICE,
    ];
    match code {
        _ if code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 => FaultKind::OutOfMemory,
        _ if STICKY.iter().any(|&sticky| sticky as u32 == code) => FaultKind::Lost,
        _ => FaultKind::Launch,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_follow_the_driver_and_the_oldest_card() {
        let majors = |version, cards: &[usize]| Installed { version, capabilities: cards.into() }.majors();
        assert_eq!(majors(12040, &[90]), [12]);
        assert_eq!(majors(13000, &[90, 61]), [13, 12]);
        assert_eq!(majors(13000, &[90, 70]), [12]);
        assert_eq!(majors(14010, &[120]), [13, 12]);
    }

    #[test]
    fn sticky_errors_lose_the_device() {
        assert_eq!([226, 700, 721, 810, 911].map(kind), [FaultKind::Lost; 5]);
        assert_eq!([1, 2].map(kind), [FaultKind::Launch, FaultKind::OutOfMemory]);
    }
}
