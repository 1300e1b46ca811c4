//! A checked graph of nodes, and running some of them as one fused function.

use crate::error::{Error, Result};
use crate::ops::fusion::fuse_over;
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::sync::Arc;

/// An index into [`Graph::port_names`].
pub(super) type Port = usize;

/// Takes a tensor for each input port, and gives one for each output port.
pub(super) type Function = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

pub(super) struct Node {
    pub name: String,
    pub kernel: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub function: Function,
}

impl Node {
    /// `error`, as a failure of this node.
    pub fn failed(&self, error: Error) -> Error {
        Error::Node { name: self.name.clone(), source: Arc::new(error) }
    }

    fn ports(&self) -> impl Iterator<Item = Port> {
        self.inputs.iter().chain(&self.outputs).copied()
    }

    fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let results = (self.function)(inputs)?;
        let expected = self.outputs.len();
        if results.len() != expected {
            bail!(Value, "it gave {} tensors for {expected} output ports", results.len());
        }
        Ok(results)
    }
}

pub(super) struct Graph {
    /// Each node comes after those whose outputs it reads.
    pub nodes: Vec<Node>,
    /// The graph's inputs come first.
    pub port_names: Vec<String>,
    pub input_count: usize,
    pub outputs: Vec<Port>,
    /// The default capacity of a stream.
    pub queue_size: usize,
}

impl Graph {
    pub fn is_input(&self, port: Port) -> bool {
        port < self.input_count
    }
}

/// Runs `nodes`, in order, as one fused function, and returns the values of the `wanted` ports.
pub(super) fn evaluate(
    nodes: &[&Node],
    mut values: HashMap<Port, Tensor>,
    wanted: &[Port],
) -> Result<Vec<Tensor>> {
    let mut last_use: HashMap<Port, usize> = HashMap::new();
    for (step, node) in nodes.iter().enumerate() {
        last_use.extend(node.ports().map(|port| (port, step)));
    }
    last_use.extend(wanted.iter().map(|&port| (port, usize::MAX)));

    let arguments: Vec<Tensor> = values.values().cloned().collect();
    fuse_over(&arguments, move || {
        for (step, node) in nodes.iter().enumerate() {
            let inputs: Vec<Tensor> = node.inputs.iter().map(|port| values[port].clone()).collect();
            let results = node.call(&inputs).map_err(|error| node.failed(error))?;
            values.extend(node.outputs.iter().copied().zip(results));
            // Fusion stores every result that is still referred to, so drop each after its last use.
            for port in node.ports() {
                if last_use[&port] == step {
                    values.remove(&port);
                }
            }
        }
        Ok(wanted.iter().map(|port| values[port].clone()).collect())
    })
}
