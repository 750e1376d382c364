//! The gradient for one value, gathered from the views through which it was read.

use wootz_core::ir::{Layout, View};
use wootz_core::trace;
use wootz_core::{Array, Expr, Operation, Result, raw};

use crate::walk::memory_order;

/// Views are compared in pairs only while they are this few.
const MAX_COMPARED: usize = 64;

/// A sum of terms.
#[derive(Default)]
pub struct Cotangent {
    /// Each is the gradient for some elements, none of them repeated.
    parts: Vec<(Layout, Array)>,
    inherited: Option<Remainder>,
}

/// The gradient for a later version of a buffer, which counts for this one too where nothing has been written since.
pub struct Remainder {
    whole: Array,
    overwritten: Vec<Layout>,
}

impl Cotangent {
    /// Adds the gradient for the view `layout`.
    pub fn add(&mut self, layout: &Layout, gradient: &Array) -> Result<()> {
        let repeated: Vec<_> = (0..layout.shape.len())
            .filter(|&axis| layout.strides[axis] == 0 && layout.shape[axis] > 1)
            .collect();
        let axes: Vec<_> = repeated.iter().map(|&axis| axis as isize).collect();
        let gradient = if axes.is_empty() { gradient.clone() } else { gradient.sum(&*axes)? };
        let layout = repeated.iter().fold(layout.clone(), |layout, &axis| layout.narrow(axis, 0, 1, 1));
        // Whoever else holds the array may still write to it.
        self.parts.push((layout, trace::array_of(&trace::view_of(&gradient)?)));
        Ok(())
    }

    pub fn inherit(&mut self, remainder: Remainder) {
        self.inherited = Some(remainder);
    }

    /// The gradient for `view`; and if `wants_rest`, that for the other elements, where there is one.
    pub fn take(mut self, view: &View, wants_rest: bool) -> Result<(Array, Option<Remainder>)> {
        let layout = &view.layout;
        if self.inherited.is_none() && matches!(&*self.parts, [(only, _)] if only.is_same_view(layout)) {
            return Ok((self.parts.remove(0).1, None));
        }
        let is_untouched = |rest: &mut Remainder| {
            rest.overwritten.len() < MAX_COMPARED
                && rest.overwritten.iter().all(|other| other.is_disjoint(layout))
        };
        let mut rest = match self.inherited.take_if(|rest| self.parts.is_empty() && is_untouched(rest)) {
            Some(rest) => rest,
            None => Remainder { whole: self.sum(view)?, overwritten: Vec::new() },
        };
        let gradient = raw::view(&rest.whole, layout.clone());
        if !wants_rest || layout.count == rest.whole.len() {
            return Ok((gradient, None));
        }
        rest.overwritten.push(layout.clone());
        // The copy lets the rest be updated in place.
        Ok((gradient.copy()?, Some(rest)))
    }

    /// The whole sum, as a vector in a buffer of its own.
    fn sum(self, view: &View) -> Result<Array> {
        let like = trace::array_of(view);
        let count = trace::with_graph(|graph| graph.values[view.value].count);
        let (whole, partial): (Vec<_>, Vec<_>) =
            self.parts.into_iter().partition(|(layout, _)| layout.count == count);
        let in_memory_order = |(layout, gradient): (Layout, Array)| {
            raw::view(&gradient, raw::layout(&gradient).permute(&memory_order(&layout))).reshaped(&[count])
        };
        let mut terms = whole.into_iter().map(in_memory_order).collect::<Result<Vec<_>>>()?;
        let has_own_buffer = terms.is_empty();
        if let Some(Remainder { whole, overwritten }) = self.inherited {
            overwritten.into_iter().try_for_each(|layout| raw::view(&whole, layout).fill(0))?;
            terms.push(whole);
        }
        let are_apart = terms.is_empty()
            && partial.len() <= MAX_COMPARED
            && (0..partial.len()).all(|later| {
                partial[..later].iter().all(|(earlier, _)| earlier.is_disjoint(&partial[later].0))
            });
        let is_covered = are_apart && partial.iter().map(|(layout, _)| layout.count).sum::<usize>() == count;
        let total = match &*terms {
            [] if is_covered => raw::alloc(like.device(), like.dtype(), &[count])?,
            [] => Array::zeros(like.device(), like.dtype(), &[count])?,
            [only] if has_own_buffer => only.clone(),
            [only] => only.copy()?,
            _ => add_all(terms)?,
        };
        for (layout, gradient) in partial {
            let part = raw::view(&total, layout);
            if are_apart { part.assign(&gradient) } else { part.assign(&part + &gradient) }?;
        }
        Ok(total)
    }
}

/// A few at a time, so that each sum fits a kernel.
fn add_all(mut terms: Vec<Array>) -> Result<Array> {
    while terms.len() > 1 {
        let sum = |few: &[Array]| few[1..].iter().fold(Expr::from(&few[0]), |sum, term| sum + term).run();
        terms = terms.chunks(6).map(sum).collect::<Result<_>>()?;
    }
    Ok(terms.remove(0))
}
