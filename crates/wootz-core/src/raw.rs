//! What the `wootz` crate needs to open devices and launch users' kernels. Free functions rather than
//! methods, so that re-exporting the types does not expose them.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use wootz_queue::Fault;

use crate::backend::{Backend, Region};
pub use crate::device::watch_vulkan;
pub use crate::dtype::integer_range;
use crate::error::invalid;
pub use crate::executable::recorder::is_capturing;
pub use crate::foreign::{Loan, adopt, clash, foreign_layout};
pub use crate::key::Key;
use crate::layout::Layout;
pub use crate::operation::run_cached;
use crate::storage::StorageId;
pub use crate::user_kernel::{Use, launch};
use crate::{Array, DType, Device, DeviceKind, Error, Expr, Queue, Result, Scalar};

/// Wraps a back end as the `index`-th device of its kind. Call it once for each: the device is never freed.
pub fn open(kind: DeviceKind, index: usize, name: String, backend: Arc<dyn Backend>) -> Device {
    Device::open(kind, index, name, backend)
}

/// The device's back end, if it is a `B`. It is an error if that was left behind by a fork.
pub fn backend<B: Backend>(device: &Device) -> Result<Option<&'static B>> {
    device.0.scheduler.usable().map_err(Error::from_fault)?;
    Ok((&*device.0.backend as &dyn Any).downcast_ref())
}

/// The device's back end, whichever it is.
pub fn any_backend(device: &Device) -> Arc<dyn Backend> {
    Arc::clone(&device.0.backend)
}

/// Its number among the devices of its kind.
pub fn device_index(device: &Device) -> usize {
    device.0.index
}

/// Makes `queue` this thread's default for its device, and gives the one that was.
pub fn swap_default_queue(queue: &Queue) -> Result<Queue> {
    Device::swap_default_queue(queue)
}

/// As [`Array::read`], for the bytes of any type.
#[track_caller]
pub fn read_bytes(array: &Array, into: &mut [u8]) -> Result<()> {
    array.expect_readable().and_then(|()| array.read_bytes(into))
}

/// Commits the open batch of each of the device's queues.
pub fn flush_all(device: &Device) {
    device.0.scheduler.flush_all();
}

/// The public form of a back end's fault.
pub fn error(fault: Fault) -> Error {
    Error::from_fault(fault)
}

/// A packed array with arbitrary contents, for a caller that overwrites them all.
pub fn alloc(device: &Device, dtype: DType, shape: &[usize]) -> Result<Array> {
    Array::alloc(device, dtype, shape)
}

/// As [`alloc`], in an allocation of its own even in a trace, which then captures it.
pub fn alloc_apart(device: &Device, dtype: DType, shape: &[usize]) -> Result<Array> {
    Array::pooled(device, dtype, Layout::packed(crate::layout::checked_shape(shape, dtype)?))
}

/// The bits of `value` as one element of type `dtype`. `name` is the argument that an error blames.
pub fn scalar_bits(value: Scalar, name: &str, dtype: DType) -> Result<u64> {
    value.to_bits(name, dtype)
}

/// Where an array lies, unless it is traced.
pub fn region(array: &Array) -> Result<Region<'_>> {
    let memory = array.storage.buffer()?.memory();
    Ok(Region { memory, offset: array.byte_offset(), bytes: array.byte_span() })
}

/// Where an array's elements lie in its buffer.
pub fn layout(array: &Array) -> &Layout {
    &array.layout
}

/// What tells an array's buffer from others.
pub fn storage(array: &Array) -> StorageId {
    array.storage_id()
}

/// Another view of an array's buffer.
///
/// # Panics
/// If `layout` reaches outside it.
pub fn view(array: &Array, layout: Layout) -> Array {
    assert!(layout.offset + layout.span <= array.whole_buffer().len(), "a view must stay inside its buffer");
    array.with_layout(layout)
}

/// The largest power of two that a plan may take to divide the address of an array's first element.
pub fn alignment(array: &Array) -> usize {
    array.alignment()
}

/// Whether a number was given as a float.
pub fn is_float(number: Scalar) -> bool {
    number.is_float()
}

/// The value of an expression that is made of plain numbers alone.
pub fn number(expr: &Expr) -> Option<Scalar> {
    expr.as_number()
}

/// Whether the ranges of memory that two arrays span meet.
pub fn overlap(a: &Array, b: &Array) -> bool {
    a.overlaps(b)
}

/// Whether two arrays may have an element in common, which those that only interleave do not.
pub fn share_elements(a: &Array, b: &Array) -> bool {
    a.overlaps(b) && (a.storage_id() != b.storage_id() || !a.layout.is_disjoint(&b.layout))
}

/// Checks what every kind of kernel needs of the array that is its argument `name`.
pub fn check_use(device: &Device, name: &dyn Display, array: &Array) -> Result<()> {
    if array.device() == device && array.is_packed() {
        return Ok(());
    }
    device.expect_holds(&name.to_string(), array)?;
    Err(invalid!("`{name}` is a strided view, but a kernel gets only an address; call `copy` first"))
}
