//! The generator of WGSL from a [`Map`]'s instructions, which serves maps, row programs and products' epilogues.
//!
//! Each of those decides which positions a thread takes. A position is a chunk of neighbouring elements along the
//! innermost axis. An operand is moved as a chunk if it is packed and aligned along that axis, and otherwise by elements.
//! The text depends on the code, the types and the kind of each stride, and never on extents or scalars.

mod expression;

use std::fmt::Write;
use std::ops::Range;

use wootz_backend::DType;
use wootz_backend::task::MAX_OPERANDS;
use wootz_backend::task::map::{Instruction, Kind, Map, Opcode, Strided, Strides, Value};

use self::expression::{expression, from_stored, is_long, type_of};
use crate::recipe::{Access, Builder, Card, Kernel, Ptr, value_type, work_of};

/// The bindings that Metal allows, once wgpu has taken its two. Other adapters keep to it, and so fuse alike.
const METAL_BINDINGS: usize = 29;
/// The bindings that a program may need beside its operands: its status, its scratch and its parameters.
const SPARE_BINDINGS: usize = 3;

/// The most operands of a program.
pub(crate) fn max_operands(card: &Card) -> usize {
    (card.bindings.min(METAL_BINDINGS) - SPARE_BINDINGS).max(MAX_OPERANDS)
}

/// A program, with the way that its operands are moved. Operand number 2 is the view `x2`.
pub(crate) struct Program<'a> {
    map: &'a Map,
    width: usize,
    views: Vec<(Ptr, Access)>,
    status: Ptr,
}

/// What is done with each element of a thread's `positions`, an array of `ITEMS`.
#[derive(Default)]
pub(crate) struct Pass {
    /// The values that it works out, in order. Any others that they need are `recalled`, or already in scope.
    pub computed: Vec<Value>,
    /// The values that it takes from, and those that it puts in, their [registers](Program::registers).
    pub recalled: Vec<Value>,
    pub kept: Vec<Value>,
    /// Further statements. They may ask whether the element `counts`.
    pub statements: String,
    /// The outputs that it stores.
    pub outputs: Vec<usize>,
}

impl<'a> Program<'a> {
    /// For the task's first operands, in chunks of `width`.
    pub fn new(map: &'a Map, width: usize, b: &Builder) -> Result<Self, String> {
        if map.code.iter().any(|instruction| instruction.kind == Kind::F64) {
            return Err("wgpu devices do not compute in f64".into());
        }
        if has_long(map) && !b.card().long_integers {
            return Err("this adapter has no 64-bit integers, which an expression also needs for indices and random numbers".into());
        }
        let reach = |ramp: &Strides| {
            let steps = ramp.iter().zip(&map.shape).map(|(stride, extent)| stride.saturating_mul(extent - 1));
            steps.fold(0, usize::saturating_add)
        };
        if map.ramps.iter().any(|ramp| u32::try_from(reach(ramp)).is_err()) {
            return Err("wgpu devices take indices below 2^32 in an expression".into());
        }

        let has_tail = !map.shape[map.shape.len() - 1].is_multiple_of(width);
        // The tail of an output takes a second binding.
        let is_short = has_tail && map.operands.len() + map.results.len() > max_operands(b.card());
        let view = |(index, operand): (usize, &Strided)| {
            let (ptr, (&innermost, outer)) =
                (b.operand(index), operand.strides.split_last().expect("a map has an axis"));
            let chunked =
                innermost == 1 && !is_short && Access::best(width, operand.dtype, ptr, outer).is_chunked();
            let access = match (chunked, has_tail) {
                (true, true) => Access::Chunks(width),
                (true, false) => Access::OnlyChunks(width),
                _ => Access::Elements(1),
            };
            (ptr, access)
        };
        Ok(Self {
            map,
            width,
            views: map.operands.iter().enumerate().map(view).collect(),
            status: b.status(),
        })
    }

    /// The most elements that 16 bytes hold of each of `dtypes`. More than 8 would take too many registers once widened.
    pub fn widest_chunk(dtypes: impl Iterator<Item = DType>) -> usize {
        16 / dtypes.fold(2, |size, dtype| size.max(dtype.size()))
    }

    /// Gives a kernel the program's views, parameters and functions, and `W`.
    pub fn declare(&self, kernel: Kernel) -> Kernel {
        let map = self.map;
        let innermost = map.shape.len() - 1;
        let mut kernel = kernel
            .with(include_str!("program.wgsl"))
            .with(include_str!("floats.wgsl"))
            .flag("LONG", has_long(map))
            .flag("TAIL", !map.shape[innermost].is_multiple_of(self.width))
            .number("W", self.width)
            .number("WALKS", self.walks().count())
            .param("columns", map.shape[innermost]);
        for (value, instruction) in map.code.iter().enumerate() {
            if let Opcode::Scalar(index) = instruction.opcode {
                kernel = kernel.scalar(&format!("scalar{value}"), index, instruction.kind.dtype());
            }
        }
        for (axis, &extent) in map.shape[..innermost].iter().enumerate().skip(1) {
            kernel = kernel.param(format!("extent{axis}"), extent);
        }
        for (walk, strides) in self.walks().enumerate() {
            for (axis, &stride) in strides.iter().enumerate().filter(|(_, stride)| **stride > 1) {
                kernel = kernel.param(format!("stride{walk}_{axis}"), stride);
            }
        }
        for (index, (operand, &(ptr, access))) in map.operands.iter().zip(&self.views).enumerate() {
            let is_output = index < map.results.len();
            kernel = kernel.with(format!(
                "#include operand.wgsl X=x{index} WALK={index} STRIDE={} TYPE={} OUTPUT={} CHUNKED={} BY_ELEMENTS={}",
                self.stride(index, innermost),
                value_type(operand.dtype),
                u8::from(is_output),
                u8::from(access.is_chunked()),
                u8::from(!matches!(access, Access::OnlyChunks(_))),
            ));
            let bind = if is_output { Kernel::output } else { Kernel::input };
            kernel = bind(kernel, format!("x{index}"), ptr, operand.dtype, access);
        }
        if map.has_requirement() { kernel.output("status", self.status, DType::U32, 1) } else { kernel }
    }

    /// About how many multiply-adds the whole program is worth.
    pub fn work(&self) -> usize {
        work_of(&[work_of(&self.map.shape), self.map.code.len(), 4])
    }

    /// Writes `fn name(start: Offsets, index: u32) -> Offsets`, which moves on to a row-major position among `axes`.
    pub fn locator(&self, name: &str, axes: Range<usize>) -> String {
        let mut text = format!(
            "fn {name}(start: Offsets, index: u32) -> Offsets {{\nvar at = start;\nvar rest = index;\n"
        );
        for axis in axes.clone().rev() {
            if axis == axes.start {
                writeln!(text, "let i{axis} = rest;").unwrap();
            } else {
                writeln!(text, "let i{axis} = rest % p.extent{axis};\nrest /= p.extent{axis};").unwrap();
            }
            for (walk, _) in self.walks().enumerate().filter(|(_, strides)| strides[axis] > 0) {
                writeln!(text, "at[{walk}] += i{axis} * {};", self.stride(walk, axis)).unwrap();
            }
        }
        text + "return at;\n}\n"
    }

    /// The pass that runs a program with no folds.
    pub fn only_pass(&self) -> String {
        let (computed, outputs) =
            ((0..self.map.code.len() as Value).collect(), (0..self.map.results.len()).collect());
        self.pass(&Pass { computed, outputs, ..Pass::default() })
    }

    /// Writes a pass. All its loads come first, so that they are in flight together, and precede its stores.
    pub fn pass(&self, pass: &Pass) -> String {
        let (innermost, first_input) = (self.map.shape.len() - 1, self.map.results.len());
        let [mut arrays, mut loads, mut results, mut each, mut stores] = [const { String::new() }; 5];
        for value in &pass.recalled {
            writeln!(each, "let v{value} = kept{value}[item][w];").unwrap();
        }
        for &value in &pass.computed {
            each += &match self.instruction(value).opcode {
                Opcode::Load(input) => {
                    let operand = first_input + input;
                    let ty = value_type(self.map.operands[operand].dtype);
                    writeln!(arrays, "var loaded{value}: array<array<{ty}, W>, ITEMS>;").unwrap();
                    writeln!(loads, "loaded{value}[item] = x{operand}_fetch(positions[item]);").unwrap();
                    self.define(value, &format!("loaded{value}[item][w]"))
                }
                Opcode::Ramp(ramp) => {
                    let walk = self.map.operands.len() + ramp;
                    let stride = self.stride(walk, innermost);
                    format!(
                        "let v{value} = i64(element_offset(position, position.line[{walk}], {stride}, w));\n"
                    )
                }
                _ => self.computation(value),
            };
        }
        for value in &pass.kept {
            writeln!(each, "kept{value}[item][w] = v{value};").unwrap();
        }
        for &output in &pass.outputs {
            let ty = value_type(self.map.operands[output].dtype);
            writeln!(results, "var result{output}: array<{ty}, W>;").unwrap();
            writeln!(each, "result{output}[w] = {};", self.stored(self.map.results[output])).unwrap();
            writeln!(stores, "x{output}_put(position, result{output});").unwrap();
        }
        let statements = &pass.statements;
        format!(
            "{arrays}#for item in ITEMS
            {loads}#end
            #for item in ITEMS
            let position = positions[item];
            {results}#for w in W
            let counts = element_counts(position, w);
            {each}{statements}#end
            {stores}#end\n"
        )
    }

    /// Declares the registers in which a value is kept from one pass to another.
    pub fn registers(&self, value: Value) -> String {
        format!("var kept{value}: array<array<{}, W>, ITEMS>;\n", type_of(self.instruction(value).kind))
    }

    /// Works out one value at the `Offsets` named `at`. A requirement is checked if `counts`.
    pub fn single(&self, value: Value, at: &str) -> String {
        match self.instruction(value).opcode {
            Opcode::Load(input) => {
                let operand = self.map.results.len() + input;
                self.define(value, &format!("x{operand}_get({at}[{operand}])"))
            }
            Opcode::Ramp(ramp) => format!("let v{value} = i64({at}[{}]);\n", self.map.operands.len() + ramp),
            _ => self.computation(value),
        }
    }

    /// Stores one element of an output, at the `Offsets` named `at`.
    pub fn store(&self, output: usize, at: &str) -> String {
        format!("x{output}_set({at}[{output}], {});\n", self.stored(self.map.results[output]))
    }

    /// Sets a value from the form in which views and folds hold it.
    pub fn define(&self, value: Value, stored: &str) -> String {
        format!("let v{value} = {};\n", from_stored(self.instruction(value).kind, stored))
    }

    /// A value in the form in which views and folds hold it.
    pub fn stored(&self, value: Value) -> String {
        if is_long(self.instruction(value).kind) {
            format!("split(u64(v{value}))")
        } else {
            format!("v{value}")
        }
    }

    fn computation(&self, value: Value) -> String {
        let Instruction { kind, opcode } = self.instruction(value);
        let check = match opcode {
            Opcode::Require { holds, .. } => {
                format!("if counts && v{holds} == 0u {{ status_set(0u, 1u); }}\n")
            }
            _ => String::new(),
        };
        format!("{check}let v{value}: {} = {};\n", type_of(kind), expression(&self.map.code, value))
    }

    fn instruction(&self, value: Value) -> Instruction {
        self.map.code[usize::from(value)]
    }

    /// The strides of each operand, and then of each ramp.
    fn walks(&self) -> impl Iterator<Item = &Strides> {
        self.map.operands.iter().map(|operand| &operand.strides).chain(&self.map.ramps)
    }

    fn stride(&self, walk: usize, axis: usize) -> String {
        match self.walks().nth(walk).expect("it is an operand or a ramp")[axis] {
            stride @ (0 | 1) => format!("{stride}u"),
            _ => format!("p.stride{walk}_{axis}"),
        }
    }
}

fn has_long(map: &Map) -> bool {
    map.code.iter().any(|instruction| is_long(instruction.kind))
}
