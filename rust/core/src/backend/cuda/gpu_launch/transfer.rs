//! Gathering and scattering by offsets.

use super::launch::{GpuLaunch, dense};
use crate::backend::cuda::params::{self, Divisor, Params, VECTOR_BYTES};
use crate::backend::cuda::types::bits_type;
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::View;
use ndrs_kernels::gather::RunLayout;

/// Which way a transfer copies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From the runs of an array to dense memory.
    Gather,
    /// From dense memory to the runs of an array.
    Scatter,
}

/// Where the runs of an array start in each of its blocks.
#[derive(Clone, Copy)]
pub(crate) struct Offsets<'a> {
    pub view: &'a View,
    /// The bits that are set in the strides of which the offsets are sums.
    pub stride_bits: usize,
}

/// The two launches that drop repeated offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepeatsPhase {
    /// Records the last position of each offset in a hash table.
    FindLast,
    /// Marks the offsets at all other positions as bad.
    MarkOthers,
}

/// Copies between the runs of `array` and `values`, which has all their elements end to end, or else
/// one element to scatter everywhere.
///
/// # Safety
///
/// With each of the offsets, every element of the runs is an element of `array`, and the offset is as
/// aligned as its `stride_bits` say. Only in a scatter may one instead be `i64::MIN`, which is skipped.
pub(crate) unsafe fn transfer(
    direction: Direction,
    array: &View,
    runs: RunLayout,
    offsets: Offsets,
    values: &View,
) -> Result<GpuLaunch> {
    let is_scatter = direction == Direction::Scatter;
    let itemsize = array.dtype.itemsize();
    let offset_count = offsets.view.layout.size();
    let size = runs.blocks * offset_count * runs.len;
    let repeats_one_item = is_scatter && values.layout.size() == 1;
    let first_block = array.address()?.wrapping_add_signed(runs.start);

    // A dense run is moved as one item, in the widest pieces to which everything is aligned.
    let is_one_item = runs.stride == itemsize as isize && !repeats_one_item;
    let items_per_run = if is_one_item { 1 } else { runs.len };
    let item_bytes = runs.len / items_per_run * itemsize;
    let run_stride = if is_one_item { 0 } else { runs.stride };
    let stride_bits = offsets.stride_bits | (runs.block_stride | run_stride) as usize;
    let bits = first_block | values.address()? | stride_bits | item_bytes | VECTOR_BYTES;
    let piece_bytes = 1 << bits.trailing_zeros();
    let pieces = size * itemsize / piece_bytes;

    let params = Params::Transfer(params::Transfer {
        first_block: params::DevicePtr(first_block as u64),
        offsets: dense(offsets.view, DType::I64, offset_count)?,
        dense: dense(values, array.dtype, if repeats_one_item { 1 } else { size })?,
        pieces: pieces as i64,
        block_stride: runs.block_stride as i64,
        run_stride: run_stride as i64,
        pieces_per_item: Divisor::new(item_bytes / piece_bytes),
        items_per_run: Divisor::new(items_per_run),
        runs_per_block: Divisor::new(offset_count),
        is_scatter,
        repeats_one_item,
    });
    let launch = GpuLaunch::new(format!("transfer<{}>", bits_type(piece_bytes)), params, pieces);
    Ok(match direction {
        Direction::Gather => launch.reading([offsets.view, array]).filling(values),
        Direction::Scatter => launch.reading([offsets.view, values]).changing(array),
    })
}

/// One phase of marking all but the last of each repeated offset as `i64::MIN`. `table` starts full
/// of that, with two columns, and rows that are a power of two and more than the offsets.
pub(crate) fn keep_last(phase: RepeatsPhase, offsets: &View, table: &View) -> Result<GpuLaunch> {
    let count = offsets.layout.size();
    let slots = table.layout.size() / 2;
    assert!(slots.is_power_of_two() && slots > count, "a hash table has too few slots");
    let params = Params::Repeats(params::Repeats {
        offsets: dense(offsets, DType::I64, count)?,
        table: dense(table, DType::I64, 2 * slots)?,
        count: count as i64,
        slots: slots as i64,
        marks: phase == RepeatsPhase::MarkOthers,
    });
    let launch = GpuLaunch::new("keep_last".into(), params, count);
    Ok(match phase {
        RepeatsPhase::FindLast => launch.reading([offsets]).changing(table),
        RepeatsPhase::MarkOthers => launch.reading([table]).changing(offsets),
    })
}
