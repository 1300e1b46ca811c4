//! Preprocessing graphs in lmflow's YAML, run as fused programs.
//!
//! ```
//! use ndrs::{pipeline::Pipeline, tensor};
//!
//! let pipeline = Pipeline::from_yaml(
//!     "nodes:
//!        - { kernel: AffineKernel, input_ports: [in], output_ports: [out], options: { scale: 2, shift: 1 } }
//! input_ports: [in]
//! output_ports: [out]",
//! )?;
//! assert_eq!(pipeline.run(&[tensor![10u8, 200]])?[0].to_vec::<u8>()?, [21, 255]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod kernels;
mod map;
mod parse;
mod stream;
mod value;

pub use map::{Frame, Map};
pub use stream::Stream;
pub use value::{Options, Value};

use crate::error::{Error, Result, io_error};
use crate::graph::fuse;
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

/// The most bytes in a graph file.
const MAX_BYTES: usize = 4 << 20;

/// Takes a tensor for each input port, and gives one for each output port.
type Function = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;
type Custom = Arc<dyn Fn(&[Tensor], &Options) -> Result<Vec<Tensor>> + Send + Sync>;

/// Your own kernels, by name.
#[derive(Clone, Default)]
pub struct Kernels(HashMap<String, Custom>);

impl Kernels {
    /// Adds a kernel. It is given a tensor for each input port and the node's options, and returns a
    /// tensor for each output port. Its ops fuse with those of the other nodes.
    pub fn with(
        mut self,
        name: &str,
        kernel: impl Fn(&[Tensor], &Options) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Kernels {
        self.0.insert(name.into(), Arc::new(kernel));
        self
    }
}

/// A port, by its number. The graph's inputs come first.
type Port = usize;

struct Node {
    name: String,
    kernel: String,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    function: Function,
}

struct Graph {
    /// Each comes after those that it reads.
    nodes: Vec<Node>,
    ports: Vec<String>,
    inputs: usize,
    outputs: Vec<Port>,
    queue_size: usize,
}

impl Graph {
    /// Runs some nodes, in order, as one fused function, and returns the values of the `wanted` ports.
    fn evaluate(
        &self,
        nodes: &[&Node],
        mut values: HashMap<Port, Tensor>,
        wanted: &[Port],
    ) -> Result<Vec<Tensor>> {
        let last_use: HashMap<Port, usize> = (nodes.iter().enumerate())
            .flat_map(|(at, node)| {
                node.outputs.iter().chain(&node.inputs).map(move |&port| (port, at))
            })
            .chain(wanted.iter().map(|&port| (port, usize::MAX)))
            .collect();
        fuse(move || {
            for (at, node) in nodes.iter().enumerate() {
                let inputs: Vec<Tensor> =
                    node.inputs.iter().map(|port| values[port].clone()).collect();
                let results = (node.function)(&inputs).map_err(|error| node.failed(error))?;
                if results.len() != node.outputs.len() {
                    return Err(node.failed(error!(
                        Value,
                        "it gave {} tensors for {} output ports",
                        results.len(),
                        node.outputs.len()
                    )));
                }
                values.extend(node.outputs.iter().copied().zip(results));
                // What nothing refers to is never stored.
                for port in
                    node.inputs.iter().chain(&node.outputs).filter(|port| last_use[port] == at)
                {
                    values.remove(port);
                }
            }
            Ok(wanted.iter().map(|port| values[port].clone()).collect())
        })
    }
}

impl Node {
    fn failed(&self, error: Error) -> Error {
        Error::Node { name: self.name.clone(), source: Arc::new(error) }
    }
}

/// A graph of kernels. It holds no state, so clones and threads may share it.
#[derive(Clone)]
pub struct Pipeline(Arc<Graph>);

impl Pipeline {
    /// A graph of the built-in kernels.
    pub fn from_yaml(text: &str) -> Result<Pipeline> {
        Pipeline::with_kernels(text.as_bytes(), &Kernels::default())
    }

    /// As [`from_yaml`](Self::from_yaml), from a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Pipeline> {
        let (path, mut yaml) = (path.as_ref(), vec![]);
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut yaml))
            .map_err(io_error(path))?;
        Pipeline::with_kernels(&yaml, &Kernels::default())
    }

    /// A graph that may also use your own kernels.
    pub fn with_kernels(yaml: &[u8], kernels: &Kernels) -> Result<Pipeline> {
        if yaml.len() > MAX_BYTES {
            bail!(Value, "pipeline: the graph is past the limit of {MAX_BYTES} bytes");
        }
        let graph = value::parse(yaml).and_then(|document| parse::graph(&document, kernels));
        graph.map(|graph| Pipeline(Arc::new(graph))).map_err(|why| error!(Value, "pipeline: {why}"))
    }

    /// The names of the input ports.
    pub fn inputs(&self) -> Vec<&str> {
        self.0.ports[..self.0.inputs].iter().map(String::as_str).collect()
    }

    /// The names of the output ports.
    pub fn outputs(&self) -> Vec<&str> {
        self.0.outputs.iter().map(|&port| &self.0.ports[port][..]).collect()
    }

    /// The names of the kernels that it uses.
    pub fn kernels(&self) -> std::collections::BTreeSet<&str> {
        self.0.nodes.iter().map(|node| &node.kernel[..]).collect()
    }

    fn check_count(&self, inputs: &[Tensor]) -> Result<()> {
        if inputs.len() != self.0.inputs {
            bail!(
                Value,
                "pipeline: {} tensors do not match the input ports {:?}",
                inputs.len(),
                self.inputs()
            );
        }
        Ok(())
    }

    /// A tensor for each output port, given one for each input port. None shares an input's memory.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.check_count(inputs)?;
        let nodes: Vec<&Node> = self.0.nodes.iter().collect();
        let outputs = self.0.evaluate(
            &nodes,
            inputs.iter().cloned().enumerate().collect(),
            &self.0.outputs,
        )?;
        let shares = |output: &Tensor| {
            inputs.iter().any(|input| Arc::ptr_eq(&input.0.storage, &output.0.storage))
        };
        outputs
            .into_iter()
            .map(|output| if shares(&output) { output.copy() } else { Ok(output) })
            .collect()
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "Pipeline(inputs={:?}, outputs={:?}, nodes={})",
            self.inputs(),
            self.outputs(),
            self.0.nodes.len()
        )
    }
}
