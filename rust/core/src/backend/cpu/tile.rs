//! Tiles, and the grids that step through them.

use crate::plan::{Operand, Plan};
use smallvec::SmallVec;

/// The most elements in a run. A few float32 buffers of this length fit the L1 cache.
pub(super) const RUN: usize = 2048;
/// A transposed tile of 4-byte elements reads this many bytes from each of this many lines of its source.
const TRANSPOSED_TILE: (usize, usize) = (1024, 256);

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
        let width = transposed.map(|operand| operand.dtype.itemsize()).max();
        let (flat, cols) = (plan.has_short_rows(), plan.cols());
        let (rows, cols) = match width {
            // A multiple of 16 rows keeps each tile's start aligned.
            _ if flat => (RUN / cols / 16 * 16, cols),
            Some(_) if plan.rows() <= 8 => (plan.rows(), RUN),
            Some(width) => (TRANSPOSED_TILE.0 / width.max(4), TRANSPOSED_TILE.1 * 4 / width.min(4)),
            None if cols <= RUN => (4 * RUN / cols, cols),
            None => (1, RUN),
        };
        Tile { rows: rows.min(plan.rows()), cols: cols.min(plan.cols()), flat }
    }

    pub fn run(self) -> usize {
        if self.flat { self.rows * self.cols } else { self.cols }
    }

    /// Whether an operand has one value for each run.
    pub fn is_uniform(self, operand: &Operand) -> bool {
        let (row, col) = operand.tile_strides();
        col == 0 && (!self.flat || row == 0)
    }

    pub fn is_dense(self, operand: &Operand) -> bool {
        let ((row, col), width) = (operand.tile_strides(), operand.dtype.itemsize() as isize);
        (col == width || self.cols == 1) && (!self.flat || row == self.cols as isize * width)
    }
}

/// Steps through some of a plan's axes, a tile at a time.
pub(super) struct Grid {
    /// Each axis, its extent and its step, outermost first.
    axes: SmallVec<[(usize, usize, usize); 4]>,
}

impl Grid {
    /// The grid over the axes that are not reduced.
    pub fn over_kept(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, false)
    }

    /// The grid over the reduced axes.
    pub fn over_reduced(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, true)
    }

    fn new(plan: &Plan, tile: Tile, reduced: bool) -> Grid {
        let rank = plan.shape.len();
        let step = |axis: usize| [tile.cols, tile.rows].get(rank - 1 - axis).copied().unwrap_or(1);
        let chosen = (0..rank).filter(|&axis| plan.reduced.has(axis) == reduced);
        Grid { axes: chosen.map(|axis| (axis, plan.shape[axis], step(axis))).collect() }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|&(_, extent, step)| extent.div_ceil(step)).product()
    }

    /// Sets this grid's axes of `at` to the corner of its `position`th tile.
    pub fn seek(&self, at: &mut [usize], mut position: usize) {
        for &(axis, extent, step) in self.axes.iter().rev() {
            let count = if position == 0 { 1 } else { extent.div_ceil(step) };
            (at[axis], position) = (position % count * step, position / count);
        }
    }

    pub fn advance(&self, at: &mut [usize]) {
        for &(axis, extent, step) in self.axes.iter().rev() {
            at[axis] += step;
            if at[axis] < extent {
                return;
            }
            at[axis] = 0;
        }
    }
}
