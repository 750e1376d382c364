//! What an operator's function is given, and the checks that the families share.

use wootz_core::trace::paused;
use wootz_core::{Array, DType, Device, Element, Expr, Item, MAX_RANK, Operation, Result, Scalar};

use crate::error::{declined, invalid};
use crate::value::{Id, Value, without_repeats};

/// The most numbers that an operator reads or works out one by one on the host.
pub const MAX_TABLE: usize = 1 << 22;

/// One node's inputs. They are named by their slots, from 0.
pub struct Call<'a> {
    /// Where it runs.
    pub device: &'a Device,
    pub host: &'a Device,
    pub inputs: &'a [Option<&'a Value>],
    pub outputs: &'a [Option<Id>],
}

impl<'a> Call<'a> {
    fn value(&self, slot: usize) -> Result<&'a Value> {
        self.inputs.get(slot).copied().flatten().ok_or_else(|| invalid!("input {slot} is missing"))
    }

    pub fn has(&self, slot: usize) -> bool {
        self.inputs.get(slot).is_some_and(Option::is_some)
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(Option::is_some)
    }

    pub fn shape(&self, slot: usize) -> Result<&'a [usize]> {
        Ok(self.value(slot)?.array.shape())
    }

    pub fn dtype(&self, slot: usize) -> Result<DType> {
        Ok(self.value(slot)?.array.dtype())
    }

    pub fn array(&self, slot: usize) -> Result<&'a Array> {
        self.value(slot)?.on(self.device)
    }

    /// What `get` gives for an input, if it is there.
    pub fn optional<T>(&self, slot: usize, get: impl FnOnce(&Self, usize) -> Result<T>) -> Result<Option<T>> {
        self.has(slot).then(|| get(self, slot)).transpose()
    }

    /// The input's value, if that is known and is the same throughout.
    pub fn number(&self, slot: usize) -> Result<Option<Scalar>> {
        let value = self.value(slot)?;
        let distinct = without_repeats(&value.array)?;
        if !value.is_known || distinct.len() != 1 {
            return Ok(None);
        }
        paused(|| match distinct.dtype() {
            DType::U64 => distinct.item::<u64>().map(Scalar::from),
            DType::F32 => distinct.item::<f32>().map(Scalar::from),
            dtype if dtype.is_float() => Ok(elements::<f64>(&distinct)?[0].into()),
            _ => Ok(elements::<i64>(&distinct)?[0].into()),
        })
        .map(Some)
    }

    /// As [`Self::number`], for an input with just one element.
    pub fn single(&self, slot: usize) -> Result<Option<f64>> {
        let value = self.value(slot)?;
        (value.is_known && value.array.len() == 1).then(|| self.float(slot)).transpose()
    }

    /// The input in an expression. It may have lost its shape, so it is for [`Self::map`].
    pub fn expr(&self, slot: usize) -> Result<Expr> {
        match self.number(slot)? {
            Some(number) => Ok(Expr::from(number).cast(self.dtype(slot)?)),
            None => Ok(self.array(slot)?.expr()),
        }
    }

    /// The elements of a deciding input.
    pub fn ints(&self, slot: usize) -> Result<Vec<i64>> {
        self.value(slot)?.read(self.host, elements)
    }

    pub fn floats(&self, slot: usize) -> Result<Vec<f64>> {
        self.value(slot)?.read(self.host, elements)
    }

    pub fn int(&self, slot: usize) -> Result<i64> {
        only(slot, &self.ints(slot)?)
    }

    pub fn float(&self, slot: usize) -> Result<f64> {
        only(slot, &self.floats(slot)?)
    }

    /// A list that older opsets have as an attribute, and newer ones as an input.
    pub fn ints_or(&self, slot: usize, attribute: &Option<Vec<i64>>) -> Result<Option<Vec<i64>>> {
        match (self.optional(slot, Self::ints)?, attribute) {
            (Some(_), Some(_)) => Err(invalid!("input {slot} is also given as an attribute")),
            (input, attribute) => Ok(input.or_else(|| attribute.clone())),
        }
    }

    /// The type of the first of these inputs, which the others that are there must share.
    pub fn common_dtype(&self, slots: impl IntoIterator<Item = usize>) -> Result<DType> {
        let mut slots = slots.into_iter();
        let dtype = self.dtype(slots.next().unwrap_or(0))?;
        for slot in slots.filter(|&slot| self.has(slot)) {
            if self.dtype(slot)? != dtype {
                return Err(invalid!("input {slot} holds {}, expected {dtype}", self.dtype(slot)?));
            }
        }
        Ok(dtype)
    }

    /// As [`Self::common_dtype`], where it must be a float.
    pub fn float_dtype(&self, slots: impl IntoIterator<Item = usize>) -> Result<DType> {
        let dtype = self.common_dtype(slots)?;
        if dtype.is_float() { Ok(dtype) } else { Err(invalid!("its input holds {dtype}, expected floats")) }
    }

    /// The shape to which all the inputs broadcast.
    pub fn common_shape(&self) -> Result<Vec<usize>> {
        let mut shapes = self.inputs.iter().flatten().map(|value| value.array.shape());
        shapes.try_fold(Vec::new(), |common, shape| broadcast(&common, shape))
    }

    /// A new array with `expr` at each position. Floats are rounded only where they are stored.
    pub fn map(&self, dtype: DType, shape: &[usize], expr: impl Into<Expr>) -> Result<Array> {
        let expr = if dtype.is_float() { expr.into() } else { expr.into().cast(dtype) };
        Array::full(self.device, dtype, within_rank(shape)?, expr)
    }

    /// An array of numbers that were worked out on the host.
    pub fn table<T: Item>(&self, shape: &[usize], elements: &[T]) -> Result<Array> {
        paused(|| Array::from_slice(self.device, shape, elements))
    }
}

fn elements<T: Element>(array: &Array) -> Result<Vec<T>> {
    if array.len() > MAX_TABLE {
        return Err(declined!("a shape that is decided by more than {MAX_TABLE} elements"));
    }
    cast(array, T::DTYPE)?.to_vec()
}

fn only<T: Copy>(slot: usize, elements: &[T]) -> Result<T> {
    match *elements {
        [only] => Ok(only),
        _ => Err(invalid!("input {slot} has {} elements, expected 1", elements.len())),
    }
}

/// `array` itself if it has the type already.
pub fn cast(array: &Array, dtype: DType) -> Result<Array> {
    if array.dtype() == dtype { Ok(array.clone()) } else { array.expr().cast(dtype).run() }
}

/// The float in which to compute on `dtype`.
pub fn wide(dtype: DType) -> DType {
    if dtype.size() <= 2 || dtype == DType::F32 { DType::F32 } else { DType::F64 }
}

/// The position of an axis, which counts from the end if it is negative.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position.filter(|&position| position < rank).ok_or_else(|| invalid!("axis {axis} is outside rank {rank}"))
}

/// The positions of some different axes, or of all.
pub fn axes(listed: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    let Some(listed) = listed else { return Ok((0..rank).collect()) };
    let mut positions = Vec::new();
    for &own in listed {
        if positions.contains(&axis(own, rank)?) {
            return Err(invalid!("axis {own} is named twice"));
        }
        positions.push(axis(own, rank)?);
    }
    Ok(positions)
}

pub fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<isize> {
    axes.into_iter().map(|axis| axis as isize).collect()
}

pub fn extent(value: impl Into<i128>) -> Result<usize> {
    let value = value.into();
    let extent = isize::try_from(value).ok().and_then(|extent| extent.try_into().ok());
    extent.ok_or_else(|| invalid!("an extent would be {value}"))
}

pub fn extents(values: &[i64]) -> Result<Vec<usize>> {
    within_rank(values)?.iter().map(|&value| extent(value)).collect()
}

/// The product of some extents. It saturates, and no array can have that many elements.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

pub fn within_rank<T>(shape: &[T]) -> Result<&[T]> {
    if shape.len() <= MAX_RANK { Ok(shape) } else { Err(declined!("more than {MAX_RANK} axes")) }
}

pub fn reshaped(array: &Array, shape: &[usize]) -> Result<Array> {
    array.reshaped(within_rank(shape)?)
}

/// `array` as `[before, extent, after]` around `axis`.
pub fn around(array: &Array, axis: usize) -> Result<Array> {
    let shape = array.shape();
    array.reshaped(&[count(&shape[..axis]), shape[axis], count(&shape[axis + 1..])])
}

pub fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

/// A vector, shaped to lie along one of `rank` axes.
pub fn along(vector: &Array, axis: usize, rank: usize) -> Result<Array> {
    vector.reshaped(&with_extent(&vec![1; rank], axis, vector.len()))
}

pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let common = wootz_core::ir::broadcast_shapes(a, b).map(|shape| shape.to_vec());
    common.ok_or_else(|| invalid!("the shapes {a:?} and {b:?} cannot be broadcast together"))
}

/// The extents of an input that must have `N` axes.
pub fn ranked<const N: usize>(array: &Array, name: &str) -> Result<[usize; N]> {
    array
        .shape()
        .try_into()
        .map_err(|_| invalid!("`{name}` has shape {:?}, expected {N} axes", array.shape()))
}

pub fn expect_shape(array: &Array, name: &str, shape: &[usize]) -> Result<()> {
    match array.shape() == shape {
        true => Ok(()),
        false => Err(invalid!("`{name}` has shape {:?}, expected {shape:?}", array.shape())),
    }
}
