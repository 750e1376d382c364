//! A test case as plain data, which a failure prints in full.

use std::fmt;

use wootz::{Combine, Complex, DType};

use super::data::Values;
use super::layout::Layout;
use crate::reference;
use crate::reference::map::Formula;

pub const COMBINES: [Combine; 4] = [Combine::Sum, Combine::Max, Combine::Product, Combine::Min];

/// An operation with its options.
#[derive(Clone, Debug)]
pub enum Call {
    Copy,
    Reduce { combine: Combine, axes: Vec<usize>, init: Option<f64> },
    Accumulate { combine: Combine, axis: usize, init: Option<f64>, exclusive: bool, reverse: bool },
    Sort { axis: usize, reverse: bool },
    Sortperm { axis: usize, reverse: bool, along_axis: bool, out: DType },
    Bounds { out: DType },
    Product(Product),
    Softmax { axis: usize, log: bool, grad: bool },
    Conv(Conv),
    Pool(Pool),
    SegmentSoftmax { causal: bool, grad: bool },
    Gather { axis: Option<usize> },
    ScatterAdd { axis: Option<usize>, shape: Vec<usize>, from_zero: bool },
    Map { formulas: Vec<Formula>, out: DType },
}

/// `matmul`, or with `vector` `matvecmul`. `ta` and `tb` are `n`, `t` or `c`.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub vector: bool,
    pub ta: char,
    pub tb: char,
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
    pub out: DType,
    pub tf32: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 4],
    pub dilation: [usize; 2],
}

impl Window {
    pub const fn square(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], padding: [padding; 4], dilation: [1; 2] }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub pass: Pass,
    /// Its `kernel` is unused: the filter has the size.
    pub window: Window,
    pub groups: usize,
    pub flip: bool,
}

/// A gradient carries the shape of its result.
#[derive(Clone, Copy, Debug)]
pub enum Pass {
    Forward,
    DataGrad([usize; 4]),
    FilterGrad([usize; 4]),
}

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub kind: Pooling,
    pub grad: bool,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    Mean,
    MeanInside,
}

#[derive(Clone)]
pub struct Operand {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Values,
    pub layout: Layout,
}

pub fn operand(dtype: DType, shape: &[usize], values: Values) -> Operand {
    Operand { dtype, shape: shape.to_vec(), values, layout: Layout::default() }
}

#[derive(Clone)]
pub struct Case {
    pub call: Call,
    pub inputs: Vec<Operand>,
    pub output: Operand,
    /// Whether operands of one type lie in one buffer, each at its layout's offset, where they may overlap.
    pub one_buffer: bool,
    /// A result known beforehand, which the reference must give too.
    pub known: Option<Vec<f64>>,
}

impl Case {
    /// Packed, aligned operands and a poisoned output. A call that is not valid gets one like its first input.
    pub fn new(call: Call, inputs: impl Into<Vec<Operand>>) -> Self {
        let inputs = inputs.into();
        let (dtype, shape) = reference::output(&call, &inputs, None)
            .unwrap_or_else(|| (inputs[0].dtype, inputs[0].shape.clone()));
        let output = operand(dtype, &shape, Values::Poison);
        Self { call, inputs, output, one_buffer: false, known: None }
    }

    /// The output, then the inputs.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        [&self.output].into_iter().chain(&self.inputs)
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        [&mut self.output].into_iter().chain(&mut self.inputs)
    }

    pub fn gives(self, known: impl Into<Vec<f64>>) -> Self {
        Self { known: Some(known.into()), ..self }
    }

    /// Starts the output, then each input, this many elements past an aligned address.
    pub fn offsets(mut self, offsets: &[usize]) -> Self {
        self.operands_mut().zip(offsets).for_each(|(operand, &offset)| operand.layout.offset = offset);
        self
    }

    /// Lays out the output (0) or an input (from 1).
    pub fn layout(mut self, index: usize, layout: impl Fn(usize) -> Layout) -> Self {
        let operand = self.operands_mut().nth(index).expect("the case has this operand");
        operand.layout = layout(operand.shape.len());
        self
    }

    /// Puts the operands end to end in one buffer.
    pub fn adjacent(mut self) -> Self {
        let mut end = self.output.layout.offset;
        for operand in self.operands_mut() {
            operand.layout.offset = end;
            end += operand.layout.storage(&operand.shape);
        }
        Self { one_buffer: true, ..self }
    }

    /// Makes the output the very same view as an input.
    pub fn in_place(self, input: usize) -> Self {
        let mut case = self.adjacent();
        case.output.layout = case.inputs[input].layout.clone();
        case
    }

    /// The case on misaligned operands, on strided inputs, on a strided output, and on all in one buffer.
    pub fn in_awkward_layouts(self) -> [Self; 5] {
        let inputs = |layout: fn(usize) -> Layout| {
            (1..=self.inputs.len()).fold(self.clone(), |case, i| case.layout(i, layout))
        };
        [
            self.clone().offsets(&[0, 1, 3]),
            self.clone().offsets(&[1, 0, 2]),
            inputs(Layout::transposed).layout(0, Layout::stepped),
            inputs(Layout::padded).layout(0, Layout::transposed),
            self.clone().adjacent(),
        ]
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.call, if self.one_buffer { ", in one buffer" } else { "" })?;
        for (index, Operand { dtype, shape, values, layout }) in self.operands().enumerate() {
            let role = if index == 0 { "out" } else { "in " };
            let values: String = format!("{values:?}").chars().take(120).collect();
            write!(f, "\n    {role} {dtype} {shape:?} {values}")?;
            if *layout != Layout::default() {
                write!(f, ", offset {}, strides {:?}", layout.offset, layout.strides(shape))?;
            }
        }
        Ok(())
    }
}
