//! Scratch space whose allocation may fail.

use std::collections::TryReserveError;

pub(super) fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>, TryReserveError> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity)?;
    Ok(items)
}
