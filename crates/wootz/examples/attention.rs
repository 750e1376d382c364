//! Causal attention over sequences packed end to end, forward and backward, checked against each sequence alone.
//!
//!     cargo run --release --example attention

use wootz::Combine::Max;
use wootz::DType::F32;
use wootz::{Array, Expr, Operation, Result, op};

const HEADS: usize = 4;
const WIDTH: usize = 32;
/// Where each sequence starts, and the last ends. Padding fills the remaining positions.
const EDGES: [i32; 6] = [0, 70, 71, 200, 233, 300];
const POSITIONS: usize = 320;

/// The output of causal attention, and the gradients for `q`, `k` and `v` given `dy`. All are
/// `[heads, positions, width]`. With `bounds`, a position sees only its own sequence.
fn attend([q, k, v, dy]: &[Array; 4], bounds: Option<&Array>) -> Result<[Array; 4]> {
    let (y, [dq, dk, dv]) = wootz::vjp(&[q, k, v].map(Array::clone), dy, |[q, k, v]| {
        let attention = op::attention(q, k, v).causal(true);
        match bounds {
            Some(bounds) => attention.bounds(bounds).run(),
            None => attention.run(),
        }
    })?;
    Ok([y, dq, dk, dv])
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
    let bounds = op::sequence_bounds(&ids).run()?;

    // A projection leaves each position's heads side by side. Attention reads such views as they are.
    let edges = EDGES.map(|edge| edge as usize);
    let padding = edges[edges.len() - 1]..;
    let projected = Array::full(&device, F32, &[POSITIONS, 4 * HEADS, WIDTH], Expr::normal(0))?;
    projected.slice(0, padding.clone())?.fill(f32::NAN)?;
    let inputs = each(|index| projected.slice(1, index * HEADS..(index + 1) * HEADS)?.permute(&[1, 0, 2]))?;
    let results = attend(&inputs, Some(&bounds))?;

    for (&start, &end) in edges.iter().zip(&edges[1..]) {
        let expected = attend(&each(|index| inputs[index].slice(1, start..end))?, None)?;
        print!("{start:3}..{end:3}  differs from the sequence alone by");
        for ((name, result), expected) in ["y", "dq", "dk", "dv"].iter().zip(&results).zip(expected) {
            let difference = largest(result.slice(1, start..end)? - expected)?;
            print!("  {name} {difference:.1e}");
            assert!(difference < 1e-4);
        }
        println!();
    }
    for result in &results {
        assert_eq!(largest(result.slice(1, padding.clone())?.expr())?, 0.0);
    }
    println!("The padding holds NaNs, and its outputs and gradients are all zero");
    Ok(())
}
