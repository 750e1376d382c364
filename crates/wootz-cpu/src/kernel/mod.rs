//! What an operation implements, and how it reaches its operands.

mod disjoint;
mod matrix;
mod operand;

use std::ops::Range;

pub(crate) use self::disjoint::Disjoint;
pub(crate) use self::matrix::{MatMut, MatRef};
pub(crate) use self::operand::{Sink, Source};

/// A task, planned once for an instruction set and a number of threads, and run at each launch.
pub(crate) trait Kernel: Send + Sync {
    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData>;
}

/// The kernel of a product, which can say which of its results are final while they are still in the cache.
pub(crate) trait Tiled: Kernel {
    /// The columns in a usual patch. If that is all of them, every patch has all of them.
    fn patch_width(&self) -> usize;

    /// Runs, and has the thread that completes each patch call `finished`, which may then overwrite it. Should the
    /// kernel start again, it makes and reports each patch afresh.
    fn run_tiled(&self, buffers: Buffers<'_>, finished: &Finished<'_>);
}

pub(crate) type Finished<'a> = dyn Fn(Patch) + Sync + 'a;

/// Some results of a product. The rows of all its matrices, or the channels of all its images, are numbered through.
pub(crate) struct Patch {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// A kernel met a value that its operation does not allow.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BadData;

/// What one launch works on.
pub(crate) struct Buffers<'a> {
    pub outputs: Outputs<'a>,
    pub inputs: &'a [Input<'a>],
    /// The bits of the numbers that the task's description names.
    pub scalars: &'a [u64],
    /// Aligned to 256 bytes, with arbitrary contents.
    pub scratch: &'a mut [u8],
}

/// Where an input is.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// In bytes that nothing writes.
    Apart(&'a [u8]),
    /// It is the very same view as this output.
    Output(usize),
}

impl<'a> Input<'a> {
    /// Its bytes, unless it is an output.
    pub(crate) fn apart(self) -> Option<&'a [u8]> {
        match self {
            Self::Apart(bytes) => Some(bytes),
            Self::Output(_) => None,
        }
    }

    /// For an operation that cannot run in place.
    pub(crate) fn bytes(self) -> &'a [u8] {
        self.apart().expect("this operation's inputs are not its outputs")
    }
}

/// The bytes of each output, from its first element to its last. Those of strided outputs may overlap, though their
/// elements do not.
pub(crate) struct Outputs<'a>(&'a [Disjoint<'a, u8>]);

impl<'a> Outputs<'a> {
    pub(crate) fn new<'b: 'a>(outputs: &'a mut [Disjoint<'b, u8>]) -> Self {
        Self(outputs)
    }

    /// For outputs that may interleave.
    pub(crate) fn shared(self) -> &'a [Disjoint<'a, u8>] {
        self.0
    }

    /// For a single output, with no claim on any element until it is asked for.
    pub(crate) fn single(self) -> Disjoint<'a, u8> {
        assert_eq!(self.0.len(), 1);
        // SAFETY: `self` borrows the output exclusively, and is used up.
        unsafe { self.0[0].share() }
    }

    /// For a single output, or packed ones.
    pub(crate) fn slices<const N: usize>(self) -> [&'a mut [u8]; N] {
        assert_eq!(self.0.len(), N);
        std::array::from_fn(|index| {
            let output = &self.0[index];
            assert!(!self.0[..index].iter().any(|other| other.overlaps(output)));
            // SAFETY: `self` borrows the outputs exclusively and is used up, and this one overlaps no other.
            unsafe { output.share() }.into_slice(0..output.len())
        })
    }
}
