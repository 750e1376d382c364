//! Reductions and scans.

use wootz::{Combine, DType};

use super::{Expected, Near, holds, lines, precision};
use crate::harness::case::Operand;
use crate::harness::data::{self, Data};
use crate::harness::layout::{Layout, positions};

pub fn reduced(input: &Operand, combine: Combine, axes: &[usize], init: Option<f64>) -> Option<Vec<usize>> {
    let mut shape = input.shape.clone();
    for (place, &axis) in axes.iter().enumerate() {
        let has_no_answer =
            *shape.get(axis)? == 0 && init.is_none() && matches!(combine, Combine::Max | Combine::Min);
        if has_no_answer || axes[..place].contains(&axis) {
            return None;
        }
        shape[axis] = 1;
    }
    (!input.dtype.is_complex() && init.is_none_or(|init| holds(input.dtype, init.into()))).then_some(shape)
}

pub fn reduce(input: &Data, combine: Combine, axes: &[usize], init: Option<f64>) -> Expected {
    let mut shape = input.shape.clone();
    axes.iter().for_each(|&axis| shape[axis] = 1);
    let mut strides = Layout::default().strides(&shape);
    axes.iter().for_each(|&axis| strides[axis] = 0);

    let mut folds = vec![Fold::new(input.dtype, combine, init); shape.iter().product()];
    for (target, &bits) in positions(0, &input.shape, &strides).into_iter().zip(&input.bits) {
        folds[target].take(bits);
    }
    results(input.dtype, &folds)
}

pub fn results(dtype: DType, folds: &[Fold]) -> Expected {
    let mut results = room(dtype, folds.len());
    folds.iter().enumerate().for_each(|(index, fold)| fold.store(&mut results, index));
    results
}

pub fn accumulate(
    input: &Data,
    combine: Combine,
    axis: usize,
    init: Option<f64>,
    exclusive: bool,
    reverse: bool,
) -> Expected {
    let mut results = room(input.dtype, input.bits.len());
    for mut line in lines(&input.shape, axis) {
        if reverse {
            line.reverse();
        }
        let mut fold = Fold::new(input.dtype, combine, init);
        for index in line {
            let before = fold;
            fold.take(input.bits[index]);
            if exclusive { before } else { fold }.store(&mut results, index);
        }
    }
    results
}

fn room(dtype: DType, count: usize) -> Expected {
    if dtype.is_integer() {
        Expected::Bits(vec![0; count])
    } else {
        Expected::Near(vec![Near::default(); count])
    }
}

/// A running result: `integer` for the integer types, and the other fields for floats.
#[derive(Clone, Copy)]
pub struct Fold {
    dtype: DType,
    combine: Combine,
    integer: i128,
    real: f64,
    /// The sum of the elements' sizes.
    size: f64,
    all_whole: bool,
}

impl Fold {
    pub fn new(dtype: DType, combine: Combine, init: Option<f64>) -> Self {
        let (integer, real) = match combine {
            Combine::Sum => (0, 0.0),
            Combine::Product => (1, 1.0),
            Combine::Max => (data::range(dtype).0, f64::NEG_INFINITY),
            _ => (data::range(dtype).1, f64::INFINITY),
        };
        let mut fold = Self { dtype, combine, integer, real, size: 0.0, all_whole: true };
        init.into_iter().for_each(|init| fold.take(data::encode(dtype, init)));
        fold
    }

    pub fn take(&mut self, bits: u64) {
        if self.dtype.is_integer() {
            let value = data::integer(self.dtype, bits);
            self.integer = match self.combine {
                Combine::Sum => self.integer.wrapping_add(value),
                Combine::Product => self.integer.wrapping_mul(value),
                Combine::Max => self.integer.max(value),
                _ => self.integer.min(value),
            };
            return;
        }
        let value = data::real(self.dtype, bits);
        self.size += value.abs();
        self.all_whole &= value == value as i64 as f64;
        self.real = match self.combine {
            _ if self.real.is_nan() || value.is_nan() => f64::NAN,
            Combine::Sum => self.real + value,
            Combine::Product => self.real * value,
            Combine::Max => self.real.max(value),
            _ => self.real.min(value),
        };
    }

    fn store(&self, results: &mut Expected, index: usize) {
        let scale = match self.combine {
            // Whole numbers this small add up exactly in f32, in any order.
            Combine::Sum if self.all_whole && self.size <= 16_777_216.0 => 0.0,
            Combine::Sum => 4.0 * self.size,
            Combine::Product => self.real.abs(),
            _ => 0.0,
        };
        match results {
            Expected::Bits(bits) => bits[index] = data::truncate(self.dtype, self.integer as u64),
            Expected::Near(values) => values[index] = Near::real(self.real, scale * precision(self.dtype)),
        }
    }
}
