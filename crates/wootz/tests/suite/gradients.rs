//! Every gradient against central differences of its forward operation, in f64, with no reference involved.

use wootz::{Array, ConvOptions, DType, Device, Operation, PoolOptions, Result, op};

use crate::harness::on_each_able;
use crate::harness::random::Random;

fn random(device: &Device, shape: &[usize], seed: u64) -> Result<Array> {
    let mut random = Random::new(seed);
    let values: Vec<f64> = (0..shape.iter().product::<usize>()).map(|_| random.bell()).collect();
    Array::from_slice(device, shape, &values)
}

/// Checks `backward(dy)` against the slope of `sum(dy * forward(x))` along each element of `x`.
fn agree(
    name: &str,
    x: &Array,
    forward: impl Fn(&Array) -> Result<Array>,
    backward: impl Fn(&Array) -> Result<Array>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let device = x.device();
    let dy = random(device, forward(x)?.shape(), 99)?;
    let (weights, dx) = (dy.to_vec::<f64>()?, backward(&dy)?);
    assert_eq!(dx.shape(), x.shape(), "{name} on {device}");
    let loss = |index: usize, step: f64| -> Result<f64> {
        let mut moved = x.to_vec::<f64>()?;
        moved[index] += step;
        let y = forward(&Array::from_slice(device, x.shape(), &moved)?)?.to_vec::<f64>()?;
        Ok(y.iter().zip(&weights).map(|(y, weight)| y * weight).sum())
    };
    for (index, found) in dx.to_vec::<f64>()?.into_iter().enumerate() {
        let slope = (loss(index, STEP)? - loss(index, -STEP)?) / (2.0 * STEP);
        assert!(
            (found - slope).abs() < 1e-6,
            "{name} on {device}, element {index}: {found}, but the slope is {slope}"
        );
    }
    Ok(())
}

#[test]
fn softmax() {
    on_each_able(&[DType::F64], 0, |device| {
        let x = random(device, &[2, 5, 3], 1)?;
        [1, -1].into_iter().try_for_each(|axis| {
            let (plain, log) =
                (|x: &Array| op::softmax(x).axis(axis).run(), |x: &Array| op::logsoftmax(x).axis(axis).run());
            agree("softmax", &x, plain, |dy| op::softmax_grad(dy, &plain(&x)?).axis(axis).run())?;
            agree("logsoftmax", &x, log, |dy| op::logsoftmax_grad(dy, &log(&x)?).axis(axis).run())
        })
    });
}

#[test]
fn conv() {
    on_each_able(&[DType::F64], 0, |device| {
        let (x, w) = (random(device, &[2, 4, 6, 5], 2)?, random(device, &[6, 2, 3, 2], 3)?);
        [ConvOptions::convolution(), ConvOptions::cross_correlation()].into_iter().try_for_each(|options| {
            let options = options.groups(2).stride([2, 1]).padding([2, 0, 1, 2]).dilation([1, 2]);
            let dx = |dy: &Array| op::conv_data_grad(dy, &w, x.shape(), options).run();
            let dw = |dy: &Array| op::conv_filter_grad(&x, dy, w.shape(), options).run();
            agree("conv for x", &x, |x| op::conv(x, &w, options).run(), dx)?;
            agree("conv for w", &w, |w| op::conv(&x, w, options).run(), dw)
        })
    });
}

#[test]
fn pool() {
    on_each_able(&[DType::F64], 0, |device| {
        let x = random(device, &[1, 2, 7, 6], 4)?;
        let options = PoolOptions::new([3, 2]).stride([2, 1]).padding([1, 0, 1, 1]).dilation([1, 2]);
        agree(
            "maxpool",
            &x,
            |x| op::maxpool(x, options).run(),
            |dy| op::maxpool_grad(dy, &x, options).run(),
        )?;
        [options, options.exclude_padding(true)].into_iter().try_for_each(|options| {
            agree(
                "meanpool",
                &x,
                |x| op::meanpool(x, options).run(),
                |dy| op::meanpool_grad(dy, &x, options).run(),
            )
        })
    });
}

#[test]
fn segment_softmax() {
    on_each_able(&[DType::F64], 0, |device| {
        let x = random(device, &[2, 6, 6], 5)?;
        let bounds = op::sequence_bounds(&Array::from_slice(device, &[6], &[1, 1, 1, 0, 2, 2])?).run()?;
        [false, true].into_iter().try_for_each(|causal| {
            let forward = |x: &Array| op::segment_softmax(x, &bounds).causal(causal).run();
            agree("segment_softmax", &x, forward, |dy| {
                op::segment_softmax_grad(dy, &forward(&x)?, &bounds).causal(causal).run()
            })
        })
    });
}

#[test]
fn gather() {
    on_each_able(&[DType::F64], 0, |device| {
        let (x, rows) = (random(device, &[4, 3], 6)?, Array::from_slice(device, &[5], &[2, 0, 2, 3, 2])?);
        let backward = |dy: &Array| op::scatter_add(dy, &rows).axis(0).shape(x.shape()).run();
        agree("gather", &x, |x| op::gather(x, &rows).axis(0).run(), backward)
    });
}
