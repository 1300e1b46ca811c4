//! `Pipeline`: loading a graph, and running one frame on the caller's thread.

use super::graph::{Graph, Node, evaluate};
use super::kernels::Kernels;
use super::parse::{MAX_BYTES, parse};
use crate::error::{Result, io_error};
use crate::tensor::Tensor;
use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

/// A graph of kernels. It holds no state, so clones and threads may share it.
#[derive(Clone)]
pub struct Pipeline {
    pub(super) graph: Arc<Graph>,
    pub(super) has_user_kernels: bool,
}

impl Pipeline {
    /// A graph of the built-in kernels.
    pub fn from_yaml(text: &str) -> Result<Pipeline> {
        Pipeline::with_kernels(text.as_bytes(), &Kernels::default())
    }

    /// As [`from_yaml`](Self::from_yaml), from a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Pipeline> {
        let path = path.as_ref();
        let file = File::open(path).map_err(io_error(path))?;
        let mut yaml = vec![];
        // One byte past the limit is enough to have a huge file refused.
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut yaml).map_err(io_error(path))?;
        Pipeline::with_kernels(&yaml, &Kernels::default())
    }

    /// A graph that may also use your own kernels.
    pub fn with_kernels(yaml: &[u8], kernels: &Kernels) -> Result<Pipeline> {
        let graph = parse(yaml, kernels).map_err(|why| error!(Value, "pipeline: {why}"))?;
        let has_user_kernels = graph.nodes.iter().any(|node| kernels.contains(&node.kernel));
        Ok(Pipeline { graph: Arc::new(graph), has_user_kernels })
    }

    /// The names of the input ports.
    pub fn inputs(&self) -> Vec<&str> {
        self.graph.port_names[..self.graph.input_count].iter().map(String::as_str).collect()
    }

    /// The names of the output ports.
    pub fn outputs(&self) -> Vec<&str> {
        self.graph.outputs.iter().map(|&port| self.graph.port_names[port].as_str()).collect()
    }

    /// The names of the kernels that it uses.
    pub fn kernels(&self) -> BTreeSet<&str> {
        self.graph.nodes.iter().map(|node| node.kernel.as_str()).collect()
    }

    pub(super) fn check_input_count(&self, inputs: &[Tensor]) -> Result<()> {
        let count = inputs.len();
        if count != self.graph.input_count {
            let ports = self.inputs();
            bail!(Value, "pipeline: {count} tensors do not match the input ports {ports:?}");
        }
        Ok(())
    }

    /// A tensor for each output port, given one for each input port. None shares an input's memory.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.check_input_count(inputs)?;
        let nodes: Vec<&Node> = self.graph.nodes.iter().collect();
        let values = inputs.iter().cloned().enumerate().collect();
        let mut outputs = evaluate(&nodes, values, &self.graph.outputs)?;
        for output in &mut outputs {
            if is_view_of_any(output, inputs)? {
                *output = output.copy()?;
            }
        }
        Ok(outputs)
    }
}

/// Whether `output` views an input's memory, directly or by way of another library.
fn is_view_of_any(output: &Tensor, inputs: &[Tensor]) -> Result<bool> {
    for input in inputs {
        if Arc::ptr_eq(&input.0.storage, &output.0.storage) {
            return Ok(true);
        }
        // Only shared storages can overlap. They are never pending, so this computes nothing.
        let are_shared = input.0.storage.is_shared() && output.0.storage.is_shared();
        if are_shared && input.may_share_memory(output)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Pipeline(inputs={:?}, outputs={:?}, nodes={})",
            self.inputs(),
            self.outputs(),
            self.graph.nodes.len()
        )
    }
}
