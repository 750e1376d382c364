//! Arrays, and the views that share their memory.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use wootz_queue::Buffer;

use crate::error::invalid;
use crate::layout::{Dims, Layout, checked_axis, checked_shape};
use crate::line::located;
use crate::storage::{MAX_ALIGN, Scope, Storage, StorageId, Symbol};
use crate::{DType, Device, Error, Queue, Result};

/// A row-major array on a device, or a view of one.
///
/// An `Array` is a handle: cloning it and taking views share the memory, and writing through one handle shows
/// through the others. The queue orders all reads and writes, so handles may cross threads freely. Dropping
/// the last handle never waits; the memory is reused once the work that touches it has finished.
///
/// ```
/// # use wootz::{Array, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 3], &[1, 2, 3, 4, 5, 6])?;
/// let last_columns = a.slice(1, 1..)?;
/// assert_eq!(last_columns.transpose()?.to_vec::<i32>()?, [2, 5, 3, 6]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Array {
    pub(crate) storage: Arc<Storage>,
    device: Device,
    dtype: DType,
    pub(crate) layout: Layout,
}

impl Array {
    /// An array with arbitrary contents, which has memory even in a trace.
    pub(crate) fn pooled(device: &Device, dtype: DType, layout: Layout) -> Result<Self> {
        let buffer = device.0.scheduler.alloc(layout.count * dtype.size()).map_err(Error::from_fault)?;
        Ok(Self::in_buffer(device, dtype, layout, buffer))
    }

    pub(crate) fn in_buffer(device: &Device, dtype: DType, layout: Layout, buffer: Buffer) -> Self {
        Self { storage: Arc::new(Storage::Real(buffer)), device: device.clone(), dtype, layout }
    }

    pub(crate) fn symbolic(device: &Device, dtype: DType, layout: Layout, symbol: Symbol) -> Self {
        Self { storage: Arc::new(Storage::Symbolic(symbol)), device: device.clone(), dtype, layout }
    }

    /// A packed array with no memory, for checking a call.
    pub(crate) fn placeholder(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::packed(checked_shape(shape, dtype)?);
        let symbol = Symbol {
            scope: Scope::Placeholder,
            index: 0,
            bytes: layout.count * dtype.size(),
            align: MAX_ALIGN,
        };
        Ok(Self::symbolic(device, dtype, layout, symbol))
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// For each axis, how many elements apart its neighbours are in memory.
    pub fn strides(&self) -> &[usize] {
        &self.layout.strides
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.layout.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.count
    }

    /// Whether some axis has extent 0.
    pub fn is_empty(&self) -> bool {
        self.layout.count == 0
    }

    /// Whether its elements lie in row-major order without gaps. Operations are fastest on such arrays.
    pub fn is_packed(&self) -> bool {
        self.layout.is_packed
    }

    /// A view of the same elements, in row-major order, under another shape.
    ///
    /// # Errors
    /// The number of elements differs, or this is a strided view that needs a [`copy`](Self::copy) first.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.view("reshape", || self.layout.reshape(checked_shape(shape, self.dtype)?))
    }

    /// A view of `range` along `axis`. Here and everywhere, a negative axis counts from the end.
    ///
    /// # Errors
    /// The axis or the range is out of bounds.
    #[track_caller]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.view("slice", || {
            let axis = checked_axis("axis", axis, self.rank())?;
            let extent = self.shape()[axis];
            let start = match range.start_bound() {
                Bound::Included(&start) => start,
                Bound::Excluded(&start) => start.saturating_add(1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => end.saturating_add(1),
                Bound::Excluded(&end) => end,
                Bound::Unbounded => extent,
            };
            if start > end || end > extent {
                return Err(invalid!("`range` is {start}..{end}, but axis {axis} has extent {extent}"));
            }
            Ok(self.layout.narrow(axis, start, end - start, 1))
        })
    }

    /// A view of every `step`-th element along `axis`, starting with the first.
    ///
    /// # Errors
    /// The axis is out of bounds, or `step` is 0.
    #[track_caller]
    pub fn step(&self, axis: isize, step: usize) -> Result<Self> {
        self.view("step", || {
            let axis = checked_axis("axis", axis, self.rank())?;
            if step == 0 {
                return Err(invalid!("`step` is 0, expected at least 1"));
            }
            Ok(self.layout.narrow(axis, 0, self.shape()[axis].div_ceil(step), step))
        })
    }

    /// A view whose axis `i` is this array's axis `order[i]`. A negative axis counts from the end.
    ///
    /// # Errors
    /// `order` does not name each axis exactly once.
    #[track_caller]
    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        self.view("permute", || {
            let rank = self.rank();
            let refuse = || invalid!("`order` is {order:?}, expected each of {rank} axes once");
            if order.len() != rank {
                return Err(refuse());
            }
            let axes =
                order.iter().map(|&axis| checked_axis("order", axis, rank)).collect::<Result<Dims>>()?;
            (0..rank).all(|axis| axes.contains(&axis)).then(|| self.layout.permute(&axes)).ok_or_else(refuse)
        })
    }

    /// A view with the last two axes exchanged.
    ///
    /// # Errors
    /// The rank is below 2.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        self.view("transpose", || {
            let rows = self.rank().checked_sub(2);
            let rows =
                rows.ok_or_else(|| invalid!("the array has rank {}, expected 2 or more", self.rank()))?;
            Ok(self.layout.permute(&(0..rows).chain([rows + 1, rows]).collect::<Dims>()))
        })
    }

    /// A view that repeats this array to `shape`, by NumPy's rules. It can be read but not written.
    ///
    /// # Errors
    /// Counting from the end, some axis is neither 1 nor of the new extent.
    #[track_caller]
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        self.view("broadcast", || self.layout.broadcast(checked_shape(shape, self.dtype)?))
    }

    #[track_caller]
    pub(crate) fn view(&self, name: &str, layout: impl FnOnce() -> Result<Layout>) -> Result<Self> {
        match layout() {
            Ok(layout) => Ok(self.with_layout(layout)),
            Err(error) => located(|| Err(error.within(name))),
        }
    }

    /// Another view of its buffer, which `layout` stays inside.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { storage: Arc::clone(&self.storage), device: self.device.clone(), dtype: self.dtype, layout }
    }

    /// All of its buffer, as a vector.
    pub(crate) fn whole_buffer(&self) -> Self {
        self.with_layout(Layout::vector(self.storage.bytes() / self.dtype.size()))
    }

    pub(crate) fn storage_id(&self) -> StorageId {
        StorageId::of(&self.storage)
    }

    /// Where it starts in its buffer.
    pub(crate) fn byte_offset(&self) -> usize {
        self.layout.offset * self.dtype.size()
    }

    /// The largest power of two that a plan may take to divide the address of its first element.
    pub(crate) fn alignment(&self) -> usize {
        self.storage.align_at(self.byte_offset())
    }

    /// Bytes from its first element to the end of its last.
    pub(crate) fn byte_span(&self) -> usize {
        self.layout.span * self.dtype.size()
    }

    /// That of its first element, if other libraries could share it. Two imports of one tensor have the same.
    pub(crate) fn address(&self) -> Option<usize> {
        Some(self.storage.address()? + self.byte_offset())
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        match self.address().zip(other.address()) {
            Some((a, b)) => a.max(b) < (a + self.byte_span()).min(b + other.byte_span()),
            None => Arc::ptr_eq(&self.storage, &other.storage) && self.layout.overlaps(&other.layout),
        }
    }

    /// For an array that overlaps it: whether each position is the same element in both.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let start = |array: &Self| (array.dtype, array.address().unwrap_or(array.byte_offset()));
        start(self) == start(other) && self.layout.has_the_axes_of(&other.layout)
    }
}

impl Device {
    /// Waits for the work that reads or writes any of `arrays`, and no other.
    ///
    /// # Errors
    /// An array is on another device, or the wait saw a failure that had not been raised.
    pub fn wait_for(&self, arrays: &[&Array]) -> Result<()> {
        self.0.scheduler.wait_buffers(&self.buffers_of(arrays)?).map_err(Error::from_fault)
    }

    pub(crate) fn expect_holds(&self, name: &str, array: &Array) -> Result<()> {
        if array.device() == self {
            return Ok(());
        }
        Err(invalid!("`{name}` is on {}, expected {self}; move it with `to_device`", array.device()))
    }

    pub(crate) fn buffers_of<'a>(&self, arrays: &[&'a Array]) -> Result<Vec<&'a wootz_queue::Buffer>> {
        arrays
            .iter()
            .map(|array| self.expect_holds("arrays", array).and_then(|()| array.storage.buffer()))
            .collect()
    }
}

impl Queue {
    /// Waits, on the host, for the work on *other* queues that reads or writes any of `arrays`.
    /// Launches need no such wait; it is for knowing that only this queue still has work on them.
    ///
    /// # Errors
    /// As [`Device::wait_for`].
    pub fn wait_for_other_queues(&self, arrays: &[&Array]) -> Result<()> {
        let buffers = self.device().buffers_of(arrays)?;
        self.0.queue.wait_buffers_on_other_queues(&buffers).map_err(Error::from_fault)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}{:?} on {}", self.dtype, self.shape(), self.device)?;
        if !self.is_packed() {
            write!(f, ", strides {:?}", self.strides())?;
        }
        f.write_str(")")
    }
}
