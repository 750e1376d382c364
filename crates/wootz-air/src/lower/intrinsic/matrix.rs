//! `simdgroup_matrix`. AIR gives every lane a vector of 64 elements, of which only the first two mean anything:
//! see [`Inst::MatrixProduct`] for which they are.

use super::super::Lowering;
use super::super::builtin::lane;
use super::{Builder, Call};
use crate::ir::{Inst, Mode, Op, Reg, Ty};

const ELEMENTS: usize = 64;

impl Lowering<'_> {
    pub(super) fn matrix(&mut self, call: &Call<'_>) -> Option<Vec<Reg>> {
        let name = call.base.strip_prefix("simdgroup_matrix_8x8_")?;
        if name == "store" {
            let values = own_elements(&self.b, call, 0)?;
            let pointers = self.element_pointers(call, 1, self.b.ty(values[0]))?;
            self.together(|this| {
                pointers.into_iter().zip(values).for_each(|(at, value)| this.store(at, value, Mode::Plain))
            });
            return Some(Vec::new());
        }
        let ty = *call.result.first().filter(|ty| ty.is_float())?;
        let b = &mut self.b;
        let own = match name {
            "load" => {
                let pointers = self.element_pointers(call, 0, ty)?;
                self.together(|this| pointers.map(|at| this.load(at, ty, Mode::Plain)))
            }
            "init_filled" => [b.convert(call.scalar(0)?, ty, true); 2],
            "init_diag" => {
                let (value, zero, (row, columns)) =
                    (b.convert(call.scalar(0)?, ty, true), b.constant(ty, 0), place(b));
                columns.map(|column| {
                    let on_diagonal = b.op(Op::EQUAL, &[row, column]);
                    b.select(on_diagonal, value, zero)
                })
            }
            "multiply_accumulate" | "multiply" => {
                let addend = if name == "multiply" { [b.float(0.0); 2] } else { own_elements(b, call, 2)? };
                let operands = [own_elements(b, call, 0)?, own_elements(b, call, 1)?, addend];
                let args = std::array::from_fn(|index| b.widen(operands[index / 2][index % 2]));
                let dst = [(); 2].map(|()| b.variable(Ty::Float));
                b.push(Inst::MatrixProduct { dst, args });
                dst.map(|element| b.narrow(element, ty))
            }
            _ => return None,
        };
        let mut matrix = vec![self.b.undefined(ty); ELEMENTS];
        matrix[..2].copy_from_slice(&own);
        Some(matrix)
    }

    /// A simdgroup loads or stores a matrix as one, so which lane has which element must not show in memory.
    fn together<T>(&mut self, access: impl FnOnce(&mut Self) -> T) -> T {
        self.b.push(Inst::SimdBarrier);
        let result = access(self);
        self.b.push(Inst::SimdBarrier);
        result
    }

    /// Where this lane's elements are in memory. The call's pointer is at `position`, and the rest of its
    /// arguments describe the layout, with pairs in the order (column, row).
    fn element_pointers(&mut self, call: &Call<'_>, position: usize, element: Ty) -> Option<[Reg; 2]> {
        let b = &mut self.b;
        let (base, layout) = (call.pointer(b, position)?, &call.arguments[position + 1..]);
        let layout: Vec<&[Reg]> = layout.iter().map(|argument| &argument[..]).collect();
        let (strides, origin, transposed) = match layout[..] {
            // Up to AIR 2.7.
            [&[row_stride], &[x, y], &[transposed]] => {
                ([b.constant(Ty::U64, 1), row_stride], [x, y], transposed)
            }
            // From AIR 2.8, where the strides express a transpose.
            [&[_, _], &[column_stride, row_stride], &[x, y]] => {
                ([column_stride, row_stride], [x, y], b.constant(Ty::BOOL, 0))
            }
            _ => return None,
        };
        [strides, origin].iter().flatten().all(|&reg| b.ty(reg) == Ty::U64).then_some(())?;
        let (row, columns) = place(b);
        Some(columns.map(|column| {
            let stored_at = [b.select(transposed, row, column), b.select(transposed, column, row)];
            let steps = [0, 1].map(|axis| {
                let within = b.cast(stored_at[axis], Ty::U64);
                let index = b.op(Op::ADD, &[origin[axis], within]);
                b.op(Op::MUL, &[index, strides[axis]])
            });
            let index = b.op(Op::ADD, &steps);
            let bytes = b.op_with(Op::MUL, index, element.bytes() as u64);
            b.op(Op::Offset, &[base, bytes])
        }))
    }
}

fn own_elements(b: &Builder, call: &Call<'_>, position: usize) -> Option<[Reg; 2]> {
    let matrix = call
        .arguments
        .get(position)
        .filter(|matrix| matrix.len() == ELEMENTS && b.ty(matrix[0]).is_float())?;
    Some([matrix[0], matrix[1]])
}

/// The row of this lane's elements, and their columns.
fn place(b: &mut Builder) -> (Reg, [Reg; 2]) {
    let lane = lane(b);
    let mut bits = |shift: Op, count, mask| {
        let shifted = b.op_with(shift, lane, count);
        b.op_with(Op::AND, shifted, mask)
    };
    let (row, column) =
        ([bits(Op::SHR, 2, 4), bits(Op::SHR, 1, 3)], [bits(Op::SHR, 1, 4), bits(Op::SHL, 1, 2)]);
    let (row, column) = (b.op(Op::OR, &row), b.op(Op::OR, &column));
    (row, [column, b.op_with(Op::OR, column, 1)])
}
