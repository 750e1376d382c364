//! Plain products in place of [`Binary::MulNoNan`], of which gradients are largely made.
//!
//! That instruction takes three of the machine's, and cannot fuse with a sum. But it differs from a product only where
//! the product is NaN. So a pass first computes a vector with plain products, and again as written if a NaN comes out.

use wootz_backend::task::map::{Binary, Instruction, Opcode, Unary};

use super::schedule::instructions;

/// With fewer, looking for a NaN costs what is saved.
const FEWEST_PRODUCTS: usize = 2;
/// The most instructions in a pass for each of them. On an H200, layer norm's gradient gained a tenth, with about 4;
/// and GELU's lost a quarter, with 15.
const MOST_INSTRUCTIONS: usize = 8;

#[derive(Default)]
pub(super) struct Speculation {
    /// The values that are tried as plain products.
    pub products: Vec<usize>,
    /// Positions among the sinks. If any of the products is NaN, so is one of these.
    pub checked: Vec<usize>,
}

impl Speculation {
    /// For a pass that computes the values `computed`, which ascend, and of which `sinks` leave it.
    pub fn new(code: &[Instruction], computed: &[usize], sinks: &[usize]) -> Self {
        let mut speculation = Self::default();
        // A data error could not be taken back.
        if computed.iter().any(|&value| matches!(code[value].opcode, Opcode::Require { .. })) {
            return speculation;
        }
        for (position, &sink) in sinks.iter().enumerate() {
            let (known, mut reaches) = (speculation.products.len(), vec![false; code.len()]);
            reaches[sink] = true;
            for &value in computed.iter().rev() {
                let opcode = code[value].opcode;
                if reaches[value] && keeps_nan(opcode) {
                    opcode.arguments().for_each(|argument| reaches[usize::from(argument)] = true);
                    if matches!(opcode, Opcode::Binary(Binary::MulNoNan, ..))
                        && !speculation.products.contains(&value)
                    {
                        speculation.products.push(value);
                    }
                }
            }
            if speculation.products.len() > known {
                speculation.checked.push(position);
            }
        }
        let work: usize = computed.iter().map(|&value| instructions(&code[value])).sum();
        if speculation.products.len() < FEWEST_PRODUCTS.max(work / MOST_INSTRUCTIONS) {
            Self::default()
        } else {
            speculation
        }
    }
}

/// Whether any NaN among its arguments makes it NaN, once a `MulNoNan` is a plain product.
fn keeps_nan(opcode: Opcode) -> bool {
    use Binary::{Add, Div, Mul, MulNoNan, Sub};
    matches!(
        opcode,
        Opcode::Binary(Add | Sub | Mul | Div | MulNoNan, ..)
            | Opcode::Unary(Unary::Neg, _)
            | Opcode::RoundTo(..)
    )
}
