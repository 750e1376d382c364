//! Element types: named at run time by [`DType`], and at the host's edge by Rust types.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::Complex;

use crate::Error;
use crate::error::invalid;

/// A Rust type that can be an array's element.
pub trait Element: bytemuck::Pod + fmt::Debug + Send + Sync + Into<crate::Scalar> + sealed::Sealed {
    /// Its run-time name.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! element_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $rust:ty;)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Bytes in an element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$rust>(),)*
                }
            }

            /// The short name, such as `f32`, which [`str::parse`] takes back.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

element_types! {
    /// [`i8`]
    I8 "i8" i8;
    /// [`i16`]
    I16 "i16" i16;
    /// [`i32`]
    I32 "i32" i32;
    /// [`i64`]
    I64 "i64" i64;
    /// [`u8`]
    U8 "u8" u8;
    /// [`u16`]
    U16 "u16" u16;
    /// [`u32`]
    U32 "u32" u32;
    /// [`u64`]
    U64 "u64" u64;
    /// IEEE half precision, [`struct@f16`].
    F16 "f16" f16;
    /// The upper half of an `f32`, [`bf16`].
    BF16 "bf16" bf16;
    /// [`f32`]
    F32 "f32" f32;
    /// [`f64`]
    F64 "f64" f64;
    /// A [`Complex`] of two `f16`.
    C32 "c32" Complex<f16>;
    /// A [`Complex`] of two `f32`.
    C64 "c64" Complex<f32>;
}

impl DType {
    /// Whether it is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// Whether it is an integer type, signed or not.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !self.is_complex()
    }

    /// Whether it is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The least and greatest values of an integer type.
    pub(crate) fn integer_range(self) -> (i128, i128) {
        let bits = 8 * self.size();
        if self.is_unsigned() { (0, (1 << bits) - 1) } else { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|dtype| dtype.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            invalid!("`{text}` is not an element type; use one of {}", names.join(", "))
        })
    }
}
