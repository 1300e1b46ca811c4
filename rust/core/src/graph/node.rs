//! Recorded ops, and their operands.

use crate::device::Device;
use crate::dtype::DType;
use crate::layout::{Dims, Layout, Order, inline_copy};
use crate::program::{Program, Reduce, Value};
use smallvec::SmallVec;

/// Where an operand's elements come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The result of an earlier op, which has not been computed.
    Node(usize),
    /// A storage that has its bytes.
    Leaf(usize),
}

/// A view of a source.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Arg {
    pub source: Source,
    pub layout: Layout,
    pub dtype: DType,
}

impl Arg {
    /// The op whose result this is a view of, unless it is a view of a leaf.
    pub fn node(&self) -> Option<usize> {
        match self.source {
            Source::Node(node) => Some(node),
            Source::Leaf(_) => None,
        }
    }
}

/// An op: a program over `args`, which have its shape, and perhaps a reduction of the result.
pub(crate) struct Node<A = Arg> {
    pub op: &'static str,
    pub device: Device,
    pub shape: Dims,
    pub program: Program,
    pub args: SmallVec<[A; 3]>,
    pub result: Value,
    pub reduce: Option<Box<Reduce>>,
}

impl<A> Node<A> {
    /// The dtype of the result.
    pub fn dtype(&self) -> DType {
        match &self.reduce {
            Some(reduce) => reduce.dtype(),
            None => self.program.dtype(self.result),
        }
    }

    /// The shape, with length 1 on the reduced axes.
    pub fn result_shape(&self) -> Dims {
        let mut shape = inline_copy(&self.shape);
        if let Some(reduce) = &self.reduce {
            for axis in (0..shape.len()).filter(|&axis| reduce.axes.has(axis)) {
                shape[axis] = 1;
            }
        }
        shape
    }

    /// The number of elements in the result.
    pub fn size(&self) -> usize {
        self.result_shape().iter().product()
    }

    /// The bytes of the result.
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype().itemsize()
    }

    /// Where each element of the op's loop goes in a row-major result.
    pub fn stored_layout(&self) -> Layout {
        let dense = Layout::dense(&self.result_shape(), self.dtype().itemsize(), Order::RowMajor);
        dense.broadcast_to(self.op, &self.shape).expect("reduced axes are kept with length 1")
    }

    /// The same op, with each operand converted.
    pub fn map_args<B>(self, convert: impl FnMut(A) -> B) -> Node<B> {
        let Node { op, device, shape, program, args, result, reduce } = self;
        let args = args.into_iter().map(convert).collect();
        Node { op, device, shape, program, args, result, reduce }
    }
}
