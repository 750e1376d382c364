//! Recognising the epilogues that cuBLAS has.
//!
//! Its ReLU is left out, because that turns a NaN into 0.

use wootz_backend::DType;
use wootz_backend::task::Matmul;
use wootz_backend::task::map::{Binary, Map, Opcode, Unary, Value};

use super::accumulator;
use super::results::{is_packed, moves_as};

/// `output = activation(sums + bias + residual)`, by the positions of the epilogue's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Fusion {
    pub output: usize,
    /// One number for each column.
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
        if !is_native || op.outer.is_some() || map.operands.iter().any(|operand| operand.dtype != dtype) {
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
            match map.code[usize::from(term)].opcode {
                Opcode::Binary(Binary::Add, a, b) => terms.extend([a, b]),
                Opcode::Accumulator if !has_product => has_product = true,
                Opcode::Load(input) => {
                    let (strides, operand) = (&map.inputs()[input].strides, map.results.len() + input);
                    match fusion {
                        Self { bias: None, .. } if moves_as(map, strides, [0, 0, 1]) => {
                            fusion.bias = Some(operand)
                        }
                        Self { residual: None, .. } if is_packed(map, strides) => {
                            fusion.residual = Some(operand)
                        }
                        _ => return None,
                    }
                }
                _ => return None,
            }
        }
        has_product.then_some(fusion)
    }
}
