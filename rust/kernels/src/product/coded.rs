//! The source for a matrix of any [`Codec`].

use super::codec::{Codec, Codes};
use super::dot_kernel::{DotKernel, Dots, Inputs, STRIP_ROWS, Upcoming};
use super::element::{lanes, store};
use super::source::{Order, Room, Rows, Source, Window};
use super::sums::Sums;
use crate::isa::Isa;
use crate::vector::{Vector, VectorBody};
use std::marker::PhantomData;

/// A matrix whose values are decoded in registers.
pub(crate) struct Coded<C> {
    isa: Isa,
    codes: Codes,
    order: Order,
    codec: PhantomData<C>,
}

impl<C: Codec> Coded<C> {
    #[inline]
    pub fn new(isa: Isa, codes: Codes, order: Order) -> Self {
        Coded { isa, codes, order, codec: PhantomData }
    }

    /// As [`Source::dots`], while prefetching other memory than its own next rows.
    pub unsafe fn dots_before(
        &self,
        upcoming: Upcoming,
        Window { rows, cols }: Window,
        inputs: Inputs<C::Value>,
        out: Sums<C::Value>,
    ) {
        let dots = Dots { weights: self.codes, rows, cols, inputs, out, upcoming };
        // SAFETY: the matrix has the window, the inputs and sums match it, and `isa` proves that the
        // processor has the vectors.
        unsafe { self.isa.vectorise::<&Dots<C::Value>, DotKernel<C, C::Value>>()(&dots) }
    }
}

impl<C: Codec> Source<C::Value> for Coded<C> {
    fn order(&self) -> Order {
        self.order
    }

    fn in_place(&self) -> Option<Rows<C::Value>> {
        let width = size_of::<C::Value>();
        let pitch = self.codes.pitch / width as isize;
        (C::BITS == 8 * width).then_some(Rows { start: self.codes.start.cast(), pitch })
    }

    unsafe fn decode(&self, window: Window, room: Room<C::Value>) {
        let decode = Decode { codes: &self.codes, window, room };
        // SAFETY: the matrix has the window, and `isa` proves that the processor has the vectors.
        unsafe { self.isa.vectorise::<Decode<C::Value>, DecodeKernel<C>>()(decode) }
    }

    fn has_dots(&self) -> bool {
        self.order == Order::ByLine
    }

    unsafe fn dots(&self, window: Window, inputs: Inputs<C::Value>, out: Sums<C::Value>) {
        // The next strip is prefetched only if it is one run of memory.
        let row_bytes = (window.cols.len() * C::BITS).div_ceil(8);
        let is_dense = self.codes.pitch == row_bytes as isize;
        let upcoming = Upcoming {
            start: self.codes.row(window.rows.start + STRIP_ROWS),
            bytes_per_strip: if is_dense { STRIP_ROWS * row_bytes } else { 0 },
        };
        // SAFETY: the matrix has the window, and the inputs and sums match it.
        unsafe { self.dots_before(upcoming, window, inputs, out) }
    }
}

/// A window that the codes have, and room for its values.
struct Decode<'a, T> {
    codes: &'a Codes,
    window: Window,
    room: Room<'a, T>,
}

struct DecodeKernel<C>(PhantomData<C>);

impl<C: Codec> VectorBody<Decode<'_, C::Value>> for DecodeKernel<C> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(decode: Decode<C::Value>) {
        let Decode { codes, window, room } = decode;
        let codes = *codes;
        let padded_cols = window.cols.len().next_multiple_of(lanes::<C::Value, V>());
        let needed = (window.rows.len() - 1) * room.pitch + padded_cols;
        assert!(needed <= room.values.len(), "the room is too small");
        let mut target = room.values.as_mut_ptr().wrapping_sub(window.cols.start);
        for row in window.rows {
            // SAFETY: the processor has `V`, the codes have the window, and there is room for each row in
            // whole vectors.
            unsafe {
                codes.for_each_vector::<C, V, 1>(
                    [row],
                    window.cols.clone(),
                    #[inline(always)]
                    |col, _, [mut values]| {
                        if C::IS_SHUFFLED {
                            // Four perfect shuffles restore 16 lanes. The compiler merges these three.
                            values = values.in_i4_order().in_i4_order().in_i4_order();
                        }
                        store(values, target.wrapping_add(col));
                    },
                );
            }
            target = target.wrapping_add(room.pitch);
        }
    }
}
