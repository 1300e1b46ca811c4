//! The tensor: a view of shared storage that is ready, or pending in a graph.

mod access;
mod exports;
mod foreign;
mod read_guard;
mod views;

pub use access::{CpuSlice, CpuSliceMut};
pub use foreign::{Foreign, Origin};
pub use read_guard::ReadGuard;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Layout, Order};
use crate::runtime::locks::intersect;
use crate::storage::{Access, DataPtr, Protection, View};

/// A strided array of one dtype on one device.
///
/// Cloning gives another view of the same memory, as do slicing, permuting and broadcasting. A write
/// through any view is seen by all. Ops lock what they touch, so tensors may be shared by threads.
#[derive(Clone)]
pub struct Tensor(pub(crate) View);

impl Tensor {
    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.0.layout.shape
    }

    /// The bytes from one element to the next along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.0.layout.strides
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.storage.device
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.layout.size()
    }

    /// The bytes that a dense copy would take.
    #[inline]
    pub fn nbytes(&self) -> usize {
        self.size() * self.dtype().itemsize()
    }

    /// Whether the elements are dense and in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_dense(Order::RowMajor)
    }

    /// Whether the elements are dense and in the given order.
    #[inline(always)]
    pub fn is_dense(&self, order: Order) -> bool {
        self.0.layout.is_dense(self.dtype().itemsize(), order)
    }

    /// Whether the tensor may be written. A broadcast view may not, nor one of read-only memory, nor one
    /// in which two elements share a byte, nor any view of those.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.0.access() == Access::Writable
            && !self.layout().overlaps_itself(self.dtype().itemsize())
    }

    /// The memory that the tensor views, computed first if it is pending. Element zero is
    /// [`offset`](Self::offset) bytes in.
    pub fn data_ptr(&self) -> Result<&DataPtr> {
        self.0.storage.data()
    }

    /// The bytes from the start of [`data_ptr`](Self::data_ptr) to element zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.0.layout.offset
    }

    /// Whether the address ranges of two tensors overlap.
    pub fn may_share_memory(&self, other: &Tensor) -> Result<bool> {
        Ok(intersect(&self.0.addresses()?, &other.0.addresses()?))
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// A view of the same storage through a layout that keeps L2.
    #[inline(always)]
    pub(crate) fn with(&self, layout: Layout) -> Tensor {
        Tensor(self.0.with(layout))
    }

    pub(crate) fn check_writable(&self, op: &str) -> Result<()> {
        if self.is_writable() {
            return Ok(());
        }
        if self.layout().overlaps_itself(self.dtype().itemsize()) {
            let shape = Tuple(self.shape());
            let strides = Tuple(self.strides());
            bail!(
                Value,
                "{op}: the destination overlaps itself, with shape {shape} and strides {strides}"
            );
        }
        if self.0.protection == Protection::Frozen && self.ndim() == 0 {
            bail!(Type, "{op}: a scalar cannot be changed; x[i, ...] is a view of one element");
        }
        bail!(Value, "{op}: the destination is read-only")
    }
}
