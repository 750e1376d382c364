//! Register allocation for the interpreter, by linear scan: registers that are never live together share a slot.
//! A slot takes 256 bytes in each simdgroup, so this is what keeps them in the cache.
//!
//! A lane writes only its own part of a slot, so it is enough that no one lane needs two of its registers at once.

use super::{Block, Input, Origin, Program, Reg};

#[derive(Debug)]
pub(crate) struct Slots {
    /// The program's blocks, with slots in place of registers.
    pub blocks: Vec<Block>,
    pub count: usize,
    pub constants: Vec<(Reg, u64)>,
    pub inputs: Vec<(Reg, Input)>,
}

impl Program {
    pub(crate) fn slots(&self) -> &Slots {
        self.slots.get_or_init(|| Slots::allocate(self))
    }
}

impl Slots {
    fn allocate(program: &Program) -> Self {
        let mut blocks = program.blocks.clone();
        let mut deaths = deaths(program, &mut blocks).into_iter().peekable();
        let mut slots = Self { blocks: Vec::new(), count: 0, constants: Vec::new(), inputs: Vec::new() };
        let (mut slot_of, mut free, mut position) = (vec![None; program.registers.len()], Vec::new(), 0);
        for block in &mut blocks {
            block.visit_mut(|_, reg| {
                while let Some((_, dead)) = deaths.next_if(|&(last, _)| last < position) {
                    free.extend(slot_of[dead]);
                }
                let origin = program.register(*reg).origin;
                *reg = *slot_of[reg.index()].get_or_insert_with(|| {
                    let reused = if origin == Origin::Computed { free.pop() } else { None };
                    reused.unwrap_or_else(|| slots.add(origin))
                });
                position += 1;
            });
        }
        Self { blocks, ..slots }
    }

    fn add(&mut self, origin: Origin) -> Reg {
        let slot = Reg(self.count as u32);
        self.count += 1;
        match origin {
            Origin::Constant(bits) => self.constants.push((slot, bits)),
            Origin::Input(input) => self.inputs.push((slot, input)),
            Origin::Computed | Origin::Undefined => {}
        }
        slot
    }
}

/// The computed registers, each after the last position at which it is live, in that order. Positions count
/// mentions of registers.
fn deaths(program: &Program, blocks: &mut [Block]) -> Vec<(usize, usize)> {
    let mut starts = vec![0];
    for block in blocks.iter_mut() {
        let mut end = starts[starts.len() - 1];
        block.visit_mut(|_, _| end += 1);
        starts.push(end);
    }
    let mut latch_of = vec![None; blocks.len()];
    for latch in 0..blocks.len() {
        if let Some(header) = program.header_of(latch) {
            latch_of[header] = Some(latch);
        }
    }

    let mut lives = vec![None::<(usize, usize)>; program.registers.len()];
    // The (header, latch) of the loops around the block, outermost first.
    let (mut loops, mut position) = (Vec::new(), 0);
    for (index, block) in blocks.iter_mut().enumerate() {
        loops.retain(|&(_, latch)| latch >= index);
        loops.extend(latch_of[index].map(|latch| (index, latch)));
        block.visit_mut(|_, reg| {
            let (first, last) = lives[reg.index()].get_or_insert((position, position));
            // What comes into a loop from outside is needed on every round.
            let entered = loops.iter().find(|&&(header, _)| starts[header] > *first);
            *last = entered.map_or(position, |&(_, latch)| starts[latch + 1] - 1).max(*last);
            position += 1;
        });
    }
    let computed =
        lives.iter().enumerate().filter(|&(reg, _)| program.registers[reg].origin == Origin::Computed);
    let mut deaths: Vec<_> = computed.filter_map(|(reg, life)| Some((life.as_ref()?.1, reg))).collect();
    deaths.sort_unstable();
    deaths
}
