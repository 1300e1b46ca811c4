//! The kernel for many rows. Its vectors run along the rows of the result, and each value on the left is
//! broadcast to multiply a row of a *panel*, which is a few vectors' columns of the right operand.

use super::element::{Arithmetic, Element, broadcast, lanes, load, load_first, store, store_first};
use super::sums::{Sums, Write};
use crate::isa::{Isa, Level};
use crate::vector::{Vector, VectorBody};
use std::marker::PhantomData;

/// The rows on the left that share each read of a panel.
pub(super) const STRIP_ROWS: usize = 6;

/// The columns of a panel. With [`STRIP_ROWS`] rows, their sums fill three quarters of the registers.
pub(super) fn panel_cols<T>(isa: Isa) -> usize {
    let vectors = match isa.0 {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => 4,
        #[cfg(target_arch = "aarch64")]
        Level::Neon => 4,
        _ => 2,
    };
    vectors * vector_cols::<T>(isa)
}

/// The columns in one vector.
pub(super) fn vector_cols<T>(isa: Isa) -> usize {
    isa.lanes() * size_of::<f32>() / size_of::<T>()
}

/// A product of `rows` by `depth` and `depth` by `cols` values. Strides are in elements.
///
/// The rows of each panel must be readable up to a whole number of vectors. `out` has dense rows.
pub(super) struct Block<T> {
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    pub left: *const T,
    pub left_pitch: isize,
    pub panels: Panels<T>,
    pub out: Sums<T>,
}

/// Where the panels of a [`Block`] are.
#[derive(Clone, Copy)]
pub(super) struct Panels<T> {
    pub start: *const T,
    /// From one row of a panel to the next.
    pub pitch: isize,
    /// From one panel to the next.
    pub stride: usize,
}

pub(super) struct PanelKernel<A>(PhantomData<A>);

impl<A: Arithmetic> VectorBody<&Block<A::Value>> for PanelKernel<A> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(block: &Block<A::Value>) {
        assert!(A::runs_on::<V>(), "the instruction set lacks this arithmetic");
        debug_assert!(block.out.col_stride == 1);
        let mut row = 0;
        // SAFETY: the processor has `V`, the block is valid, and each strip ends within its rows.
        unsafe {
            while block.rows - row >= STRIP_ROWS {
                Self::strip::<V, HALF, STRIP_ROWS>(block, row);
                row += STRIP_ROWS;
            }
            if block.rows - row >= 4 {
                Self::strip::<V, HALF, 4>(block, row);
                row += 4;
            }
            if block.rows - row >= 2 {
                Self::strip::<V, HALF, 2>(block, row);
                row += 2;
            }
            if row < block.rows {
                Self::strip::<V, HALF, 1>(block, row);
            }
        }
    }
}

impl<A: Arithmetic> PanelKernel<A> {
    /// Multiplies `ROWS` rows by every panel.
    ///
    /// # Safety
    ///
    /// The processor has `V`, and the block is valid and has those rows.
    #[inline(always)]
    unsafe fn strip<V: Vector, const HALF: usize, const ROWS: usize>(
        block: &Block<A::Value>,
        row: usize,
    ) {
        let lanes = lanes::<A::Value, V>();
        let panel_cols = HALF / 4 * lanes;
        let mut panel = block.panels.start;
        let mut col = 0;
        while col < block.cols {
            let width = panel_cols.min(block.cols - col);
            // SAFETY: the panel has `width` columns, which end in the last of this many vectors.
            unsafe {
                match width.div_ceil(lanes) {
                    4 if HALF >= 16 => Self::multiply::<V, ROWS, 4>(block, row, col, panel),
                    3 if HALF >= 16 => Self::multiply::<V, ROWS, 3>(block, row, col, panel),
                    2 => Self::multiply::<V, ROWS, 2>(block, row, col, panel),
                    _ => Self::multiply::<V, ROWS, 1>(block, row, col, panel),
                }
            }
            panel = panel.wrapping_add(block.panels.stride);
            col += width;
        }
    }

    /// Multiplies `ROWS` rows by one panel.
    ///
    /// # Safety
    ///
    /// As [`strip`](Self::strip). The panel starts at `first_col`, and each of its vectors has a column.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize>(
        block: &Block<A::Value>,
        first_row: usize,
        first_col: usize,
        mut panel: *const A::Value,
    ) {
        let lanes = lanes::<A::Value, V>();
        let left_pitch = block.left_pitch;
        let panel_pitch = block.panels.pitch;
        let mut left = block.left.wrapping_offset(first_row as isize * left_pitch);
        // SAFETY: the rows and the panel have `depth` steps, and the panel is readable in whole vectors.
        // Only the block's own columns of the results are touched.
        unsafe {
            let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
            for _ in 0..block.depth {
                let mut right = [V::splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    right[vector] = load(panel.add(vector * lanes));
                }
                for row in 0..ROWS {
                    let factor = broadcast(*left.offset(row as isize * left_pitch));
                    for vector in 0..VECTORS {
                        sums[row][vector] = A::accumulate(factor, right[vector], sums[row][vector]);
                    }
                }
                left = left.wrapping_add(1);
                panel = panel.wrapping_offset(panel_pitch);
            }

            let adds = block.out.write == Write::Add;
            let out_pitch = block.out.row_stride;
            let corner = block.out.corner.add(first_row * out_pitch + first_col);
            let last_lanes = block.cols - first_col - (VECTORS - 1) * lanes;
            for vector in 0..VECTORS {
                let is_whole = vector < VECTORS - 1 || last_lanes >= lanes;
                for row in 0..ROWS {
                    let slot = corner.add(row * out_pitch + vector * lanes);
                    let mut sum = A::finish(sums[row][vector]);
                    if is_whole {
                        if adds {
                            sum = A::Value::add(sum, load(slot));
                        }
                        store(sum, slot);
                    } else {
                        if adds {
                            sum = A::Value::add(sum, load_first(slot, last_lanes));
                        }
                        store_first(sum, slot, last_lanes);
                    }
                }
            }
        }
    }
}
