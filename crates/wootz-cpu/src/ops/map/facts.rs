//! What each value of a program varies with, and when it is known.

use wootz_backend::task::map::{Instruction, Map, Opcode, Value};

use super::blocks::Scope;

/// What is known of an instruction before any is placed.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    /// The first instruction with the same value.
    pub original: Value,
    pub scope: Scope,
    /// How many passes must end before it is known.
    pub stage: usize,
}

/// The place among the walks of what an instruction reads.
pub(super) fn walk_of(map: &Map, opcode: Opcode) -> Option<usize> {
    match opcode {
        Opcode::Load(input) => Some(map.results.len() + input),
        Opcode::Ramp(ramp) => Some(map.operands.len() + ramp),
        _ => None,
    }
}

/// How many passes over its rows a program makes, given the scope of each operand and ramp.
pub(super) fn passes(map: &Map, scopes: &[Scope]) -> usize {
    let facts = analyse(map, scopes);
    let after = |value: Value| facts[usize::from(value)].stage + 1;
    let written = map.results.iter().zip(scopes).filter(|(_, scope)| **scope > Scope::Row);
    let needs = map.code.iter().zip(&facts).map(|(instruction, own)| match instruction.opcode {
        Opcode::Require { holds, .. } if facts[usize::from(holds)].scope == Scope::Element => after(holds),
        _ => own.stage,
    });
    written.map(|(&result, _)| after(result)).chain(needs).max().unwrap_or(0)
}

/// The facts of each instruction.
pub(super) fn analyse(map: &Map, scopes: &[Scope]) -> Vec<Facts> {
    let mut first_reads = vec![None; scopes.len()];
    let mut facts: Vec<Facts> = Vec::with_capacity(map.code.len());
    for (original, &Instruction { opcode, .. }) in (0..=Value::MAX).zip(&map.code) {
        let arguments = || opcode.arguments().map(|value| facts[usize::from(value)]);
        let scope = arguments().map(|facts| facts.scope).max().unwrap_or(Scope::Uniform);
        let stage = arguments().map(|facts| facts.stage).max().unwrap_or(0);
        facts.push(match (opcode, walk_of(map, opcode)) {
            (_, Some(walk)) => {
                Facts { original: *first_reads[walk].get_or_insert(original), scope: scopes[walk], stage }
            }
            (Opcode::Require { value, .. }, _) => facts[usize::from(value)],
            (Opcode::Fold(..), _) => Facts { original, scope: Scope::Row, stage: stage + 1 },
            (Opcode::ColumnSum(_), _) => Facts { original, scope: Scope::Column, stage },
            _ => Facts { original, scope, stage },
        });
    }
    facts
}
