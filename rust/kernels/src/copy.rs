//! Copies between strided rectangles, by element width.

use crate::Isa;
use crate::isa::Body;
pub use crate::rect::Rect;
use crate::transpose::transpose;

#[derive(Clone, Copy)]
struct Job {
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
    /// Whether AVX-512 may be used.
    wide: bool,
}

impl Job {
    #[inline(always)]
    fn flipped(self) -> Job {
        Job {
            dst: self.dst.flipped(),
            src: self.src.flipped(),
            rows: self.cols,
            cols: self.rows,
            ..self
        }
    }
}

/// Copies `rows` by `cols` elements of `width` bytes, with the loop that suits the strides.
///
/// # Safety
///
/// Every element of `src` must be readable and of `dst` writable, and the two must not overlap.
pub unsafe fn copy(isa: Isa, dst: Rect, src: Rect, rows: usize, cols: usize, width: usize) {
    let mut job = Job { dst, src, rows, cols, wide: isa.lanes() == 16 };
    if rows > 1 && (cols == 1 || dst.col != width as isize && dst.row == width as isize) {
        job = job.flipped();
    }
    match by_width!(width, T => isa.compile::<Job, Typed<T>>()) {
        // SAFETY: the caller's promise, for the same elements.
        Some(typed) => unsafe { typed(job) },
        None => {
            for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
                // SAFETY: one element of each rectangle.
                unsafe { dst.at(row, col).copy_from_nonoverlapping(src.at(row, col), width) };
            }
        }
    }
}

struct Typed<T>(T);

impl<T: Copy> Body<Job> for Typed<T> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(job: Job) {
        let Job { dst, src, rows, cols, .. } = job;
        let width = size_of::<T>() as isize;
        let crossed = dst.col == width && src.row == width && src.col != width && src.col != 0;
        let packed_src = crossed && src.col == rows as isize * width;
        let packed_dst = crossed && dst.row == cols as isize * width;
        // SAFETY: each loop touches only the job's elements, given the strides tested for it.
        unsafe {
            match (rows, cols) {
                (2, _) if packed_src => deinterleave::<T, 2>(job),
                (3, _) if packed_src => deinterleave::<T, 3>(job),
                (4, _) if packed_src => deinterleave::<T, 4>(job),
                (_, 2) if packed_dst => interleave::<T, 2>(job),
                (_, 3) if packed_dst => interleave::<T, 3>(job),
                (_, 4) if packed_dst => interleave::<T, 4>(job),
                _ if crossed && rows.min(cols) * size_of::<T>() >= 16 && size_of::<T>() < 16 => {
                    transpose::<T>(dst, src, rows, cols, job.wide)
                }
                _ if cols < 8 && rows > cols => strided::<T>(job.flipped()),
                _ if dst.col != width => strided::<T>(job),
                _ if src.col == width => {
                    for row in 0..rows {
                        let bytes = cols * size_of::<T>();
                        dst.at(row, 0).copy_from_nonoverlapping(src.at(row, 0), bytes);
                    }
                }
                _ if src.col == 0 => stepped::<T, 0>(job),
                _ if src.col == -width => stepped::<T, -1>(job),
                _ if src.col == 2 * width => stepped::<T, 2>(job),
                _ if src.col == 3 * width => stepped::<T, 3>(job),
                _ => strided::<T>(job),
            }
        }
    }
}

#[inline(never)]
unsafe fn strided<T>(Job { dst, src, rows, cols, .. }: Job) {
    for row in 0..rows {
        let (mut to, mut from) = (dst.at(row, 0), src.at(row, 0));
        for _ in 0..cols {
            // SAFETY: one element of each rectangle.
            unsafe { to.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned()) };
            to = to.wrapping_offset(dst.col);
            from = from.wrapping_offset(src.col);
        }
    }
}

/// Dense rows from a source whose step, in elements, the compiler knows.
#[inline(always)]
unsafe fn stepped<T, const STEP: isize>(Job { dst, src, rows, cols, .. }: Job) {
    for row in 0..rows {
        let (to, from) = (dst.at(row, 0).cast::<T>(), src.at(row, 0).cast::<T>());
        for col in 0..cols {
            // SAFETY: one element of each rectangle.
            unsafe {
                to.add(col).write_unaligned(from.offset(col as isize * STEP).read_unaligned())
            };
        }
    }
}

/// `N` dense rows from pixels of `N` channels.
#[inline(always)]
unsafe fn deinterleave<T, const N: usize>(Job { dst, src, cols, .. }: Job) {
    for col in 0..cols {
        for row in 0..N {
            // SAFETY: one element of each rectangle.
            unsafe {
                let value = src.ptr.cast::<T>().add(col * N + row).read_unaligned();
                dst.at(row, 0).cast::<T>().add(col).write_unaligned(value);
            }
        }
    }
}

/// Pixels of `N` channels from `N` dense columns.
#[inline(always)]
unsafe fn interleave<T, const N: usize>(Job { dst, src, rows, .. }: Job) {
    for row in 0..rows {
        for col in 0..N {
            // SAFETY: one element of each rectangle.
            unsafe {
                let value = src.at(0, col).cast::<T>().add(row).read_unaligned();
                dst.ptr.cast::<T>().add(row * N + col).write_unaligned(value);
            }
        }
    }
}

/// Copies bytes past the cache, which saves reading the destination first.
///
/// # Safety
///
/// As [`std::ptr::copy_nonoverlapping`]. Call [`fence`] before `dst` is touched again.
pub unsafe fn stream(dst: *mut u8, src: *const u8, bytes: usize) {
    // A partly written line would be flushed piecemeal, so the ends are ordinary stores.
    let head = dst.align_offset(64).min(bytes);
    let tail = if cfg!(target_arch = "x86_64") { head + (bytes - head) / 64 * 64 } else { head };
    // SAFETY: the three parts tile the range, and the middle one is made of aligned lines.
    unsafe {
        if head > 0 {
            dst.copy_from_nonoverlapping(src, head);
        }
        #[cfg(target_arch = "x86_64")]
        for line in (head..tail).step_by(64) {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(dst.add(at).cast(), _mm_loadu_si128(src.add(at).cast()));
            }
        }
        if tail < bytes {
            dst.add(tail).copy_from_nonoverlapping(src.add(tail), bytes - tail);
        }
    }
}

/// The bytes of each row that [`stream_rect`] is quickest for.
pub const BAND: usize = 256;

/// Asks for some bytes at any address, so that they are in the cache when they are read.
#[inline]
pub fn fetch(from: *const u8, bytes: usize) {
    (0..bytes).step_by(64).for_each(|at| crate::vector::prefetch::<false>(from.wrapping_add(at)));
}

/// As [`copy`], for a transposed source and dense rows of `dst` that start on cache lines. They are
/// written past the cache.
///
/// # Safety
///
/// As there, with a `width` of at most 16. Call [`fence`] before `dst` is touched again.
pub unsafe fn stream_rect(isa: Isa, dst: Rect, src: Rect, rows: usize, cols: usize, width: usize) {
    #[cfg(target_arch = "x86_64")]
    if isa.lanes() == 16
        && src.row == width as isize
        && (rows | cols).is_multiple_of(16)
        && let Some(squares) = by_width!(@each [4 u32, 8 u64] width, T, crate::transpose::wide_squares::<T, true> as unsafe fn(_, _, _, _))
    {
        // SAFETY: the caller's promise, and the squares are whole.
        return unsafe { squares(dst, src, rows, cols) };
    }
    #[repr(align(64))]
    struct Block(std::mem::MaybeUninit<[[u8; BAND]; 16]>);
    let mut block = Block(std::mem::MaybeUninit::uninit());
    let buffer = Rect { ptr: block.0.as_mut_ptr().cast(), row: BAND as isize, col: width as isize };
    // A few lines of the source are followed to their ends, which memory can foresee.
    for col in (0..cols).step_by(BAND / width) {
        for row in (0..rows).step_by(16) {
            let (tall, wide) = (16.min(rows - row), (BAND / width).min(cols - col));
            // SAFETY: this part is in both rectangles, and fits the buffer.
            unsafe {
                copy(isa, buffer, src.from(row, col), tall, wide, width);
                (0..tall)
                    .for_each(|at| stream(dst.at(row + at, col), buffer.at(at, 0), wide * width));
            }
        }
    }
}

/// Orders this thread's streaming stores before all that it does next.
#[inline]
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}
