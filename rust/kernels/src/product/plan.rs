//! Chooses the kernel for a product from its shape, and how threads share it.

use super::element::MAX_LANES;
use super::source::Order;
use crate::isa::Isa;
use crate::tiles::Tiling;

/// Up to this many rows, the dot kernel beats copying a right operand that is stored by line.
const MAX_DOT_ROWS: usize = 32;
/// The same with AVX-512, whose dot kernel is limited by the second cache.
const MAX_WIDE_DOT_ROWS: usize = 16;
/// Up to this many columns fill too little of the panel kernel's vectors.
const MAX_DOT_COLS: usize = 8;
/// The dot kernel ends each result by adding up a vector, so it needs this much depth for each input.
const DEPTH_PER_INPUT: usize = 8;
/// A thread's share of the panel kernel's work has at least this many columns, if there are rows to share.
const MIN_TILE_COLS: usize = 128;
const MIN_TILE_ROWS: usize = 48;
/// The other kernels copy little, so each thread gets several shares, and the quick take over from the slow.
const TILES_PER_THREAD: usize = 6;

/// The extents of a real product: `rows` by `depth` on the left, and `depth` by `cols` on the right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// The right operand is held in registers.
    Tiny,
    /// The dot kernel, with the rows on the left as its inputs.
    FewRows,
    /// The dot kernel, with the columns on the right as its inputs.
    FewCols,
    Panels,
}

impl Method {
    /// The best of the methods that take any operands.
    #[inline]
    pub fn choose(isa: Isa, Shape { rows, depth, cols }: Shape, right: Order) -> Method {
        let inputs = rows.min(cols);
        let max_rows = if isa.lanes() == MAX_LANES { MAX_WIDE_DOT_ROWS } else { MAX_DOT_ROWS };
        if inputs > 1 && depth < DEPTH_PER_INPUT * inputs {
            Method::Panels
        } else if cols <= MAX_DOT_COLS && cols < rows {
            Method::FewCols
        } else if cols <= MAX_DOT_COLS || right == Order::ByLine && rows <= max_rows {
            Method::FewRows
        } else {
            Method::Panels
        }
    }

    /// Cuts each of some products only as far as it takes to occupy the threads.
    #[inline]
    pub fn tiling(
        self,
        threads: usize,
        matrices: usize,
        Shape { rows, cols, .. }: Shape,
    ) -> Tiling {
        let whole = Tiling { matrices, rows, cols, tile_rows: rows, tile_cols: cols };
        if threads == 1 {
            return whole;
        }
        let side = |extent: usize, cuts: usize| extent.div_ceil(cuts).next_multiple_of(MAX_LANES);
        let many_cuts = (TILES_PER_THREAD * threads).div_ceil(matrices);
        match self {
            Method::Tiny | Method::FewCols => Tiling { tile_rows: side(rows, many_cuts), ..whole },
            Method::FewRows => Tiling { tile_cols: side(cols, many_cuts), ..whole },
            Method::Panels => {
                // Tiles that are one above another each copy the same panels, so columns are cut first.
                let cuts = threads.div_ceil(matrices);
                let mut across = (cols / MIN_TILE_COLS).clamp(1, cuts);
                while !cuts.is_multiple_of(across) {
                    across -= 1;
                }
                if rows / (cuts / across) < MIN_TILE_ROWS && cols >= rows {
                    across = cuts;
                }
                let tile_rows = rows.div_ceil(cuts / across);
                Tiling { tile_rows, tile_cols: side(cols, across), ..whole }
            }
        }
    }
}

/// The number of parts into which to cut the depth of one product, so that threads can share one that has
/// few results. It does not depend on the threads.
#[inline]
pub fn depth_parts(rows: usize, depth: usize, cols: usize) -> usize {
    const MAX_RESULTS: usize = 4096;
    const MIN_PART_DEPTH: usize = 2048;
    const MIN_PART_VALUES: usize = 1 << 16;
    const MIN_PARTS: usize = 4;
    const MAX_PARTS: usize = 96;
    if rows.saturating_mul(cols) > MAX_RESULTS || rows.max(cols) > MIN_TILE_COLS {
        return 1;
    }
    let parts = (depth.saturating_mul(rows + cols) / MIN_PART_VALUES).min(depth / MIN_PART_DEPTH);
    if parts < MIN_PARTS { 1 } else { parts.min(MAX_PARTS) }
}
