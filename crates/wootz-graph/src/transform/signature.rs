//! What a trace depends on in a call's arrays: their types, their layouts, and which of them share elements.

use std::hash::Hash;

use wootz_core::ir::{Layout, StorageId};
use wootz_core::raw::Key;
use wootz_core::trace::Trace;
use wootz_core::{Array, Result, raw};

pub struct Signature {
    /// One vector for each range of memory that some arrays span, with no two overlapping.
    pub variables: Vec<Array>,
    /// Each array's variable, unless it is pinned.
    homes: Vec<Option<usize>>,
}

impl Signature {
    /// Adds what the trace depends on to `key`. An array in a `pinned` buffer is no argument to it, but captured.
    pub fn of(arrays: &[Array], pinned: &[StorageId], key: &mut Key) -> Self {
        let mut order: Vec<_> =
            (0..arrays.len()).filter(|&index| !pinned.contains(&raw::storage(&arrays[index]))).collect();
        order.sort_by_key(|&index| (raw::storage(&arrays[index]), raw::layout(&arrays[index]).offset));
        // Each run of arrays that overlap: one of them, and the range that they span.
        let (mut runs, mut run_of) = (Vec::<(&Array, usize, usize)>::new(), vec![None; arrays.len()]);
        for index in order {
            let (array, &Layout { offset, span, .. }) = (&arrays[index], raw::layout(&arrays[index]));
            match runs.last_mut() {
                Some((first, _, end)) if raw::storage(first) == raw::storage(array) && offset < *end => {
                    *end = (*end).max(offset + span)
                }
                _ => runs.push((array, offset, offset + span)),
            }
            run_of[index] = Some(runs.len() - 1);
        }
        // Variables are numbered as the arrays name them, and not by their addresses.
        let (mut variables, mut variable_of) = (Vec::new(), vec![None; runs.len()]);
        let mut home = |run: usize| {
            *variable_of[run].get_or_insert_with(|| {
                let (array, start, end) = runs[run];
                variables.push(raw::view(
                    array,
                    Layout::new([end - start].into_iter().collect(), [1].into_iter().collect(), start),
                ));
                variables.len() - 1
            })
        };
        let homes: Vec<_> = run_of.into_iter().map(|run| run.map(&mut home)).collect();
        let this = Self { variables, homes };
        for (array, home) in arrays.iter().zip(&this.homes) {
            let layout = raw::layout(array);
            (array.device(), array.dtype(), home, this.offset(array, *home), &layout.shape).hash(key);
            layout.moving_axes().for_each(|(_, stride)| stride.hash(key));
            home.is_none().then(|| raw::storage(array)).hash(key);
        }
        this
    }

    fn offset(&self, array: &Array, home: Option<usize>) -> usize {
        raw::layout(array)
            .offset
            .saturating_sub(home.map_or(0, |variable| raw::layout(&self.variables[variable]).offset))
    }

    /// Adds the variables to `trace`, and gives what stands for each of `arrays` there.
    pub fn stand_ins(&self, trace: &Trace, arrays: &[Array]) -> Result<Vec<Array>> {
        let argument = |variable: &Array| trace.argument(variable.device(), variable.dtype(), variable.len());
        let variables = self.variables.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let stand_in = |(array, &home): (&Array, &Option<usize>)| {
            let Layout { shape, strides, .. } = raw::layout(array).clone();
            home.map_or_else(
                || array.clone(),
                |variable| {
                    raw::view(&variables[variable], Layout::new(shape, strides, self.offset(array, home)))
                },
            )
        };
        Ok(arrays.iter().zip(&self.homes).map(stand_in).collect())
    }
}
