//! For tests: running a recipe that the planners would not necessarily choose.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use half::{bf16, f16};
use wootz_backend::Backend;
use wootz_backend::DType::{self, BF16, F16, F32, I64};
use wootz_backend::task::Operand;
use wootz_queue::{Fault, FaultKind, Memory, Scheduler, Stream};

use super::{Allocation, Builder, Card, CudaStream, Gpu, Invocation};
use crate::Cuda;

/// The first card; or, unless `WOOTZ_TEST_DEVICES` asks for one, a visible note that there is none.
pub(crate) fn gpu() -> Option<&'static Gpu> {
    static GPU: LazyLock<Result<&'static Gpu, Fault>> = LazyLock::new(|| {
        let cuda = Cuda(Gpu::open(0)?);
        // Timing runs and probes borrow from the pool, which must outlive the tests.
        cuda.attach(Box::leak(Box::new(Scheduler::new(Arc::new(Cuda(cuda.0)), NonZeroUsize::MIN))));
        Ok(cuda.0)
    });
    let absent = |fault: &&Fault| {
        let asked = std::env::var("WOOTZ_TEST_DEVICES").is_ok_and(|names| names.contains("cuda"));
        assert!(!asked, "a CUDA card was asked for: {fault}");
        writeln!(std::io::stderr(), "skipped running on a CUDA card: {fault}").unwrap();
    };
    GPU.as_ref().inspect_err(absent).ok().copied()
}

/// What a recipe is run on.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    /// The bytes of each operand.
    pub contents: &'a [Vec<u8>],
    /// How many of them, at their start, are outputs.
    pub outputs: usize,
    pub scalars: &'a [u64],
    /// How many bytes into its memory each is placed.
    pub offset: usize,
}

/// The bytes that follow each output, which must stay as they are.
const GUARD: [u8; 256] = [0x5a; 256];

impl<'a> Trial<'a> {
    /// With one output and no scalars.
    pub fn new(contents: &'a [Vec<u8>], offset: usize) -> Self {
        Self { contents, outputs: 1, scalars: &[], offset }
    }

    /// Runs what `write` plans for `card`, and gives the outputs. Scratch memory starts as NaNs. A data error
    /// is a fault.
    pub fn run(
        self,
        gpu: &'static Gpu,
        card: &Card,
        write: impl FnOnce(&mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<Vec<Vec<u8>>, Fault> {
        let Self { contents, outputs, scalars, offset } = self;
        let _current = gpu.enter()?;
        let align = 1 << (offset | 16).trailing_zeros();
        let operands =
            Vec::from_iter(contents.iter().map(|bytes| Operand { bytes: bytes.len(), align, aliases: None }));
        let mut builder = Builder::new(card, Some(gpu), &operands, outputs);
        write(&mut builder)?;
        let plan = builder.load(gpu)?;

        let filled = |offset: usize, bytes: &[u8]| {
            let memory = Allocation::new(gpu, (offset + bytes.len()).next_multiple_of(16))?;
            memory.write(offset, bytes).map(|()| memory)
        };
        let guarded = |(index, bytes): (usize, &Vec<u8>)| match index < outputs {
            true => filled(offset, &[bytes, &GUARD[..]].concat()),
            false => filled(offset, bytes),
        };
        let memory = contents.iter().enumerate().map(guarded).collect::<Result<Vec<_>, _>>()?;
        let scratch = filled(0, &vec![0xff; plan.scratch_bytes + 1])?;
        let operands = &Vec::from_iter(memory.iter().map(|memory| memory.address + offset as u64));
        let mut stream = CudaStream::new(gpu)?;
        let (scratch, status) = (scratch.address, stream.status_address(0)?);
        let launched = plan.run(&mut Invocation {
            stream: &mut stream,
            operands,
            scratch,
            status,
            scalars,
            constant: &[],
        });
        let data_errors = stream.commit(false).wait()?;
        launched?;
        if !data_errors.is_empty() {
            return Err(Fault::new(FaultKind::Launch, "a data error"));
        }
        let read = |(memory, before): (&Allocation, &Vec<u8>)| {
            let mut output = vec![0; before.len() + GUARD.len()];
            memory.read(offset, &mut output)?;
            assert!(output.split_off(before.len()) == GUARD, "it wrote past the end of an output");
            Ok(output)
        };
        memory.iter().zip(contents).take(outputs).map(read).collect()
    }
}

/// Whole numbers from -2 to 2, whose sums are exact.
pub(crate) fn values(count: usize, seed: usize) -> Vec<f64> {
    (0..count).map(|i| ((i + seed).wrapping_mul(0x9e37_79b9) >> 13) % 5).map(|n| n as f64 - 2.0).collect()
}

pub(crate) fn bytes(dtype: DType, values: &[f64]) -> Vec<u8> {
    let of = |&value: &f64| match dtype {
        F16 => f16::from_f64(value).to_le_bytes().to_vec(),
        BF16 => bf16::from_f64(value).to_le_bytes().to_vec(),
        F32 => (value as f32).to_le_bytes().to_vec(),
        I64 => (value as i64).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    values.iter().flat_map(of).collect()
}

pub(crate) fn value(dtype: DType, bytes: &[u8]) -> f64 {
    match dtype {
        F16 => bytemuck::pod_read_unaligned::<f16>(bytes).into(),
        BF16 => bytemuck::pod_read_unaligned::<bf16>(bytes).into(),
        F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
        I64 => bytemuck::pod_read_unaligned::<i64>(bytes) as f64,
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}
