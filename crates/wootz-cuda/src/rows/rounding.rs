//! How exactly each of a row program's values must be computed.

use wootz_backend::task::map::{Binary, Kind, Opcode, Unary};
use wootz_backend::task::{Level, Rows};
use wootz_backend::{Combine, DType};

use super::job::Job;
use super::schedule::Schedule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    /// The same bits in every pass, so an addition must not be fused with a product. Otherwise an element might not
    /// equal the maximum that it was, or might exceed it by enough to overflow an exponential.
    Repeatable,
    /// As its instruction says.
    Usual,
    /// It only goes, by plain arithmetic, into half-precision outputs. An error of 10⁻⁵ is lost in their rounding.
    Coarse,
}

/// For each value, whether it varies along the row and goes into a maximum or a minimum.
pub(super) fn ranked(rows: &Rows) -> Vec<bool> {
    let levels = rows.levels();
    let mut is_ranked = vec![false; levels.len()];
    for (value, step) in rows.map.code.iter().enumerate().rev() {
        if is_ranked[value] || matches!(step.opcode, Opcode::Fold(Combine::Max | Combine::Min, _)) {
            step.opcode.arguments().map(usize::from).for_each(|a| is_ranked[a] = levels[a] == Level::Element);
        }
    }
    is_ranked
}

/// The rounding of each value, in each pass.
pub(super) fn of_passes(job: &Job, schedule: &Schedule) -> Vec<Vec<Rounding>> {
    let (map, levels) = (&job.rows.map, job.rows.levels());
    let (code, all) = (&map.code, Vec::from_iter(0..map.code.len()));
    let arguments = |value: usize| code[value].opcode.arguments().map(usize::from);

    let is_ranked = &job.is_ranked;

    // Adds to `is_fine` what the fine ones among `values` are made of, and what their other instructions need.
    let spread = |mut is_fine: Vec<bool>, values: &[usize]| {
        for &value in values.iter().rev() {
            if is_fine[value] || !is_plain_arithmetic(code[value].opcode) {
                arguments(value).for_each(|argument| is_fine[argument] = true);
            }
        }
        is_fine
    };
    let mut is_stored_finely = is_ranked.clone();
    for (output, &result) in map.outputs().iter().zip(&map.results) {
        is_stored_finely[usize::from(result)] |= !matches!(output.dtype, DType::F16 | DType::BF16);
    }
    let is_ever_fine = spread(is_stored_finely.clone(), &all);

    let stages = job.rows.stages();
    let of_pass = |(pass, values): (usize, &Vec<usize>)| {
        let mut leaves_finely = is_stored_finely.clone();
        for value in all.iter().copied().filter(|&value| is_ever_fine[value]) {
            match code[value].opcode {
                Opcode::Fold(_, term) if stages[value] == pass + 1 => leaves_finely[usize::from(term)] = true,
                Opcode::ColumnSum(term) => leaves_finely[usize::from(term)] = true,
                _ => leaves_finely[value] |= schedule.kept[value].is_some(),
            }
        }
        let elements =
            Vec::from_iter(values.iter().copied().filter(|&value| levels[value] == Level::Element));
        let is_fine = spread(leaves_finely, &elements);
        let rounding = |value: usize| match code[value].kind {
            Kind::F32 | Kind::F64
                if is_ranked[value]
                    || arguments(value).any(|a| is_ranked[a]) && is_sum(code[value].opcode) =>
            {
                Rounding::Repeatable
            }
            Kind::F32 if !is_fine[value] => Rounding::Coarse,
            _ => Rounding::Usual,
        };
        all.iter().map(|&value| rounding(value)).collect()
    };
    schedule.passes.iter().enumerate().map(of_pass).collect()
}

fn is_sum(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Binary(Binary::Add | Binary::Sub, ..))
}

/// Whether a small error in its arguments stays small beside them.
fn is_plain_arithmetic(opcode: Opcode) -> bool {
    is_sum(opcode)
        || matches!(
            opcode,
            Opcode::Binary(Binary::Mul | Binary::MulNoNan | Binary::Div | Binary::Min | Binary::Max, ..)
                | Opcode::Unary(Unary::Neg | Unary::Abs | Unary::Sqrt, _)
                | Opcode::RoundTo(..)
                | Opcode::Select(..)
                | Opcode::Fold(..)
                | Opcode::ColumnSum(_)
        )
}
