//! NVIDIA's libraries, loaded when they are first needed.

mod constants;
pub(crate) mod cublas;
pub(crate) mod cudnn;
pub(crate) mod nccl;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wootz_queue::Fault;

use crate::runtime::Gpu;

/// None of the locks here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A library's handles for each card, made while planning and kept for the life of the process.
struct PerCard<T: 'static>(Mutex<BTreeMap<usize, &'static T>>);

impl<T> PerCard<T> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn get(&self, gpu: &'static Gpu, make: impl FnOnce() -> Result<T, Fault>) -> Result<&'static T, Fault> {
        let card = std::ptr::from_ref(gpu).addr();
        let mut all = lock(&self.0);
        if let Some(made) = all.get(&card) {
            return Ok(made);
        }
        let made = &*Box::leak(Box::new(make()?));
        all.insert(card, made);
        Ok(made)
    }
}
