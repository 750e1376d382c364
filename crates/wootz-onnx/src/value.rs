//! What flows between nodes: arrays whose elements the host knows, and arrays on the model's device.

use std::cell::OnceCell;

use wootz_core::trace::paused;
use wootz_core::{Array, Device, Result};

/// The number of a value.
pub type Id = usize;

/// The device that runs a model, and the CPU, which works out its constants and shapes. They may be the same.
#[derive(Clone)]
pub struct Devices {
    /// Where the model runs.
    pub device: Device,
    /// The CPU.
    pub host: Device,
}

#[derive(Clone)]
pub struct Value {
    pub array: Array,
    /// Whether it is on the host, and settled even in a trace.
    pub is_known: bool,
    uploaded: OnceCell<Array>,
}

impl Value {
    pub fn new(array: Array, is_known: bool) -> Self {
        Self { array, is_known, uploaded: OnceCell::new() }
    }

    pub fn on(&self, device: &Device) -> Result<&Array> {
        if self.array.device() == device {
            return Ok(&self.array);
        }
        if let Some(uploaded) = self.uploaded.get() {
            return Ok(uploaded);
        }
        let uploaded =
            paused(|| without_repeats(&self.array)?.to_device(device)?.broadcast(self.array.shape()))?;
        Ok(self.uploaded.get_or_init(|| uploaded))
    }

    /// Gives `read` its elements on the host. One that is not known is waited for, which a trace refuses.
    pub fn read<T>(&self, host: &Device, read: impl FnOnce(&Array) -> Result<T>) -> Result<T> {
        let array = &self.array;
        if self.is_known {
            return paused(|| read(array));
        }
        let bytes = array.to_bytes().map_err(|error| error.within("its input decides a shape"))?;
        paused(|| read(&Array::from_bytes(host, array.dtype(), array.shape(), &bytes)?))
    }
}

/// A view in which each axis that is broadcast has extent 1.
pub fn without_repeats(array: &Array) -> Result<Array> {
    let mut repeated =
        (0..array.rank()).filter(|&axis| array.strides()[axis] == 0 && array.shape()[axis] > 1);
    repeated.try_fold(array.clone(), |view, axis| view.slice(axis as isize, ..1))
}
