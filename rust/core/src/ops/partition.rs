//! Partial sorts: `partition`, `argpartition` and `topk`. A GPU's tensors go through main memory.

use super::kernel_call::{Cpu, KernelCall, Split};
use super::sort::{copy_to_reorder, out_of_memory, restore_axis, rows_to_sort};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Dims, inline_copy};
use crate::tensor::Tensor;
use ndrs_kernels::search::Extreme;
use ndrs_kernels::sort::{self, Direction, Job, Positions, Team};
use smallvec::SmallVec;

/// Selecting among elements costs about as much as moving this many bytes for each.
pub(super) const WORK_PER_ELEMENT: usize = 16;

/// `topk` narrows a row down by groups if it has this many elements, and this many groups for each result.
const MIN_GROUPED_LEN: usize = 1 << 14;
const MIN_GROUPS_PER_RESULT: usize = 4;
/// The length of a group is a multiple of this, which repays reducing it.
const MIN_GROUP_LEN: usize = 64;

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

fn with_last_extent(rows: &Tensor, extent: usize) -> Dims {
    let mut shape = inline_copy(rows.shape());
    shape[rows.ndim() - 1] = extent;
    shape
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
    let shape = match wanted {
        Positions::Partitioned(_) => inline_copy(rows.shape()),
        Positions::First(count) => with_last_extent(rows, count),
    };
    let rows = if rows.dtype() == DType::Bool { &copy_to_reorder(rows)? } else { rows };
    let call = KernelCall::new(op).input_bytes(rows)?.output::<i64>(&shape)?;
    call.total_work(WORK_PER_ELEMENT * rows.size()).run(|cpu, values, out| {
        // Each element is ordered as a pair of its key and its position.
        let row_bytes = len * size_of::<u64>();
        share_rows(cpu, rows.size() / len, row_bytes, (values, out), |(values, out), team| {
            sort::argselect(cpu.isa, elem, direction, values, len, wanted, team, out)
                .map_err(|_| out_of_memory(op, len))
        })
    })
}

/// The positions of the `k` most extreme elements of each row, in order.
fn top_positions(rows: &Tensor, k: usize, extreme: Extreme) -> Result<Tensor> {
    let len = last_extent(rows);
    // This length makes the groups about as many as the candidates.
    let group_len = (len / k.max(1)).isqrt().next_multiple_of(MIN_GROUP_LEN);
    let is_sparse = k > 0 && len / k >= MIN_GROUPS_PER_RESULT * group_len;
    if is_sparse && len >= MIN_GROUPED_LEN && rows.size() > 0 {
        let candidates = candidates_for_top(rows, k, extreme, group_len)?;
        let winners = top_positions(&rows.take_along_axis(&candidates, -1)?, k, extreme)?;
        return candidates.take_along_axis(&winners, -1);
    }
    let direction = match extreme {
        Extreme::Greatest => Direction::Descending,
        Extreme::Least => Direction::Ascending,
    };
    select_positions("topk", rows, direction, Positions::First(k))
}

/// Some ascending positions in each row, among which are those of its `k` most extreme elements.
///
/// The row is cut into groups, and a reduction, which reads it only once, finds the best of each. The
/// top `k` elements can lie only in the `k` best groups, or in what is left over after the last group.
fn candidates_for_top(
    rows: &Tensor,
    k: usize,
    extreme: Extreme,
    group_len: usize,
) -> Result<Tensor> {
    let len = last_extent(rows);
    let group_count = len / group_len;
    let grouped_len = group_count * group_len;
    let row_count = rows.size() / len;
    let matrix = rows.shaped(&[row_count, len])?;
    let groups = matrix.narrow(1, 0, grouped_len)?.shaped(&[row_count, group_count, group_len])?;
    // NaN is the greatest, so it is the least of a group only if the group has nothing else.
    let bests = if extreme == Extreme::Greatest { groups.max(-1)? } else { groups.nanmin(-1)? };
    let chosen = top_positions(&bests, k, extreme)?.sort(-1, false)?;

    let starts = (chosen.expand_dims(&[-1])? * group_len)?;
    let in_groups = (starts + Tensor::arange(0, group_len, 1, DType::I64)?)?;
    let left_over = Tensor::arange(grouped_len, len, 1, DType::I64)?;
    let parts = [
        in_groups.shaped(&[row_count, k * group_len])?,
        left_over.broadcast_to(&[row_count, left_over.size()])?,
    ];
    Tensor::concat(&parts, 1)?.shaped(&with_last_extent(rows, k * group_len + left_over.size()))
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
        let indices = restore_axis(&top_positions(&rows, k, extreme)?, axis, self.device())?;
        Ok(TopK { values: self.take_along_axis(&indices, axis)?, indices })
    }
}
