//! Sees through a view of a result that has not been computed, to the operands that it would have
//! been computed from.

use crate::layout::{Layout, Strides};
use smallvec::smallvec;

/// Cutting `axis` in two, with `inner` as the extent of the second part.
#[derive(Clone, Copy)]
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

/// Given `view` of a row-major result with elements of `width` bytes, and the `operand` from which
/// each element of that result is computed, gives the operand for each element of the view.
///
/// A step along an axis of the view is a fixed step in the operand as long as no index of the
/// operand wraps around. Where one does, the error holds a split that would avoid it, if any does.
pub(super) fn compose(
    view: &Layout,
    width: usize,
    operand: &Layout,
) -> Result<Layout, Option<Split>> {
    let operand = operand.collapsed();
    let index = |offset: usize| {
        let (mut rest, mut index): (_, Strides) =
            (offset / width, smallvec![0; operand.shape.len()]);
        for (digit, &extent) in index.iter_mut().zip(&operand.shape).rev() {
            (*digit, rest) = ((rest % extent) as isize, rest / extent);
        }
        offset.is_multiple_of(width).then_some(index).ok_or(None)
    };
    let distance = |index: &Strides| {
        index.iter().zip(&operand.strides).map(|(i, stride)| i * stride).sum::<isize>()
    };

    let start = index(view.offset)?;
    let (mut lowest, mut highest, mut strides) = (start.clone(), start.clone(), Strides::new());
    for (axis, (extent, stride)) in view.axes().enumerate() {
        let mut step = index(view.offset.wrapping_add_signed(if extent > 1 { stride } else { 0 }))?;
        for (k, step) in step.iter_mut().enumerate() {
            *step -= start[k];
            let room = if *step > 0 { operand.shape[k] as isize - 1 - start[k] } else { start[k] };
            let fitting = room.checked_div(step.abs()).map_or(extent, |steps| steps as usize + 1);
            if fitting < extent {
                return Err(extent
                    .is_multiple_of(fitting)
                    .then_some(Split { axis, inner: fitting }));
            }
            *(if *step > 0 { &mut highest[k] } else { &mut lowest[k] }) +=
                *step * (extent as isize - 1);
            if lowest[k] < 0 || highest[k] >= operand.shape[k] as isize {
                return Err(None);
            }
        }
        strides.push(distance(&step));
    }
    Ok(Layout {
        offset: operand.offset.wrapping_add_signed(distance(&start)),
        shape: view.shape.clone(),
        strides,
    })
}
