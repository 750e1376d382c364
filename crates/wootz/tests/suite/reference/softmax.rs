//! Softmax, log-softmax and their gradients.

use wootz::DType;

use super::{Expected, Near, lines, precision};
use crate::harness::data::Data;

/// GPUs may flush results below the normal range of f32 to zero.
fn underflow(dtype: DType) -> f64 {
    if dtype == DType::F64 { 1e-300 } else { 1e-37 }
}

pub fn forward(input: &Data, axis: usize, log: bool) -> Expected {
    let x = input.reals();
    let mut results = vec![Near::default(); x.len()];
    for line in lines(&input.shape, axis) {
        let max = line.iter().map(|&index| x[index]).fold(f64::NEG_INFINITY, f64::max);
        let log_sum = line.iter().map(|&index| (x[index] - max).exp()).sum::<f64>().ln();
        for index in line {
            let y = x[index] - max - log_sum;
            // An error in the exponent grows with its size, and is a relative one in the exponential.
            let slack = precision(input.dtype) * (6.0 + y.abs().min(1e300) / 8.0);
            results[index] = match log {
                true => Near::real(y, slack),
                false if y == f64::NEG_INFINITY => Near::real(0.0, 0.0),
                false => Near::real(y.exp(), y.exp() * slack + underflow(input.dtype)),
            };
        }
    }
    Expected::Near(results)
}

pub fn gradient(dy: &Data, y: &Data, axis: usize, log: bool) -> Expected {
    let (dtype, shape, dy, y) = (y.dtype, &y.shape, dy.reals(), y.reals());
    let mut results = vec![Near::default(); y.len()];
    for line in lines(shape, axis) {
        let terms = || line.iter().map(|&index| if log { dy[index] } else { dy[index] * y[index] });
        let (sum, size): (f64, f64) = (terms().sum(), terms().map(f64::abs).sum());
        for &index in &line {
            let (dy, y) = (dy[index], y[index]);
            let (value, size) = match log {
                true => (dy - y.exp() * sum, dy.abs() + y.exp() * size),
                false => (y * (dy - sum), y.abs() * (dy.abs() + size)),
            };
            results[index] = Near::real(value, size * precision(dtype) + underflow(dtype));
        }
    }
    Expected::Near(results)
}
