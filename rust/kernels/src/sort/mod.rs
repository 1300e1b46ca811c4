//! Sorting, on unsigned keys that have the order of the values. NaN is the greatest.

#[cfg(target_arch = "x86_64")]
mod quick;
#[cfg(target_arch = "x86_64")]
mod words;

use crate::isa::Body;
use crate::{Elem, Isa};
use std::collections::TryReserveError;

/// From this length on, keys of up to 16 bits are sorted by their bytes, and so are those of 32 bits
/// where there is no vector sort.
const RADIX: usize = 512;

/// The vector sort for keys of 32 or 64 bits, if the instruction set has one.
fn in_vectors<K: Key>(isa: Isa) -> Option<unsafe fn(*mut [K])> {
    #[cfg(target_arch = "x86_64")]
    if const { K::BITS >= 32 } {
        use std::arch::x86_64::{__m256i, __m512i};
        struct Quick<V>(V);
        impl<V: words::Words, K: Key> Body<*mut [K]> for Quick<V> {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(keys: *mut [K]) {
                // SAFETY: the caller lends the keys, and `isa` proves that the processor has the vectors.
                unsafe { quick::sort::<V, K>(&mut *keys) }
            }
        }
        return match isa.lanes() {
            16 => Some(crate::isa::avx512::<_, Quick<__m512i>>),
            8 => Some(crate::isa::avx2::<_, Quick<__m256i>>),
            _ => None,
        };
    }
    let _ = isa;
    None
}

trait Key: Copy + Ord + Into<u64> + std::ops::BitXor<Output = Self> {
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

    /// Turns bits into keys, or keys `back` into bits. With `merge_zeros`, −0 ties with 0, and there is no
    /// way back.
    fn convert<K: Key>(self, isa: Isa, values: &mut [K], back: bool, merge_zeros: bool) {
        struct Convert;
        impl<K: Key> Body<(Order, &mut [K], bool, bool)> for Convert {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(
                (order, values, back, merge_zeros): (Order, &mut [K], bool, bool),
            ) {
                let [sign, flip, all] = [order.sign, order.flip, !0].map(K::truncate);
                let Some(largest) = order.largest.map(K::truncate) else {
                    return values.iter_mut().for_each(|value| *value = *value ^ sign ^ flip);
                };
                if back {
                    return values.iter_mut().for_each(|key| {
                        *key = *key ^ flip ^ if *key ^ flip < sign { all } else { sign }
                    });
                }
                let negative = if merge_zeros { K::truncate(order.sign + 1) } else { sign };
                for bits in values {
                    let key =
                        if *bits >= negative { *bits ^ all } else { (*bits).max(*bits ^ sign) };
                    *bits = flip ^ if (*bits).min(*bits ^ sign) > largest { all } else { key };
                }
            }
        }
        // SAFETY: the body is safe code, and `isa` proves that the processor can run it.
        unsafe { isa.compile::<_, Convert>()((self, values, back, merge_zeros)) }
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

fn sort_rows<K: Key>(
    isa: Isa,
    order: Order,
    values: &mut [K],
    len: usize,
) -> Result<(), TryReserveError> {
    // Narrow keys in rows too short for a radix sort are widened for the vector sort.
    let widened = in_vectors::<u32>(isa)
        .filter(|_| K::BITS < 32 && len < if K::BITS == 8 { RADIX } else { 1 << 16 });
    let by_bytes =
        len >= RADIX && K::BITS <= 32 && in_vectors::<K>(isa).is_none() && widened.is_none();
    let (mut spare, mut wide) = (reserved(if by_bytes { len } else { 0 })?, vec![]);
    for rows in values.chunks_mut(4096usize.next_multiple_of(len)) {
        order.convert(isa, rows, false, false);
        for row in rows.chunks_exact_mut(len) {
            match (in_vectors::<K>(isa), widened) {
                // SAFETY: the row is lent for the call.
                (Some(sort), _) => unsafe { sort(row) },
                (_, Some(sort)) => {
                    wide.clear();
                    wide.extend(row.iter().map(|&key| key.into() as u32));
                    // SAFETY: as above.
                    unsafe { sort(&mut wide[..]) };
                    row.iter_mut()
                        .zip(&wide)
                        .for_each(|(key, &wide)| *key = K::truncate(wide.into()));
                }
                _ if by_bytes => radix(row, &mut spare, 0, size_of::<K>()),
                _ => row.sort_unstable(),
            }
        }
        order.convert(isa, rows, true, false);
    }
    Ok(())
}

fn argsort_rows<K: Key>(
    isa: Isa,
    order: Order,
    values: &[K],
    positions: &mut [u64],
    len: usize,
) -> Result<(), TryReserveError> {
    let packs = K::BITS <= 32 && len <= u32::MAX as usize;
    let vectors = in_vectors::<u64>(isa).filter(|_| K::BITS == 32 || len < RADIX);
    let (mut keys, mut spare) =
        (reserved(len)?, reserved(if packs && vectors.is_none() { len } else { 0 })?);
    let mut pairs = reserved(if packs { 0 } else { len })?;
    for (row, positions) in values.chunks_exact(len).zip(positions.chunks_exact_mut(len)) {
        keys.clear();
        keys.extend_from_slice(row);
        order.convert(isa, &mut keys, false, true);
        // The position breaks ties, which makes any sort stable.
        let keys = keys.iter().zip(0..).map(|(&key, at): (_, u64)| (key.into(), at));
        if packs {
            positions.iter_mut().zip(keys).for_each(|(packed, (key, at))| *packed = key << 32 | at);
            match vectors {
                // SAFETY: the row is lent for the call.
                Some(sort) => unsafe { sort(positions) },
                None if len >= RADIX => radix(positions, &mut spare, 4, size_of::<K>()),
                None => positions.sort_unstable(),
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

/// Moves the lesser half or so of a long row to its front and counts those, so that the two parts can
/// be sorted apart. It does nothing where that would not be quick.
///
/// # Safety
///
/// The row is aligned and initialised, and has `len` real elements.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub unsafe fn split(
    isa: Isa,
    elem: Elem,
    descending: bool,
    values: *mut u8,
    len: usize,
) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if isa.lanes() >= 8 && len >= 1024 {
        use std::arch::x86_64::{__m256i, __m512i};
        struct Partition<V>(V);
        impl<V: words::Words, K: Key> Body<(&mut [K], &mut usize)> for Partition<V> {
            #[inline(always)]
            unsafe fn run<const FMA: bool>((keys, below): (&mut [K], &mut usize)) {
                let mut samples: [K; 255] = std::array::from_fn(|at| keys[keys.len() / 255 * at]);
                // SAFETY: there are more than eight vectors, and the processor has them.
                *below =
                    unsafe { quick::partition::<V, K>(keys, *samples.select_nth_unstable(127).1) };
            }
        }
        let (order, mut below) = (Order::new(elem, descending), 0);
        // SAFETY: the caller's promise, and `isa` proves that the processor has the vectors.
        return by_width!(@each [4 u32, 8 u64] elem.width(), K, unsafe {
            let keys = std::slice::from_raw_parts_mut(values.cast::<K>(), len);
            order.convert(isa, keys, false, false);
            match isa.lanes() {
                16 => crate::isa::avx512::<_, Partition<__m512i>>((&mut *keys, &mut below)),
                _ => crate::isa::avx2::<_, Partition<__m256i>>((&mut *keys, &mut below)),
            }
            order.convert(isa, keys, true, false);
            below
        })
        .filter(|&below| below > 0);
    }
    None
}

/// Sorts each of `rows` rows of `len` real elements in place; or, given `positions`, leaves them and
/// writes there the stable order of each, as `i64`.
///
/// # Safety
///
/// Both blocks are aligned, initialised and of that size, and `len` is not 0.
pub unsafe fn sort(
    isa: Isa,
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
            None => sort_rows(isa, order, std::slice::from_raw_parts_mut(values.cast::<K>(), rows * len), len),
            Some(positions) => {
                let positions = std::slice::from_raw_parts_mut(positions.cast(), rows * len);
                argsort_rows(isa, order, std::slice::from_raw_parts(values.cast::<K>(), rows * len), positions, len)
            }
        }
    })
    .expect("a real element has at most 8 bytes")
}
