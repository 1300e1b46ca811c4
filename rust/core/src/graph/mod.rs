//! Fusion: ops that are recorded and not yet run.
//!
//! A recorded op returns an ordinary view of a storage that has no bytes yet, so views of it alias as
//! they always do. When any such storage is read, or when the scope ends, every recorded result that
//! is still referred to is computed. The rest never exist. A write first computes the results that it
//! would change, and computes its own pending operands straight into the destination.
//!
//! `pending` holds the ops. To run some, `fuser` gathers them into loops, `groups` gathers those into
//! passes, and `run` gives them memory.

mod compose;
mod fused_loop;
mod fuser;
mod groups;
mod node;
mod pending;
mod run;
mod writes;

pub(crate) use node::Node;

use crate::backend::parts;
use crate::backend::task::Task;
use crate::error::{Error, Result};
use crate::explain::{self, Pass};
use crate::layout::checked_bytes;
use crate::runtime::fork::{generation, lock};
use crate::runtime::host;
use crate::runtime::locks::intersect;
use crate::storage::{Producer, Storage, View};
use pending::Pending;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};

/// What one scope has pending. Other threads reach it through its results.
struct Graph {
    pending: Mutex<Pending>,
    /// The fork generation in which the scope began.
    generation: usize,
}

impl Graph {
    /// Runs `body` on what is pending. Any wait for that is without the interpreter lock (S5).
    fn with<T>(&self, body: impl FnOnce(&mut Pending) -> T) -> T {
        let run = |mut pending: MutexGuard<Pending>| {
            let result = body(&mut pending);
            (result, std::mem::take(&mut pending.released))
        };
        let (result, _released) = match self.pending.try_lock() {
            Ok(pending) => run(pending),
            Err(TryLockError::Poisoned(poisoned)) => run(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => host::without_gil(|| run(lock(&self.pending))),
        };
        result
    }

    /// Computes `view` if it is pending in another thread's scope.
    fn adopt(&self, view: &View) -> Result<()> {
        if is_pending(view) && !self.with(|pending| pending.contains(&view.storage)) {
            view.storage.data()?;
        }
        Ok(())
    }
}

impl Producer for Graph {
    fn produce(&self) -> Result<()> {
        let has_forked = self.generation != generation();
        if has_forked && matches!(self.pending.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!(Value, "fuse: another thread was computing this tensor when the process forked");
        }
        self.with(Pending::flush)
    }
}

/// Memory that has been shared with another library since the scope began.
struct Exposed {
    storage: Weak<Storage>,
    addresses: Range<usize>,
}

impl Exposed {
    fn is_live(&self) -> bool {
        self.storage.strong_count() > 0
    }
}

struct Scope {
    graph: Arc<Graph>,
    exposed: Vec<Exposed>,
}

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
    /// Whether `SCOPE` is set. Every op asks, and this is quicker to read.
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_recording() -> bool {
    RECORDING.get()
}

/// Whether `view` has yet to be computed, in this thread's scope or in another's.
pub(crate) fn is_pending(view: &View) -> bool {
    view.storage.ready().is_none()
}

#[inline]
fn current() -> Option<Arc<Graph>> {
    if !is_recording() {
        return None;
    }
    SCOPE.with_borrow(|scope| scope.as_ref().map(|scope| scope.graph.clone()))
}

/// Computes this thread's pending results. Anything that may write to a tensor first calls this, or
/// [`prepare_write`].
pub(crate) fn flush() -> Result<()> {
    current().map_or(Ok(()), |graph| graph.produce())
}

/// Computes `destination` if it is pending, and those of this thread's pending results that a write
/// to it would change. Afterwards no pending result depends on its memory.
#[inline]
pub(crate) fn prepare_write(destination: &View) -> Result<()> {
    let Some(graph) = current() else { return Ok(()) };
    graph.adopt(destination)?;
    graph.with(|pending| pending.prepare_write(destination))
}

/// Runs tasks that have one store each, computing their pending inputs straight into the stores.
///
/// The tasks are on one device, and none touches a byte that another writes. Their destinations are
/// new, or have been through [`prepare_write`].
pub(crate) fn write(op: &'static str, tasks: Vec<Task>) -> Result<()> {
    let inputs = || tasks.iter().flat_map(Task::inputs);
    if let Some(graph) = current().filter(|_| inputs().any(is_pending)) {
        for input in inputs() {
            graph.adopt(input)?;
        }
        return graph.with(|pending| pending.write(op, tasks));
    }
    parts::run_tasks(op, tasks)
}

/// Notes that another library may write to `view` from now on.
pub(crate) fn expose(view: &View) -> Result<()> {
    if !is_recording() {
        return Ok(());
    }
    let entry = Exposed { storage: Arc::downgrade(&view.storage), addresses: view.addresses()? };
    SCOPE.with_borrow_mut(|scope| {
        if let Some(Scope { exposed, .. }) = scope {
            // Pruning only when the list is full keeps the time linear.
            if exposed.len() == exposed.capacity() {
                exposed.retain(Exposed::is_live);
                exposed.reserve(exposed.len());
            }
            exposed.push(entry);
        }
    });
    Ok(())
}

/// Whether reading `view` must not be put off, because another library may write to it.
pub(crate) fn is_exposed(view: &View) -> bool {
    SCOPE.with_borrow(|scope| {
        let Some(Scope { exposed, .. }) = scope else { return false };
        if exposed.is_empty() || is_pending(view) {
            return false;
        }
        let Ok(addresses) = view.addresses() else { return false };
        exposed.iter().rev().any(|one| intersect(&one.addresses, &addresses) && one.is_live())
    })
}

/// Records an op that is not empty, and returns its pending result. This thread must be recording.
pub(crate) fn record(node: &Node<View>) -> Result<View> {
    let graph = current().expect("the thread is recording");
    let shape = node.result_shape();
    let dtype = node.dtype();
    let bytes = checked_bytes(node.op, &shape, dtype.itemsize())?;
    for arg in &node.args {
        graph.adopt(arg)?;
    }
    let storage = Storage::pending(graph.clone(), bytes, node.device);
    graph.with(|pending| pending.record(node, &storage))?;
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
    /// Ends the scope when it is dropped, even by a panic.
    struct EndScope;
    impl Drop for EndScope {
        fn drop(&mut self) {
            RECORDING.set(false);
            drop(SCOPE.take());
        }
    }

    if is_recording() {
        return body();
    }
    let graph = Arc::new(Graph { pending: Mutex::default(), generation: generation() });
    SCOPE.set(Some(Scope { graph: graph.clone(), exposed: vec![] }));
    RECORDING.set(true);
    let result = {
        let _end_scope = EndScope;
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
