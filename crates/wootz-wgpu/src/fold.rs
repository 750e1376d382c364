//! How elements combine in reductions, scans and row programs.

use wootz_backend::{Combine, DType};

use crate::recipe::{Kernel, is_signed, value_type, widen};

/// The WGSL that a fold's [functions](Fold::functions) call.
pub(crate) const ACCUMULATORS: &str = include_str!("wgsl/fold.wgsl");

/// A way to combine elements of one type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fold {
    dtype: DType,
    combine: Combine,
    /// Whether each result starts from the launch's scalar.
    init: bool,
    /// Whether a kernel reads, and whether it writes, partial results in place of elements.
    partials: [bool; 2],
}

impl Fold {
    pub fn new(dtype: DType, combine: Combine, init: bool) -> Self {
        Self { dtype, combine, init, partials: [false; 2] }
    }

    /// The same fold, of partial results.
    pub fn of_partials(self) -> Self {
        Self { partials: [true, self.partials[1]], ..self }
    }

    /// The same fold, into partial results.
    pub fn into_partials(self) -> Self {
        Self { partials: [self.partials[0], true], ..self }
    }

    /// The same fold without its initial value.
    pub fn unseeded(self) -> Self {
        Self { init: false, ..self }
    }

    /// The types that a kernel reads and writes.
    pub fn types(self) -> [DType; 2] {
        self.partials.map(|partial| if partial { self.accumulator() } else { self.dtype })
    }

    /// The type that elements are combined in, and that partial results are stored in.
    pub fn accumulator(self) -> DType {
        match (self.dtype, self.combine) {
            (DType::I8 | DType::I16, _) => DType::I32,
            (DType::U8 | DType::U16, _) => DType::U32,
            (dtype, _) if dtype.is_integer() => dtype,
            (_, Combine::Sum) => DType::F32,
            (_, Combine::Product) => DType::U64,
            _ => DType::I32,
        }
    }

    /// Whether the result's bits depend on how the elements are grouped.
    pub fn rounds(self) -> bool {
        self.dtype.is_float() && matches!(self.combine, Combine::Sum | Combine::Product)
    }

    /// Writes four functions whose names start with `prefix`: `from_element`, `combine`, `to_element` and `identity`.
    pub fn functions(self, prefix: &str) -> String {
        let (element, accumulator) = (value_type(self.dtype), value_type(self.accumulator()));
        let (float, words) = (self.dtype.is_float(), self.dtype.size() == 8);
        let greatest = self.combine == Combine::Max;
        let (from, to) = match self.combine {
            Combine::Product if float => ("to_scaled(x)".into(), "from_scaled(x)"),
            Combine::Max | Combine::Min if float => (format!("to_ordered(x, {greatest})"), "from_ordered(x)"),
            _ => ("x".into(), "x"),
        };
        let combined = match self.combine {
            Combine::Sum if words => "add_words(a, b)".into(),
            Combine::Sum => "a + b".into(),
            Combine::Product if float => "multiply_scaled(a, b)".into(),
            Combine::Product if words => "multiply_words(a, b)".into(),
            Combine::Product => "a * b".into(),
            _ if words => format!("extreme_words(a, b, {}, {greatest})", is_signed(self.dtype)),
            _ => format!("{}(a, b)", if greatest { "max" } else { "min" }),
        };
        let bits = self.identity();
        let identity = self.element(&format!("unfolded({}u)", bits as u32), &format!("{}u", bits >> 32));
        format!(
            "fn {prefix}from_element(x: {element}) -> {accumulator} {{ return {from}; }}
            fn {prefix}to_element(x: {accumulator}) -> {element} {{ return {to}; }}
            fn {prefix}combine(a: {accumulator}, b: {accumulator}) -> {accumulator} {{ return {combined}; }}
            fn {prefix}identity() -> {accumulator} {{ return {prefix}from_element({identity}); }}\n"
        )
    }

    /// Gives a kernel the [functions](Self::functions), with no prefix, and three more. `lift` turns an `Input` into an
    /// `Acc`, `lower` turns that into a `Value` to store, and `seed()` is what each result starts from.
    pub fn declare(self, kernel: Kernel) -> Kernel {
        let (kernel, seed) = if self.init {
            let element = self.element("p.seed_low", "p.seed_high");
            (kernel.scalar("seed", 0, self.dtype), format!("from_element({element})"))
        } else {
            (kernel, "identity()".into())
        };
        let lift = if self.partials[0] { "x" } else { "from_element(x)" };
        let lower = if self.partials[1] { "x" } else { "to_element(x)" };
        let [input, output] = self.types();
        kernel
            .with(ACCUMULATORS)
            .with(self.functions(""))
            .with(format!(
                "fn lift(x: Input) -> Acc {{ return {lift}; }}
                fn lower(x: Acc) -> Value {{ return {lower}; }}
                fn seed() -> Acc {{ return {seed}; }}"
            ))
            .alias("Input", value_type(input))
            .alias("Acc", value_type(self.accumulator()))
            .alias("Value", value_type(output))
    }

    /// A widened element, from its words.
    fn element(self, low: &str, high: &str) -> String {
        match self.dtype.size() {
            8 => format!("vec2({low}, {high})"),
            _ => format!("bitcast<{}>({low})", value_type(self.dtype)),
        }
    }

    /// The bits of the widened element that changes nothing.
    fn identity(self) -> u64 {
        let sign = if is_signed(self.dtype) { 1 << (8 * self.dtype.size() - 1) } else { 0 };
        let (float, integer) = match self.combine {
            Combine::Product => (1.0, 1),
            Combine::Max => (f32::NEG_INFINITY, sign),
            Combine::Min => (f32::INFINITY, !sign),
            _ => (0.0, 0),
        };
        if self.dtype.is_float() { float.to_bits().into() } else { widen(self.dtype, integer) }
    }
}
