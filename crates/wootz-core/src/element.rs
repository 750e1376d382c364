//! The Rust types of elements, at the host's edge.

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;

use crate::{DType, Result, Scalar};

/// A Rust type that can be an array's element.
pub trait Element: bytemuck::Pod + fmt::Debug + Send + Sync + Into<Scalar> + sealed::Sealed {
    /// Its run-time name.
    const DTYPE: DType;
}

/// A Rust type that an array's elements are copied from and to: an [`Element`], or `bool`.
pub trait Item: bytemuck::NoUninit + bytemuck::Zeroable + sealed::Transfer {}

impl<T: Element> Item for T {}
impl Item for bool {}

mod sealed {
    use super::{DType, Element, Result};

    pub trait Sealed {}

    pub trait Transfer: Sized {
        const STORED_AS: DType;

        /// Has `read` fill `items` with bytes.
        fn read_into(items: &mut [Self], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()>;
    }

    impl<T: Element> Transfer for T {
        const STORED_AS: DType = T::DTYPE;

        fn read_into(items: &mut [Self], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
            read(bytemuck::cast_slice_mut(items))
        }
    }

    impl Transfer for bool {
        const STORED_AS: DType = DType::Bool;

        fn read_into(items: &mut [Self], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
            let mut bytes = vec![0; items.len()];
            read(&mut bytes)?;
            items.iter_mut().zip(bytes).for_each(|(item, byte)| *item = byte != 0);
            Ok(())
        }
    }
}

macro_rules! elements {
    ($($variant:ident $rust:ty),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$variant;
        }
    )*};
}

elements!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);
elements!(F16 f16, BF16 bf16, F32 f32, F64 f64, C32 Complex<f16>, C64 Complex<f32>);
