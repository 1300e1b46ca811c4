//! Fusion: ops that are recorded and not yet run.
//!
//! A recorded op returns an ordinary view of a storage that has no bytes yet, so views of it alias as
//! they always do. When any such storage is read, when the thread writes to a tensor, or when the
//! scope ends, every recorded result that is still referred to is computed. The rest never exist.

mod compose;
mod fused_loop;
mod fuser;
mod groups;
mod node;
mod run;

pub(crate) use node::Node;

use crate::error::{Error, Result};
use crate::explain::{self, Pass};
use crate::layout::checked_bytes;
use crate::runtime::fork::{generation, lock};
use crate::runtime::host;
use crate::runtime::locks::intersect;
use crate::storage::{Producer, Storage, View};
use node::{Arg, Source};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

/// What is pending is computed once there is this much, so that long functions take linear time
/// and do not hoard their inputs.
const MAX_NODES: usize = 200;
const MAX_HOARDED_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Pending {
    nodes: Vec<Node>,
    results: Vec<Weak<Storage>>,
    leaves: Vec<Arc<Storage>>,
}

impl Pending {
    fn find(&self, storage: &Arc<Storage>) -> Option<usize> {
        self.results.iter().rposition(|result| result.as_ptr() == Arc::as_ptr(storage))
    }

    fn source(&mut self, storage: Arc<Storage>) -> Source {
        if let Some(node) = self.find(&storage) {
            return Source::Node(node);
        }
        let known = self.leaves.iter().position(|leaf| Arc::ptr_eq(leaf, &storage));
        Source::Leaf(known.unwrap_or_else(|| {
            self.leaves.push(storage);
            self.leaves.len() - 1
        }))
    }

    fn is_full(&self) -> bool {
        let hoarded =
            self.leaves.iter().filter(|leaf| Arc::strong_count(leaf) == 1).map(|leaf| leaf.bytes);
        self.nodes.len() >= MAX_NODES || hoarded.sum::<usize>() > MAX_HOARDED_BYTES
    }

    /// Computes what is still referred to. The caller drops what this returns after unlocking (S5).
    fn flush(&mut self) -> Result<Pending> {
        let results: Vec<_> = self.results.iter().map(Weak::upgrade).collect();
        let live: Vec<bool> = results.iter().map(Option::is_some).collect();
        for pair in results.iter().zip(run::run(&self.nodes, &self.leaves, &live)?) {
            if let (Some(result), Some(computed)) = pair {
                result.fill(computed);
            }
        }
        Ok(std::mem::take(self))
    }
}

/// What is pending, and the fork generation in which it began.
struct Graph(Mutex<Pending>, usize);

impl Graph {
    /// Runs `body` on what is pending. It keeps the interpreter lock only if that needs no wait and
    /// `is_quick` agrees (S5).
    fn with<T>(
        &self,
        is_quick: impl FnOnce(&Pending) -> bool,
        body: impl FnOnce(&mut Pending) -> T,
    ) -> T {
        if let Some(mut pending) = self.0.try_lock().ok().filter(|pending| is_quick(pending)) {
            return body(&mut pending);
        }
        host::without_gil(|| body(&mut lock(&self.0)))
    }
}

impl Producer for Graph {
    fn produce(&self) -> Result<()> {
        if self.1 != generation()
            && matches!(self.0.try_lock(), Err(std::sync::TryLockError::WouldBlock))
        {
            bail!(Value, "fuse: another thread was computing this tensor when the process forked");
        }
        let is_quick = |pending: &Pending| {
            let work = |node: &Node| {
                node.shape.iter().product::<usize>().saturating_mul(16 + node.program.cost())
            };
            pending.nodes.iter().map(work).fold(0, usize::saturating_add) < host::HEAVY
        };
        self.with(is_quick, Pending::flush).map(drop)
    }
}

struct Scope {
    graph: Arc<Graph>,
    /// Memory that has been shared with another library since the scope began.
    exposed: Vec<(Weak<Storage>, Range<usize>)>,
}

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
    /// Whether `SCOPE` is set. Every op asks, and this is quicker to read.
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_recording() -> bool {
    RECORDING.get()
}

fn current() -> Option<Arc<Graph>> {
    is_recording()
        .then(|| SCOPE.with_borrow(|scope| scope.as_ref().map(|scope| scope.graph.clone())))
        .flatten()
}

/// Computes this thread's pending results. Anything that may write to a tensor calls this first.
pub(crate) fn flush() -> Result<()> {
    current().map_or(Ok(()), |graph| graph.produce())
}

/// Notes that another library may write to `view` from now on.
pub(crate) fn expose(view: &View) -> Result<()> {
    if is_recording() {
        let entry = (Arc::downgrade(&view.storage), view.addresses()?);
        SCOPE.with_borrow_mut(|scope| {
            if let Some(Scope { exposed, .. }) = scope {
                exposed.retain(|(storage, _)| storage.strong_count() > 0);
                exposed.push(entry);
            }
        });
    }
    Ok(())
}

/// Whether reading `view` must not be put off, because another library may write to it.
pub(crate) fn is_exposed(view: &View) -> bool {
    let Some(Ok(addresses)) = view.storage.ready().map(|_| view.addresses()) else { return false };
    let overlaps = |(storage, range): &(Weak<Storage>, Range<usize>)| {
        storage.strong_count() > 0 && intersect(range, &addresses)
    };
    SCOPE
        .with_borrow(|scope| scope.as_ref().is_some_and(|scope| scope.exposed.iter().any(overlaps)))
}

/// Records an op that is not empty, and returns its pending result. This thread must be recording.
pub(crate) fn record(node: Node<View>) -> Result<View> {
    let graph = current().expect("the thread is recording");
    let (shape, dtype) = (node.result_shape(), node.dtype());
    let bytes = checked_bytes(node.op, &shape, dtype.itemsize())?;
    for arg in node.args.iter().filter(|arg| arg.storage.ready().is_none()) {
        if graph.with(|_| true, |pending| pending.find(&arg.storage)).is_none() {
            // It is pending in another thread's scope.
            arg.storage.data()?;
        }
    }
    if graph.with(|_| true, |pending| pending.is_full()) {
        graph.produce()?;
    }
    let storage = Storage::pending(graph.clone(), bytes, node.device);
    graph.with(
        |_| true,
        |pending| {
            let arg = |View { storage, layout, dtype }| Arg {
                source: pending.source(storage),
                layout,
                dtype,
            };
            let node = node.map_args(arg);
            pending.nodes.push(node);
            pending.results.push(Arc::downgrade(&storage));
        },
    );
    Ok(View::dense(storage, &shape, dtype))
}

/// Runs `body`, and executes the ops in it in as few passes over memory as it can.
///
/// Values are those of running each op at once, apart from the order of floating-point sums. Results
/// that `body` drops are never stored. A nested call joins the outer one.
///
/// ```
/// let x = ndrs::Tensor::from_vec(vec![1u8, 2, 3], &[3])?;
/// let y = ndrs::fuse(|| (x.astype(ndrs::DType::F32)? * 0.5)? + 1)?;
/// assert_eq!(y.to_vec::<f32>()?, [1.5, 2.0, 2.5]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn fuse<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    if is_recording() {
        return body();
    }
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            RECORDING.set(false);
            drop(SCOPE.take());
        }
    }
    let graph = Arc::new(Graph(Mutex::default(), generation()));
    SCOPE.set(Some(Scope { graph: graph.clone(), exposed: vec![] }));
    RECORDING.set(true);
    let result = {
        let _close = Close;
        body()
    };
    // Even after an error, results may have escaped, and must not see later writes to their inputs.
    let flushed = graph.produce();
    let value = result?;
    flushed?;
    Ok(value)
}

/// Runs `body` as [`fuse`] does, and returns the passes over memory that it made.
pub fn explain<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<Vec<Pass>, E> {
    flush()?;
    let (result, passes) = explain::record(|| {
        let value = fuse(body)?;
        flush()?;
        Ok(value)
    });
    result.map(|_| passes)
}
