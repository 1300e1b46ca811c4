//! Notices when another library has written to memory whose reading was put off.

use crate::error::Result;
use crate::runtime::locks;
use crate::storage::{View, pointer};

/// The places that are read. Any write of a whole frame changes some of them.
const PLACES: usize = 64;
/// The bytes read at each place of a dense view.
const WORD: usize = size_of::<u64>();
/// 2⁶⁴ over the golden ratio. Its multiples spread evenly, and follow no row length.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash of some of a view's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sample(u64);

impl Sample {
    /// Samples a view that is in main memory and is not empty. The same places are read each time.
    pub fn of(view: &View) -> Result<Sample> {
        let width = view.dtype.itemsize();
        let claim = view.read_claim()?;
        let base = view.storage.data()?.address();
        let elements = view.layout.unbroadcast();
        let is_dense = elements.is_compact(width) && claim.range.len() >= WORD;

        let span = claim.range.clone();
        locks::with_nonblocking("fuse", &[claim], PLACES * WORD, || {
            // SAFETY: each place is part of the view, since gaps may change, and the view is claimed (S2).
            let hash = unsafe {
                if is_dense {
                    hash(span.len() - WORD + 1, WORD, |place| span.start + place)
                } else {
                    hash(elements.size(), width.min(WORD), |place| base + elements.offset_of(place))
                }
            };
            Ok(Sample(hash))
        })
    }
}

/// Hashes `bytes` bytes at the first, the last and some others of `count` places.
///
/// # Safety
///
/// Those bytes are readable at the address of every place, and `bytes` is at most [`WORD`].
#[inline(always)]
unsafe fn hash(count: usize, bytes: usize, address_of: impl Fn(usize) -> usize) -> u64 {
    let spread =
        |step: u64| ((u128::from(step.wrapping_mul(GOLDEN)) * count as u128) >> 64) as usize;
    let mut hash: u64 = 0;
    for place in (0..PLACES as u64 - 1).map(spread).chain([count - 1]) {
        let mut word = [0; WORD];
        // SAFETY: the place is below `count`, so its bytes are readable, and they fit the word.
        unsafe { pointer(address_of(place)).copy_to_nonoverlapping(word.as_mut_ptr(), bytes) };
        hash = (hash.rotate_left(29) ^ u64::from_ne_bytes(word)).wrapping_mul(GOLDEN);
    }
    hash
}
