//! The ops that a scope has recorded, and the rules for when they are computed.

use super::node::{Arg, Node, Output, Source};
use super::repeats::share_reductions;
use super::run::{Stored, run};
use super::sample::Sample;
use super::writes::{self, History};
use crate::backend::task::Task;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::runtime::buffer::Buffer;
use crate::runtime::locks::{WriteWatch, intersect};
use crate::runtime::range_set::RangeSet;
use crate::storage::{Access, Leaf, Storage, View};
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::{Arc, Weak};

/// What is pending is computed once it comes to this many ops for each result that is still referred
/// to. So a long function takes bounded memory, and yet any number of images can wait for a `stack`.
const MAX_OPS_PER_RESULT: usize = 200;
/// It is also computed once it keeps this many bytes of inputs alive, and its results would take less.
const MAX_HOARDED_BYTES: usize = 256 << 20;
/// Those limits are checked after this many new ops or as many as there were, or after this many
/// bytes of new inputs.
const OPS_PER_CHECK: usize = 200;
const BYTES_PER_CHECK: usize = 64 << 20;
/// Writes may search this many values for each op that is recorded, which keeps time linear.
const SEARCHES_PER_OP: usize = 8;
/// Lists start with room for this many values, so that a short function never grows them.
const USUAL_VALUES: usize = 16;

/// A position in [`Pending::values`].
type Position = usize;

/// A storage that recorded ops read or give.
enum Value {
    Ready(Leaf),
    Op(Box<Op>),
}

struct Op {
    node: Node<Arg<Position>>,
    /// The pending storage that was returned for it.
    result: Weak<Storage>,
    /// The elements that writes have computed of it, without storing it.
    elements_computed: usize,
    /// For each operand that another library can write, its place among the operands, and a sample of
    /// it from when the op was recorded.
    samples: Vec<(usize, Sample)>,
}

impl Op {
    /// Whether a tensor still refers to its result.
    fn is_live(&self) -> bool {
        self.result.strong_count() > 0
    }

    fn sources(&self) -> impl Iterator<Item = Position> {
        self.node.args.iter().map(|arg| arg.source)
    }
}

#[derive(Default)]
pub(super) struct Pending {
    /// Each op comes after the values that it reads.
    values: Vec<Value>,
    /// The position of each storage, by its address. A value keeps that address from being reused.
    positions: BTreeMap<usize, Position>,
    /// Storages that are no longer needed. The caller drops them once it has unlocked (S5).
    pub released: Vec<Leaf>,
    /// Why the results that are still pending will never be computed, if they will not.
    failure: Option<String>,
    /// A watch on the large arguments, if there are any. Those that are shared are sampled.
    arguments: Option<WriteWatch>,

    /// At least the memory that is read by the ops among the first `indexed` values.
    read_addresses: RangeSet,
    indexed: usize,
    search_budget: usize,

    /// The ops that the last check left, and the ops and the bytes that have been added since.
    checked_ops: usize,
    new_ops: usize,
    new_bytes: usize,
}

fn key(storage: *const Storage) -> usize {
    storage.addr()
}

impl Pending {
    pub fn new(arguments: Option<WriteWatch>) -> Pending {
        Pending { arguments, ..Pending::default() }
    }

    /// Whether `storage` is the result of an op here, or is read by one.
    pub fn contains(&self, storage: &Arc<Storage>) -> bool {
        self.positions.contains_key(&key(Arc::as_ptr(storage)))
    }

    /// Fails if [`abandon`](Self::abandon) has been called.
    pub fn check_not_abandoned(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::Value(failure)))
    }

    /// Computes whichever results still can be, and gives up on the rest. Their inputs are about to
    /// be left unguarded, so computing them later could give wrong values.
    pub fn abandon(&mut self, reason: &str) {
        for at in 0..self.values.len() {
            if self.op(at).is_some_and(Op::is_live) {
                // A result that fails here reports `reason` when it is read.
                let _ = self.compute(&[at]);
            }
        }
        self.clear();
        self.arguments = None;
        self.failure = Some(format!("fuse: a result could not be computed: {reason}"));
    }

    /// Records an op that will fill `result`. Each operand is ready, or pending here.
    pub fn record(&mut self, node: &Node<View>, result: &Arc<Storage>) -> Result<()> {
        self.enforce_limits()?;
        let mut samples = vec![];
        for (place, view) in node.args.iter().enumerate() {
            if self.arguments.is_some() && view.storage.is_shared() && node.device == Device::Cpu {
                samples.push((place, Sample::of(view)?));
            }
        }
        self.values.reserve(USUAL_VALUES);
        let node = node.map_args(|view| self.add_operand(view));
        let op = Op { node, result: Arc::downgrade(result), elements_computed: 0, samples };
        self.positions.insert(key(Arc::as_ptr(result)), self.values.len());
        self.values.push(Value::Op(Box::new(op)));
        self.new_ops += 1;
        self.search_budget += SEARCHES_PER_OP;
        Ok(())
    }

    /// Computes every result that is still referred to, and forgets the rest.
    pub fn flush(&mut self) -> Result<()> {
        let live = (0..self.values.len()).filter(|&at| self.op(at).is_some_and(Op::is_live));
        self.compute(&live.collect::<Vec<_>>())?;
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        let mut released = std::mem::take(&mut self.released);
        let empty = Pending::new(self.arguments.take());
        for value in std::mem::replace(self, empty).values {
            if let Value::Ready(storage) = value {
                released.push(storage);
            }
        }
        self.released = released;
    }

    /// Gives `destination` its memory, and computes the results that a write to it would change.
    pub fn prepare_write(&mut self, destination: &View) -> Result<()> {
        let position = self.positions.get(&key(Arc::as_ptr(&destination.storage))).copied();
        if let Some(position) = position {
            self.allocate_if_zeros(position)?;
        }
        let pending_destination = position.filter(|&position| self.op(position).is_some());
        // Memory that does not exist yet is read only through its op.
        let mut addresses = 0..0;
        if pending_destination.is_none() {
            addresses = destination.addresses()?;
            self.index_reads();
            if !self.read_addresses.overlaps(&addresses) {
                return Ok(());
            }
        }
        if self.values.len() > 2 * OPS_PER_CHECK + self.search_budget {
            return self.flush();
        }
        self.search_budget = self.search_budget.saturating_sub(self.values.len());
        self.compute(&self.live_dependents(pending_destination, &addresses))?;
        self.collect_garbage();
        Ok(())
    }

    /// Runs independent tasks, each with one store, computing their pending inputs on the way. Those
    /// stay pending. No op here reads what the tasks write.
    pub fn write(&mut self, op: &'static str, tasks: Vec<Task>) -> Result<()> {
        let mut writes = Vec::with_capacity(tasks.len());
        for task in tasks {
            let (node, destination) = writes::into_node(op, task);
            writes.push((node.map_args(|view| self.add_operand(view)), destination));
        }
        let roots = writes.iter().flat_map(|(node, _)| &node.args).map(|arg| arg.source);
        let needed = self.needed_ops(roots);
        self.check_samples(&needed)?;
        let mut nodes = self.extract(&needed);
        let history_of =
            |op: &Op| History { is_live: op.is_live(), elements_computed: op.elements_computed };
        let history: Vec<_> = needed.iter().filter_map(|&at| self.op(at)).map(history_of).collect();

        let mut destinations = Vec::with_capacity(writes.len());
        let mut elements: usize = 0;
        for (node, destination) in writes {
            elements = elements.saturating_add(node.size());
            nodes.push(renumber(&node, &needed));
            destinations.push(destination);
        }
        let outputs = writes::choose_outputs(&nodes, &history, destinations);
        let stored = run(op, &nodes, &outputs, &|at| self.storage(at))?;
        for &at in &needed {
            if let Value::Op(op) = &mut self.values[at] {
                op.elements_computed += elements.min(op.node.size());
            }
        }
        self.keep(&needed, stored);
        Ok(())
    }

    fn op(&self, at: Position) -> Option<&Op> {
        match &self.values[at] {
            Value::Op(op) => Some(op),
            Value::Ready(_) => None,
        }
    }

    fn storage(&self, at: Position) -> Arc<Storage> {
        match &self.values[at] {
            Value::Ready(storage) => Arc::clone(storage),
            Value::Op(_) => unreachable!("a leaf is a value that is ready"),
        }
    }

    fn add_operand(&mut self, View { storage, layout, dtype, .. }: &View) -> Arg<Position> {
        let next = self.values.len();
        let source = *self.positions.entry(key(Arc::as_ptr(storage))).or_insert(next);
        if source == next {
            self.new_bytes = self.new_bytes.saturating_add(storage.bytes);
            self.values.push(Value::Ready(Leaf::new(Arc::clone(storage))));
        }
        Arg { source, layout: layout.clone(), dtype: *dtype }
    }

    /// Stores the ops at `targets`, which are in order.
    fn compute(&mut self, targets: &[Position]) -> Result<()> {
        if targets.is_empty() {
            return Ok(());
        }
        let needed = self.needed_ops(targets.iter().copied());
        self.check_samples(&needed)?;
        let mut nodes = self.extract(&needed);
        share_reductions(&mut nodes);
        let mut outputs = Vec::with_capacity(needed.len());
        for &at in &needed {
            outputs.push(if targets.binary_search(&at).is_ok() {
                Output::Kept
            } else if self.op(at).is_some_and(Op::is_live) {
                Output::KeptIfStored
            } else {
                Output::Temporary
            });
        }
        let stored = run("fuse", &nodes, &outputs, &|at| self.storage(at))?;
        self.keep(&needed, stored);
        Ok(())
    }

    /// Fails if an operand of the `needed` ops has visibly changed since its op was recorded.
    ///
    /// Another thread's write through ndrs can change one too, if it began before the op was recorded.
    /// The two were then in a race, so either order is right, and it is no error.
    fn check_samples(&self, needed: &[Position]) -> Result<()> {
        for op in needed.iter().filter_map(|&at| self.op(at)) {
            for &(place, sample) in &op.samples {
                let Arg { source, layout, dtype } = op.node.args[place].clone();
                let now = Sample::of(&View::new(self.storage(source), layout, dtype))?;
                if now != sample && !self.arguments.as_ref().is_some_and(WriteWatch::has_seen_write)
                {
                    bail!(
                        Value,
                        "fuse: another library wrote to an argument after {} had been applied to it, \
                         but before that was computed; call asarray on the array inside the function, \
                         so that it is read at once",
                        op.node.op
                    );
                }
            }
        }
        Ok(())
    }

    /// The ops among `roots` and all that those depend on, in order.
    fn needed_ops(&self, roots: impl Iterator<Item = Position>) -> Vec<Position> {
        let mut to_visit = BinaryHeap::with_capacity(USUAL_VALUES);
        to_visit.extend(roots);
        let mut needed = Vec::with_capacity(USUAL_VALUES);
        while let Some(at) = to_visit.pop() {
            // Positions come in falling order, so one that two ops read comes twice in a row.
            if let Some(op) = self.op(at).filter(|_| needed.last() != Some(&at)) {
                needed.push(at);
                to_visit.extend(op.sources());
            }
        }
        needed.reverse();
        needed
    }

    /// Copies of the `needed` ops, as a graph of their own.
    fn extract(&self, needed: &[Position]) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(needed.len() + 1);
        for op in needed.iter().filter_map(|&at| self.op(at)) {
            nodes.push(renumber(&op.node, needed));
        }
        nodes
    }

    /// Replaces those of the `needed` ops that have been stored by their storages.
    fn keep(&mut self, needed: &[Position], stored: Stored) {
        for (&at, computed) in needed.iter().zip(stored) {
            if let Some(computed) = computed {
                self.make_ready(at, computed);
            }
        }
    }

    fn make_ready(&mut self, at: Position, computed: Arc<Storage>) {
        let Some(op) = self.op(at) else { return };
        let storage = match op.result.upgrade() {
            Some(result) => {
                result.fill(computed);
                result
            }
            None => {
                self.positions.remove(&key(op.result.as_ptr()));
                computed
            }
        };
        if let Some(data) = storage.ready().filter(|_| at < self.indexed) {
            // Ops that were indexed while this was pending may read it.
            self.read_addresses.insert(data.address()..data.address() + storage.bytes);
        }
        self.new_bytes = self.new_bytes.saturating_add(storage.bytes);
        self.values[at] = Value::Ready(Leaf::new(storage));
    }

    /// Gives a pending `zeros` or `empty` its memory as an eager one gets it, with no pass.
    fn allocate_if_zeros(&mut self, at: Position) -> Result<()> {
        if let Some(Op { node, .. }) = self.op(at)
            && node.is_zeros_in_main_memory()
        {
            let data = Buffer::zeroed(node.op, node.bytes())?.into();
            self.make_ready(at, Storage::new(data, node.bytes(), node.device, Access::Writable));
        }
        Ok(())
    }

    /// The addresses that an operand reads, unless it is pending.
    fn addresses(&self, arg: &Arg<Position>) -> Option<Range<usize>> {
        let Value::Ready(storage) = &self.values[arg.source] else { return None };
        let base = storage.ready()?.address();
        let span = arg.layout.span(arg.dtype.itemsize());
        Some(base + span.start..base + span.end)
    }

    /// Brings `read_addresses` up to date. Only writes need it, so recording does not.
    fn index_reads(&mut self) {
        let mut read_addresses = std::mem::take(&mut self.read_addresses);
        for op in (self.indexed..self.values.len()).filter_map(|at| self.op(at)) {
            for addresses in op.node.args.iter().filter_map(|arg| self.addresses(arg)) {
                read_addresses.insert(addresses);
            }
        }
        self.read_addresses = read_addresses;
        self.indexed = self.values.len();
    }

    /// The live ops that are `changed`, or depend on it or on the memory at `addresses`.
    fn live_dependents(
        &self,
        changed: Option<Position>,
        addresses: &Range<usize>,
    ) -> Vec<Position> {
        let mut depends = vec![false; self.values.len()];
        let mut live = vec![];
        for at in 0..self.values.len() {
            let Some(op) = self.op(at) else { continue };
            let reads_change = op.node.args.iter().any(|arg| match self.addresses(arg) {
                Some(read) => intersect(&read, addresses),
                None => depends[arg.source],
            });
            depends[at] = reads_change || changed == Some(at);
            if depends[at] && op.is_live() {
                live.push(at);
            }
        }
        live
    }

    /// Every so often, forgets what is no longer needed, and computes the rest if that is too much.
    fn enforce_limits(&mut self) -> Result<()> {
        if self.new_ops < OPS_PER_CHECK.max(self.checked_ops) && self.new_bytes < BYTES_PER_CHECK {
            return Ok(());
        }
        self.collect_garbage();
        let mut ops = 0;
        let mut results = 0;
        let mut result_bytes: usize = 0;
        let mut hoarded_bytes: usize = 0;
        for value in &self.values {
            match value {
                Value::Op(op) if op.is_live() => {
                    ops += 1;
                    results += 1;
                    result_bytes = result_bytes.saturating_add(op.node.bytes());
                }
                Value::Op(_) => ops += 1,
                Value::Ready(storage) if Arc::strong_count(storage) == 1 => {
                    hoarded_bytes = hoarded_bytes.saturating_add(storage.bytes);
                }
                Value::Ready(_) => {}
            }
        }
        let is_hoarding = hoarded_bytes > MAX_HOARDED_BYTES.max(result_bytes);
        if is_hoarding || ops >= MAX_OPS_PER_RESULT * results.max(1) {
            self.flush()?;
            ops = 0;
        }
        self.checked_ops = ops;
        self.new_ops = 0;
        self.new_bytes = 0;
        Ok(())
    }

    /// Forgets the values that no tensor refers to, and that no live op depends on.
    fn collect_garbage(&mut self) {
        let mut is_needed = vec![false; self.values.len()];
        for (at, value) in self.values.iter().enumerate().rev() {
            match value {
                Value::Ready(storage) => is_needed[at] |= Arc::strong_count(storage) > 1,
                Value::Op(op) if is_needed[at] || op.is_live() => {
                    is_needed[at] = true;
                    for source in op.sources() {
                        is_needed[source] = true;
                    }
                }
                Value::Op(_) => {}
            }
        }
        self.retain(&is_needed);
    }

    /// Keeps the values that are marked, which must include those that they read.
    fn retain(&mut self, is_needed: &[bool]) {
        self.positions.clear();
        self.read_addresses = RangeSet::default();
        self.indexed = 0;
        let mut moved_to: Vec<Position> = Vec::with_capacity(self.values.len());
        for (mut value, &is_needed) in std::mem::take(&mut self.values).into_iter().zip(is_needed) {
            moved_to.push(self.values.len());
            if !is_needed {
                if let Value::Ready(storage) = value {
                    self.released.push(storage);
                }
                continue;
            }
            let storage = match &mut value {
                Value::Ready(storage) => Arc::as_ptr(storage),
                Value::Op(op) => {
                    for arg in &mut op.node.args {
                        arg.source = moved_to[arg.source];
                    }
                    op.result.as_ptr()
                }
            };
            self.positions.insert(key(storage), self.values.len());
            self.values.push(value);
        }
    }
}

/// An op as part of a graph that holds the `needed` ops, in which all other values are leaves.
#[inline]
fn renumber(node: &Node<Arg<Position>>, needed: &[Position]) -> Node {
    node.map_args(|arg| {
        let source = match needed.binary_search(&arg.source) {
            Ok(index) => Source::Node(index),
            Err(_) => Source::Leaf(arg.source),
        };
        Arg { source, layout: arg.layout.clone(), dtype: arg.dtype }
    })
}
