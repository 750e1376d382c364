//! `gpt2 generate`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use wootz::DType::{F32, I32, I64};
use wootz::{Array, DType, Device, Expr, Operation, io, op};

use crate::files::Files;

#[derive(clap::Args)]
pub struct Options {
    /// The text to continue.
    prompt: String,
    /// The most tokens to add.
    #[arg(long, default_value_t = 64)]
    tokens: usize,
    /// Draw each token from this many of the likeliest. 1 is greedy.
    #[arg(long, default_value = "1")]
    top_k: NonZeroUsize,
    /// What the logits are divided by.
    #[arg(long, default_value_t = 1.0)]
    temperature: f64,
    /// Which draws are made.
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// The type of the weights and the products.
    #[arg(long, default_value = "f32")]
    dtype: DType,
    /// Save the logits from which the last token was drawn, as a .npy file.
    #[arg(long)]
    logits: Option<PathBuf>,
}

/// One of the `top_k` likeliest tokens: the greatest after Gumbel noise is added.
fn draw(logits: &Array, position: &Array, options: &Options) -> wootz::Result<Array> {
    if options.top_k.get() == 1 {
        return logits.argmax(0);
    }
    let (best, tokens) = op::top_k(logits, options.top_k.get().min(logits.len())).run_with_indices()?;
    let noise = -(-Expr::uniform(position.expr().cast(I64) + (i64::from(options.seed) << 20)).ln()).ln();
    tokens.gather(0, &(best.expr().cast(F32) / options.temperature + noise).run()?.argmax(0)?)
}

pub fn generate(device: &Device, files: &Files, options: &Options) -> Result<()> {
    let (context, end) = (files.config.n_positions, files.config.eos_token_id);
    let prompt = if options.prompt.is_empty() { vec![end] } else { files.encode(&options.prompt)? };
    ensure!(prompt.len() <= context, "the prompt has {} tokens, and the model takes {context}", prompt.len());
    ensure!(options.temperature > 0.0, "the temperature must be positive");

    let model = files.load(device, options.dtype, options.dtype)?;
    let &[vocabulary, width] = model.wte.weight.shape() else { unreachable!("it is a table") };
    let empty = || Array::zeros(device, options.dtype, &[model.heads, context, width / model.heads]);
    let caches = model.h.iter().map(|_| Ok([empty()?, empty()?])).collect::<Result<Vec<_>>>()?;
    let (position, token) = (Array::zeros(device, I32, &[])?, Array::zeros(device, I32, &[1])?);
    let logits = Array::zeros(device, options.dtype, &[vocabulary])?;
    // The position is data, so it is traced once for the prompt and once for all that follows.
    let advance = wootz::compile(|tokens: &Array| {
        let len = tokens.len();
        let positions = Array::full(device, I32, &[len], (Expr::index(0) + &position).cast(I32))?;
        let bounds = Array::full(device, I32, &[2, len], (Expr::index(0) * (&positions + 1)).cast(I32))?;
        let hidden = model.hidden(tokens, &positions, &|layer, [q, k, v]| {
            let [keys, values] = &caches[layer];
            keys.assign(op::scatter(&k, &positions).axis(1))?;
            values.assign(op::scatter(&v, &positions).axis(1))?;
            op::attention(&q, keys, values).bounds(&bounds).run()
        })?;
        logits.assign(model.logits(&hidden.slice(0, len - 1..)?)?.squeeze(0)?)?;
        position.assign(&position + len)?;
        token.assign(draw(&logits, &position, options)?.expr().cast(I32))
    });

    let (mut stream, mut times) =
        (files.tokenizer.decode_stream(prompt.clone(), Default::default()), Vec::new());
    let mut tokens = Array::from_slice(device, &[prompt.len()], &prompt)?.cast(I32)?;
    show(&options.prompt)?;
    for _ in 0..options.tokens.min(context + 1 - prompt.len()) {
        let start = Instant::now();
        advance.call(&tokens)?;
        let next = token.item::<i32>()? as u32;
        times.push(start.elapsed());
        if next == end {
            break;
        }
        show(&stream.step(&[next]).map_err(anyhow::Error::from_boxed)?.unwrap_or_default())?;
        tokens = token.clone();
    }
    show("\n")?;
    times.sort();
    if let Some(median) = times.get(times.len() / 2) {
        eprintln!("{} tokens, {median:.1?} each, on {device} ({})", times.len(), device.name());
    }
    Ok(options.logits.iter().try_for_each(|path| io::save(path, &logits))?)
}

/// Prints at once, with a mark in place of anything that a terminal would act on.
fn show(text: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout();
    write!(out, "{}", text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}"))?;
    out.flush()
}
