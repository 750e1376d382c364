//! Small programs, and what they should give.

use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Map, Opcode, Strided, Unary, Value};
use wootz_backend::{Combine, DType};

use super::arena::{Arena, Span, noise};

/// A program that is being written, with its arrays. It has its outputs from the start.
pub struct Sketch {
    pub map: Map,
    pub arena: Arena,
    pub spans: Vec<Span>,
    /// How many elements after an aligned address each new array starts.
    pub skew: usize,
}

impl Sketch {
    pub fn new(shape: &[usize], skew: usize, outputs: &[(DType, &[usize])]) -> Self {
        let (operands, ramps, code, results) = Default::default();
        let map = Map { shape: shape.iter().copied().collect(), operands, ramps, scalars: 0, code, results };
        let mut sketch = Self { map, arena: Arena::default(), spans: Vec::new(), skew };
        outputs.iter().for_each(|(dtype, strides)| sketch.array(*dtype, strides));
        sketch.map.results = vec![0; outputs.len()];
        sketch
    }

    fn array(&mut self, dtype: DType, strides: &[usize]) {
        let len = 1 + strides
            .iter()
            .zip(&self.map.shape)
            .map(|(stride, extent)| stride * (extent - 1))
            .sum::<usize>();
        let seed = self.spans.len() << 32;
        self.spans.push(self.arena.push(dtype, self.skew, len, |at| noise(seed + at)));
        self.map.operands.push(Strided { dtype, strides: strides.iter().copied().collect() });
    }

    pub fn push(&mut self, kind: Kind, opcode: Opcode) -> Value {
        self.map.code.push(Instruction { kind, opcode });
        self.map.code.len() as Value - 1
    }

    /// Loads a new input.
    pub fn load(&mut self, dtype: DType, strides: &[usize]) -> Value {
        self.array(dtype, strides);
        self.push(Kind::of(dtype), Opcode::Load(self.map.inputs().len() - 1))
    }

    /// Loads an output, as an input that is the very same view.
    pub fn load_output(&mut self, output: usize) -> Value {
        self.spans.push(self.spans[output]);
        self.map.operands.push(self.map.operands[output].clone());
        self.push(Kind::of(self.spans[output].dtype), Opcode::Load(self.map.inputs().len() - 1))
    }

    pub fn ramp(&mut self, strides: &[usize]) -> Value {
        self.map.ramps.push(strides.iter().copied().collect());
        self.push(Kind::I64, Opcode::Ramp(self.map.ramps.len() - 1))
    }

    pub fn constant(&mut self, value: f32) -> Value {
        self.push(Kind::F32, Opcode::Constant(value.to_bits().into()))
    }

    pub fn binary(&mut self, function: Binary, a: Value, b: Value) -> Value {
        self.push(self.map.code[usize::from(a)].kind, Opcode::Binary(function, a, b))
    }

    pub fn fold(&mut self, combine: Combine, a: Value) -> Value {
        self.push(self.map.code[usize::from(a)].kind, Opcode::Fold(combine, a))
    }

    /// Checks that `after` holds the results in rows of `row_len`, and is otherwise as the arena was.
    pub fn check(&self, after: &Arena, row_len: usize, accumulator: impl Fn(usize) -> f64) {
        let (values, mut rest) = (self.evaluate(row_len, accumulator), after.clone());
        for (output, &result) in self.map.results.iter().enumerate() {
            let (span, offsets) = (self.spans[output], self.offsets(&self.map.operands[output].strides));
            let tolerance = [0.0, 8e-3, 2e-5, 0.0][span.dtype.size().ilog2() as usize];
            for (&at, &expected) in offsets.iter().zip(&values[usize::from(result)]) {
                let found = after.get(span, at);
                let is_close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
                assert!(
                    is_close,
                    "{:?}: output {output} has {found} at {at}, not {expected}",
                    self.map.shape
                );
                rest.set(span, at, self.arena.get(span, at));
            }
        }
        assert!(rest.0 == self.arena.0, "{:?}: something else was written", self.map.shape);
    }

    /// The offset of each position.
    fn offsets(&self, strides: &[usize]) -> Vec<usize> {
        strides.iter().zip(&self.map.shape).fold(vec![0], |outer, (stride, &extent)| {
            outer.into_iter().flat_map(|start| (0..extent).map(move |index| start + index * stride)).collect()
        })
    }

    /// Each value at each position.
    fn evaluate(&self, row_len: usize, accumulator: impl Fn(usize) -> f64) -> Vec<Vec<f64>> {
        let (count, mut values) = (self.map.shape.iter().product(), Vec::<Vec<f64>>::new());
        for instruction in &self.map.code {
            let of = |value: Value| &values[usize::from(value)];
            let each = |function: &dyn Fn(usize) -> f64| (0..count).map(function).collect::<Vec<_>>();
            let value = match instruction.opcode {
                Opcode::Load(input) => {
                    let (span, strides) =
                        (self.spans[self.map.results.len() + input], &self.map.inputs()[input].strides);
                    self.offsets(strides).into_iter().map(|at| self.arena.get(span, at)).collect()
                }
                Opcode::Ramp(ramp) => {
                    self.offsets(&self.map.ramps[ramp]).into_iter().map(|at| at as f64).collect()
                }
                Opcode::Accumulator => each(&accumulator),
                Opcode::Constant(bits) if instruction.kind == Kind::F32 => {
                    each(&|_| f32::from_bits(bits as u32).into())
                }
                Opcode::Constant(bits) => each(&|_| bits as f64),
                Opcode::Require { value, .. } => of(value).clone(),
                Opcode::Unary(Unary::Exp, a) => each(&|at| of(a)[at].exp()),
                Opcode::Binary(Binary::Add, a, b) => each(&|at| of(a)[at] + of(b)[at]),
                Opcode::Binary(Binary::Sub, a, b) => each(&|at| of(a)[at] - of(b)[at]),
                Opcode::Binary(Binary::Mul, a, b) => each(&|at| of(a)[at] * of(b)[at]),
                Opcode::Binary(Binary::Div, a, b) => each(&|at| of(a)[at] / of(b)[at]),
                Opcode::Compare(Compare::Less, a, b) => each(&|at| f64::from(of(a)[at] < of(b)[at])),
                Opcode::Select(test, a, b) => each(&|at| of(if of(test)[at] == 1.0 { a } else { b })[at]),
                Opcode::Fold(combine, a) => {
                    let join = match combine {
                        Combine::Max => f64::max,
                        Combine::Min => f64::min,
                        _ => |a, b| a + b,
                    };
                    let total = |row: &[f64]| row.iter().copied().reduce(join).unwrap();
                    of(a).chunks(row_len).flat_map(|row| std::iter::repeat_n(total(row), row_len)).collect()
                }
                other => unreachable!("no test uses {other:?}"),
            };
            values.push(value);
        }
        values
    }
}
