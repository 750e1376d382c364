//! Metal's types as element types, so that no array is read as something that it is not.

use std::any::TypeId;

use wootz_air::Element;

use crate::{DType, bf16, f16};

const SCALARS: [(&str, DType); 12] = [
    ("bool", DType::Bool),
    ("char", DType::I8),
    ("uchar", DType::U8),
    ("short", DType::I16),
    ("ushort", DType::U16),
    ("int", DType::I32),
    ("uint", DType::U32),
    ("long", DType::I64),
    ("ulong", DType::U64),
    ("half", DType::F16),
    ("bfloat", DType::BF16),
    ("float", DType::F32),
];

/// The type and the number of the components of a scalar or vector type, such as `float` or `uint3`.
pub(super) fn components(type_name: &str) -> Option<(DType, usize)> {
    let scalar = type_name.strip_suffix(['2', '3', '4']).unwrap_or(type_name);
    let &(_, dtype) = SCALARS.iter().find(|(name, _)| *name == scalar)?;
    Some((dtype, type_name[scalar.len()..].parse().unwrap_or(1)))
}

/// The element type of `T`, if it is a primitive or a short array of one.
pub(super) fn dtype_of<T: 'static>() -> Option<DType> {
    fn family<E: 'static>() -> [TypeId; 5] {
        [
            TypeId::of::<E>(),
            TypeId::of::<[E; 1]>(),
            TypeId::of::<[E; 2]>(),
            TypeId::of::<[E; 3]>(),
            TypeId::of::<[E; 4]>(),
        ]
    }
    macro_rules! families {
        ($($rust:ty => $dtype:ident),*) => { [$((family::<$rust>(), DType::$dtype)),*] };
    }
    let all = families!(
        bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64, u16 => U16, u32 => U32, u64 => U64,
        usize => U64, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64
    );
    all.iter().find(|(ids, _)| ids.contains(&TypeId::of::<T>())).map(|&(_, dtype)| dtype)
}

/// A buffer's type, where it is made of scalars of one type.
#[derive(Clone, Copy)]
pub(super) struct Declared {
    pub dtype: DType,
    /// The code alone does not tell `int` from `uint`.
    has_sign: bool,
    /// Whether it is a vector of three, which takes the room of four.
    pub is_padded: bool,
    size: usize,
}

impl Declared {
    pub fn of(element: &Element) -> Option<Self> {
        let packed = element.inner_name.strip_prefix("packed_");
        let named = components(packed.unwrap_or(&element.inner_name));
        let (dtype, count) = named.or_else(|| components(element.scalar?))?;
        Some(Self {
            dtype,
            has_sign: named.is_some(),
            is_padded: count == 3 && packed.is_none(),
            size: element.size,
        })
    }

    /// Whether elements of this type mean to the kernel what they do to the caller.
    pub fn takes(self, given: DType) -> bool {
        let is_pair = self.size >= given.size();
        match (given, self.dtype) {
            (DType::U8, _) => true,
            (DType::C32, DType::F16) | (DType::C64, DType::F32) => is_pair,
            _ => given == self.dtype || !self.has_sign && self.differs_only_in_sign(given),
        }
    }

    /// As [`takes`](Self::takes), for known numbers: one that is not negative is the same with a sign and without.
    pub fn takes_values(self, given: DType, bytes: &[u8]) -> bool {
        let fit = || bytes.chunks_exact(given.size()).all(|number| number[number.len() - 1] < 0x80);
        self.takes(given) || self.differs_only_in_sign(given) && fit()
    }

    fn differs_only_in_sign(self, given: DType) -> bool {
        given.is_integer() && self.dtype.is_integer() && given.size() == self.dtype.size()
    }
}
