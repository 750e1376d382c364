//! Arrays in other libraries' memory, and lending ours to them.

use std::sync::Arc;

use wootz_queue::{Fault, Memory, Stream};

use crate::error::invalid;
use crate::executable::recorder::is_capturing;
use crate::layout::{Dims, Layout, checked_shape};
use crate::line::located;
use crate::storage::Storage;
use crate::{Array, DType, Device, Error, ErrorKind, Result};

/// The layout of another library's array, whose `strides` count elements.
///
/// # Errors
/// Its size overflows; or it has a negative stride, which is [`Unsupported`](ErrorKind::Unsupported).
pub fn foreign_layout(dtype: DType, shape: &[usize], strides: Option<&[i64]>) -> Result<Layout> {
    let packed = Layout::packed(checked_shape(shape, dtype)?);
    let Some(given) = strides.filter(|_| packed.count > 0) else { return Ok(packed) };
    let (mut strides, mut span) = (packed.strides, 1usize);
    for (axis, (&extent, &stride)) in
        shape.iter().zip(given).enumerate().filter(|(_, (extent, _))| **extent > 1)
    {
        let backwards = |_| Error::new(ErrorKind::Unsupported, format!("axis {axis} has a negative stride"));
        strides[axis] = usize::try_from(stride).map_err(backwards)?;
        span = span.saturating_add(strides[axis].saturating_mul(extent - 1));
    }
    checked_shape(&[span], dtype).map_err(|_| invalid!("the strides {given:?} reach too far"))?;
    Ok(Layout::new(packed.shape, strides, 0))
}

/// An array in `memory`, which is the device's and as long as `layout` spans. If its elements may overlap, other than
/// by broadcasting, it is read-only whatever its owner says.
///
/// # Errors
/// The memory is not aligned to an element, which is [`Unsupported`](ErrorKind::Unsupported).
pub fn adopt(
    device: &Device,
    memory: Box<dyn Memory>,
    dtype: DType,
    layout: Layout,
    is_read_only: bool,
) -> Result<Array> {
    if !memory.address().is_some_and(|address| address.is_multiple_of(dtype.size())) {
        let message = format!("its address is not a multiple of {} bytes, as {dtype} needs", dtype.size());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let is_read_only = is_read_only || may_overlap_itself(&layout);
    let buffer = device.0.scheduler.adopt(memory, layout.span * dtype.size(), is_read_only);
    Ok(Array::in_buffer(device, dtype, layout, buffer))
}

/// Whether some axis steps into what the axes with shorter strides span.
fn may_overlap_itself(layout: &Layout) -> bool {
    let mut axes: Dims = (0..layout.shape.len()).filter(|&axis| layout.shape[axis] > 1).collect();
    axes.sort_unstable_by_key(|&axis| layout.strides[axis]);
    let mut span = 1;
    axes.into_iter().any(|axis| {
        let steps_into = (1..span).contains(&layout.strides[axis]);
        span += (layout.shape[axis] - 1) * layout.strides[axis];
        steps_into
    })
}

/// An array's memory, which another library may use until this is dropped.
pub struct Loan {
    storage: Arc<Storage>,
    device: Device,
    /// The address of the array's first element.
    pub address: usize,
    /// Whether the borrower must not write it.
    pub is_read_only: bool,
}

impl Loan {
    /// Lends `array` as [`wootz_queue::Queue::lend`] does, by way of this thread's default queue.
    ///
    /// # Errors
    /// It has no address or no settled value, or is spoiled.
    #[track_caller]
    pub fn new(array: &Array, order: impl FnOnce(&mut dyn Stream) -> Result<(), Fault>) -> Result<Self> {
        if is_capturing() {
            return located(|| {
                Err(invalid!("an array cannot leave wootz in a recorded or traced function; return it"))
            });
        }
        let (buffer, device) = (array.storage.buffer()?, array.device().clone());
        let hidden = || Error::new(ErrorKind::Unsupported, format!("{device} cannot share its memory"));
        let address = array.address().ok_or_else(hidden)?;
        device.default_queue()?.0.queue.lend(buffer, order).map_err(Error::from_fault)?;
        let is_read_only = buffer.is_read_only() || array.layout.is_broadcast();
        Ok(Self { storage: Arc::clone(&array.storage), device, address, is_read_only })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let take_back = || {
            let queue = &self.device.returns_queue()?.0.queue;
            queue.take_back(self.storage.buffer()?).map_err(Error::from_fault)
        };
        if take_back().is_err() {
            // The borrower's work may still be using it.
            std::mem::forget(Arc::clone(&self.storage));
        }
    }
}

/// Whether some of `arrays`, each with whether it is written, is written and overlaps another. It is for arrays that
/// are apart as far as their buffers tell, so only foreign memory can make it so.
pub fn clash<'a>(arrays: impl Iterator<Item = (&'a Array, bool)> + Clone) -> bool {
    if !arrays.clone().any(|(array, _)| array.storage.buffer().is_ok_and(|buffer| buffer.is_adopted())) {
        return false;
    }
    let mut ranges: Vec<_> = (arrays.filter(|(array, _)| !array.is_empty()))
        .filter_map(|(array, is_written)| Some((array.address()?, array.byte_span(), is_written)))
        .collect();
    ranges.sort_unstable();
    // How far those before reach: all of them, and the written ones.
    let (mut used, mut written) = (0, 0);
    ranges.into_iter().any(|(start, bytes, is_written)| {
        let clashes = start < if is_written { used } else { written };
        used = used.max(start + bytes);
        written = written.max(if is_written { start + bytes } else { 0 });
        clashes
    })
}
