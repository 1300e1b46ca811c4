//! Sixteen groups of values, laid out with one group in each lane.

use crate::rect::Rect;
use crate::transpose::transpose;
use crate::vector::Vector;
use crate::wide::{LANES, Simd, Wide};

/// The integers that a value over its scale is rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Levels {
    pub lowest: i8,
    pub highest: i8,
}

impl Levels {
    /// The nearest level to each lane.
    #[inline(always)]
    pub(crate) fn nearest<V: Vector>(self, exact: Wide<V>) -> Wide<V> {
        exact.round_within(self.lowest.into(), self.highest.into())
    }

    /// The nearest level to each product, which must be exact in float32.
    #[inline(always)]
    pub(crate) fn nearest_to_product<V: Vector>(self, value: Wide<V>, factor: Wide<V>) -> Wide<V> {
        value.round_product_within(factor, self.lowest.into(), self.highest.into())
    }
}

/// The least and the greatest value of each group.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<V> {
    pub least: Wide<V>,
    pub greatest: Wide<V>,
}

impl<V: Vector> Bounds<V> {
    /// The value of the largest magnitude, with its sign.
    #[inline(always)]
    pub fn extreme(self) -> Wide<V> {
        (-self.least).if_less(self.greatest, self.greatest, self.least)
    }
}

/// Sixteen groups of `SIZE` values. Row `i` has value `i` of every group.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Groups<const SIZE: usize> {
    pub rows: [[f32; LANES]; SIZE],
}

impl<const SIZE: usize> Groups<SIZE> {
    /// Transposes the values of exactly sixteen groups.
    #[inline(always)]
    pub fn new<V: Vector>(simd: Simd<V>, values: &[f32]) -> Self {
        const WIDTH: isize = size_of::<f32>() as isize;
        assert!(values.len() == LANES * SIZE && SIZE >= 4);
        let mut groups = Groups { rows: [[0.0; LANES]; SIZE] };
        let ptr = groups.rows.as_mut_ptr().cast();
        let target = Rect { ptr, row: LANES as isize * WIDTH, col: WIDTH };
        let ptr = values.as_ptr().cast_mut().cast();
        let source = Rect { ptr, row: WIDTH, col: SIZE as isize * WIDTH };
        // SAFETY: both have `SIZE` rows and `LANES` columns, of 16 bytes or more. The source's columns
        // and the target's rows are dense, and only the target is written.
        unsafe { transpose::<f32>(simd.isa, target, source, SIZE, LANES) };
        groups
    }

    #[inline(always)]
    pub fn bounds<V: Vector>(&self, simd: Simd<V>) -> Bounds<V> {
        let mut least = simd.load(&self.rows[0]);
        let mut greatest = least;
        for row in &self.rows {
            least = least.at_most(simd.load(row));
            greatest = greatest.at_least(simd.load(row));
        }
        Bounds { least, greatest }
    }

    /// The squared error of each group, when it is stored as the nearest `level * scale + offset`.
    #[inline(always)]
    pub fn squared_error<V: Vector>(
        &self,
        simd: Simd<V>,
        levels: Levels,
        scale: Wide<V>,
        offset: Wide<V>,
    ) -> Wide<V> {
        let inverse = simd.splat(1.0) / scale;
        let mut sum = simd.splat(0.0);
        for row in &self.rows {
            let exact = (simd.load(row) - offset) * inverse;
            let residual = exact - levels.nearest(exact);
            sum = sum + residual * residual;
        }
        sum * (scale * scale)
    }
}

/// `values` followed by as many zeros as make `len`. They are copied to `spare` only if they are short.
#[inline(always)]
pub(crate) fn padded<'a>(values: &'a [f32], len: usize, spare: &'a mut Vec<f32>) -> &'a [f32] {
    if values.len() == len {
        return values;
    }
    *spare = values.to_vec();
    spare.resize(len, 0.0);
    spare
}
