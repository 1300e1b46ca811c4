//! Sorting, on unsigned keys that have the order of the values. NaN is the greatest.

use crate::Elem;
use std::collections::TryReserveError;

/// From this length on, keys of up to 32 bits are sorted by their bytes, not by comparison.
const RADIX: usize = 512;

trait Key: Copy + Ord + Into<u64> {
    const BITS: u32 = 8 * size_of::<Self>() as u32;
    fn truncate(bits: u64) -> Self;
}

macro_rules! keys {
    ($($T:ty),+) => {$(
        impl Key for $T {
            fn truncate(bits: u64) -> Self {
                bits as $T
            }
        }
    )+};
}
keys!(u8, u16, u32, u64);

/// How a type's bits become keys.
#[derive(Clone, Copy)]
struct Order {
    /// The sign bit, if there is one.
    sign: u64,
    /// For a float, the greatest magnitude that is not NaN.
    largest: Option<u64>,
    /// All ones to sort descending.
    flip: u64,
}

impl Order {
    fn new(elem: Elem, descending: bool) -> Order {
        let largest = match elem {
            Elem::E4M3 => Some(0x7e),
            Elem::E5M2 => Some(0x7c),
            Elem::F16 => Some(0x7c00),
            Elem::Bf16 => Some(0x7f80),
            Elem::F32 => Some(f32::INFINITY.to_bits().into()),
            Elem::F64 => Some(f64::INFINITY.to_bits()),
            _ => None,
        };
        let signed =
            largest.is_some() || matches!(elem, Elem::I8 | Elem::I16 | Elem::I32 | Elem::I64);
        Order {
            sign: u64::from(signed) << (8 * elem.width() - 1),
            largest,
            flip: if descending { !0 } else { 0 },
        }
    }

    /// With `merge_zeros`, −0 ties with 0, and the key cannot be turned back.
    #[inline(always)]
    fn key<K: Key>(self, bits: K, merge_zeros: bool) -> K {
        let (bits, sign) = (bits.into(), self.sign);
        K::truncate(
            self.flip
                ^ match self.largest {
                    Some(largest) if bits & !sign > largest => !0,
                    Some(_) if merge_zeros && bits == sign => sign,
                    Some(_) if bits & sign != 0 => !bits,
                    _ => bits ^ sign,
                },
        )
    }

    #[inline(always)]
    fn bits<K: Key>(self, key: K) -> K {
        let key = key.into() ^ self.flip;
        K::truncate(if self.largest.is_some() && key & self.sign == 0 {
            !key
        } else {
            key ^ self.sign
        })
    }
}

fn reserved<T>(len: usize) -> Result<Vec<T>, TryReserveError> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map(|()| items)
}

/// A stable sort by `bytes` bytes of each item, from byte `first` up.
fn radix<T: Copy + Into<u64>>(items: &mut [T], spare: &mut Vec<T>, first: usize, bytes: usize) {
    let digit = |item: T, byte: usize| usize::from((item.into() >> (8 * (first + byte))) as u8);
    let mut counts = [[0usize; 256]; 4];
    for &item in &*items {
        (0..bytes).for_each(|byte| counts[byte][digit(item, byte)] += 1);
    }
    spare.clear();
    spare.extend_from_slice(items);
    let (mut from, mut to, mut swapped) = (items, &mut spare[..], false);
    for (byte, next) in counts[..bytes].iter_mut().enumerate() {
        if next[digit(from[0], byte)] == from.len() {
            continue;
        }
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &item in &*from {
            let slot = &mut next[digit(item, byte)];
            to[*slot] = item;
            *slot += 1;
        }
        (from, to, swapped) = (to, from, !swapped);
    }
    if swapped {
        to.copy_from_slice(from);
    }
}

fn sort_rows<K: Key>(order: Order, values: &mut [K], len: usize) -> Result<(), TryReserveError> {
    let by_bytes = len >= RADIX && K::BITS <= 32;
    let mut spare = reserved(if by_bytes { len } else { 0 })?;
    for row in values.chunks_exact_mut(len) {
        row.iter_mut().for_each(|bits| *bits = order.key(*bits, false));
        if by_bytes {
            radix(row, &mut spare, 0, size_of::<K>())
        } else {
            row.sort_unstable()
        }
        row.iter_mut().for_each(|key| *key = order.bits(*key));
    }
    Ok(())
}

fn argsort_rows<K: Key>(
    order: Order,
    values: &[K],
    positions: &mut [u64],
    len: usize,
) -> Result<(), TryReserveError> {
    let packs = K::BITS <= 32 && len <= u32::MAX as usize;
    let (mut spare, mut pairs) =
        (reserved(if packs { len } else { 0 })?, reserved(if packs { 0 } else { len })?);
    for (row, positions) in values.chunks_exact(len).zip(positions.chunks_exact_mut(len)) {
        // The position breaks ties, which makes any sort stable.
        let keys =
            row.iter().zip(0..).map(|(&bits, at): (_, u64)| (order.key(bits, true).into(), at));
        if packs {
            positions.iter_mut().zip(keys).for_each(|(packed, (key, at))| *packed = key << 32 | at);
            if len >= RADIX {
                radix(positions, &mut spare, 4, size_of::<K>())
            } else {
                positions.sort_unstable()
            }
            positions.iter_mut().for_each(|packed| *packed &= u64::from(u32::MAX));
        } else {
            pairs.clear();
            pairs.extend(keys.map(|(key, at)| u128::from(key) << 64 | u128::from(at)));
            pairs.sort_unstable();
            positions.iter_mut().zip(&pairs).for_each(|(position, &pair)| *position = pair as u64);
        }
    }
    Ok(())
}

/// Sorts each of `rows` rows of `len` real elements in place; or, given `positions`, leaves them and
/// writes there the stable order of each, as `i64`.
///
/// # Safety
///
/// Both blocks are aligned, initialised and of that size, and `len` is not 0.
pub unsafe fn sort(
    elem: Elem,
    descending: bool,
    values: *mut u8,
    positions: Option<*mut u8>,
    rows: usize,
    len: usize,
) -> Result<(), TryReserveError> {
    let order = Order::new(elem, descending);
    // SAFETY: the caller's promise.
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] elem.width(), K, unsafe {
        match positions {
            None => sort_rows(order, std::slice::from_raw_parts_mut(values.cast::<K>(), rows * len), len),
            Some(positions) => {
                let positions = std::slice::from_raw_parts_mut(positions.cast(), rows * len);
                argsort_rows(order, std::slice::from_raw_parts(values.cast::<K>(), rows * len), positions, len)
            }
        }
    })
    .expect("a real element has at most 8 bytes")
}
