//! Copies between strided rectangles, by element width.

use crate::Isa;
use crate::isa::Body;
use crate::pixels;
pub use crate::rect::Rect;
use crate::runs::{copy_run, fill_run};
use crate::transpose::transpose;
use crate::vector::prefetch;
use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
struct Job {
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
    isa: Isa,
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
    let mut job = Job { dst, src, rows, cols, isa };
    // The loops run along rows, so the side that is dense in `dst` is made the row.
    let has_dense_columns = dst.col != width as isize && dst.row == width as isize;
    if rows > 1 && (cols == 1 || has_dense_columns) {
        job = job.flipped();
    }
    match by_width!(width, T => isa.compile::<Job, Typed<T>>()) {
        // SAFETY: flipped or not, the job covers exactly the elements that the caller made valid.
        Some(typed) => unsafe { typed(job) },
        None => {
            for row in 0..rows {
                for col in 0..cols {
                    // SAFETY: (`row`, `col`) is inside both rectangles, which do not overlap.
                    unsafe { dst.at(row, col).copy_from_nonoverlapping(src.at(row, col), width) };
                }
            }
        }
    }
}

/// Chooses the loop for elements of the size of `T`.
struct Typed<T>(T);

impl<T: Copy> Body<Job> for Typed<T> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(job: Job) {
        let Job { dst, src, rows, cols, isa } = job;
        // SAFETY: these are the job's rectangles, and `strided` copies the rows that are left.
        unsafe {
            let copied = pixels::copy_front(isa, dst, src, rows, cols, size_of::<T>());
            if copied > 0 {
                let dst = dst.from(copied, 0);
                let src = src.from(copied, 0);
                return strided::<T>(Job { dst, src, rows: rows - copied, ..job });
            }
        }
        let width = size_of::<T>() as isize;
        let is_transposed =
            dst.col == width && src.row == width && src.col != width && src.col != 0;
        let src_is_interleaved = is_transposed && src.col == rows as isize * width;
        // The columns may all be the same one, as when each element is repeated.
        let dst_is_interleaved =
            dst.col == width && src.row == width && dst.row == cols as isize * width;
        // SAFETY: each loop touches only the job's elements, given the strides tested for it.
        unsafe {
            match (rows, cols) {
                (2, _) if src_is_interleaved => deinterleave::<T, 2>(job),
                (3, _) if src_is_interleaved => deinterleave::<T, 3>(job),
                (4, _) if src_is_interleaved => deinterleave::<T, 4>(job),
                (_, 2) if dst_is_interleaved => interleave::<T, 2>(job),
                (_, 3) if dst_is_interleaved => interleave::<T, 3>(job),
                (_, 4) if dst_is_interleaved => interleave::<T, 4>(job),
                _ if is_transposed
                    && rows.min(cols) * size_of::<T>() >= 16
                    && size_of::<T>() < 16 =>
                {
                    transpose::<T>(isa, dst, src, rows, cols)
                }
                _ if cols < 8 && rows > cols => strided::<T>(job.flipped()),
                _ if dst.col != width => strided::<T>(job),
                _ if src.col == width => {
                    for row in 0..rows {
                        copy_run(dst.at(row, 0), src.at(row, 0), cols * size_of::<T>());
                    }
                }
                _ if src.col == 0 && cols > 0 => {
                    for row in 0..rows {
                        let value = src.at(row, 0).cast::<T>().read_unaligned();
                        fill_run(dst.at(row, 0), value, cols);
                    }
                }
                _ if src.col == -width => stepped::<T, -1>(job),
                _ if src.col == 2 * width => stepped::<T, 2>(job),
                _ if src.col == 3 * width => stepped::<T, 3>(job),
                _ => strided::<T>(job),
            }
        }
    }
}

/// Any strides, one element at a time.
#[inline(never)]
unsafe fn strided<T>(Job { dst, src, rows, cols, .. }: Job) {
    for row in 0..rows {
        let mut to = dst.at(row, 0);
        let mut from = src.at(row, 0);
        for _ in 0..cols {
            // SAFETY: `to` and `from` have taken fewer than `cols` steps along a row of each rectangle.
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
        let to = dst.at(row, 0).cast::<T>();
        let from = src.at(row, 0).cast::<T>();
        for col in 0..cols {
            // SAFETY: (`row`, `col`) is inside both rectangles, which do not overlap.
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
            // SAFETY: (`row`, `col`) is inside both rectangles, which do not overlap.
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
            // SAFETY: (`row`, `col`) is inside both rectangles, which do not overlap.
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

/// Prefetches some bytes into the cache. The address need not be valid.
#[inline]
pub fn fetch(from: *const u8, bytes: usize) {
    for at in (0..bytes).step_by(64) {
        prefetch::<false>(from.wrapping_add(at));
    }
}

/// As [`copy`], for a transposed source and dense rows of `dst` that start on cache lines. They are
/// written past the cache.
///
/// # Safety
///
/// As [`copy`], with a `width` of at most 16. Call [`fence`] before `dst` is touched again.
pub unsafe fn stream_rect(isa: Isa, dst: Rect, src: Rect, rows: usize, cols: usize, width: usize) {
    debug_assert!(width <= 16);
    #[cfg(target_arch = "x86_64")]
    if isa.is_avx512() && src.row == width as isize && (rows | cols).is_multiple_of(16) {
        use crate::transpose::avx512_squares;
        // SAFETY: the processor has AVX-512, both sides are whole numbers of squares, and the caller
        // made the rectangles valid, with each row of `dst` on a cache line.
        unsafe {
            match width {
                4 => return avx512_squares::<u32, true>(dst, src, rows, cols),
                8 => return avx512_squares::<u64, true>(dst, src, rows, cols),
                _ => {}
            }
        }
    }
    const TILE_ROWS: usize = 16;
    #[repr(align(64))]
    struct Tile(MaybeUninit<[[u8; BAND]; TILE_ROWS]>);
    let mut tile = Tile(MaybeUninit::uninit());
    let buffer = Rect { ptr: tile.0.as_mut_ptr().cast(), row: BAND as isize, col: width as isize };
    let band_cols = BAND / width;
    // One band of the source's columns is read to its end before the next, so the hardware
    // prefetcher has only a few sequential streams to follow.
    for col in (0..cols).step_by(band_cols) {
        for row in (0..rows).step_by(TILE_ROWS) {
            let tile_rows = TILE_ROWS.min(rows - row);
            let tile_cols = band_cols.min(cols - col);
            // SAFETY: the tile is inside both rectangles and fits the buffer, where `copy` writes
            // every byte that `stream` reads.
            unsafe {
                copy(isa, buffer, src.from(row, col), tile_rows, tile_cols, width);
                for line in 0..tile_rows {
                    stream(dst.at(row + line, col), buffer.at(line, 0), tile_cols * width);
                }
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
