//! Picking the elements under a mask.

use super::launch::{GpuLaunch, dense, dense_or_null};
use crate::backend::cuda::params::{self, Params, WARP};
use crate::backend::cuda::types::bits_type;
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::View;

/// The flags of a part of a mask are packed into this many `u32`, one for each thread of a warp.
pub(crate) const WORDS_PER_PART: usize = WARP;

/// The number of parts in a mask of `len` flags.
pub(crate) fn part_count(len: usize) -> usize {
    len.div_ceil(WORDS_PER_PART * u32::BITS as usize)
}

/// Packs `flags` into `words`, and writes to `counts` how many are set in each part.
pub(crate) fn pack_flags(flags: &View, words: &View, counts: &View) -> Result<GpuLaunch> {
    let len = flags.layout.size();
    let parts = part_count(len);
    let params = Params::Flags(params::Flags {
        words: dense(words, DType::U32, parts * WORDS_PER_PART)?,
        counts: dense(counts, DType::I64, parts)?,
        flags: dense(flags, DType::Bool, len)?,
        len: len as i64,
        parts: parts as i64,
    });
    let launch = GpuLaunch::new("pack_flags".into(), params, parts * WARP);
    Ok(launch.reading([flags]).filling(words).filling(counts))
}

/// Writes the value of each flag that is set, or its position if there are no `values`.
///
/// # Safety
///
/// `words` is what [`pack_flags`] made of `len` flags, and `ends` is the running sum of its counts. `out`
/// has as many elements as flags are set.
pub(crate) unsafe fn compact(
    len: usize,
    words: &View,
    ends: &View,
    values: Option<&View>,
    out: &View,
) -> Result<GpuLaunch> {
    let parts = part_count(len);
    let dtype = values.map_or(DType::I64, |values| values.dtype);
    assert!(!dtype.is_record(), "a record is not aligned to its size");
    let params = Params::Compaction(params::Compaction {
        out: dense(out, dtype, out.layout.size())?,
        values: dense_or_null(values, dtype, len)?,
        words: dense(words, DType::U32, parts * WORDS_PER_PART)?,
        ends: dense(ends, DType::I64, parts)?,
        parts: parts as i64,
    });
    let kernel = format!("compact<{}, {}>", bits_type(dtype.itemsize()), values.is_none());
    let launch = GpuLaunch::new(kernel, params, parts * WARP);
    Ok(launch.reading(values).reading([words, ends]).filling(out))
}
