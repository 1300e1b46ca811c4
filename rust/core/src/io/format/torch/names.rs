//! Walks the containers of a pickle, and names each tensor by the keys and positions that lead to it.

use super::census::{Census, Reach, is_numpy_array};
use super::pickle::{Node, Object, Pickle, Value};
use super::storage::Storages;
use super::tensor::{NoTensor, Tensors};
use crate::io::entry::{Entry, OpaqueKind, TensorInfo};

/// Containers that hold tensors may nest this deep.
const MAX_DEPTH: usize = 64;
const MAX_TENSORS: usize = 250_000;
/// The most items and bytes of names that a walk may meet. A container counts each time that it is
/// reached.
const MAX_WORK: usize = 50_000_000;
/// The tensors may be this many times as large as their storages, and [`FREE_BYTES`] more. Tied and
/// expanded tensors are larger, and a conversion writes them out in full.
const MAX_EXPANSION: u64 = 256;
const FREE_BYTES: u64 = 1 << 30;

/// Every tensor of a pickle, and an opaque entry for anything else that holds one.
pub(super) fn list_tensors(
    pickle: &Pickle,
    storages: &Storages,
) -> Result<Vec<TensorInfo>, String> {
    let census = Census::new(pickle)?;
    let tensors = Tensors { pickle, census: &census, storages };
    let mut walk =
        Walk { pickle, census: &census, tensors, path: Vec::new(), work: 0, found: vec![] };
    walk.visit(pickle.root)?;

    let stored = total(storages.by_key.values().map(|storage| storage.nbytes));
    let expanded = total(walk.found.iter().map(TensorInfo::nbytes));
    if expanded.saturating_sub(FREE_BYTES) / MAX_EXPANSION > stored {
        return Err(format!(
            "its tensors repeat {stored} bytes to make {expanded}, which is past the limit of \
             {MAX_EXPANSION} times and 1 GiB"
        ));
    }
    Ok(walk.found)
}

fn total(sizes: impl Iterator<Item = usize>) -> u64 {
    sizes.fold(0, |sum, size| sum.saturating_add(size as u64))
}

struct Walk<'a> {
    pickle: &'a Pickle,
    census: &'a Census,
    tensors: Tensors<'a>,
    /// The keys from the root to the value that is being visited.
    path: Vec<String>,
    work: usize,
    found: Vec<TensorInfo>,
}

impl Walk<'_> {
    fn visit(&mut self, value: Value) -> Result<(), String> {
        if self.census.reach(value) == Reach::Nothing {
            return Ok(());
        }
        if self.path.len() > MAX_DEPTH {
            return Err(format!(
                "its containers hold themselves, or nest past the limit of {MAX_DEPTH}"
            ));
        }
        match self.pickle.node(value) {
            Some(Node::Sequence(items)) => self.visit_items(items),
            Some(Node::Dict(entries)) => self.visit_entries(entries),
            Some(Node::Object(object)) => self.visit_object(value, object),
            _ => self.add_leaf(value),
        }
    }

    fn visit_object(&mut self, value: Value, object: &Object) -> Result<(), String> {
        self.spend(object.state.len())?;
        let has_tensors = |&value: &Value| self.census.has_tensors(value);
        let has_other_tensors =
            has_tensors(&object.callable) || object.state.iter().any(has_tensors);
        if !has_other_tensors && let Some(entries) = self.python_2_entries(object) {
            return self.visit_entries(&entries);
        }
        // A subclass of dict or list, such as OrderedDict, is filled as those are.
        let is_container = !object.entries.is_empty() || !object.items.is_empty();
        if is_container && !has_other_tensors && !has_tensors(&object.arguments) {
            self.visit_entries(&object.entries)?;
            return self.visit_items(&object.items);
        }
        if has_tensors(&value) || is_numpy_array(self.pickle, object) {
            return self.add_leaf(value);
        }
        Ok(())
    }

    /// Python 2 gives an OrderedDict its entries as an argument, which is a list of pairs.
    fn python_2_entries(&self, object: &Object) -> Option<Vec<(Value, Value)>> {
        let is_ordered_dict =
            self.pickle.global(object.callable)? == ("collections", "OrderedDict");
        if !is_ordered_dict || !object.entries.is_empty() || !object.items.is_empty() {
            return None;
        }
        let &[pairs] = self.pickle.sequence(object.arguments)? else { return None };
        let mut entries = Vec::new();
        for &pair in self.pickle.sequence(pairs)? {
            entries.push(match self.pickle.sequence(pair) {
                Some(&[key, value]) => (key, value),
                _ => (Value::Other, pair),
            });
        }
        Some(entries)
    }

    fn visit_items(&mut self, items: &[Value]) -> Result<(), String> {
        self.spend(items.len())?;
        for (position, &item) in items.iter().enumerate() {
            if self.census.reach(item) != Reach::Nothing {
                self.visit_under(position.to_string(), item)?;
            }
        }
        Ok(())
    }

    fn visit_entries(&mut self, entries: &[(Value, Value)]) -> Result<(), String> {
        self.spend(entries.len())?;
        let mut named = Vec::new();
        for &(key, value) in entries {
            if self.census.reach(value) == Reach::Nothing && !self.census.has_tensors(key) {
                continue;
            }
            let name = match (key, self.pickle.text(key)) {
                (_, Some(text)) => text.into(),
                (Value::Int(number), _) => number.to_string(),
                _ => {
                    return self.add_unsupported("dict whose keys are not text or integers".into());
                }
            };
            self.spend(name.len())?;
            named.push((name, value));
        }
        for (name, value) in named {
            self.visit_under(name, value)?;
        }
        Ok(())
    }

    fn visit_under(&mut self, key: String, value: Value) -> Result<(), String> {
        self.path.push(key);
        self.visit(value)?;
        self.path.pop();
        Ok(())
    }

    fn add_leaf(&mut self, value: Value) -> Result<(), String> {
        match self.tensors.read(value) {
            Ok(tensor) => self.add(tensor),
            Err(NoTensor::Unsupported(kind)) => self.add_unsupported(kind),
            Err(NoTensor::Invalid(reason)) => Err(format!("{:?}: {reason}", self.path.join("."))),
        }
    }

    fn add_unsupported(&mut self, kind: String) -> Result<(), String> {
        if self.path.is_empty() {
            return Err(format!(
                "it holds a pickled {kind}, and ndrs reads only dense tensors and plain containers \
                 of them, such as a model's state_dict()"
            ));
        }
        let kind = OpaqueKind::Pickled(kind);
        self.add(TensorInfo::of_bytes(String::new(), kind, Vec::new(), Entry::bytes(0, 0), None))
    }

    fn add(&mut self, mut tensor: TensorInfo) -> Result<(), String> {
        if self.found.len() == MAX_TENSORS {
            return Err(format!("it names more tensors than the limit of {MAX_TENSORS}"));
        }
        tensor.name = self.path.join(".");
        self.spend(tensor.name.len())?;
        self.found.push(tensor);
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Result<(), String> {
        self.work += work;
        if self.work > MAX_WORK {
            return Err(format!(
                "its containers repeat past the limit of {MAX_WORK} items and bytes of names"
            ));
        }
        Ok(())
    }
}
