//! Picking elements by position or by mask.

use crate::copy::Rect;

/// Copies `bytes` from each of the rows of `source` at `positions` to `out`, end to end. A negative
/// position counts from `rows`. It returns false on meeting one that is out of range.
///
/// # Safety
///
/// `source` has `rows` rows of that size, and `out`, which is apart from it, has one for each position.
pub unsafe fn rows(
    out: *mut u8,
    source: Rect,
    rows: usize,
    positions: &[i64],
    bytes: usize,
) -> bool {
    // With the size a constant, each copy is one instruction.
    macro_rules! each {
        ($bytes:expr) => {
            positions.iter().enumerate().all(|(at, &position)| {
                let row = position.wrapping_add((position >> 63) & rows as i64) as usize;
                if row < rows {
                    // SAFETY: the row has just been checked.
                    unsafe {
                        out.add(at * $bytes).copy_from_nonoverlapping(source.at(row, 0), $bytes)
                    }
                }
                row < rows
            })
        };
    }
    by_width!(bytes, T => each!(size_of::<T>())).unwrap_or_else(|| each!(bytes))
}

/// Copies the first `count` elements whose flags are not 0 to `out`. If there are fewer, zeros follow.
///
/// # Safety
///
/// `from` has an element of `width` bytes for each flag, and `out`, which is apart, has room for `count`.
pub unsafe fn masked(out: *mut u8, count: usize, from: *const u8, flags: &[u8], width: usize) {
    let mut found = 0;
    macro_rules! each {
        ($width:expr) => {
            for (at, &flag) in flags.iter().enumerate() {
                if found == count {
                    break;
                }
                // SAFETY: both positions are in range. Writing before knowing whether to keep it avoids
                // a branch that cannot be predicted.
                unsafe { out.add(found * $width).copy_from_nonoverlapping(from.add(at * $width), $width) };
                found += usize::from(flag != 0);
            }
        };
    }
    by_width!(width, T => each!(size_of::<T>())).unwrap_or_else(|| each!(width));
    // SAFETY: this is the rest of `out`.
    unsafe { out.add(found * width).write_bytes(0, (count - found) * width) };
}
