//! Recognising the epilogues that cuBLAS has.
//!
//! Its ReLU is left out, because that turns a NaN into 0.

use wootz_backend::DType;
use wootz_backend::task::Matmul;
use wootz_backend::task::map::{Binary, Map, Opcode, Strided, Unary, Value};

use super::accumulator;
use super::results::{is_packed, moves_as};

/// `output = activation(sums + bias + residual)`, by the positions of the epilogue's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Fusion {
    pub output: usize,
    /// One number for each column. If its type is not the output's, the program rounds it to that.
    pub bias: Option<usize>,
    /// Packed like the output.
    pub residual: Option<usize>,
    pub gelu: bool,
    /// A second output, for what goes into the GELU.
    pub preactivation: Option<usize>,
}

impl Fusion {
    pub fn find(op: &Matmul, map: &Map) -> Option<Self> {
        let dtype = map.operands[0].dtype;
        let is_native = op.input.is_float() && (dtype == op.input || dtype == accumulator(op.input));
        if !is_native || op.outer.is_some() || map.outputs().iter().any(|output| output.dtype != dtype) {
            return None;
        }
        let gelu_of = |output: usize| match map.code[usize::from(map.results[output])].opcode {
            Opcode::Unary(Unary::Gelu, sum) => Some(sum),
            _ => None,
        };
        let output = (0..map.results.len()).find(|&output| gelu_of(output).is_some()).unwrap_or(0);
        let (sum, gelu) = (gelu_of(output).unwrap_or(map.results[output]), gelu_of(output).is_some());
        let preactivation = match map.results.len() {
            1 => None,
            2 if gelu && map.results[1 - output] == sum => Some(1 - output),
            _ => return None,
        };
        // Its GELU uses the hardware's approximate tanh. On an H200 that is off by up to 5e-6, too much for f32.
        if gelu && !matches!(dtype, DType::F16 | DType::BF16) {
            return None;
        }

        let (mut fusion, mut has_product) = (Self { output, gelu, preactivation, ..Self::default() }, false);
        let mut terms: Vec<Value> = vec![sum];
        while let Some(term) = terms.pop() {
            let opcode = |value: Value| map.code[usize::from(value)].opcode;
            let (opcode, is_rounded) = match opcode(term) {
                Opcode::RoundTo(to, value) if to == dtype => (opcode(value), true),
                other => (other, false),
            };
            match opcode {
                Opcode::Binary(Binary::Add, a, b) if !is_rounded => terms.extend([a, b]),
                Opcode::Accumulator if !has_product && !is_rounded => has_product = true,
                Opcode::Load(input) => {
                    let (Strided { dtype: own, strides }, operand) =
                        (&map.inputs()[input], map.results.len() + input);
                    if fusion.bias.is_none()
                        && moves_as(map, strides, [0, 0, 1])
                        && (*own == dtype || is_rounded)
                    {
                        fusion.bias = Some(operand);
                    } else if fusion.residual.is_none() && is_packed(map, strides) && *own == dtype {
                        fusion.residual = Some(operand);
                    } else {
                        return None;
                    }
                }
                _ => return None,
            }
        }
        has_product.then_some(fusion)
    }
}
