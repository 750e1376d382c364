//! The ways in which reductions and scans combine elements.

/// How a reduction or a scan combines two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Addition. Integers wrap.
    Sum,
    /// Multiplication. Integers wrap.
    Product,
    /// The greater. NaN propagates, and the sign of a zero result is unspecified.
    Max,
    /// The lesser. NaN propagates, and the sign of a zero result is unspecified.
    Min,
}
