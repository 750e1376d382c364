//! Rust's operators, on expressions, arrays and numbers.

use std::ops;

use super::{Expr, Form};
use crate::Array;
use crate::task::map::{Binary, Unary};

macro_rules! binary_operators {
    ($($name:ident $method:ident $binary:ident,)*) => {$(
        binary_operators!(@left $name $method $binary: Expr, &Expr, Array, &Array);
        // With a second type of integer or float, Rust could not tell the type of `0.5 * &x` before its next use.
        binary_operators!(@number $name $method $binary: i64, f64);
    )*};
    (@left $name:ident $method:ident $binary:ident: $($left:ty),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for $left {
            type Output = Expr;

            fn $method(self, right: T) -> Expr {
                Expr::from(self).binary(Binary::$binary, right)
            }
        }
    )*};
    (@number $name:ident $method:ident $binary:ident: $($number:ty),*) => {$(
        binary_operators!(@right $name $method $binary $number: Expr, &Expr, Array, &Array);
    )*};
    (@right $name:ident $method:ident $binary:ident $number:ty: $($right:ty),*) => {$(
        #[doc(hidden)]
        impl ops::$name<$right> for $number {
            type Output = Expr;

            fn $method(self, right: $right) -> Expr {
                Expr::from(self).binary(Binary::$binary, right)
            }
        }
    )*};
}

binary_operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    Rem rem Rem,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl Shl,
    Shr shr Shr,
}

macro_rules! unary_operators {
    ($($operand:ty),*) => {$(
        impl ops::Neg for $operand {
            type Output = Expr;

            fn neg(self) -> Expr {
                Expr::new(Form::Unary(Unary::Neg), [self.into()])
            }
        }

        /// The opposite of a truth value, or an integer with its bits flipped.
        impl ops::Not for $operand {
            type Output = Expr;

            fn not(self) -> Expr {
                Expr::new(Form::Unary(Unary::Not), [self.into()])
            }
        }
    )*};
}

unary_operators!(Expr, &Expr, Array, &Array);
