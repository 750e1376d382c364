//! NVIDIA's libraries, loaded when they are first needed.
//!
//! `cudarc` supplies their types and constants. Its functions panic on a missing symbol, and return
//! status codes as enums that a newer library may outgrow, so each library has a table of its own here.

pub(crate) mod cublas;
pub(crate) mod cudnn;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wootz_queue::Fault;

use crate::runtime::Gpu;

/// Declares a table of a library's C functions, all of which are looked up when it is loaded.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            fn load(library: &'static libloading::Library) -> Result<Self, String> {
                Ok(Self {
                    $($name: {
                        // SAFETY: the signature is the one in the library's header, and the library stays loaded.
                        let found = unsafe { library.get(stringify!($name)) };
                        *found.map_err(|_| format!("it is too old to have {}", stringify!($name)))?
                    },)*
                })
            }
        }
    };
}
use functions;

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
