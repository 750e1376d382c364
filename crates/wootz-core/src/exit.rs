//! At exit, finishing pending work and printing the failures that nobody saw.

use std::sync::{Mutex, PoisonError};

use wootz_queue::Scheduler;

/// One entry for each registered run of the handler. Handlers run in reverse, so each pops its own.
static WATCHED: Mutex<Vec<&'static Scheduler>> = Mutex::new(Vec::new());

/// Call this after the device's driver has started, so that the handler runs before the driver's own.
#[allow(unsafe_code)]
pub fn watch(scheduler: &'static Scheduler) {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner).push(scheduler);
    // SAFETY: the handler takes no arguments, does not unwind, and touches only statics and leaked devices.
    unsafe { libc::atexit(report_newest) };
}

extern "C" fn report_newest() {
    let newest = WATCHED.lock().unwrap_or_else(PoisonError::into_inner).pop();
    if let Some(scheduler) = newest {
        // A back end that panics here has printed why, and must not turn the exit into an abort.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| scheduler.report_unseen()));
    }
}
