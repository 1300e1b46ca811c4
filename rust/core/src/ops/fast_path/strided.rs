//! Copies between any two layouts in main memory.

use crate::layout::Layout;
use crate::plan::is_one_axis;
use crate::runtime::Isa;
use crate::storage::pointer;
use ndrs_kernels::copy::{Rect, copy};
use smallvec::SmallVec;

/// Where some elements lie in main memory.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    /// The address of element zero.
    pub address: usize,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

impl<'a> Elements<'a> {
    /// Elements with the shape and strides of `layout`, of which element zero is at `address`.
    #[inline]
    pub fn new(address: usize, layout: &'a Layout) -> Elements<'a> {
        Elements { address, shape: &layout.shape, strides: &layout.strides }
    }

    /// The one element at `address`.
    #[inline]
    pub const fn single(address: usize) -> Elements<'a> {
        Elements { address, shape: &[], strides: &[] }
    }
}

/// Writes `len` copies of one element of `width` bytes.
///
/// # Safety
///
/// The element at `from` is readable. `to` is writable for `len` elements, and is apart from it.
#[inline]
pub(super) unsafe fn repeat_element(
    isa: Isa,
    to: *mut u8,
    from: *const u8,
    len: usize,
    width: usize,
) {
    let element = Rect { ptr: from.cast_mut(), row: 0, col: 0 };
    let run = Rect { ptr: to, row: 0, col: width as isize };
    // SAFETY: the rectangles are that one element and those `len`.
    unsafe { copy(isa, run, element, 1, len, width) }
}

/// An axis of a copy, with its stride on each side.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    from: isize,
    to: isize,
}

const UNIT_AXIS: Axis = Axis { extent: 1, from: 0, to: 0 };

/// Copies `source`, which is broadcast, to `target`. Each element has `width` bytes.
///
/// # Safety
///
/// The source is readable, and broadcasts to the target's shape, which is not empty. The target is
/// writable, and apart from the source.
pub(super) unsafe fn copy_strided(isa: Isa, target: &Elements, source: &Elements, width: usize) {
    // The kernel takes two axes. The innermost are its columns, and the longest of the others as its
    // rows makes for the fewest calls.
    let mut cols = UNIT_AXIS;
    let mut rows = UNIT_AXIS;
    let mut outer_axes: SmallVec<[Axis; 4]> = SmallVec::new();
    let mut place = |axis: Axis| {
        if cols.extent == 1 {
            cols = axis;
            return;
        }
        let shorter =
            if axis.extent > rows.extent { std::mem::replace(&mut rows, axis) } else { axis };
        if shorter.extent > 1 {
            outer_axes.push(shorter);
        }
    };

    let mut source_axes = source.shape.iter().zip(source.strides).rev();
    let mut merged = UNIT_AXIS;
    for (&extent, &to) in target.shape.iter().zip(target.strides).rev() {
        let from = match source_axes.next() {
            Some((&own_extent, &stride)) if own_extent != 1 => stride,
            _ => 0,
        };
        if extent == 1 {
            continue;
        }
        if merged.extent == 1 {
            merged = Axis { extent, from, to };
        } else if is_one_axis(from, merged.from, merged.extent)
            && is_one_axis(to, merged.to, merged.extent)
        {
            merged.extent *= extent;
        } else {
            place(merged);
            merged = Axis { extent, from, to };
        }
    }
    place(merged);

    if rows.extent == 1 && cols.from == width as isize && cols.to == width as isize {
        let target = pointer(target.address);
        // SAFETY: each side is one dense run of this many bytes, and the two are apart.
        return unsafe {
            target.copy_from_nonoverlapping(pointer(source.address), cols.extent * width)
        };
    }
    let copy_rect = |from: usize, to: usize| {
        let from = Rect { ptr: pointer(from), row: rows.from, col: cols.from };
        let to = Rect { ptr: pointer(to), row: rows.to, col: cols.to };
        // SAFETY: both rectangles are elements of their layouts, which are valid and apart.
        unsafe { copy(isa, to, from, rows.extent, cols.extent, width) }
    };
    if outer_axes.is_empty() {
        copy_rect(source.address, target.address);
    } else {
        for_each_position(&outer_axes, source.address, target.address, &copy_rect);
    }
}

/// Calls `visit` with the address on each side of every position along `axes`, innermost first.
fn for_each_position(axes: &[Axis], from: usize, to: usize, visit: &impl Fn(usize, usize)) {
    let Some((axis, inner)) = axes.split_last() else { return visit(from, to) };
    for at in 0..axis.extent as isize {
        let from = from.wrapping_add_signed(at * axis.from);
        let to = to.wrapping_add_signed(at * axis.to);
        for_each_position(inner, from, to, visit);
    }
}
