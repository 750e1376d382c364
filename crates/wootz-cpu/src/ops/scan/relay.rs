//! Passes a value from thread to thread in a fixed order.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// Spins before a waiting thread starts to yield its core, which the thread that it waits for may need. A guess.
const SPINS: usize = 256;

/// A carry that numbered legs take in turn. Aligned so that two relays share no cache line.
#[repr(align(128))]
pub(super) struct Relay<'a> {
    turn: AtomicUsize,
    carry: Mutex<&'a mut [u32]>,
}

/// One turn at a relay. Dropping it passes the turn on, so a panic leaves no thread waiting for ever.
pub(super) struct Leg<'r, 'a> {
    relay: &'r Relay<'a>,
    number: usize,
}

impl<'a> Relay<'a> {
    pub(super) fn new(carry: &'a mut [u32]) -> Self {
        Self { turn: AtomicUsize::new(0), carry: Mutex::new(carry) }
    }

    pub(super) fn leg(&self, number: usize) -> Leg<'_, 'a> {
        Leg { relay: self, number }
    }
}

impl Leg<'_, '_> {
    /// Waits for the legs before this one, and lends the carry.
    pub(super) fn run(self, update: impl FnOnce(&mut [u32])) {
        let mut spins = 0;
        while self.relay.turn.load(Ordering::Acquire) < self.number {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
        update(&mut self.relay.carry.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Drop for Leg<'_, '_> {
    fn drop(&mut self) {
        self.relay.turn.fetch_max(self.number + 1, Ordering::Release);
    }
}
