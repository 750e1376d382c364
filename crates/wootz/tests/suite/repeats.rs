//! A hundred repeats of each floating-point operation give the same bits, at sizes where many threads or blocks share
//! each result.

use wootz::Combine::Sum;
use wootz::DType::{F16, F32, I32};
use wootz::{Array, ConvOptions, DType, Device, DeviceKind, Expr, Operation, PoolOptions, Result, op};

use crate::harness::on_each;

const REPEATS: usize = 100;

/// The inputs of one test on one device.
struct Inputs<'a> {
    device: &'a Device,
    dtype: DType,
    /// A factor for one axis. A card needs more data than a CPU or a software adapter before its blocks can race.
    scale: usize,
}

impl Inputs<'_> {
    fn noise(&self, shape: &[usize], seed: u64) -> Result<Array> {
        Array::full(self.device, self.dtype, shape, Expr::normal(seed) * 0.1)
    }
}

fn for_each_type(test: impl Fn(&Inputs<'_>) -> Result<()>) {
    on_each(|device| {
        let scale = if device.kind() == DeviceKind::Cuda { 16 } else { 1 };
        [F32, F16].into_iter().try_for_each(|dtype| test(&Inputs { device, dtype, scale }))
    });
}

/// All the repeats are queued before the first is read, so that they run back to back.
#[track_caller]
fn repeats(operation: impl Operation) -> Result<()> {
    let results = (0..REPEATS).map(|_| operation.run()).collect::<Result<Vec<_>>>()?;
    let first = results[0].to_bytes()?;
    assert!(first.iter().any(|&byte| byte != 0), "zeros would prove nothing");
    for (repeat, result) in results.iter().enumerate().skip(1) {
        assert!(result.to_bytes()? == first, "repeat {repeat} of {result:?} differs from the first");
    }
    Ok(())
}

#[test]
fn folds_and_softmax() {
    for_each_type(|inputs| {
        let long = 10_001 * inputs.scale;
        for (shape, axis) in [([5, long], 1), ([long, 5], 0)] {
            let (x, y) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
            repeats(op::reduce(Sum, &x).axes(&[axis]))?;
            repeats(op::accumulate(Sum, &x).axis(axis))?;
            repeats(op::softmax(&x).axis(axis))?;
            repeats(op::logsoftmax(&x).axis(axis))?;
            repeats(op::softmax_grad(&x, &y).axis(axis))?;
            repeats(op::logsoftmax_grad(&x, &y).axis(axis))?;
        }
        Ok(())
    });
}

#[test]
fn products() {
    for_each_type(|inputs| {
        let depth = 1024 * inputs.scale;
        let (a, b) = (inputs.noise(&[24, depth], 1)?, inputs.noise(&[depth, 24], 2)?);
        repeats(op::matmul(&a, &b))?;
        let x = inputs.noise(&[depth], 3)?;
        repeats(op::matvecmul(&a, &x))?;
        repeats(op::matvecmul(&b.transpose()?, &x))
    });
}

#[test]
fn convolutions() {
    for_each_type(|inputs| {
        let shape = [2 * inputs.scale, 16, 14, 14];
        let (x, dy) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
        for groups in [1, 16] {
            let options = ConvOptions::convolution().padding([1; 4]).groups(groups);
            let w = inputs.noise(&[16, 16 / groups, 3, 3], 3)?;
            repeats(op::conv(&x, &w, options))?;
            repeats(op::conv_data_grad(&dy, &w, x.shape(), options))?;
            repeats(op::conv_filter_grad(&x, &dy, w.shape(), options))?;
        }
        Ok(())
    });
}

#[test]
fn pooling() {
    for_each_type(|inputs| {
        let (shape, options) =
            ([inputs.scale, 8, 30, 30], PoolOptions::new([3, 3]).stride([1, 1]).padding([1; 4]));
        let (x, dy) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
        repeats(op::maxpool(&x, options))?;
        repeats(op::meanpool(&x, options))?;
        repeats(op::maxpool_grad(&dy, &x, options))?;
        repeats(op::meanpool_grad(&dy, &x, options))
    });
}

#[test]
fn scatter_and_segments() {
    for_each_type(|inputs| {
        let count = 2000 * inputs.scale;
        let rows = Array::full(inputs.device, I32, &[count], (Expr::random_bits(1) % 7).cast(I32))?;
        repeats(op::scatter_add(&inputs.noise(&[count, 8], 2)?, &rows).axis(0).shape(&[7, 8]))?;

        let ids = Array::full(inputs.device, I32, &[100], (Expr::index(0) / 70 + 1).cast(I32))?;
        let (bounds, x) = (op::sequence_bounds(&ids).run()?, inputs.noise(&[inputs.scale, 100, 100], 3)?);
        repeats(op::segment_softmax(&x, &bounds))?;
        repeats(op::segment_softmax_grad(&x, &x, &bounds))
    });
}
