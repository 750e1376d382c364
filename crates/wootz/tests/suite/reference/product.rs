//! Matrix and matrix-vector products.

use wootz::Complex;
use wootz::DType::{self, BF16, C32, C64, F16, F32, F64, I8, I16};

use super::{Expected, Near, holds, precision, rounding};
use crate::harness::case::{Operand, Product};
use crate::harness::data::Data;

/// The types of the factors and of the result.
pub const TYPES: [(DType, DType); 15] = [
    (I8, F16),
    (I8, F32),
    (I16, F32),
    (F16, F16),
    (F16, F32),
    (F16, C32),
    (F16, C64),
    (BF16, BF16),
    (BF16, F32),
    (F32, F32),
    (F32, C64),
    (F64, F64),
    (C32, C32),
    (C32, C64),
    (C64, C64),
];

/// The batch, rows and columns of a factor once it has been transposed. A vector is one column.
fn extents(shape: &[usize], how: char) -> Option<[usize; 3]> {
    let [batch, rows, columns] = match *shape {
        [len] => return Some([1, len, 1]),
        [rows, columns] => [1, rows, columns],
        [batch, rows, columns] => [batch, rows, columns],
        _ => return None,
    };
    Some(if how == 'n' { [batch, rows, columns] } else { [batch, columns, rows] })
}

pub fn shape(product: &Product, a: &Operand, b: &Operand) -> Option<Vec<usize>> {
    let ([left, m, k], [right, depth, n]) = (extents(&a.shape, product.ta)?, extents(&b.shape, product.tb)?);
    let valid = TYPES.contains(&(a.dtype, product.out))
        && holds(a.dtype, product.alpha)
        && holds(product.out, product.beta)
        && k == depth
        && (left == right || left == 1 || right == 1);
    match (product.vector, a.shape.len(), b.shape.len()) {
        _ if !valid => None,
        (true, 2, 1) => Some(vec![m]),
        (false, 2, 2) => Some(vec![m, n]),
        (false, 2 | 3, 2 | 3) => Some(vec![if left == 1 { right } else { left }, m, n]),
        _ => None,
    }
}

pub fn multiply(product: &Product, a: &Data, b: &Data, old: &Data) -> Expected {
    let [left, m, k] = extents(&a.shape, product.ta).expect("a valid call");
    let [right, _, n] = extents(&b.shape, product.tb).expect("a valid call");
    let rows = vectors(a, [left, m, k], product.ta == 'n', product.ta == 'c');
    let columns = vectors(b, [right, n, k], product.tb != 'n' || product.vector, product.tb == 'c');
    let relative = if product.tf32 { 2e-3 } else { precision(product.out) };

    let element = |(index, old): (usize, Complex<f64>)| {
        let batch = index / (m * n);
        let (row, column) =
            (&rows[batch % left * m + index / n % m], &columns[batch % right * n + index % n]);
        let sum = if a.dtype.is_complex() {
            Complex::new(
                dot(&row.re, &column.re) - dot(&row.im, &column.im),
                dot(&row.re, &column.im) + dot(&row.im, &column.re),
            )
        } else {
            dot(&row.re, &column.re).into()
        };
        let scale =
            |by: Complex<f64>, value: Complex<f64>| if by.im == 0.0 { value * by.re } else { value * by };
        let fresh = scale(product.alpha, sum);
        let kept = if product.beta == Complex::ZERO { Complex::ZERO } else { scale(product.beta, old) };
        // The product of the norms bounds the sum of the terms' sizes. A library may round before it adds βC.
        let size = product.alpha.l1_norm() * row.norm * column.norm;
        let slack =
            relative * (size + kept.l1_norm()) + rounding(product.out) * (fresh.l1_norm() + kept.l1_norm());
        Near { value: fresh + kept, slack }
    };
    Expected::Near(old.complexes().into_iter().enumerate().map(element).collect())
}

struct Vector {
    re: Vec<f64>,
    im: Vec<f64>,
    norm: f64,
}

/// The `batch × count` vectors of length `k` in a factor, which are its stored rows or its stored columns.
fn vectors(data: &Data, [batch, count, k]: [usize; 3], are_rows: bool, conjugate: bool) -> Vec<Vector> {
    let values = data.complexes();
    let vector = |index: usize| {
        let at =
            |i: usize| if are_rows { index * k + i } else { (index / count * k + i) * count + index % count };
        let part =
            |i: usize| (values[at(i)].re, if conjugate { -values[at(i)].im } else { values[at(i)].im });
        let (re, im): (Vec<_>, Vec<_>) = (0..k).map(part).unzip();
        Vector { norm: (dot(&re, &re) + dot(&im, &im)).sqrt(), re, im }
    };
    (0..batch * count).map(vector).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
