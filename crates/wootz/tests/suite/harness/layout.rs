//! Where an operand's elements lie in its buffer: worked out on the host, and made on a device from views.

use wootz::{Array, Result};

use super::random::Random;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Elements between an aligned address and the first one.
    pub offset: usize,
    /// From the outermost in memory. Empty for a packed array.
    pub axes: Vec<Stored>,
}

/// How one axis is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stored {
    pub axis: usize,
    /// Stored positions between neighbours; 0 for a broadcast.
    pub step: usize,
    /// Unused positions at the end.
    pub gap: usize,
}

impl Stored {
    fn extent(&self, shape: &[usize]) -> usize {
        if self.step == 0 { 1 } else { shape[self.axis] * self.step + self.gap }
    }
}

impl Layout {
    fn each(rank: usize, stored: impl FnMut(usize) -> Stored) -> Self {
        Self { offset: 0, axes: (0..rank).map(stored).collect() }
    }

    /// Column-major.
    pub fn transposed(rank: usize) -> Self {
        Self::each(rank, |place| Stored { axis: rank - 1 - place, step: 1, gap: 0 })
    }

    /// Every second element of the last axis.
    pub fn stepped(rank: usize) -> Self {
        Self::each(rank, |axis| Stored { axis, step: 1 + usize::from(axis + 1 == rank), gap: 0 })
    }

    /// Rows cut from longer ones.
    pub fn padded(rank: usize) -> Self {
        Self {
            offset: 1,
            ..Self::each(rank, |axis| Stored { axis, step: 1, gap: 3 * usize::from(axis + 1 == rank) })
        }
    }

    /// One slice, repeated along the first axis.
    pub fn broadcast(rank: usize) -> Self {
        Self::each(rank, |axis| Stored { axis, step: usize::from(axis > 0), gap: 0 })
    }

    pub fn random(rank: usize, random: &mut Random) -> Self {
        if random.one_in(3) {
            return Self { offset: random.pick(&[0, 0, 1, 2]), axes: Vec::new() };
        }
        let mut layout = Self::each(rank, |axis| Stored {
            axis,
            step: random.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 0]),
            gap: random.pick(&[0, 0, 0, 1]),
        });
        if random.one_in(2) {
            (1..rank).for_each(|last| layout.axes.swap(last, random.below(last + 1)));
        }
        Self { offset: random.below(4), ..layout }
    }

    fn stored(&self, rank: usize) -> Vec<Stored> {
        if self.axes.is_empty() {
            (0..rank).map(|axis| Stored { axis, step: 1, gap: 0 }).collect()
        } else {
            self.axes.clone()
        }
    }

    /// The elements that the layout takes up, gaps included.
    pub fn storage(&self, shape: &[usize]) -> usize {
        self.stored(shape.len()).iter().map(|stored| stored.extent(shape)).product()
    }

    pub fn strides(&self, shape: &[usize]) -> Vec<usize> {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for stored in self.stored(shape.len()).iter().rev() {
            strides[stored.axis] = stride * stored.step;
            stride *= stored.extent(shape);
        }
        strides
    }

    /// Where each element is, in row-major order, when the aligned address is at `base`.
    pub fn positions(&self, shape: &[usize], base: usize) -> Vec<usize> {
        positions(base + self.offset, shape, &self.strides(shape))
    }

    /// The view of the flat `buffer` that has those positions.
    pub fn view(&self, buffer: &Array, shape: &[usize], base: usize) -> Result<Array> {
        let start = base + self.offset;
        let stored = self.stored(shape.len());
        let extents: Vec<_> = stored.iter().map(|stored| stored.extent(shape)).collect();
        let mut view = buffer.slice(0, start..start + self.storage(shape))?.reshape(&extents)?;
        let mut order = vec![0; shape.len()];
        for (place, &Stored { axis, step, .. }) in (0..).zip(&stored) {
            if step > 0 {
                view = view.slice(place, 0..shape[axis] * step)?.step(place, step)?;
            }
            order[axis] = place;
        }
        view.permute(&order)?.broadcast(shape)
    }
}

/// The offset of each element of a strided array, in row-major order.
pub fn positions(start: usize, shape: &[usize], strides: &[usize]) -> Vec<usize> {
    let mut positions = vec![start];
    for (&extent, &stride) in shape.iter().zip(strides) {
        let mut next = Vec::with_capacity(positions.len() * extent);
        positions.iter().for_each(|outer| next.extend((0..extent).map(|index| outer + index * stride)));
        positions = next;
    }
    positions
}
