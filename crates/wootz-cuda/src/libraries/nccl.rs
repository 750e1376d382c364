//! Transfers between the cards of several processes, through NCCL, on a stream of their own.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex};

use cudarc::driver::sys::CUstream;
use wootz_backend::link::{Introduce, Link, Transfer};
use wootz_backend::{DType, Region};
use wootz_queue::{Fault, FaultKind, Fence, Memory, Stream, concrete_mut};

use super::lock;
use crate::runtime::{Allocation, CudaStream, Gpu, Handle, Library, address, functions, usable_majors};

type Raw = *mut c_void;
type Status = c_int;

const INVALID_USAGE: Status = 5;
const SUM: c_int = 0;
const BYTE: c_int = 1;
/// Large enough for NCCL to choose its rings.
const WARM_UP_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
#[repr(C)]
struct UniqueId([u8; 128]);

functions! {
    ncclGetUniqueId(*mut UniqueId) -> Status;
    ncclCommInitRank(*mut Raw, c_int, UniqueId, c_int) -> Status;
    ncclCommGetAsyncError(Raw, *mut Status) -> Status;
    ncclCommAbort(Raw) -> Status;
    ncclGetErrorString(Status) -> *const c_char;
    ncclGetLastError(Raw) -> *const c_char;
    ncclAllReduce(u64, u64, usize, c_int, c_int, Raw, CUstream) -> Status;
    ncclReduceScatter(u64, u64, usize, c_int, c_int, Raw, CUstream) -> Status;
    ncclAllGather(u64, u64, usize, c_int, Raw, CUstream) -> Status;
    ncclBroadcast(u64, u64, usize, c_int, c_int, Raw, CUstream) -> Status;
    ncclSend(u64, usize, c_int, c_int, Raw, CUstream) -> Status;
    ncclRecv(u64, usize, c_int, c_int, Raw, CUstream) -> Status;
    ncclGroupStart() -> Status;
    ncclGroupEnd() -> Status;
}

static LIBRARY: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    Library::Nccl
        .load(&usable_majors(), Functions::load)
        .map_err(|why| format!("several ranks on CUDA need NCCL: {why}"))
});

impl Functions {
    fn check(&self, status: Status) -> Result<(), Fault> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: both give C strings that the library keeps, and the second ignores its argument.
        let [sort, detail] = unsafe {
            [(self.ncclGetErrorString)(status), (self.ncclGetLastError)(null_mut())]
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        Err(Fault::new(FaultKind::Launch, format!("NCCL failed: {sort}: {}", detail.trim())))
    }
}

/// One rank's communicator.
pub(crate) struct Nccl {
    gpu: &'static Gpu,
    library: &'static Functions,
    /// The handle of the stream in `open`.
    stream: Handle<CUstream>,
    /// The communicator is `None` once it has been closed.
    open: Mutex<(Option<Handle<Raw>>, CudaStream)>,
}

impl Nccl {
    pub fn connect(
        gpu: &'static Gpu,
        rank: usize,
        size: usize,
        introduce: Introduce<'_>,
    ) -> Result<Self, Fault> {
        let library = || LIBRARY.as_ref().map_err(|why| Fault::new(FaultKind::Unsupported, why));
        let own_address = || {
            let (_current, library, mut id) = (gpu.enter()?, library()?, UniqueId([0; 128]));
            if rank == 0 {
                // SAFETY: `id` outlives the call.
                library.check(unsafe { (library.ncclGetUniqueId)(&mut id) })?;
            }
            Ok(id.0.to_vec())
        };
        let id = UniqueId(introduce(own_address())?.try_into().expect("it is rank 0's id"));
        let (_current, library, stream, mut raw) =
            (gpu.enter()?, library()?, CudaStream::urgent(gpu)?, null_mut());
        // SAFETY: the card's context is current, and `raw` outlives the call.
        let status = unsafe { (library.ncclCommInitRank)(&mut raw, size as c_int, id, rank as c_int) };
        library.check(status).map_err(|fault| match status {
            INVALID_USAGE => Fault::new(fault.kind, format!("{fault}; each rank needs a card of its own")),
            _ => fault,
        })?;
        let this = Self {
            gpu,
            library,
            stream: Handle(stream.raw()),
            open: Mutex::new((Some(Handle(raw)), stream)),
        };
        // NCCL connects each of its algorithms on first use, and that cannot be broken off.
        let memory = Allocation::new(gpu, WARM_UP_BYTES)?;
        memory.write(0, &vec![0; WARM_UP_BYTES])?;
        for bytes in [4, WARM_UP_BYTES] {
            let region = Region { memory: &memory, offset: 0, bytes };
            this.start(&Transfer::AllReduce(DType::F32), region, region)?.wait()?;
        }
        Ok(this)
    }
}

fn number(dtype: DType) -> c_int {
    match dtype {
        DType::I8 => 0,
        DType::U8 => BYTE,
        DType::I32 => 2,
        DType::U32 => 3,
        DType::I64 => 4,
        DType::U64 => 5,
        DType::F16 => 6,
        DType::F32 => 7,
        DType::F64 => 8,
        DType::BF16 => 9,
        _ => unreachable!("a transfer does not add {dtype}"),
    }
}

impl Link for Nccl {
    fn follow(&self, stream: &mut dyn Stream) -> Result<(), Fault> {
        // SAFETY: both are live streams of this card.
        unsafe { self.gpu.order(concrete_mut::<CudaStream>(stream).raw(), self.stream.0) }
    }

    fn start(&self, transfer: &Transfer, src: Region<'_>, dst: Region<'_>) -> Result<Arc<dyn Fence>, Fault> {
        let (_current, nccl, mut open) = (self.gpu.enter()?, self.library, lock(&self.open));
        let Some(Handle(raw)) = open.0 else {
            return Err(Fault::new(FaultKind::Launch, "NCCL has been closed"));
        };
        let (from, to, stream) = (address(&src), address(&dst), self.stream.0);
        // SAFETY: the context is current and the communicator is open. The regions are as large as the transfer needs,
        // and the launch that binds them ends only after the fence.
        let status = unsafe {
            match *transfer {
                Transfer::AllToAll { ref sent, ref received } => {
                    nccl.check((nccl.ncclGroupStart)())?;
                    let mut status = 0;
                    for (call, mut start, lengths) in
                        [(nccl.ncclSend, from, sent), (nccl.ncclRecv, to, received)]
                    {
                        for (peer, &bytes) in lengths.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
                            status = status.max(call(start, bytes, BYTE, peer as c_int, raw, stream));
                            start += bytes as u64;
                        }
                    }
                    status.max((nccl.ncclGroupEnd)())
                }
                _ if dst.bytes == 0 => 0,
                Transfer::AllReduce(dtype) => {
                    (nccl.ncclAllReduce)(from, to, dst.bytes / dtype.size(), number(dtype), SUM, raw, stream)
                }
                Transfer::ReduceScatter(dtype) => (nccl.ncclReduceScatter)(
                    from,
                    to,
                    dst.bytes / dtype.size(),
                    number(dtype),
                    SUM,
                    raw,
                    stream,
                ),
                Transfer::AllGather => (nccl.ncclAllGather)(from, to, src.bytes, BYTE, raw, stream),
                Transfer::Broadcast(root) => {
                    (nccl.ncclBroadcast)(from, to, dst.bytes, BYTE, root as c_int, raw, stream)
                }
            }
        };
        nccl.check(status).map(|()| open.1.commit(false))
    }

    fn precede(&self, stream: &mut dyn Stream) -> Result<(), Fault> {
        // SAFETY: both are live streams of this card.
        unsafe { self.gpu.order(self.stream.0, concrete_mut::<CudaStream>(stream).raw()) }
    }

    fn fault(&self) -> Option<Fault> {
        let (open, mut status) = (self.open.try_lock().ok()?, 0);
        // SAFETY: the communicator is open, and `status` outlives the call.
        let asked = unsafe { (self.library.ncclCommGetAsyncError)(open.0?.0, &mut status) };
        self.library.check(asked.max(status)).err()
    }

    fn close(&self) {
        let (_current, raw) = (self.gpu.enter(), lock(&self.open).0.take());
        // SAFETY: the communicator was open, and nothing else has it now.
        raw.inspect(|raw| _ = unsafe { (self.library.ncclCommAbort)(raw.0) });
    }
}
