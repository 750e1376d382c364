//! Finishes a lowered program: drops what nothing needs, and puts each edge's moves in a safe order.
//!
//! Most of what goes is the 62 elements of each simdgroup matrix that a lane does not hold.

use std::collections::BTreeSet;

use super::{Address, End, Origin, Program, Reg, RegionKind, Register, Role, Ty};

impl Program {
    pub(crate) fn prune(&mut self) {
        let live = self.live_registers();
        for block in &mut self.blocks {
            block.instructions.retain(|inst| {
                let mut needed = inst.has_effect();
                inst.each(Role::Definition, |dst| needed |= live[dst.index()]);
                needed
            });
            for edge in block.end.edges_mut() {
                edge.moves.retain(|&(dst, src)| live[dst.index()] && dst != src);
                sequence(&mut edge.moves, &mut self.registers);
            }
        }
        self.renumber();

        let mut mentioned = vec![false; self.regions.len()];
        for register in &self.registers {
            if let Register { ty: Ty::Pointer(_), origin: Origin::Constant(bits) } = *register {
                mentioned[Address::unpack(bits).region] = true;
            }
        }
        for (region, _) in self.regions.iter_mut().zip(mentioned).filter(|(_, mentioned)| !mentioned) {
            region.kind = RegionKind::Nothing;
        }
    }

    fn live_registers(&self) -> Vec<bool> {
        let mut wanted = Vec::new();
        // (a register, one that it is computed from)
        let mut sources = Vec::new();
        for block in &self.blocks {
            for inst in &block.instructions {
                if inst.has_effect() {
                    inst.each(Role::Use, |reg| wanted.push(reg));
                }
                inst.each(Role::Definition, |dst| inst.each(Role::Use, |src| sources.push((dst, src))));
            }
            if let End::Branch(condition, _) = block.end {
                wanted.push(condition);
            }
            sources.extend(block.end.edges().iter().flat_map(|edge| &edge.moves));
        }
        sources.sort_unstable_by_key(|&(dst, _)| dst);
        let mut live = vec![false; self.registers.len()];
        while let Some(reg) = wanted.pop() {
            if !std::mem::replace(&mut live[reg.index()], true) {
                let from_first = &sources[sources.partition_point(|&(dst, _)| dst < reg)..];
                wanted.extend(from_first.iter().take_while(|&&(dst, _)| dst == reg).map(|&(_, src)| src));
            }
        }
        live
    }

    /// Keeps only the registers that are mentioned.
    fn renumber(&mut self) {
        let old = std::mem::take(&mut self.registers);
        let mut renamed = vec![None; old.len()];
        for block in &mut self.blocks {
            block.visit_mut(|_, reg| {
                *reg = *renamed[reg.index()].get_or_insert_with(|| {
                    self.registers.push(old[reg.index()]);
                    Reg(self.registers.len() as u32 - 1)
                });
            });
        }
    }
}

/// Turns simultaneous moves into ones that can run in order, by saving each source that an earlier move overwrites.
fn sequence(moves: &mut Vec<(Reg, Reg)>, registers: &mut Vec<Register>) {
    let (mut written, mut saves) = (BTreeSet::new(), Vec::new());
    for (dst, src) in moves.iter_mut() {
        if written.contains(src) {
            let copy = Reg(registers.len() as u32);
            registers.push(registers[src.index()]);
            saves.push((copy, std::mem::replace(src, copy)));
        }
        written.insert(*dst);
    }
    moves.splice(..0, saves);
}
