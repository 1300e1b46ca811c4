//! Which of the axes in a reduction's tiles are reduced.

use super::tile::RUN;
use crate::plan::{Loop, Plan, is_one_axis};
use ndrs_kernels::fold::Fold;

/// Which of a tile's two axes are reduced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TileAxes {
    /// Only axes outside the tile are, so each element of a tile has its own total.
    Neither,
    /// Each column has a total.
    Rows,
    /// Each row has `inner` totals, which take its elements in turn. Only a [`Grouped`] loop has several.
    Columns { inner: usize },
    /// The tile has one total.
    Both,
}

impl TileAxes {
    pub fn of(plan: &Plan) -> TileAxes {
        match plan.tile_reduced() {
            (false, false) => TileAxes::Neither,
            (true, false) => TileAxes::Rows,
            (false, true) => TileAxes::Columns { inner: 1 },
            (true, true) => TileAxes::Both,
        }
    }

    pub fn has_rows(self) -> bool {
        matches!(self, TileAxes::Rows | TileAxes::Both)
    }

    pub fn has_columns(self) -> bool {
        matches!(self, TileAxes::Columns { .. } | TileAxes::Both)
    }

    /// The rows and columns of results that a tile of this size gives.
    pub fn results(self, (rows, cols): (usize, usize)) -> (usize, usize) {
        match self {
            TileAxes::Neither => (rows, cols),
            TileAxes::Rows => (1, cols),
            TileAxes::Columns { inner } => (rows, inner),
            TileAxes::Both => (1, 1),
        }
    }
}

/// A reduction over a short middle axis, with that axis and the last one merged into its columns.
///
/// A row is then a *group*: a small matrix whose columns are totalled. A tile has many groups, where a
/// tile of the loop as it was planned would have one. The result's column stride is still that of the
/// last axis, though the columns count as reduced.
pub(super) struct Grouped<'a> {
    pub task: Loop<'a>,
    pub tile_axes: TileAxes,
}

impl<'a> Grouped<'a> {
    /// The grouped form of a reduction, if it has one.
    pub fn of(task: &Loop<'a>) -> Option<Grouped<'a>> {
        let plan = &task.plan;
        let [.., _, len, inner] = plan.shape[..] else { return None };
        let middle = plan.shape.len() - 2;
        let is_middle_alone = plan.tile_reduced() == (true, false) && !plan.reduced.has(middle - 1);
        if !is_middle_alone || len > Fold::MAX_ROWS || len * inner > RUN {
            return None;
        }
        let (_, others) = plan.operands.split_last()?;
        for operand in others {
            let (row_stride, col_stride) = operand.tile_strides();
            if !is_one_axis(row_stride, col_stride, inner) {
                return None;
            }
        }

        let mut merged = plan.clone();
        merged.shape.remove(middle);
        merged.shape[middle] = len * inner;
        for operand in &mut merged.operands {
            operand.strides.remove(middle);
        }
        let task = Loop { plan: merged, stores: task.stores.clone(), ..*task };
        Some(Grouped { task, tile_axes: TileAxes::Columns { inner } })
    }
}
