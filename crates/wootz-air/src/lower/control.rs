//! Inlines one function: its blocks, branches, phis and calls.
//!
//! Blocks are lowered in their final order, so all the edges into one are known when its turn comes, apart
//! from those that go round a loop. A block that no edge reaches is skipped.

use wootz_bitcode::{
    AttributesId, BlockId, Constant, Function, Instruction, Op as Source, ValueId, ValueKind,
};
use wootz_file::excerpt;

use super::Lowering;
use super::order::{Visit, schedule};
use super::value::{Frame, Parts, ill_typed};
use crate::error::{Error, Result};
use crate::ir::{Edge, End, Mode, Op, Reg, Trap};

const MAX_CALL_DEPTH: usize = 64;

/// An edge whose target has not been lowered yet.
struct Arrival {
    block: usize,
    edge: usize,
    /// The scalars of the target's phis, or of the function's result.
    values: Vec<Reg>,
}

/// The edges that wait for each block of a function, and for its end.
struct Arrivals {
    blocks: Vec<Vec<Arrival>>,
    exit: Vec<Arrival>,
}

impl<'m> Lowering<'m> {
    /// Gives the function's result, or `None` if it never returns.
    pub(super) fn inline(&mut self, function: &'m Function, arguments: Vec<Parts>) -> Result<Option<Parts>> {
        let name = excerpt(&function.name);
        let body = function
            .body
            .as_ref()
            .ok_or_else(|| Error::unsupported(format_args!("the external function `{name}`")))?;
        let is_recursive = self.stack.iter().any(|outer| std::ptr::eq(*outer, function));
        if is_recursive && !self.recursion.enter()? {
            self.b.end(End::Trap(Trap::TooDeep(self.recursion.limit)));
            return Ok(None);
        }
        if self.stack.len() == MAX_CALL_DEPTH {
            return Err(Error::unsupported(format_args!("nesting calls more than {MAX_CALL_DEPTH} deep")));
        }
        if arguments.len() != body.parameters().len() {
            return Err(Error::malformed(format_args!("`{name}` is called with the wrong arguments")));
        }
        self.spend(body.value_count() / 4 + body.blocks.len())?;
        let mut frame = Frame { body, values: vec![None; body.value_count()], called_at: self.b.line };
        for (parameter, argument) in body.parameters().zip(arguments) {
            self.assign(&mut frame, parameter, argument)?;
        }
        self.stack.push(function);
        let exit = self.blocks(&mut frame)?;
        self.stack.pop();
        if is_recursive {
            self.recursion.leave();
        }
        (!exit.is_empty()).then(|| self.join(exit, false).map(Parts::from)).transpose()
    }

    /// Lowers all blocks, and gives the edges that return.
    fn blocks(&mut self, frame: &mut Frame<'m>) -> Result<Vec<Arrival>> {
        let blocks = &frame.body.blocks;
        let mut arrivals = Arrivals { blocks: blocks.iter().map(|_| Vec::new()).collect(), exit: Vec::new() };
        arrivals.blocks[0].push(self.leave(Vec::new()));
        // For each open loop, the block that it starts at and the registers of its phis.
        let mut loops = vec![(0, Vec::new()); blocks.len()];
        for visit in schedule(frame.body)? {
            let (Visit::Block(block) | Visit::Header(block) | Visit::Latch(block)) = visit;
            let waiting = std::mem::take(&mut arrivals.blocks[block]);
            if waiting.is_empty() {
                continue;
            }
            if visit == Visit::Latch(block) {
                let (start, phis) = &loops[block];
                self.connect(waiting, phis)?;
                self.b.end(End::Jump(Edge { to: *start, moves: Vec::new() }));
                continue;
            }
            let phis = self.join(waiting, visit == Visit::Header(block))?;
            let start = self.b.current();
            self.block(frame, block, &phis, &mut arrivals)?;
            loops[block] = (start, phis);
        }
        Ok(arrivals.exit)
    }

    fn block(
        &mut self,
        frame: &mut Frame<'m>,
        block: BlockId,
        mut phis: &[Reg],
        arrivals: &mut Arrivals,
    ) -> Result<()> {
        for Instruction { op, result, line } in &frame.body.blocks[block] {
            self.spend(1)?;
            self.b.line = line.map_or(frame.called_at, |line| self.line(line));
            let ty = result.map(|result| self.type_of(frame, result));
            let parts = match (op, ty) {
                _ if op.is_terminator() => return self.terminator(frame, op, block, arrivals),
                (Source::Phi(_), Some(ty)) => {
                    phis.split_off(..self.leaves(ty)?.len()).ok_or_else(ill_typed)?.into()
                }
                (Source::Call { callee, arguments, attributes }, _) => {
                    match self.call(frame, *callee, arguments, *attributes, *result)? {
                        Some(parts) => parts,
                        None => return Ok(()),
                    }
                }
                (&Source::Store { pointer, value, align, volatile }, _) => {
                    self.store_value(frame, pointer, value, align, Mode::of(volatile))?;
                    continue;
                }
                (_, Some(ty)) => self.compute(frame, op, ty)?.into(),
                (_, None) => return Err(ill_typed()),
            };
            if let Some(result) = *result {
                self.assign(frame, result, parts)?;
            }
        }
        Ok(())
    }

    /// Gives the result, or `None` if the call never returns.
    fn call(
        &mut self,
        frame: &mut Frame<'m>,
        callee: ValueId,
        arguments: &[ValueId],
        attributes: AttributesId,
        result: Option<ValueId>,
    ) -> Result<Option<Parts>> {
        let function = self.callee(frame, callee)?;
        let mut values = Vec::with_capacity(arguments.len());
        for (position, &argument) in arguments.iter().enumerate() {
            let mut value = self.value(frame, argument)?;
            if function.body.is_some() && self.module.argument_attributes(attributes, position).by_value {
                value = [self.private_copy(&value, self.type_of(frame, argument))?].into();
            }
            values.push(value);
        }
        if matches!(&*function.name, "llvm.trap" | "llvm.debugtrap") {
            self.b.end(End::Trap(Trap::Unreachable));
            return Ok(None);
        }
        if function.body.is_some() {
            return self.inline(function, values);
        }
        let types = result.map(|result| self.scalar_types(self.type_of(frame, result))).transpose()?;
        self.intrinsic(&function.name, &values, attributes, &types.unwrap_or_default())
            .map(|parts| Some(parts.into()))
    }

    /// The function that a call names, perhaps through a cast of its type.
    fn callee(&self, frame: &Frame<'m>, mut id: ValueId) -> Result<&'m Function> {
        loop {
            match &self.module.value(id, Some(frame.body)).kind {
                ValueKind::Function(index) => return Ok(&self.module.functions[*index]),
                ValueKind::Constant(Constant::Expression(op)) if matches!(**op, Source::Cast { .. }) => {
                    op.for_each_operand(|operand| id = operand);
                }
                _ => return Err(Error::unsupported("a call through a function pointer")),
            }
        }
    }

    fn terminator(
        &mut self,
        frame: &mut Frame<'m>,
        op: &Source,
        from: BlockId,
        arrivals: &mut Arrivals,
    ) -> Result<()> {
        match *op {
            Source::Return(value) => {
                let values = value.map(|value| self.value(frame, value)).transpose()?;
                arrivals.exit.push(self.leave(values.as_deref().unwrap_or_default().to_vec()));
            }
            Source::Jump(to) => self.jump(frame, from, to, arrivals)?,
            Source::Branch { condition, then, otherwise } => {
                let condition = self.scalar(frame, condition)?;
                if let Some(holds) = self.b.known(condition) {
                    return self.jump(frame, from, if holds != 0 { then } else { otherwise }, arrivals);
                }
                for (edge, to) in [then, otherwise].into_iter().enumerate() {
                    let values = self.phi_values(frame, from, to)?;
                    arrivals.blocks[to].push(Arrival { block: self.b.current(), edge, values });
                }
                self.b.end(End::Branch(condition, Default::default()));
            }
            Source::Switch { value, default, ref cases } => {
                let value = self.scalar(frame, value)?;
                for &(case, to) in cases {
                    let case = self.scalar(frame, case)?;
                    let matches = self.b.op(Op::EQUAL, &[value, case]);
                    match self.b.known(matches) {
                        Some(0) => continue,
                        Some(_) => return self.jump(frame, from, to, arrivals),
                        None => {}
                    }
                    let (values, block) = (self.phi_values(frame, from, to)?, self.b.current());
                    arrivals.blocks[to].push(Arrival { block, edge: 0, values });
                    self.b.end(End::Branch(
                        matches,
                        [Edge::default(), Edge { to: block + 1, moves: Vec::new() }],
                    ));
                    self.b.begin();
                }
                self.jump(frame, from, default, arrivals)?;
            }
            _ => self.b.end(End::Trap(Trap::Unreachable)),
        }
        Ok(())
    }

    fn jump(
        &mut self,
        frame: &mut Frame<'m>,
        from: BlockId,
        to: BlockId,
        arrivals: &mut Arrivals,
    ) -> Result<()> {
        let values = self.phi_values(frame, from, to)?;
        arrivals.blocks[to].push(self.leave(values));
        Ok(())
    }

    /// Ends the current block with a jump to a block yet to come.
    fn leave(&mut self, values: Vec<Reg>) -> Arrival {
        self.b.end(End::Jump(Edge::default()));
        Arrival { block: self.b.current(), edge: 0, values }
    }

    fn phi_values(&mut self, frame: &mut Frame<'m>, from: BlockId, to: BlockId) -> Result<Vec<Reg>> {
        let mut values = Vec::new();
        for instruction in &frame.body.blocks[to] {
            let Source::Phi(incoming) = &instruction.op else { break };
            self.spend(incoming.len() / 8)?;
            let found = incoming.iter().find(|&&(_, block)| block == from);
            let &(value, _) =
                found.ok_or_else(|| Error::malformed("a phi lacks one of its block's predecessors"))?;
            values.extend_from_slice(&self.value(frame, value)?);
        }
        Ok(values)
    }

    /// Opens the block where `arrivals` meet, and gives the values that they bring.
    fn join(&mut self, mut arrivals: Vec<Arrival>, is_loop: bool) -> Result<Vec<Reg>> {
        if let [only] = &mut arrivals[..]
            && !is_loop
            && only.block == self.b.current()
            && matches!(self.b.blocks[only.block].end, End::Jump(_))
        {
            self.b.end(End::Return);
            return Ok(std::mem::take(&mut only.values));
        }
        let merge = |(position, &first): (usize, &Reg)| {
            let agreed =
                !is_loop && arrivals.iter().all(|arrival| arrival.values.get(position) == Some(&first));
            if agreed { first } else { self.b.variable(self.b.ty(first)) }
        };
        let phis: Vec<_> = arrivals[0].values.iter().enumerate().map(merge).collect();
        self.connect(arrivals, &phis)?;
        Ok(phis)
    }

    /// Opens a block, and points `arrivals` at it with their values moving into `phis`.
    fn connect(&mut self, arrivals: Vec<Arrival>, phis: &[Reg]) -> Result<()> {
        let to = self.b.begin();
        for Arrival { block, edge, values } in arrivals {
            if !values.iter().map(|&value| self.b.ty(value)).eq(phis.iter().map(|&phi| self.b.ty(phi))) {
                return Err(ill_typed());
            }
            let moves = phis.iter().copied().zip(values).filter(|(phi, value)| phi != value).collect();
            self.b.blocks[block].end.edges_mut()[edge] = Edge { to, moves };
        }
        Ok(())
    }
}
