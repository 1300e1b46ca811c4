//! Fusion: ops that are recorded and not yet run.
//!
//! A recorded op returns an ordinary view of a storage that has no bytes yet, so views of it alias as
//! they always do. When any such storage is read, or when the scope ends, every recorded result that
//! is still referred to is computed. The rest never exist. A write first computes the results that it
//! would change, and computes its own pending operands straight into the destination.
//!
//! `scope` knows which threads are recording, and `pending` holds their ops. To run some, `fuser`
//! gathers them into loops, `groups` gathers those into passes, and `run` gives them memory.
//!
//! Recording a small op takes longer than running it, so one whose operands are ready runs at once
//! (`small`).
//!
//! Putting an op off must not change its result. So every write through ndrs, from any thread, calls
//! [`prepare_write`], and memory that another library can write is not read late ([`must_read_now`]).

mod compose;
mod fused_loop;
mod fuser;
mod groups;
mod node;
mod pending;
mod recording;
mod repeats;
mod run;
mod sample;
mod scope;
mod small;
mod writes;

pub(crate) use node::Node;
pub(crate) use scope::{eagerly, is_recording};
pub use small::set_records_small_ops;
pub(crate) use small::{records, records_op_on};

use crate::backend::parts;
use crate::backend::task::Task;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::layout::checked_bytes;
use crate::storage::{Producer, Storage, View};
use scope::{Arguments, Body, EXPOSED, current};

/// Whether `view` has yet to be computed, in this thread's scope or in another's.
#[inline]
pub(crate) fn is_pending(view: &View) -> bool {
    view.storage.ready().is_none()
}

/// Whether an op on `device` runs now and on the CPU. An op that fuses when it is composed of others
/// takes a kernel of its own only then.
#[inline]
pub(crate) fn is_eager_on_cpu(device: Device) -> bool {
    device == Device::Cpu && !is_recording()
}

/// Computes this thread's pending results.
pub(crate) fn flush() -> Result<()> {
    current().map_or(Ok(()), |scope| scope.recording.produce())
}

/// Computes `destination` if it is pending, and the pending results of every thread that a write to
/// it would change. Anything that may write to an existing tensor calls this first.
#[inline]
pub(crate) fn prepare_write(destination: &View) -> Result<()> {
    let own = current();
    if let Some(own) = &own {
        own.recording.adopt(destination)?;
        own.recording.with(|pending| pending.prepare_write(destination))?;
    }
    scope::prepare_write_elsewhere(destination, own.as_deref())
}

/// Runs tasks that have one store each, computing their pending inputs straight into the stores.
///
/// The tasks are on one device, and none touches a byte that another writes. Their destinations are
/// new, or have been through [`prepare_write`].
pub(crate) fn write(op: &'static str, tasks: Vec<Task>) -> Result<()> {
    let inputs = || tasks.iter().flat_map(Task::inputs);
    if let Some(scope) = current().filter(|_| inputs().any(is_pending)) {
        for input in inputs() {
            scope.recording.adopt(input)?;
        }
        return scope.recording.with(|pending| pending.write(op, tasks));
    }
    parts::run_tasks(op, tasks)
}

/// Notes that another library may write to `view` from now on, and computes what that would change.
pub(crate) fn expose(view: &View) -> Result<()> {
    // Marking comes second, so that a new import does not disturb other threads' scopes.
    prepare_write(view)?;
    view.storage.mark_shared();
    if current().is_some_and(|scope| matches!(scope.body, Body::User(_))) {
        let addresses = view.addresses()?;
        EXPOSED.with_borrow_mut(|exposed| exposed.insert(addresses));
    }
    Ok(())
}

/// Whether reading `view` must not be put off, because another library may write to it meanwhile.
///
/// A large argument is the exception, or the main job would take two passes. It is sampled instead,
/// unless the function has itself imported or exported that memory. This thread must be recording.
pub(crate) fn must_read_now(view: &View) -> bool {
    if !view.storage.is_shared() {
        return false;
    }
    let scope = scope::current_or_new();
    let Body::User(arguments) = &scope.body else { return false };
    let is_exposed = |addresses| EXPOSED.with_borrow(|exposed| exposed.overlaps(&addresses));
    !arguments.contains(&view.storage) || view.addresses().is_ok_and(is_exposed)
}

/// Records an op that is not empty, and returns its pending result. This thread must be recording,
/// and no operand may be one that it [`must_read_now`].
pub(crate) fn record(node: &Node<View>) -> Result<View> {
    let scope = scope::current_or_new();
    let shape = node.result_shape();
    let dtype = node.dtype();
    let bytes = checked_bytes(node.op, &shape, dtype.itemsize())?;
    for arg in &node.args {
        scope.recording.adopt(arg)?;
    }
    let storage = Storage::pending(scope.recording.clone(), bytes, node.device);
    scope.recording.with(|pending| pending.record(node, &storage))?;
    Ok(View::dense(storage, &shape, dtype))
}

/// Runs the ops in `body`, which is one of ndrs's own functions, in as few passes as it can.
pub(crate) fn fuse_built_in<T, E: From<Error>>(
    body: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    if is_recording() { body() } else { scope::run_in(Body::BuiltIn, body) }
}

/// As [`fuse_built_in`], for the user's code. A nested call joins the outer one, and its own arguments count
/// for nothing, since its results are still pending when it returns.
pub(crate) fn fuse_user_code<'a, T, E: From<Error>>(
    arguments: impl Iterator<Item = &'a View>,
    body: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    if is_recording() { body() } else { scope::run_in(Body::User(Arguments::new(arguments)), body) }
}
