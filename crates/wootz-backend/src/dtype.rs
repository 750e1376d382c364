//! The types of elements.

use std::fmt;
use std::str::FromStr;

use self::DType::{BF16, C32, C64, F16, F32, F64, I8, I16};
use crate::{Error, ErrorKind};

macro_rules! element_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $size:literal;)*) => {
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
                    $(Self::$variant => $size,)*
                }
            }

            /// The short name, such as `f32`, which [`str::parse`] takes back.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

element_types! {
    /// [`i8`]
    I8 "i8" 1;
    /// [`i16`]
    I16 "i16" 2;
    /// [`i32`]
    I32 "i32" 4;
    /// [`i64`]
    I64 "i64" 8;
    /// [`u8`]
    U8 "u8" 1;
    /// [`u16`]
    U16 "u16" 2;
    /// [`u32`]
    U32 "u32" 4;
    /// [`u64`]
    U64 "u64" 8;
    /// IEEE half precision.
    F16 "f16" 2;
    /// The upper half of an `f32`.
    BF16 "bf16" 2;
    /// [`f32`]
    F32 "f32" 4;
    /// [`f64`]
    F64 "f64" 8;
    /// A complex number of two `f16`.
    C32 "c32" 4;
    /// A complex number of two `f32`.
    C64 "c64" 8;
    /// A truth value, stored as a byte of 0 or 1.
    Bool "bool" 1;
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
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64) || self.is_unsigned()
    }

    /// Whether it is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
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
            let message = format!("`{text}` is not an element type; use one of {}", names.join(", "));
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }
}

/// The (input, output) element types that `matmul` takes.
#[rustfmt::skip]
pub const MATMUL_TYPES: &[(DType, DType)] = &[
    (I8, F16), (I8, F32),
    (I16, F32),
    (F16, F16), (F16, F32), (F16, C32), (F16, C64),
    (BF16, BF16), (BF16, F32),
    (F32, F32), (F32, C64),
    (F64, F64),
    (C32, C32), (C32, C64),
    (C64, C64),
];

/// The bits of positive infinity, in a real floating-point type.
pub fn infinity_bits(dtype: DType) -> Option<u64> {
    match dtype {
        DType::F16 => Some(0x7c00),
        DType::BF16 => Some(0x7f80),
        DType::F32 => Some(f32::INFINITY.to_bits().into()),
        DType::F64 => Some(f64::INFINITY.to_bits()),
        _ => None,
    }
}
