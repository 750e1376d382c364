//! Times some of MLX's Metal kernels: a matrix product in the interpreter, or three row kernels on CUDA.
//!
//! `cargo run --release --example metal_speed -- mlx.metallib cpu|cuda`

use std::time::Instant;

use wootz::metal::{Launch, Library};
use wootz::{Array, DType, Device, DeviceKind, Result};

fn main() -> Result<()> {
    let [_, path, device] = &std::env::args().collect::<Vec<_>>()[..] else {
        eprintln!("usage: metal_speed MLX_METALLIB DEVICE");
        std::process::exit(2);
    };
    let (library, device) = (Library::open(path)?, wootz::device(device)?);
    if device.kind() == DeviceKind::Cuda {
        rows(&library, &device)?;
    }
    product(&library, &device)
}

fn rows(library: &Library, device: &Device) -> Result<()> {
    const ROWS: usize = 65536;
    let (x, y, out) = (noise(device, ROWS * 1024)?, noise(device, ROWS * 1024)?, noise(device, ROWS * 1024)?);

    let kernel = library.kernel("block_softmax_float32")?;
    let launch =
        kernel.launch([ROWS * 256, 1, 1], [256, 1, 1]).buffer(0, &x).buffer(1, &out).value(2, &1024i32);
    time("softmax 65536 x 1024", device, &launch)?;

    let kernel = library.kernel("vv_Addfloat32")?;
    let launch = kernel.launch([x.len(), 1, 1], [256, 1, 1]).buffer(0, &x).buffer(1, &y).buffer(2, &out);
    time("add 65536 x 1024", device, &launch)?;

    let kernel = library.kernel("contig_scan_inclusive_sum_float32_float32")?;
    let launch =
        kernel.launch([256, ROWS / 2, 1], [256, 1, 1]).buffer(0, &x).buffer(1, &out).value(2, &1024u64);
    time("row scan 32768 x 1024", device, &launch)
}

fn product(library: &Library, device: &Device) -> Result<()> {
    const N: usize = 512;
    let (a, b, c) =
        (noise(device, N * N)?, noise(device, N * N)?, Array::zeros(device, DType::F32, &[N, N])?);
    let mut kernel = library.kernel("steel_gemm_fused_nn_float32_float32_bm32_bn32_bk16_wm2_wn2")?;
    for constant in ["has_batch", "use_out_source", "do_axpby", "align_M", "align_N", "align_K"] {
        kernel = kernel.constant(constant, constant.starts_with("align"))?;
    }
    // Sizes, row strides, tiles; three 64-bit batch strides; swizzle, steps along K, batch axes and padding.
    let parameters =
        [N, N, N, N, N, N, N / 32, N / 32, 0, 0, 0, 0, 0, 0, 0, N / 16, 1, 0].map(|field| field as i32);
    let launch = kernel.launch([N, N / 16, 2], [32, 2, 2]).buffer("A", &a).buffer("B", &b).buffer("D", &c);
    time("matrix product 512 x 512 x 512", device, &launch.values("params", &parameters))
}

/// Prints the median, over five rounds after a first, of the time for one launch.
fn time(name: &str, device: &Device, launch: &Launch<'_>) -> Result<()> {
    let (queue, launches) = (device.default_queue()?, if device.kind() == DeviceKind::Cpu { 1 } else { 50 });
    let mut times = Vec::new();
    for _ in 0..6 {
        let start = Instant::now();
        for _ in 0..launches {
            // SAFETY: the arrays have the sizes that the kernels are told.
            unsafe { launch.run_unchecked(&queue) }?;
        }
        queue.synchronize()?;
        times.push(start.elapsed() / launches);
    }
    times[1..].sort();
    println!("{name}: {:.1?} on {}", times[3], device.name());
    Ok(())
}

fn noise(device: &Device, len: usize) -> Result<Array> {
    let values: Vec<_> =
        (0..len as u32).map(|i| (i.wrapping_mul(0x9E37_79B9) >> 8) as f32 / (1 << 23) as f32 - 1.0).collect();
    Array::from_slice(device, &[len], &values)
}
