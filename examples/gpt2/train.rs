//! `gpt2 train`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use wootz::DType::{BF16, F32, I32, I64};
use wootz::distributed::Group;
use wootz::{Array, Arrays, DeviceKind, Expr, Operation, io, nn, op, optim};

use crate::files::{Files, WEIGHTS};
use crate::model::Gpt2;
use crate::text::{self, Batch, Corpus};

const WARM_UP_STEPS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Options {
    /// The text to learn from. Blank lines part its documents.
    text: PathBuf,
    /// The folder for the model. If it has a checkpoint, training resumes from that.
    #[arg(short, long)]
    output: PathBuf,
    /// The step at which training ends.
    #[arg(long, default_value_t = 200)]
    steps: usize,
    /// The tokens in a step, for each rank.
    #[arg(long, default_value = "1024")]
    batch: NonZeroUsize,
    /// The learning rate, after ten steps of warming up.
    #[arg(long, default_value_t = 1e-4)]
    rate: f64,
    /// The steps between checkpoints.
    #[arg(long, default_value = "100")]
    save_every: NonZeroUsize,
}

/// It is one file, so that a killed run leaves all of it or none.
#[derive(Arrays)]
struct Checkpoint {
    transformer: Gpt2,
    optimiser: optim::AdamW,
    steps: Array,
}

fn loss(model: &Gpt2, Batch { tokens, ids, labels }: &Batch) -> wootz::Result<Array> {
    let bounds = op::sequence_bounds(ids).run()?;
    let positions = (Expr::index(0) - bounds.slice(0, ..1)?.squeeze(0)?).max(0).cast(I32).run()?;
    let attend = |_, [q, k, v]: [Array; 3]| op::attention(&q, &k, &v).bounds(&bounds).causal(true).run();
    nn::cross_entropy(&model.logits(&model.hidden(tokens, &positions, &attend)?)?, labels)
}

pub fn train(world: &Group, files: &Files, options: &Options) -> Result<()> {
    let (device, is_first) = (world.device(), world.rank() == 0);
    let text =
        text::read(&options.text).with_context(|| format!("cannot read {}", options.text.display()))?;
    let documents =
        text::documents(&text).iter().map(|text| files.encode(text)).collect::<Result<Vec<_>>>()?;
    let corpus = Corpus::new(&documents, files.config.eos_token_id, files.config.n_positions);
    ensure!(corpus.len() > 0, "{} has no text", options.text.display());

    let model = files.load(device, F32, if device.kind() == DeviceKind::Cuda { BF16 } else { F32 })?;
    let optimiser =
        optim::AdamW::new(&model)?.weight_decay_by(|_, shape| if shape.len() > 1 { 0.01 } else { 0.0 });
    let state = Checkpoint { transformer: model, optimiser, steps: Array::zeros(device, I64, &[])? };
    let path = options.output.join(WEIGHTS);
    if is_first {
        if path.exists() {
            io::load_into(&path, &state)
                .context("the output folder has weights that are no checkpoint of this model")?;
        }
        files
            .copy_to(&options.output)
            .with_context(|| format!("cannot write to {}", options.output.display()))?;
    }
    // The other ranks' machines need not see that folder.
    let first = world.broadcast(&state.steps, 0)?.item::<i64>()? as usize;
    if first > 0 && world.size() > 1 {
        state.named_arrays()?.iter().try_for_each(|(_, array)| array.assign(world.broadcast(array, 0)?))?;
    }

    let step = wootz::compile(|(batch, rate): &(Batch, Expr)| {
        let own = wootz::value_and_grad(&state.transformer, |model| loss(model, batch))?;
        let (loss, gradients) = world.average_gradients(&own)?;
        let (gradients, _) = optim::clip_by_global_norm(&gradients, 1.0)?;
        state.optimiser.update(&state.transformer, &gradients, rate)?;
        state.steps.assign(&state.steps + 1).map(|()| loss)
    });
    let mut progress = ProgressBar::hidden();
    if is_first {
        println!("Training on {} tokens from step {first}, on {device} ({})", corpus.len(), device.name());
        progress = ProgressBar::new(options.steps as u64).with_position(first as u64);
    }
    progress.set_style(ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left")?);
    for number in first + 1..=options.steps {
        let (start, rate) = (Instant::now(), options.rate * (number as f64 / WARM_UP_STEPS).min(1.0));
        let batch = corpus.batch(device, (number - 1) * world.size() + world.rank(), options.batch.get())?;
        let loss: f32 = step.call(&(batch, rate.into()))?.item()?;
        ensure!(loss.is_finite(), "the loss is {loss} at step {number}; try a lower --rate");
        if !is_first {
            continue;
        }
        progress.suspend(|| println!("step {number}: loss {loss:.4} in {:.1?}", start.elapsed()));
        progress.inc(1);
        if number % options.save_every == 0 || number == options.steps {
            io::save_from(&path, &state)?;
        }
    }
    progress.finish_and_clear();
    Ok(())
}
