//! Sharing arrays with other libraries through [DLPack](https://dmlc.github.io/dlpack/latest/), with no copy, on the
//! CPU and CUDA.
//!
//! ```
//! use wootz::dlpack::{self, ManagedTensorVersioned, Stream};
//! use wootz::Array;
//!
//! # fn main() -> wootz::Result<()> {
//! let ours = Array::from_slice(&wootz::cpu(), &[3], &[1, 2, 3])?;
//! let tensor = dlpack::export::<ManagedTensorVersioned>(&ours, Stream::DEFAULT)?;
//! // SAFETY: the tensor is valid, and this call is its only consumer.
//! let shared = unsafe { dlpack::import(tensor) }?;
//! shared.assign(&shared * 2)?;
//! assert_eq!(ours.to_vec::<i32>()?, [2, 4, 6]);
//! # Ok(()) }
//! ```
//!
//! While another library can reach an array's memory, wootz's work on it keeps in step with that library's. On the CPU
//! such work has ended when the call returns. On CUDA it runs on the legacy default stream, and the
//! host does not wait, unless the work may leave a data error in that memory, which the other library could not see.

use std::ffi::c_void;
use std::ptr::NonNull;

use wootz_core::raw::{self, Loan};

use crate::{Array, DType, Device, DeviceKind, Error, ErrorKind, MAX_RANK, Result};

/// DLPack's code for each type. The bits are those of one element.
const TYPES: [(u8, &[DType]); 6] = [
    (0, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (1, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (2, &[DType::F16, DType::F32, DType::F64]),
    (4, &[DType::BF16]),
    (5, &[DType::C32, DType::C64]),
    (6, &[DType::Bool]),
];

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED_HOST: i32 = 3;
const WEBGPU: i32 = 15;
const READ_ONLY: u64 = 1;

/// DLPack's type and number for `device`.
pub fn device_code(device: &Device) -> (i32, i32) {
    let index = raw::device_index(device) as i32;
    match device.kind() {
        DeviceKind::Cpu => (CPU, 0),
        DeviceKind::Cuda => (CUDA, index),
        _ => (WEBGPU, index),
    }
}

/// The device whose arrays can use memory with DLPack's type and number.
///
/// # Errors
/// It is neither the host nor a CUDA card, or that card is absent.
pub fn device_of((kind, index): (i32, i32)) -> Result<Device> {
    match kind {
        CPU | PINNED_HOST => Ok(crate::cpu()),
        CUDA => crate::device(&format!("cuda:{index}")),
        _ => Err(unsupported(format!("DLPack's device type {kind} is neither the CPU nor CUDA"))),
    }
}

/// The CUDA stream on which the consumer of an export will use it. The CPU ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// The legacy default stream.
    pub const DEFAULT: Self = Self(1);

    /// The stream with this handle, as `cudaStream_t` has it.
    ///
    /// # Safety
    /// It belongs to the primary context of the array's card, and lives until [`export`] has returned.
    pub const unsafe fn from_raw(handle: usize) -> Self {
        Self(if handle == 0 { 1 } else { handle })
    }
}

/// `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`, of DLPack 1. Cast a pointer to or from any other binding's.
#[repr(C)]
pub struct ManagedTensorVersioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// `DLManagedTensor`, from before DLPack 1. It cannot say whether it may be written, so wootz does not write one.
#[repr(C)]
pub struct ManagedTensor {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// [`ManagedTensorVersioned`] or [`ManagedTensor`].
#[expect(private_bounds)]
pub trait Managed: Form {}

impl<M: Form> Managed for M {}

trait Form: Sized + 'static {
    fn new(tensor: Tensor, is_read_only: bool) -> Result<Self>;

    /// The tensor, and whether it is read-only.
    fn open(&self) -> Result<(&Tensor, bool)>;

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Form for ManagedTensorVersioned {
    fn new(tensor: Tensor, is_read_only: bool) -> Result<Self> {
        let flags = if is_read_only { READ_ONLY } else { 0 };
        Ok(Self { version: [1, 0], context: std::ptr::null_mut(), deleter: Some(end_export), flags, tensor })
    }

    fn open(&self) -> Result<(&Tensor, bool)> {
        match self.version {
            [1, _] => Ok((&self.tensor, self.flags & READ_ONLY != 0)),
            [major, minor] => Err(unsupported(format!("it is of DLPack {major}.{minor}, expected 1"))),
        }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Form for ManagedTensor {
    fn new(tensor: Tensor, is_read_only: bool) -> Result<Self> {
        if is_read_only {
            return Err(unsupported("the array is read-only, and DLPack before 1.0 cannot say so".into()));
        }
        Ok(Self { tensor, context: std::ptr::null_mut(), deleter: Some(end_export) })
    }

    fn open(&self) -> Result<(&Tensor, bool)> {
        Ok((&self.tensor, true))
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

/// What a consumer points to the start of.
#[repr(C)]
struct Export<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    _loan: Loan,
}

/// # Safety
/// `managed` came from [`export`], and is not used again.
unsafe extern "C" fn end_export<M>(managed: *mut M) {
    // SAFETY: it is the first field of a boxed `Export`.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

/// Lends `array` to the consumer of the result, who calls its deleter once, from any thread.
///
/// The work on the array so far comes before whatever is then put on `stream`. The consumer may call the deleter while
/// its own work is still queued, on any stream: the memory is not reused until that has ended.
///
/// # Errors
/// Failed work has spoiled the array; it is on wgpu; it is read-only and `M` cannot say so; or this thread is
/// recording or tracing.
#[track_caller]
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn export<M: Managed>(array: &Array, stream: Stream) -> Result<NonNull<M>> {
    let loan = Loan::new(array, |ours| {
        #[cfg(feature = "cuda")]
        if stream != Stream::DEFAULT {
            // SAFETY: only CUDA has streams to order, and the maker of `stream` vouched for it.
            return unsafe { wootz_cuda::Cuda::order_before(ours, stream.0) };
        }
        Ok(())
    })?;
    let (dtype, rank) = (array.dtype(), array.rank());
    let numbers: Vec<_> = array.shape().iter().chain(array.strides()).map(|&number| number as i64).collect();
    let tensor = Tensor {
        data: std::ptr::with_exposed_provenance_mut(loan.address),
        device: device_code(array.device()).into(),
        rank: rank as i32,
        code: TYPES.iter().find(|(_, types)| types.contains(&dtype)).expect("each type has a code").0,
        bits: 8 * dtype.size() as u8,
        lanes: 1,
        shape: numbers.as_ptr(),
        strides: numbers[rank..].as_ptr(),
        byte_offset: 0,
    };
    let managed = M::new(tensor, loan.is_read_only)?;
    Ok(NonNull::from(Box::leak(Box::new(Export { managed, _shape_and_strides: numbers, _loan: loan })))
        .cast())
}

/// A tensor whose deleter is ours to call.
struct Owner<M: Form>(NonNull<M>);

// SAFETY: the caller of `import` promised that any thread may call the deleter, and nothing else is done with it.
unsafe impl<M: Form> Send for Owner<M> {}
// SAFETY: it has no methods.
unsafe impl<M: Form> Sync for Owner<M> {}

impl<M: Form> Drop for Owner<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor is valid until this one call.
        unsafe { self.0.as_ref().deleter().inspect(|deleter| deleter(self.0.as_ptr())) };
    }
}

/// An array in the memory of `managed`, which this takes over even if it fails. The deleter is called after the
/// array's last handle has gone and its last work has been seen to end, during some later call of wootz's.
///
/// Any number of imports may overlap each other, or arrays that were exported. The array cannot be written if the
/// tensor is read-only or its elements overlap.
///
/// # Safety
/// - `managed` is a valid tensor that nobody else will delete, and any thread may call its deleter.
/// - Every byte from its first element to its last is readable until then. On CUDA kernels may also read, and ignore,
///   the rest of the aligned 16 bytes at either end, which lie in the same page.
/// - On CUDA the memory is of the card's primary context, and the work that is pending on it comes before what is
///   now put on the legacy default stream. On the CPU none is pending.
/// - No other thread, or stream but that one, writes the memory while wootz uses it, or uses it while wootz writes it.
///
/// # Errors
/// [`Unsupported`](ErrorKind::Unsupported) for another device or element type, a negative stride or a misaligned
/// address; [`InvalidArgument`](ErrorKind::InvalidArgument) for a shape that no array can have.
pub unsafe fn import<M: Managed>(managed: NonNull<M>) -> Result<Array> {
    let owner = Owner(managed);
    // SAFETY: it is valid for as long as `owner` lives.
    let (tensor, is_read_only) = unsafe { managed.as_ref() }.open()?;
    let (device, dtype) = (device_of(tensor.device.into())?, tensor.dtype()?);
    let invalid = |message| Error::new(ErrorKind::InvalidArgument, message);
    let rank = usize::try_from(tensor.rank).ok().filter(|&rank| rank <= MAX_RANK);
    let rank =
        rank.ok_or_else(|| invalid(format!("it has {} axes, and the most is {MAX_RANK}", tensor.rank)))?;
    let list = |start: *const i64| {
        // SAFETY: each list that is there has a number for each axis.
        (rank > 0 && !start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, rank) })
    };
    let extent =
        |&extent: &i64| usize::try_from(extent).map_err(|_| invalid(format!("an extent is {extent}")));
    let shape = list(tensor.shape).unwrap_or_default().iter().map(extent).collect::<Result<Vec<_>>>()?;
    let layout = raw::foreign_layout(dtype, &shape, list(tensor.strides))?;
    if layout.count == 0 {
        return raw::alloc(&device, dtype, &shape);
    }
    if tensor.data.is_null() {
        return Err(invalid("it has elements, but no memory".into()));
    }
    let start = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
    let bytes = layout.span * dtype.size();
    #[cfg(feature = "cuda")]
    if let Some(cuda) = raw::backend::<wootz_cuda::Cuda>(&device)? {
        // SAFETY: the caller's promise, which holds until `owner` is dropped.
        let memory = unsafe { cuda.borrow(start.addr(), bytes, Box::new(owner)) };
        return raw::adopt(&device, memory, dtype, layout, is_read_only);
    }
    // SAFETY: as above.
    let memory = unsafe { wootz_cpu::Cpu::borrow(start, bytes, Box::new(owner)) };
    raw::adopt(&device, memory, dtype, layout, is_read_only)
}

/// Calls the deleter of a tensor that nobody has taken.
///
/// # Safety
/// `managed` is a valid tensor, which is not used again.
pub unsafe fn delete<M: Managed>(managed: NonNull<M>) {
    drop(Owner(managed));
}

impl Tensor {
    fn dtype(&self) -> Result<DType> {
        let Self { code, bits, lanes, .. } = *self;
        let mut types =
            TYPES.iter().filter(|(known, _)| *known == code && lanes == 1).flat_map(|(_, types)| *types);
        let found = types.find(|dtype| 8 * dtype.size() == usize::from(bits));
        found.copied().ok_or_else(|| {
            unsupported(format!("wootz has no type like DLPack's of code {code}, with {lanes} x {bits} bits"))
        })
    }
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
