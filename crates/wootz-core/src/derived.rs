//! Conveniences that are a few operations in a row, on the thread's default queue.

use crate::error::{invalid, mismatch};
use crate::layout::checked_axis;
use crate::op::identity::Identity;
use crate::trace::{self, named};
use crate::{Array, Combine, DType, Expr, Operation, Result, op};

/// Joins `parts` along `axis`, into a new array. They agree in type and on every other axis.
///
/// ```
/// # use wootz::{Array, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 1], &[1, 4])?;
/// let b = Array::from_slice(&device, &[2, 2], &[2, 3, 5, 6])?;
/// assert_eq!(wootz::concatenate(&[&a, &b], 1)?.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// There are no parts, they do not agree, or memory ran out.
#[track_caller]
pub fn concatenate(parts: &[&Array], axis: isize) -> Result<Array> {
    let join = || {
        let first = parts.first().ok_or_else(|| invalid!("`parts` is empty"))?;
        let along = checked_axis("axis", axis, first.rank())?;
        let mut shape = first.layout.shape.clone();
        shape[along] = 0;
        for (index, part) in parts.iter().enumerate() {
            let agrees = |other: usize| other == along || part.shape()[other] == shape[other];
            if part.rank() != first.rank() || !(0..first.rank()).all(agrees) {
                let (found, first) = (part.shape(), first.shape());
                return Err(mismatch!(
                    "`parts[{index}]` has shape {found:?}, expected {first:?} but for axis {along}"
                ));
            }
            if part.dtype() != first.dtype() {
                return Err(invalid!("`parts[{index}]` holds {}, expected {}", part.dtype(), first.dtype()));
            }
            shape[along] = shape[along].saturating_add(part.shape()[along]);
        }
        let (whole, mut start) = (Array::alloc(first.device(), first.dtype(), &shape)?, 0);
        for part in parts {
            let end = start + part.shape()[along];
            whole.slice(axis, start..end)?.assign(part)?;
            start = end;
        }
        Ok(whole)
    };
    named("concatenate", join)
}

/// Joins `parts`, which have one shape and type, along a new `axis`.
///
/// # Errors
/// As [`concatenate`].
#[track_caller]
pub fn stack(parts: &[&Array], axis: isize) -> Result<Array> {
    named("stack", || {
        let parts = parts.iter().map(|part| part.unsqueeze(axis)).collect::<Result<Vec<_>>>()?;
        concatenate(&parts.iter().collect::<Vec<_>>(), axis)
    })
}

/// A copy of `array` through which no gradient passes. In a traced function it costs nothing.
///
/// # Errors
/// Memory ran out.
#[track_caller]
pub fn stop_gradient(array: &Array) -> Result<Array> {
    if !trace::is_tracing() {
        return array.copy();
    }
    named("stop_gradient", || Ok(Identity::default().add(std::slice::from_ref(array), 1)?.remove(0)))
}

/// The cumulative lengths of the segments in `ids`: the `cu_seqlens` that variable-length attention kernels take.
///
/// `ids` is `[n]` or `[m, n]`, as for [`op::sequence_bounds`], and the `i32` result is `[segments + 1]` or
/// `[m, segments + 1]`. It starts at 0 and skips padding. With fewer than `segments` segments the total repeats;
/// more, or a bad id, makes reading the result an [`InvalidData`](crate::ErrorKind::InvalidData) error.
///
/// ```
/// # use wootz::{Array, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let ids = Array::from_slice(&device, &[7], &[4, 4, 9, 9, 9, 0, 0])?;
/// assert_eq!(wootz::cumulative_lengths(&ids, 3)?.to_vec::<i32>()?, [0, 2, 5, 5]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// As [`op::sequence_bounds`].
#[track_caller]
pub fn cumulative_lengths(ids: &Array, segments: usize) -> Result<Array> {
    let convert = || {
        let bounds = op::sequence_bounds(ids).out_type(DType::I32).run()?;
        let starts = bounds.slice(-2, ..1)?.reshape(ids.shape())?;
        // Padding starts at n, so it never begins a segment.
        let numbers = starts.expr().eq(Expr::index(-1)).cast(DType::I32).run()?;
        numbers.assign(op::accumulate(Combine::Sum, &numbers).axis(-1))?;
        let fits = numbers.expr().le(segments.min(i32::MAX as usize));
        numbers.assign(numbers.expr().require(fits, "the ids have more segments than `segments`"))?;

        let mut shape = ids.layout.shape.clone();
        shape[ids.rank() - 1] = segments.saturating_add(1);
        let is_token = ids.expr().ne(0).cast(DType::I32).run()?;
        let lengths = op::scatter_add(&is_token, &numbers).axis(-1).shape(&shape).run()?;
        lengths.assign(op::accumulate(Combine::Sum, &lengths).axis(-1))?;
        Ok(lengths)
    };
    named("cumulative_lengths", convert)
}

/// The `i32` segment ids of `len` positions, from cumulative lengths: the inverse of [`cumulative_lengths`].
///
/// `lengths` is `[k + 1]` or `[m, k + 1]`, of `i32` or `i64`. Segment `j` gets id `j + 1`, and the positions after
/// the last are padding. Lengths that do not rise from 0 to at most `len` make reading the result an
/// [`InvalidData`](crate::ErrorKind::InvalidData) error.
///
/// ```
/// # use wootz::{Array, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let lengths = Array::from_slice(&device, &[3], &[0, 2, 5])?;
/// assert_eq!(wootz::segment_ids(&lengths, 7)?.to_vec::<i32>()?, [1, 1, 2, 2, 2, 0, 0]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// `lengths` has another shape or type, or memory ran out.
#[track_caller]
pub fn segment_ids(lengths: &Array, len: usize) -> Result<Array> {
    let convert = || {
        op::rules::expect_one_of("lengths", lengths.dtype(), &[DType::I32, DType::I64])?;
        let (1..=2, Some(&entries @ 1..)) = (lengths.rank(), lengths.shape().last()) else {
            return Err(mismatch!(
                "`lengths` has shape {:?}, expected [k + 1] or [m, k + 1]",
                lengths.shape()
            ));
        };
        let previous = concatenate(&[&lengths.slice(-1, ..1)?, &lengths.slice(-1, ..entries - 1)?], -1)?;
        let rises = Expr::index(-1).eq(0).select(lengths.expr().eq(0), lengths.expr().ge(&previous));
        let holds = rises & lengths.expr().cast(DType::I64).le(len);
        let edges = lengths
            .expr()
            .require(holds, "the cumulative lengths do not rise from 0 to at most `len`")
            .run()?;

        // A position's id is the number of edges up to it, and past the last edge that is all of them.
        let mut shape = lengths.layout.shape.clone();
        shape[lengths.rank() - 1] = len.saturating_add(1);
        let ones = Array::full(lengths.device(), DType::I32, lengths.shape(), 1)?;
        let passed = op::scatter_add(&ones, &edges).axis(-1).shape(&shape).run()?;
        passed.assign(op::accumulate(Combine::Sum, &passed).axis(-1))?;
        let passed = passed.slice(-1, ..len)?;
        passed.expr().eq(entries).select(0, &passed).run()
    };
    named("segment_ids", convert)
}
