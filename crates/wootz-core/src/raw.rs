//! What the `wootz` crate needs to open devices and launch users' kernels. Free functions rather than
//! methods, so that re-exporting the types does not expose them.

use std::any::Any;
use std::sync::Arc;

use crate::backend::Backend;
use crate::{Array, DType, Device, DeviceKind, Error, Result};

/// Wraps a back end as the `index`-th device of its kind. Call it once for each: the device is never freed.
pub fn open(kind: DeviceKind, index: usize, name: String, backend: Arc<dyn Backend>) -> Device {
    Device::open(kind, index, name, backend)
}

/// The device's back end, if it is a `B`.
pub fn backend<B: Backend>(device: &Device) -> Option<&'static B> {
    (&*device.0.backend as &dyn Any).downcast_ref()
}

/// The public form of a back end's fault.
pub fn error(fault: wootz_queue::Fault) -> Error {
    Error::from_fault(fault)
}

/// A packed array with arbitrary contents, for a caller that overwrites them all.
pub fn alloc(device: &Device, dtype: DType, shape: &[usize]) -> Result<Array> {
    Array::alloc(device, dtype, shape)
}
