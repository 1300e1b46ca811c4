//! Frozen tensors: read-only ones whose memory no writable tensor shares. Python's scalars are frozen
//! tensors of rank 0.

use crate::error::Result;
use crate::storage::Protection;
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
    #[inline(always)]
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
}
