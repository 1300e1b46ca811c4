//! Transposes in registers, by squares of 16 bytes a side. Memory sets the pace, so wider vectors
//! would gain nothing, and these exist on every processor.

use crate::copy::Rect;

/// Copies the whole squares of a rectangle from dense columns to dense rows, and returns the rows
/// and columns that they cover.
///
/// # Safety
///
/// As [`crate::copy::copy`], with `src.row` and `dst.col` the width of `T`, which is under 16.
#[inline(always)]
pub(crate) unsafe fn transpose<T>(
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
) -> (usize, usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match size_of::<T>() {
            1 => squares::<16>(dst, src, rows, cols),
            2 => squares::<8>(dst, src, rows, cols),
            4 => squares::<4>(dst, src, rows, cols),
            _ => squares::<2>(dst, src, rows, cols),
        }
    }
}

#[inline(always)]
unsafe fn squares<const N: usize>(
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
) -> (usize, usize) {
    let (rows, cols) = (rows / N * N, cols / N * N);
    for col in (0..cols).step_by(N) {
        for row in (0..rows).step_by(N) {
            // SAFETY: 16 bytes hold `N` elements of one source column, or one destination row.
            unsafe {
                let mut lines = [std::mem::zeroed::<Line>(); N];
                for (i, line) in lines.iter_mut().enumerate() {
                    *line = src.at(row, col + i).cast::<Line>().read_unaligned();
                }
                // log₂ N perfect shuffles are a transpose.
                for _ in 0..N.ilog2() {
                    let before = lines;
                    for i in 0..N / 2 {
                        (lines[2 * i], lines[2 * i + 1]) = zip::<N>(before[i], before[i + N / 2]);
                    }
                }
                for (i, line) in lines.into_iter().enumerate() {
                    dst.at(row + i, col).cast::<Line>().write_unaligned(line);
                }
            }
        }
    }
    (rows, cols)
}

#[cfg(target_arch = "x86_64")]
type Line = std::arch::x86_64::__m128i;

/// Interleaves two vectors of `N` lanes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    use std::arch::x86_64::*;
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
