//! Table look-ups by an index of 8 or 16 bits.

use crate::{Isa, Kernel, Run};

/// The bytes 0 to 255 in order, on which a function is run to make its table.
pub static EVERY_BYTE: [u8; 256] = {
    let mut bytes = [0; 256];
    let mut index = 0;
    while index < 256 {
        bytes[index] = index as u8;
        index += 1;
    }
    bytes
};

/// About how long a look-up takes, where a vector addition is 1.
pub fn cost(width: usize, banked: bool, isa: Isa) -> usize {
    match width {
        1 | 2 if isa.lanes() == 16 && !banked => 7,
        4 if isa.lanes() == 16 && !banked => 14,
        _ => isa.lanes() * 3 / 2,
    }
}

/// As [`cost`], for a [`wide`] table, which is too large for the first cache.
pub fn wide_cost(isa: Isa) -> usize {
    2 * isa.lanes().max(8)
}

/// `out[i] = table[index[i]]`, with the arguments `[index, table]`. The table has 256 entries of
/// `width` bytes. AVX-512 holds it in registers. Elsewhere scalar loads beat the gather instructions.
pub fn single(width: usize, isa: Isa) -> Option<Kernel> {
    match (width, isa.lanes()) {
        #[cfg(target_arch = "x86_64")]
        (1, 16) if is_x86_feature_detected!("avx512vbmi") => Some(permute_bytes),
        #[cfg(target_arch = "x86_64")]
        (1 | 2 | 4, 16) => {
            by_width!(@each [1 u8, 2 u16, 4 u32] width, T, crate::isa::avx512::<Run, InRegisters<T>> as Kernel)
        }
        _ => by_width!(width, T => look_up::<T, 1, false> as Kernel),
    }
}

/// `out[i] = table[base[i] + index[i]]`, with the arguments `[index, table, base]`. Each base is a
/// `u16`, and the table must have 256 entries from there on.
pub fn banked(width: usize) -> Option<Kernel> {
    by_width!(width, T => look_up::<T, 1, true> as Kernel)
}

/// As [`single`], with a little-endian index of 16 bits and a table of 65,536 entries.
pub fn wide(width: usize) -> Option<Kernel> {
    by_width!(@each [1 u8, 2 u16, 4 u32] width, T, look_up::<T, 2, false> as Kernel)
}

unsafe fn look_up<T, const INDEX_BYTES: usize, const BANKED: bool>(run: Run) {
    let [index, table, base] = run.args;
    let entry = |i: usize, index: u32| {
        // SAFETY: `i < len`, and the table covers every base and index, by the contracts above.
        unsafe {
            let base = if BANKED { base.cast::<u16>().add(i).read_unaligned() } else { 0 };
            table.cast::<T>().add(usize::from(base) + index as usize)
        }
    };
    let out = run.out.cast::<T>();
    let whole = run.len / 8 * 8;
    let index_mask = (1 << (8 * INDEX_BYTES)) - 1;
    // SAFETY: each position is below `len`, and each entry is in the table.
    unsafe {
        // Loads and stores are the limit, so indices are read four bytes at a time.
        for i in (0..whole).step_by(8) {
            let first = index.add(i * INDEX_BYTES).cast::<[[u32; 2]; INDEX_BYTES]>();
            let indices = first.read_unaligned();
            let nth = |k: usize| {
                let byte = k * INDEX_BYTES;
                let packed = u32::from_le(indices.as_flattened()[byte / 4]);
                entry(i + k, (packed >> (byte % 4 * 8)) & index_mask)
            };
            #[cfg(target_arch = "x86_64")]
            if size_of::<T>() == 2 {
                use std::arch::x86_64::*;
                let word = |k: usize| nth(k).cast::<u16>().read_unaligned().into();
                let mut words = _mm_cvtsi32_si128(word(0));
                macro_rules! insert {
                    ($($k:literal)+) => { $(words = _mm_insert_epi16::<$k>(words, word($k));)+ };
                }
                insert!(1 2 3 4 5 6 7);
                _mm_storeu_si128(out.add(i).cast(), words);
                continue;
            }
            (0..8).for_each(|k| out.add(i + k).write_unaligned(nth(k).read_unaligned()));
        }
        for i in whole..run.len {
            let mut bytes = [0; 4];
            index.add(i * INDEX_BYTES).copy_to_nonoverlapping(bytes.as_mut_ptr(), INDEX_BYTES);
            out.add(i).write_unaligned(entry(i, u32::from_le_bytes(bytes)).read_unaligned());
        }
    }
}

/// Looks up bytes, 64 at a time. The top bit of an index chooses a half of the table.
///
/// # Safety
///
/// The processor has the features, and `run` meets the contract of [`single`] for a width of 1.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512vbmi")]
unsafe fn permute_bytes(run: Run) {
    use std::arch::x86_64::*;
    let [index, table, _] = run.args;
    // SAFETY: the table has 256 entries of one byte.
    let quarters = unsafe { table.cast::<[__m512i; 4]>().read_unaligned() };
    let entries = |indices: __m512i| {
        let low = _mm512_permutex2var_epi8(quarters[0], indices, quarters[1]);
        let high = _mm512_permutex2var_epi8(quarters[2], indices, quarters[3]);
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high)
    };
    let whole = run.len / 64 * 64;
    let rest = (1 << (run.len - whole)) - 1;
    // SAFETY: each whole vector ends within `len`, and the mask keeps the last one within it.
    unsafe {
        for at in (0..whole).step_by(64) {
            let indices = _mm512_loadu_si512(index.add(at).cast());
            _mm512_storeu_si512(run.out.add(at).cast(), entries(indices));
        }
        if rest != 0 {
            let indices = _mm512_maskz_loadu_epi8(rest, index.add(whole).cast());
            _mm512_mask_storeu_epi8(run.out.add(whole).cast(), rest, entries(indices));
        }
    }
}

#[cfg(target_arch = "x86_64")]
struct InRegisters<T>(T);

/// Each pair of registers is permuted by the low bits of the index, and the high bits choose a pair.
#[cfg(target_arch = "x86_64")]
impl<T> crate::isa::Body<Run> for InRegisters<T> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(run: Run) {
        use std::arch::x86_64::*;
        let ([index, table, _], width) = (run.args, size_of::<T>());
        let (step, out) = (if width == 4 { 16 } else { 32 }, run.out.cast::<T>());
        let whole = run.len / step * step;
        // SAFETY: the processor has AVX-512, the table has 256 entries, and each vector is below `len`.
        unsafe {
            let mut parts = [_mm512_setzero_si512(); 16];
            for (at, part) in parts.iter_mut().enumerate().take(256 / step) {
                let from = table.add(at * step * width);
                *part = if width == 1 {
                    _mm512_cvtepu8_epi16(_mm256_loadu_si256(from.cast()))
                } else {
                    _mm512_loadu_si512(from.cast())
                };
            }
            for i in (0..whole).step_by(step) {
                if width == 4 {
                    let low = _mm512_cvtepu8_epi32(_mm_loadu_si128(index.add(i).cast()));
                    macro_rules! choose {
                        ($at:expr;) => { _mm512_permutex2var_epi32(parts[$at], low, parts[$at + 1]) };
                        ($at:expr; $bit:literal $($rest:literal)*) => {
                            _mm512_mask_blend_epi32(_mm512_test_epi32_mask(low, _mm512_set1_epi32($bit)), choose!($at; $($rest)*), choose!($at + $bit / 16; $($rest)*))
                        };
                    }
                    _mm512_storeu_si512(out.add(i).cast(), choose!(0; 128 64 32));
                    continue;
                }
                let low = _mm512_cvtepu8_epi16(_mm256_loadu_si256(index.add(i).cast()));
                macro_rules! choose {
                    ($at:expr;) => { _mm512_permutex2var_epi16(parts[$at], low, parts[$at + 1]) };
                    ($at:expr; $bit:literal $($rest:literal)*) => {
                        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(low, _mm512_set1_epi16($bit)), choose!($at; $($rest)*), choose!($at + $bit / 32; $($rest)*))
                    };
                }
                match (width, choose!(0; 128 64)) {
                    (1, words) => {
                        _mm256_storeu_si256(out.add(i).cast(), _mm512_cvtepi16_epi8(words))
                    }
                    (_, words) => _mm512_storeu_si512(out.add(i).cast(), words),
                }
            }
            look_up::<T, 1, false>(Run {
                out: out.add(whole).cast(),
                args: [index.add(whole), table, table],
                len: run.len - whole,
            });
        }
    }
}
