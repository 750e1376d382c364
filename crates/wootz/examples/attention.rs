//! Causal attention over sequences packed end to end, forward and backward, checked against each sequence alone.
//!
//!     cargo run --release --example attention

use wootz::Combine::Max;
use wootz::DType::F32;
use wootz::{Array, Expr, Operation, Result, Transpose, op};

const HEADS: usize = 4;
const WIDTH: usize = 32;
/// Where each sequence starts, and the last ends. Padding fills the remaining positions.
const EDGES: [i32; 6] = [0, 70, 71, 200, 233, 300];
const POSITIONS: usize = 320;

/// The output of attention, and the gradients for `q`, `k` and `v` given `d_out`; all are `[heads, positions, width]`.
/// `normalise` turns scores into weights, and `gradient` is its gradient, from `dy` and `y`.
fn attend(
    [q, k, v, d_out]: &[Array; 4],
    normalise: impl Fn(&Array) -> Result<Array>,
    gradient: impl Fn(&Array, &Array) -> Result<Array>,
) -> Result<[Array; 4]> {
    let scale = 1.0 / (WIDTH as f32).sqrt();
    let weights = normalise(&op::matmul(q, k).tb(Transpose::Plain).alpha(scale).run()?)?;
    let d_scores = gradient(&op::matmul(d_out, v).tb(Transpose::Plain).run()?, &weights)?;
    Ok([
        op::matmul(&weights, v).run()?,
        op::matmul(&d_scores, k).alpha(scale).run()?,
        op::matmul(&d_scores, q).ta(Transpose::Plain).alpha(scale).run()?,
        op::matmul(&weights, d_out).ta(Transpose::Plain).run()?,
    ])
}

/// All the sequences at once: each position sees those up to it in its own segment.
fn packed(inputs: &[Array; 4], ids: &Array) -> Result<[Array; 4]> {
    let bounds = op::sequence_bounds(ids).run()?;
    attend(
        inputs,
        |scores| op::segment_softmax(scores, &bounds).causal(true).run(),
        |dy, y| op::segment_softmax_grad(dy, y, &bounds).causal(true).run(),
    )
}

/// One sequence, with the usual mask.
fn alone(inputs: &[Array; 4]) -> Result<[Array; 4]> {
    let mask = |scores: &Array| Expr::index(-1).le(Expr::index(-2)).select(scores, f32::NEG_INFINITY).run();
    attend(inputs, |scores| op::softmax(&mask(scores)?).run(), |dy, y| op::softmax_grad(dy, y).run())
}

fn each(make: impl Fn(usize) -> Result<Array>) -> Result<[Array; 4]> {
    Ok([make(0)?, make(1)?, make(2)?, make(3)?])
}

fn largest(values: Expr) -> Result<f32> {
    Ok(op::reduce(Max, &values.abs().run()?).run()?.to_vec()?[0])
}

fn main() -> Result<()> {
    let device = wootz::default_device()?;
    println!("{} sequences in {POSITIONS} positions, on {device} ({})", EDGES.len() - 1, device.name());
    let ids = wootz::segment_ids(&Array::from_slice(&device, &[EDGES.len()], &EDGES)?, POSITIONS)?;
    let inputs = each(|seed| Array::full(&device, F32, &[HEADS, POSITIONS, WIDTH], Expr::normal(seed)))?;
    let results = packed(&inputs, &ids)?;

    let edges = EDGES.map(|edge| edge as usize);
    for (&start, &end) in edges.iter().zip(&edges[1..]) {
        let expected = alone(&each(|index| inputs[index].slice(1, start..end))?)?;
        print!("{start:3}..{end:3}  differs from the sequence alone by");
        for ((name, result), expected) in ["out", "dq", "dk", "dv"].iter().zip(&results).zip(expected) {
            let difference = largest(result.slice(1, start..end)? - expected)?;
            print!("  {name} {difference:.1e}");
            assert!(difference < 1e-4);
        }
        println!();
    }
    for result in &results {
        assert_eq!(largest(result.slice(1, edges[edges.len() - 1]..)?.expr())?, 0.0);
    }
    println!("The padding's outputs and gradients are all zero");
    Ok(())
}
