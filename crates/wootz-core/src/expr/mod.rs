//! Elementwise expressions, which run as one fused operation.

mod compile;
mod functions;
mod lower;
mod memo;
mod operators;
mod types;

use std::sync::Arc;

use crate::task::map::{Binary, Compare, Unary};
use crate::{Array, DType, Device, Scalar};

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
/// - Two floats give the wider (`f16` with `bf16` gives `f32`), and an integer with a float gives the float's type.
///   Two integers give the narrowest type that holds both. Complex arrays are refused.
/// - A plain number takes the other side's type, and is refused if that cannot hold it. A number written as a
///   float turns an integer into `f32`, and so do the functions that only floats have.
/// - A comparison gives a truth value, which counts as 0 or 1 and is stored as `u8` by default.
/// - `f16` and `bf16` are computed in `f32`, and rounded only when stored or [cast](Self::cast).
/// - Integers wrap. Their division rounds towards zero, and gives 0 for a divisor of 0, as does `%`. A shift's count
///   is taken modulo the type's width.
/// - The destination may be of any floating-point type, or an integer type that holds the result's. Anything
///   else needs a [`cast`](Self::cast).
///
/// # Limits
/// An expression can read 7 different arrays, and hold 64 numbers and 1,024 steps, nested at most 256 deep.
#[derive(Clone, Debug)]
#[must_use = "an expression does nothing until it is run or assigned"]
pub struct Expr {
    node: Arc<Node>,
    depth: usize,
    /// The device of its first array.
    home: Option<Device>,
}

/// Bounds the recursion over a tree, including its drop.
const MAX_DEPTH: usize = 256;

#[derive(Debug)]
enum Node {
    Array(Array),
    Number(Scalar),
    /// Along an axis, or through the whole result.
    Index(Option<isize>),
    Cast(DType, Expr),
    Unary(Unary, Expr),
    Binary(Binary, [Expr; 2]),
    Compare(Compare, [Expr; 2]),
    Select([Expr; 3]),
    /// 64 random bits for each position, from this seed.
    Random(Expr),
    /// The first, with this data error unless the second holds everywhere.
    Require([Expr; 2], &'static str),
    /// Stands for an expression that was nested beyond [`MAX_DEPTH`], to be refused when it is run.
    TooDeep,
}

impl Node {
    fn children(&self) -> &[Expr] {
        match self {
            Self::Array(_) | Self::Number(_) | Self::Index(_) | Self::TooDeep => &[],
            Self::Cast(_, child) | Self::Unary(_, child) | Self::Random(child) => std::slice::from_ref(child),
            Self::Binary(_, children) | Self::Compare(_, children) | Self::Require(children, _) => children,
            Self::Select(children) => children,
        }
    }
}

impl Expr {
    /// Inlined, so that the node, which is as large as an array, is written straight to its place.
    #[inline(always)]
    fn new(node: Node) -> Self {
        let depth = 1 + node.children().iter().map(|child| child.depth).max().unwrap_or(0);
        let home = match &node {
            Node::Array(array) => Some(array.device().clone()),
            other => other.children().iter().find_map(|child| child.home.clone()),
        };
        Self { node: if depth > MAX_DEPTH { Arc::new(Node::TooDeep) } else { Arc::new(node) }, depth, home }
    }

    pub(crate) fn as_number(&self) -> Option<Scalar> {
        if let Node::Number(number) = *self.node { Some(number) } else { None }
    }

    /// This value; but if `holds` is false anywhere, the launch reports the data error `otherwise`.
    pub(crate) fn require(self, holds: Self, otherwise: &'static str) -> Self {
        Self::new(Node::Require([self, holds], otherwise))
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
        Self::new(Node::Array(array))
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
        Self::new(Node::Number(number.into()))
    }
}
