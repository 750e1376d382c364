//! Matrix products.

use wootz_core::{Array, DType, Expr, Operation, Result, op};

use super::call::{count, ranked, within_rank};
use super::{Definition, Function, define, one};
use crate::attributes::Attributes;
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("MatMul", 1, 2..=2, |_| {
        one(|call| call.common_dtype(0..2).and_then(|_| matmul(call.array(0)?, call.array(1)?)))
    }),
    define("Gemm", 7, 2..=3, gemm),
];

/// NumPy's `matmul`, for operands of one type.
pub fn matmul(a: &Array, b: &Array) -> Result<Array> {
    match (a.shape(), b.shape()) {
        _ if !a.dtype().is_float() => exact(a, b),
        // One tall product is far quicker than a batch of short ones, and a copy for it fuses into what makes `a`.
        ([rows @ .., inner], [_, columns]) if rows.len() > 1 => {
            a.reshaped(&[count(rows), *inner])?.matmul(b)?.reshape(&[rows, &[*columns]].concat())
        }
        _ => a.matmul(b),
    }
}

/// For integers, which wrap.
fn exact(a: &Array, b: &Array) -> Result<Array> {
    let inner = b.rank().checked_sub(2).map_or(b.shape().first(), |rows| b.shape().get(rows));
    if inner.is_none() || a.shape().last() != inner {
        return Err(invalid!("the shapes {:?} and {:?} cannot be multiplied", a.shape(), b.shape()));
    }
    within_rank(&vec![(); a.rank().max(b.rank()) + 1])?;
    match (a.rank(), b.rank()) {
        (_, 1) => (a * b).sum(-1)?.squeeze(-1),
        (1, _) => (a.unsqueeze(-1)? * b).sum(-2)?.squeeze(-2),
        _ => (a.unsqueeze(-1)? * b.unsqueeze(-3)?).sum(-2)?.squeeze(-2),
    }
}

fn gemm(attributes: &mut Attributes) -> Result<Function> {
    let (alpha, beta) = (attributes.float_or("alpha", 1.0)?, attributes.float_or("beta", 1.0)?);
    let transposes = [attributes.int_or("transA", 0)? != 0, attributes.int_or("transB", 0)? != 0];
    one(move |call| {
        let dtype = call.common_dtype(0..3)?;
        let [a, b] = [0, 1].map(|slot| {
            let factor = call.array(slot)?;
            if transposes[slot] && factor.rank() > 1 { factor.transpose() } else { Ok(factor.clone()) }
        });
        let (a, b) = (a?, b?);
        ranked::<2>(&b, "B")?;
        // A product of halves may overflow before it is scaled.
        let (product, alpha) = match dtype.is_float() && alpha != 1.0 {
            true => (op::matmul(&a, &b).alpha(alpha).run()?, 1.0),
            false => (matmul(&a, &b)?, alpha),
        };
        let has_addend = call.has(2) && beta != 0.0;
        if alpha == 1.0 && !has_addend {
            return Ok(product);
        }
        let scaled = |term: Expr, factor: f64| match factor {
            1.0 => term,
            _ if dtype.is_float() => term * factor,
            _ => term.cast(DType::F64) * factor,
        };
        let mut sum = scaled(product.expr(), alpha);
        if has_addend {
            sum = sum + scaled(call.array(2)?.broadcast(product.shape())?.expr(), beta);
        }
        call.map(dtype, product.shape(), sum)
    })
}
