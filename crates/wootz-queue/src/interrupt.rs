//! Waits that the user can break off, as with Ctrl-C in an interpreter.

use std::cell::Cell;
use std::time::Duration;

use crate::{Fault, FaultKind, Fence};

/// How often a wait asks whether to go on.
const INTERVAL: Duration = Duration::from_millis(20);

thread_local! {
    static IS_INTERRUPTED: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
}

/// Runs `work`, whose waits on this thread ask `is_interrupted` now and then, and fail once it says so.
/// The work that they waited for goes on.
pub fn interruptible<T>(is_interrupted: fn() -> bool, work: impl FnOnce() -> T) -> T {
    asking(Some(is_interrupted), work)
}

/// Runs `work`, whose waits simply block.
pub(crate) fn uninterruptible<T>(work: impl FnOnce() -> T) -> T {
    asking(None, work)
}

fn asking<T>(is_interrupted: Option<fn() -> bool>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<fn() -> bool>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INTERRUPTED.set(self.0);
        }
    }
    let _restore = Restore(IS_INTERRUPTED.replace(is_interrupted));
    work()
}

/// Waits for `fence` on a thread whose waits can be interrupted. On any other it returns at once.
pub(crate) fn wait(fence: &dyn Fence) -> Result<(), Fault> {
    let Some(is_interrupted) = IS_INTERRUPTED.get() else { return Ok(()) };
    while !fence.ends_within(INTERVAL) {
        if is_interrupted() {
            return Err(Fault::new(FaultKind::Launch, "the wait was interrupted"));
        }
    }
    Ok(())
}
