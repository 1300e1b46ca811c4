//! Frozen tensors: read-only ones whose memory no writable tensor shares. Python's scalars are frozen
//! tensors of rank 0.

use crate::device::Device;
use crate::error::Result;
use crate::layout::{Dims, Layout, Strides};
use crate::runtime::locks::{self, Claim};
use crate::storage::{Access, DataPtr, Protection, Storage, View, pointer};
use crate::tensor::Tensor;
use std::sync::Arc;

impl Tensor {
    /// Whether this is a frozen tensor, or a view of one.
    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.0.protection == Protection::Frozen
    }

    /// A copy that cannot be written.
    ///
    /// ```
    /// let x = ndrs::tensor![1, 2];
    /// let first = x.index(&[0.into()])?.frozen_copy()?;
    /// x.assign(9)?;
    /// assert_eq!(first.to_vec::<i32>()?, [1]);
    /// assert!(first.assign(9).is_err());
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    #[inline]
    pub fn frozen_copy(&self) -> Result<Tensor> {
        if let Some(element) = self.try_frozen_element(&[])? {
            return Ok(element);
        }
        let mut copy = self.copy()?;
        copy.0.protection = Protection::Frozen;
        Ok(copy)
    }

    /// As [`frozen_copy`](Self::frozen_copy) for the result of an op, which is copied only if another
    /// tensor views its memory.
    #[inline]
    pub fn into_frozen(mut self) -> Result<Tensor> {
        if Arc::strong_count(&self.0.storage) > 1 {
            return self.frozen_copy();
        }
        self.0.protection = Protection::Frozen;
        Ok(self)
    }

    /// A writable view of a frozen tensor. Any other tensor stays as it is.
    #[doc(hidden)]
    pub fn thawed(&self) -> Tensor {
        let mut view = self.clone();
        if self.is_frozen() {
            view.0.protection = Protection::None;
        }
        view
    }

    /// A short cut to the frozen copy of one element, which makes no view of it first. It gives `None`
    /// unless `position` names an element that is ready in main memory. Even inside `fuse` the copy
    /// is made at once, which costs less than recording it.
    #[doc(hidden)]
    #[inline]
    pub fn try_frozen_element(&self, position: &[isize]) -> Result<Option<Tensor>> {
        let Some(from) = self.element_address(position) else { return Ok(None) };
        let dtype = self.dtype();
        let bytes = dtype.itemsize();
        let data = DataPtr::uninit("index", Device::Cpu, bytes)?;
        let to = data.address();
        let claim = Claim { range: from..from + bytes, write: false };
        locks::with_nonblocking("index", &[claim], bytes, || {
            // SAFETY: the element lies in its storage (L2) and is claimed (S2). The copy is new, and
            // has room for exactly one element.
            unsafe { pointer(to).copy_from_nonoverlapping(pointer(from), bytes) };
            Ok(())
        })?;
        Ok(Some(Tensor(View {
            storage: Storage::new(data, bytes, Device::Cpu, Access::Writable),
            layout: Layout { offset: 0, shape: Dims::new(), strides: Strides::new() },
            dtype,
            protection: Protection::Frozen,
        })))
    }
}
