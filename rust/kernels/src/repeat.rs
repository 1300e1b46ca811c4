//! Repeating each item by its own count. An item is any run of bytes.

use crate::isa::Isa;
use crate::output::Output;
use crate::plain::{Plain, cast};
use crate::runs::fill;
use std::mem::MaybeUninit;

/// An item is written this many times whatever its count, if that is no more. The next item writes
/// over the surplus, and no branch depends on a small count.
const WRITTEN_AHEAD: usize = 4;

/// The sum of some counts, or `usize::MAX` if it is more than that. It is `None` if one is negative.
pub fn total(counts: &[i64]) -> Option<usize> {
    let mut all_bits = 0;
    let mut sum: i64 = 0;
    for &count in counts {
        all_bits |= count;
        sum = sum.wrapping_add(count);
    }
    if all_bits < 0 {
        return None;
    }
    // No count is greater than `all_bits`.
    let cannot_wrap = all_bits.checked_mul(counts.len() as i64).is_some();
    if cannot_wrap {
        return Some(sum as usize);
    }
    Some(counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count as usize)))
}

/// Fills `out` with each item repeated by its count. The counts start again if there are more items.
///
/// If the counts do not match the room, as when another library has changed them since they were
/// added up, the output is cut short or zeros follow.
pub fn by_counts(isa: Isa, items: &[u8], item_bytes: usize, counts: &[i64], mut out: Output<u8>) {
    by_size!(item_bytes, T => typed_by_counts::<T>(cast(items), counts, out.cast()), _ => {
        for (item, &count) in items.chunks_exact(item_bytes).zip(counts.iter().cycle()) {
            let room = out.remaining() / item_bytes;
            fill(isa, item, room.min(count as usize), &mut out);
        }
        out.fill_remaining(0);
    })
}

fn typed_by_counts<T: Plain + Default>(items: &[T], counts: &[i64], mut out: Output<T>) {
    let room = out.remaining();
    let mut slots = out.spare();
    for row in items.chunks_exact(counts.len()) {
        for (&item, &count) in row.iter().zip(counts) {
            let item = MaybeUninit::new(item);
            let mut count = count as usize;
            if count <= WRITTEN_AHEAD
                && let Some(ahead) = slots.first_chunk_mut()
            {
                *ahead = [item; WRITTEN_AHEAD];
            } else {
                count = count.min(slots.len());
                slots[..count].fill(item);
            }
            slots = &mut slots[count..];
        }
    }
    let filled = room - slots.len();
    // SAFETY: each step wrote at least the slots that it cut off.
    unsafe { out.advance(filled) };
    out.fill_remaining(T::default());
}
