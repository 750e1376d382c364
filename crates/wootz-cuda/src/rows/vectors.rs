//! Which neighbouring elements a thread moves at once.

use wootz_backend::task::Level;
use wootz_backend::task::map::Strided;

use super::job::Job;
use crate::program::access::{Mode, has_aligned_vectors, starts_vector};

#[derive(Clone, Copy, Debug)]
pub(super) struct Vectors {
    /// The elements in one.
    pub width: usize,
    /// The axis along which they lie.
    pub axis: usize,
    /// Whether that is a kept axis, so that each element is of another row.
    pub across: bool,
    /// Whether each row is cut where its leader's memory is aligned, which leaves single elements at both ends.
    pub ragged: bool,
    /// The bytes in one vector of the widest type.
    pub bytes: usize,
}

impl Vectors {
    pub fn new(job: &Job) -> Self {
        let (map, kept) = (&job.rows.map, job.rows.kept());
        let last = map.shape.len() - 1;
        let Some(leader) = job.leader() else {
            return Self { width: 1, axis: last, across: false, ragged: false, bytes: 4 };
        };
        let (operand, align) = (&map.operands[leader], job.pointers[leader].align());
        let across = kept > 0 && (1..operand.strides[last]).contains(&operand.strides[kept - 1]);
        let axis = if across { kept - 1 } else { last };

        let moving = job.element_operands().filter(|&other| other == leader || !job.is_common(other));
        let moving = moving.map(|other| &map.operands[other]).filter(|other| other.strides[axis] > 0);
        let size = moving.map(|other| other.dtype.size()).max().unwrap_or(1);
        // Across rows, each of a row's values takes a register for each lane.
        let full = (16 / size).min(if across && !job.rows.is_reduction() { 4 } else { 8 });
        let len = map.shape[axis];
        let suits = |&width: &usize| {
            width <= full && len.is_multiple_of(width) && has_aligned_vectors(operand, align, axis, width)
        };
        let exact = [8, 4, 2].into_iter().find(suits).unwrap_or(1);
        // A thread that adds up columns must meet the same ones in each of its rows.
        let can_cut = !across
            && job.rows.along == 1
            && operand.strides[last] == 1
            && (kept <= 1 || job.outputs(Level::Column).is_empty());
        let ragged = can_cut && exact < full && len >= full * if exact * size < 8 { 8 } else { 64 };
        let width = if ragged { full } else { exact };
        Self { width, axis, across, ragged, bytes: width * size }
    }

    /// The rows in one vector.
    pub fn rows(&self) -> usize {
        if self.across { self.width } else { 1 }
    }

    /// How many a row has, at most. Across rows, that is one for each element.
    pub fn in_row(&self, job: &Job) -> usize {
        job.rows.row_len() * self.rows() / self.width
    }

    /// How an operand's vectors lie.
    pub fn mode(&self, job: &Job, operand: usize) -> Mode {
        let of = |operand: usize| (&job.rows.map.operands[operand], job.pointers[operand].align());
        let (own, align) = of(operand);
        let follows = |(leader, leader_align): (&Strided, usize)| {
            starts_vector(own, align, self.width)
                && starts_vector(leader, leader_align, self.width)
                && own.strides.iter().zip(&leader.strides).all(|(a, b)| a % self.width == b % self.width)
        };
        let is_aligned = match job.leader().filter(|_| self.ragged) {
            Some(leader) => operand == leader || follows(of(leader)),
            None => has_aligned_vectors(own, align, self.axis, self.width),
        };
        Mode::new(own.strides[self.axis], is_aligned)
    }
}
