//! A storage seen through a layout and a dtype.

use super::{Access, Storage};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Order, checked_bytes};
use crate::runtime::locks::Claim;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// A view's reference to its storage, which is dropped through [`Storage::release`].
#[derive(Clone)]
pub(crate) struct StorageRef(ManuallyDrop<Arc<Storage>>);

impl StorageRef {
    #[inline]
    fn new(storage: Arc<Storage>) -> StorageRef {
        StorageRef(ManuallyDrop::new(storage))
    }

    pub fn into_arc(self) -> Arc<Storage> {
        Arc::clone(&self)
    }
}

impl Deref for StorageRef {
    type Target = Arc<Storage>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Storage> {
        &self.0
    }
}

impl Drop for StorageRef {
    fn drop(&mut self) {
        // SAFETY: the field is taken only here, and is not used afterwards.
        unsafe { ManuallyDrop::take(&mut self.0) }.release();
    }
}

/// A limit that a view sets on writes, beyond its storage's [`Access`]. Views of it inherit the limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protection {
    None,
    /// The memory cannot be written through this view, though it may be through others.
    ReadOnly,
    /// As `ReadOnly`, and the memory is that of no writable tensor.
    Frozen,
}

/// Typed, strided elements of a storage.
#[derive(Clone)]
pub(crate) struct View {
    pub storage: StorageRef,
    pub layout: Layout,
    pub dtype: DType,
    pub protection: Protection,
}

impl View {
    /// A view that allows what its storage does, through a layout that keeps L2.
    #[inline]
    pub fn new(storage: Arc<Storage>, layout: Layout, dtype: DType) -> View {
        View { storage: StorageRef::new(storage), layout, dtype, protection: Protection::None }
    }

    /// A new row-major view whose bytes must all be written before it is shown (S1).
    #[inline(always)]
    pub fn uninit(op: &str, shape: &[usize], dtype: DType, device: Device) -> Result<View> {
        let bytes = checked_bytes(op, shape, dtype.itemsize())?;
        Ok(View::dense(Storage::uninit(op, device, bytes)?, shape, dtype))
    }

    /// The row-major view of a storage that has exactly this shape's bytes.
    #[inline(always)]
    pub fn dense(storage: Arc<Storage>, shape: &[usize], dtype: DType) -> View {
        View::new(storage, Layout::dense(shape, dtype.itemsize(), Order::RowMajor), dtype)
    }

    /// The same storage and dtype through a layout that keeps L2.
    #[inline(always)]
    pub fn with(&self, layout: Layout) -> View {
        self.retyped(layout, self.dtype)
    }

    /// The same storage as another dtype, through a layout that keeps L2.
    #[inline(always)]
    pub fn retyped(&self, layout: Layout, dtype: DType) -> View {
        View { storage: self.storage.clone(), layout, dtype, protection: self.protection }
    }

    /// Whether the memory may be written through this view.
    #[inline]
    pub fn access(&self) -> Access {
        if self.protection == Protection::None { self.storage.access } else { Access::ReadOnly }
    }

    /// The address of element zero, computed first if it is pending.
    #[inline(always)]
    pub fn address(&self) -> Result<usize> {
        Ok(self.storage.data()?.address().wrapping_add(self.layout.offset))
    }

    /// The addresses from the lowest element to the end of the highest.
    #[inline(always)]
    pub fn addresses(&self) -> Result<Range<usize>> {
        let base = self.storage.data()?.address();
        let span = self.layout.span(self.dtype.itemsize());
        debug_assert!(span.is_empty() || span.end <= self.storage.bytes, "the layout breaks L2");
        Ok(base.wrapping_add(span.start)..base.wrapping_add(span.end))
    }

    /// The claim that reading this view needs (S2).
    #[inline]
    pub fn read_claim(&self) -> Result<Claim> {
        Ok(Claim { range: self.addresses()?, write: false })
    }

    /// The claim that writing this view needs (S2).
    #[inline]
    pub fn write_claim(&self) -> Result<Claim> {
        Ok(Claim { range: self.addresses()?, write: true })
    }

    /// The claim that reading this view needs, or writing it if `write` (S2).
    #[inline]
    pub fn claim(&self, write: bool) -> Result<Claim> {
        Ok(Claim { range: self.addresses()?, write })
    }
}
