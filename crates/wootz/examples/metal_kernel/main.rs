//! Runs a kernel from a `.metallib`: on the CPU, where a mistake is caught, and then on CUDA if there is a card.
//! The kernel's source is in `row_sums.ll`.

use wootz::metal::{Kernel, Launch, Library};
use wootz::{Array, DType, Device, ErrorKind, Result};

const ROWS: usize = 4;
const WIDTH: usize = 100;

fn main() -> Result<()> {
    let library = Library::from_bytes(include_bytes!("row_sums.metallib"))?;
    let kernel = library.kernel("row_sums")?.constant("squared", true)?;

    let cpu = wootz::cpu();
    let (x, sums) = arrays(&cpu)?;
    launch(&kernel, &x, &sums, WIDTH).run(&cpu.default_queue()?)?;
    println!("sums of squares on {cpu}: {:?}", sums.to_vec::<f32>()?);
    assert_eq!(sums.to_vec::<f32>()?, [100.0, 400.0, 900.0, 1600.0]);

    // With the wrong width a GPU would read past the array, and perhaps never say so.
    launch(&kernel, &x, &sums, WIDTH + 1).run(&cpu.default_queue()?)?;
    let error = sums.to_vec::<f32>().expect_err("the last row runs off the end");
    assert_eq!(error.kind(), ErrorKind::LaunchFailed);
    println!("with a width of {}: {error}", WIDTH + 1);

    match wootz::device("cuda") {
        Ok(gpu) => {
            let (x, sums) = arrays(&gpu)?;
            // SAFETY: the same launch has just passed the CPU's checks.
            unsafe { launch(&kernel, &x, &sums, WIDTH).run_unchecked(&gpu.default_queue()?) }?;
            println!("sums of squares on {gpu}: {:?}", sums.to_vec::<f32>()?);
        }
        Err(error) => println!("skipping CUDA: {error}"),
    }
    Ok(())
}

/// A matrix whose rows are all 1, all 2 and so on, and room for their sums.
fn arrays(device: &Device) -> Result<(Array, Array)> {
    let values: Vec<_> = (0..ROWS * WIDTH).map(|i| (i / WIDTH + 1) as f32).collect();
    Ok((Array::from_slice(device, &[ROWS, WIDTH], &values)?, Array::zeros(device, DType::F32, &[ROWS])?))
}

/// One simdgroup for each row.
fn launch<'a>(kernel: &'a Kernel, x: &'a Array, sums: &'a Array, width: usize) -> Launch<'a> {
    kernel
        .launch([32 * ROWS, 1, 1], [32, 1, 1])
        .buffer("x", x)
        .buffer("sums", sums)
        .value("width", &(width as u32))
}
