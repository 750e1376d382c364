//! A product's α or β, which may be known only at launch.

use super::Param;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coefficient {
    Zero,
    One,
    /// The real and imaginary parts are the launch's scalars from this one on.
    Scalars(usize),
}

impl Coefficient {
    pub fn parts(self, scalars: &[u64]) -> [f64; 2] {
        match self {
            Self::Zero => [0.0; 2],
            Self::One => [1.0, 0.0],
            Self::Scalars(first) => [first, first + 1].map(|index| f64::from_bits(scalars[index])),
        }
    }

    /// Its real part, as a kernel's `f32`.
    pub fn narrowed(self) -> Param {
        match self {
            Self::Scalars(first) => Param::NarrowedScalar(first),
            fixed => (fixed.parts(&[])[0] as f32).into(),
        }
    }

    /// The members of a kernel's `Coefficient`.
    pub fn members(self) -> [Param; 2] {
        match self {
            Self::Scalars(first) => [first, first + 1].map(|index| Param::Scalar { index, size: 8 }),
            fixed => fixed.parts(&[]).map(Param::from),
        }
    }
}
