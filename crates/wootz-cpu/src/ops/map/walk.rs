//! Cuts a shape into blocks, and finds each operand's part of one.

use smallvec::SmallVec;
use wootz_backend::task::map::Map;

use crate::threads::Cut;

/// The most elements in a block.
pub(super) const BLOCK: usize = 512;
/// The rows of a block when an input is transposed, so that each of its cache lines is used up at once.
const TRANSPOSED_ROWS: usize = 16;
/// Rows that are shorter than this are moved element by element.
const SHORT: usize = 8;

/// A block is a box: a range of each axis. Its elements are numbered in row-major order, as rows of equal length.
pub(super) struct Blocks {
    cuts: Vec<Cut>,
    /// Whether each element counts as a row.
    single: bool,
    /// For the operands, then the ramps.
    pub walks: Vec<Walk>,
}

/// How one operand runs through the blocks.
pub(super) struct Walk {
    /// For each axis, the distance between blocks.
    jumps: Vec<usize>,
    /// Where each row of the largest block starts. A smaller block has the first of these.
    rows: Vec<usize>,
    /// The distance between neighbours in a row.
    step: usize,
    /// Whether a block is one contiguous run.
    pub is_packed: bool,
    /// Whether it is the same at every position.
    pub is_uniform: bool,
}

/// One block.
pub(super) struct Place {
    index: SmallVec<[usize; 8]>,
    /// Its rows and their length.
    pub shape: [usize; 2],
    /// Its first element in each walk.
    pub offsets: SmallVec<[usize; 8]>,
}

/// One operand's elements of a block.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub offset: usize,
    pub rows: &'a [usize],
    pub len: usize,
    pub step: usize,
    pub is_packed: bool,
}

impl Blocks {
    pub(super) fn new(op: &Map) -> Self {
        let (last, mut axes): (_, Vec<usize>) = (op.shape.len() - 1, (0..op.shape.len()).collect());
        let block = BLOCK;
        let mut across = op
            .operands
            .iter()
            .filter(|operand| operand.strides[last] > 1 && op.shape[last] > block / TRANSPOSED_ROWS);
        let mut room = block;
        if let Some(axis) =
            across.find_map(|operand| operand.strides[..last].iter().position(|&stride| stride == 1))
        {
            axes[axis..last].rotate_left(1);
            room /= op.shape[axis].min(TRANSPOSED_ROWS);
        }

        // Axes are taken whole from the innermost on, until one has to be cut. If that is the innermost, the next
        // may be cut too. Either way, the rows of a smaller block are the first rows of a larger one.
        let mut cuts = vec![Cut::at_most(op.shape[last], room, 16)];
        room = block / cuts[0].size;
        for &axis in axes[..last].iter().rev() {
            let cut = Cut::at_most(op.shape[axis], room, 1);
            room = if cut.count() > 1 { 1 } else { room / cut.size };
            cuts.insert(0, cut);
        }
        let single = cuts[last].size < SHORT && last > 0;

        let walk = |strides: &[usize]| {
            let strides: Vec<usize> = axes.iter().map(|&axis| strides[axis]).collect();
            let mut rows = vec![0];
            for (cut, stride) in cuts.iter().zip(&strides).take(last + usize::from(single)) {
                rows = rows.iter().flat_map(|start| (0..cut.size).map(move |i| start + i * stride)).collect();
            }
            let (len, step) = if single { (1, 1) } else { (cuts[last].size, strides[last]) };
            let abuts = rows.len() == 1 || cuts[last].count() == 1;
            let is_packed = (step == 1 || len == 1)
                && abuts
                && rows.iter().enumerate().all(|(row, &start)| start == row * len);
            let jumps = cuts.iter().zip(&strides).map(|(cut, stride)| cut.size * stride).collect();
            Walk { jumps, rows, step, is_packed, is_uniform: strides.iter().all(|&stride| stride == 0) }
        };
        let walks = op
            .operands
            .iter()
            .map(|operand| &operand.strides)
            .chain(&op.ramps)
            .map(|strides| walk(strides))
            .collect();
        Self { cuts, single, walks }
    }

    pub(super) fn count(&self) -> usize {
        self.cuts.iter().map(|cut| cut.count()).product()
    }

    /// The elements in the first block, which is the largest.
    pub(super) fn most(&self) -> usize {
        self.cuts.iter().map(|cut| cut.size).product()
    }

    pub(super) fn place(&self, mut block: usize) -> Place {
        let mut index = SmallVec::from_elem(0, self.cuts.len());
        for (at, cut) in index.iter_mut().zip(&self.cuts).rev() {
            (block, *at) = (block / cut.count(), block % cut.count());
        }
        let mut place = Place { index, shape: [0; 2], offsets: SmallVec::from_elem(0, self.walks.len()) };
        self.locate(&mut place);
        place
    }

    /// Moves on to the next block, or from the last to the first.
    #[inline]
    pub(super) fn advance(&self, place: &mut Place) {
        for (at, cut) in place.index.iter_mut().zip(&self.cuts).rev() {
            *at += 1;
            if *at * cut.size < cut.len {
                break;
            }
            *at = 0;
        }
        self.locate(place);
    }

    #[inline]
    fn locate(&self, place: &mut Place) {
        let index = &place.index[..];
        let [rows, len] = self
            .cuts
            .iter()
            .zip(index)
            .fold([1, 1], |[rows, len], (cut, &at)| [rows * len, cut.part(at).len()]);
        place.shape = if self.single { [rows * len, 1] } else { [rows, len] };
        for (offset, walk) in place.offsets.iter_mut().zip(&self.walks) {
            *offset = walk.jumps.iter().zip(index).map(|(jump, at)| jump * at).sum();
        }
    }

    #[inline]
    pub(super) fn part(&self, walk: usize, place: &Place) -> Part<'_> {
        let (Walk { rows, step, is_packed, .. }, [count, len]) = (&self.walks[walk], place.shape);
        Part { offset: place.offsets[walk], rows: &rows[..count], len, step: *step, is_packed: *is_packed }
    }
}
