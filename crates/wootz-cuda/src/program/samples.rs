//! For tests: the programs that models are made of, over arrays of any shape and strides.

use wootz_backend::task::Rows;
use wootz_backend::task::map::Binary::{self, Add, Div, Mul, Sub};
use wootz_backend::task::map::{Compare, Instruction, Kind, Map, Opcode, Strided, Strides, Unary, Value};
use wootz_backend::{Combine, DType};

/// What a layer does with a product, after adding a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layer {
    Linear,
    /// Its bias is `F32`, and is rounded to the type of the rest.
    MixedLinear,
    Residual,
    Gelu,
    /// With what goes into the GELU as the first output.
    GeluAndInput,
    ResidualRelu,
    /// It adds the position in the row, and its output is `F64`.
    Positions,
}

impl Layer {
    pub const ALL: [Self; 7] = [
        Self::Linear,
        Self::MixedLinear,
        Self::Residual,
        Self::Gelu,
        Self::GeluAndInput,
        Self::ResidualRelu,
        Self::Positions,
    ];
}

/// A program that is being written.
#[derive(Clone)]
pub(crate) struct Draft {
    rows: Rows,
    /// The type and the strides of arrays that have every element.
    dtype: DType,
    strides: Strides,
}

impl Draft {
    /// For packed arrays whose last `along` axes make a row.
    pub fn new(dtype: DType, shape: &[usize], along: usize) -> Self {
        let (operands, ramps, code, results) = Default::default();
        let map = Map { shape: shape.iter().copied().collect(), operands, ramps, scalars: 0, code, results };
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        Self { rows: Rows { map, along }, dtype, strides }
    }

    pub fn strided(self, strides: &[usize]) -> Self {
        Self { strides: strides.iter().copied().collect(), ..self }
    }

    /// The strides of a packed array that has only these axes.
    fn packed(&self, axes: std::ops::Range<usize>) -> Strides {
        let shape = &self.rows.map.shape;
        let stride = |axis| if axes.contains(&axis) { shape[axis + 1..axes.end].iter().product() } else { 0 };
        (0..shape.len()).map(stride).collect()
    }

    fn per_row(&self) -> Strides {
        self.packed(0..self.rows.kept())
    }

    fn per_column(&self) -> Strides {
        self.packed(self.rows.kept()..self.strides.len())
    }

    pub fn push(&mut self, kind: Kind, opcode: Opcode) -> Value {
        self.rows.map.code.push(Instruction { kind, opcode });
        self.rows.map.code.len() as Value - 1
    }

    fn like(&mut self, model: Value, opcode: Opcode) -> Value {
        self.push(self.rows.map.code[usize::from(model)].kind, opcode)
    }

    pub fn load(&mut self, dtype: DType, strides: &[usize]) -> Value {
        let input = self.rows.map.inputs().len();
        self.rows.map.operands.push(Strided { dtype, strides: strides.iter().copied().collect() });
        self.push(Kind::of(dtype), Opcode::Load(input))
    }

    pub fn input(&mut self) -> Value {
        self.load(self.dtype, &self.strides.clone())
    }

    pub fn store(&mut self, dtype: DType, strides: &[usize], value: Value) {
        let (map, strides) = (&mut self.rows.map, strides.iter().copied().collect());
        map.operands.insert(map.results.len(), Strided { dtype, strides });
        map.results.push(value);
    }

    pub fn output(&mut self, value: Value) {
        self.store(self.dtype, &self.strides.clone(), value);
    }

    fn row_output(&mut self, value: Value) {
        self.store(self.rows.map.code[usize::from(value)].kind.dtype(), &self.per_row(), value);
    }

    /// The position in the row.
    pub fn position(&mut self) -> Value {
        let strides = self.per_column();
        self.rows.map.ramps.push(strides);
        self.push(Kind::I64, Opcode::Ramp(self.rows.map.ramps.len() - 1))
    }

    /// With a further output for each row, from a ramp that takes 64 bits to index.
    pub fn wide(mut self) -> Self {
        let strides = self.packed(0..self.strides.len()).iter().map(|stride| stride << 32).collect();
        self.rows.map.ramps.push(strides);
        let ramp = self.push(Kind::I64, Opcode::Ramp(self.rows.map.ramps.len() - 1));
        let last = self.fold(Combine::Max, ramp);
        self.row_output(last);
        self
    }

    pub fn number(&mut self, number: f64) -> Value {
        let kind = Kind::of(self.dtype);
        let bits = if kind == Kind::F64 { number.to_bits() } else { (number as f32).to_bits().into() };
        self.push(kind, Opcode::Constant(bits))
    }

    pub fn unary(&mut self, unary: Unary, a: Value) -> Value {
        self.like(a, Opcode::Unary(unary, a))
    }

    pub fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Value {
        self.like(a, Opcode::Binary(binary, a, b))
    }

    fn scaled(&mut self, a: Value, by: f64) -> Value {
        let factor = self.number(by);
        self.binary(Mul, a, factor)
    }

    pub fn fold(&mut self, combine: Combine, a: Value) -> Value {
        self.like(a, Opcode::Fold(combine, a))
    }

    fn mean(&mut self, a: Value) -> Value {
        let sum = self.fold(Combine::Sum, a);
        self.scaled(sum, 1.0 / self.rows.row_len() as f64)
    }

    fn if_equal(&mut self, [a, b]: [Value; 2], then: Value, otherwise: Value) -> Value {
        let is_equal = self.push(Kind::U32, Opcode::Compare(Compare::Equal, a, b));
        self.like(then, Opcode::Select(is_equal, then, otherwise))
    }

    /// A data error unless `a` is less than `b`.
    pub fn require_less(&mut self, a: Value, b: Value) -> Value {
        let holds = self.push(Kind::U32, Opcode::Compare(Compare::Less, a, b));
        self.like(a, Opcode::Require { value: a, holds })
    }

    /// A product's epilogue, with a bias of these strides.
    pub fn epilogue(mut self, layer: Layer, bias: &[usize]) -> Map {
        let sum = self.push(Kind::of(self.dtype), Opcode::Accumulator);
        let bias = if layer == Layer::MixedLinear && self.dtype.size() == 2 {
            let wide = self.load(DType::F32, bias);
            self.push(Kind::F32, Opcode::RoundTo(self.dtype, wide))
        } else {
            self.load(self.dtype, bias)
        };
        let mut value = self.binary(Add, sum, bias);
        if matches!(layer, Layer::Residual | Layer::ResidualRelu) {
            let residual = self.input();
            value = self.binary(Add, residual, value);
        }
        if layer == Layer::GeluAndInput {
            self.output(value);
        }
        value = match layer {
            Layer::Linear | Layer::MixedLinear | Layer::Residual => value,
            Layer::Gelu | Layer::GeluAndInput => self.unary(Unary::Gelu, value),
            Layer::ResidualRelu => {
                let zero = self.number(0.0);
                self.binary(Binary::Max, value, zero)
            }
            Layer::Positions => {
                self.dtype = DType::F64;
                let [a, b] = [value, self.position()].map(|term| self.push(Kind::F64, Opcode::Convert(term)));
                self.binary(Add, a, b)
            }
        };
        self.output(value);
        self.rows.map
    }

    pub fn finish(self) -> Rows {
        self.rows
    }

    /// The sum of two inputs, normalised, and its standard deviation.
    fn normalised(&mut self) -> [Value; 2] {
        let [x, residual] = [self.input(), self.input()];
        let sum = self.binary(Add, x, residual);
        let mean = self.mean(sum);
        let centred = self.binary(Sub, sum, mean);
        let square = self.binary(Mul, centred, centred);
        let [variance, epsilon] = [self.mean(square), self.number(0.5)];
        let variance = self.binary(Add, variance, epsilon);
        let deviation = self.unary(Unary::Sqrt, variance);
        [self.binary(Div, centred, deviation), deviation]
    }

    pub fn layer_norm(mut self) -> Rows {
        let [normal, _] = self.normalised();
        let [weight, bias] = [(); 2].map(|()| self.load(self.dtype, &self.per_column()));
        let scaled = self.binary(Mul, normal, weight);
        let result = self.binary(Add, scaled, bias);
        self.output(result);
        self.rows
    }

    /// The gradients of the input, the weight and the bias.
    pub fn layer_norm_grad(mut self) -> Rows {
        let [normal, deviation] = self.normalised();
        let [dy, weight] = [self.input(), self.load(self.dtype, &self.per_column())];
        let weighted = self.binary(Mul, dy, weight);
        let product = self.binary(Mul, weighted, normal);
        let [offset, slope] = [self.mean(weighted), self.mean(product)];
        let [centred, along] = [self.binary(Sub, weighted, offset), self.binary(Mul, normal, slope)];
        let rest = self.binary(Sub, centred, along);
        let dx = self.binary(Div, rest, deviation);
        self.output(dx);
        for term in [self.binary(Mul, dy, normal), dy] {
            let sum = self.like(term, Opcode::ColumnSum(term));
            self.store(self.dtype, &self.per_column(), sum);
        }
        self.rows
    }

    /// Each row's loss, and the gradient.
    pub fn cross_entropy(mut self) -> Rows {
        let [x, label, position] = [self.input(), self.load(DType::I64, &self.per_row()), self.position()];
        let [zero, one, peak] = [self.number(0.0), self.number(1.0), self.fold(Combine::Max, x)];
        let shifted = self.binary(Sub, x, peak);
        let [term, picked] =
            [self.unary(Unary::Exp, shifted), self.if_equal([position, label], shifted, zero)];
        let [sum, picked] = [term, picked].map(|value| self.fold(Combine::Sum, value));
        let [log, inverse] = [self.unary(Unary::Log, sum), self.binary(Div, one, sum)];
        let loss = self.binary(Sub, log, picked);
        self.row_output(loss);
        let [chance, target] = [self.binary(Mul, term, inverse), self.if_equal([position, label], one, zero)];
        let gradient = self.binary(Sub, chance, target);
        self.output(gradient);
        self.rows
    }

    pub fn argmax(mut self) -> Rows {
        let [x, position, none] =
            [self.input(), self.position(), self.push(Kind::I64, Opcode::Constant(1 << 40))];
        let peak = self.fold(Combine::Max, x);
        let candidate = self.if_equal([x, peak], position, none);
        let first = self.fold(Combine::Min, candidate);
        self.row_output(first);
        self.rows
    }

    /// One pass: the least element, and a running mean of the squares. With `squares` they are written too.
    pub fn statistics(mut self, squares: bool) -> Rows {
        let [x, before] = [self.input(), self.load(self.dtype, &self.per_row())];
        let square = self.binary(Mul, x, x);
        let [least, mean] = [self.fold(Combine::Min, x), self.mean(square)];
        let after = self.binary(Add, before, mean);
        [least, after].into_iter().for_each(|value| self.row_output(value));
        if squares {
            self.output(square);
        }
        self.rows
    }

    /// An optimiser's step, whose rate is in an array.
    pub fn adam(mut self) -> Map {
        let [parameter, gradient, first, second] = [(); 4].map(|()| self.input());
        let [rate, epsilon] = [self.load(self.dtype, &self.packed(0..0)), self.number(0.25)];
        let [second, square] = [self.unary(Unary::Abs, second), self.binary(Mul, gradient, gradient)];
        let [first, second] = [[first, gradient], [second, square]].map(|[old, new]| {
            let [old, new] = [self.scaled(old, 0.9), self.scaled(new, 0.1)];
            self.binary(Add, old, new)
        });
        let root = self.unary(Unary::Sqrt, second);
        let [step, size] = [self.binary(Mul, first, rate), self.binary(Add, root, epsilon)];
        let step = self.binary(Div, step, size);
        let parameter = self.binary(Sub, parameter, step);
        [parameter, first, second].into_iter().for_each(|value| self.output(value));
        self.rows.map
    }
}
