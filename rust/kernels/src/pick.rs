//! Picking elements by position or by mask.

use crate::nonzero::compress;
use crate::output::Output;
use crate::plain::{Plain, cast};
use crate::strided::Strided;
use std::ops::Range;

/// A position was outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfBounds;

/// A position counted from the front. It is `extent` or more if the position is out of bounds.
#[inline(always)]
pub(crate) fn resolve(position: i64, extent: usize) -> usize {
    position.wrapping_add((position >> 63) & extent as i64) as usize
}

/// Writes `source[position]` for each position. A negative one counts from the end.
///
/// # Panics
///
/// If the axes of `source` after the first are not row-major and dense.
pub fn rows(source: Strided, positions: &[i64], mut out: Output<u8>) -> Result<(), OutOfBounds> {
    let row_count = source.shape()[0];
    let row_stride = source.strides()[0];
    let row_bytes = source.dense_bytes_from(1).expect("the rows to pick are dense");
    let total_bytes = positions.len().checked_mul(row_bytes).expect("the rows fit in memory");
    let target = out.spare()[..total_bytes].as_mut_ptr().cast::<u8>();
    // With the size a constant, each copy is one instruction.
    macro_rules! copy_rows {
        ($bytes:expr) => {
            for (index, &position) in positions.iter().enumerate() {
                let row = resolve(position, row_count);
                if row >= row_count {
                    return Err(OutOfBounds);
                }
                let from = source.origin().wrapping_offset(row as isize * row_stride);
                // SAFETY: the row has just been checked, and the target has room for every position.
                unsafe { target.add(index * $bytes).copy_from_nonoverlapping(from, $bytes) };
            }
        };
    }
    if by_width!(row_bytes, T => copy_rows!(size_of::<T>())).is_none() {
        copy_rows!(row_bytes);
    }
    // SAFETY: the loop has written a row for each position.
    unsafe { out.advance(total_bytes) };
    Ok(())
}

/// Fills `out` with the elements whose flags are not 0. If those are too few, zeros follow.
///
/// `values` has an element of `itemsize` bytes for each flag, and need not be aligned.
pub fn masked(values: &[u8], itemsize: usize, flags: &[u8], mut out: Output<u8>) {
    by_size!(itemsize, T => {
        let values: &[T] = &cast(values)[..flags.len()];
        let mut out = out.cast();
        compress(flags, &mut out, |index| values[index]);
        out.fill_remaining(T::default());
    }, _ => {
        for (index, &flag) in flags.iter().enumerate() {
            if flag != 0 && out.remaining() >= itemsize {
                out.write_slice(&values[index * itemsize..][..itemsize]);
            }
        }
        out.fill_remaining(0);
    })
}

/// The shapes for picking along the middle axis of row-major arrays: the values have
/// `(blocks, extent, inner)`, and the positions and the result `(blocks, picks, inner)`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Lanes {
    pub extent: usize,
    pub picks: usize,
    pub inner: usize,
}

/// Writes some lines of the result, each of `inner` elements, given the positions for those lines. An
/// element has 1, 2, 4, 8 or 16 bytes.
pub fn along_axis(
    values: &[u8],
    itemsize: usize,
    lanes: Lanes,
    lines: Range<usize>,
    positions: &[i64],
    out: Output<u8>,
) -> Result<(), OutOfBounds> {
    by_size!(
        itemsize,
        T => typed_along_axis::<T>(cast(values), lanes, lines.start, positions, out.cast()),
        _ => panic!("an element of a lane has a number's size")
    )
}

fn typed_along_axis<T: Plain>(
    values: &[T],
    Lanes { extent, picks, inner }: Lanes,
    first_line: usize,
    mut positions: &[i64],
    mut out: Output<T>,
) -> Result<(), OutOfBounds> {
    let mut lines_in_block = picks - first_line % picks;
    for block in values.chunks_exact(extent * inner).skip(first_line / picks) {
        if positions.is_empty() {
            break;
        }
        let (own, later) = positions.split_at(positions.len().min(lines_in_block * inner));
        let slots = &mut out.spare()[..own.len()];
        if inner == 1 {
            for (slot, &position) in slots.iter_mut().zip(own) {
                slot.write(*block.get(resolve(position, block.len())).ok_or(OutOfBounds)?);
            }
        } else {
            let mut lane = 0;
            for (slot, &position) in slots.iter_mut().zip(own) {
                let row = resolve(position, extent);
                if row >= extent {
                    return Err(OutOfBounds);
                }
                slot.write(block[row * inner + lane]);
                lane = if lane + 1 == inner { 0 } else { lane + 1 };
            }
        }
        // SAFETY: either loop has written a slot for each of the block's positions.
        unsafe { out.advance(own.len()) };
        positions = later;
        lines_in_block = picks;
    }
    Ok(())
}

/// Adds `stride` times each position to its offset. A negative position counts from the end.
pub fn add_offsets(
    positions: &[i64],
    extent: usize,
    stride: isize,
    offsets: &mut [i64],
) -> Result<(), OutOfBounds> {
    for (offset, &position) in offsets.iter_mut().zip(positions) {
        let position = resolve(position, extent);
        if position >= extent {
            return Err(OutOfBounds);
        }
        *offset = offset.wrapping_add((position as i64).wrapping_mul(stride as i64));
    }
    Ok(())
}
