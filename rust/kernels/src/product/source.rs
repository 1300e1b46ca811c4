//! An operand, as something that yields parts of itself in the type of the sums.
//!
//! Both operands are seen as *lines* that run along the depth: the rows of the left one, and the columns of
//! the right one. Each result is the dot product of two lines.

use super::dot_kernel::Inputs;
use super::element::{Element, MAX_LANES};
use super::sums::Sums;
use crate::copy::{Rect, copy};
use crate::isa::Isa;
use std::ops::Range;

/// About this many bytes are decoded before they are transposed, so that they stay in the first cache.
const STAGED_BYTES: usize = 16 << 10;

/// Which of a matrix's values are neighbours in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Each line is a dense row.
    ByLine,
    /// Each step of the depth is a dense row, with a value for each line.
    ByStep,
}

/// Some steps of the depth, of some lines.
#[derive(Clone)]
pub(crate) struct Part {
    pub lines: Range<usize>,
    pub steps: Range<usize>,
}

/// Some rows and columns of a matrix as it is stored.
pub(crate) struct Window {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Part {
    #[inline]
    pub(super) fn stored(&self, order: Order) -> Window {
        match order {
            Order::ByLine => Window { rows: self.lines.clone(), cols: self.steps.clone() },
            Order::ByStep => Window { rows: self.steps.clone(), cols: self.lines.clone() },
        }
    }
}

/// Dense rows of values that are read where they lie.
#[derive(Clone, Copy)]
pub(crate) struct Rows<T> {
    pub start: *const T,
    /// The elements from one row to the next.
    pub pitch: isize,
}

/// Scratch space for rows of values.
pub(crate) struct Room<'a, T> {
    pub values: &'a mut [T],
    /// The elements from one row to the next. It is at least the columns, rounded up to whole vectors.
    pub pitch: usize,
}

/// The pitch for scratch rows of `cols` values. It is padded so that the rows do not share cache sets.
pub(super) fn padded_pitch(cols: usize) -> usize {
    cols.next_multiple_of(MAX_LANES) | MAX_LANES
}

/// An operand. Its `unsafe` methods need a window that it has, and that starts and ends at multiples of its
/// [`grain`](Self::grain) along the depth, unless it ends with the depth.
pub(crate) trait Source<T> {
    fn order(&self) -> Order;

    /// The steps of the depth that must be decoded together. It divides 256.
    fn grain(&self) -> usize {
        MAX_LANES
    }

    /// The stored rows, if they need no decoding.
    fn in_place(&self) -> Option<Rows<T>> {
        None
    }

    /// Writes the values of a window. The rest of each row's last vector may be overwritten.
    unsafe fn decode(&self, window: Window, room: Room<T>);

    /// Whether it has [`dots`](Self::dots).
    fn has_dots(&self) -> bool {
        false
    }

    /// Multiplies inputs by the rows of a window. Each input has a value for each of its columns, and `out`
    /// has a row for each input and a column for each of its rows.
    unsafe fn dots(&self, _window: Window, _inputs: Inputs<T>, _out: Sums<T>) {
        unreachable!("this source is decoded before it is multiplied");
    }
}

impl<T> Rows<T> {
    /// The rows that start at the corner of a window.
    #[inline]
    pub(super) fn at(self, window: &Window) -> Rows<T> {
        let offset = window.rows.start as isize * self.pitch + window.cols.start as isize;
        Rows { start: self.start.wrapping_offset(offset), ..self }
    }
}

/// Writes a part of a source in the given order, whatever its own.
///
/// # Safety
///
/// The part is one that the source's methods take.
pub(super) unsafe fn fetch<T: Element>(
    isa: Isa,
    source: &dyn Source<T>,
    part: &Part,
    order: Order,
    room: Room<T>,
    staging: &mut [T],
) {
    let window = part.stored(source.order());
    if source.order() == order {
        // SAFETY: the window is the part, which the source takes.
        return unsafe { source.decode(window, room) };
    }
    let cols = window.cols.len();
    if let Some(stored) = source.in_place() {
        // SAFETY: the source has the window's values.
        return unsafe { transpose(isa, stored.at(&window), window.rows.len(), cols, room) };
    }
    let pitch = padded_pitch(cols);
    let group = (STAGED_BYTES / size_of::<T>() / pitch).max(1).next_multiple_of(MAX_LANES);
    for first in window.rows.clone().step_by(group) {
        let rows = first..window.rows.end.min(first + group);
        let count = rows.len();
        let target = &mut room.values[first - window.rows.start..];
        // SAFETY: these rows of the window start at a multiple of the grain of any source that is stored by
        // step. Once they are decoded, `staging` has them.
        unsafe {
            let staged = Window { rows, cols: window.cols.clone() };
            source.decode(staged, Room { values: staging, pitch });
            let staged = Rows { start: staging.as_ptr(), pitch: pitch as isize };
            transpose(isa, staged, count, cols, Room { values: target, pitch: room.pitch });
        }
    }
}

/// Writes each column of `from` as a row.
///
/// # Safety
///
/// `from` has `rows` by `cols` values, none of which is in `room`.
unsafe fn transpose<T>(isa: Isa, from: Rows<T>, rows: usize, cols: usize, room: Room<T>) {
    assert!((cols - 1) * room.pitch + rows <= room.values.len(), "the room is too small");
    let width = size_of::<T>() as isize;
    let source = Rect { ptr: from.start.cast_mut().cast(), row: width, col: from.pitch * width };
    let target =
        Rect { ptr: room.values.as_mut_ptr().cast(), row: room.pitch as isize * width, col: width };
    // SAFETY: the source is readable and apart from the room, whose size has just been checked.
    unsafe { copy(isa, target, source, cols, rows, size_of::<T>()) }
}
