//! Gives each instruction a kernel and a register.

use wootz_backend::DType;
use wootz_backend::task::map::{Binary, Instruction, Kind, Map, Opcode, Unary};

use super::kernels::{self, Kernel};
use super::walk::Blocks;

pub(super) struct Program {
    /// The steps whose values are the same at every position.
    pub once: Vec<Step>,
    /// The steps for each block.
    pub each: Vec<Step>,
    /// The instructions, and one more place that never has a value.
    pub values: usize,
    /// Register 0 is spare, for conversions.
    pub registers: usize,
    /// The bytes in the widest value.
    pub widest: usize,
    /// Roughly the cycles for 16 elements.
    pub cost: usize,
}

pub(super) struct Step {
    pub action: Action,
    pub value: usize,
    pub arguments: [usize; 3],
    /// The bytes in each element of its value.
    pub size: usize,
    /// `None` if it writes straight to the output.
    pub register: Option<usize>,
}

/// Operands and ramps go by their place among the walks.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Compute(Kernel),
    Scalar(usize),
    Constant(u64),
    /// Uses an operand where it lies.
    Borrow(usize),
    Load(usize, DType),
    Ramp(usize),
    Require,
    Store(DType),
}

impl Program {
    pub(super) fn new(op: &Map, blocks: &Blocks, in_place: &[bool]) -> Self {
        let (code, last) = (&op.code, op.code.len() - 1);
        let as_is = |operand: usize| {
            let dtype = op.operands[operand].dtype;
            blocks.walks[operand].is_packed && Kind::of(dtype).dtype() == dtype
        };
        // An operand or a ramp is read once, however many instructions name it.
        let original = |value: u16| match code[usize::from(value)].opcode {
            opcode @ (Opcode::Load(_) | Opcode::Ramp(_)) => {
                code.iter().position(|earlier| earlier.opcode == opcode).unwrap_or_default()
            }
            _ => value.into(),
        };
        let mut last_reader: Vec<usize> = (0..code.len()).collect();
        for (reader, instruction) in code.iter().enumerate() {
            instruction.opcode.arguments().for_each(|value| last_reader[original(value)] = reader);
        }

        let widest = code.iter().map(|instruction| instruction.kind.dtype().size()).max().unwrap_or(8);
        let mut program = Self {
            once: Vec::new(),
            each: Vec::new(),
            values: code.len() + 1,
            registers: 1,
            widest,
            cost: 4,
        };
        // For each value: whether it is uniform, whether it lies in the output, and a register to free after it.
        let (mut uniform, mut in_output, mut frees) = (Vec::new(), Vec::new(), Vec::<Option<usize>>::new());
        let (mut free, mut stored) = (Vec::new(), false);
        for (value, &Instruction { kind, opcode }) in code.iter().enumerate() {
            let mut arguments = [code.len(); 3];
            arguments
                .iter_mut()
                .zip(opcode.arguments())
                .for_each(|(slot, argument)| *slot = original(argument));
            let used = &arguments[..opcode.arguments().count()];
            let (action, same) = match opcode {
                Opcode::Load(input) if as_is(input + 1) => (Action::Borrow(input + 1), false),
                Opcode::Load(input) => (
                    Action::Load(input + 1, op.operands[input + 1].dtype),
                    blocks.walks[input + 1].is_uniform && !in_place[input],
                ),
                Opcode::Ramp(ramp) => (Action::Ramp(op.operands.len() + ramp), false),
                Opcode::Scalar(index) => (Action::Scalar(index), true),
                Opcode::Constant(bits) => (Action::Constant(bits), true),
                Opcode::Require { .. } => (Action::Require, false),
                _ => (
                    Action::Compute(kernels::find(kind, opcode, code[used[0]].kind)),
                    used.iter().all(|&value| uniform[value]),
                ),
            };
            let passing = !same && matches!(action, Action::Compute(_) | Action::Require);
            stored = value == last && passing && as_is(0) && !used.iter().any(|&value| in_output[value]);
            let register = match action {
                _ if stored => None,
                Action::Borrow(_) => Some(0),
                _ => Some(passing.then(|| free.pop()).flatten().unwrap_or_else(|| program.fresh_register())),
            };
            uniform.push(same);
            in_output.push(matches!(action, Action::Borrow(operand) if in_place[operand - 1]));
            frees.push(register.filter(|_| passing));
            free.extend(
                used.iter()
                    .filter(|&&argument| last_reader[argument] == value)
                    .filter_map(|&argument| frees[argument].take()),
            );

            if original(value as u16) != value {
                continue;
            }
            program.cost += if same { 0 } else { cost(kind, opcode) };
            let steps = if same { &mut program.once } else { &mut program.each };
            steps.push(Step { action, value, arguments, size: kind.dtype().size(), register });
        }
        if !stored && !in_output[last] {
            let (action, arguments) =
                (Action::Store(op.operands[0].dtype), [original(last as u16), code.len(), code.len()]);
            program.each.push(Step { action, value: code.len(), arguments, size: 0, register: Some(0) });
        }
        program
    }

    fn fresh_register(&mut self) -> usize {
        self.registers += 1;
        self.registers - 1
    }
}

/// A guess at the cycles for 16 elements.
fn cost(kind: Kind, opcode: Opcode) -> usize {
    let each = match opcode {
        Opcode::Unary(
            Unary::Neg | Unary::Abs | Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round,
            _,
        ) => 1,
        Opcode::Unary(Unary::Sin | Unary::Cos, _) | Opcode::Binary(Binary::Pow | Binary::Rem, ..) => 40,
        Opcode::Unary(..) | Opcode::Threefry { .. } => 12,
        Opcode::Load(_) | Opcode::Binary(Binary::Div, ..) => 4,
        _ => 1,
    };
    each * kind.dtype().size() / 4
}
