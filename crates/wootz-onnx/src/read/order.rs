//! Putting each node after those that make its inputs, which the standard asks for and some converters do not do.

use wootz_core::Result;

use crate::error::damaged;
use crate::graph::{Action, Graph};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Waiting,
    Placed,
}

/// The file's order is kept where it can be. A constant goes just before its first use, and so is loaded no sooner.
pub fn sort(graph: &mut Graph) -> Result<()> {
    let (makers, nodes) = (graph.makers(), &graph.nodes);
    let (mut states, mut order) = (vec![State::Unseen; nodes.len()], Vec::with_capacity(nodes.len()));
    let (constants, others): (Vec<_>, Vec<_>) =
        (0..nodes.len()).partition(|&position| matches!(nodes[position].action, Action::Constant(_)));
    let mut stack = Vec::new();
    for root in others.into_iter().chain(constants) {
        let mut next = Some(root);
        loop {
            match next.map(|position| (position, states[position])) {
                Some((position, State::Unseen)) => {
                    states[position] = State::Waiting;
                    stack.push((position, nodes[position].reads().filter_map(|value| makers[value])));
                }
                Some((position, State::Waiting)) => {
                    return Err(nodes[position].blame(damaged!("it depends on its own output")));
                }
                Some((_, State::Placed)) => {}
                None => {
                    let (position, _) = stack.pop().expect("a node has just run out of inputs");
                    states[position] = State::Placed;
                    order.push(position);
                }
            }
            let Some((_, inputs)) = stack.last_mut() else { break };
            next = inputs.next();
        }
    }
    drop(stack);
    let mut nodes: Vec<_> = graph.nodes.drain(..).map(Some).collect();
    graph.nodes = order.into_iter().filter_map(|position| nodes[position].take()).collect();
    Ok(())
}
