//! Moving an array's elements between its device and the host.

use crate::call::Lowered;
use crate::error::{invalid, mismatch};
use crate::executable::{Executable, recorder};
use crate::layout::{Layout, checked_shape};
use crate::op::copy::Copy;
use crate::trace::{self, located};
use crate::{Array, DType, Device, Error, ErrorKind, Item, Queue, Result, watch};

impl Array {
    /// Copies row-major `elements` into a new array.
    ///
    /// # Errors
    /// `shape` does not have that many elements, or memory ran out.
    pub fn from_slice<T: Item>(device: &Device, shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(device, T::STORED_AS, shape, bytemuck::cast_slice(elements))
    }

    /// Copies row-major, little-endian elements into a new array. `bytes` need not be aligned.
    ///
    /// # Errors
    /// As [`Self::from_slice`].
    pub fn from_bytes(device: &Device, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        expect_bytes(dtype, &checked_shape(shape, dtype)?, bytes.len())?;
        let array = Self::alloc(device, dtype, shape)?;
        array.write_bytes(bytes)?;
        Ok(array)
    }

    /// Copies it into a new array on `device`: by way of the host, if that is another device.
    ///
    /// # Errors
    /// As [`Self::read`], or memory ran out.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device == self.device() {
            return self.copy();
        }
        Self::from_bytes(device, self.dtype(), self.shape(), &self.to_bytes()?)
    }

    /// Its elements in row-major order. Waits as [`Self::read`] does.
    ///
    /// # Errors
    /// As [`Self::read`].
    #[track_caller]
    pub fn to_vec<T: Item>(&self) -> Result<Vec<T>> {
        self.expect_readable()?;
        self.expect_element::<T>()?;
        let mut elements = host_buffer(self.len())?;
        self.read(&mut elements)?;
        Ok(elements)
    }

    /// Its only element. Waits as [`Self::read`] does.
    ///
    /// # Errors
    /// It has more or fewer than one, or as [`Self::read`].
    #[track_caller]
    pub fn item<T: Item>(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(mismatch!("item: the array has shape {:?}, expected one element", self.shape()));
        }
        Ok(self.to_vec()?[0])
    }

    /// Its elements as row-major, little-endian bytes. Waits as [`Self::read`] does.
    ///
    /// # Errors
    /// As [`Self::read`].
    #[track_caller]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.expect_readable()?;
        let mut bytes = host_buffer(self.len() * self.dtype().size())?;
        self.read_bytes(&mut bytes)?;
        Ok(bytes)
    }

    /// Waits for the pending work that writes this array's buffer, and no other, then copies its elements
    /// out in row-major order. To read a range, read a [`slice`](Self::slice).
    ///
    /// # Errors
    /// `T` or the length is wrong; the wait saw a failure; or failed work left the contents invalid, which
    /// lasts until the whole buffer is overwritten. Reading is refused in a recorded or traced function.
    #[track_caller]
    pub fn read<T: Item>(&self, into: &mut [T]) -> Result<()> {
        self.expect_readable()?;
        self.expect_element::<T>()?;
        T::read_into(into, |bytes| self.read_bytes(bytes))
    }

    /// Waits for the pending work that reads or writes this array's buffer, and no other, then copies
    /// row-major `elements` in. To write a range, write a [`slice`](Self::slice).
    ///
    /// # Errors
    /// `T` or the length is wrong, this is a broadcast view, or the wait saw a failure. Nothing is written then.
    #[track_caller]
    pub fn write<T: Item>(&self, elements: &[T]) -> Result<()> {
        self.expect_element::<T>()?;
        self.write_bytes(bytemuck::cast_slice(elements))
    }

    #[track_caller]
    pub(crate) fn expect_readable(&self) -> Result<()> {
        if trace::allows_reading(self) && !recorder::is_recording() {
            return Ok(());
        }
        located(|| {
            Err(invalid!(
                "an array cannot be read on the host in a recorded or traced function, since its value is not settled there; return it, or use it in an operation"
            ))
        })
    }

    pub(crate) fn read_bytes(&self, into: &mut [u8]) -> Result<()> {
        expect_bytes(self.dtype(), self.shape(), into.len())?;
        let buffer = self.storage.buffer()?;
        if self.is_packed() {
            return buffer.read(self.byte_offset(), into).map_err(Error::from_fault);
        }
        // Waiting first keeps the transfer queue, which all threads share, from stalling behind this buffer.
        buffer.read(0, &mut []).map_err(Error::from_fault)?;
        let packed = Self::pooled(self.device(), self.dtype(), Layout::packed(self.layout.shape.clone()))?;
        self.device().transfer_queue()?.copy_now(&packed, self)?;
        packed.read_bytes(into)
    }

    #[track_caller]
    fn write_bytes(&self, from: &[u8]) -> Result<()> {
        expect_bytes(self.dtype(), self.shape(), from.len())?;
        self.storage.expect_writable()?;
        if self.dtype() == DType::Bool && from.iter().any(|&byte| byte > 1) {
            return self.write_bytes(&from.iter().map(|&byte| byte.min(1)).collect::<Vec<_>>());
        }
        let is_repeated = crate::raw::is_capturing();
        if self.is_packed() && !is_repeated {
            watch::note([(&self.storage, true)].into_iter(), true);
            return self.storage.buffer()?.write(self.byte_offset(), from).map_err(Error::from_fault);
        }
        let packed = Self::pooled(self.device(), self.dtype(), Layout::packed(self.layout.shape.clone()))?;
        packed.storage.buffer()?.write(0, from).map_err(Error::from_fault)?;
        if is_repeated {
            return self.assign(&packed);
        }
        self.storage.buffer()?.write(0, &[]).map_err(Error::from_fault)?;
        self.device().transfer_queue()?.copy_now(self, &packed)
    }

    fn expect_element<T: Item>(&self) -> Result<()> {
        if T::STORED_AS == self.dtype() || (T::STORED_AS, self.dtype()) == (DType::U8, DType::Bool) {
            return Ok(());
        }
        Err(invalid!("the array holds {}, but the host's elements are {}", self.dtype(), T::STORED_AS))
    }
}

fn expect_bytes(dtype: DType, shape: &[usize], bytes: usize) -> Result<()> {
    let count: usize = shape.iter().product();
    if bytes == count * dtype.size() {
        return Ok(());
    }
    let found = bytes as f64 / dtype.size() as f64;
    Err(mismatch!("shape {shape:?} has {count} elements, but the host's data has {found}"))
}

fn host_buffer<T: Item>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot allocate {} bytes on the host", len * size_of::<T>()),
        )
    })
}

impl Queue {
    /// Starts a copy for the host's sake, which is no part of any trace.
    pub(crate) fn copy_now(&self, dst: &Array, src: &Array) -> Result<()> {
        let mut lowered = Lowered::default();
        lowered.add(&Copy, &[src], &[dst]).map_err(|error| error.within("copy"))?;
        Executable::run_once(self, "copy", &lowered, &[src], &[dst]).map(|()| self.flush())
    }
}
