//! Sorting rows of aligned real elements. NaN is the greatest.

mod keys;
#[cfg(target_arch = "x86_64")]
mod quick;
mod radix;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod words;

pub use keys::Direction;

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::{cast, cast_mut};
use keys::{Conversion, Encoding, Key};
use std::collections::TryReserveError;
use vectors::{MIN_PARTITIONED, VectorSort};

/// Rows shorter than this never repay the tables of a radix sort.
const MIN_RADIX_LEN: usize = 512;
/// Short rows are converted to keys and back about this many elements at a time, within the cache.
const CONVERTED_AT_ONCE: usize = 4096;

/// Sorts each row of `len` elements in place. −0 is below 0.
pub fn sort(
    isa: Isa,
    elem: Elem,
    direction: Direction,
    values: &mut [u8],
    len: usize,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, direction);
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] elem.width(), K, {
        sort_rows::<K>(isa, encoding, cast_mut(values), len)
    })
    .expect("a real element has at most 8 bytes")
}

/// Writes the positions that would sort each row of `len` elements. Equal elements keep their order.
pub fn argsort(
    isa: Isa,
    elem: Elem,
    direction: Direction,
    values: &[u8],
    len: usize,
    out: Output<i64>,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, direction);
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] elem.width(), K, {
        argsort_rows::<K>(isa, encoding, cast(values), len, out.cast())
    })
    .expect("a real element has at most 8 bytes")
}

/// Moves the half or so of a long row that sorts first to its front, and counts those elements. The two
/// parts can then be sorted apart. It gives `None` where that would not be quick, or would not help.
pub fn partition(isa: Isa, elem: Elem, direction: Direction, row: &mut [u8]) -> Option<usize> {
    let encoding = Encoding::new(elem, direction);
    match elem.width() {
        4 => partition_row::<u32>(isa, encoding, cast_mut(row)),
        8 => partition_row::<u64>(isa, encoding, cast_mut(row)),
        _ => None,
    }
}

fn partition_row<K: Key>(isa: Isa, encoding: Encoding, row: &mut [K]) -> Option<usize> {
    let vectors = VectorSort::find(isa)?;
    if row.len() < MIN_PARTITIONED {
        return None;
    }
    encoding.convert(isa, Conversion::Encode, row);
    let in_front = vectors.partition(row);
    encoding.convert(isa, Conversion::Decode, row);
    (in_front > 0).then_some(in_front)
}

fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>, TryReserveError> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity)?;
    Ok(items)
}

/// How rows of keys are sorted, with the scratch that it takes.
enum Method<K> {
    Vectors(VectorSort<K>),
    /// Narrow keys are copied to 32 bits for the vector sort.
    Widened(VectorSort<u32>, Vec<u32>),
    Radix(Vec<K>),
    Comparisons,
}

impl<K: Key> Method<K> {
    fn choose(isa: Isa, len: usize) -> Result<Self, TryReserveError> {
        if let Some(vectors) = VectorSort::find(isa) {
            return Ok(Method::Vectors(vectors));
        }
        let beats_radix = match K::BITS {
            8 => len < MIN_RADIX_LEN,
            16 => len < 1 << 16,
            _ => false,
        };
        if beats_radix && let Some(vectors) = VectorSort::find(isa) {
            return Ok(Method::Widened(vectors, try_with_capacity(len)?));
        }
        if K::BITS <= 32 && len >= MIN_RADIX_LEN {
            return Ok(Method::Radix(try_with_capacity(len)?));
        }
        Ok(Method::Comparisons)
    }

    #[inline]
    fn sort(&mut self, row: &mut [K]) {
        match self {
            Method::Vectors(vectors) => vectors.sort(row),
            Method::Widened(vectors, wide_keys) => {
                wide_keys.clear();
                wide_keys.extend(row.iter().map(|&key| key.into() as u32));
                vectors.sort(wide_keys);
                for (key, &wide_key) in row.iter_mut().zip(&*wide_keys) {
                    *key = K::truncate(wide_key.into());
                }
            }
            Method::Radix(scratch) => radix::sort(row, scratch, 0, size_of::<K>()),
            Method::Comparisons => row.sort_unstable(),
        }
    }
}

fn sort_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &mut [K],
    len: usize,
) -> Result<(), TryReserveError> {
    let mut method = Method::choose(isa, len)?;
    for rows in values.chunks_mut(CONVERTED_AT_ONCE.next_multiple_of(len)) {
        encoding.convert(isa, Conversion::Encode, rows);
        for row in rows.chunks_exact_mut(len) {
            method.sort(row);
        }
        encoding.convert(isa, Conversion::Decode, rows);
    }
    Ok(())
}

/// Sorts pairs of a key and its position. The position breaks ties, which makes any sort stable.
fn argsort_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &[K],
    len: usize,
    mut out: Output<u64>,
) -> Result<(), TryReserveError> {
    // A pair that fits 64 bits is sorted where its position will go.
    let pair_fits_output = K::BITS <= 32 && len <= u32::MAX as usize;
    let vectors = VectorSort::<u64>::find(isa).filter(|_| K::BITS == 32 || len < MIN_RADIX_LEN);
    let uses_radix = pair_fits_output && vectors.is_none() && len >= MIN_RADIX_LEN;
    let mut keys: Vec<K> = try_with_capacity(len)?;
    let mut radix_scratch = try_with_capacity(if uses_radix { len } else { 0 })?;
    let mut wide_pairs: Vec<u128> = try_with_capacity(if pair_fits_output { 0 } else { len })?;
    for row in values.chunks_exact(len) {
        keys.clear();
        keys.extend_from_slice(row);
        let keys = &mut keys[..];
        encoding.convert(isa, Conversion::EncodeWithOneZero, keys);
        let key_at = |position: usize| -> u64 { keys[position].into() };
        if pair_fits_output {
            let pairs =
                out.write_with(keys.len(), |position| key_at(position) << 32 | position as u64);
            match vectors {
                Some(vectors) => vectors.sort(pairs),
                None if uses_radix => radix::sort(pairs, &mut radix_scratch, 4, size_of::<K>()),
                None => pairs.sort_unstable(),
            }
            for pair in pairs {
                *pair &= u64::from(u32::MAX);
            }
        } else {
            let pair_at = |position: usize| u128::from(key_at(position)) << 64 | position as u128;
            wide_pairs.clear();
            wide_pairs.extend((0..keys.len()).map(pair_at));
            let pairs = &mut wide_pairs[..];
            pairs.sort_unstable();
            out.write_with(pairs.len(), |index| pairs[index] as u64);
        }
    }
    Ok(())
}
