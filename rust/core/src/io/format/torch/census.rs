//! Finds the nodes of a pickle that lead to tensors, so that the rest need never be looked at.

use super::pickle::{Node, Object, Pickle, Value};
use super::storage::storage_fields;

/// The most that can be reached from a value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Reach {
    Nothing,
    NumpyArrays,
    Tensors,
}

pub(super) struct Census(Vec<Reach>);

impl Census {
    /// Takes time in proportion to the pickle's length, whatever it shares.
    pub fn new(pickle: &Pickle) -> Result<Census, String> {
        let own: Vec<Reach> = pickle.nodes.iter().map(|node| own_reach(pickle, node)).collect();

        // Each reference that can be reached from the root, as a child and its parent.
        let mut references = Vec::new();
        let mut is_reached = vec![false; own.len()];
        let mut pending = Vec::new();
        if let Value::Node(root) = pickle.root {
            is_reached[root] = true;
            pending.push(root);
        }
        while let Some(parent) = pending.pop() {
            pickle.nodes[parent].for_each_child(|child| {
                let Value::Node(child) = child else { return };
                references.push((child, parent));
                if !std::mem::replace(&mut is_reached[child], true) {
                    pending.push(child);
                }
            });
        }
        references.sort_unstable();

        let mut reach = own;
        for position in 0..reach.len() {
            if reach[position] == Reach::Tensors && !is_reached[position] {
                return Err("it holds tensors that only running its code would put in place".into());
            }
            if reach[position] != Reach::Nothing {
                pending.push(position);
            }
        }
        // A node comes back only when its reach grows, which happens at most twice.
        while let Some(child) = pending.pop() {
            let first = references.partition_point(|&(other, _)| other < child);
            for &(_, parent) in references[first..].iter().take_while(|(other, _)| *other == child)
            {
                if reach[parent] < reach[child] {
                    reach[parent] = reach[child];
                    pending.push(parent);
                }
            }
        }
        Ok(Census(reach))
    }

    pub fn reach(&self, value: Value) -> Reach {
        let Value::Node(position) = value else { return Reach::Nothing };
        self.0[position]
    }

    pub fn has_tensors(&self, value: Value) -> bool {
        self.reach(value) == Reach::Tensors
    }
}

/// What a node is by itself.
fn own_reach(pickle: &Pickle, node: &Node) -> Reach {
    if storage_fields(pickle, node).is_some() {
        return Reach::Tensors;
    }
    let Node::Object(object) = node else { return Reach::Nothing };
    match pickle.global(object.callable) {
        // Some tensors have no storage, or have it inside the pickle.
        Some(("torch._utils", name)) if name.starts_with("_rebuild_") => Reach::Tensors,
        Some(("torch._tensor", name)) if name.starts_with("_rebuild_") => Reach::Tensors,
        Some(("torch.storage", "_load_from_bytes")) => Reach::Tensors,
        _ if is_numpy_array(pickle, object) => Reach::NumpyArrays,
        _ => Reach::Nothing,
    }
}

pub(super) fn is_numpy_array(pickle: &Pickle, object: &Object) -> bool {
    let Some((module, name)) = pickle.global(object.callable) else { return false };
    module.starts_with("numpy.") && matches!(name, "_reconstruct" | "_frombuffer")
}
