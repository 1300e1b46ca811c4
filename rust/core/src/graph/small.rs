//! Which ops are too small to be worth recording.
//!
//! Fusion saves trips to memory, and an op of a few thousand elements makes none: its operands and
//! its result stay in the L1 cache. Such an op runs at once, unless that would compute a pending operand.

use super::scope::{Author, author};
use crate::device::Device;
use crate::explain;
use crate::storage::View;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most elements in a small op.
const SMALL_OP: usize = 4096;

static RECORDS_SMALL_OPS: AtomicBool = AtomicBool::new(false);

/// Has [`fuse`](crate::fuse) record small ops too, so that tests of recording can use small tensors.
#[doc(hidden)]
pub fn set_records_small_ops(records: bool) {
    RECORDS_SMALL_OPS.store(records, Relaxed);
}

/// Whether this thread records an op over `shape` that reads `operands`.
#[inline]
pub(crate) fn records(shape: &[usize], device: Device, operands: &[View]) -> bool {
    let Some(author) = author() else { return false };
    shape.iter().product::<usize>() > SMALL_OP
        || device != Device::Cpu
        || operands.iter().any(|operand| operand.storage.ready().is_none())
        || explain::is_logging()
        || (author == Author::User && RECORDS_SMALL_OPS.load(Relaxed))
}

/// Whether this thread records an op that reads `operand`, and is no larger than that.
#[inline]
pub(crate) fn records_op_on(operand: &View) -> bool {
    records(&operand.layout.shape, operand.storage.device, std::slice::from_ref(operand))
}
