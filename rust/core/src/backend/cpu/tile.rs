//! Tiles, and the grids that step through them.
//!
//! A tile is a block of a plan's rows and columns. Steps see it as contiguous *runs*: each row, or the
//! whole tile if rows are short.

use crate::plan::{Operand, Plan};
use crate::storage::pointer;
use ndrs_kernels::copy::Rect;
use smallvec::SmallVec;

/// The most elements in a run. A few float32 buffers of this length fit the L1 cache.
pub(super) const RUN: usize = 2048;
/// A tile of a transposed operand of 4-byte elements reads this many bytes from each source line.
const TRANSPOSED_LINE_BYTES: usize = 1024;
/// The source lines that such a tile reads.
const TRANSPOSED_LINES: usize = 256;
/// A transposed operand with no more rows than this is tiled only along its columns.
const FEW_ROWS: usize = 8;

/// The size of a tile.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub rows: usize,
    pub cols: usize,
    /// Whether the whole tile is one run.
    pub flat: bool,
}

impl Tile {
    pub fn new(plan: &Plan) -> Tile {
        let transposed = plan.operands.iter().filter(|operand| plan.is_transposed(operand));
        let transposed_width = transposed.map(|operand| operand.dtype.itemsize()).max();
        let flat = plan.has_short_rows();
        let (rows, cols) = match transposed_width {
            // A multiple of 16 rows keeps each tile's start aligned.
            _ if flat => (RUN / plan.cols() / 16 * 16, plan.cols()),
            Some(_) if plan.rows() <= FEW_ROWS => (plan.rows(), RUN),
            // Wider elements take fewer rows, and narrower ones more columns, for the same bytes.
            Some(width) => {
                (TRANSPOSED_LINE_BYTES / width.max(4), TRANSPOSED_LINES * 4 / width.min(4))
            }
            None if plan.cols() <= RUN => (4 * RUN / plan.cols(), plan.cols()),
            None => (1, RUN),
        };
        Tile { rows: rows.min(plan.rows()), cols: cols.min(plan.cols()), flat }
    }

    /// The elements in a run of a full tile.
    pub fn run(self) -> usize {
        if self.flat { self.rows * self.cols } else { self.cols }
    }

    /// Whether an operand has one value for each run.
    pub fn is_uniform(self, operand: &Operand) -> bool {
        let (row_stride, col_stride) = operand.tile_strides();
        col_stride == 0 && (!self.flat || row_stride == 0)
    }

    /// Whether each run of an operand is contiguous in memory.
    pub fn is_dense(self, operand: &Operand) -> bool {
        let (row_stride, col_stride) = operand.tile_strides();
        let width = operand.dtype.itemsize() as isize;
        let rows_are_dense = col_stride == width || self.cols == 1;
        rows_are_dense && (!self.flat || row_stride == self.cols as isize * width)
    }
}

/// Where an operand's tile at `corner` lies in memory.
pub(super) fn tile_of(operand: &Operand, corner: &[usize]) -> Rect {
    let (row, col) = operand.tile_strides();
    Rect { ptr: pointer(operand.at(corner)), row, col }
}

struct GridAxis {
    /// The axis of the plan.
    axis: usize,
    extent: usize,
    /// The length of a tile along the axis.
    step: usize,
}

impl GridAxis {
    fn tiles(&self) -> usize {
        self.extent.div_ceil(self.step)
    }
}

/// Steps through some of a plan's axes, a tile at a time. A tile is named by its *corner*: the index
/// of its first element along every axis of the plan.
pub(super) struct Grid {
    /// Outermost first.
    axes: SmallVec<[GridAxis; 4]>,
}

impl Grid {
    /// The grid over the axes that are not reduced.
    pub fn over_kept(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, |axis| !plan.reduced.has(axis))
    }

    /// The grid over the reduced axes.
    pub fn over_reduced(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, |axis| plan.reduced.has(axis))
    }

    fn new(plan: &Plan, tile: Tile, includes: impl Fn(usize) -> bool) -> Grid {
        let rank = plan.shape.len();
        let mut axes = SmallVec::new();
        for axis in (0..rank).filter(|&axis| includes(axis)) {
            let step = match rank - axis {
                1 => tile.cols,
                2 => tile.rows,
                _ => 1,
            };
            axes.push(GridAxis { axis, extent: plan.shape[axis], step });
        }
        Grid { axes }
    }

    /// The number of tiles.
    pub fn len(&self) -> usize {
        self.axes.iter().map(GridAxis::tiles).product()
    }

    /// Moves `corner`, along this grid's axes only, to the tile at `position`.
    pub fn seek(&self, corner: &mut [usize], mut position: usize) {
        for axis in self.axes.iter().rev() {
            // Most small loops start at position 0, which needs no division.
            if position == 0 {
                corner[axis.axis] = 0;
                continue;
            }
            let tiles = axis.tiles();
            corner[axis.axis] = position % tiles * axis.step;
            position /= tiles;
        }
    }

    /// Moves `corner` to the next tile, or from the last back to the first.
    pub fn advance(&self, corner: &mut [usize]) {
        for &GridAxis { axis, extent, step } in self.axes.iter().rev() {
            corner[axis] += step;
            if corner[axis] < extent {
                return;
            }
            corner[axis] = 0;
        }
    }
}
