//! Divides a graph into the stages of a stream.
//!
//! Nodes that depend on the same graph inputs are one *stage*, which is one fused function. So a
//! branch never waits for an input that it does not read. Queues join the stages, and hold the outputs.

use super::graph::{Graph, Port};
use crate::tensor::Tensor;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

/// A set of the graph's inputs, with one bit for each.
type InputSet = u128;

pub(super) struct Packet {
    pub timestamp: i64,
    pub tensor: Tensor,
}

/// The values of a port that one reader has yet to finish with. The reader is a stage, or `poll`.
pub(super) struct Queue {
    pub port: Port,
    dependencies: InputSet,
    pub packets: VecDeque<Packet>,
    /// How many packets the reader has finished with.
    pub consumed: usize,
}

impl Queue {
    /// Whether this port's values are computed from an input of the graph.
    pub fn depends_on(&self, input: Port) -> bool {
        (self.dependencies >> input) & 1 == 1
    }

    pub fn pop(&mut self) -> Option<Packet> {
        let packet = self.packets.pop_front()?;
        self.consumed += 1;
        Some(packet)
    }
}

pub(super) struct Stage {
    /// Indices into the graph's nodes, in order.
    pub nodes: Vec<usize>,
    /// Indices into the queues: one for each port that the stage reads and does not compute.
    pub queues: Range<usize>,
    /// The ports that it computes and that some queue wants.
    pub outputs: Vec<Port>,
}

/// The nodes that depend on one set of inputs.
struct Group {
    dependencies: InputSet,
    nodes: Vec<usize>,
}

/// The stages, downstream ones first; and the queues, first one for each output of the graph.
pub(super) fn divide(graph: &Graph) -> (Vec<Stage>, Vec<Queue>) {
    let mut port_dependencies: Vec<InputSet> = (0..graph.port_names.len())
        .map(|port| if graph.is_input(port) { 1 << port } else { 0 })
        .collect();
    let mut groups: Vec<Group> = vec![];
    for (index, node) in graph.nodes.iter().enumerate() {
        let dependencies = node.inputs.iter().fold(0, |set, &port| set | port_dependencies[port]);
        for &port in &node.outputs {
            port_dependencies[port] = dependencies;
        }
        match groups.iter_mut().find(|group| group.dependencies == dependencies) {
            Some(group) => group.nodes.push(index),
            None => groups.push(Group { dependencies, nodes: vec![index] }),
        }
    }
    // The worker runs the first stage that is ready, so this order finishes frames before it begins
    // more. It also means that every queue that reads a stage exists by the time the stage is made.
    groups.sort_by_key(|group| Reverse(group.dependencies.count_ones()));

    let new_queue = |port: Port| Queue {
        port,
        dependencies: port_dependencies[port],
        packets: VecDeque::new(),
        consumed: 0,
    };
    let mut queues: Vec<Queue> = graph.outputs.iter().copied().map(new_queue).collect();
    let mut stages = vec![];
    for Group { dependencies, nodes } in groups {
        let computes =
            |port: Port| !graph.is_input(port) && port_dependencies[port] == dependencies;
        let queued_ports = queues.iter().map(|queue| queue.port);
        let outputs = distinct(queued_ports.filter(|&port| computes(port)));
        let read_ports = nodes.iter().flat_map(|&node| &graph.nodes[node].inputs).copied();
        let inputs = distinct(read_ports.filter(|&port| !computes(port)));

        let first_queue = queues.len();
        queues.extend(inputs.into_iter().map(new_queue));
        stages.push(Stage { nodes, queues: first_queue..queues.len(), outputs });
    }
    (stages, queues)
}

fn distinct(ports: impl Iterator<Item = Port>) -> Vec<Port> {
    let mut ports: Vec<Port> = ports.collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}
