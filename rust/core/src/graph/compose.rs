//! Rewrites a view of a pending result as a view of an operand that the result is computed from.

use crate::layout::{Layout, Order, Strides, inline_zeros, is_same_shape};

/// Cutting `axis` in two, with `inner` as the extent of the second part.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    pub axis: usize,
    pub inner: usize,
}

impl Split {
    pub fn apply(self, layout: &mut Layout) {
        layout.shape[self.axis] /= self.inner;
        layout.shape.insert(self.axis + 1, self.inner);
        layout.strides.insert(self.axis, layout.strides[self.axis] * self.inner as isize);
    }
}

/// Why strides cannot describe a composed view.
#[derive(Clone, Copy, Debug)]
pub(super) enum Obstacle {
    /// An axis of the view crosses axes of the operand, and would not once it is split.
    NeedsSplit(Split),
    /// No split would help.
    Irregular,
}

/// An index into the operand, or the difference of two.
type Index = Strides;

/// Given `view` of a row-major result with elements of `width` bytes, and the `operand` from which
/// each element of that result is computed, gives the operand for each element of the view.
///
/// A step along an axis of the view is a fixed step in the operand as long as no index of the
/// operand wraps around.
pub(super) fn compose(view: &Layout, width: usize, operand: &Layout) -> Result<Layout, Obstacle> {
    if is_same_shape(&view.shape, &operand.shape)
        && view.offset == 0
        && view.is_dense(width, Order::RowMajor)
    {
        let mut same = operand.clone();
        clear_unit_strides(&mut same);
        return Ok(same);
    }
    let operand = operand.collapsed();
    let start = unravel(view.offset, width, &operand.shape)?;
    // The range that the view's axes so far reach on each axis of the operand.
    let mut lowest = start.clone();
    let mut highest = start.clone();
    let mut strides = Strides::new();
    for (axis, (extent, stride)) in view.axes().enumerate() {
        if extent == 1 {
            strides.push(0);
            continue;
        }
        let mut step = unravel(view.offset.wrapping_add_signed(stride), width, &operand.shape)?;
        for (k, step) in step.iter_mut().enumerate() {
            *step -= start[k];
            if *step == 0 {
                continue;
            }
            let last = operand.shape[k] as isize - 1;
            let room = if *step > 0 { last - start[k] } else { start[k] };
            let before_wrap = (room / step.abs()) as usize + 1;
            if before_wrap < extent && extent.is_multiple_of(before_wrap) {
                return Err(Obstacle::NeedsSplit(Split { axis, inner: before_wrap }));
            }
            if before_wrap < extent {
                return Err(Obstacle::Irregular);
            }
            let travel = *step * (extent as isize - 1);
            lowest[k] += travel.min(0);
            highest[k] += travel.max(0);
            if lowest[k] < 0 || highest[k] > last {
                return Err(Obstacle::Irregular);
            }
        }
        strides.push(byte_distance(&step, &operand));
    }
    let offset = operand.offset.wrapping_add_signed(byte_distance(&start, &operand));
    Ok(Layout { offset, shape: view.shape.clone(), strides })
}

/// Gives axes of length 1 the stride 0, as [`compose`] does, so that equal views compare equal.
pub(super) fn clear_unit_strides(layout: &mut Layout) {
    for (stride, &extent) in layout.strides.iter_mut().zip(&layout.shape) {
        if extent == 1 {
            *stride = 0;
        }
    }
}

/// The index of the element that starts `offset` bytes into a row-major array of `shape`.
fn unravel(offset: usize, width: usize, shape: &[usize]) -> Result<Index, Obstacle> {
    if !offset.is_multiple_of(width) {
        return Err(Obstacle::Irregular);
    }
    let mut position = offset / width;
    let mut index: Index = inline_zeros(shape.len());
    for (at, &extent) in index.iter_mut().zip(shape).rev() {
        *at = (position % extent) as isize;
        position /= extent;
    }
    Ok(index)
}

fn byte_distance(index: &Index, layout: &Layout) -> isize {
    index.iter().zip(&layout.strides).map(|(at, stride)| at * stride).sum()
}

#[cfg(test)]
mod tests;
