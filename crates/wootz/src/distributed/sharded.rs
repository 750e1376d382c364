//! Reductions and scans of a vector that lies in shards, one on each rank and in their order.

use wootz_core::raw::integer_range;
use wootz_core::trace::located;

use super::Group;
use super::message::{Step, invalid};
use crate::{Array, Combine, DType, Error, ErrorKind, Expr, Operation, Result, Scalar, op};

impl Group {
    /// [`op::reduce`] of the whole vector of which `shard` is this rank's part. Shards may have any lengths, zero too.
    /// The result has shape `[1]`, and the same bits on every rank.
    ///
    /// The greatest or least of no elements at all is an [`InvalidData`](ErrorKind::InvalidData) error.
    ///
    /// # Errors
    /// `shard` is no vector of real numbers, or as [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn reduce(&self, combine: Combine, shard: &Array) -> Result<Array> {
        let step = self.sharded("reduce", format_args!("({combine:?})"), shard, Ok(()))?;
        located(|| {
            let whole = op::reduce(combine, &step.totals(combine, shard)?).run()?;
            if matches!(combine, Combine::Sum | Combine::Product) {
                return narrowed(whole.expr(), shard);
            }
            let are_filled =
                step.stack(&Array::full(shard.device(), DType::Bool, &[], !shard.is_empty())?)?;
            narrowed(whole.expr().require(are_filled.any(..)?.expr(), "every shard is empty"), shard)
        })
    }

    /// This rank's part of [`op::accumulate`] of the whole vector. It has the length of `shard`.
    ///
    /// # Errors
    /// As [`reduce`](Self::reduce).
    #[track_caller]
    pub fn accumulate(&self, combine: Combine, shard: &Array) -> Result<Array> {
        let step = self.sharded("accumulate", format_args!("({combine:?})"), shard, Ok(()))?;
        located(|| {
            let before = op::accumulate(combine, &step.totals(combine, shard)?).exclusive(true).run()?;
            let before = before.slice(0, self.rank()..=self.rank())?;
            let own = if is_half(shard) { shard.cast(DType::F32)? } else { shard.clone() };
            let own = op::accumulate(combine, &own).run()?;
            if shard.is_empty() {
                // An empty result is not written, and so could not be spoiled.
                return narrowed(before.expr(), shard)?.slice(0, ..0);
            }
            let whole = match combine {
                Combine::Sum => &own + before,
                Combine::Product => &own * before,
                Combine::Max => own.expr().max(before),
                _ => own.expr().min(before),
            };
            narrowed(whole.cast(own.dtype()), shard)
        })
    }

    /// Begins a call on a vector in shards, unless something else is wrong `already`.
    #[track_caller]
    pub(super) fn sharded(
        &self,
        name: &'static str,
        options: std::fmt::Arguments<'_>,
        shard: &Array,
        already: Result<()>,
    ) -> Result<Step> {
        self.step(name, format_args!("{options} of shards of {}", shard.dtype()), shard, || {
            if shard.rank() != 1 {
                let message = format!("`shard` has shape {:?}, expected a vector", shard.shape());
                return Err(Error::new(ErrorKind::ShapeMismatch, message));
            }
            if shard.dtype().is_complex() {
                return Err(invalid(format!(
                    "`shard` holds {}, expected an integer or a real float",
                    shard.dtype()
                )));
            }
            already
        })
    }
}

impl Step {
    /// What each rank's shard comes to. 16-bit floats give `f32`, so that the whole is rounded only once.
    fn totals(&self, combine: Combine, shard: &Array) -> Result<Array> {
        let mut total = op::reduce(combine, shard);
        if is_half(shard) {
            total = total.out_type(DType::F32);
        }
        if shard.is_empty() && matches!(combine, Combine::Max | Combine::Min) {
            total = total.init(extreme(shard.dtype(), combine == Combine::Min));
        }
        self.stack(&total.run()?.reshape(&[])?)
    }
}

fn is_half(shard: &Array) -> bool {
    matches!(shard.dtype(), DType::F16 | DType::BF16)
}

fn narrowed(result: Expr, shard: &Array) -> Result<Array> {
    if is_half(shard) { result.cast(shard.dtype()) } else { result }.run()
}

/// The greatest or the least value of a real type.
fn extreme(dtype: DType, is_greatest: bool) -> Scalar {
    if dtype.is_float() {
        return if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY }.into();
    }
    let (least, greatest) = integer_range(dtype);
    if is_greatest { (greatest as u64).into() } else { (least as i64).into() }
}
