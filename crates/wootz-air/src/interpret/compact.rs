//! Renumbers a program's registers so that those which never outlive a block share storage.
//! A register takes 256 bytes in each simdgroup, so this is what keeps them in the cache.

use crate::ir::{Block, Input, Origin, Program, Reg};

#[derive(Debug)]
pub(crate) struct Compact {
    /// The program's blocks, with slots in place of registers.
    pub blocks: Vec<Block>,
    pub slots: usize,
    pub constants: Vec<(Reg, u64)>,
    pub inputs: Vec<(Reg, Input)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Never,
    OnlyIn(usize),
    Widely,
}

impl Compact {
    pub fn new(program: &Program) -> Self {
        let mut blocks = program.blocks.clone();
        // A register that is read before it is written, such as the phi of a loop, is never local.
        let mut seen = vec![Seen::Never; program.registers.len()];
        let mut mentions = vec![0u32; seen.len()];
        for (index, block) in blocks.iter_mut().enumerate() {
            block.visit_mut(|role, reg| {
                mentions[reg.index()] += 1;
                seen[reg.index()] = match seen[reg.index()] {
                    Seen::Never if role == crate::ir::Role::Definition => Seen::OnlyIn(index),
                    Seen::OnlyIn(block) if block == index => Seen::OnlyIn(index),
                    _ => Seen::Widely,
                };
            });
        }

        let mut compact = Self { blocks: Vec::new(), slots: 0, constants: Vec::new(), inputs: Vec::new() };
        let (mut slot_of, mut free) = (vec![None; seen.len()], Vec::new());
        for block in &mut blocks {
            block.visit_mut(|_, reg| {
                let (index, is_local) = (reg.index(), seen[reg.index()] != Seen::Widely);
                *reg = *slot_of[index].get_or_insert_with(|| {
                    let reused = if is_local { free.pop() } else { None };
                    reused.unwrap_or_else(|| compact.new_slot(program.registers[index].origin))
                });
                mentions[index] -= 1;
                if is_local && mentions[index] == 0 {
                    free.push(*reg);
                }
            });
        }
        Self { blocks, ..compact }
    }

    fn new_slot(&mut self, origin: Origin) -> Reg {
        let slot = Reg(self.slots as u32);
        self.slots += 1;
        match origin {
            Origin::Constant(bits) => self.constants.push((slot, bits)),
            Origin::Input(input) => self.inputs.push((slot, input)),
            Origin::Computed | Origin::Undefined => {}
        }
        slot
    }
}
