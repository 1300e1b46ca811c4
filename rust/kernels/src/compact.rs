//! Packs the short rows of a strided rectangle together, several rows to a shuffle.
//!
//! This serves channels that are picked from pixels, or repeated within them, and every other pixel.

use crate::copy::copy;
use crate::isa::{Body, Isa};
use crate::rect::Rect;

/// The bytes that one byte shuffle reads and writes.
const LINE: usize = 16;
/// The bytes that one permute of AVX-512 writes. It reads twice as many.
const WIDE_LINE: usize = 64;
const WORD: usize = 4;

/// A plan for packing rows of one shape.
#[derive(Clone, Copy)]
pub struct Compactor {
    isa: Isa,
    row_stride: usize,
    col_stride: isize,
    cols: usize,
    width: usize,
    /// Whether it permutes words, and not bytes.
    is_wide: bool,
    /// The rows that one shuffle packs.
    group: usize,
    /// For each byte or word of a packed group, its place among those that are read.
    sources: [u8; 16],
}

impl Compactor {
    /// The plan for rows of `cols` elements of `width` bytes with these strides, if a shuffle moves
    /// more than one element.
    pub fn new(isa: Isa, strides: (isize, isize), cols: usize, width: usize) -> Option<Compactor> {
        let (row_stride, col_stride) = strides;
        let row_stride = usize::try_from(row_stride).ok().filter(|&stride| stride > 0)?;
        let is_wide = isa.lanes() * WORD == WIDE_LINE
            && (row_stride | col_stride.unsigned_abs() | width).is_multiple_of(WORD);
        let unit = if is_wide { WORD } else { 1 };
        let mut plan = Compactor {
            isa,
            row_stride,
            col_stride,
            cols,
            width,
            is_wide,
            group: 0,
            sources: [0; 16],
        };
        let room = plan.bytes_read().checked_sub(plan.row_span())?;
        plan.group = (room / row_stride + 1).min(plan.bytes_written() / (cols * width));
        if isa == Isa::BASELINE || plan.group * cols < 2 {
            return None;
        }

        let mut place = 0;
        for row in 0..plan.group {
            for col in 0..cols {
                let offset =
                    (row * row_stride) as isize + col as isize * col_stride - plan.lowest();
                for part in 0..width / unit {
                    plan.sources[place] = (offset as usize / unit + part) as u8;
                    place += 1;
                }
            }
        }
        Some(plan)
    }

    fn bytes_read(&self) -> usize {
        if self.is_wide { 2 * WIDE_LINE } else { LINE }
    }

    fn bytes_written(&self) -> usize {
        if self.is_wide { WIDE_LINE } else { LINE }
    }

    /// The bytes from a row's lowest element to the end of its highest.
    fn row_span(&self) -> usize {
        self.col_stride.unsigned_abs() * (self.cols - 1) + self.width
    }

    /// The offset of a row's lowest element from its first.
    fn lowest(&self) -> isize {
        (self.col_stride * (self.cols as isize - 1)).min(0)
    }

    /// Packs `rows` rows, of which the first element is at `from`.
    ///
    /// # Safety
    ///
    /// Every byte from the lowest of those elements to the highest is readable, gaps included. `to` is
    /// apart from them, and has room for the packed rows. `rows` is not 0.
    pub unsafe fn run(&self, to: *mut u8, from: *const u8, rows: usize) {
        let row_bytes = self.cols * self.width;
        let groups_within = |bytes: usize, touched: usize, stride: usize| {
            bytes.checked_sub(touched).map_or(0, |room| room / (self.group * stride) + 1)
        };
        let span = (rows - 1) * self.row_stride + self.row_span();
        let readable = groups_within(span, self.bytes_read(), self.row_stride);
        let groups = readable.min(groups_within(rows * row_bytes, self.bytes_written(), row_bytes));
        let job = Job { plan: self, to, from: from.wrapping_offset(self.lowest()), groups };

        let done = groups * self.group;
        let target = Rect { ptr: to, row: row_bytes as isize, col: self.width as isize };
        let source =
            Rect { ptr: from.cast_mut(), row: self.row_stride as isize, col: self.col_stride };
        // SAFETY: those groups read within the source's span and write within the target, the plan was
        // made for `isa`, and the rows after them are elements of both.
        unsafe {
            self.isa.compile::<Job, Shuffles>()(job);
            if done < rows {
                let rest = rows - done;
                copy(
                    self.isa,
                    target.from(done, 0),
                    source.from(done, 0),
                    rest,
                    self.cols,
                    self.width,
                );
            }
        }
    }
}

struct Job<'a> {
    plan: &'a Compactor,
    to: *mut u8,
    /// The lowest byte of the first row.
    from: *const u8,
    groups: usize,
}

/// Each shuffle writes a whole line, the end of which the next one overwrites.
struct Shuffles;

impl Body<Job<'_>> for Shuffles {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(Job { plan, to, from, groups }: Job) {
        // The baseline has no shuffle, and no plan.
        if !FMA {
            return;
        }
        let from_step = plan.group * plan.row_stride;
        let to_step = plan.group * plan.cols * plan.width;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: each group's lines are valid. The processor has AVX2, and AVX-512 if the plan is wide.
        unsafe {
            use std::arch::x86_64::*;
            if plan.is_wide {
                return permute_words(plan.sources, to, to_step, from, from_step, groups);
            }
            let sources = _mm_loadu_si128(plan.sources.as_ptr().cast());
            for group in 0..groups {
                let line = _mm_loadu_si128(from.add(group * from_step).cast());
                _mm_storeu_si128(to.add(group * to_step).cast(), _mm_shuffle_epi8(line, sources));
            }
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: each group's lines are valid, and every AArch64 processor has NEON.
        unsafe {
            use std::arch::aarch64::*;
            let sources = vld1q_u8(plan.sources.as_ptr());
            for group in 0..groups {
                let line = vld1q_u8(from.add(group * from_step));
                vst1q_u8(to.add(group * to_step), vqtbl1q_u8(line, sources));
            }
        }
    }
}

/// # Safety
///
/// For each group, two wide lines are readable at its step from `from`, and one is writable from `to`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn permute_words(
    sources: [u8; 16],
    to: *mut u8,
    to_step: usize,
    from: *const u8,
    from_step: usize,
    groups: usize,
) {
    use std::arch::x86_64::*;
    // SAFETY: `sources` is one line, and each group's lines are valid.
    unsafe {
        let sources = _mm512_cvtepu8_epi32(_mm_loadu_si128(sources.as_ptr().cast()));
        for group in 0..groups {
            let low = _mm512_loadu_si512(from.add(group * from_step).cast());
            let high = _mm512_loadu_si512(from.add(group * from_step + WIDE_LINE).cast());
            let packed = _mm512_permutex2var_epi32(low, sources, high);
            _mm512_storeu_si512(to.add(group * to_step).cast(), packed);
        }
    }
}
