//! The short cut for joining row-major tensors of one dtype on the CPU. It writes the result from front
//! to back, where copying each part in turn would come back to every page, and perhaps to every line.

use super::kernel_call::{Cpu, KernelCall};
use crate::error::Result;
use crate::graph;
use crate::layout::checked_bytes;
use crate::runtime::cache_size;
use crate::tensor::Tensor;
use ndrs_kernels::Output;
use ndrs_kernels::join::{self, Part};
use smallvec::SmallVec;

/// Fewer rows than this do not repay weaving columns together in a buffer.
const MIN_WOVEN_ROWS: usize = 64;
/// Rows with fewer bytes than this for each part are quicker to copy a column at a time.
const MIN_RUN_BYTES: usize = 32;

/// Whether a result is best written a run at a time. Only the executor writes past the cache.
fn suits_runs(bytes: usize, rows: usize, parts: usize) -> bool {
    bytes < cache_size() && (rows == 1 || bytes / rows >= parts * MIN_RUN_BYTES)
}

fn write_runs(cpu: &Cpu, parts: &[Part], out: Output<u8>) -> Result<()> {
    let bytes = out.remaining();
    cpu.par_rows(bytes, (0..bytes, out), |(own, out)| join::rows(cpu.isa, parts, own.start, out))
}

/// The parts side by side along an axis of `shape`, which is the result's. The axis may be one that the
/// parts lack, as in a stack.
#[inline]
pub(super) fn try_join(parts: &[&Tensor], axis: usize, shape: &[usize]) -> Result<Option<Tensor>> {
    let dtype = parts[0].dtype();
    let device = parts[0].device();
    let is_alike =
        |part: &&Tensor| part.dtype() == dtype && part.device() == device && part.is_contiguous();
    if !parts.iter().all(is_alike) || !graph::is_eager_on_cpu(device) || shape.contains(&0) {
        return Ok(None);
    }
    let bytes = checked_bytes("concat", shape, dtype.itemsize())?;
    let rows: usize = shape[..axis].iter().product();
    let are_columns = rows >= MIN_WOVEN_ROWS
        && (2..=join::MAX_COLUMNS).contains(&parts.len())
        && !dtype.is_record()
        && parts.iter().all(|part| part.size() == rows);
    if !are_columns && !suits_runs(bytes, rows, parts.len()) {
        return Ok(None);
    }
    let call = KernelCall::new("concat").input_list::<u8>(parts.iter().copied(), dtype)?;
    let joined = call.output_bytes(shape, dtype)?.run(|cpu, parts, out| {
        if are_columns {
            return cpu.par_rows(rows, (0..rows, out), |(rows, out)| {
                join::columns(cpu.isa, &parts, dtype.itemsize(), rows, out)
            });
        }
        let mut matrices: SmallVec<[Part; 4]> = SmallVec::with_capacity(parts.len());
        for &bytes in &parts {
            let row_bytes = bytes.len() / rows;
            matrices.push(Part { bytes, row_bytes, pitch: row_bytes });
        }
        write_runs(cpu, &matrices, out)
    })?;
    Ok(Some(joined))
}

/// `x` with the positions of an axis that are before `cut` moved to its end.
pub(super) fn try_roll(x: &Tensor, axis: usize, cut: usize) -> Result<Option<Tensor>> {
    if !x.is_contiguous() || !graph::is_eager_on_cpu(x.device()) || x.size() == 0 {
        return Ok(None);
    }
    let rows: usize = x.shape()[..axis].iter().product();
    if !suits_runs(x.nbytes(), rows, 2) {
        return Ok(None);
    }
    let pitch = x.nbytes() / rows;
    let front_bytes = pitch / x.shape()[axis] * cut;
    let call = KernelCall::new("roll").input_bytes(x)?.output_bytes(x.shape(), x.dtype())?;
    let rolled = call.run(|cpu, bytes, out| {
        let back = Part { bytes: &bytes[front_bytes..], row_bytes: pitch - front_bytes, pitch };
        let front = Part { bytes, row_bytes: front_bytes, pitch };
        write_runs(cpu, &[back, front], out)
    })?;
    Ok(Some(rolled))
}
