//! What reductions and scans have in common: the host's side of `fold.wgsl`, `line.wgsl` and `column_fold.wgsl`.

use wootz_backend::{Combine, DType};

use crate::recipe::{Kernel, MAX_THREADS, Ptr, chunk_width, is_signed, team_for, value_type, widen};

/// A way to combine elements, and the value that each result starts from.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    /// The type that elements are combined in, and that partial results are stored in.
    pub wide: DType,
    combine: Combine,
    seed: Seed,
}

#[derive(Clone, Copy)]
enum Seed {
    /// The identity of this type. An exclusive scan shows it, so it has to be that of the narrow one.
    Identity(DType),
    /// The launch's scalar, an element of this type.
    Scalar(DType),
}

impl Fold {
    /// With `init`, results start from the launch's scalar.
    pub fn new(dtype: DType, combine: Combine, init: bool) -> Self {
        let wide = match dtype {
            DType::F16 | DType::BF16 => DType::F32,
            DType::I8 | DType::I16 => DType::I32,
            DType::U8 | DType::U16 => DType::U32,
            _ => dtype,
        };
        let seed = if init { Seed::Scalar(dtype) } else { Seed::Identity(dtype) };
        Self { wide, combine, seed }
    }

    /// The same fold without its initial value, for partial results.
    pub fn unseeded(self) -> Self {
        Self { seed: Seed::Identity(self.wide), ..self }
    }

    /// Declares what `fold.wgsl` needs.
    pub fn declare(self, kernel: Kernel) -> Kernel {
        let ordered = matches!(self.combine, Combine::Max | Combine::Min);
        let kernel = match self.seed {
            Seed::Scalar(dtype) => kernel.scalar("seed", 0, dtype),
            Seed::Identity(dtype) => {
                let bits = identity(dtype, self.combine);
                let kernel = kernel.param("seed_low", bits as usize);
                if dtype.size() == 8 { kernel.param("seed_high", (bits >> 32) as usize) } else { kernel }
            }
        };
        let identity = identity(self.wide, self.combine);
        kernel
            .alias("Value", value_type(self.wide))
            .flag("WIDE", self.wide.size() == 8)
            .flag("SIGNED", self.wide == DType::I64)
            .flag("SUM", self.combine == Combine::Sum)
            .flag("PRODUCT", self.combine == Combine::Product)
            .flag("MAX", self.combine == Combine::Max)
            .flag("ORDERED", ordered)
            .flag("ORDERED_FLOAT", ordered && self.wide.is_float())
            .number("IDENTITY_LOW", identity as u32 as usize)
            .number("IDENTITY_HIGH", (identity >> 32) as usize)
    }
}

/// The element of `dtype` that changes nothing, as bits of the wide type.
fn identity(dtype: DType, combine: Combine) -> u64 {
    let sign = if is_signed(dtype) { 1 << (8 * dtype.size() - 1) } else { 0 };
    let (float, integer) = match combine {
        Combine::Product => (1.0, 1),
        Combine::Max => (f32::NEG_INFINITY, sign),
        Combine::Min => (f32::INFINITY, !sign),
        _ => (0.0, 0),
    };
    if dtype.is_float() { float.to_bits().into() } else { widen(dtype, integer) }
}

/// How packed lines are cut into chunks, for `line.wgsl`.
#[derive(Clone, Copy)]
pub(crate) struct Chunking {
    pub width: usize,
    /// The most chunks that one line touches.
    pub chunks: usize,
    len: usize,
    ragged: bool,
}

impl Chunking {
    /// For lines that start at multiples of `len` in each of `ptrs`.
    pub fn new(dtype: DType, ptrs: &[Ptr], len: usize) -> Self {
        let exact = chunk_width(dtype, ptrs, &[len]);
        // Ragged lines need their views to be aligned alike, which one view always is.
        let alike = ptrs.iter().all(|ptr| *ptr == ptrs[0]);
        let widest = chunk_width(dtype, if alike { &[] } else { ptrs }, &[]);
        // In a short line, too many elements would be in the chunks that stick out.
        if widest > exact && len >= 8 * widest {
            Self { width: widest, chunks: (len + widest - 1).div_ceil(widest), len, ragged: true }
        } else {
            Self { width: exact, chunks: len / exact, len, ragged: false }
        }
    }

    pub fn declare(self, kernel: Kernel) -> Kernel {
        kernel.number("W", self.width).flag("RAGGED", self.ragged).param("len", self.len)
    }
}

/// The threads across a workgroup that walks down columns, when each thread should get about `depth` of the `rows`.
/// A workgroup is wide enough for whole memory transactions if the `columns` (in chunks) allow it.
pub(crate) fn threads_across(columns: usize, rows: usize, depth: usize) -> usize {
    let down = team_for(rows.div_ceil(depth));
    columns.next_power_of_two().min(32).max(MAX_THREADS / down)
}
