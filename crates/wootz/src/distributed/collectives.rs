//! The collectives, for arrays that have the same shape and type on every rank.

use wootz_backend::link::Transfer;
use wootz_core::raw;
use wootz_core::trace::{self, located};

use super::Group;
use super::message::{Step, invalid, summed_as};
use crate::{Array, Combine, DType, Error, ErrorKind, Operation, Result, op};

impl Group {
    /// Combines the ranks' arrays element by element, as [`op::reduce`] would along an axis of ranks. Every rank gets
    /// the same bits. Complex numbers can be summed too.
    ///
    /// # Errors
    /// The type cannot be combined in this way, the array is on another rank's card, or the group is broken.
    #[track_caller]
    pub fn all_reduce(&self, combine: Combine, array: &Array) -> Result<Array> {
        let details = format_args!("({combine:?}) of {}{:?}", array.dtype(), array.shape());
        let step = self.step("all_reduce", details, array, || expect_combinable(combine, array))?;
        located(|| step.all_reduce(combine, array))
    }

    /// This rank's part of [`all_reduce`](Self::all_reduce)'s result, when that is cut evenly along its first axis.
    ///
    /// # Errors
    /// As `all_reduce`, or the number of ranks does not divide the first axis.
    #[track_caller]
    pub fn reduce_scatter(&self, combine: Combine, array: &Array) -> Result<Array> {
        let details = format_args!("({combine:?}) of {}{:?}", array.dtype(), array.shape());
        let check = || expect_combinable(combine, array).and_then(|()| self.expect_even_parts(array));
        let step = self.step("reduce_scatter", details, array, check)?;
        let shape = [&[array.shape()[0] / self.size()], &array.shape()[1..]].concat();
        located(|| step.reduce_scatter(combine, array, &shape))
    }

    /// The ranks' arrays, joined along the first axis in the order of the ranks. Single numbers make a vector.
    ///
    /// # Errors
    /// As [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn all_gather(&self, array: &Array) -> Result<Array> {
        let step =
            self.step("all_gather", format_args!("of {}{:?}", array.dtype(), array.shape()), array, || {
                Ok(())
            })?;
        let (&rows, rest) = array.shape().split_first().unwrap_or((&1, &[]));
        step.send(Transfer::AllGather, array, &[&[rows.saturating_mul(self.size())], rest].concat())
    }

    /// The array of the rank `root`. The others' arrays give only the shape and the type.
    ///
    /// # Errors
    /// As [`all_reduce`](Self::all_reduce), or there is no such rank.
    #[track_caller]
    pub fn broadcast(&self, array: &Array, root: usize) -> Result<Array> {
        let check = || match root < self.size() {
            true => Ok(()),
            false => Err(invalid(format!("`root` is {root}, but the ranks are 0..{}", self.size()))),
        };
        let details = format_args!("from rank {root} of {}{:?}", array.dtype(), array.shape());
        self.step("broadcast", details, array, check)?.send(Transfer::Broadcast(root), array, array.shape())
    }

    /// Cuts the array evenly along its first axis, sends part `r` to rank `r`, and joins what arrives in the order of
    /// the ranks.
    ///
    /// # Errors
    /// As [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn all_to_all(&self, array: &Array) -> Result<Array> {
        let details = format_args!("of {}{:?}", array.dtype(), array.shape());
        self.step("all_to_all", details, array, || self.expect_even_parts(array))?.transpose(array)
    }

    /// Waits until every rank has made this call, and has finished the earlier work of its queue. In a traced or
    /// recorded function it holds up only the queue.
    ///
    /// # Errors
    /// Another rank made another call, or the group is broken.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let traced = trace::is_tracing().then(|| trace::with_graph(|graph| graph.device.clone())).flatten();
        // A link has no transfer of nothing.
        let token = Array::zeros(traced.as_ref().unwrap_or(&self.device), DType::U32, &[])?;
        let step = self.step("barrier", format_args!("of all"), &token, || Ok(()))?;
        let met = step.send(Transfer::AllReduce(DType::U32), &token, &[])?;
        if raw::is_capturing() { Ok(()) } else { met.item::<u32>().map(drop) }
    }

    fn expect_even_parts(&self, array: &Array) -> Result<()> {
        if array.shape().first().is_some_and(|rows| rows % self.size() == 0) {
            return Ok(());
        }
        let (shape, size) = (array.shape(), self.size());
        let message =
            format!("the array has shape {shape:?}, expected a first axis that makes {size} equal parts");
        Err(Error::new(ErrorKind::ShapeMismatch, message))
    }
}

fn expect_combinable(combine: Combine, array: &Array) -> Result<()> {
    if array.dtype().is_complex() && combine != Combine::Sum {
        return Err(invalid(format!("the array holds {}, which can only be summed", array.dtype())));
    }
    Ok(())
}

/// What the transports cannot add is moved as it is and given to `op::reduce`, whose rules for NaN and for gradients
/// then hold. That sends no more bytes.
impl Step {
    pub(super) fn all_reduce(&self, combine: Combine, array: &Array) -> Result<Array> {
        if let (Combine::Sum, Some(dtype)) = (combine, summed_as(array.dtype())) {
            return self.send(Transfer::AllReduce(dtype), array, array.shape());
        }
        let (len, each) = (array.len(), array.len().div_ceil(self.group.size()));
        let padded = array.reshaped(&[len])?.pad(0, 0, each * self.group.size() - len, 0)?;
        let parts = self.stack(&self.reduce_scatter(combine, &padded, &[each])?)?;
        parts.reshape(&[parts.len()])?.slice(0, ..len)?.reshape(array.shape())
    }

    fn reduce_scatter(&self, combine: Combine, array: &Array, shape: &[usize]) -> Result<Array> {
        if let (Combine::Sum, Some(dtype)) = (combine, summed_as(array.dtype())) {
            return self.send(Transfer::ReduceScatter(dtype), array, shape);
        }
        let parts = self.transpose(array)?.reshape(&[self.group.size(), array.len() / self.group.size()])?;
        op::reduce(combine, &parts).axes(&[0]).run()?.reshape(shape)
    }
}
