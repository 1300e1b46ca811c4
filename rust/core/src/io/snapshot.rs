//! Saving tensors that share memory as they all were at one moment.
//!
//! One op can write several of an archive's tensors, such as the views of a flat buffer of parameters.
//! Their memory is claimed for the whole save. Any other tensor is claimed only while it is written.

use super::archive::{Archive, Item};
use crate::error::Result;
use crate::graph;
use crate::runtime::locks::{self, Claim};
use crate::storage::View;
use std::ops::Range;
use std::sync::Arc;

/// Runs `save`, while other threads wait to write the memory that the archive's tensors share.
pub(crate) fn with_shared_memory_held(
    archive: &Archive,
    save: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let claims = shared_claims(archive)?;
    let _lock = locks::guard_all("save", &claims)?;
    // Recording an op could wait for a thread that is itself waiting for the claims.
    graph::eagerly(save)
}

/// The addresses of one tensor.
struct Span<'a> {
    view: &'a View,
    addresses: Range<usize>,
}

/// A claim for each group of tensors that have one storage, or that touch or overlap.
fn shared_claims(archive: &Archive) -> Result<Vec<Claim>> {
    let mut spans = Vec::new();
    for (_, item) in &archive.items {
        let tensors = match item {
            Item::Tensor(tensor) => vec![tensor],
            Item::Quantized(tensor) => vec![tensor.codes(), tensor.scales()],
            Item::Opaque(entry) => vec![&entry.bytes],
        };
        for tensor in tensors {
            spans.push(Span { view: &tensor.0, addresses: tensor.0.addresses()? });
        }
    }
    spans.retain(|span| !span.addresses.is_empty());
    spans.sort_by_key(|span| span.addresses.start);

    let mut claims = Vec::new();
    let mut spans = spans.into_iter().peekable();
    while let Some(Span { mut view, addresses: mut range }) = spans.next() {
        let mut is_shared = false;
        while let Some(next) = spans.next_if(|next| {
            next.addresses.start <= range.end || Arc::ptr_eq(&next.view.storage, &view.storage)
        }) {
            range.end = range.end.max(next.addresses.end);
            view = next.view;
            is_shared = true;
        }
        if is_shared {
            claims.push(Claim { range, write: false });
        }
    }
    Ok(claims)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::DType;
    use crate::tensor::Tensor;

    #[test]
    fn claims_the_views_of_one_buffer_together() -> Result<()> {
        let flat = Tensor::zeros(&[100], DType::U8)?;
        let part = |start| flat.narrow(0, start, 10);
        let start = flat.0.address()?;
        let archive = Archive::from_iter([("a", part(50)?), ("b", part(5)?), ("c", part(10)?)]);
        let ranges: Vec<_> =
            shared_claims(&archive)?.into_iter().map(|claim| claim.range).collect();
        assert_eq!(ranges.len(), 1);
        assert_eq!(ranges[0], start + 5..start + 60);
        assert!(shared_claims(&Archive::from_iter([("a", part(50)?)]))?.is_empty());
        Ok(())
    }
}
