//! Checks a graph file, and connects its nodes by the names of their ports.

use super::graph::{Graph, Node, Port};
use super::kernels::Kernels;
use super::keys::{Keys, to_name};
use super::value::{self, Value};
use super::{lmflow, order};
use std::collections::{HashMap, HashSet};

/// The most bytes in a graph file.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// The most ports in a graph, and the most nodes.
const MAX_PORTS: usize = 10_000;
/// A stream keeps a set of the graph's inputs in a `u128`.
const MAX_INPUTS: usize = 128;
const DEFAULT_QUEUE_SIZE: usize = 100;

/// The graph that a file describes, or the reason to refuse it.
pub(super) fn parse(yaml: &[u8], kernels: &Kernels) -> Result<Graph, String> {
    if yaml.len() > MAX_BYTES {
        return Err(format!("the graph is past the limit of {MAX_BYTES} bytes"));
    }
    let document = value::parse(yaml)?;
    let keys = Keys::of(Some(&document), "the graph")?;
    lmflow::GRAPH.check(&keys)?;

    let mut builder = Builder::default();
    let input_count = builder.add_ports(port_names(&keys, "input_ports")?, None)?.len();
    if !(1..=MAX_INPUTS).contains(&input_count) {
        return Err(format!(
            "the graph needs from 1 to {MAX_INPUTS} input_ports, not {input_count}"
        ));
    }
    for node in keys.list("nodes") {
        builder.read_node(node, kernels)?;
    }
    builder.connect_nodes()?;

    let output_names = port_names(&keys, "output_ports")?;
    let outputs =
        builder.find_outputs(&output_names).map_err(|why| format!("output_ports: {why}"))?;
    let queue_size = queue_size(&keys)?;
    Ok(Graph {
        nodes: order::sort(builder.nodes, &builder.producers)?,
        port_names: builder.port_names,
        input_count,
        outputs,
        queue_size,
    })
}

fn queue_size(keys: &Keys) -> Result<usize, String> {
    match keys.get("max_queue_size") {
        None | Some(Value::Int(0)) => Ok(DEFAULT_QUEUE_SIZE),
        Some(&Value::Int(size @ 1..)) => Ok(size.try_into().unwrap_or(usize::MAX)),
        Some(other) => Err(format!("max_queue_size must be a whole number, not {other}")),
    }
}

/// A port as it is written: `name`, `TAG:name` or `TAG:index:name`.
struct PortSpec<'a> {
    tag: &'a str,
    index: Option<usize>,
    name: &'a str,
}

impl PortSpec<'_> {
    fn parse(written: &str) -> Option<PortSpec<'_>> {
        let parts: Vec<&str> = written.split(':').collect();
        match parts[..] {
            [.., ""] => None,
            [name] => Some(PortSpec { tag: "", index: None, name }),
            [tag, name] => Some(PortSpec { tag, index: None, name }),
            [tag, index, name] => Some(PortSpec { tag, index: Some(index.parse().ok()?), name }),
            _ => None,
        }
    }
}

/// The names in a list of ports. Those that share a tag come together, where the tag first appears,
/// in the order of their indices.
fn port_names(keys: &Keys, key: &str) -> Result<Vec<String>, String> {
    struct Tag {
        first_position: usize,
        ports_so_far: usize,
    }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct SortedPort {
        tag_position: usize,
        index: usize,
        name: String,
    }

    let mut tags: HashMap<String, Tag> = HashMap::new();
    let mut ports = vec![];
    for (position, value) in keys.list(key).iter().enumerate() {
        let written = to_name(value, "a port")?;
        let Some(spec) = PortSpec::parse(&written) else {
            return Err(format!("the port {written:?} is not name, TAG:name or TAG:index:name"));
        };
        let new_tag = Tag { first_position: position, ports_so_far: 0 };
        let tag = tags.entry(spec.tag.into()).or_insert(new_tag);
        ports.push(SortedPort {
            tag_position: tag.first_position,
            index: spec.index.unwrap_or(tag.ports_so_far),
            name: spec.name.into(),
        });
        tag.ports_so_far += 1;
    }
    ports.sort();
    for (a, b) in ports.iter().zip(ports.iter().skip(1)) {
        if a.tag_position == b.tag_position && a.index == b.index {
            return Err(format!(
                "the ports {:?} and {:?} have the same tag and index",
                a.name, b.name
            ));
        }
    }
    Ok(ports.into_iter().map(|port| port.name).collect())
}

/// The nodes and ports that have been read so far.
#[derive(Default)]
struct Builder {
    nodes: Vec<Node>,
    /// The names that each node reads. A later node may produce them, so they are resolved last.
    input_names: Vec<Vec<String>>,
    port_names: Vec<String>,
    /// The node that writes each port, or `None` for an input of the graph.
    producers: Vec<Option<usize>>,
    ports_by_name: HashMap<String, Port>,
}

impl Builder {
    fn read_node(&mut self, node: &Value, kernels: &Kernels) -> Result<(), String> {
        let number = self.nodes.len() + 1;
        let keys = Keys::of(Some(node), &format!("node {number}"))?;
        let name = match keys.name("name").map_err(|why| format!("node {number}: {why}"))? {
            Some(name) if !name.is_empty() => name,
            _ => format!("#{number}"),
        };
        self.add_node(&name, &keys, kernels).map_err(|why| format!("node {name:?}: {why}"))?;
        if self.port_names.len() > MAX_PORTS || self.nodes.len() > MAX_PORTS {
            return Err(format!("the graph is past the limit of {MAX_PORTS} nodes or ports"));
        }
        Ok(())
    }

    fn add_node(&mut self, name: &str, keys: &Keys, kernels: &Kernels) -> Result<(), String> {
        lmflow::NODE.check(keys)?;
        let inputs = port_names(keys, "input_ports")?;
        let outputs = port_names(keys, "output_ports")?;
        let kernel = keys.name("kernel")?.ok_or("it names no kernel")?;
        let options = Keys::of(keys.get("options"), "options")?;
        let function = kernels.instantiate(&kernel, &options, inputs.len(), outputs.len())?;
        let outputs = self.add_ports(outputs, Some(self.nodes.len()))?;
        self.nodes.push(Node { name: name.into(), kernel, inputs: vec![], outputs, function });
        self.input_names.push(inputs);
        Ok(())
    }

    fn add_ports(
        &mut self,
        names: Vec<String>,
        producer: Option<usize>,
    ) -> Result<Vec<Port>, String> {
        let mut ports = vec![];
        for name in names {
            let port = self.port_names.len();
            if let Some(earlier) = self.ports_by_name.insert(name.clone(), port) {
                let other = match self.producers[earlier] {
                    None => "the graph's input".into(),
                    other if other == producer => "this node".into(),
                    Some(other) => format!("node {:?}", self.nodes[other].name),
                };
                return Err(format!("the port {name:?} has two producers; the other is {other}"));
            }
            self.port_names.push(name);
            self.producers.push(producer);
            ports.push(port);
        }
        Ok(ports)
    }

    fn find_ports(&self, names: &[String]) -> Result<Vec<Port>, String> {
        let find = |name: &String| match self.ports_by_name.get(name) {
            Some(&port) => Ok(port),
            None => Err(format!("the port {name:?} has no producer")),
        };
        names.iter().map(find).collect()
    }

    /// Fills in each node's inputs, now that every port is known.
    fn connect_nodes(&mut self) -> Result<(), String> {
        for (node, names) in self.input_names.iter().enumerate() {
            let inputs = self.find_ports(names);
            let node = &mut self.nodes[node];
            node.inputs = inputs.map_err(|why| format!("node {:?}: {why}", node.name))?;
        }
        Ok(())
    }

    fn find_outputs(&self, names: &[String]) -> Result<Vec<Port>, String> {
        let ports = self.find_ports(names)?;
        let mut seen = HashSet::new();
        match names.iter().find(|&name| !seen.insert(name)) {
            Some(name) => Err(format!("{name:?} is repeated")),
            None => Ok(ports),
        }
    }
}
