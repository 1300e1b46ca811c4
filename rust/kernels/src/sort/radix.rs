//! A stable radix sort, least significant byte first.

/// Sorts by `bytes` bytes of each item, at most 4, from `first_byte` up. There must be an item.
#[inline(always)] // The loops over the bytes unroll once their number is a constant.
pub(super) fn sort<T: Copy + Into<u64>>(
    items: &mut [T],
    scratch: &mut Vec<T>,
    first_byte: usize,
    bytes: usize,
) {
    let mut counts = [[0usize; 256]; 4];
    for &item in &*items {
        for (byte, counts) in counts[..bytes].iter_mut().enumerate() {
            counts[digit(item, first_byte + byte)] += 1;
        }
    }
    scratch.clear();
    scratch.extend_from_slice(items);
    let mut source = items;
    let mut target = &mut scratch[..];
    let mut source_is_scratch = false;
    for (byte, slots) in counts[..bytes].iter_mut().enumerate() {
        let all_share_the_digit = slots[digit(source[0], first_byte + byte)] == source.len();
        if all_share_the_digit {
            continue;
        }
        // Each count becomes the slot for the next item with that digit.
        let mut start = 0;
        for slot in slots.iter_mut() {
            start += std::mem::replace(slot, start);
        }
        distribute(source, target, slots, first_byte + byte);
        std::mem::swap(&mut source, &mut target);
        source_is_scratch = !source_is_scratch;
    }
    if source_is_scratch {
        target.copy_from_slice(source);
    }
}

#[inline(always)]
fn digit(item: impl Into<u64>, byte: usize) -> usize {
    usize::from((item.into() >> (8 * byte)) as u8)
}

/// Copies each item to the next slot for its digit.
#[inline(never)]
fn distribute<T: Copy + Into<u64>>(
    source: &[T],
    target: &mut [T],
    slots: &mut [usize; 256],
    byte: usize,
) {
    let mut place = |item: T| {
        let slot = &mut slots[digit(item, byte)];
        target[*slot] = item;
        *slot += 1;
    };
    // LLVM does not unroll this loop by itself, and unrolled it is up to a third quicker.
    let (fours, rest) = source.as_chunks::<4>();
    for four in fours {
        for &item in four {
            place(item);
        }
    }
    for &item in rest {
        place(item);
    }
}
