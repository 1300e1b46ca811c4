//! What a fold computes, apart from the loops that run it.

/// An element that may lie at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Unaligned<T>(pub T);

impl<T: Copy> Unaligned<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        self.0
    }
}

// SAFETY: it has the bytes of its one field, which is plain, and no others.
unsafe impl<T: crate::Plain> crate::Plain for Unaligned<T> {}

/// A fold makes a term of each value, and merges the terms into a total. The methods must be
/// `#[inline(always)]`.
pub(crate) trait Rule {
    type Value: Copy;
    type Total: Copy;
    /// The total that merges to no effect.
    const IDENTITY: Self::Total;
    /// Whether terms must be merged from first to last, as those of a product must to overflow alike.
    const IS_ORDERED: bool = false;
    fn term(value: Self::Value) -> Self::Total;
    fn merge(a: Self::Total, b: Self::Total) -> Self::Total;
}

/// Memory serves several long streams faster than one, but several short ones more slowly. So a run of
/// this many bytes is read as [`STREAMS`] parts side by side, and a shorter one from front to back.
pub(crate) const MIN_SPLIT_BYTES: usize = 64 << 10;
pub(crate) const STREAMS: usize = 4;

/// Merges the values into `total` from first to last. The compiler vectorises this for integers.
#[inline(always)]
pub(crate) fn in_order<R: Rule>(values: &[Unaligned<R::Value>], mut total: R::Total) -> R::Total {
    for value in values {
        total = R::merge(total, R::term(value.0));
    }
    total
}
