//! Matrix products.

use super::rules::expect_same_dtype;
use crate::DType::{C64, F32};
use crate::call::{Call, Place};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, Layout};
use crate::operation::Describe;
use crate::task::{self, Coefficient, Matrix, Op};
use crate::{Array, DType, Device, MATMUL_TYPES, Result, Scalar};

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
/// An operand is `[rows, columns]` or `[batch, rows, columns]`, and a batch of 1 serves for any other. The
/// types are one of [`MATMUL_TYPES`]; integers are multiplied in the output's type and never wrap. The
/// destination is not read when β is 0. Transposed and sliced views are multiplied where they lie.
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
    Matmul { a, b, ta, tb, alpha, beta, out_type: None, tf32: false, by_vector: false }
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
    Matmul { by_vector: true, ..matmul(a, x) }
}

/// The operation that [`matmul`] and [`matvecmul`] describe.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Matmul<'a> {
    a: &'a Array,
    b: &'a Array,
    ta: Transpose,
    tb: Transpose,
    alpha: Scalar,
    beta: Scalar,
    out_type: Option<DType>,
    tf32: bool,
    by_vector: bool,
}

impl Matmul<'_> {
    /// The product's factor, 1 by default. It is converted to the inputs' type.
    pub fn alpha(self, alpha: impl Into<Scalar>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// The factor of the destination's old contents, 0 by default. It is converted to the destination's type.
    pub fn beta(self, beta: impl Into<Scalar>) -> Self {
        Self { beta: beta.into(), ..self }
    }

    /// How `a` is read.
    pub fn ta(self, ta: Transpose) -> Self {
        Self { ta, ..self }
    }

    /// How `b` is read. A vector cannot be transposed.
    pub fn tb(self, tb: Transpose) -> Self {
        Self { tb, ..self }
    }

    /// The type of the result. By default it is the destination's, or the inputs' (`f32` for integers).
    pub fn out_type(self, dtype: DType) -> Self {
        Self { out_type: Some(dtype), ..self }
    }

    /// Whether a device with tensor cores may round `f32` inputs to TF32's 11 bits, for speed. Off by default.
    pub fn tf32(self, tf32: bool) -> Self {
        Self { tf32, ..self }
    }

    fn b_name(&self) -> &'static str {
        if self.by_vector { "x" } else { "b" }
    }

    fn output_type(&self, default: DType) -> Result<DType> {
        expect_same_dtype((self.b_name(), self.b), ("a", self.a))?;
        let (input, output) = (self.a.dtype(), self.out_type.unwrap_or(default));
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

    /// Both factors as they are read, and the shape of their product.
    fn factors(&self) -> Result<(Factor, Factor, Dims)> {
        let expect_rank = |name: &str, array: &Array, ranks: &[usize], expected: &str| {
            let wrong = || mismatch!("`{name}` has shape {:?}, expected {expected}", array.shape());
            ranks.contains(&array.rank()).then_some(()).ok_or_else(wrong)
        };
        if self.by_vector {
            expect_rank("a", self.a, &[2], "a matrix")?;
            expect_rank("x", self.b, &[1], "a vector")?;
            if self.tb != Transpose::None {
                return Err(invalid!("`tb` does not apply to a vector"));
            }
        } else {
            expect_rank("a", self.a, &[2, 3], "a matrix or a batch of matrices")?;
            expect_rank("b", self.b, &[2, 3], "a matrix or a batch of matrices")?;
        }
        let (a, b) = (Factor::new(&self.a.layout, self.ta), Factor::new(&self.b.layout, self.tb));
        let ([a_batch, m, k], [b_batch, b_rows, n], name) = (a.shape, b.shape, self.b_name());
        if k != b_rows {
            return Err(mismatch!(
                "`a` is read as {m} x {k}, so `{name}` needs {k} rows, but it has {b_rows}"
            ));
        }
        if a_batch != b_batch && a_batch != 1 && b_batch != 1 {
            return Err(mismatch!(
                "`a` has a batch of {a_batch} and `b` of {b_batch}; they must be equal, or 1"
            ));
        }
        let full = [if a_batch == 1 { b_batch } else { a_batch }, m, n];
        let shape = if self.by_vector { &full[1..2] } else { &full[3 - self.a.rank().max(self.b.rank())..] };
        Ok((a, b, shape.iter().copied().collect()))
    }
}

/// An operand as `batch × rows × columns`, after any transposition. A vector is one column.
#[derive(Clone, Copy)]
struct Factor {
    shape: [usize; 3],
    strides: [usize; 3],
}

impl Factor {
    fn new(layout: &Layout, transpose: Transpose) -> Self {
        let spread = |dims: &[usize], missing| {
            let [batch, rows, columns] = match *dims {
                [rows] => [missing, rows, missing],
                [rows, columns] => [missing, rows, columns],
                _ => [dims[0], dims[1], dims[2]],
            };
            if transpose == Transpose::None { [batch, rows, columns] } else { [batch, columns, rows] }
        };
        Self { shape: spread(&layout.shape, 1), strides: spread(&layout.strides, 0) }
    }

    /// Its storage as BLAS describes it, if BLAS can.
    fn as_blas(self, conjugate: bool) -> Option<Matrix> {
        let ([batch, rows, columns], [batch_stride, row_stride, column_stride]) = (self.shape, self.strides);
        let stored_as = |transposed, (lines, line_stride), (len, stride)| {
            let leading = if lines == 1 { len } else { line_stride };
            let batch_stride = if batch == 1 { 0 } else { batch_stride };
            ((len == 1 || stride == 1) && leading >= len).then_some(Matrix {
                transposed,
                leading,
                batch_stride,
                conjugate,
            })
        };
        let (rows, columns) = ((rows, row_stride), (columns, column_stride));
        stored_as(false, rows, columns).or_else(|| stored_as(true, columns, rows))
    }
}

/// Where a non-empty operand is and how it is stored, packing it only if its strides are beyond BLAS.
fn place_factor<'a>(
    call: &mut Call<'a>,
    array: &'a Array,
    transpose: Transpose,
) -> Result<(Place<'a>, Matrix)> {
    let conjugate = transpose == Transpose::Conjugate && array.dtype().is_complex();
    let describe = |layout: &Layout| Factor::new(layout, transpose).as_blas(conjugate);
    if let Some(matrix) = describe(&array.layout) {
        return Ok((Place::of(array), matrix));
    }
    let matrix = describe(&Layout::packed(array.layout.shape.clone())).expect("BLAS takes packed matrices");
    Ok((call.packed(array)?, matrix))
}

impl Describe for Matmul<'_> {
    fn name(&self) -> &'static str {
        if self.by_vector { "matvecmul" } else { "matmul" }
    }

    fn home(&self) -> Option<&Device> {
        Some(self.a.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        let input = self.a.dtype();
        Ok((self.output_type(if input.is_integer() { F32 } else { input })?, self.factors()?.2))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (input, output) = (self.a.dtype(), self.output_type(call.dst.dtype())?);
        let (a, b, shape) = self.factors()?;
        let mut alpha = self.alpha.to_coefficient("alpha", input)?;
        let beta = self.beta.to_coefficient("beta", output)?;
        if call.dst_is_new && !beta.is_zero() {
            return Err(invalid!(
                "`beta` scales the destination's contents, so it needs `assign`, not `run`"
            ));
        }
        call.expect_dst(output, &shape)?;
        call.reads("a", self.a)?;
        call.reads(self.b_name(), self.b)?;

        let ([_, m, mut k], n) = (a.shape, b.shape[2]);
        if call.dst.is_empty() || (k == 0 && beta.is_zero()) {
            return call.finish_with_constant(0);
        }
        let [(a_place, a), (b_place, b)] = if k == 0 {
            // Only the scaling by β is left. A column of zeros times a row of zeros lets any back end do it.
            (k, alpha) = (1, Coefficient::new(0.0, 0.0));
            let (size, count) = (input.size(), m.max(n));
            let zeros = call.temporary(size * count)?;
            call.step(Op::Fill(task::Fill { size, bits: 0, count }), zeros, &[]);
            [1, n].map(|leading| {
                (zeros, Matrix { transposed: false, leading, batch_stride: 0, conjugate: false })
            })
        } else {
            [place_factor(call, self.a, self.ta)?, place_factor(call, self.b, self.tb)?]
        };
        let (batch, tf32) = (call.dst.len() / (m * n), self.tf32 && matches!(input, F32 | C64));
        let op = task::Matmul { input, output, batch, m, n, k, a, b, outer: None, alpha, beta, tf32 };
        call.scalars = [alpha.re(), alpha.im(), beta.re(), beta.im()].map(f64::to_bits).into();
        call.finish_from(Op::Matmul(op), &[a_place, b_place], !beta.is_zero())
    }
}
