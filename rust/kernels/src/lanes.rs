//! The lanes along one axis of a dense array.

use crate::tiles::Tiling;

/// Neighbouring lanes are worked on together, up to this many, so that their state stays in the cache.
const LANES_PER_TILE: usize = 1024;

/// A row-major array seen as `outer` matrices of `len` rows and `inner` columns. Each column is a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extents {
    /// The product of the extents before the axis.
    pub outer: usize,
    /// The extent of the axis.
    pub len: usize,
    /// The product of the extents after the axis. If it is 1, each lane is contiguous.
    pub inner: usize,
}

impl Extents {
    /// The extents around an axis of a shape.
    #[inline]
    pub fn around(shape: &[usize], axis: usize) -> Extents {
        Extents {
            outer: shape[..axis].iter().product(),
            len: shape[axis],
            inner: shape[axis + 1..].iter().product(),
        }
    }

    /// The number of elements.
    pub fn size(self) -> usize {
        self.outer * self.len * self.inner
    }

    /// Tiles that each hold some whole lanes.
    pub fn tiling(self) -> Tiling {
        Tiling {
            matrices: self.outer,
            rows: self.len,
            cols: self.inner,
            tile_rows: self.len,
            tile_cols: LANES_PER_TILE,
        }
    }
}
