//! Sorts the nodes of a graph topologically.

use super::graph::Node;
use std::collections::{BTreeSet, HashSet};

/// The nodes with each after those that it reads, and otherwise as written. `producers` gives the
/// node that writes each port, or `None` for an input of the graph.
pub(super) fn sort(nodes: Vec<Node>, producers: &[Option<usize>]) -> Result<Vec<Node>, String> {
    let sources = |node: usize| nodes[node].inputs.iter().filter_map(|&port| producers[port]);

    let mut readers = vec![vec![]; nodes.len()];
    // For each node, how many of its inputs come from nodes that are not yet in the order.
    let mut missing = vec![0; nodes.len()];
    for (node, missing) in missing.iter_mut().enumerate() {
        for source in sources(node) {
            readers[source].push(node);
            *missing += 1;
        }
    }

    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&node| missing[node] == 0).collect();
    let mut order = vec![];
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &reader in &readers[node] {
            missing[reader] -= 1;
            if missing[reader] == 0 {
                ready.insert(reader);
            }
        }
    }

    if let Some(mut node) = missing.iter().position(|&count| count > 0) {
        // This node may only be downstream of a cycle. Walking upstream leads into the cycle.
        let mut visited = HashSet::new();
        while visited.insert(node) {
            let stuck_source = sources(node).find(|&source| missing[source] > 0);
            node = stuck_source.expect("a node is stuck only on another that is");
        }
        let name = &nodes[node].name;
        return Err(format!("node {name:?}: it is in a cycle, so it needs its own output"));
    }

    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|node| nodes[node].take()).collect())
}
