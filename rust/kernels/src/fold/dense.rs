//! The kernels of a fold, and how they reduce the middle axis of a dense array of any extents.

use super::rows::{Rows, Start};
use crate::copy::copy;
use crate::rect::Rect;
use crate::{Extents, Isa, Kernel, Run};
use std::mem::MaybeUninit;

/// Lanes shorter than this are transposed and merged as rows, unless they are only a few.
const SHORT_LANE: usize = 32;
const FEW_LANES: usize = 8;
/// Matrices are folded [by shifting](Fold::by_shifting) if a row of totals has at most this many bytes,
/// and if that reads at most this many bytes for each matrix.
const MAX_SHIFTED_ROW_BYTES: usize = 32;
const MAX_SHIFTED_READS: usize = 1024;
/// Rows of fewer bytes than this do not fill a vector, so several are merged as one.
const NARROW_ROW_BYTES: usize = 64;
/// How many such rows make one.
const JOINED_ROWS: usize = 16;
const BUFFER_BYTES: usize = 8 << 10;

/// Scratch, with room for a row of totals to be read past its end.
#[repr(align(64))]
struct Buffer(MaybeUninit<[u8; BUFFER_BYTES + MAX_SHIFTED_ROW_BYTES]>);

/// The kernels of one reduction. It reads values of one type, and gives totals that may be of another.
#[derive(Clone, Copy)]
pub struct Fold {
    /// Reduces the run of values at `args[0]`, which is not empty, to the one total at `out`.
    pub across: Kernel,
    /// Merges rows of values into totals.
    pub merge_values: unsafe fn(Rows),
    /// Merges rows of totals into other totals.
    pub merge_totals: unsafe fn(Rows),
    /// Fills the run at `out` with the total that merges to no effect.
    pub clear: Kernel,
    /// The bytes in one value.
    pub value_width: usize,
    /// The bytes in one total, which are no fewer.
    pub total_width: usize,
    /// Whether values must be merged from first to last.
    pub(super) is_ordered: bool,
    pub(super) isa: Isa,
}

impl Fold {
    /// The most bytes in a run across which a sum of floats keeps its accuracy.
    pub const MAX_RUN_BYTES: usize = 256 << 10;
    /// The most rows down which it does.
    pub const MAX_ROWS: usize = 256;

    /// Whether [`lanes`](Self::lanes) keeps the accuracy of a sum of floats.
    #[inline]
    pub fn is_accurate_for(&self, extents: Extents) -> bool {
        if extents.inner == 1 {
            return extents.len * self.total_width <= Fold::MAX_RUN_BYTES;
        }
        let joined = if self.joins_rows(extents) { JOINED_ROWS } else { 1 };
        extents.len <= Fold::MAX_ROWS * joined
    }

    #[inline]
    fn joins_rows(&self, Extents { len, inner, .. }: Extents) -> bool {
        inner * self.value_width < NARROW_ROW_BYTES && len >= 4 * JOINED_ROWS && !self.is_ordered
    }

    /// Writes the total of each lane of a dense array that is not empty.
    ///
    /// # Safety
    ///
    /// `values` may be read for all of `extents`. `out` is apart from it, and may be written for
    /// `outer * inner` totals.
    #[inline]
    pub unsafe fn lanes(&self, out: *mut u8, values: *const u8, extents: Extents) {
        let Extents { outer, len, inner } = extents;
        let pitch = inner * self.value_width;
        let total_bytes = inner * self.total_width;
        // SAFETY: each way reads only the `outer` matrices of `len * pitch` bytes, and writes the
        // `total_bytes` of each. Its conditions are tested here.
        unsafe {
            if outer > FEW_LANES && len < SHORT_LANE {
                if inner == 1 {
                    return self.by_transposing(out, values, extents);
                }
                if total_bytes <= MAX_SHIFTED_ROW_BYTES
                    && len * len * total_bytes <= MAX_SHIFTED_READS
                {
                    return self.by_shifting(out, values, extents);
                }
            }
            for matrix in 0..outer {
                let totals = out.add(matrix * total_bytes);
                let values = values.add(matrix * len * pitch);
                if inner == 1 {
                    (self.across)(Run { out: totals, args: [values; 3], len });
                    continue;
                }
                let pitch = pitch as isize;
                let rows =
                    Rows { totals, start: Start::Empty, values, pitch, rows: len, cols: inner };
                if self.joins_rows(extents) {
                    self.by_joining(rows)
                } else {
                    (self.merge_values)(rows)
                }
            }
        }
    }

    /// Folds short, contiguous lanes by making them the columns of a buffer.
    ///
    /// # Safety
    ///
    /// The conditions of [`lanes`](Self::lanes) hold, `inner` is 1, and `len` is under [`SHORT_LANE`].
    #[inline(never)]
    unsafe fn by_transposing(&self, out: *mut u8, values: *const u8, extents: Extents) {
        let Extents { outer, len, .. } = extents;
        let width = self.value_width;
        let mut buffer = Buffer(MaybeUninit::uninit());
        let buffer = buffer.0.as_mut_ptr().cast::<u8>();
        // Whole cache lines keep every row aligned.
        let pitch = BUFFER_BYTES / len / 64 * 64;
        let transposed = Rect { ptr: buffer, row: pitch as isize, col: width as isize };
        let batch = pitch / width;
        for first in (0..outer).step_by(batch) {
            let cols = batch.min(outer - first);
            // SAFETY: these `cols` lanes and their totals exist, and the buffer has `len` rows with room
            // for a batch.
            unsafe {
                let ptr = values.add(first * len * width).cast_mut();
                let lanes = Rect { ptr, row: width as isize, col: (len * width) as isize };
                copy(self.isa, transposed, lanes, len, cols, width);
                (self.merge_values)(Rows {
                    totals: out.add(first * self.total_width),
                    start: Start::Empty,
                    values: buffer,
                    pitch: transposed.row,
                    rows: len,
                    cols,
                });
            }
        }
    }

    /// Folds many tiny matrices, such as pairs of pixels. The whole array is merged with itself, shifted
    /// by each number of rows. That fills vectors, and leaves each matrix's totals where its first row was.
    ///
    /// # Safety
    ///
    /// The conditions of [`lanes`](Self::lanes) hold, `len` is under [`SHORT_LANE`], and a row of totals
    /// has at most [`MAX_SHIFTED_ROW_BYTES`].
    #[inline(never)]
    unsafe fn by_shifting(&self, out: *mut u8, values: *const u8, extents: Extents) {
        let Extents { outer, len, inner } = extents;
        let mut buffer = Buffer(MaybeUninit::uninit());
        let buffer = buffer.0.as_mut_ptr().cast::<u8>();
        let total_bytes = inner * self.total_width;
        let spacing = len * total_bytes;
        let batch = BUFFER_BYTES / spacing;
        // Copies of a fixed size are quickest. The next copy overwrites their excess, so they suit all
        // but the last few matrices.
        let overrunnable = outer.saturating_sub(MAX_SHIFTED_ROW_BYTES / total_bytes);
        for first in (0..outer).step_by(batch) {
            let count = batch.min(outer - first);
            // SAFETY: the last of the shifted rows ends where the last of these matrices does, and the
            // buffer has room for a batch and an excess. Only the copies that end within `out` have one.
            unsafe {
                (self.merge_values)(Rows {
                    totals: buffer,
                    start: Start::Empty,
                    values: values.add(first * len * inner * self.value_width),
                    pitch: (inner * self.value_width) as isize,
                    rows: len,
                    cols: (count - 1) * len * inner + inner,
                });
                let out = out.add(first * total_bytes);
                let keep = |matrix: usize, bytes: usize| {
                    let totals = buffer.add(matrix * spacing);
                    out.add(matrix * total_bytes).copy_from_nonoverlapping(totals, bytes)
                };
                let quick = count.min(overrunnable.saturating_sub(first));
                if total_bytes <= MAX_SHIFTED_ROW_BYTES / 2 {
                    (0..quick).for_each(|matrix| keep(matrix, MAX_SHIFTED_ROW_BYTES / 2));
                } else {
                    (0..quick).for_each(|matrix| keep(matrix, MAX_SHIFTED_ROW_BYTES));
                }
                (quick..count).for_each(|matrix| keep(matrix, total_bytes));
            }
        }
    }

    /// Merges narrow rows as wide ones that each hold [`JOINED_ROWS`], and then the totals of those.
    ///
    /// # Safety
    ///
    /// The rows are valid and have no gaps. They are that many or more, and under [`NARROW_ROW_BYTES`].
    #[inline(never)]
    unsafe fn by_joining(&self, job: Rows) {
        let mut buffer = Buffer(MaybeUninit::uninit());
        let buffer = buffer.0.as_mut_ptr().cast::<u8>();
        let total_bytes = job.cols * self.total_width;
        debug_assert!(JOINED_ROWS * total_bytes <= BUFFER_BYTES);
        let joined = Rows {
            totals: buffer,
            start: Start::Empty,
            values: job.values,
            pitch: JOINED_ROWS as isize * job.pitch,
            rows: job.rows / JOINED_ROWS,
            cols: JOINED_ROWS * job.cols,
        };
        let rest = Rows {
            start: Start::Totals,
            values: job.values.wrapping_offset(joined.rows as isize * joined.pitch),
            rows: 1,
            cols: job.rows % JOINED_ROWS * job.cols,
            ..joined
        };
        let totals = Rows { values: buffer, pitch: total_bytes as isize, rows: JOINED_ROWS, ..job };
        // SAFETY: the joined rows and the rest tile the job's rows. A total is at most eight times as
        // wide as a value, so the buffer holds those of a joined row, which the first merge initialises.
        unsafe {
            (self.merge_values)(joined);
            (self.merge_values)(rest);
            (self.merge_totals)(totals);
        }
    }
}
