//! For tests: running a recipe that the planners would not necessarily choose.

use std::io::Write;
use std::sync::LazyLock;

use half::{bf16, f16};
use wootz_backend::DType::{self, BF16, F16, F32};
use wootz_backend::task::Operand;
use wootz_queue::{Fault, Memory, Stream};

use super::{Allocation, Builder, Call, Card, Gpu, Lane};

/// The first card; or, unless `WOOTZ_TEST_DEVICES` asks for one, a visible note that there is none.
pub(crate) fn gpu() -> Option<&'static Gpu> {
    static GPU: LazyLock<Result<&'static Gpu, Fault>> = LazyLock::new(|| Gpu::open(0));
    let absent = |fault: &&Fault| {
        let asked = std::env::var("WOOTZ_TEST_DEVICES").is_ok_and(|names| names.contains("cuda"));
        assert!(!asked, "a CUDA card was asked for: {fault}");
        writeln!(std::io::stderr(), "skipped running on a CUDA card: {fault}").unwrap();
    };
    GPU.as_ref().inspect_err(absent).ok().copied()
}

/// Runs what `write` plans for `card` on the output and inputs in `contents`, each placed `offset` bytes
/// into its memory, and gives the output. Scratch memory starts as NaNs.
pub(crate) fn run(
    gpu: &'static Gpu,
    card: &Card,
    contents: &[Vec<u8>],
    offset: usize,
    write: impl FnOnce(&mut Builder<'_>) -> Result<(), Fault>,
) -> Result<Vec<u8>, Fault> {
    gpu.bind()?;
    let align = 1 << (offset | 16).trailing_zeros();
    let operands =
        Vec::from_iter(contents.iter().map(|bytes| Operand { bytes: bytes.len(), align, aliases: None }));
    let mut builder = Builder::new(card, Some(gpu), &operands);
    write(&mut builder)?;
    let plan = builder.load(gpu)?;

    let filled = |offset: usize, bytes: &[u8]| {
        let memory = Allocation::new(gpu, (offset + bytes.len()).next_multiple_of(16))?;
        memory.write(offset, bytes).map(|()| memory)
    };
    let memory = contents.iter().map(|bytes| filled(offset, bytes)).collect::<Result<Vec<_>, _>>()?;
    let scratch = filled(0, &vec![0xff; plan.scratch_bytes + 1])?;
    let addresses = Vec::from_iter(memory.iter().map(|memory| memory.address + offset as u64));
    let mut lane = Lane::new(gpu)?;
    let launched = plan.run(&mut Call {
        lane: &mut lane,
        operands: &addresses,
        scratch: scratch.address,
        status: 0,
        scalars: &[],
    });
    lane.commit(false).wait().and(launched)?;
    let mut output = vec![0; contents[0].len()];
    memory[0].read(offset, &mut output).map(|()| output)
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
        _ => value.to_le_bytes().to_vec(),
    };
    values.iter().flat_map(of).collect()
}

pub(crate) fn value(dtype: DType, bytes: &[u8]) -> f64 {
    match dtype {
        F16 => bytemuck::pod_read_unaligned::<f16>(bytes).into(),
        BF16 => bytemuck::pod_read_unaligned::<bf16>(bytes).into(),
        F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}
