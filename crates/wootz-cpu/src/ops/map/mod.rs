//! Elementwise expressions, interpreted a block of elements at a time.
//!
//! Each instruction is a vectorised loop over a block, from and to registers that stay in L1, so memory is passed
//! over once however long the program is. Contiguous operands of the type that is computed in are used where they
//! lie. What does not depend on the position is computed once, and a broadcast input is fetched again only when
//! its part of the block changes.

mod functions;
mod kernels;
mod program;
#[cfg(test)]
mod tests;
mod transfer;
mod walk;

use crate::kernel::{Input, Kernel};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use wootz_backend::task::Operand;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};
use wootz_backend::task::map::Map;

use self::kernels::Io;
use self::program::{Action, Program, Step};
use self::walk::{Blocks, Place};
use crate::kernel::{BadData, Buffers, Disjoint};
use crate::simd::Arch;
use crate::threads::{Schedule, Threads};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Map, operands: &[Operand]) -> Box<dyn Kernel> {
    let in_place: Vec<_> = operands[1..].iter().map(|input| input.aliases.is_some()).collect();
    Box::new(Plan::on(arch, threads, op, &in_place))
}

/// An expression, ready to run.
struct Plan {
    arch: Arch,
    blocks: Blocks,
    program: Program,
    /// The bytes in a register.
    register: usize,
    schedule: Schedule,
}

impl Plan {
    /// `in_place` says of each input whether it is the output.
    fn on(arch: Arch, threads: Threads, op: &Map, in_place: &[bool]) -> Self {
        let blocks = Blocks::new(op);
        let program = Program::new(op, &blocks, in_place);
        let register = (program.widest * blocks.most()).next_multiple_of(64);
        let cycles = op.shape.iter().product::<usize>().saturating_mul(program.cost) / 16;
        let schedule = threads.schedule(blocks.count(), cycles, program.registers * register / 8);
        Self { arch, blocks, program, register, schedule }
    }
}

impl Kernel for Plan {
    fn scratch_bytes(&self) -> usize {
        8 * self.schedule.scratch()
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let (out, valid) = (&buffers.outputs.shared()[0], AtomicBool::new(true));
        self.schedule.run(cast_slice_mut::<u8, u64>(buffers.scratch), &|scratch, blocks| {
            let registers = Disjoint::new(cast_slice_mut(scratch));
            let (values, held) =
                (smallvec![None; self.program.values], smallvec![None; self.blocks.walks.len()]);
            let mut machine = Machine {
                plan: self,
                inputs: buffers.inputs,
                out,
                scalars: buffers.scalars,
                registers,
                values,
                held,
                valid: true,
            };
            machine.run(blocks);
            if !machine.valid {
                valid.store(false, Ordering::Relaxed);
            }
        });
        if valid.into_inner() { Ok(()) } else { Err(BadData) }
    }
}

/// One thread's interpreter.
struct Machine<'a> {
    plan: &'a Plan,
    inputs: &'a [Input<'a>],
    out: &'a Disjoint<'a, u8>,
    scalars: &'a [u64],
    registers: Disjoint<'a, u8>,
    /// Where each instruction's value lies. It goes stale once its last reader has run.
    values: SmallVec<[Option<*const [u8]>; 16]>,
    /// For each operand and ramp, what its register holds.
    held: SmallVec<[Option<Patch>; 8]>,
    valid: bool,
}

/// The first element's offset, and the rows and their length.
type Patch = (usize, [usize; 2]);

impl Machine<'_> {
    fn run(&mut self, blocks: Range<usize>) {
        let Plan { program, .. } = self.plan;
        let largest = self.plan.blocks.place(0);
        program.once.iter().for_each(|step| self.step(step, &largest));
        let mut place = self.plan.blocks.place(blocks.start);
        for _ in blocks {
            program.each.iter().for_each(|step| self.step(step, &place));
            self.plan.blocks.advance(&mut place);
        }
    }

    #[inline]
    fn step(&mut self, step: &Step, place: &Place) {
        let Plan { arch, blocks, register, .. } = self.plan;
        let (arch, len) = (*arch, place.shape[0] * place.shape[1]);
        let range = |index: usize| index * register..index * register + len * step.size;
        // SAFETY: a step's own register, and the spare one, differ from those of all values that are yet to be read.
        // A block of the output belongs to one thread, and a step never writes it while it reads it.
        unsafe {
            let argument = |index: usize| self.values[step.arguments[index]].map_or(&[][..], |value| &*value);
            let spare = || self.registers.share().into_slice(0..*register);
            let to = match step.register {
                Some(index) => self.registers.share().into_slice(range(index)),
                None => self
                    .out
                    .share()
                    .into_slice(place.offsets[0] * step.size..(place.offsets[0] + len) * step.size),
            };
            let value: *const [u8] = match step.action {
                Action::Compute(kernel) => {
                    kernel(arch, Io { to, from: [argument(0), argument(1), argument(2)], len });
                    to
                }
                Action::Scalar(index) => transfer::splat(arch, self.scalars[index], step.size, to),
                Action::Constant(bits) => transfer::splat(arch, bits, step.size, to),
                Action::Borrow(operand) => {
                    let bytes =
                        place.offsets[operand] * step.size..(place.offsets[operand] + len) * step.size;
                    match self.inputs[operand - 1].apart() {
                        Some(input) => &input[bytes],
                        None => self.out.share().into_slice(bytes),
                    }
                }
                Action::Load(walk, _) | Action::Ramp(walk)
                    if self.held[walk] == Some((place.offsets[walk], place.shape)) =>
                {
                    to
                }
                Action::Load(operand, dtype) => {
                    let part = blocks.part(operand, place);
                    match self.inputs[operand - 1].apart() {
                        Some(input) => transfer::load(arch, dtype, input, part, spare(), to),
                        None => transfer::load_output(arch, dtype, self.out, part, spare(), to),
                    }
                    self.held[operand] = Some((part.offset, place.shape));
                    to
                }
                Action::Ramp(walk) => {
                    transfer::ramp(arch, blocks.part(walk, place), cast_slice_mut(to));
                    self.held[walk] = Some((place.offsets[walk], place.shape));
                    to
                }
                Action::Require => {
                    self.valid &=
                        cast_slice::<u8, u32>(argument(1))[..len].iter().fold(1, |all, holds| all & holds)
                            == 1;
                    to.copy_from_slice(&argument(0)[..to.len()]);
                    to
                }
                Action::Store(dtype) => {
                    return transfer::store(
                        arch,
                        dtype,
                        argument(0),
                        blocks.part(0, place),
                        spare(),
                        self.out,
                    );
                }
            };
            self.values[step.value] = Some(value);
        }
    }
}
