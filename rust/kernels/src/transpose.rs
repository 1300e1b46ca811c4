//! Transposes in registers, by squares of 16 bytes a side, or of 64 with AVX-512.

use crate::isa::Isa;
use crate::rect::Rect;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Copies from dense columns to dense rows. Where a side is not a whole number of squares, the last
/// squares overlap those before.
///
/// # Safety
///
/// As [`crate::copy::copy`]. `src.row` and `dst.col` are the width of `T`, which is under 16, and
/// each side is 16 bytes or more.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) unsafe fn transpose<T>(isa: Isa, dst: Rect, src: Rect, rows: usize, cols: usize) {
    // SAFETY: the rectangles are valid and dense as the squares need, each side holds at least one
    // square of the size chosen, and `isa` proves that the processor has AVX-512.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if isa.is_avx512() && rows.min(cols) * size_of::<T>() >= 64 && size_of::<T>() >= 4 {
            return avx512_squares::<T, false>(dst, src, rows, cols);
        }
        let store = |to: *mut Line, line| to.write_unaligned(line);
        match size_of::<T>() {
            1 => squares::<_, 16>(dst, src, rows, cols, zip::<16>, store),
            2 => squares::<_, 8>(dst, src, rows, cols, zip::<8>, store),
            4 => squares::<_, 4>(dst, src, rows, cols, zip::<4>, store),
            _ => squares::<_, 2>(dst, src, rows, cols, zip::<2>, store),
        }
    }
}

/// Interleaves two vectors of elements of 4 or 8 bytes.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
pub(crate) fn zip_wide<T>(a: __m512i, b: __m512i) -> (__m512i, __m512i) {
    let low = match size_of::<T>() {
        4 => _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
        _ => _mm512_setr_epi32(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23),
    };
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    (_mm512_permutex2var_epi32(a, low, b), _mm512_permutex2var_epi32(a, high, b))
}

/// As [`transpose`], by squares of 64 bytes a side. If `STREAM`, `dst` is written past the cache.
///
/// # Safety
///
/// As [`transpose`], with `T` of 4 or 8 bytes and each side 64 bytes or more. If `STREAM`, each side
/// is a whole number of squares, and each row of `dst` starts a cache line.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
pub(crate) unsafe fn avx512_squares<T, const STREAM: bool>(
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
) {
    // SAFETY: each side holds a square of 64 bytes. If `STREAM`, no square overlaps another, so every
    // line that is stored is as aligned as its row.
    unsafe {
        let store = |to: *mut __m512i, line| {
            if STREAM { _mm512_stream_si512(to, line) } else { to.write_unaligned(line) }
        };
        let zip = |a, b| zip_wide::<T>(a, b);
        match size_of::<T>() {
            4 => squares::<_, 16>(dst, src, rows, cols, zip, store),
            _ => squares::<_, 8>(dst, src, rows, cols, zip, store),
        }
    }
}

/// Transposes by squares of `N` lines, which are vectors of `N` elements. `zip` interleaves two
/// lines, and `store` stores one.
///
/// # Safety
///
/// As [`transpose`], with at least `N` rows and columns, and `L` a vector for which zero is valid.
#[inline(always)]
unsafe fn squares<L: Copy, const N: usize>(
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
    zip: impl Fn(L, L) -> (L, L),
    store: impl Fn(*mut L, L),
) {
    debug_assert!(rows >= N && cols >= N);
    // The rectangle whose lines are further apart is the one outside the cache, so the inner loop
    // follows its lines.
    let along_dst = dst.row.unsigned_abs() >= src.col.unsigned_abs();
    let (outer, inner) = if along_dst { (rows, cols) } else { (cols, rows) };
    for major in (0..outer).step_by(N).map(|at| at.min(outer - N)) {
        for minor in (0..inner).step_by(N).map(|at| at.min(inner - N)) {
            let (row, col) = if along_dst { (major, minor) } else { (minor, major) };
            // SAFETY: a line holds `N` elements of one source column, or one destination row.
            unsafe {
                let mut lines: [L; N] = std::mem::zeroed();
                for (i, line) in lines.iter_mut().enumerate() {
                    *line = src.at(row, col + i).cast::<L>().read_unaligned();
                }
                // log₂ N perfect shuffles are a transpose.
                macro_rules! shuffle {
                    ($($round:literal)+) => {$(if N > 1 << $round {
                        let before = lines;
                        for i in 0..N / 2 {
                            (lines[2 * i], lines[2 * i + 1]) = zip(before[i], before[i + N / 2]);
                        }
                    })+};
                }
                shuffle!(0 1 2 3);
                for (i, line) in lines.iter().enumerate() {
                    store(dst.at(row + i, col).cast(), *line);
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
type Line = std::arch::x86_64::__m128i;

/// Interleaves two vectors of `N` lanes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        match N {
            16 => (_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)),
            8 => (_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)),
            4 => (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)),
            _ => (_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)),
        }
    }
}

#[cfg(target_arch = "aarch64")]
type Line = std::arch::aarch64::uint8x16_t;

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn zip<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    use std::arch::aarch64::*;
    macro_rules! zip {
        ($to:ident, $low:ident, $high:ident, $back:ident) => {
            ($back($low($to(a), $to(b))), $back($high($to(a), $to(b))))
        };
    }
    // SAFETY: every AArch64 processor has NEON.
    unsafe {
        match N {
            16 => (vzip1q_u8(a, b), vzip2q_u8(a, b)),
            8 => zip!(vreinterpretq_u16_u8, vzip1q_u16, vzip2q_u16, vreinterpretq_u8_u16),
            4 => zip!(vreinterpretq_u32_u8, vzip1q_u32, vzip2q_u32, vreinterpretq_u8_u32),
            _ => zip!(vreinterpretq_u64_u8, vzip1q_u64, vzip2q_u64, vreinterpretq_u8_u64),
        }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Line = [u8; 16];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
fn zip<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    let width = 16 / N;
    let byte = |at: usize| [a, b][at / width % 2][at / width / 2 * width + at % width];
    (std::array::from_fn(byte), std::array::from_fn(|at| byte(at + 16)))
}
