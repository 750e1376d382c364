//! Starting each collective that can run beside other work as soon as its data is ready.

use wootz_core::ir::{Copy, Exchange, Graph, Node, Phase};

use super::Uses;

/// Whether `node` starts a collective. Every process must start the same ones in the same order, so no pass drops one
/// or moves it past another.
pub fn starts_collective(node: &Node) -> bool {
    node.as_a::<Exchange>().is_some_and(|exchange| exchange.phase != Phase::Wait)
}

/// Moves such starts up, and with them the collectives before them and the elementwise work that only feeds these.
pub fn hoist(mut graph: Graph) -> Graph {
    let overlaps =
        |node: &Node| node.as_a::<Exchange>().is_some_and(|exchange| exchange.phase == Phase::Start);
    let Some(last) = graph.nodes.iter().rposition(overlaps) else { return graph };
    let uses = Uses::of(&graph);
    let mut is_urgent = vec![false; graph.nodes.len()];
    for (position, node) in graph.nodes[..=last].iter().enumerate().rev() {
        let only_feeds = node.outputs.iter().map(|output| output.view.value).all(|value| {
            graph.values[value].variable.is_none()
                && !uses.is_root[value]
                && uses.readers[value].iter().all(|&reader| is_urgent[reader])
        });
        let is_light =
            || node.as_a::<Copy>().is_some() || graph.program(node).is_some_and(|program| !program.folds());
        is_urgent[position] = starts_collective(node) || only_feeds && is_light();
    }

    // An urgent node takes the time of the last that it must follow, and the sort is stable.
    let (mut times, mut collective) = (Vec::<usize>::new(), 0);
    for (position, node) in graph.nodes.iter().enumerate() {
        let makers = node.reads().filter_map(|value| uses.maker[value]);
        let mut time = makers.map(|maker| times[maker]).max().unwrap_or(0);
        if starts_collective(node) {
            collective = time.max(collective);
            time = collective;
        }
        times.push(if is_urgent[position] { time } else { position });
    }
    let mut timed: Vec<_> = times.into_iter().zip(graph.nodes).collect();
    timed.sort_by_key(|&(time, _)| time);
    graph.nodes = timed.into_iter().map(|(_, node)| node).collect();
    graph
}
