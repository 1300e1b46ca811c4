//! Complex products as real ones of twice the depth and twice the columns.
//!
//! The left operand and the result are read as their real and imaginary parts side by side. On the right,
//! each `a + bi` becomes the block `[[a, b], [-b, a]]`.

use super::codec::Codes;
use super::element::Element;
use super::source::{Order, Room, Source, Window};
use crate::copy::{Rect, copy};
use crate::isa::Isa;
use crate::safe_kernel::SafeKernel;
use std::ops::Neg;

/// A left operand that is stored by step. It is transposed as it is read, with its parts kept together.
pub(super) struct TransposedLeft {
    pub isa: Isa,
    pub numbers: Codes,
}

impl<T: Element> Source<T> for TransposedLeft {
    fn order(&self) -> Order {
        Order::ByLine
    }

    unsafe fn decode(&self, Window { rows, cols }: Window, room: Room<T>) {
        let needed = (rows.len() - 1) * room.pitch + cols.len();
        assert!(needed <= room.values.len(), "the room is too small");
        let width = 2 * size_of::<T>();
        let whole = Rect {
            ptr: self.numbers.start.cast_mut(),
            row: width as isize,
            col: self.numbers.pitch,
        };
        let source = whole.from(rows.start, cols.start / 2);
        let pitch = (room.pitch * size_of::<T>()) as isize;
        let target = Rect { ptr: room.values.as_mut_ptr().cast(), row: pitch, col: width as isize };
        // SAFETY: the matrix has the window, and the room's size has just been checked.
        unsafe { copy(self.isa, target, source, rows.len(), cols.len() / 2, width) }
    }
}

/// A right operand. Each stored row gives two, so a window must start and end at even numbers.
pub(super) struct ExpandedRight {
    pub isa: Isa,
    pub numbers: Codes,
    pub order: Order,
}

impl<T: Element + Neg<Output = T>> Source<T> for ExpandedRight {
    fn order(&self) -> Order {
        self.order
    }

    unsafe fn decode(&self, window: Window, room: Room<T>) {
        let Window { rows, cols } = &window;
        assert!((rows.start | rows.end | cols.start | cols.end) % 2 == 0, "a number is cut in two");
        self.isa.run(Expand { source: self, window, room });
    }
}

/// A window that the source has, and room for it.
struct Expand<'a, T> {
    source: &'a ExpandedRight,
    window: Window,
    room: Room<'a, T>,
}

impl<T: Element + Neg<Output = T>> SafeKernel for Expand<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Expand { source, window: Window { rows, cols }, room } = self;
        let count = cols.len() / 2;
        for (pair, row) in (rows.start / 2..rows.end / 2).enumerate() {
            // SAFETY: an `Expand` is made only for a window that the source has, and its rows are aligned.
            let numbers: &[[T; 2]] = unsafe {
                let start = source.numbers.row(row).cast::<T>().add(cols.start);
                std::slice::from_raw_parts(start.cast(), count)
            };
            let (upper, lower) = room.values[2 * pair * room.pitch..].split_at_mut(room.pitch);
            let upper = &mut upper.as_chunks_mut::<2>().0[..count];
            let lower = &mut lower.as_chunks_mut::<2>().0[..count];
            match source.order {
                Order::ByStep => expand(numbers, upper, lower, |a, b| [[a, b], [-b, a]]),
                Order::ByLine => expand(numbers, upper, lower, |a, b| [[a, -b], [b, a]]),
            }
        }
    }
}

#[inline(always)]
fn expand<T: Copy>(
    numbers: &[[T; 2]],
    upper: &mut [[T; 2]],
    lower: &mut [[T; 2]],
    block: impl Fn(T, T) -> [[T; 2]; 2],
) {
    for ((&[real, imaginary], upper), lower) in numbers.iter().zip(upper).zip(lower) {
        [*upper, *lower] = block(real, imaginary);
    }
}
