//! Partial sorts: `partition`, `argpartition` and `topk`. A GPU's tensors go through main memory.

use super::kernel_call::{Cpu, KernelCall, Split};
use super::sort::{copy_to_reorder, out_of_memory, restore_axis, rows_to_sort};
use crate::error::Result;
use crate::layout::inline_copy;
use crate::tensor::Tensor;
use ndrs_kernels::search::Extreme;
use ndrs_kernels::sort::{self, Direction, Job, Positions, Team};
use smallvec::SmallVec;

/// Selecting among elements costs about as much as moving this many bytes for each.
pub(super) const WORK_PER_ELEMENT: usize = 16;

/// Ranks in a row, which ascend strictly.
pub(super) type Ranks = SmallVec<[usize; 4]>;

/// What [`Tensor::topk`] finds.
#[derive(Clone, Debug)]
pub struct TopK {
    /// The elements, with the most extreme first.
    pub values: Tensor,
    /// Their positions along the axis, as int64.
    pub indices: Tensor,
}

/// Calls `kernel` on shares of the rows of `operands`. If the rows are long and are fewer than the
/// threads, it calls it once, with a team that shares each row.
pub(super) fn share_rows<S: Split>(
    cpu: &Cpu,
    rows: usize,
    row_bytes: usize,
    operands: S,
    kernel: impl Fn(S, Team) -> Result<()> + Sync,
) -> Result<()> {
    if !Team::is_worth_sharing(row_bytes) || cpu.threads_for(usize::MAX) <= rows {
        return cpu.par_rows(rows, operands, |share| kernel(share, Team::Alone));
    }
    let run = |jobs: Vec<Job>| cpu.par_each(jobs, |job| job()).expect("a job cannot fail");
    kernel(operands, Team::Shared(&run))
}

fn last_extent(rows: &Tensor) -> usize {
    rows.shape()[rows.ndim() - 1]
}

/// The ranks that `kth` names along the last axis. As in NumPy, a tensor with no elements takes any.
fn resolve_ranks(op: &str, rows: &Tensor, kth: &[isize]) -> Result<Ranks> {
    let mut ranks = Ranks::new();
    if rows.size() == 0 {
        return Ok(ranks);
    }
    let len = last_extent(rows);
    for &given in kth {
        let rank = if given < 0 { given + len as isize } else { given };
        if !(0..len as isize).contains(&rank) {
            bail!(Value, "{op}: kth {given} is out of bounds for an axis of length {len}");
        }
        ranks.push(rank as usize);
    }
    ranks.sort_unstable();
    ranks.dedup();
    Ok(ranks)
}

/// The positions that are wanted along the last axis of real rows.
fn select_positions(
    op: &'static str,
    rows: &Tensor,
    direction: Direction,
    wanted: Positions,
) -> Result<Tensor> {
    let elem = rows.dtype().elem();
    let len = last_extent(rows);
    let mut shape = inline_copy(rows.shape());
    if let Positions::First(count) = wanted {
        shape[rows.ndim() - 1] = count;
    }
    let scratch = copy_to_reorder(rows)?;
    let call = KernelCall::new(op).in_place_bytes(&scratch)?.output::<i64>(&shape)?;
    let work = WORK_PER_ELEMENT * rows.size();
    let ((), positions) = call.total_work(work).run(|cpu, (), (values, out)| {
        if out.remaining() == 0 {
            return Ok(());
        }
        // Each element is ordered as a pair of its key and its position.
        let row_bytes = len * size_of::<u64>();
        share_rows(cpu, rows.size() / len, row_bytes, (values, out), |(values, out), team| {
            sort::argselect(cpu.isa, elem, direction, values, len, wanted, team, out)
                .map_err(|_| out_of_memory(op, len))
        })
    })?;
    Ok(positions)
}

impl Tensor {
    /// A copy in which each position of `kth` along an axis holds the element that [`sort`](Self::sort)
    /// would put there, with nothing greater before it and nothing less after it.
    ///
    /// The order of the other elements is not defined. A negative position counts from the end.
    ///
    /// ```
    /// let x = ndrs::tensor![7, 1, 9, 3, 5];
    /// assert_eq!(x.partition(&[2], 0)?.get::<i32>(&[2])?, 5);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn partition(&self, kth: &[isize], axis: isize) -> Result<Tensor> {
        let op = "partition";
        let rows = rows_to_sort(op, self, axis)?;
        let ranks = resolve_ranks(op, &rows, kth)?;
        if rows.dtype().is_complex() {
            return self.sort(axis, false);
        }
        let elem = rows.dtype().elem();
        let len = last_extent(&rows);
        let partitioned = copy_to_reorder(&rows)?;
        let call = KernelCall::new(op).in_place_bytes(&partitioned)?;
        call.total_work(WORK_PER_ELEMENT * rows.size()).run(|cpu, (), values| {
            share_rows(cpu, rows.size() / len, len * elem.width(), values, |values, team| {
                sort::select(cpu.isa, elem, values, len, &ranks, team)
                    .map_err(|_| out_of_memory(op, len))
            })
        })?;
        restore_axis(&partitioned, axis, self.device())
    }

    /// The positions that would [`partition`](Self::partition) an axis. At each of `kth` is the position
    /// that [`argsort`](Self::argsort) has there.
    pub fn argpartition(&self, kth: &[isize], axis: isize) -> Result<Tensor> {
        let op = "argpartition";
        let rows = rows_to_sort(op, self, axis)?;
        let ranks = resolve_ranks(op, &rows, kth)?;
        if rows.dtype().is_complex() {
            return self.argsort(axis, false);
        }
        let wanted = Positions::Partitioned(&ranks);
        let positions = select_positions(op, &rows, Direction::Ascending, wanted)?;
        restore_axis(&positions, axis, self.device())
    }

    /// The `k` greatest or least elements along an axis, in order, and their positions.
    ///
    /// NaN counts as the greatest. Of equal elements, the earlier comes first.
    ///
    /// ```
    /// use ndrs::{Extreme, tensor};
    ///
    /// let top = tensor![7, 1, 9, 7].topk(2, -1, Extreme::Greatest)?;
    /// assert_eq!(top.values.to_vec::<i32>()?, [9, 7]);
    /// assert_eq!(top.indices.to_vec::<i64>()?, [2, 0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn topk(&self, k: usize, axis: isize, extreme: Extreme) -> Result<TopK> {
        let op = "topk";
        let rows = rows_to_sort(op, self, axis)?;
        if rows.dtype().is_complex() {
            bail!(Type, "{op}: not supported for {}", rows.dtype());
        }
        let len = last_extent(&rows);
        if k > len {
            bail!(Value, "{op}: k is {k}, but axis {axis} has only {len} elements");
        }
        let direction = match extreme {
            Extreme::Greatest => Direction::Descending,
            Extreme::Least => Direction::Ascending,
        };
        let positions = select_positions(op, &rows, direction, Positions::First(k))?;
        let indices = restore_axis(&positions, axis, self.device())?;
        Ok(TopK { values: self.take_along_axis(&indices, axis)?, indices })
    }
}
