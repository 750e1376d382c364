//! `Einsum`, as a series of batched matrix products.

use wootz_core::{Array, Expr, Result};
use wootz_file::excerpt;

use super::call::{count, reshaped, signed};
use super::product::matmul;
use super::{Call, Definition, Function, MANY, define, one};
use crate::attributes::{Attributes, missing};
use crate::error::{damaged, invalid};

pub const OPERATORS: &[Definition] = &[define("Einsum", 12, 1..=MANY, einsum)];

/// A letter; or, below `b' '`, one of the axes of the ellipsis, counted from its end.
type Label = u8;

/// Stands for the ellipsis in a parsed term.
const ELLIPSIS: Label = b'.';

/// An array with a different label on each axis.
struct Term {
    array: Array,
    labels: Vec<Label>,
}

fn einsum(attributes: &mut Attributes) -> Result<Function> {
    let equation = attributes.text("equation")?.ok_or_else(|| missing("equation"))?.replace(' ', "");
    let parse = |term: &str| {
        let (before, after) =
            term.split_once("...").map_or((term, None), |(before, after)| (before, Some(after)));
        if !before.bytes().chain(after.unwrap_or("").bytes()).all(|letter| letter.is_ascii_alphabetic()) {
            return Err(damaged!("the equation `{}` is malformed", excerpt(&equation)));
        }
        Ok(term.replace("...", ".").into_bytes())
    };
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let (terms, result) =
        (left.split(',').map(parse).collect::<Result<Vec<_>>>()?, right.map(parse).transpose()?);
    let result = result.unwrap_or_else(|| {
        let is_single = |letter: &Label| terms.iter().flatten().filter(|&own| own == letter).count() == 1;
        [ELLIPSIS].into_iter().chain((b'A'..=b'z').filter(is_single)).collect()
    });
    one(move |call| contract(call, &terms, &result))
}

fn contract(call: &Call<'_>, written: &[Vec<Label>], result: &[Label]) -> Result<Array> {
    if written.len() != call.inputs.len() {
        return Err(invalid!("it has {} inputs, but its equation has {}", call.inputs.len(), written.len()));
    }
    call.common_dtype(0..written.len())?;
    let spelt = |labels: &[Label], hidden: usize| -> Vec<Label> {
        let each =
            |&label| if label == ELLIPSIS { (0..hidden as Label).rev().collect() } else { vec![label] };
        labels.iter().flat_map(each).collect()
    };
    let (mut terms, mut most_hidden, mut last_uses) = (Vec::new(), 0, [None; 128]);
    for (slot, labels) in written.iter().enumerate() {
        let array = call.array(slot)?;
        let hidden =
            if labels.contains(&ELLIPSIS) { (array.rank() + 1).saturating_sub(labels.len()) } else { 0 };
        let labels = spelt(labels, hidden);
        if labels.len() != array.rank() {
            return Err(invalid!("input {slot} has shape {:?}, which its term does not fit", array.shape()));
        }
        labels.iter().for_each(|&label| last_uses[usize::from(label)] = Some(slot));
        terms.push(Term::of_diagonals(call, array.clone(), labels)?);
        most_hidden = most_hidden.max(hidden);
    }
    let result = spelt(result, most_hidden);
    let is_wanted =
        |label: Label, slot: usize| result.contains(&label) || last_uses[usize::from(label)] > Some(slot);
    let mut terms = terms.into_iter().enumerate();
    let (_, first) = terms.next().expect("it has an input");
    let whole =
        terms.try_fold(first, |so_far, (slot, next)| so_far.times(next, |label| is_wanted(label, slot)))?;
    let whole = whole.keeping(|label| result.contains(&label))?;
    match whole.labels.len() == result.len() {
        true => whole.arranged(&result),
        false => Err(invalid!("a letter of the result is repeated, or is in no input")),
    }
}

impl Term {
    fn of_diagonals(call: &Call<'_>, mut array: Array, mut labels: Vec<Label>) -> Result<Self> {
        for later in (0..labels.len()).rev() {
            let Some(first) = labels[..later].iter().position(|&label| label == labels[later]) else {
                continue;
            };
            if array.shape()[first] != array.shape()[later] {
                return Err(invalid!("a repeated letter has two extents in the shape {:?}", array.shape()));
            }
            let on_diagonal = Expr::index(first as isize).eq(Expr::index(later as isize));
            let masked = call.map(array.dtype(), array.shape(), on_diagonal.select(&array, 0))?;
            array = masked.sum(later as isize)?.squeeze(later as isize)?;
            labels.remove(later);
        }
        Ok(Self { array, labels })
    }

    fn extent(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label).map(|axis| self.array.shape()[axis])
    }

    /// Summed over the other labels.
    fn keeping(self, is_kept: impl Fn(Label) -> bool) -> Result<Self> {
        let (kept, summed): (Vec<_>, Vec<_>) =
            (0..self.labels.len()).partition(|&axis| is_kept(self.labels[axis]));
        if summed.is_empty() {
            return Ok(self);
        }
        let (labels, shape): (_, Vec<_>) =
            kept.iter().map(|&axis| (self.labels[axis], self.array.shape()[axis])).unzip();
        Ok(Self { array: self.array.sum(&*signed(summed))?.reshape(&shape)?, labels })
    }

    fn arranged(&self, labels: &[Label]) -> Result<Array> {
        let order = labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label));
        self.array.permute(&signed(order))
    }

    fn times(self, other: Self, is_wanted: impl Fn(Label) -> bool) -> Result<Self> {
        let a = self.keeping(|label| is_wanted(label) || other.labels.contains(&label))?;
        let b = other.keeping(|label| is_wanted(label) || a.labels.contains(&label))?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|label| b.labels.contains(label));
        let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|&&label| is_wanted(label));
        let columns: Vec<_> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let extents = |labels: &[Label]| -> Vec<usize> {
            let extent =
                |&label| [&a, &b].iter().filter_map(|term| term.extent(label)).find(|&extent| extent != 1);
            labels.iter().map(|label| extent(label).unwrap_or(1)).collect()
        };
        let matrices = |term: &Self, groups: [&[Label]; 3]| {
            let labels = groups.concat();
            term.arranged(&labels)?
                .broadcast(&extents(&labels))?
                .reshaped(&groups.map(|group| count(&extents(group))))
        };
        let product =
            matmul(&matrices(&a, [&batch, &rows, &inner])?, &matrices(&b, [&batch, &inner, &columns])?)?;
        let labels = [batch, rows, columns].concat();
        Ok(Self { array: reshaped(&product, &extents(&labels))?, labels })
    }
}
