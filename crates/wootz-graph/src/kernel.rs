//! The form in which fusion handles a program: its operands as walks over a number of positions, with no shape.

use std::sync::Arc;

use smallvec::SmallVec;
use wootz_backend::task::map::{Binary, Instruction, Kind, MAX_SCALARS, Opcode, Value as Register};
use wootz_backend::task::{Op, Rows};
use wootz_core::Combine;
use wootz_core::ir::{
    self, Dims, Graph, Layout, Literal, Node, Output, Program, ProgramBuilder, Source, Value, View,
};

use crate::walk::{Walk, common_shape};

/// Fusion stops here, which bounds its own time and the registers of a thread.
const MAX_STEPS: usize = 384;
const MANY_ROWS: usize = 64;
/// So few elements are quickest in one kernel, however they lie.
const FEW_ELEMENTS: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Kernel {
    /// How many positions it has.
    pub count: usize,
    /// The row of each position, if it folds.
    pub rows: Option<Walk>,
    /// The code and its scalars. The shape and the ramps are not set.
    pub program: Program,
    pub ramps: Vec<Walk>,
    pub inputs: Vec<(Value, Walk)>,
    /// One for each of the program's results.
    pub outputs: Vec<Written>,
    pub sources: SmallVec<[Source; 1]>,
}

#[derive(Clone, Debug)]
pub struct Written {
    pub value: Value,
    pub base: Option<Value>,
    pub walk: Walk,
}

/// A program with its inputs and outputs.
type Shaped = (Program, SmallVec<[View; 2]>, SmallVec<[Output; 1]>);

impl Kernel {
    /// `node` as a kernel, if it can be fused.
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let mut program = graph.program(node).filter(|program| program.code.len() <= MAX_STEPS)?;
        let shape = std::mem::take(&mut program.shape);
        let walk =
            |layout: &Layout| Some(Walk::new(layout.offset, &shape, &layout.strides_within(&shape).ok()?));
        let kept = (0..shape.len()).map(|axis| if program.folded.contains(&axis) { 1 } else { shape[axis] });
        let written = |output: &Output| {
            Some(Written { value: output.view.value, base: output.base, walk: walk(&output.view.layout)? })
        };
        Some(Self {
            count: shape.iter().product(),
            rows: walk(&Layout::packed(kept.collect())).filter(|_| program.folds()),
            ramps: program.ramps.drain(..).map(|strides| Walk::new(0, &shape, &strides)).collect(),
            inputs: node
                .inputs
                .iter()
                .map(|input| Some((input.value, walk(&input.layout)?)))
                .collect::<Option<_>>()?,
            outputs: node.outputs.iter().map(written).collect::<Option<_>>()?,
            sources: node.sources.clone(),
            program,
        })
    }

    pub fn opcodes(&self) -> impl Iterator<Item = Opcode> {
        self.program.code.iter().map(|instruction| instruction.opcode)
    }

    fn walks(&self) -> impl Iterator<Item = &Walk> {
        let operands =
            self.inputs.iter().map(|(_, walk)| walk).chain(self.outputs.iter().map(|output| &output.walk));
        operands.chain(&self.ramps).chain(&self.rows)
    }

    /// Its program, inputs and outputs over `shape`, if its walks have strides along that.
    pub fn over(&self, shape: &Dims) -> Option<Shaped> {
        let rows = self.rows.as_ref().map_or(Some(Dims::new()), |rows| rows.strides_over(shape))?;
        let program = Program {
            shape: shape.clone(),
            folded: (0..rows.len()).filter(|&axis| rows[axis] == 0).collect(),
            ramps: self.ramps.iter().map(|ramp| ramp.strides_over(shape)).collect::<Option<_>>()?,
            ..self.program.clone()
        };
        let view = |value, walk: &Walk| Some(View { value, layout: walk.unbroadcast_layout(shape)? });
        let inputs = self.inputs.iter().map(|(value, walk)| view(*value, walk)).collect::<Option<_>>()?;
        let output = |written: &Written| {
            Some(Output { view: view(written.value, &written.walk)?, base: written.base })
        };
        Some((program, inputs, self.outputs.iter().map(output).collect::<Option<_>>()?))
    }

    pub fn to_node(&self) -> Option<Node> {
        let (program, inputs, outputs) = self.over(&common_shape(self.walks())?)?;
        Some(Node {
            primitive: Arc::new(program),
            inputs,
            outputs,
            reads_base: false,
            sources: self.sources.clone(),
        })
    }

    /// Whether the device runs it as one kernel, and well.
    pub fn is_viable(&self, graph: &Graph) -> bool {
        let is_small = self.program.code.len() <= MAX_STEPS && self.program.literals.len() <= MAX_SCALARS;
        if !is_small || self.inputs.len() + self.outputs.len() > graph.max_operands() {
            return false;
        }
        if self.rows.is_none() {
            let is_written_once = self.outputs.iter().all(|output| output.walk.distinct() == self.count);
            return is_written_once && common_shape(self.walks()).is_some();
        }
        let is_column_sum = |register: Register| {
            matches!(self.program.code[usize::from(register)].opcode, Opcode::ColumnSum(_))
        };
        if self.opcodes().flat_map(Opcode::arguments).any(is_column_sum) {
            return false;
        }
        let task = self.to_node().and_then(|node| ir::single_task(graph, &node));
        task.is_some_and(|task| matches!(&task.op, Op::Rows(rows) if runs_well(rows)))
    }
}

fn runs_well(rows: &Rows) -> bool {
    let along = &rows.map.shape[rows.kept()..];
    let has_packed_rows =
        |strides: &Dims| strides[0] != 0 && Walk::new(0, along, &strides[rows.kept()..]).is_packed();
    let is_contiguous = rows.map.operands.iter().any(|operand| has_packed_rows(&operand.strides));
    let fills_the_device = rows.count() >= MANY_ROWS || rows.row_len() <= Program::SHORT_ROW;
    rows.is_reduction() || is_contiguous && fills_the_device || rows.count() * rows.row_len() <= FEW_ELEMENTS
}

/// A kernel that is put together from others.
pub struct Assembly {
    code: ProgramBuilder,
    literals: Vec<(Kind, Literal, Register)>,
    kernel: Kernel,
    results: Vec<Register>,
}

impl Assembly {
    pub fn new(count: usize, rows: Option<Walk>) -> Self {
        let (program, ramps, inputs, outputs, sources) = Default::default();
        let kernel = Kernel { count, rows, program, ramps, inputs, outputs, sources };
        Self { code: ProgramBuilder::default(), literals: Vec::new(), kernel, results: Vec::new() }
    }

    /// Adds the code of `part` at the positions that `positions` gives, or at its own, and gives its results.
    /// `load` gets each input with its walk over the whole.
    pub fn add(
        &mut self,
        part: &Kernel,
        positions: Option<&Walk>,
        load: &mut dyn FnMut(&mut Self, Kind, Value, Walk) -> Option<Register>,
    ) -> Option<Vec<Register>> {
        let moved =
            |walk: &Walk| positions.map_or_else(|| Some(walk.clone()), |positions| walk.at(positions));
        let folds_columns = part.rows.is_some() && part.rows != self.kernel.rows;
        let mut registers: Vec<Register> = Vec::with_capacity(part.program.code.len());
        for &Instruction { kind, opcode } in &part.program.code {
            registers.push(match opcode.map_arguments(|argument| registers[usize::from(argument)]) {
                Opcode::Load(input) => load(self, kind, part.inputs[input].0, moved(&part.inputs[input].1)?)?,
                Opcode::Ramp(ramp) => self.ramp(moved(&part.ramps[ramp])?),
                Opcode::Scalar(scalar) => self.literal(kind, &part.program.literals[scalar]),
                Opcode::Fold(Combine::Sum, terms) if folds_columns && kind.dtype().is_float() => {
                    self.push(kind, Opcode::ColumnSum(terms))
                }
                Opcode::Fold(..) | Opcode::ColumnSum(_) if folds_columns => return None,
                other => self.push(kind, other),
            });
        }
        self.code.may_fail(part.program.data_error);
        for source in &part.sources {
            if !self.kernel.sources.contains(source) {
                self.kernel.sources.push(*source);
            }
        }
        Some(part.program.results.iter().map(|&result| registers[usize::from(result)]).collect())
    }

    pub fn push(&mut self, kind: Kind, opcode: Opcode) -> Register {
        self.code.push(kind, opcode)
    }

    /// Reads an input from memory.
    pub fn load(&mut self, kind: Kind, value: Value, walk: Walk) -> Register {
        let input = position_or_push(&mut self.kernel.inputs, (value, walk));
        self.push(kind, Opcode::Load(input))
    }

    fn ramp(&mut self, mut walk: Walk) -> Register {
        let start = std::mem::take(&mut walk.offset);
        let ramp = position_or_push(&mut self.kernel.ramps, walk);
        let ramp = self.push(Kind::I64, Opcode::Ramp(ramp));
        if start == 0 {
            return ramp;
        }
        let start = self.literal(Kind::I64, &Literal::Bits(start as u64));
        self.code.binary(Binary::Add, ramp, start)
    }

    /// Equal numbers are merged, so that work which two parts repeat is done once.
    fn literal(&mut self, kind: Kind, literal: &Literal) -> Register {
        if let Some(&(.., register)) =
            self.literals.iter().find(|known| (known.0, &known.1) == (kind, literal))
        {
            return register;
        }
        let register = self.code.literal(kind, literal.clone());
        self.literals.push((kind, literal.clone(), register));
        register
    }

    pub fn write(&mut self, output: Written, result: Register) {
        self.kernel.outputs.push(output);
        self.results.push(result);
    }

    pub fn finish(self) -> Option<Kernel> {
        Some(Kernel { program: self.code.finish(self.results).ok()?, ..self.kernel })
    }
}

fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
