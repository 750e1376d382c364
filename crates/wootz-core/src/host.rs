//! Moving an array's elements between its device and the host.

use crate::error::{invalid, mismatch};
use crate::layout::checked_shape;
use crate::{Array, DType, Device, Element, Error, ErrorKind, Result};

impl Array {
    /// Copies row-major `elements` into a new array.
    ///
    /// # Errors
    /// `shape` does not have that many elements, or memory ran out.
    pub fn from_slice<T: Element>(device: &Device, shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(device, T::DTYPE, shape, bytemuck::cast_slice(elements))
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

    /// Copies it into a new array on `device`, by way of the host.
    ///
    /// # Errors
    /// As [`Self::read`], or memory ran out.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Self::from_bytes(device, self.dtype(), self.shape(), &self.to_bytes()?)
    }

    /// Its elements in row-major order. Waits as [`Self::read`] does.
    ///
    /// # Errors
    /// As [`Self::read`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect_element::<T>()?;
        let mut elements = host_buffer(self.len())?;
        self.read(&mut elements)?;
        Ok(elements)
    }

    /// Its elements as row-major, little-endian bytes. Waits as [`Self::read`] does.
    ///
    /// # Errors
    /// As [`Self::read`].
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = host_buffer(self.len() * self.dtype().size())?;
        self.read_bytes(&mut bytes)?;
        Ok(bytes)
    }

    /// Waits for the pending work that writes this array's buffer, and no other, then copies its elements
    /// out in row-major order. To read a range, read a [`slice`](Self::slice).
    ///
    /// # Errors
    /// `T` or the length is wrong; the wait saw a failure; or failed work left the contents invalid, which
    /// lasts until the whole buffer is overwritten.
    pub fn read<T: Element>(&self, into: &mut [T]) -> Result<()> {
        self.expect_element::<T>()?;
        self.read_bytes(bytemuck::cast_slice_mut(into))
    }

    /// Waits for the pending work that reads or writes this array's buffer, and no other, then copies
    /// row-major `elements` in. To write a range, write a [`slice`](Self::slice).
    ///
    /// # Errors
    /// `T` or the length is wrong, this is a broadcast view, or the wait saw a failure. Nothing is written then.
    pub fn write<T: Element>(&self, elements: &[T]) -> Result<()> {
        self.expect_element::<T>()?;
        self.write_bytes(bytemuck::cast_slice(elements))
    }

    fn read_bytes(&self, into: &mut [u8]) -> Result<()> {
        expect_bytes(self.dtype(), self.shape(), into.len())?;
        if self.is_packed() {
            return self.buffer.read(self.byte_offset(), into).map_err(Error::from_fault);
        }
        // Waiting first keeps the transfer queue, which all threads share, from stalling behind this buffer.
        self.buffer.read(0, &mut []).map_err(Error::from_fault)?;
        self.device().transfer_queue()?.run(self)?.read_bytes(into)
    }

    fn write_bytes(&self, from: &[u8]) -> Result<()> {
        expect_bytes(self.dtype(), self.shape(), from.len())?;
        if self.is_packed() {
            return self.buffer.write(self.byte_offset(), from).map_err(Error::from_fault);
        }
        let packed = Self::from_bytes(self.device(), self.dtype(), self.shape(), from)?;
        self.buffer.write(0, &[]).map_err(Error::from_fault)?;
        let queue = self.device().transfer_queue()?;
        queue.assign(self, &packed)?;
        queue.flush();
        Ok(())
    }

    fn expect_element<T: Element>(&self) -> Result<()> {
        if T::DTYPE == self.dtype() {
            return Ok(());
        }
        Err(invalid!("the array holds {}, but the host's elements are {}", self.dtype(), T::DTYPE))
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

fn host_buffer<T: Element>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot allocate {} bytes on the host", len * size_of::<T>()),
        )
    })
}
