//! The layout of quantised weights whose codes and scales are kept apart.

/// A block that is narrower than a whole row must be a multiple of this many columns.
pub const GROUP: usize = 16;

/// How a weight is coded. The GPU's kernel uses the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// int8.
    I8,
    /// Two to a byte, low half first, each stored with 8 added.
    I4,
    /// float8_e4m3fn.
    E4M3,
    /// float8_e5m2.
    E5M2,
}

/// The shape of a quantised matrix, which is not empty, and of the blocks that share a scale.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Packing {
    pub code: Code,
    pub rows: usize,
    pub cols: usize,
    pub block_rows: usize,
    pub block_cols: usize,
}

impl Packing {
    pub(crate) fn row_bytes(&self) -> usize {
        if self.code == Code::I4 { self.cols.div_ceil(2) } else { self.cols }
    }

    /// Panics unless the codes and the scales of such a matrix have these lengths.
    pub fn check(&self, code_bytes: usize, scales: usize) {
        let blocks_across = self.cols.div_ceil(self.block_cols);
        let blocks_down = self.rows.div_ceil(self.block_rows);
        assert!(self.rows.checked_mul(self.row_bytes()) == Some(code_bytes), "codes are missing");
        assert!(blocks_down * blocks_across == scales, "scales are missing");
        assert!(self.block_cols <= self.cols, "a block is wider than its matrix");
        assert!(
            blocks_across == 1 || self.block_cols.is_multiple_of(GROUP),
            "a block ends inside a vector"
        );
    }
}
