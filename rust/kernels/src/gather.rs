//! Copies between dense memory and the runs of a strided array that lie at given offsets.

use crate::copy::copy;
use crate::isa::Isa;
use crate::output::Output;
use crate::rect::Rect;
use crate::strided::{Strided, StridedMut};
use std::ops::Range;

/// Equal runs of elements in a strided array. Each block has one run at each of some offsets from its
/// start, and the runs are numbered by block and then by offset. Offsets and strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct RunLayout {
    /// From element zero of the array to the first block.
    pub start: isize,
    /// The number of blocks.
    pub blocks: usize,
    /// From one block to the next.
    pub block_stride: isize,
    /// The number of elements in a run.
    pub len: usize,
    /// From one element of a run to the next.
    pub stride: isize,
}

/// Writes the runs that have these numbers to `out`, end to end.
///
/// # Safety
///
/// Every element of those runs is an element of `source`.
pub unsafe fn gather(
    isa: Isa,
    source: Strided,
    runs: RunLayout,
    offsets: &[i64],
    numbers: Range<usize>,
    mut out: Output<u8>,
) {
    let run_bytes = runs.len * source.itemsize();
    let total_bytes = numbers.len() * run_bytes;
    let dense = Rect {
        ptr: out.spare()[..total_bytes].as_mut_ptr().cast(),
        row: run_bytes as isize,
        col: source.itemsize() as isize,
    };
    // SAFETY: the runs are elements of the source, which cannot overlap a uniquely borrowed output.
    // The output has room for each run, and each is written.
    unsafe {
        transfer::<false>(isa, source, runs, offsets, numbers, dense);
        out.advance(total_bytes);
    }
}

/// Writes the runs that have these numbers, in order. `values` has the elements of all the runs of all
/// the blocks, end to end; or else one element to write everywhere.
///
/// # Safety
///
/// Every element of those runs is an element of `target`, which no other thread writes meanwhile.
pub unsafe fn scatter(
    isa: Isa,
    target: &StridedMut,
    runs: RunLayout,
    offsets: &[i64],
    numbers: Range<usize>,
    values: &[u8],
) {
    let target = target.geometry();
    let itemsize = target.itemsize();
    let dense = if values.len() == itemsize {
        Rect { ptr: values.as_ptr().cast_mut(), row: 0, col: 0 }
    } else {
        let run_bytes = runs.len * itemsize;
        let values = &values[numbers.start * run_bytes..numbers.end * run_bytes];
        Rect { ptr: values.as_ptr().cast_mut(), row: run_bytes as isize, col: itemsize as isize }
    };
    // SAFETY: the runs are elements of the target, which nothing else refers to, so the values are
    // apart from them. The values have a row for each run, and are only read.
    unsafe { transfer::<true>(isa, target, runs, offsets, numbers, dense) }
}

/// Copies each run to a row of `dense`, or from it if `SCATTER`.
///
/// # Safety
///
/// The runs are elements of `array`, and `dense` has a row for each and is apart from them. The side
/// that is copied to may be written.
#[inline(always)]
unsafe fn transfer<const SCATTER: bool>(
    isa: Isa,
    array: Strided,
    runs: RunLayout,
    offsets: &[i64],
    mut numbers: Range<usize>,
    mut dense: Rect,
) {
    let itemsize = array.itemsize();
    let run_bytes = runs.len * itemsize;
    let runs_are_dense = runs.len == 1 || (runs.stride == itemsize as isize && dense.col != 0);
    debug_assert!(numbers.end <= runs.blocks * offsets.len());
    while !numbers.is_empty() {
        let block = numbers.start / offsets.len();
        let offsets = &offsets[numbers.start % offsets.len()..];
        let offsets = &offsets[..offsets.len().min(numbers.len())];
        let block_start = runs.start + block as isize * runs.block_stride;
        debug_assert!(offsets.iter().all(|&offset| {
            let first = block_start + offset as isize;
            array.spans(first) && array.spans(first + (runs.len - 1) as isize * runs.stride)
        }));
        let block_origin = array.origin().cast_mut().wrapping_offset(block_start);
        macro_rules! each_run {
            (|$to:ident, $from:ident| $copy:expr) => {
                for (row, &offset) in offsets.iter().enumerate() {
                    let ptr = block_origin.wrapping_offset(offset as isize);
                    let run = Rect { ptr, row: 0, col: runs.stride };
                    let $to = if SCATTER { run } else { dense.from(row, 0) };
                    let $from = if SCATTER { dense.from(row, 0) } else { run };
                    // SAFETY: this is one run of the array and its own row of `dense`.
                    unsafe { $copy };
                }
            };
        }
        if runs_are_dense {
            // With the size a constant, each copy is one instruction.
            let copied = by_width!(run_bytes, T => {
                each_run!(|to, from| to.ptr.copy_from_nonoverlapping(from.ptr, size_of::<T>()))
            });
            if copied.is_none() {
                each_run!(|to, from| to.ptr.copy_from_nonoverlapping(from.ptr, run_bytes));
            }
        } else {
            each_run!(|to, from| copy(isa, to, from, 1, runs.len, itemsize));
        }
        dense = dense.from(offsets.len(), 0);
        numbers.start += offsets.len();
    }
}
