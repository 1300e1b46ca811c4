//! Recorded ops, and their operands.

use crate::device::Device;
use crate::dtype::DType;
use crate::layout::{Dims, Layout, Order, inline_copy};
use crate::program::{Expr, Program, Reduce, Value};
use crate::storage::View;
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
pub(crate) struct Arg<S = Source> {
    pub source: S,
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

/// What becomes of an op's result when the ops are run.
pub(super) enum Output {
    /// It is needed only by other ops.
    Temporary,
    /// It is handed back if it has to be stored for other ops.
    KeptIfStored,
    /// It is stored, and handed back.
    Kept,
    /// It is written to existing memory, and no op reads it.
    Destination {
        /// Where each element of the op's loop goes.
        view: View,
        /// Which of a number of independent writes this is.
        part: usize,
    },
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
        match &self.reduce {
            Some(reduce) => reduce.axes.kept_shape(&self.shape),
            None => inline_copy(&self.shape),
        }
    }

    /// The number of elements in the result.
    pub fn size(&self) -> usize {
        match self.reduce {
            Some(_) => self.result_shape().iter().product(),
            None => self.shape.iter().product(),
        }
    }

    /// The bytes of the result.
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype().itemsize()
    }

    /// Whether it is what `zeros` records, on the CPU.
    pub fn is_zeros_in_main_memory(&self) -> bool {
        let is_zero = |expr| matches!(expr, Expr::Const(item) if item.0 == [0; 16]);
        self.device == Device::Cpu
            && self.reduce.is_none()
            && is_zero(self.program.instrs[self.result].expr)
    }

    /// Where each element of the op's loop goes in a row-major result.
    pub fn stored_layout(&self) -> Layout {
        let dense = Layout::dense(&self.result_shape(), self.dtype().itemsize(), Order::RowMajor);
        dense.broadcast_to(self.op, &self.shape).expect("reduced axes are kept with length 1")
    }

    /// The same op, with each operand converted.
    #[inline]
    pub fn map_args<B>(&self, mut convert: impl FnMut(&A) -> B) -> Node<B> {
        let mut node = Node {
            op: self.op,
            device: self.device,
            shape: inline_copy(&self.shape),
            program: Program { instrs: SmallVec::from_slice(&self.program.instrs) },
            args: SmallVec::new(),
            result: self.result,
            reduce: self.reduce.clone(),
        };
        for arg in &self.args {
            node.args.push(convert(arg));
        }
        node
    }
}
