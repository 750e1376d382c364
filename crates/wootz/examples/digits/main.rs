//! Trains a small convolutional network to read handwritten digits.
//!
//!     cargo run --release --example digits
//!
//! It runs on the best device present, or the one that `WOOTZ_DEVICE` names. The data's credit is in `CREDITS.md`;
//! an argument names another file with the same tensors.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use wootz::Combine::Sum;
use wootz::DType::{F32, I32};
use wootz::{Array, ConvOptions, Device, Expr, Operation, PoolOptions, Result, io, op};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.safetensors");
const BATCH: usize = 64;
const ROUNDS: u64 = 12;
const STEPS_PER_ROUND: u32 = 50;
const RATE: f32 = 0.05;
const MOMENTUM: f32 = 0.9;

const CONV: ConvOptions = ConvOptions::cross_correlation().padding([1; 4]);
const POOL: PoolOptions = PoolOptions::new([2, 2]);
/// The weights and biases of two convolutions and a dense layer.
const SHAPES: [&[usize]; 6] =
    [&[16, 1, 3, 3], &[1, 16, 1, 1], &[32, 16, 3, 3], &[1, 32, 1, 1], &[10, 512], &[1, 10]];

/// The parameters, or their gradients. They are views of one array, so that one operation can update them all.
struct Parameters {
    all: Array,
    parts: [Array; 6],
}

/// What the backward pass needs of the forward one.
struct Activations {
    first: Array,
    second: Array,
    pooled: Array,
    probabilities: Array,
}

impl Parameters {
    fn zeros(device: &Device) -> Result<Self> {
        let sizes = SHAPES.map(|shape| shape.iter().product::<usize>());
        let all = Array::zeros(device, F32, &[sizes.iter().sum()])?;
        let (mut parts, mut start) = (Vec::new(), 0);
        for (shape, size) in SHAPES.into_iter().zip(sizes) {
            parts.push(all.slice(0, start..start + size)?.reshape(shape)?);
            start += size;
        }
        Ok(Self { all, parts: parts.try_into().expect("one for each shape") })
    }

    fn random(device: &Device) -> Result<Self> {
        let this = Self::zeros(device)?;
        for (seed, weight) in this.parts.iter().step_by(2).enumerate() {
            let inputs = weight.len() / weight.shape()[0];
            weight.assign(Expr::normal(seed) / (inputs as f32).sqrt())?;
        }
        Ok(this)
    }

    fn forward(&self, images: &Array) -> Result<Activations> {
        let [w1, b1, w2, b2, w3, b3] = &self.parts;
        let first = (op::conv(images, w1, CONV).run()? + b1).max(0).run()?;
        let second = (op::conv(&first, w2, CONV).run()? + b2).max(0).run()?;
        let pooled = op::maxpool(&second, POOL).run()?;
        let features = pooled.reshape(&[images.shape()[0], 512])?;
        let logits = (op::matmul(&features, &w3.transpose()?).run()? + b3).run()?;
        Ok(Activations { first, second, pooled, probabilities: op::softmax(&logits).run()? })
    }

    /// Writes the gradient of the mean cross-entropy into `gradients`.
    fn backward(&self, images: &Array, labels: &Array, seen: &Activations, gradients: &Self) -> Result<()> {
        let ([_, _, w2, _, w3, _], [dw1, db1, dw2, db2, dw3, db3]) = (&self.parts, &gradients.parts);
        let d_logits = ((&seen.probabilities - Expr::index(1).eq(labels)) / BATCH).run()?;
        db3.assign(op::reduce(Sum, &d_logits))?;
        dw3.assign(op::matmul(&d_logits.transpose()?, &seen.pooled.reshape(&[BATCH, 512])?))?;

        let d_pooled = op::matmul(&d_logits, w3).run()?.reshape(seen.pooled.shape())?;
        d_pooled.assign(&d_pooled * seen.pooled.expr().gt(0))?;
        db2.assign(op::reduce(Sum, &d_pooled))?;
        let d_second = op::maxpool_grad(&d_pooled, &seen.second, POOL).run()?;
        dw2.assign(op::conv_filter_grad(&seen.first, &d_second, dw2.shape(), CONV))?;

        let d_first = op::conv_data_grad(&d_second, w2, seen.first.shape(), CONV).run()?;
        d_first.assign(&d_first * seen.first.expr().gt(0))?;
        db1.assign(op::reduce(Sum, &d_first))?;
        dw1.assign(op::conv_filter_grad(images, &d_first, dw1.shape(), CONV))
    }
}

/// The mean over the rows of each row's sum.
fn per_row(values: Expr) -> Result<f32> {
    let values = values.cast(F32).run()?;
    Ok(op::reduce(Sum, &values).run()?.to_vec::<f32>()?[0] / values.shape()[0] as f32)
}

fn main() -> Result<()> {
    let device = wootz::default_device()?;
    let data = io::load_all(&device, std::env::args_os().nth(1).unwrap_or(DATA.into()))?;
    let (images, labels) = ((&data["train.images"] / 16.0).run()?, &data["train.labels"]);
    println!("Training on {} digits, on {device} ({})", labels.len(), device.name());

    let (model, gradients) = (Parameters::random(&device)?, Parameters::zeros(&device)?);
    let velocity = Array::zeros(&device, F32, model.all.shape())?;
    // In an array, so that each replay draws another batch.
    let seed = Array::full(&device, I32, &[], 100)?;
    let (step, losses) = device.record(|| {
        seed.assign(&seed + 1)?;
        let rows = Array::full(&device, I32, &[BATCH], (Expr::random_bits(&seed) % labels.len()).cast(I32))?;
        let (images, labels) =
            (op::gather(&images, &rows).axis(0).run()?, op::gather(labels, &rows).axis(0).run()?);
        let seen = model.forward(&images)?;
        model.backward(&images, &labels, &seen, &gradients)?;
        velocity.assign(&velocity * MOMENTUM + &gradients.all)?;
        model.all.assign(&model.all - &velocity * RATE)?;
        // Only an expression: it is not part of the step, and runs when the loss is wanted.
        Ok(Expr::index(1).eq(labels).select(-seen.probabilities.expr().ln(), 0))
    })?;

    let style = ProgressStyle::with_template("{bar:40} {percent}% {msg}").expect("a valid template");
    let (progress, mut times) = (ProgressBar::new(ROUNDS).with_style(style), Vec::new());
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..STEPS_PER_ROUND).try_for_each(|_| step.replay())?;
        device.synchronize()?;
        times.push(start.elapsed() / STEPS_PER_ROUND);
        progress.set_message(format!("loss {:.4}", per_row(losses.clone())?));
        progress.inc(1);
    }
    progress.finish();
    times.sort();
    println!("A step of {BATCH} digits took {:.1?}", times[times.len() / 2]);

    let (images, labels) = ((&data["test.images"] / 16.0).run()?, &data["test.labels"]);
    let probabilities = model.forward(&images)?.probabilities;
    let ranking = op::sortperm(&probabilities).axis(1).along_axis(true).reverse(true).run()?;
    let accuracy = per_row(ranking.slice(1, ..1)?.expr().eq(labels))?;
    println!("{:.1}% of {} held-out digits are right", 100.0 * accuracy, labels.len());
    Ok(())
}
