//! What `--value` takes.

use std::str::FromStr;

use wootz::metal::{Launch, Slot};
use wootz::{DType, bf16, f16};

use crate::literal;

/// Typed numbers, laid out as the fields of a C struct.
#[derive(Clone)]
pub struct Fields {
    bytes: Vec<u8>,
    /// The type of them all, if they have one.
    dtype: Option<DType>,
}

impl Fields {
    /// Binds them with their type, so that the launch can hold it against the argument's.
    pub fn bind<'a>(&self, launch: Launch<'a>, slot: Slot<'a>) -> Launch<'a> {
        macro_rules! typed {
            ($($dtype:ident => $rust:ty),*) => {
                match self.dtype {
                    $(Some(DType::$dtype) => launch.values::<$rust>(slot, &bytemuck::pod_collect_to_vec(&self.bytes)),)*
                    _ => launch.values(slot, &self.bytes),
                }
            };
        }
        typed!(
            I8 => i8, I16 => i16, I32 => i32, I64 => i64, U16 => u16, U32 => u32, U64 => u64,
            F16 => f16, BF16 => bf16, F32 => f32, F64 => f64
        )
    }
}

impl FromStr for Fields {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (mut bytes, mut type_name, mut dtypes) = (Vec::new(), None, Vec::new());
        for field in text.split(',') {
            let (named, number) =
                field.split_once(':').map_or((None, field), |(name, rest)| (Some(name.trim()), rest));
            type_name = named.or(type_name);
            let type_name = type_name.ok_or("the values must start with a type, as in u32:7")?;
            let (dtype, number) =
                (type_name.parse::<DType>().map_err(|error| error.to_string())?, number.trim());
            dtypes.push(dtype);
            bytes.resize(bytes.len().next_multiple_of(dtype.size()), 0);
            literal::encode(number.parse()?, dtype, &mut bytes)
                .ok_or_else(|| format!("{dtype} cannot hold {number}"))?;
        }
        let align = dtypes.iter().map(|dtype| dtype.size()).max().unwrap_or(1);
        bytes.resize(bytes.len().next_multiple_of(align), 0);
        dtypes.dedup();
        Ok(Self { bytes, dtype: (dtypes.len() == 1).then(|| dtypes[0]) })
    }
}
