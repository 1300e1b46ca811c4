//! Products whose right operand fits in a few registers, such as transforms of points and batches of 3 × 3.

use super::element::Element;
use super::operand::Matrices;
use crate::tiles::Tiles;

/// Whether there is a kernel for a right operand of this shape.
pub(super) fn takes(depth: usize, cols: usize) -> bool {
    (2..=4).contains(&depth) && cols <= 4
}

/// Fills tiles of whole rows.
///
/// # Safety
///
/// The operands hold `T`, multiply, and broadcast to `batch`. The tiles have the shape of their product.
pub(super) unsafe fn multiply<T: Element>(
    left: &Matrices,
    right: &Matrices,
    batch: &[usize],
    out: Tiles<T>,
) {
    macro_rules! by_shape {
        ($($depth:literal: $($cols:literal)+;)+) => {
            match (right.depth.extent, right.lines.extent) {
                $($(($depth, $cols) => with_shape::<T, $depth, $cols>,)+)+
                _ => panic!("the right operand is not tiny"),
            }
        };
    }
    let kernel = by_shape!(2: 1 2 3 4; 3: 1 2 3 4; 4: 1 2 3 4;);
    // SAFETY: the operands and the tiles match, and the kernel is the one for their shape.
    unsafe { kernel(*left, *right, batch, out) }
}

/// # Safety
///
/// As [`multiply`], for a right operand of `DEPTH` by `COLS`.
#[allow(clippy::needless_range_loop)]
unsafe fn with_shape<T: Element, const DEPTH: usize, const COLS: usize>(
    left: Matrices,
    right: Matrices,
    batch: &[usize],
    mut out: Tiles<T>,
) {
    assert!(out.tiling().tile_cols >= COLS, "a tile has part of a row");
    while let Some(mut tile) = out.next_tile() {
        let left_start = left.start(batch, tile.matrix());
        let right_start = right.start(batch, tile.matrix());
        // SAFETY: each line and step is within its matrix. The tile's rows are whole, and so are neighbours,
        // and the loop writes each of them.
        unsafe {
            let mut factors = [[T::default(); COLS]; DEPTH];
            for step in 0..DEPTH {
                for col in 0..COLS {
                    factors[step][col] = read(&right, right_start, col, step);
                }
            }
            let mut results = tile.as_mut_ptr().cast::<[T; COLS]>();
            for row in tile.rows() {
                let mut sums = [T::default(); COLS];
                for step in 0..DEPTH {
                    let value: T = read(&left, left_start, row, step);
                    for col in 0..COLS {
                        sums[col] = sums[col].plus(value.times(factors[step][col]));
                    }
                }
                results.write(sums);
                results = results.add(1);
            }
            tile.assume_written();
        }
    }
}

/// # Safety
///
/// The matrix at `start` holds `T`, and has this line and this step.
#[inline(always)]
unsafe fn read<T>(matrices: &Matrices, start: *const u8, line: usize, step: usize) -> T {
    let offset = line as isize * matrices.lines.stride + step as isize * matrices.depth.stride;
    // SAFETY: the element is the matrix's, which is aligned.
    unsafe { start.offset(offset).cast::<T>().read() }
}
