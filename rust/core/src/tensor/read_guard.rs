//! Keeping a tensor unchanged for longer than one op.

use super::Tensor;
use crate::error::Result;
use crate::runtime::locks::{self, Lock};

/// Keeps a tensor's elements as they are. While it lives, writers on other threads wait, and those on
/// this one fail.
pub struct ReadGuard {
    /// Dropped first, since no storage may be dropped under a claim (S5).
    _lock: Lock,
    _tensor: Tensor,
}

impl Tensor {
    /// Holds off writes to a tensor of any layout, so that it can be read in several steps.
    pub fn read_guard(&self) -> Result<ReadGuard> {
        let lock = locks::guard("read_guard", self.0.read_claim()?)?;
        Ok(ReadGuard { _lock: lock, _tensor: self.clone() })
    }
}
