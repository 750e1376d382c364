//! An expression as an operation: broadcasting its arrays, and merging their axes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Expr;
use super::compile::{Compiled, Typed};
use crate::call::{Call, Place};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, Layout, checked_axis, merge_axes};
use crate::operation::Describe;
use crate::task::map::{Map, Strided, Strides};
use crate::task::{MAX_OPERANDS, Op};
use crate::{DType, Device, Result};

impl Describe for Expr {
    fn name(&self) -> &'static str {
        "map"
    }

    fn home(&self) -> Option<&Device> {
        self.home.as_ref()
    }

    fn result(&self) -> Result<(DType, Dims)> {
        let mut typed = Typed::default();
        let dtype = typed.visit(self)?.dtype();
        let rank = typed.arrays.iter().map(|array| array.rank()).max();
        let rank = rank.ok_or_else(|| invalid!("it has no array to take a shape from; use `assign`"))?;
        let mut shape: Dims = std::iter::repeat_n(1, rank).collect();
        for array in &typed.arrays {
            for (common, &extent) in shape.iter_mut().rev().zip(array.shape().iter().rev()) {
                if *common == 1 {
                    *common = extent;
                } else if extent != 1 && extent != *common {
                    let shapes: Vec<_> = typed.arrays.iter().map(|array| array.shape()).collect();
                    return Err(mismatch!("the shapes {shapes:?} cannot be broadcast together"));
                }
            }
        }
        Ok((dtype, shape))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let dst = call.dst;
        let mut typed = Typed::default();
        typed.visit(self)?;
        let Compiled { code, scalars, ramps, data_error, .. } = Compiled::new(&typed, self, dst.dtype())?;

        // The strides of the output, the inputs and the ramps, each along the axes of `dst`.
        let mut walks = SmallVec::<[Strides; MAX_OPERANDS]>::new();
        walks.push(dst.layout.strides.clone());
        for array in &typed.arrays {
            walks.push(array.layout.strides_within(dst.shape())?);
            call.reads_perhaps_in_place("an input", array)?;
        }
        for ramp in ramps {
            walks.push(match ramp.map(|axis| checked_axis("index", axis, dst.rank())).transpose()? {
                Some(axis) => (0..dst.rank()).map(|other| usize::from(other == axis)).collect(),
                None => Layout::packed(dst.layout.shape.clone()).strides,
            });
        }
        if dst.is_empty() {
            return Ok(());
        }
        let shape = merge_axes(dst.shape(), &mut walks);
        let ramps = walks[1 + typed.arrays.len()..].to_vec();
        let arrays = [dst].into_iter().chain(typed.arrays.iter().copied());
        let operands = arrays
            .zip(&walks)
            .map(|(array, strides)| Strided { dtype: array.dtype(), strides: strides.clone() })
            .collect();
        let map = Map {
            shape,
            operands,
            ramps,
            scalars: scalars.len(),
            results: vec![code.len() as u16 - 1],
            code,
        };
        let inputs: SmallVec<[_; MAX_OPERANDS]> = typed.arrays.iter().map(|array| Place::of(array)).collect();
        call.step(Op::Map(Arc::new(map)), Place::of(dst), &inputs);
        (call.scalars, call.data_error) = (scalars.into_vec(), data_error);
        Ok(())
    }
}
