//! Matrix products.

use super::rules::{expect_same_dtype, sum_to};
use crate::DType::{BF16, C64, F32, F64};
use crate::call::{Call, Place};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, Layout, broadcast_shapes, checked_shape, merge_axes};
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::program::{Conversion, Literal};
use crate::task::{self, Matrix, Op, OuterBatch, Product};
use crate::{Array, Complex, DType, MATMUL_TYPES, Operation, Result, Scalar};

/// The (input, output) element types that [`matvecmul`] takes.
pub const MATVECMUL_TYPES: &[(DType, DType)] = MATMUL_TYPES;

/// How a factor of a product is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transpose {
    /// As it is: BLAS's `N`.
    #[default]
    None,
    /// Transposed: BLAS's `T`.
    Plain,
    /// Transposed and conjugated, which is the adjoint: BLAS's `C`.
    Conjugate,
}

/// `α a b + β dst`, for matrices or batches of them.
///
/// An operand is `[…, rows, columns]`, and the leading axes broadcast. As in NumPy, a vector counts as a row on the
/// left and a column on the right, and that axis is left out of the result. The
/// types are one of [`MATMUL_TYPES`]; integers are multiplied in the output's type and never wrap. The
/// destination is not read when β is 0, nor the factors when α is. Transposed and sliced views are multiplied where they lie.
///
/// ```
/// # use wootz::{Array, Operation, Result, Transpose, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 2], &[1f32, 2.0, 3.0, 4.0])?;
/// let c = op::matmul(&a, &a).tb(Transpose::Plain).run()?;
/// assert_eq!(c.to_vec::<f32>()?, [5.0, 11.0, 11.0, 25.0]);
/// c.assign(op::matmul(&a, &a).alpha(-1).beta(1))?;
/// assert_eq!(c.to_vec::<f32>()?, [-2.0, 1.0, -4.0, 3.0]);
/// # Ok(()) }
/// ```
pub fn matmul<'a>(a: &'a Array, b: &'a Array) -> Matmul<'a> {
    let (ta, tb, alpha, beta) = (Transpose::None, Transpose::None, 1.into(), 0.into());
    Matmul::new(Options { ta, tb, alpha, beta, out_type: None, tf32: false, by_vector: false }, &[a, b])
}

/// `α a x + β dst`, for a matrix `a` and vectors `x` and `dst`, with types from [`MATVECMUL_TYPES`].
/// Otherwise it is like [`matmul`].
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 2], &[100i8, 100, 1, 2])?;
/// let x = Array::from_slice(&device, &[2], &[100i8, 1])?;
/// assert_eq!(op::matvecmul(&a, &x).run()?.to_vec::<f32>()?, [10_100.0, 102.0]);
/// # Ok(()) }
/// ```
pub fn matvecmul<'a>(a: &'a Array, x: &'a Array) -> Matmul<'a> {
    Matmul::new(Options { by_vector: true, ..matmul(a, x).options }, &[a, x])
}

operation! {
    /// The operation that [`matmul`] and [`matvecmul`] describe.
    Matmul(Options) with alpha, beta
}

impl Matmul<'_> {
    /// The product's factor, 1 by default. It is applied in the precision of the sums: `f32`, or `f64` for `f64`.
    pub fn alpha(mut self, alpha: impl Into<Scalar>) -> Self {
        self.options.alpha = alpha.into();
        self
    }

    /// The factor of the destination's old contents, 0 by default. It is applied in the same precision.
    pub fn beta(mut self, beta: impl Into<Scalar>) -> Self {
        self.options.beta = beta.into();
        self
    }

    /// How `a` is read.
    pub fn ta(mut self, ta: Transpose) -> Self {
        self.options.ta = ta;
        self
    }

    /// How `b` is read. A vector cannot be transposed.
    pub fn tb(mut self, tb: Transpose) -> Self {
        self.options.tb = tb;
        self
    }

    /// The type of the result. By default it is the destination's, or the inputs' (`f32` for integers).
    pub fn out_type(mut self, dtype: DType) -> Self {
        self.options.out_type = Some(dtype);
        self
    }

    /// Whether a device with tensor cores may round `f32` inputs to TF32's 11 bits, for speed. Off by default.
    pub fn tf32(mut self, tf32: bool) -> Self {
        self.options.tf32 = tf32;
        self
    }
}

#[derive(Clone, Copy, Debug, Hash)]
struct Options {
    ta: Transpose,
    tb: Transpose,
    alpha: Scalar,
    beta: Scalar,
    out_type: Option<DType>,
    tf32: bool,
    by_vector: bool,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        let input = inputs[0].dtype();
        Ok((
            self.output_type(inputs, if input.is_integer() { F32 } else { input })?,
            self.factors(inputs)?.shape,
        ))
    }

    fn b_name(&self) -> &'static str {
        if self.by_vector { "x" } else { "b" }
    }

    fn output_type(&self, inputs: &[&Array], default: DType) -> Result<DType> {
        expect_same_dtype((self.b_name(), inputs[1]), ("a", inputs[0]))?;
        let (input, output) = (inputs[0].dtype(), self.out_type.unwrap_or(default));
        if MATMUL_TYPES.contains(&(input, output)) {
            return Ok(output);
        }
        let outputs: Vec<_> =
            MATMUL_TYPES.iter().filter(|pair| pair.0 == input).map(|p| p.1.name()).collect();
        if outputs.is_empty() {
            return Err(invalid!("`a` holds {input}, expected i8, i16, a float or a complex type"));
        }
        Err(invalid!("`dst` holds {output}, but products of {input} give {}", outputs.join(" or ")))
    }

    /// The layout of an input as it is read: `[…, rows, columns]`.
    fn as_read(&self, index: usize, input: &Array) -> Result<Layout> {
        let (name, option, transpose) = [("a", "ta", self.ta), (self.b_name(), "tb", self.tb)][index];
        match (input.rank(), transpose) {
            (0, _) => {
                Err(mismatch!("`{name}` has shape [], expected a vector, a matrix or a batch of matrices"))
            }
            (1, Transpose::None) => {
                input.layout.reshape(Dims::from_iter([[1, input.len()], [input.len(), 1]][index]))
            }
            (1, _) => Err(invalid!("`{option}` does not apply to a vector")),
            (_, Transpose::None) => Ok(input.layout.clone()),
            (rank, _) => {
                Ok(input.layout.permute(&(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Dims>()))
            }
        }
    }

    fn factors(&self, inputs: &[&Array]) -> Result<Factors> {
        let name = self.b_name();
        for (name, input, rank, expected) in
            [("a", inputs[0], 2, "a matrix"), (name, inputs[1], 1, "a vector")]
        {
            if self.by_vector && input.rank() != rank {
                return Err(mismatch!("`{name}` has shape {:?}, expected {expected}", input.shape()));
            }
        }
        let (a, b) = (self.as_read(0, inputs[0])?, self.as_read(1, inputs[1])?);
        let (&[ref a_batch @ .., m, k], &[ref b_batch @ .., b_rows, n]) = (&*a.shape, &*b.shape) else {
            unreachable!("each is read as matrices")
        };
        if k != b_rows {
            return Err(mismatch!(
                "`a` is read as {m} x {k}, so `{name}` needs {k} rows, but it has {b_rows}"
            ));
        }
        let batch = broadcast_shapes(a_batch, b_batch).ok_or_else(|| {
            mismatch!("`a` has a batch of {a_batch:?} and `b` of {b_batch:?}; each axis must be equal, or 1")
        })?;
        let kept = [m, n].into_iter().zip(inputs).filter(|(_, input)| input.rank() > 1);
        let shape = batch.iter().copied().chain(kept.map(|(extent, _)| extent)).collect();
        Ok(Factors { layouts: [a, b], batch, extents: [m, n, k], shape })
    }

    /// α and β in the precision of the sums.
    fn coefficients(&self, input: DType, output: DType) -> Result<[Complex<f64>; 2]> {
        Ok([
            self.alpha.to_coefficient("alpha", precision(input))?,
            self.beta.to_coefficient("beta", precision(output))?,
        ])
    }

    /// The task for non-empty factors, if BLAS can describe them as they lie.
    fn task(
        &self,
        factors: &Factors,
        [input, output]: [DType; 2],
        accumulates: bool,
    ) -> Option<task::Matmul> {
        let [mut m, n, k] = factors.extents;
        let mut walks = factors.layouts.each_ref().map(|layout| {
            let own = layout.shape.len() - 2;
            let batch = Layout::new(
                layout.shape[..own].try_into().unwrap_or_default(),
                layout.strides[..own].try_into().unwrap_or_default(),
                0,
            );
            batch.strides_within(&factors.batch).expect("the batches broadcast")
        });
        let mut batch = merge_axes(&factors.batch, &mut walks, false);
        let [mut a, mut b] = [0, 1].map(|index| {
            let conjugate = [self.ta, self.tb][index] == Transpose::Conjugate && input.is_complex();
            as_blas(&factors.layouts[index], conjugate)
        });
        let (a, b) = (a.as_mut()?, b.as_mut()?);
        // Matrices that follow on from each other and meet the same one are a single, taller matrix.
        if walks[1].last() == Some(&0)
            && !a.transposed
            && (m == 1 && walks[0][batch.len() - 1] >= k || walks[0].last() == Some(&(m * a.leading)))
        {
            (a.leading, m) = (walks[0].pop()? / m, m * batch.pop()?);
            walks[1].pop();
        }
        [a.batch_stride, b.batch_stride] = walks.each_mut().map(|strides| strides.pop().unwrap_or(0));
        let inner = batch.pop().unwrap_or(1);
        let outer = batch
            .pop()
            .map(|count| OuterBatch { count, strides: [walks[0][batch.len()], walks[1][batch.len()]] });
        let tf32 = self.tf32 && matches!(input, F32 | C64);
        batch.is_empty().then_some(task::Matmul {
            input,
            output,
            batch: inner,
            m,
            n,
            k,
            a: *a,
            b: *b,
            outer,
            accumulates,
            tf32,
        })
    }

    /// The gradient for one factor, as it is read.
    fn gradient(&self, index: usize, [a, b]: &[Array; 2], dy: &Array) -> Result<Array> {
        let (own, other) = if index == 0 { (a, b) } else { (b, a) };
        // A gradient of `f32` is rounded to `bf16`, which has its range; `f16` is widened instead.
        let dtype = if own.dtype() == BF16 { BF16 } else { dy.dtype() };
        let convert = |array: &Array| {
            if array.dtype() == dtype { Ok(array.clone()) } else { array.expr().cast(dtype).run() }
        };
        let (dy, other) = (convert(dy)?, convert(other)?.transpose()?);
        let (mut left, mut right) = if index == 0 { (dy, other) } else { (other, dy) };
        if own.rank() == 2 && left.rank() > 2 {
            // The sum over the batch joins that of the product.
            let as_rows = |array: &Array| {
                array.reshaped(&[
                    array.shape()[..array.rank() - 1].iter().product(),
                    array.shape()[array.rank() - 1],
                ])
            };
            (left, right) = (as_rows(&left.transpose()?)?.transpose()?, as_rows(&right)?);
        }
        let multiply = |left: &Array, right: &Array| {
            let product = matmul(left, right).alpha(self.alpha).tf32(self.tf32);
            let is_whole = product.output()?.1.iter().product::<usize>() == own.len();
            if is_whole || dtype == F64 { product.run() } else { product.out_type(F32).run() }
        };
        // It is made in the order in which the factor is stored.
        let product = match own.strides() {
            [.., 1, columns] if *columns != 1 => {
                multiply(&right.transpose()?, &left.transpose()?)?.transpose()?
            }
            _ => multiply(&left, &right)?,
        };
        sum_to(&product, own)
    }
}

/// The checked factors.
struct Factors {
    /// Each as it is read.
    layouts: [Layout; 2],
    batch: Dims,
    /// m, n and k.
    extents: [usize; 3],
    /// The shape of the result.
    shape: Dims,
}

/// The storage of the last two axes as BLAS describes it, if BLAS can.
fn as_blas(layout: &Layout, conjugate: bool) -> Option<Matrix> {
    let stored_as = |transposed, (lines, line_stride), (len, stride)| {
        let leading = if lines == 1 { len } else { line_stride };
        ((len == 1 || stride == 1) && leading >= len).then_some(Matrix {
            transposed,
            leading,
            batch_stride: 0,
            conjugate,
        })
    };
    let [rows, columns] = [2, 1]
        .map(|from_end| layout.shape.len() - from_end)
        .map(|axis| (layout.shape[axis], layout.strides[axis]));
    stored_as(false, rows, columns).or_else(|| stored_as(true, columns, rows))
}

/// The type in which a coefficient of elements of `dtype` is applied.
fn precision(dtype: DType) -> DType {
    match dtype {
        F64 => F64,
        _ if dtype.is_complex() => C64,
        _ => F32,
    }
}

fn scalars(coefficients: [Complex<f64>; 2]) -> [Literal; 4] {
    let [alpha, beta] = coefficients;
    [alpha.re, alpha.im, beta.re, beta.im].map(|part| Literal::Bits(part.to_bits()))
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.by_vector { "matvecmul" } else { "matmul" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let types @ [input, output] = [inputs[0].dtype(), self.output_type(inputs, call.dst.dtype())?];
        let mut factors = self.factors(inputs)?;
        let mut coefficients @ [alpha, beta] = self.coefficients(input, output)?;
        call.expect_dst(output, &factors.shape)?;
        call.reads("a", inputs[0])?;
        call.reads(self.b_name(), inputs[1])?;
        call.lowered.reads_dst = beta != Complex::ZERO;

        let [m, n, k] = factors.extents;
        let is_skipped = k == 0 || alpha == Complex::ZERO;
        if call.dst.is_empty() || is_skipped && beta == Complex::ZERO {
            return call.fill(call.dst, Literal::Bits(0));
        }
        let mut places = [Place::of(inputs[0]), Place::of(inputs[1])];
        if is_skipped {
            // Only the scaling by β is left. A column of zeros times a row of zeros lets any back end do it.
            let zeros = call.temporary(input, &[m.max(n)])?;
            call.fill(&zeros, Literal::Bits(0))?;
            factors.layouts = [[m, 1], [1, n]].map(|shape| Layout::packed(Dims::from_iter(shape)));
            (factors.extents[2], places, coefficients[0]) = (1, [Place::of(&zeros); 2], Complex::ONE);
        }
        let mut scalars = scalars(coefficients);
        for (at, number, dtype) in [(0, &self.alpha, input), (2, &self.beta, output)] {
            if let Some(late) = call.lowered.unbound.late(number, Conversion::Coefficient(precision(dtype))) {
                scalars[at] = late;
            }
        }
        // A factor is packed only if its strides are beyond BLAS, and repeated only if its batch still is.
        for round in 0.. {
            if let Some(op) = self.task(&factors, types, call.lowered.reads_dst) {
                return call.finish_from(Op::Matmul(op), &places, scalars);
            }
            for (index, layout) in factors.layouts.iter_mut().enumerate() {
                if round > 0 || as_blas(layout, false).is_none() {
                    let mut source = self.as_read(index, inputs[index])?;
                    if round > 0 {
                        let shape = [&factors.batch[..], &source.shape[source.shape.len() - 2..]].concat();
                        source = source.broadcast(checked_shape(&shape, input)?)?;
                    }
                    let packed = call.pack(&inputs[index].with_layout(source))?;
                    (places[index], *layout) = (Place::of(&packed), packed.layout);
                }
            }
        }
        unreachable!("BLAS takes packed batches")
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let inputs = [&node.inputs[0], &node.inputs[1]];
        let Factors { layouts: [a, b], batch, extents: [m, n, _], .. } = self.factors(&inputs)?;
        let (factors, dy) = ([inputs[0].with_layout(a), inputs[1].with_layout(b)], node.dy());
        let matrices = dy.reshape(&[&batch[..], &[m, n]].concat())?;
        node.each(|index| match (index, [self.ta, self.tb].get(index)) {
            (_, None) => (dy * self.beta).run(),
            (_, Some(Transpose::None)) => {
                self.gradient(index, &factors, &matrices)?.reshape(inputs[index].shape())
            }
            _ => self.gradient(index, &factors, &matrices)?.transpose(),
        })
    }

    fn product(&self, inputs: &[&Array], dst: &Array) -> Option<(Product, Vec<Literal>)> {
        let types = [inputs[0].dtype(), dst.dtype()];
        let coefficients @ [alpha, beta] = self.coefficients(types[0], types[1]).ok()?;
        if !dst.dtype().is_float() || inputs[0].is_empty() || alpha == Complex::ZERO || beta != Complex::ZERO
        {
            return None;
        }
        let op = self.task(&self.factors(inputs).ok()?, types, false)?;
        Some((Product::Matmul(op), scalars(coefficients).into()))
    }

    fn strides(&self) -> Strides {
        Strides::Inputs
    }
}
