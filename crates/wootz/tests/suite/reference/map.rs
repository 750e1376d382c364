//! Elementwise expressions, each written twice: for the library, and as plain Rust.

use std::fmt;

use wootz::{Array, DType, Expr};

use super::{Expected, Near, broadcast_positions, precision};
use crate::harness::case::Operand;
use crate::harness::data::{self, Data};

/// One position of the result.
pub struct Point<'a> {
    /// The inputs as floats, and as integers.
    pub x: &'a [f64],
    pub n: &'a [i128],
    pub flat: usize,
    pub shape: &'a [usize],
    /// The type of the first input.
    pub dtype: DType,
}

impl Point<'_> {
    pub fn index(&self, axis: usize) -> usize {
        self.flat / self.shape[axis + 1..].iter().product::<usize>() % self.shape[axis]
    }

    /// `value` wrapped into the first input's type.
    pub fn wrap(&self, value: i128) -> i128 {
        data::integer(self.dtype, data::truncate(self.dtype, value as u64))
    }
}

#[derive(Clone, Copy)]
pub enum Meaning {
    /// Wraps into the output's type.
    Integer(fn(&Point<'_>) -> i128),
    /// Rounds once into the output's type.
    Exact(fn(&Point<'_>) -> f64),
    /// Has an error relative to its size plus this much.
    Rounded(fn(&Point<'_>) -> f64, f64),
}

#[derive(Clone, Copy)]
pub struct Formula {
    pub text: &'static str,
    pub build: fn(&[Array]) -> Expr,
    pub meaning: Meaning,
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

pub fn shape(inputs: &[Operand]) -> Option<Vec<usize>> {
    let mut shape = vec![1; inputs.iter().map(|input| input.shape.len()).max()?];
    for input in inputs {
        let axes = shape.iter_mut().rev().zip(input.shape.iter().rev());
        axes.filter(|(common, _)| **common == 1).for_each(|(common, &extent)| *common = extent);
    }
    Some(shape)
}

/// Where there are several formulas, each makes the slice of the first axis that has its number.
pub fn map(formulas: &[Formula], inputs: &[Data], output: &Data) -> Expected {
    let positions: Vec<_> =
        inputs.iter().map(|input| broadcast_positions(&input.shape, &output.shape)).collect();
    let (mut x, mut n) = (vec![0.0; inputs.len()], vec![0; inputs.len()]);
    let (mut integers, mut reals) = (Vec::new(), Vec::new());
    for flat in 0..output.bits.len() {
        for (slot, (input, positions)) in inputs.iter().zip(&positions).enumerate() {
            let bits = input.bits[positions[flat]];
            (x[slot], n[slot]) = (data::real(input.dtype, bits), data::integer(input.dtype, bits));
        }
        let point = Point { x: &x, n: &n, flat, shape: &output.shape, dtype: inputs[0].dtype };
        match formulas[if formulas.len() > 1 { point.index(0) } else { 0 }].meaning {
            Meaning::Integer(value) => integers.push(data::truncate(output.dtype, value(&point) as u64)),
            Meaning::Exact(value) => reals.push(Near::real(value(&point), 0.0)),
            Meaning::Rounded(value, floor) => {
                let value = value(&point);
                reals.push(Near::real(value, precision(output.dtype) * (value.abs() + floor) + 1e-37));
            }
        }
    }
    if reals.is_empty() { Expected::Bits(integers) } else { Expected::Near(reals) }
}

/// Threefry-2x32 with 20 rounds, with the first word of each pair in the low half.
pub fn threefry(key: u64, counter: u64) -> u64 {
    let keys = [key as u32, (key >> 32) as u32, key as u32 ^ (key >> 32) as u32 ^ 0x1BD1_1BDA];
    let (mut a, mut b) =
        ((counter as u32).wrapping_add(keys[0]), ((counter >> 32) as u32).wrapping_add(keys[1]));
    for group in 1..=5 {
        for rotation in if group % 2 == 1 { [13, 15, 26, 6] } else { [17, 29, 16, 24] } {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[group % 3]);
        b = b.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    u64::from(a) | u64::from(b) << 32
}

/// By a series of positive terms, which loses nothing to cancellation.
pub fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms =
        (1..200).scan(x, |term, k| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * k + 1))));
    std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * terms.sum::<f64>()
}
