//! Basic indexing: integers, slices, `None` and `...`.

use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PySlice, PyTuple};
use wootz::{Array, Result};

use crate::array::PyArray;
use crate::call::exception;
use crate::elementwise::apart_from;
use crate::operand::Operand;

/// The elements that a key names.
pub struct Selection {
    /// They are in rising order here, since a view cannot run backwards.
    view: Array,
    /// The axes along which the key reverses that order.
    reversed: Vec<isize>,
}

impl Selection {
    /// What `key` selects, unless it is not a basic one.
    pub fn of(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let items = key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], |items| items.iter().collect());
        let ellipsis = key.py().Ellipsis();
        let ellipses = items.iter().filter(|item| item.is(&ellipsis)).count();
        let named = items.iter().filter(|item| !item.is_none()).count() - ellipses;
        if ellipses > 1 {
            return Err(PyIndexError::new_err("an index can have only one `...`"));
        }
        let skipped = array.rank().checked_sub(named).ok_or_else(|| {
            PyIndexError::new_err(format!(
                "there are {named} indices, but the array has {} axes",
                array.rank()
            ))
        })?;
        let (mut view, mut reversed, mut axis) = (array.clone(), Vec::new(), 0);
        for item in items {
            if item.is(&ellipsis) {
                axis += skipped as isize;
                continue;
            }
            if item.is_none() {
                view = view.unsqueeze(axis).map_err(exception)?;
                axis += 1;
                continue;
            }
            let extent = view.shape()[axis as usize];
            if let Ok(slice) = item.cast::<PySlice>() {
                let range = slice.indices(extent as isize)?;
                let (step, count) = (range.step.unsigned_abs(), range.slicelength);
                let span = count.checked_sub(1).map_or(0, |steps| steps * step + 1);
                let first =
                    if range.step > 0 { range.start } else { range.start + 1 - span as isize } as usize;
                view = view
                    .slice(axis, first..first + span)
                    .and_then(|view| view.step(axis, step))
                    .map_err(exception)?;
                reversed.extend((range.step < 0 && count > 1).then_some(axis));
                axis += 1;
                continue;
            }
            let Some(index) = integer(&item)? else { return Ok(None) };
            let from_start = if index < 0 { index + extent as isize } else { index };
            let position = usize::try_from(from_start).ok().filter(|&position| position < extent);
            let position = position.ok_or_else(|| {
                PyIndexError::new_err(format!("index {index} is out of range for an axis of extent {extent}"))
            })?;
            view = view
                .slice(axis, position..=position)
                .and_then(|view| view.squeeze(axis))
                .map_err(exception)?;
        }
        Ok(Some(Self { view, reversed }))
    }

    /// A view, or a copy if an axis is reversed.
    pub fn read(self) -> Result<Array> {
        self.reversed.iter().try_fold(self.view, |array, &axis| array.flip(axis))
    }

    pub fn write(&self, value: Operand) -> Result<()> {
        let Self { view, reversed } = self;
        let mut array = match apart_from(view, value)? {
            Operand::Array(array) => array,
            Operand::Number(number) => return view.fill(number),
            other => return view.assign(other.expr()),
        };
        while array.rank() > view.rank() && array.shape()[0] == 1 {
            array = array.squeeze(0)?;
        }
        for &axis in reversed {
            array = array.broadcast(view.shape())?.flip(axis)?;
        }
        if array.dtype() == view.dtype() { view.assign(array) } else { view.assign(array.expr()) }
    }
}

/// The value of a plain integer. That of an array stays on its device.
fn integer(item: &Bound<'_, PyAny>) -> PyResult<Option<isize>> {
    if item.is_instance_of::<PyArray>() || item.is_instance_of::<PyBool>() {
        return Ok(None);
    }
    match item.extract::<isize>() {
        Err(error) if error.is_instance_of::<PyTypeError>(item.py()) => Ok(None),
        Err(error) if error.is_instance_of::<PyOverflowError>(item.py()) => {
            Err(PyIndexError::new_err(format!("index {item} is out of range")))
        }
        outcome => outcome.map(Some),
    }
}
