//! Finding `Log(ReduceSum(Exp(x)))`, which as one node neither overflows nor rounds a small result to 0.

use super::Makers;
use crate::graph::{Action, Graph, Node};
use crate::op;

pub fn join(graph: &mut Graph) {
    Makers::replace(graph, |makers, log| {
        log.as_a("Log")?;
        let sum = makers.sole(log.inputs[0], "ReduceSum")?;
        let inputs = [&makers.sole(sum.inputs[0], "Exp")?.inputs, &sum.inputs[1..]].concat();
        let attributes = sum.as_a("ReduceSum")?;
        let operator = op::find("ReduceLogSumExp")?
            .build(&mut attributes.clone(), &sum.inputs, sum.outputs.len())
            .ok()?;
        Some(Node { action: Action::Operator(operator, attributes.into()), inputs, ..log.clone() })
    });
}
