//! Finds the interval between ascending edges in which each of many values lies.
//!
//! A grid of equal cells is laid over the edges, and a table gives the first edge of each cell. Most
//! cells hold no more than one edge, so one comparison places a value. The answer is exact however the
//! arithmetic rounds, since values and edges find their cells by the same monotonic formula. Edges that
//! do not suit a grid are bisected.

use crate::bisect::{GROUP, search_together};
use crate::cast;
use crate::isa::Isa;
use crate::kernel::{Elem, Run};
use crate::plain;
use crate::real::two_to;
use crate::safe_kernel::SafeKernel;

/// The most values that are placed at a time.
pub(crate) const BLOCK: usize = 256;
/// A grid has this many cells for each edge, or more if there are enough values to repay them.
const MIN_CELLS_PER_EDGE: usize = 2;
const MAX_CELLS_PER_EDGE: usize = 16;
/// Only the least number of cells for each edge may take a grid past this size, which fits a cache.
const MAX_CACHED_CELLS: usize = 1 << 16;
/// A grid is given up if more than one edge in this many shares its cell with an earlier one.
const EDGES_PER_COLLISION: usize = 3;

/// Aligned real numbers of a type that is not a narrow float. They are read as float64.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Reals<'a> {
    pub elem: Elem,
    pub bytes: &'a [u8],
}

/// The formula that gives each number a cell. It never gives a greater number an earlier cell.
#[derive(Clone, Copy)]
struct Cells {
    origin: f64,
    per_unit: f64,
    last: f64,
}

impl Cells {
    /// NaN gets cell 0.
    #[inline(always)]
    fn of(self, value: f64) -> u64 {
        // Adding this rounds a small number to an integer, which is left in the low bits.
        const ROUNDER: f64 = two_to(52);
        let position = (value - self.origin) * self.per_unit;
        let position = if position > 0.0 { position } else { 0.0 };
        let position = if position < self.last { position } else { self.last };
        (position + ROUNDER).to_bits() - ROUNDER.to_bits()
    }
}

struct Grid {
    cells: Cells,
    /// For each cell, and for the end of the last, the number of edges in the cells before it.
    starts: Vec<u32>,
    /// Whether some cell holds several edges.
    has_collisions: bool,
}

impl Grid {
    /// A grid for placing `value_count` values, if one would be quicker than bisection.
    fn new(edges: &[f64], value_count: usize) -> Option<Grid> {
        let &[origin, .., end] = edges else { return None };
        if value_count < edges.len() || edges.len() > u32::MAX as usize {
            return None;
        }
        let affordable = (value_count / 2).min(MAX_CACHED_CELLS);
        let count =
            affordable.clamp(MIN_CELLS_PER_EDGE * edges.len(), MAX_CELLS_PER_EDGE * edges.len());
        let last = (count - 1) as f64;
        let cells = Cells { origin, per_unit: last / (end - origin), last };
        if !(cells.per_unit > 0.0 && cells.per_unit.is_finite()) {
            return None;
        }

        let mut starts = Vec::new();
        starts.try_reserve_exact(count + 1).ok()?;
        starts.resize(count + 1, 0);
        let mut collisions = 0;
        for &edge in edges {
            let in_cell = &mut starts[cells.of(edge) as usize];
            collisions += usize::from(*in_cell > 0);
            *in_cell += 1;
        }
        if collisions > edges.len() / EDGES_PER_COLLISION {
            return None;
        }
        let mut passed = 0;
        for start in &mut starts {
            passed += std::mem::replace(start, passed);
        }
        Some(Grid { cells, starts, has_collisions: collisions > 0 })
    }

    #[inline(always)]
    fn rank(&self, edges: &[f64], values: &[f64], ranks: &mut [u64]) {
        let cells = self.cells;
        let starts = &self.starts[..];
        for (rank, &value) in ranks.iter_mut().zip(values) {
            *rank = cells.of(value);
        }
        // The last edge is in the last cell, so every cell starts at an edge.
        for (rank, &value) in ranks.iter_mut().zip(values) {
            let start = starts[*rank as usize] as usize;
            *rank = start as u64 + u64::from(edges[start] <= value);
        }
        if !self.has_collisions {
            return;
        }
        for (rank, &value) in ranks.iter_mut().zip(values) {
            let next = (*rank as usize).min(edges.len() - 1);
            if edges[next] <= value {
                *rank = self.rank_in_cell(edges, value);
            }
        }
    }

    #[inline(never)]
    fn rank_in_cell(&self, edges: &[f64], value: f64) -> u64 {
        let cell = self.cells.of(value) as usize;
        let start = self.starts[cell] as usize;
        let end = self.starts[cell + 1] as usize;
        (start + edges[start..end].partition_point(|&edge| edge <= value)) as u64
    }
}

/// The intervals between some edges.
pub struct Intervals<'a> {
    edges: &'a [f64],
    grid: Option<Grid>,
}

impl<'a> Intervals<'a> {
    /// Prepares to place about `value_count` values. The edges ascend, and the last may be NaN, which no
    /// value reaches. With any other edges the ranks mean nothing, but stay in range.
    pub fn new(edges: &'a [f64], value_count: usize) -> Intervals<'a> {
        Intervals { edges, grid: Grid::new(edges, value_count) }
    }

    pub(crate) fn edges(&self) -> &'a [f64] {
        self.edges
    }

    /// Calls `visit` on each [`BLOCK`] of the values in turn, with their ranks. A value's rank is the
    /// number of edges that it has reached, and that of NaN is 0.
    pub(crate) fn for_each_block(
        &self,
        isa: Isa,
        values: Reals,
        visit: &mut dyn FnMut(&[f64], &[u64]),
    ) {
        let Reals { elem, bytes } = values;
        let widen = cast::cast(elem, Elem::F64, isa).expect("the values are real, and not narrow");
        let mut widened = [0.0; BLOCK];
        let mut ranks = [0; BLOCK];
        for block in bytes.chunks(BLOCK * elem.width()) {
            let len = block.len() / elem.width();
            let values: &[f64] = if elem == Elem::F64 {
                plain::cast(block)
            } else {
                let out = widened.as_mut_ptr().cast();
                // SAFETY: the block has `len` elements, and `widened` is apart from it and has room for
                // `BLOCK`, which is no fewer.
                unsafe { widen(Run { out, args: [block.as_ptr(); 3], len }) };
                &widened[..len]
            };
            isa.run(Rank { intervals: self, values, ranks: &mut ranks[..len] });
            visit(values, &ranks[..len]);
        }
    }
}

/// Whether every value has this rank, and it is that of an interval between two edges.
#[inline(always)]
fn are_all_ranked(rank: usize, edges: &[f64], values: &[f64]) -> bool {
    let Some(&[low, high]) = edges.get(rank.wrapping_sub(1)..=rank) else { return false };
    let is_inside = |&value: &f64| (low <= value) & (value < high);
    values.last().is_some_and(is_inside) && values.iter().fold(true, |all, x| all & is_inside(x))
}

struct Rank<'a> {
    intervals: &'a Intervals<'a>,
    /// One block, which is not empty.
    values: &'a [f64],
    /// The ranks of the block before, or zeros, which are to be replaced.
    ranks: &'a mut [u64],
}

impl SafeKernel for Rank<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Rank { intervals, values, ranks } = self;
        // Values that are sorted or that change slowly mostly stay in the interval of the block before.
        let previous = ranks[ranks.len() - 1];
        if are_all_ranked(previous as usize, intervals.edges, values) {
            return ranks.fill(previous);
        }
        if let Some(grid) = &intervals.grid {
            return grid.rank(intervals.edges, values, ranks);
        }
        for (ranks, group) in ranks.chunks_mut(GROUP).zip(values.chunks(GROUP)) {
            let found = search_together(intervals.edges, group, |edge, value| edge <= value);
            for (rank, &position) in ranks.iter_mut().zip(&found) {
                *rank = position as u64;
            }
        }
    }
}
