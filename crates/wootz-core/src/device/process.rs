//! The handlers that see to pending work when the process exits or forks.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{DeviceKind, Shared};

/// One entry for each registered run of the exit handler. Handlers run in reverse, so each pops its own.
static WATCHED: Mutex<Vec<&'static Shared>> = Mutex::new(Vec::new());

fn watched() -> MutexGuard<'static, Vec<&'static Shared>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call this after the device's driver has started, so that the exit handler runs before the driver's own.
pub(crate) fn watch(device: &'static Shared) {
    watched().push(device);
    if device.kind == DeviceKind::Wgpu {
        watch_vulkan();
    }
    // SAFETY: the handler takes no arguments, does not unwind, and touches only statics and leaked devices.
    unsafe { libc::atexit(finish_newest) };
    #[cfg(unix)]
    fork::watch();
}

/// Keeps a forked child from the exit handlers so far. Those of NVIDIA's Vulkan driver crash there, and take the
/// parent's GPU with them. Call this after a Vulkan driver may have added one.
pub fn watch_vulkan() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    early_exit::watch();
}

extern "C" fn finish_newest() {
    let Some(device) = watched().pop() else { return };
    // Any other thread may be one that a closure has started, and is waiting for.
    let is_patient = is_main_thread();
    // A back end that panics here has printed why, and must not turn the exit into an abort.
    let _ = catch_unwind(AssertUnwindSafe(|| device.scheduler.before_exit(is_patient)));
}

/// True where there is no telling. The standard library's own handle on a thread may be gone by now.
fn is_main_thread() -> bool {
    // SAFETY: these calls take no arguments and cannot fail.
    #[cfg(target_os = "linux")]
    return unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
    // SAFETY: as above.
    #[cfg(target_os = "macos")]
    return unsafe { libc::pthread_main_np() == 1 };
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    true
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod early_exit {
    use std::ffi::{c_int, c_void};
    use std::{process, ptr};

    use super::{finish_newest, watched};

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    pub fn watch() {
        // SAFETY: the handler does not unwind, and takes its argument for the number that it is.
        unsafe { on_exit(end_child, ptr::without_provenance_mut(process::id() as usize)) };
    }

    /// Ends any process but `parent` before the handlers that are older than this one.
    extern "C" fn end_child(status: c_int, parent: *mut c_void) {
        if process::id() as usize == parent.addr() {
            return;
        }
        while !watched().is_empty() {
            finish_newest();
        }
        // SAFETY: a null pointer stands for every open stream, and the process is exiting already.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(status)
        }
    }
}

/// A child has only the thread that forked, so that thread holds every lock across the fork.
#[cfg(unix)]
mod fork {
    use std::any::Any;
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::Once;

    use wootz_queue::Frozen;

    use super::watched;

    struct Locks {
        schedulers: Vec<Frozen<'static>>,
        _others: Box<dyn Any>,
    }

    thread_local! {
        /// With no destructor, it is there even while the thread is ending.
        static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
    }

    pub fn watch() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            // SAFETY: the handlers take no arguments, and touch only statics and leaked devices.
            unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) };
        });
    }

    extern "C" fn prepare() {
        // Pending closures may need any of the locks, so they finish before one is taken.
        let devices = watched().clone();
        devices.iter().for_each(|device| device.scheduler.before_fork());
        let devices = watched();
        let plans: Vec<_> = devices.iter().map(|device| device.plans()).collect();
        let schedulers = devices.iter().map(|device| device.scheduler.freeze()).collect();
        HELD.set(Some(ManuallyDrop::new(Locks { schedulers, _others: Box::new((plans, devices)) })));
    }

    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        if let Some(locks) = HELD.take().map(ManuallyDrop::into_inner) {
            locks.schedulers.into_iter().for_each(Frozen::thaw_in_child);
        }
    }
}
