//! Writing items several times over. An item is any run of bytes.

use crate::isa::Isa;
use crate::output::{Output, Tally};
use crate::plain::{Plain, cast};
use crate::safe_kernel::SafeKernel;
use std::mem::MaybeUninit;

/// An item is written this many times whatever its count, if that is no more. The next item writes
/// over the surplus, and no branch depends on a small count.
const WRITTEN_AHEAD: usize = 4;

/// Writes `count` copies of `item`.
#[inline(always)]
pub fn fill(item: &[u8], count: usize, out: &mut Output<u8>) {
    let bytes = count.checked_mul(item.len()).expect("the copies fit in memory");
    let target = out.spare()[..bytes].as_mut_ptr();
    // SAFETY: the item has the size of `T`, and the target has room for `count` of those.
    let filled = by_width!(item.len(), T => unsafe {
        let value = item.as_ptr().cast::<T>().read_unaligned();
        for index in 0..count {
            target.cast::<T>().add(index).write_unaligned(value);
        }
        out.advance(bytes);
    });
    if filled.is_none() {
        for _ in 0..count {
            out.write_slice(item);
        }
    }
}

/// Fills `out` with copies of `item`, by the widest stores that there are.
pub fn fill_all(isa: Isa, item: &[u8], out: Output<u8>) {
    isa.run(FillAll { item, out })
}

/// As [`fill_all`], for memory that already has values.
pub fn overwrite(isa: Isa, item: &[u8], target: &mut [u8]) {
    // SAFETY: the layouts are the same, and only initialised bytes are written to the slots.
    let slots = unsafe { &mut *(std::ptr::from_mut(target) as *mut [MaybeUninit<u8>]) };
    fill_all(isa, item, Output::new(slots, &Tally::default()))
}

struct FillAll<'a> {
    item: &'a [u8],
    out: Output<'a, u8>,
}

impl SafeKernel for FillAll<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(mut self) {
        fill(self.item, self.out.remaining() / self.item.len(), &mut self.out)
    }
}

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
pub fn by_counts(items: &[u8], item_bytes: usize, counts: &[i64], mut out: Output<u8>) {
    by_size!(item_bytes, T => typed_by_counts::<T>(cast(items), counts, out.cast()), _ => {
        for (item, &count) in items.chunks_exact(item_bytes).zip(counts.iter().cycle()) {
            let room = out.remaining() / item_bytes;
            fill(item, room.min(count as usize), &mut out);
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
