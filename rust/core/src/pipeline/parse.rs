//! Checks a graph file, and puts its nodes in order.

use super::value::{Keys, Value, name};
use super::{Graph, Kernels, Node, Port, kernels};
use std::collections::{BTreeSet, HashMap, HashSet};

const MAX_PORTS: usize = 10_000;
const MAX_INPUTS: usize = 128;

/// lmflow's keys that say only how to schedule or observe the work.
const GRAPH_HINTS: [&str; 7] = [
    "executors",
    "max_queue_size",
    "max_queued_packets",
    "watchdog_ms",
    "buffer_pool_max_bytes",
    "stats",
    "stats_timing",
];
const NODE_HINTS: [&str; 3] = ["executor", "max_in_flight", "input_queues"];
/// Those that change what is computed, with the values that do not.
const GRAPH_FEATURES: [(&str, &[&str]); 2] = [("include", &[]), ("subgraphs", &[])];
const NODE_FEATURES: [(&str, &[&str]); 8] = [
    ("input_policy", &["sync"]),
    ("on_error", &["abort"]),
    ("type", &[]),
    ("back_edges", &[]),
    ("rate", &[]),
    ("routes", &[]),
    ("mode", &["first"]),
    ("unmatched", &["drop"]),
];

fn check_keys(
    keys: &Keys,
    own: &[&str],
    hints: &[&str],
    features: &[(&str, &[&str])],
) -> Result<(), String> {
    for &(feature, harmless) in features {
        let value = match keys.get(feature) {
            Some(Value::Map(policy)) if feature == "input_policy" => policy.get("type"),
            value => value,
        };
        // With one input there is nothing to wait for.
        let lone = |text: &str| {
            (feature, text) == ("input_policy", "immediate") && keys.list("input_ports").len() == 1
        };
        match value {
            None | Some(Value::Int(0) | Value::Float(0.0)) => {}
            Some(Value::List(items)) if items.is_empty() => {}
            Some(Value::Map(items)) if items.is_empty() => {}
            Some(Value::Text(text))
                if text.is_empty() || harmless.contains(&&text[..]) || lone(text) => {}
            Some(text @ Value::Text(_)) => {
                return Err(format!("lmflow's {feature} {text} is not supported"));
            }
            Some(_) => return Err(format!("lmflow's {feature} is not supported")),
        }
    }
    let known: Vec<&str> =
        own.iter().chain(hints).copied().chain(features.iter().map(|feature| feature.0)).collect();
    keys.allow(&known, "key")
}

/// The names in a list of ports. Those that share a tag are in the order of their indices.
fn ports(keys: &Keys, key: &str) -> Result<Vec<String>, String> {
    let (mut tags, mut ports) = (HashMap::<String, (usize, usize)>::new(), vec![]);
    for written in keys.list(key) {
        let written = name(written, "a port")?;
        let malformed = || format!("the port {written:?} is not name, TAG:name or TAG:index:name");
        let (tag, index, name) = match written.split(':').collect::<Vec<_>>()[..] {
            [.., ""] => return Err(malformed()),
            [name] => ("", None, name),
            [tag, name] => (tag, None, name),
            [tag, index, name] => {
                (tag, Some(index.parse::<usize>().map_err(|_| malformed())?), name)
            }
            _ => return Err(malformed()),
        };
        let (rank, count) = tags.entry(tag.into()).or_insert((ports.len(), 0));
        ports.push(((*rank, index.unwrap_or(*count)), name.to_string()));
        *count += 1;
    }
    ports.sort();
    if let Some(pair) = ports.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!(
            "the ports {:?} and {:?} have the same tag and index",
            pair[0].1, pair[1].1
        ));
    }
    Ok(ports.into_iter().map(|port| port.1).collect())
}

/// The ports so far, each with the node that produces it.
#[derive(Default)]
struct Producers {
    names: Vec<String>,
    found: HashMap<String, (Port, Option<usize>)>,
}

impl Producers {
    fn add(
        &mut self,
        names: Vec<String>,
        node: Option<usize>,
        nodes: &[Node],
    ) -> Result<Vec<Port>, String> {
        let first = self.names.len();
        for name in names {
            if let Some((_, other)) = self.found.insert(name.clone(), (self.names.len(), node)) {
                let other = other.map_or("the graph's input".into(), |other| {
                    nodes
                        .get(other)
                        .map_or("this node".into(), |other| format!("node {:?}", other.name))
                });
                return Err(format!("the port {name:?} has two producers; the other is {other}"));
            }
            self.names.push(name);
        }
        Ok((first..self.names.len()).collect())
    }

    fn find(&self, names: &[String]) -> Result<Vec<Port>, String> {
        names
            .iter()
            .map(|name| {
                Ok(self
                    .found
                    .get(name)
                    .ok_or_else(|| format!("the port {name:?} has no producer"))?
                    .0)
            })
            .collect()
    }
}

pub(super) fn graph(document: &Value, kernels: &Kernels) -> Result<Graph, String> {
    let top = Keys::of(Some(document), "the graph")?;
    check_keys(&top, &["nodes", "input_ports", "output_ports"], &GRAPH_HINTS, &GRAPH_FEATURES)?;
    let (mut producers, mut nodes, mut reads) = (Producers::default(), vec![], vec![]);
    let inputs = producers.add(ports(&top, "input_ports")?, None, &nodes)?.len();
    if !(1..=MAX_INPUTS).contains(&inputs) {
        return Err(format!("the graph needs from 1 to {MAX_INPUTS} input_ports, not {inputs}"));
    }
    for (at, node) in top.list("nodes").iter().enumerate() {
        let keys = Keys::of(Some(node), &format!("node {}", at + 1))?;
        let given = keys.text("name").map_err(|why| format!("node {}: {why}", at + 1))?;
        let name = given.filter(|name| !name.is_empty()).unwrap_or(format!("#{}", at + 1));
        let mut parts = || {
            check_keys(
                &keys,
                &["name", "kernel", "input_ports", "output_ports", "options"],
                &NODE_HINTS,
                &NODE_FEATURES,
            )?;
            let (from, to) = (ports(&keys, "input_ports")?, ports(&keys, "output_ports")?);
            let kernel = keys.text("kernel")?.ok_or("it names no kernel")?;
            let function = kernels::find(
                &kernel,
                &Keys::of(keys.get("options"), "options")?,
                [from.len(), to.len()],
                kernels,
            )?;
            reads.push(from);
            Ok::<_, String>((producers.add(to, Some(at), &nodes)?, kernel, function))
        };
        let (outputs, kernel, function) = parts().map_err(|why| format!("node {name:?}: {why}"))?;
        nodes.push(Node { name, kernel, inputs: vec![], outputs, function });
        if producers.names.len().max(nodes.len()) > MAX_PORTS {
            return Err(format!("the graph is past the limit of {MAX_PORTS} nodes or ports"));
        }
    }
    for (node, names) in nodes.iter_mut().zip(reads) {
        node.inputs =
            producers.find(&names).map_err(|why| format!("node {:?}: {why}", node.name))?;
    }
    let outputs = producers
        .find(&ports(&top, "output_ports")?)
        .map_err(|why| format!("output_ports: {why}"))?;
    let mut seen = HashSet::new();
    if let Some(&twice) = outputs.iter().find(|&port| !seen.insert(port)) {
        return Err(format!("output_ports: {:?} is repeated", producers.names[twice]));
    }
    let queue_size = match top.get("max_queue_size") {
        None | Some(Value::Int(0)) => 100,
        Some(&Value::Int(size @ 1..)) => size.try_into().unwrap_or(usize::MAX),
        Some(other) => return Err(format!("max_queue_size must be a whole number, not {other}")),
    };
    let producer: Vec<Option<usize>> =
        producers.names.iter().map(|name| producers.found[name].1).collect();
    Ok(Graph {
        nodes: in_order(nodes, &producer)?,
        ports: producers.names,
        inputs,
        outputs,
        queue_size,
    })
}

/// The nodes with each after those that it reads, and otherwise as written.
fn in_order(nodes: Vec<Node>, producer: &[Option<usize>]) -> Result<Vec<Node>, String> {
    let sources = |node: usize| nodes[node].inputs.iter().filter_map(|&port| producer[port]);
    let (mut readers, mut waiting) = (vec![vec![]; nodes.len()], vec![0; nodes.len()]);
    for (node, source) in
        (0..nodes.len()).flat_map(|node| sources(node).map(move |source| (node, source)))
    {
        readers[source].push(node);
        waiting[node] += 1;
    }
    let (mut ready, mut order): (BTreeSet<usize>, _) =
        ((0..nodes.len()).filter(|&node| waiting[node] == 0).collect(), vec![]);
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &reader in &readers[node] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
        // Going back from any stuck node leads into a cycle.
        let (mut seen, mut back) = (
            HashSet::new(),
            std::iter::successors(Some(stuck), |&node| {
                sources(node).find(|&source| waiting[source] > 0)
            }),
        );
        let inside = back.find(|&node| !seen.insert(node)).unwrap_or(stuck);
        return Err(format!(
            "node {:?}: it is in a cycle, so it needs its own output",
            nodes[inside].name
        ));
    }
    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|node| nodes[node].take()).collect())
}
