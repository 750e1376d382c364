//! Cutting a program that is too large for one kernel into several, which pass values on through temporaries.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::call::Call;
use crate::program::{Program, ProgramBuilder};
use crate::task::map::{MAX_SCALARS, Opcode, Value};
use crate::{Array, Result};

impl Program {
    /// Adds it to the call as steps of at most `operands` arrays each. Only its last few instructions may fold.
    pub(super) fn split(
        &self,
        inputs: &[&Array],
        outputs: &[&Array],
        operands: usize,
        call: &mut Call<'_>,
    ) -> Result<()> {
        let mut last_use = vec![0; self.code.len()];
        for (user, instruction) in self.code.iter().enumerate() {
            instruction.opcode.arguments().for_each(|value| last_use[usize::from(value)] = user);
        }
        let mut written = vec![Vec::new(); self.code.len()];
        self.results
            .iter()
            .zip(outputs)
            .for_each(|(&result, &output)| written[usize::from(result)].push(output));
        let cutter = Cutter { program: self, last_use, written };

        let (mut kept, mut spare) = (FxHashMap::<usize, Array>::default(), Vec::<Array>::new());
        let mut start = 0;
        while start < self.code.len() {
            let piece = start..cutter.end_of_piece(start, operands);
            let (mut builder, mut reads) =
                (ProgramBuilder::new(&self.shape, &self.folded), Vec::<Array>::new());
            let mut moved = FxHashMap::<usize, Value>::default();
            let mut load = |builder: &mut ProgramBuilder, array: &Array| {
                reads.push(array.clone());
                builder.load(reads.len() - 1, array.dtype())
            };
            let (mut results, mut writes) = (Vec::new(), Vec::new());
            for value in piece.clone().filter(|&value| cutter.is_work(value)) {
                for needed in cutter.arguments(value).chain([value]) {
                    if !moved.contains_key(&needed) {
                        let argument = |argument: Value| moved[&usize::from(argument)];
                        let here = match kept.get(&needed) {
                            Some(temporary) => load(&mut builder, temporary),
                            None => builder
                                .copy(self, needed, argument, |builder, input| load(builder, inputs[input])),
                        };
                        moved.insert(needed, here);
                    }
                }
                writes.extend(cutter.written[value].iter().map(|&output| output.clone()));
                if cutter.outlives(value, piece.end) {
                    let dtype = self.code[value].kind.dtype();
                    let reused =
                        spare.iter().position(|array| array.dtype() == dtype).map(|at| spare.swap_remove(at));
                    let temporary = reused.map_or_else(|| call.temporary(dtype, &self.shape), Ok)?;
                    writes.push(temporary.clone());
                    kept.insert(value, temporary);
                }
                results.resize(writes.len(), moved[&value]);
            }
            if !writes.is_empty() {
                let (reads, writes) = (reads.iter().collect::<Vec<_>>(), writes.iter().collect::<Vec<_>>());
                builder.finish(results)?.step(&reads, &writes, call)?;
            }
            let spent = moved.keys().filter(|&&value| cutter.last_use[value] < piece.end);
            spare.extend(spent.filter_map(|value| kept.remove(value)));
            start = piece.end;
        }
        Ok(())
    }
}

struct Cutter<'a> {
    program: &'a Program,
    last_use: Vec<usize>,
    /// The outputs that each value is the result for.
    written: Vec<Vec<&'a Array>>,
}

impl Cutter<'_> {
    fn arguments(&self, value: usize) -> impl Iterator<Item = usize> + use<> {
        self.program.code[value].opcode.arguments().map(usize::from)
    }

    /// Loads and numbers are no work: each piece that needs one repeats it.
    fn is_work(&self, value: usize) -> bool {
        self.arguments(value).next().is_some() || !self.written[value].is_empty()
    }

    fn outlives(&self, value: usize, end: usize) -> bool {
        self.arguments(value).next().is_some() && self.last_use[value] >= end
    }

    /// Where the longest piece from `start` that fits a kernel ends. The folds and all after them make the last.
    fn end_of_piece(&self, start: usize, operands: usize) -> usize {
        let code = &self.program.code;
        let is_fold = |value: usize| matches!(code[value].opcode, Opcode::Fold(..));
        if is_fold(start) {
            return code.len();
        }
        let (mut read, mut scalars, mut steps) = (FxHashSet::default(), FxHashSet::default(), 0);
        let mut live = Vec::new();
        for value in (start..code.len()).filter(|&value| self.is_work(value)) {
            for needed in self.arguments(value).chain([value]) {
                match code[needed].opcode {
                    Opcode::Scalar(_) => _ = scalars.insert(needed),
                    Opcode::Constant(_) | Opcode::Ramp(_) => {}
                    Opcode::Load(_) => _ = read.insert(needed),
                    _ if needed < start => _ = read.insert(needed),
                    _ => {}
                }
                steps += 1;
            }
            live.push(value);
            live.retain(|&earlier| self.outlives(earlier, value + 1) || !self.written[earlier].is_empty());
            let arrays = read.len() + self.stores(&live, value + 1);
            let fits = arrays <= operands && scalars.len() <= MAX_SCALARS && steps <= Program::MAX_STEPS;
            if is_fold(value) || !fits && self.has_work(start..value) {
                return value;
            }
        }
        code.len()
    }

    fn stores(&self, values: &[usize], end: usize) -> usize {
        values.iter().map(|&value| self.written[value].len() + usize::from(self.outlives(value, end))).sum()
    }

    fn has_work(&self, mut values: Range<usize>) -> bool {
        values.any(|value| self.is_work(value))
    }
}
