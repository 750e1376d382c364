//! Copying and filling.

use std::any::TypeId;

use super::rules::{expect_same_dtype, sum_to};
use crate::call::Call;
use crate::error::invalid;
use crate::layout::Dims;
use crate::line::located;
use crate::operation::{Application, CallKey, Describe, Held, Inputs};
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::program::{Conversion, Literal, Program, ProgramBuilder, Unbound};
use crate::task::map::Kind;
use crate::{Array, DType, Device, Expr, Operation, Result, Scalar};

impl Array {
    /// An array of zeros.
    ///
    /// # Errors
    /// The shape has more than [`MAX_RANK`](crate::MAX_RANK) axes or overflows, or memory ran out.
    #[track_caller]
    pub fn zeros(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::full(device, dtype, shape, 0)
    }

    /// An array with `value` everywhere: a number, or an [`Expr`], which is evaluated at each position.
    ///
    /// ```
    /// # use wootz::{Array, DType, Expr, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let identity = Array::full(&device, DType::I32, &[2, 2], Expr::index(0).eq(Expr::index(1)))?;
    /// assert_eq!(identity.to_vec::<i32>()?, [1, 0, 0, 1]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`Self::zeros`], or `dtype` cannot hold `value`.
    #[track_caller]
    pub fn full(device: &Device, dtype: DType, shape: &[usize], value: impl Into<Expr>) -> Result<Self> {
        located(|| {
            let (array, value) = (Self::alloc(device, dtype, shape)?, value.into());
            // A fill needs no kernel of its own, and takes complex numbers too.
            value.as_number().map_or_else(|| array.assign(&value), |number| array.fill(number))?;
            Ok(array)
        })
    }

    /// Queues setting every element to `value`.
    ///
    /// # Errors
    /// The element type cannot hold `value`, or this is a broadcast view.
    #[track_caller]
    pub fn fill(&self, value: impl Into<Scalar>) -> Result<()> {
        self.assign(Fill(value.into()))
    }

    /// Queues a copy into a new, packed array.
    ///
    /// # Errors
    /// Memory ran out.
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        self.run()
    }
}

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

    fn apply(&self, _: &Array, _: &Unbound) -> Result<Application<'_>> {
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
#[derive(Clone, Copy, Debug)]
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

    fn apply(&self, _: &Array, _: &Unbound) -> Result<Application<'_>> {
        Ok(Application { primitive: Held::Borrowed(self), inputs: Inputs::new() })
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        call.add(TypeId::of::<Self>(), &[]).add_number(&self.0);
        Some(())
    }
}

impl Primitive for Fill {
    fn name(&self) -> &'static str {
        "fill"
    }

    fn lower(&self, _: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let value = call.lowered.unbound.literal(&self.0, Conversion::Element(call.dst.dtype()))?;
        call.fill(call.dst, value)
    }

    fn program(&self, _: &[&Array], dst: &Array) -> Option<Program> {
        let mut code = ProgramBuilder::new(dst.shape(), &[]);
        let value =
            code.literal(Kind::of(dst.dtype()), Literal::of(self.0, Conversion::Cast(dst.dtype())).ok()?);
        code.finish(vec![value]).ok().filter(|_| !dst.dtype().is_complex())
    }
}
