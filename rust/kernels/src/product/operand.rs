//! Where the matrices of a strided operand are.

use super::codec::{Blocks, Codes};
use super::source::Order;
use crate::kernel::Elem;
use crate::strided::Strided;

/// A batch of matrices, or one vector. It is aligned, and along one of its matrices' axes it is dense.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Operand<'a> {
    pub elem: Elem,
    pub array: Strided<'a>,
}

/// An axis, with its stride in bytes.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub extent: usize,
    pub stride: isize,
}

impl Axis {
    const SINGLE: Axis = Axis { extent: 1, stride: 0 };
}

/// The side of the product that an operand is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

/// An operand, as lines that run along the depth.
#[derive(Clone, Copy)]
pub(super) struct Matrices<'a> {
    pub elem: Elem,
    origin: *const u8,
    batch_shape: &'a [usize],
    batch_strides: &'a [isize],
    pub lines: Axis,
    pub depth: Axis,
    /// The bytes in an element.
    width: isize,
}

// SAFETY: it stands for the shared borrow of a `Strided`, and only reads through it.
unsafe impl Sync for Matrices<'_> {}

impl<'a> Matrices<'a> {
    /// A vector is a row on the left, and a column on the right.
    #[inline]
    pub fn new(Operand { elem, array }: Operand<'a>, side: Side) -> Self {
        let shape = array.shape();
        let strides = array.strides();
        let width = elem.width();
        assert!(array.itemsize() == width, "an operand's type has another size");
        let alignment = if matches!(elem, Elem::C64 | Elem::C128) { width / 2 } else { width };
        let mut address_bits = array.origin().addr();
        for (&extent, &stride) in shape.iter().zip(strides) {
            assert!(extent > 0, "an operand is empty");
            address_bits |= if extent > 1 { stride as usize } else { 0 };
        }
        assert!(address_bits & (alignment - 1) == 0, "an operand is misaligned");

        let axis = |number: usize| Axis { extent: shape[number], stride: strides[number] };
        let batch_axes = shape.len().saturating_sub(2);
        let [lines, depth] = match side {
            _ if shape.len() == 1 => [Axis::SINGLE, axis(0)],
            Side::Left => [axis(batch_axes), axis(batch_axes + 1)],
            Side::Right => [axis(batch_axes + 1), axis(batch_axes)],
        };
        let matrices = Matrices {
            elem,
            origin: array.origin(),
            batch_shape: &shape[..batch_axes],
            batch_strides: &strides[..batch_axes],
            lines,
            depth,
            width: width as isize,
        };
        assert!(matrices.is_dense(lines) || matrices.is_dense(depth), "no axis is dense");
        matrices
    }

    #[inline]
    fn is_dense(&self, axis: Axis) -> bool {
        axis.extent == 1 || axis.stride == self.width
    }

    /// The order in which it is stored. If it has both, this is the one with the longer rows.
    #[inline]
    pub fn order(&self) -> Order {
        let has_longer_steps = self.is_dense(self.lines) && self.lines.extent > self.depth.extent;
        if self.is_dense(self.depth) && !has_longer_steps { Order::ByLine } else { Order::ByStep }
    }

    /// Panics unless its batch axes broadcast to `batch`.
    #[inline]
    pub fn check_batch(&self, batch: &[usize]) {
        let mut pairs = self.batch_shape.iter().rev().zip(batch.iter().rev());
        let broadcasts = pairs.all(|(&own, &extent)| own == 1 || own == extent);
        assert!(broadcasts && self.batch_shape.len() <= batch.len(), "a batch does not broadcast");
    }

    /// Whether the batch is one matrix.
    #[inline]
    pub fn is_single(&self) -> bool {
        self.batch_shape.iter().all(|&extent| extent == 1)
    }

    /// The lines of the whole batch as one matrix, if they are evenly spaced and it has a dense axis.
    #[inline]
    pub fn stacked(&self) -> Option<Self> {
        let mut lines = self.lines;
        for (&extent, &stride) in self.batch_shape.iter().zip(self.batch_strides).rev() {
            if lines.extent == 1 {
                lines = Axis { extent, stride };
            } else if extent == 1 || stride == lines.extent as isize * lines.stride {
                lines.extent *= extent;
            } else {
                return None;
            }
        }
        let stacked = Matrices { lines, batch_shape: &[], batch_strides: &[], ..*self };
        (self.is_dense(lines) || self.is_dense(self.depth)).then_some(stacked)
    }

    /// The first element of the matrix at a row-major position in `batch`, to which it broadcasts.
    #[inline(always)]
    pub fn start(&self, batch: &[usize], mut position: usize) -> *const u8 {
        if let ([_], &[own], &[stride]) = (batch, self.batch_shape, self.batch_strides) {
            let index = if own == 1 { 0 } else { position };
            return self.origin.wrapping_offset(index as isize * stride);
        }
        let outer_axes = batch.len() - self.batch_shape.len();
        let mut offset = 0;
        for axis in (0..self.batch_shape.len()).rev() {
            let extent = batch[outer_axes + axis];
            if self.batch_shape[axis] > 1 {
                offset += (position % extent) as isize * self.batch_strides[axis];
            }
            position /= extent;
        }
        self.origin.wrapping_offset(offset)
    }

    /// The stored rows of that matrix.
    #[inline]
    pub fn codes(&self, batch: &[usize], position: usize) -> Codes {
        let rows = if self.order() == Order::ByLine { self.lines } else { self.depth };
        Codes { start: self.start(batch, position), pitch: rows.stride, blocks: Blocks::NONE }
    }
}
