//! Picking elements by position or by mask.

use crate::output::Output;
use crate::plain::{Plain, cast};
use crate::strided::Strided;

/// A position was outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfBounds;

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
                let wrap = (position >> 63) & row_count as i64;
                let row = position.wrapping_add(wrap) as usize;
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
    match itemsize {
        1 => masked_arrays::<1>(values, flags, out),
        2 => masked_arrays::<2>(values, flags, out),
        4 => masked_arrays::<4>(values, flags, out),
        8 => masked_arrays::<8>(values, flags, out),
        16 => masked_arrays::<16>(values, flags, out),
        _ => {
            for (index, &flag) in flags.iter().enumerate() {
                if flag != 0 && out.remaining() >= itemsize {
                    out.write_slice(&values[index * itemsize..][..itemsize]);
                }
            }
            out.fill_remaining(0);
        }
    }
}

fn masked_arrays<const BYTES: usize>(values: &[u8], flags: &[u8], out: Output<u8>)
where
    [u8; BYTES]: Plain,
{
    let values: &[[u8; BYTES]] = &cast(values)[..flags.len()];
    let mut out = out.cast();
    out.write_flagged(flags, |index| values[index]);
    out.fill_remaining([0; BYTES]);
}
