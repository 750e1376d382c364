//! Trains a small convolutional network to read handwritten digits.
//!
//!     cargo run --release --example digits
//!
//! It runs on the best device present, or the one that `WOOTZ_DEVICE` names. The data's credit is in `CREDITS.md`;
//! an argument names another file with the same tensors. Under `mpirun`, each rank takes a batch of its own.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use wootz::DType::I32;
use wootz::{Array, Arrays, ConvOptions, Expr, Operation, PoolOptions, Result, io, nn, op, optim};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.safetensors");
const BATCH: usize = 64;
const ROUNDS: u64 = 12;
const STEPS_PER_ROUND: u32 = 50;
const RATE: f32 = 0.05;
const MOMENTUM: f64 = 0.9;

#[derive(Arrays)]
struct Model {
    first: nn::Conv2d,
    second: nn::Conv2d,
    dense: nn::Linear,
}

impl Model {
    fn new(init: &nn::Init) -> Result<Self> {
        let same_size = ConvOptions::cross_correlation().padding([1; 4]);
        Ok(Self {
            first: init.conv2d([16, 1, 3, 3], same_size)?,
            second: init.conv2d([32, 16, 3, 3], same_size)?,
            dense: init.linear(512, 10)?,
        })
    }

    fn forward(&self, images: &Array) -> Result<Array> {
        let x = nn::relu(self.first.forward(images)?).run()?;
        let x = nn::relu(op::maxpool(&self.second.forward(&x)?, PoolOptions::new([2, 2])).run()?).run()?;
        self.dense.forward(&x.reshape(&[images.shape()[0], 512])?)
    }
}

fn main() -> Result<()> {
    let world = wootz::distributed::world()?;
    let (device, is_first, batch) = (world.device(), world.rank() == 0, world.size() * BATCH);
    let data = io::load_all(device, std::env::args_os().nth(1).unwrap_or(DATA.into()))?;
    let (images, labels) = ((&data["train.images"] / 16.0).run()?, data["train.labels"].squeeze(1)?);
    if is_first {
        println!("Training on {} digits, on {device} ({})", labels.len(), device.name());
    }

    let model = Model::new(&nn::Init::new(device, 0))?;
    let optimiser = optim::Sgd::new(&model, MOMENTUM)?;
    let (seed, loss) = (Array::full(device, I32, &[], 100)?, Array::zeros(device, images.dtype(), &[])?);
    let step = wootz::compile(|(): &()| {
        seed.assign(&seed + 1)?;
        let rows = Array::full(device, I32, &[batch], (Expr::random_bits(&seed) % labels.len()).cast(I32))?;
        let rows = rows.slice(0, world.rank() * BATCH..(world.rank() + 1) * BATCH)?;
        let (images, labels) = (images.gather(0, &rows)?, labels.gather(0, &rows)?);
        let own =
            wootz::value_and_grad(&model, |model| nn::cross_entropy(&model.forward(&images)?, &labels))?;
        let (value, gradients) = world.average_gradients(&own)?;
        optimiser.update(&model, &gradients, RATE)?;
        loss.assign(value)
    });

    let style = ProgressStyle::with_template("{bar:40} {percent}% {msg}").expect("a valid template");
    let progress = if is_first { ProgressBar::new(ROUNDS).with_style(style) } else { ProgressBar::hidden() };
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..STEPS_PER_ROUND).try_for_each(|_| step.call(&()))?;
        progress.set_message(format!("loss {:.4}", loss.item::<f32>()?));
        times.push(start.elapsed() / STEPS_PER_ROUND);
        progress.inc(1);
    }
    progress.finish();
    if !is_first {
        return Ok(());
    }
    times.sort();
    println!("A step of {batch} digits took {:.1?}", times[times.len() / 2]);

    let (images, labels) = ((&data["test.images"] / 16.0).run()?, &data["test.labels"]);
    let accuracy: f32 = model.forward(&images)?.argmax(1)?.expr().eq(labels).mean(..)?.item()?;
    println!("{:.1}% of {} held-out digits are right", 100.0 * accuracy, labels.len());
    Ok(())
}
