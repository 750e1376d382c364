//! Softmax, log-softmax and their gradients.

use wootz::DType;

use super::{Near, lines, precision};
use crate::harness::case::Operand;
use crate::harness::data::{self, Data};

/// GPUs may flush results below the normal range of f32 to zero.
fn underflow(dtype: DType) -> f64 {
    if dtype == DType::F64 { 1e-300 } else { 1e-37 }
}

pub fn forward(input: &Data, axis: usize, log: bool) -> Vec<Near> {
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
    results
}

pub fn gradient(dy: &Data, y: &Data, axis: usize, log: bool) -> Vec<Near> {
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
    results
}

/// Whether `scores` are square, and `bounds` are theirs.
pub fn fits_bounds(scores: &[usize], bounds: &Operand) -> bool {
    let shapes_fit = match (scores, &bounds.shape[..]) {
        ([.., rows, columns], [2, len]) => rows == len && columns == len,
        ([batch, .., rows, columns], [sequences, 2, len]) => {
            batch == sequences && rows == len && columns == len
        }
        _ => false,
    };
    shapes_fit && bounds.dtype == DType::I32
}

/// Softmax, or with two `inputs` its gradient, of each row's segment alone. `None` for a data error.
pub fn in_segments(inputs: &[Data], bounds: &Data, causal: bool) -> Option<Vec<Near>> {
    let (len, count) = (bounds.shape[bounds.shape.len() - 1], inputs[0].bits.len());
    let mut results = vec![Near::default(); count];
    for row in 0..count.checked_div(len).unwrap_or(0) {
        let sequence = row * len / (count / (bounds.bits.len() / (2 * len)));
        let bound =
            |side: usize| data::integer(DType::I32, bounds.bits[(2 * sequence + side) * len + row % len]);
        let (start, end) = (bound(0), bound(1));
        if start < end && (start < 0 || end > len as i128) {
            return None;
        }
        let end = if causal { end.min((row % len + 1) as i128) } else { end };
        if start < end {
            let range = row * len + start as usize..row * len + end as usize;
            let cut = |input: &Data| Data {
                dtype: input.dtype,
                shape: vec![range.len()],
                bits: input.bits[range.clone()].to_vec(),
            };
            let segment = match inputs {
                [dy, y] => gradient(&cut(dy), &cut(y), 0, false),
                _ => forward(&cut(&inputs[0]), 0, false),
            };
            results[range].copy_from_slice(&segment);
        }
    }
    Some(results)
}
