//! Copying and filling.

use super::rules::expect_same_dtype;
use crate::call::{Call, Place};
use crate::error::invalid;
use crate::layout::Dims;
use crate::operation::Describe;
use crate::{Array, DType, Device, Result, Scalar};

/// `dst.assign(&src)` copies, repeating `src` to the shape of `dst` if need be.
impl Describe for Array {
    fn name(&self) -> &'static str {
        "copy"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.dtype(), self.layout.shape.clone()))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let dst = call.dst;
        expect_same_dtype(("dst", dst), ("src", self))?;
        let layout = self.layout.broadcast(dst.layout.shape.clone())?;
        call.reads_perhaps_in_place("src", self)?;
        if !dst.is_empty() && !self.overlaps(dst) {
            call.copy_to_dst(Place::of(self), &layout);
        }
        Ok(())
    }
}

/// Sets every element of the destination.
pub struct Fill(pub Scalar);

impl Describe for Fill {
    fn name(&self) -> &'static str {
        "fill"
    }

    fn home(&self) -> Option<&Device> {
        None
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Err(invalid!("it needs a destination"))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        call.finish_with_constant(self.0.to_bits("value", call.dst.dtype())?)
    }
}
