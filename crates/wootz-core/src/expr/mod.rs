//! Elementwise expressions, which run as one fused operation.

mod compile;
mod functions;
mod operators;
mod random;
mod types;

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use rustc_hash::FxHashSet;

use self::types::Type;
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, broadcast_shapes};
use crate::number::{Function, Number};
use crate::operation::{Application, CallKey, Describe, Held};
use crate::program::Unbound;
use crate::task::map::{Binary, Compare, Unary};
use crate::{Array, DType, Device, Result, Scalar};

/// An elementwise expression over arrays and numbers: the `map` operation.
///
/// Rust's operators on `&Array`, `Expr` and numbers build one, and [`Array::expr`] starts a chain of functions.
/// It is an [`Operation`](crate::Operation) that reads each array once and writes the result in a single pass.
/// Arrays are broadcast by NumPy's rules, to the destination's shape if there is one, and the destination may be
/// any of them. GPUs compile one kernel for each form of expression; changing a number in it does not recompile.
///
/// ```
/// # use wootz::{Array, Operation, Result};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[2, 2], &[1f32, -2.0, 3.0, -4.0])?;
/// let bias = Array::from_slice(&device, &[2], &[0.5f32, 3.0])?;
/// let y = (&x + &bias).max(0).run()?;
/// assert_eq!(y.to_vec::<f32>()?, [1.5, 1.0, 3.5, 0.0]);
/// x.assign(&x - 0.5 * &y)?; // in place
/// assert_eq!(x.to_vec::<f32>()?, [0.25, -2.5, 1.25, -4.0]);
/// # Ok(()) }
/// ```
///
/// # Types
/// The type and the value of a part depend on that part alone. Its result is the exact one, rounded or wrapped
/// to its type, or the expression is refused.
/// - Two floats give the wider (`f16` with `bf16` gives `f32`), and an integer with a float gives the float's type.
///   Two integers give the narrowest type that holds both, and wrap in it. `f16` and `bf16` are computed in `f32`,
///   and rounded only when stored or [cast](Self::cast). Complex arrays are refused.
/// - Comparisons give `Bool`. Arithmetic on truth values and plain numbers alone is exact, and its result takes the
///   type of what it meets if that holds all its values; if not, an integer type widens.
/// - A plain number takes the other side's type, and is refused if that cannot hold it, unless it only scales a
///   float. It is compared exactly, except that a fraction such as 0.1 equals the element that prints as it.
/// - An integer with a plain float, or in a function that only floats have, becomes `f32`, or `f64` if it meets one.
/// - Integer division rounds towards zero, and gives 0 for a divisor of 0, as does `%`. Such a quotient becomes a
///   float only through a cast. A shift by more than the type's width, or by a negative count, shifts everything out.
///   A whole power of an integer is exact, in at least 32 bits; an overflow or a negative exponent is bad data.
/// - The destination may be of any floating-point type, or a type that holds the result's. Anything else needs a
///   [`cast`](Self::cast).
///
/// An expression may read any number of arrays, and take up to 65,535 steps. A large one runs as several kernels.
#[derive(Clone)]
#[must_use = "an expression does nothing until it is run or assigned"]
pub struct Expr(Arc<Part>);

struct Part {
    form: Form,
    children: ArrayVec<Expr, 3>,
    /// An error waits here until the expression is run.
    ty: Result<Type>,
    /// The device of its first array.
    home: Option<Device>,
    /// The shape to which its arrays broadcast, unless they do not.
    shape: Option<Dims>,
}

enum Form {
    Array(Array),
    Number(Number),
    /// Along an axis, or through the whole result.
    Index(Option<isize>),
    Cast(DType),
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    /// 64 random bits for each position, from a seed.
    Random,
    /// Its child, which is below 1 and must stay so when it is rounded.
    Uniform,
    /// The first child, with this data error unless the second holds everywhere.
    Require(&'static str),
}

impl Expr {
    /// Inlined, so that the part, which is larger than an array, is written straight to its place.
    #[inline(always)]
    fn new<const N: usize>(form: Form, children: [Self; N]) -> Self {
        let ty = types::of(&form, &children);
        if let Some(folded) = ty.as_ref().ok().and_then(|&ty| Self::fold(&form, &children, ty)) {
            return folded;
        }
        let (home, shape) = match &form {
            Form::Array(array) => (Some(array.device().clone()), Some(array.layout.shape.clone())),
            _ => (
                children.iter().find_map(|child| child.0.home.clone()),
                children
                    .iter()
                    .try_fold(Dims::new(), |shape, child| broadcast_shapes(&shape, child.0.shape.as_ref()?)),
            ),
        };
        Self(Arc::new(Part { form, children: children.into_iter().collect(), ty, home, shape }))
    }

    /// A function of plain numbers, as a plain number.
    fn fold(form: &Form, children: &[Self], ty: Type) -> Option<Self> {
        let numbers: ArrayVec<_, 3> = children.iter().map(Self::number).collect::<Option<_>>()?;
        let function = match *form {
            Form::Unary(unary) => Function::Unary(unary, ty.class.is_float()),
            Form::Binary(binary) => Function::Binary(binary, ty.class.is_float()),
            Form::Compare(compare) => Function::Compare(compare),
            _ => return None,
        };
        let number = Number::apply(function, &numbers);
        let form = Form::Number(number.clone().unwrap_or(Number::Known(0.into())));
        let ty = number.and_then(|_| Ok(Type { class: types::of(&form, &[])?.class, ..ty }));
        let folded = Self(Arc::new(Part {
            form,
            children: ArrayVec::new(),
            ty,
            home: None,
            shape: Some(Dims::new()),
        }));
        Some(if let Function::Compare(_) = function { folded.cast(DType::Bool) } else { folded })
    }

    fn ty(&self) -> Result<Type> {
        self.0.ty.clone()
    }

    fn number(&self) -> Option<&Number> {
        if let Form::Number(number) = &self.0.form { Some(number) } else { None }
    }

    /// Its value, if it is a number that is known and can stand anywhere.
    pub(crate) fn as_number(&self) -> Option<Scalar> {
        match (self.number()?, &self.0.ty) {
            (&Number::Known(number), Ok(Type { is_quotient: false, .. })) => Some(number),
            _ => None,
        }
    }

    /// The array that it is, if it does nothing else.
    pub(crate) fn as_array(&self) -> Option<&Array> {
        if let Form::Array(array) = &self.0.form { Some(array) } else { None }
    }

    /// This value; but if `holds` is false anywhere, reading the result is an
    /// [`InvalidData`](crate::ErrorKind::InvalidData) error that says `otherwise`. The host does not wait for the check.
    pub fn require(self, holds: Self, otherwise: &'static str) -> Self {
        Self::new(Form::Require(otherwise), [self, holds])
    }

    /// Adds its parts to `call`, unless they are many or wrong.
    fn add_parts<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        let Part { form, children, ty, .. } = &*self.0;
        let ty = ty.as_ref().ok().filter(|_| call.is_short())?;
        call.add((std::mem::discriminant(form), ty.outline(self.number().is_some())), &[]);
        match form {
            Form::Array(array) => call.add((), &[array]),
            Form::Number(Number::Known(number)) => call.add_number(number),
            Form::Number(_) => return None,
            Form::Index(axis) => call.add(axis, &[]),
            Form::Cast(dtype) => call.add(dtype, &[]),
            Form::Unary(unary) => call.add(unary, &[]),
            Form::Binary(binary) => call.add(binary, &[]),
            Form::Compare(compare) => call.add(compare, &[]),
            Form::Require(otherwise) => call.add(otherwise, &[]),
            Form::Select | Form::Random | Form::Uniform => call,
        };
        children.iter().try_for_each(|child| child.add_parts(call))
    }

    /// The different shapes of its arrays.
    fn shapes(&self) -> Vec<&[usize]> {
        let (mut shapes, mut seen, mut left) = (Vec::new(), FxHashSet::default(), vec![self]);
        while let Some(expr) = left.pop() {
            shapes.extend(expr.as_array().map(Array::shape).filter(|shape| !shapes.contains(shape)));
            left.extend(expr.0.children.iter().rev().filter(|child| seen.insert(Arc::as_ptr(&child.0))));
        }
        shapes
    }
}

impl Describe for Expr {
    fn name(&self) -> &'static str {
        "map"
    }

    fn home(&self) -> Option<&Device> {
        self.0.home.as_ref()
    }

    fn result(&self) -> Result<(DType, Dims)> {
        let dtype = self.ty()?.class.dtype();
        self.home().ok_or_else(|| invalid!("it has no array to take a shape from; use `assign`"))?;
        let clash = || mismatch!("the shapes {:?} cannot be broadcast together", self.shapes());
        Ok((dtype, self.0.shape.clone().ok_or_else(clash)?))
    }

    fn apply(&self, dst: &Array, unbound: &Unbound) -> Result<Application<'_>> {
        let (program, inputs) = self.compile(dst.dtype(), dst.shape(), unbound)?;
        Ok(Application { primitive: Held::Owned(Arc::new(program)), inputs })
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        self.add_parts(call.add(TypeId::of::<Self>(), &[]))
    }
}

impl Drop for Part {
    /// Takes the tree apart in a loop, since it may be too deep for recursion.
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        let mut children = self.children.take();
        loop {
            for mut child in children {
                let grandchildren = Arc::get_mut(&mut child.0).map(|part| part.children.take());
                orphans.extend(grandchildren.filter(|grandchildren| !grandchildren.is_empty()));
            }
            let Some(next) = orphans.pop() else { return };
            children = next;
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_number(), self.ty()) {
            (Some(number), _) => write!(f, "Expr({number})"),
            (_, Ok(ty)) => write!(f, "Expr({} of arrays {:?})", ty.class.dtype(), self.shapes()),
            (_, Err(error)) => write!(f, "Expr({error})"),
        }
    }
}

impl Array {
    /// Its elements as an expression, for calling functions on: `x.expr().exp()`.
    pub fn expr(&self) -> Expr {
        self.into()
    }
}

impl From<Array> for Expr {
    fn from(array: Array) -> Self {
        Self::new(Form::Array(array), [])
    }
}

impl From<&Array> for Expr {
    fn from(array: &Array) -> Self {
        array.clone().into()
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

impl<T: Into<Scalar>> From<T> for Expr {
    fn from(number: T) -> Self {
        Number::Known(number.into()).into()
    }
}

#[doc(hidden)]
impl From<Number> for Expr {
    fn from(number: Number) -> Self {
        Self::new(Form::Number(number), [])
    }
}
