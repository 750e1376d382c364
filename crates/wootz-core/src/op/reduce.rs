//! Reductions.

use std::any::TypeId;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::accumulate;
use super::rules::expect_real;
use crate::call::Call;
use crate::dtype::stored;
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, checked_axis};
use crate::operation::{Application, CallKey, Describe, Held, Inputs};
use crate::primitive::{Backward, Gradients, Primitive, Strides};
use crate::program::{Conversion, Literal, Program, ProgramBuilder, Unbound};
use crate::task::map::{Binary, Kind};
use crate::task::{self, Axis, Op, Walk};
use crate::{Array, Combine, DType, Device, Expr, MAX_RANK, Operation, Result, Scalar};

/// Combines the elements of `src` along some axes, which stay in the result with extent 1.
///
/// With a destination, the reduced axes are those where it has extent 1 and `src` does not. Without one they
/// are those given to [`axes`](Reduce::axes), or all.
///
/// Any real type works, and the result has the same unless it is given [another](Reduce::out_type). Integers wrap.
/// The sums and products of `Bool` count in `i64`. Long floating-point sums are blocked, so
/// they stay accurate but round differently from a plain loop. An empty sum is 0 and an empty product 1;
/// an empty maximum or minimum needs [`init`](Reduce::init).
///
/// ```
/// # use wootz::{Array, Combine, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 3], &[1, 2, 3, 4, 5, 6])?;
/// let sums = op::reduce(Combine::Sum, &a).axes(&[1]).init(100).run()?;
/// assert_eq!(sums.shape(), [2, 1]);
/// assert_eq!(sums.to_vec::<i32>()?, [106, 115]);
/// # Ok(()) }
/// ```
pub fn reduce(combine: Combine, src: &Array) -> Reduce<'_> {
    Reduce { source: Source::Array(src), options: Options::new(combine) }
}

impl Expr {
    /// As [`op::reduce`](reduce), for this expression's elements, which are never stored.
    ///
    /// ```
    /// # use wootz::{Array, Combine, DType, Operation, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let pixels = Array::from_slice(&device, &[3], &[200u8, 100, 7])?;
    /// let total = (&pixels & 0xf0).reduce(Combine::Sum).out_type(DType::U32).run()?;
    /// assert_eq!(total.item::<u32>()?, 288);
    /// # Ok(()) }
    /// ```
    pub fn reduce(self, combine: Combine) -> Reduce<'static> {
        Reduce { source: Source::Expr(self), options: Options::new(combine) }
    }
}

/// The operation that [`reduce`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Reduce<'a> {
    source: Source<'a>,
    options: Options,
}

#[derive(Clone, Debug)]
enum Source<'a> {
    Array(&'a Array),
    Expr(Expr),
}

impl Reduce<'_> {
    /// The axes to reduce, each at most once.
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.options.axes = Some(axes.into());
        self
    }

    /// A value that is combined with each result exactly once.
    pub fn init(mut self, init: impl Into<Scalar>) -> Self {
        self.options.init = Some(init.into());
        self
    }

    /// The type of the result. Elements are combined in it, or in their own if that is a wider float. Floats do not
    /// become integers here.
    pub fn out_type(mut self, dtype: DType) -> Self {
        self.options.out_type = Some(dtype);
        self
    }

    /// Makes a sum a mean. The division comes before the rounding to the result's type.
    pub(crate) fn mean(mut self) -> Self {
        self.options.is_mean = true;
        self
    }

    fn source(&self) -> &dyn Describe {
        match &self.source {
            Source::Array(array) => *array,
            Source::Expr(expr) => expr,
        }
    }
}

impl Describe for Reduce<'_> {
    fn name(&self) -> &'static str {
        self.options.name()
    }

    fn home(&self) -> Option<&Device> {
        self.source().home()
    }

    fn result(&self) -> Result<(DType, Dims)> {
        let (dtype, shape) = self.source().result()?;
        Ok((self.options.result_type(dtype)?, self.options.result_shape(shape)?))
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        self.source().identify(call.add((TypeId::of::<Options>(), &self.options), &[]))
    }

    fn apply(&self, _: &Array, unbound: &Unbound) -> Result<Application<'_>> {
        let plain = |src| {
            Ok(Application { primitive: Held::Borrowed(&self.options), inputs: Inputs::from_slice(&[src]) })
        };
        let expr = match &self.source {
            Source::Array(array) => return plain(*array),
            Source::Expr(expr) => expr,
        };
        if let Some(array) = expr.as_array() {
            return plain(array);
        }
        let (own, shape) = expr.result()?;
        let out_type = self.options.result_type(own)?;
        let elements = if out_type.is_float() { combined_in(own, out_type) } else { own };
        let (program, inputs) = expr.compile(elements, &shape, unbound)?;
        let options =
            Options { out_type: Some(out_type), prologue: Some((program, elements)), ..self.options.clone() };
        Ok(Application { primitive: Held::Owned(Arc::new(options)), inputs })
    }
}

/// The type that reducing or scanning `dtype` gives.
pub(super) fn result_type(combine: Combine, dtype: DType) -> DType {
    if dtype == DType::Bool && matches!(combine, Combine::Sum | Combine::Product) {
        DType::I64
    } else {
        dtype
    }
}

/// The type in which elements of type `own` are combined into `result`.
fn combined_in(own: DType, result: DType) -> DType {
    if own == DType::F64 {
        own
    } else if result.is_float() {
        Kind::of(result).dtype()
    } else {
        result
    }
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Options {
    combine: Combine,
    axes: Option<smallvec::SmallVec<[isize; 4]>>,
    init: Option<Scalar>,
    out_type: Option<DType>,
    is_mean: bool,
    /// The program that makes the elements from the inputs, and their type. Without one they are the input.
    prologue: Option<(Program, DType)>,
}

impl Options {
    pub(super) fn new(combine: Combine) -> Self {
        Self { combine, axes: None, init: None, out_type: None, is_mean: false, prologue: None }
    }

    fn result_type(&self, own: DType) -> Result<DType> {
        match self.out_type {
            None if self.is_mean && !own.is_float() => Ok(DType::F32),
            None => Ok(result_type(self.combine, own)),
            Some(dtype)
                if dtype.is_float()
                    || dtype.is_integer() && !own.is_float()
                    || dtype == result_type(self.combine, own) =>
            {
                Ok(dtype)
            }
            Some(dtype) => Err(invalid!(
                "`out_type` is {dtype}, which the elements of {own} do not become without a `cast`"
            )),
        }
    }

    fn result_shape(&self, mut shape: Dims) -> Result<Dims> {
        let Some(axes) = &self.axes else {
            shape.fill(1);
            return Ok(shape);
        };
        let mut seen = [false; MAX_RANK];
        for &axis in axes {
            let axis = checked_axis("axes", axis, shape.len())?;
            if std::mem::replace(&mut seen[axis], true) {
                return Err(invalid!("`axes` names axis {axis} twice"));
            }
            shape[axis] = 1;
        }
        Ok(shape)
    }

    /// The type and shape of the elements.
    fn elements<'a>(&'a self, inputs: &[&'a Array]) -> (DType, &'a Dims) {
        self.prologue.as_ref().map_or_else(
            || (inputs[0].dtype(), &inputs[0].layout.shape),
            |(program, dtype)| (*dtype, &program.shape),
        )
    }

    fn empty_result(&self) -> Result<Scalar> {
        match (self.init, self.combine) {
            _ if self.is_mean => Ok(f64::NAN.into()),
            (Some(init), _) => Ok(init),
            (None, Combine::Sum) => Ok(0.into()),
            (None, Combine::Product) => Ok(1.into()),
            (None, _) => Err(invalid!("`src` is empty along a reduced axis, so max and min need `init`")),
        }
    }

    /// Adds the task that reduces an array in its own type.
    fn lower_plain(&self, src: &Array, call: &mut Call<'_>) -> Result<()> {
        let dst = call.dst;
        let init = self.init.map(|init| init.to_bits("init", dst.dtype())).transpose()?;
        let (input, (kept, folded, len, inner)) = match split_axes(src.shape(), dst.shape()) {
            Some(split) => (call.packed(src)?, split),
            None => {
                // Too many alternations for a `Walk`: bring the reduced axes together at the end.
                let order = kept_then_reduced(src.shape(), dst.shape());
                let (rows, len) = (dst.len(), src.len() / dst.len());
                let kept = Walk([Axis { extent: rows, stride: len }].into_iter().collect());
                (call.packed(&src.with_layout(src.layout.permute(&order)))?, (kept, Walk::default(), len, 1))
            }
        };
        let op = task::Reduce {
            dtype: stored(dst.dtype()),
            combine: self.combine,
            has_init: init.is_some(),
            kept,
            folded,
            len,
            inner,
        };
        call.finish_from(Op::Reduce(op), &[input], init.map(Literal::Bits))
    }

    /// A program that goes as far as the elements in the type that they are combined in, and that value.
    fn begin(&self, inputs: &[&Array], dst: &Array) -> (ProgramBuilder, task::map::Value, DType) {
        let (own, shape) = self.elements(inputs);
        let folded: Dims = (0..shape.len()).filter(|&axis| shape[axis] != dst.shape()[axis]).collect();
        let (mut code, value) = match &self.prologue {
            Some((program, _)) => {
                (ProgramBuilder::after(&Program { folded, ..program.clone() }), program.results[0])
            }
            None => {
                let mut code = ProgramBuilder::new(shape, &folded);
                let value = code.load(0, own);
                (code, value)
            }
        };
        let dtype = combined_in(own, dst.dtype());
        let value = if dtype.is_float() || dtype == own {
            code.convert(value, Kind::of(dtype))
        } else {
            code.cast(value, dtype)
        };
        (code, value, dtype)
    }

    /// The gradient for the elements `x`.
    fn gradient(&self, x: &Array, dy: &Array) -> Result<Array> {
        let axes: Vec<_> = (0..x.rank())
            .filter(|&axis| x.shape()[axis] != dy.shape()[axis])
            .map(|axis| axis as isize)
            .collect();
        let (wide, shape) = (Kind::of(x.dtype()).dtype(), x.shape());
        let spread = |dx: Expr| Array::full(x.device(), x.dtype(), shape, dx);
        match self.combine {
            Combine::Sum if self.is_mean => spread(dy.expr().cast(wide) / (x.len() / dy.len())),
            Combine::Sum if dy.dtype() == x.dtype() => dy.broadcast(shape),
            Combine::Sum => spread(dy.expr()),
            Combine::Product => {
                spread(dy.expr().mul_no_nan(product_of_the_others(x, dy.shape(), self.init)?))
            }
            // Ties share the gradient equally.
            _ => {
                let extreme = Reduce {
                    source: Source::Array(x),
                    options: Self { init: self.init, ..Self::new(self.combine) },
                };
                let (element, extreme) = (x.expr().cast(x.dtype()), extreme.axes(&axes).run()?);
                let holds = element.eq(extreme.expr().cast(x.dtype())) | x.expr().is_nan();
                let ties = holds.clone().cast(wide).reduce(Combine::Sum).axes(&axes).run()?;
                spread(holds.select(dy / ties, 0))
            }
        }
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.is_mean { "mean" } else { "reduce" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (dst, (own, src_shape)) = (call.dst, self.elements(inputs));
        inputs.iter().try_for_each(|input| expect_real("src", input))?;
        let shape = if self.axes.is_some() {
            self.result_shape(src_shape.clone())?
        } else {
            shape_from(src_shape, dst)?
        };
        let dtype = self.result_type(own)?;
        call.expect_dst(dtype, &shape)?;
        inputs.iter().try_for_each(|input| call.reads("src", input))?;
        self.init.map(|init| init.to_bits("init", dtype)).transpose()?;
        if (0..shape.len()).any(|axis| src_shape[axis] == 0 && shape[axis] != 0) {
            return call.fill(dst, Literal::Bits(self.empty_result()?.to_bits("init", dtype)?));
        }
        if dst.is_empty() {
            return Ok(());
        }
        if self.prologue.is_none() && own == dtype && !self.is_mean {
            return self.lower_plain(inputs[0], call);
        }
        if let Some(program) = self.program(inputs, dst) {
            return call.lowered.add(&program, inputs, &[dst]);
        }
        // Programs have no product, so its elements are stored.
        let (code, value, combined) = self.begin(inputs, dst);
        let (elements, products) = (call.temporary(combined, src_shape)?, call.temporary(combined, &shape)?);
        call.lowered.add(&code.finish(vec![value])?, inputs, &[&elements])?;
        call.lowered.add(&Self { init: self.init, ..Self::new(self.combine) }, &[&elements], &[&products])?;
        call.lower_into(&products.expr(), dst)
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let Some((program, dtype)) = &self.prologue else {
            return node.each(|_| self.gradient(&node.inputs[0], node.dy()));
        };
        let outputs = program.run(node.inputs.iter().collect(), node.dy().device(), [*dtype].into_iter())?;
        let gradients = [Some(self.gradient(&outputs[0], node.dy())?)];
        program.gradients(&Backward { outputs: &outputs, gradients: &gradients, ..*node })
    }

    fn program(&self, inputs: &[&Array], dst: &Array) -> Option<Program> {
        let binary = match self.combine {
            Combine::Sum => Binary::Add,
            Combine::Max => Binary::Max,
            Combine::Min => Binary::Min,
            _ => return None,
        };
        let count =
            Some(self.elements(inputs).1.iter().product::<usize>() / dst.len()).filter(|&count| count > 0)?;
        let (mut code, mut value, dtype) = self.begin(inputs, dst);
        let kind = code.kind(value);
        if count > 1 {
            value = code.fold(self.combine, value);
        }
        if let Some(init) = self.init {
            let init = code
                .literal(kind, Literal::of(init.cast(dst.dtype()).ok()?, Conversion::Within(dtype)).ok()?);
            value = code.binary(binary, value, init);
        }
        if self.is_mean {
            let count = code.literal(kind, Literal::of(count.into(), Conversion::Within(dtype)).ok()?);
            value = code.binary(Binary::Div, value, count);
        }
        let value = code.wrap(value, dtype);
        let value = code.convert(value, Kind::of(dst.dtype()));
        code.finish(vec![value]).ok()
    }

    fn strides(&self) -> Strides {
        if self.prologue.is_some() { Strides::All } else { Strides::Packed }
    }
}

/// The shape of the result when the destination says which axes are reduced.
fn shape_from(src: &[usize], dst: &Array) -> Result<Dims> {
    let found = dst.shape();
    if found.len() != src.len() {
        return Err(mismatch!("`dst` has shape {found:?}, expected the rank of `src`, which is {src:?}"));
    }
    match (0..src.len()).find(|&axis| found[axis] != 1 && found[axis] != src[axis]) {
        Some(axis) => Err(mismatch!(
            "`dst` has extent {} on axis {axis}, expected 1 or {} (`src` is {src:?})",
            found[axis],
            src[axis]
        )),
        None => Ok(dst.layout.shape.clone()),
    }
}

fn kept_then_reduced(src: &[usize], dst: &[usize]) -> Dims {
    let mut order: Dims = (0..src.len()).collect();
    order.sort_by_key(|&axis| src[axis] != dst[axis]);
    order
}

/// For each element, the product of `init` and the others that are reduced with it. Nothing is divided.
fn product_of_the_others(x: &Array, reduced: &[usize], init: Option<Scalar>) -> Result<Array> {
    let (others, order) =
        (Array::alloc(x.device(), x.dtype(), x.shape())?, kept_then_reduced(x.shape(), reduced));
    let (moved, rows) = (x.with_layout(x.layout.permute(&order)), reduced.iter().product::<usize>());
    let lines = moved.copy()?.reshape(&[rows, x.len() / rows])?;
    let side = accumulate(Combine::Product, &lines).axis(1).exclusive(true);
    let products = (side.clone().init(init.unwrap_or(1.into())).run()? * side.reverse(true).run()?).run()?;
    others.with_layout(others.layout.permute(&order)).assign(products.reshape(moved.shape())?)?;
    Ok(others)
}

/// Merges neighbouring axes that are both kept or both reduced, and gives the `kept`, `folded`, `len` and
/// `inner` of a [`task::Reduce`], if they fit one.
fn split_axes(src: &[usize], dst: &[usize]) -> Option<(Walk, Walk, usize, usize)> {
    let mut runs: ArrayVec<(bool, Axis), MAX_RANK> = ArrayVec::new();
    let mut stride: usize = src.iter().product();
    for (&extent, &result) in src.iter().zip(dst).filter(|(extent, _)| **extent > 1) {
        stride /= extent;
        match runs.last_mut() {
            Some((is_reduced, run)) if *is_reduced == (result == 1) => {
                *run = Axis { extent: run.extent * extent, stride };
            }
            _ => runs.push((result == 1, Axis { extent, stride })),
        }
    }
    let mut pop = |reduced| match runs.last() {
        Some((is_reduced, _)) if *is_reduced == reduced => runs.pop().map_or(1, |(_, run)| run.extent),
        _ => 1,
    };
    let (inner, len) = (pop(false), pop(true));
    let (mut kept, mut folded) = (Walk::default(), Walk::default());
    for (is_reduced, run) in runs {
        (if is_reduced { &mut folded } else { &mut kept }).0.try_push(run).ok()?;
    }
    Some((kept, folded, len, inner))
}
