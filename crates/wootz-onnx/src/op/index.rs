//! Gathering and scattering.

use wootz_core::{Array, DType, Expr, Operation, Result, op};

use super::call::{along, axis, count, expect_shape, reshaped, with_extent};
use super::{Call, Definition, Function, define, one};
use crate::attributes::Attributes;
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("Gather", 1, 2..=2, gather),
    define("GatherElements", 11, 2..=2, gather_elements),
    define("GatherND", 11, 2..=2, gather_nd),
    define("Scatter", 9, 3..=3, scatter_elements),
    define("ScatterElements", 11, 3..=3, scatter_elements),
    define("ScatterND", 11, 3..=3, scatter_nd),
    define("TensorScatter", 24, 2..=3, tensor_scatter),
    define("ReverseSequence", 10, 2..=2, reverse_sequence),
    define("NonZero", 9, 1..=1, |_| one(non_zero)).deciding(&[0]),
    define("Compress", 9, 2..=2, compress).deciding(&[1]),
];

/// Indices into an axis of extent `len`, with the negative ones counted from its end.
fn from_start(indices: &Array, len: usize) -> Result<Expr> {
    match indices.dtype() {
        DType::I32 | DType::I64 => Ok(indices.expr().lt(0).select(indices + len, indices)),
        dtype => Err(invalid!("the indices hold {dtype}, expected i32 or i64")),
    }
}

/// NumPy's `take`.
pub fn take(data: &Array, indices: &Array, axis: usize) -> Result<Array> {
    let flat = from_start(indices, data.shape()[super::call::axis(axis as i64, data.rank())?])?.run()?;
    let shape = [&data.shape()[..axis], indices.shape(), &data.shape()[axis + 1..]].concat();
    reshaped(&data.gather(axis as isize, &flat.reshape(&[flat.len()])?)?, &shape)
}

fn gather(attributes: &mut Attributes) -> Result<Function> {
    let along = attributes.int_or("axis", 0)?;
    one(move |call| {
        let data = call.array(0)?;
        let axis = axis(along, data.rank())?;
        if call.single(1)?.is_none() {
            return take(data, call.array(1)?, axis);
        }
        // One known index needs only a view.
        let (index, len) = (call.int(1)?, data.shape()[axis]);
        let at =
            usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&at| at < len);
        let at = at.ok_or_else(|| invalid!("the index {index} is outside an axis of extent {len}"))?;
        let shape = [&data.shape()[..axis], call.shape(1)?, &data.shape()[axis + 1..]].concat();
        reshaped(&data.slice(axis as isize, at..=at)?, &shape)
    })
}

/// The part of `data` that `indices` reach on the other axes, and the indices as an array.
fn reached(data: &Array, indices: &Array, axis: usize) -> Result<(Array, Array)> {
    if indices.rank() != data.rank() {
        return Err(invalid!(
            "the indices have shape {:?}, and the data {:?}",
            indices.shape(),
            data.shape()
        ));
    }
    let mut others = (0..data.rank()).filter(|&other| other != axis);
    let part =
        others.try_fold(data.clone(), |view, other| view.slice(other as isize, ..indices.shape()[other]))?;
    Ok((part, from_start(indices, data.shape()[axis])?.run()?))
}

fn gather_elements(attributes: &mut Attributes) -> Result<Function> {
    let along = attributes.int_or("axis", 0)?;
    one(move |call| {
        let axis = axis(along, call.shape(0)?.len())?;
        let (part, indices) = reached(call.array(0)?, call.array(1)?, axis)?;
        part.gather(axis as isize, &indices)
    })
}

/// For tuples of indices into the axes after the first `batched`: the shape of `data` as rows, the row that each
/// tuple names, and the shape of what they pick.
fn rows(call: &Call<'_>, batched: usize) -> Result<([usize; 2], Array, Vec<usize>)> {
    let (data, indices) = (call.shape(0)?, call.array(1)?);
    let (tuples, used) = match indices.shape().split_last() {
        Some((&len, tuples))
            if len <= data.len()
                && batched <= tuples.len().min(data.len() - len)
                && tuples[..batched] == data[..batched] =>
        {
            (tuples, batched + len)
        }
        _ => return Err(invalid!("the indices have shape {:?}, and the data {data:?}", indices.shape())),
    };
    let lists = indices.reshaped(&[count(&tuples[..batched]), count(&tuples[batched..]), used - batched])?;
    let (mut row, mut is_inside) = (Expr::index(0), Expr::from(true).cast(DType::Bool));
    for (entry, &len) in data[batched..used].iter().enumerate() {
        let at = from_start(&lists.slice(2, entry..=entry)?, len)?;
        (row, is_inside) = (row * len + &at, is_inside & at.clone().ge(0) & at.lt(len));
    }
    let named = call.map(DType::I64, &with_extent(lists.shape(), 2, 1), is_inside.select(row, -1))?;
    Ok((
        [count(&data[..used]), count(&data[used..])],
        named.reshape(&[named.len()])?,
        [tuples, &data[used..]].concat(),
    ))
}

fn gather_nd(attributes: &mut Attributes) -> Result<Function> {
    let batched = attributes.int_or("batch_dims", 0)?.try_into().unwrap_or(usize::MAX);
    one(move |call| {
        let (matrix, named, picked) = rows(call, batched)?;
        reshaped(&call.array(0)?.reshaped(&matrix)?.gather(0, &named)?, &picked)
    })
}

/// Puts `updates` in a destination, at indices along an axis.
type Write = fn(&Array, &Array, &Array, isize) -> Result<()>;

fn reduction(attributes: &mut Attributes) -> Result<Write> {
    let replace: Write = |dst, updates, indices, axis| dst.assign(op::scatter(updates, indices).axis(axis));
    let add: Write = |dst, updates, indices, axis| dst.assign(op::scatter_add(updates, indices).axis(axis));
    attributes.choice("reduction", &[("none", replace), ("add", add)])
}

fn scatter_elements(attributes: &mut Attributes) -> Result<Function> {
    let (along, write) = (attributes.int_or("axis", 0)?, reduction(attributes)?);
    one(move |call| {
        let (y, updates) = (call.array(0)?.copy()?, call.array(2)?);
        let axis = axis(along, y.rank())?;
        let (part, indices) = reached(&y, call.array(1)?, axis)?;
        write(&part, updates, &indices, axis as isize).map(|()| y)
    })
}

fn scatter_nd(attributes: &mut Attributes) -> Result<Function> {
    let write = reduction(attributes)?;
    one(move |call| {
        let (y, updates, (matrix, named, picked)) = (call.array(0)?.copy()?, call.array(2)?, rows(call, 0)?);
        expect_shape(updates, "updates", &picked)?;
        write(&y.reshape(&matrix)?, &updates.reshaped(&[named.len(), matrix[1]])?, &named, 0).map(|()| y)
    })
}

fn tensor_scatter(attributes: &mut Attributes) -> Result<Function> {
    let (tokens, wraps) = (
        attributes.int_or("axis", -2)?,
        attributes.choice("mode", &[("linear", false), ("circular", true)])?,
    );
    one(move |call| {
        let (cache, update) = (call.array(0)?.copy()?, call.array(1)?);
        let (axis, rank) = (axis(tokens, cache.rank())?, cache.rank());
        if axis == 0 || update.rank() != rank {
            return Err(invalid!("`update` has shape {:?}, and the axis is {axis}", update.shape()));
        }
        let mut shape = with_extent(&vec![1; rank], axis, update.shape()[axis]);
        let mut position = Expr::index(axis as isize);
        if let Some(starts) = call.optional(2, Call::array)? {
            (shape[0], position) = (starts.len(), position + along(starts, 0, rank)?);
        }
        let position = if wraps { position % cache.shape()[axis] } else { position };
        cache.assign(op::scatter(update, &call.map(DType::I64, &shape, position)?).axis(axis as isize))?;
        Ok(cache)
    })
}

fn reverse_sequence(attributes: &mut Attributes) -> Result<Function> {
    let batch = attributes.int_among("batch_axis", 1, &[0, 1])?;
    let time = attributes.int_among("time_axis", 0, &[1 - batch])?;
    one(move |call| {
        let x = call.array(0)?;
        let (batch, time) = (axis(batch, x.rank())?, axis(time, x.rank())?);
        let (lengths, at) = (along(call.array(1)?, batch, x.rank())?, Expr::index(time as isize));
        let sources = at.clone().lt(&lengths).select(&lengths - 1 - &at, at);
        x.gather(
            time as isize,
            &call.map(DType::I64, &with_extent(lengths.shape(), time, x.shape()[time]), sources)?,
        )
    })
}

/// The row-major positions of a deciding input's elements that are true or not zero.
fn positions(call: &Call<'_>, slot: usize) -> Result<Array> {
    let found = (0i64..).zip(call.floats(slot)?).filter(|&(_, value)| value != 0.0);
    let positions: Vec<_> = found.map(|(position, _)| position).collect();
    call.table(&[positions.len()], &positions)
}

fn non_zero(call: &Call<'_>) -> Result<Array> {
    let (shape, positions) = (call.shape(0)?, positions(call, 0)?);
    let column = |each: &dyn Fn(usize) -> usize| {
        call.table(&[shape.len(), 1], &(0..shape.len()).map(|axis| each(axis) as i64).collect::<Vec<_>>())
    };
    (positions / column(&|axis| count(&shape[axis + 1..]))? % column(&|axis| shape[axis])?).run()
}

fn compress(attributes: &mut Attributes) -> Result<Function> {
    let along = attributes.int("axis")?;
    one(move |call| {
        let (x, kept) = (call.array(0)?, positions(call, 1)?);
        match along {
            Some(along) => x.gather(axis(along, x.rank())? as isize, &kept),
            None => op::gather(x, &kept).run(),
        }
    })
}
