//! Chooses the operands that each chain of a loop prefetches.

use super::steps::{Sink, Slot, Step, Steps};
use super::tile::Tile;
use crate::plan::{Operand, Plan};
use crate::runtime::cache_size;
use ndrs_kernels::chain::PREFETCH_DISTANCE;
use smallvec::SmallVec;

/// An operand that follows this closely behind another, as the slices of a stencil do, finds its
/// elements in the core's own cache.
const MAX_TRAILING_BYTES: usize = 256 << 10;
/// Rows with a gap of up to this fraction of their length between them count as one stream.
const ROW_GAP_DIVISOR: usize = 8;
/// Prefetching past the end of a row this long wastes little, wherever the next row is.
const LONG_ROW_BYTES: usize = 8 * PREFETCH_DISTANCE;

/// Gives each of some operands to the first chain that uses it.
pub(super) fn assign(plan: &Plan, mut unassigned: SmallVec<[Slot; 4]>, steps: &mut Steps) {
    for step in &mut steps.each_run {
        let Step::Chain { lane, instrs, streams } = step else { continue };
        let instrs = &steps.chain[instrs.clone()];
        unassigned.retain(|&mut slot| {
            let is_taken = plan.operands[slot].dtype.itemsize() == lane.width()
                && instrs.iter().any(|instr| instr.touches(slot as u32));
            if is_taken {
                streams.push(slot as u32);
            }
            !is_taken
        });
    }
}

/// The operands that are worth prefetching. There are none if the loop's data fits the cache, where
/// prefetches only cost time.
pub(super) fn choose(
    plan: &Plan,
    tile: Tile,
    inputs: usize,
    sinks: &[Sink],
) -> SmallVec<[Slot; 4]> {
    let operands = &plan.operands[..inputs + sinks.len()];
    let bytes_of = |operand: &Operand| operand.distinct(&plan.shape) * operand.dtype.itemsize();
    let mut streamed: SmallVec<[Slot; 4]> = SmallVec::new();
    let mut total_bytes: usize = 0;
    for (slot, operand) in operands.iter().enumerate() {
        let bytes = bytes_of(operand);
        if bytes <= MAX_TRAILING_BYTES || trails_another(operands, slot) {
            continue;
        }
        total_bytes = total_bytes.saturating_add(bytes);
        let sink = slot.checked_sub(inputs).map(|output| sinks[output]);
        if sink != Some(Sink::Stream) && is_sequential(plan, tile, operand) {
            streamed.push(slot);
        }
    }
    // The processor follows a single stream well, until that outgrows the whole cache.
    let min_bytes = if streamed.len() > 1 { cache_size() / 4 } else { cache_size() };
    if total_bytes < min_bytes {
        streamed.clear();
    }
    streamed
}

/// Whether the bytes that follow a run of `operand` are, for the most part, the next to be used.
fn is_sequential(plan: &Plan, tile: Tile, operand: &Operand) -> bool {
    let (row_stride, _) = operand.tile_strides();
    let row_bytes = plan.cols() * operand.dtype.itemsize();
    let gapless = row_bytes as isize..=(row_bytes + row_bytes / ROW_GAP_DIVISOR) as isize;
    let reads_whole_rows = tile.rows == 1 || tile.cols == plan.cols();
    tile.is_dense(operand)
        && reads_whole_rows
        && (row_bytes >= LONG_ROW_BYTES || gapless.contains(&row_stride))
}

/// Whether another operand gets to the same memory just before the one at `slot`. Of two that are
/// the same, the earlier one leads.
fn trails_another(operands: &[Operand], slot: Slot) -> bool {
    let operand = &operands[slot];
    operands.iter().enumerate().any(|(other_slot, other)| {
        let is_ahead = match other.address.checked_sub(operand.address) {
            Some(0) => other_slot < slot,
            Some(lead) => lead <= MAX_TRAILING_BYTES,
            None => false,
        };
        is_ahead && other.strides == operand.strides
    })
}

#[cfg(test)]
mod tests;
