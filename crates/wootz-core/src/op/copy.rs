//! Copying and filling.

use std::any::TypeId;

use super::rules::{expect_same_dtype, sum_to};
use crate::call::Call;
use crate::error::invalid;
use crate::executable::CallKey;
use crate::ir::{Backward, Gradients, Literal, Primitive, Program, ProgramBuilder, Strides};
use crate::layout::Dims;
use crate::operation::{Application, Describe, Held, Inputs};
use crate::program::Conversion;
use crate::task::map::Kind;
use crate::{Array, DType, Device, Result, Scalar};

/// Copies its input, repeating it to the shape of the destination if need be.
#[derive(Clone, Copy, Debug)]
pub struct Copy;

/// `dst.assign(&src)` copies.
impl Describe for Array {
    fn name(&self) -> &'static str {
        Copy.name()
    }

    fn home(&self) -> Option<&Device> {
        Some(self.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.dtype(), self.layout.shape.clone()))
    }

    fn apply(&self, _: &Array) -> Result<Application<'_>> {
        Ok(Application { primitive: Held::Borrowed(&Copy), inputs: Inputs::from_slice(&[self]) })
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        call.add(TypeId::of::<Self>(), &[self]);
        Some(())
    }
}

impl Primitive for Copy {
    fn name(&self) -> &'static str {
        "copy"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, dst) = (inputs[0], call.dst);
        expect_same_dtype(("dst", dst), ("src", src))?;
        let repeated = src.with_layout(src.layout.broadcast(dst.layout.shape.clone())?);
        call.reads_perhaps_in_place("src", src)?;
        if !src.overlaps(dst) {
            call.copy(dst, &repeated);
        }
        Ok(())
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        node.each(|_| sum_to(node.dy(), &node.inputs[0]))
    }

    fn program(&self, _: &[&Array], dst: &Array) -> Option<Program> {
        let mut code = ProgramBuilder::new(dst.shape(), &[]);
        let value = code.load(0, dst.dtype());
        code.finish(vec![value]).ok().filter(|_| !dst.dtype().is_complex())
    }

    fn strides(&self) -> Strides {
        Strides::All
    }

    fn runs_in_place(&self) -> bool {
        true
    }
}

/// Sets every element of the destination.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Fill(pub(crate) Scalar);

impl Describe for Fill {
    fn name(&self) -> &'static str {
        Primitive::name(self)
    }

    fn home(&self) -> Option<&Device> {
        None
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Err(invalid!("it needs a destination"))
    }

    fn apply(&self, _: &Array) -> Result<Application<'_>> {
        Ok(Application { primitive: Held::Borrowed(self), inputs: Inputs::new() })
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        call.add((TypeId::of::<Self>(), self), &[]);
        Some(())
    }
}

impl Primitive for Fill {
    fn name(&self) -> &'static str {
        "fill"
    }

    fn lower(&self, _: &[&Array], call: &mut Call<'_>) -> Result<()> {
        call.fill(call.dst, self.0.to_bits("value", call.dst.dtype())?)
    }

    fn program(&self, _: &[&Array], dst: &Array) -> Option<Program> {
        let mut code = ProgramBuilder::new(dst.shape(), &[]);
        let value =
            code.literal(Kind::of(dst.dtype()), Literal::of(self.0, Conversion::Cast(dst.dtype())).ok()?);
        code.finish(vec![value]).ok().filter(|_| !dst.dtype().is_complex())
    }
}
