//! 2-D convolution and its gradients.

use smallvec::SmallVec;

use super::rules::{expect_float, expect_same_dtype, expect_shape};
use super::window::{IMAGES, Window, four_axes, window_options};
use crate::call::Call;
use crate::error::{invalid, mismatch};
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::program::Literal;
use crate::task::{self, ConvPass, Op, Product};
use crate::{Array, DType, Operation, Result};

/// The options of a convolution. Give the same to its gradients.
///
/// Start from one of two orientations. [`convolution`](Self::convolution), the default, flips the filter as
/// mathematics does. **Weights from PyTorch, ONNX or JAX need [`cross_correlation`](Self::cross_correlation).**
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvOptions {
    window: Window,
    groups: usize,
    flip: bool,
    tf32: bool,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self::convolution()
    }
}

impl ConvOptions {
    /// A true convolution, which reverses the filter along both axes, with stride 1 and one group.
    pub const fn convolution() -> Self {
        Self { window: Window::with_stride([1, 1]), groups: 1, flip: true, tf32: false }
    }

    /// What deep-learning libraries call convolution: the filter is not reversed. Stride 1 and one group.
    pub const fn cross_correlation() -> Self {
        Self { flip: false, ..Self::convolution() }
    }

    window_options!();

    /// Splits the input and output channels into this many groups, each convolved on its own.
    #[must_use]
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Whether a device with tensor cores may round `f32` inputs to TF32's 11 bits, for speed. Off by default.
    #[must_use]
    pub const fn tf32(self, tf32: bool) -> Self {
        Self { tf32, ..self }
    }

    /// The shape of the convolution of images of shape `x` with filters of shape `w`.
    ///
    /// # Errors
    /// The shapes and options do not fit together.
    pub fn output_shape(&self, x: &[usize], w: &[usize]) -> Result<[usize; 4]> {
        let op = self.normalise(DType::F32, ConvPass::Forward, x, w).map_err(|error| error.within("conv"))?;
        Ok(y_shape(&op))
    }

    fn normalise(&self, dtype: DType, pass: ConvPass, x: &[usize], w: &[usize]) -> Result<task::Conv> {
        let [batch, channels, height, width] = four_axes("x", x, IMAGES)?;
        let [filters, inputs, kernel @ ..] = four_axes("w", w, "outputs, inputs / groups, height, width")?;
        let groups = self.groups;
        if groups == 0 {
            return Err(invalid!("`groups` is 0, expected at least 1"));
        }
        if !filters.is_multiple_of(groups) {
            return Err(mismatch!("`w` has {filters} filters, which `groups` ({groups}) does not divide"));
        }
        if inputs.checked_mul(groups) != Some(channels) {
            return Err(mismatch!(
                "`x` has {channels} channels, but `w` takes {inputs} in each of {groups} `groups`"
            ));
        }
        let [rows, columns] = self.window.slides([height, width], kernel, "w")?;
        let (outputs, tf32) = (filters / groups, self.tf32 && dtype == DType::F32);
        Ok(task::Conv { dtype, pass, batch, groups, inputs, outputs, rows, columns, flip: self.flip, tf32 })
    }
}

fn y_shape(op: &task::Conv) -> [usize; 4] {
    [op.batch, op.groups * op.outputs, op.rows.output, op.columns.output]
}

/// The 2-D convolution of images `x` with filters `w`. Padding is zeros.
///
/// `x` is `[batch, channels, height, width]` and `w` is `[outputs, channels / groups, height, width]`, both of
/// `f16`, `bf16`, `f32` or `f64`. Mind the orientation in [`ConvOptions`].
///
/// ```
/// # use wootz::{Array, ConvOptions, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[1, 1, 1, 3], &[1f32, 2.0, 3.0])?;
/// let w = Array::from_slice(&device, &[1, 1, 1, 2], &[1f32, 10.0])?;
/// assert_eq!(op::conv(&x, &w, ConvOptions::convolution()).run()?.to_vec::<f32>()?, [12.0, 23.0]);
/// assert_eq!(op::conv(&x, &w, ConvOptions::cross_correlation()).run()?.to_vec::<f32>()?, [21.0, 32.0]);
/// # Ok(()) }
/// ```
pub fn conv<'a>(x: &'a Array, w: &'a Array, options: ConvOptions) -> Conv<'a> {
    Conv::new(Options { pass: ConvPass::Forward, shape: SmallVec::new(), conv: options }, &[x, w])
}

/// The gradient of [`conv`] for its images, which have `x_shape`, from the gradient `dy` for its output.
///
/// ```
/// # use wootz::{Array, ConvOptions, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let dy = Array::from_slice(&device, &[1, 1, 1, 2], &[1f32, 2.0])?;
/// let w = Array::from_slice(&device, &[1, 1, 1, 2], &[1f32, 10.0])?;
/// let dx = op::conv_data_grad(&dy, &w, &[1, 1, 1, 3], ConvOptions::cross_correlation()).run()?;
/// assert_eq!(dx.to_vec::<f32>()?, [1.0, 12.0, 20.0]);
/// # Ok(()) }
/// ```
pub fn conv_data_grad<'a>(dy: &'a Array, w: &'a Array, x_shape: &[usize], options: ConvOptions) -> Conv<'a> {
    Conv::new(Options { pass: ConvPass::DataGrad, shape: x_shape.into(), conv: options }, &[dy, w])
}

/// The gradient of [`conv`] for its filters, which have `w_shape`, from the gradient `dy` for its output.
///
/// ```
/// # use wootz::{Array, ConvOptions, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[1, 1, 1, 3], &[1f32, 2.0, 3.0])?;
/// let dy = Array::from_slice(&device, &[1, 1, 1, 2], &[1f32, 10.0])?;
/// let dw = op::conv_filter_grad(&x, &dy, &[1, 1, 1, 2], ConvOptions::cross_correlation()).run()?;
/// assert_eq!(dw.to_vec::<f32>()?, [21.0, 32.0]);
/// # Ok(()) }
/// ```
pub fn conv_filter_grad<'a>(
    x: &'a Array,
    dy: &'a Array,
    w_shape: &[usize],
    options: ConvOptions,
) -> Conv<'a> {
    Conv::new(Options { pass: ConvPass::FilterGrad, shape: w_shape.into(), conv: options }, &[x, dy])
}

operation! {
    /// The operation that [`conv`] and its gradients describe.
    Conv(Options)
}

#[derive(Clone, Debug, Hash)]
struct Options {
    pass: ConvPass,
    /// A gradient's shape, which its inputs do not settle.
    shape: SmallVec<[usize; 4]>,
    conv: ConvOptions,
}

impl Options {
    fn input_names(&self) -> [&'static str; 2] {
        match self.pass {
            ConvPass::Forward => ["x", "w"],
            ConvPass::DataGrad => ["dy", "w"],
            ConvPass::FilterGrad => ["x", "dy"],
        }
    }

    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        self.normalise(inputs).map(|(op, shape)| (op.dtype, shape))
    }

    fn normalise(&self, inputs: &[&Array]) -> Result<(task::Conv, Dims)> {
        let (first, second, [name, second_name]) = (inputs[0], inputs[1], self.input_names());
        expect_float(name, first)?;
        expect_same_dtype((second_name, second), (name, first))?;
        let (x, w, dy) = match self.pass {
            ConvPass::Forward => (first.shape(), second.shape(), None),
            ConvPass::DataGrad => (self.shape.as_slice(), second.shape(), Some(first)),
            ConvPass::FilterGrad => (first.shape(), self.shape.as_slice(), Some(second)),
        };
        let op = self.conv.normalise(first.dtype(), self.pass, x, w)?;
        let Some(dy) = dy else { return Ok((op, y_shape(&op).into_iter().collect())) };
        expect_shape("dy", dy, &y_shape(&op))?;
        Ok((op, crate::layout::checked_shape(&self.shape, op.dtype)?))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        match self.pass {
            ConvPass::Forward => "conv",
            ConvPass::DataGrad => "conv_data_grad",
            ConvPass::FilterGrad => "conv_filter_grad",
        }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (op, shape) = self.normalise(inputs)?;
        call.expect_dst(op.dtype, &shape)?;
        self.input_names().iter().zip(inputs).try_for_each(|(name, array)| call.reads(name, array))?;
        if inputs.iter().any(|array| array.is_empty()) {
            return call.fill(call.dst, Literal::Bits(0));
        }
        call.finish(Op::Conv(op), inputs, &[])
    }

    /// The three passes are the derivatives of one form that is linear in each of x, w and y.
    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let (first, second, g) = (&node.inputs[0], &node.inputs[1], node.dy());
        let (x, w, dy) = match self.pass {
            ConvPass::Forward => (first, second, g),
            ConvPass::DataGrad => (g, second, first),
            ConvPass::FilterGrad => (first, g, second),
        };
        node.each(|input| match self.input_names()[input] {
            "x" => conv_data_grad(dy, w, x.shape(), self.conv).run(),
            "w" => conv_filter_grad(x, dy, w.shape(), self.conv).run(),
            _ => conv(x, w, self.conv).run(),
        })
    }

    fn product(&self, inputs: &[&Array], _: &Array) -> Option<(Product, Vec<Literal>)> {
        let lies_ready = self.pass == ConvPass::Forward
            && inputs.iter().all(|input| input.is_packed() && !input.is_empty());
        self.normalise(inputs).ok().filter(|_| lies_ready).map(|(op, _)| (Product::Conv(op), Vec::new()))
    }
}
