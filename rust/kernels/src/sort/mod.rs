//! Sorting and selection in rows of aligned real elements. NaN is the greatest.

/// Binds the unsigned integer of the width of a real `$elem` to a name.
macro_rules! by_key {
    ($elem:expr, $K:ident => $body:expr) => {
        by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] $elem.width(), $K, $body)
            .expect("a real element has at most 8 bytes")
    };
}

mod argselect;
mod counting;
mod keys;
mod lexical;
mod nans;
mod pairs;
#[cfg(target_arch = "x86_64")]
mod quick;
mod radix;
mod range;
mod scratch;
mod select;
mod tables;
mod team;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod words;

pub use argselect::Positions;
pub use keys::Direction;
pub use lexical::argsort_lexically;
pub use nans::count_nans;
pub use tables::{Histogram, Members, restore_first_bits};
pub use team::{Job, Team};

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::{cast, cast_mut};
use keys::{CONVERTED_AT_ONCE, Conversion, Encoding, Key};
use pairs::Pairs;
use range::KeyRange;
use scratch::try_with_capacity;
use select::Selector;
use std::collections::TryReserveError;
use vectors::VectorSort;

/// Rows shorter than this never repay the tables of a radix sort.
const MIN_RADIX_LEN: usize = 512;
/// From this length on, narrow keys are sorted in linear time as quickly as they are selected.
const MAX_WIDENED_LEN: usize = 1 << 16;
/// A row is halved about the median of this many of its keys, if it has at least the other number.
const SAMPLES: usize = 255;
const MIN_HALVED_LEN: usize = 1024;

/// Sorts each row of `len` elements in place. −0 is below 0.
pub fn sort(
    isa: Isa,
    elem: Elem,
    direction: Direction,
    values: &mut [u8],
    len: usize,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, direction);
    by_key!(elem, K => sort_rows::<K>(isa, encoding, cast_mut(values), len))
}

/// Sorts the bytes of some uint64 values, ascending, on several threads.
pub type SharedSort<'a> = &'a dyn Fn(&mut [u8]);

/// Writes the positions that would sort each row of `len` elements. Equal elements keep their order.
pub fn argsort(
    isa: Isa,
    elem: Elem,
    direction: Direction,
    values: &[u8],
    len: usize,
    shared_sort: Option<SharedSort>,
    out: Output<i64>,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, direction);
    by_key!(elem, K => argsort_rows::<K>(isa, encoding, cast(values), len, shared_sort, out.cast()))
}

/// Reorders each row of `len` elements so that each of `ranks` holds what an ascending sort would put
/// there, with nothing greater before it and nothing less after it. The ranks ascend strictly.
pub fn select(
    isa: Isa,
    elem: Elem,
    values: &mut [u8],
    len: usize,
    ranks: &[usize],
    team: Team,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, Direction::Ascending);
    match elem.width() {
        4 => select_rows::<u32>(isa, encoding, cast_mut(values), len, ranks, team),
        8 => select_rows::<u64>(isa, encoding, cast_mut(values), len, ranks, team),
        _ if len >= MAX_WIDENED_LEN => sort(isa, elem, Direction::Ascending, values, len)?,
        2 => select_widened::<u16>(isa, encoding, cast_mut(values), len, ranks),
        _ => select_widened::<u8>(isa, encoding, values, len, ranks),
    }
    Ok(())
}

fn select_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &mut [K],
    len: usize,
    ranks: &[usize],
    team: Team,
) {
    let selector = Selector::new(isa, team);
    for rows in values.chunks_mut(CONVERTED_AT_ONCE.next_multiple_of(len)) {
        team.for_each(rows, |_, part| encoding.convert(isa, Conversion::Encode, part));
        for row in rows.chunks_exact_mut(len) {
            selector.select(row, ranks);
        }
        team.for_each(rows, |_, part| encoding.convert(isa, Conversion::Decode, part));
    }
}

/// As [`select_rows`], for narrow keys, which are copied to 32 bits for the vectors.
fn select_widened<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &mut [K],
    len: usize,
    ranks: &[usize],
) {
    let selector = Selector::<u32>::new(isa, Team::Alone);
    let mut wide_keys = Vec::new();
    for rows in values.chunks_mut(CONVERTED_AT_ONCE.next_multiple_of(len)) {
        encoding.convert(isa, Conversion::Encode, rows);
        while_widened(rows, &mut wide_keys, |wide_rows| {
            for row in wide_rows.chunks_exact_mut(len) {
                selector.select(row, ranks);
            }
        });
        encoding.convert(isa, Conversion::Decode, rows);
    }
}

/// Reorders narrow keys by reordering a copy of them in `wide_keys`.
#[inline]
fn while_widened<K: Key>(
    keys: &mut [K],
    wide_keys: &mut Vec<u32>,
    reorder: impl FnOnce(&mut [u32]),
) {
    wide_keys.clear();
    wide_keys.extend(keys.iter().map(|&key| key.into() as u32));
    reorder(wide_keys);
    for (key, &wide_key) in keys.iter_mut().zip(&*wide_keys) {
        *key = K::truncate(wide_key.into());
    }
}

/// Writes some positions of each row of `len` elements, which are ranked as [`argsort`] ranks them.
/// There is at least one row.
#[allow(clippy::too_many_arguments)]
pub fn argselect(
    isa: Isa,
    elem: Elem,
    direction: Direction,
    values: &[u8],
    len: usize,
    wanted: Positions,
    team: Team,
    out: Output<i64>,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, direction);
    by_key!(elem, K => {
        argselect::argselect_rows::<K>(isa, encoding, cast(values), len, wanted, team, out.cast())
    })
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
    if row.len() < MIN_HALVED_LEN {
        return None;
    }
    encoding.convert(isa, Conversion::Encode, row);
    let mut samples: [K; SAMPLES] = std::array::from_fn(|index| row[row.len() / SAMPLES * index]);
    let (_, &mut median, _) = samples.select_nth_unstable(SAMPLES / 2);
    let in_front = vectors.partition(row, median);
    encoding.convert(isa, Conversion::Decode, row);
    (in_front > 0).then_some(in_front)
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
                while_widened(row, wide_keys, |wide_row| vectors.sort(wide_row))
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
    let may_count = encoding.largest.is_none() && counting::suits_len(len);
    for rows in values.chunks_mut(CONVERTED_AT_ONCE.next_multiple_of(len)) {
        encoding.convert(isa, Conversion::Encode, rows);
        for row in rows.chunks_exact_mut(len) {
            if may_count {
                let range = KeyRange::of(isa, row, 0);
                if let Some(counts) = counting::try_count(row, range) {
                    counting::write_keys(range, &counts, row);
                    continue;
                }
            }
            method.sort(row);
        }
        encoding.convert(isa, Conversion::Decode, rows);
    }
    Ok(())
}

fn argsort_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &[K],
    len: usize,
    shared_sort: Option<SharedSort>,
    mut out: Output<u64>,
) -> Result<(), TryReserveError> {
    let fits_halves = pairs::fits_halves::<K>(len);
    let position_bits = pairs::position_bits::<K>(len);
    let vectors = VectorSort::<u64>::find(isa).filter(|_| K::BITS >= 32 || len < MIN_RADIX_LEN);
    let uses_radix = fits_halves && vectors.is_none() && len >= MIN_RADIX_LEN;
    let mut keys: Vec<K> = try_with_capacity(len)?;
    let mut radix_scratch = try_with_capacity(if uses_radix { len } else { 0 })?;
    let mut sort_pairs = |pairs: &mut [u64]| match (vectors, shared_sort) {
        (Some(_), Some(shared_sort)) if pairs.len() == len => shared_sort(cast_mut(pairs)),
        (Some(vectors), _) => vectors.sort(pairs),
        (None, _) if uses_radix => radix::sort(pairs, &mut radix_scratch, 4, size_of::<K>().min(4)),
        (None, _) => pairs.sort_unstable(),
    };
    for row in values.chunks_exact(len) {
        keys.clear();
        keys.extend_from_slice(row);
        encoding.convert(isa, Conversion::EncodeWithOneZero, &mut keys);
        let needs_range = !fits_halves || counting::suits_len(len);
        let range = if needs_range { KeyRange::of(isa, &keys, 0) } else { KeyRange::whole::<K>() };
        if let Some(counts) = counting::try_count(&keys, range) {
            counting::write_positions(&keys, range, counts, out.write_with(len, |_| 0));
            continue;
        }
        // The pairs are sorted where their positions will go.
        let packer = Pairs { keys: &keys, range, position_bits };
        let dropped_bits = packer.bits_dropped_at_first();
        let pairs = out.write_with(keys.len(), |position| packer.pack(position, dropped_bits));
        sort_pairs(pairs);
        packer.break_ties(pairs, dropped_bits, &mut sort_pairs);
        let mask = packer.position_mask();
        for pair in pairs {
            *pair &= mask;
        }
    }
    Ok(())
}
