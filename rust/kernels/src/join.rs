//! Joining dense arrays side by side, with the result written from front to back.

use crate::copy::copy;
use crate::isa::Isa;
use crate::output::Output;
use crate::rect::Rect;
use crate::runs::copy_run;
use crate::safe_kernel::SafeKernel;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most columns that [`columns`] takes.
pub const MAX_COLUMNS: usize = 64;
/// Pieces of the columns are put side by side in a buffer of this size, which fits the L1 cache.
const BUFFER_BYTES: usize = 16 << 10;

/// Writes some rows of the matrix that has these columns, of elements of `width` bytes, at most 16.
pub fn columns(isa: Isa, columns: &[&[u8]], width: usize, rows: Range<usize>, mut out: Output<u8>) {
    assert!((1..=MAX_COLUMNS).contains(&columns.len()) && (1..=16).contains(&width));
    #[repr(align(64))]
    struct Buffer(MaybeUninit<[u8; BUFFER_BYTES]>);
    let mut buffer = Buffer(MaybeUninit::uninit());
    let pitch = BUFFER_BYTES / columns.len() / 256 * 256;
    let pieces =
        Rect { ptr: buffer.0.as_mut_ptr().cast(), row: width as isize, col: pitch as isize };
    let row_bytes = columns.len() * width;
    for first in rows.clone().step_by(pitch / width) {
        let len = (pitch / width).min(rows.end - first);
        for (col, column) in columns.iter().enumerate() {
            let piece = &column[first * width..][..len * width];
            // SAFETY: a piece has at most `pitch` bytes, and the buffer has that many for each column.
            unsafe { pieces.at(0, col).copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        }
        let ptr = out.spare()[..len * row_bytes].as_mut_ptr().cast();
        let target = Rect { ptr, row: row_bytes as isize, col: width as isize };
        // SAFETY: the pieces have just been written, and the copy fills the room for `len` rows.
        unsafe {
            copy(isa, target, pieces, len, columns.len(), width);
            out.advance(len * row_bytes);
        }
    }
}

/// A matrix of bytes whose rows go side by side with those of others.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// All from its first byte on.
    pub bytes: &'a [u8],
    /// The bytes in a row.
    pub row_bytes: usize,
    /// The bytes from one row to the next.
    pub pitch: usize,
}

/// Fills `out` with the bytes of the joined matrix from number `first` on. Some part must have a byte.
pub fn rows(isa: Isa, parts: &[Part], first: usize, out: Output<u8>) {
    isa.run(Rows { parts, first, out })
}

struct Rows<'a> {
    parts: &'a [Part<'a>],
    first: usize,
    out: Output<'a, u8>,
}

impl SafeKernel for Rows<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Rows { parts, first, mut out } = self;
        let joined_bytes: usize = parts.iter().map(|part| part.row_bytes).sum();
        let mut row = first / joined_bytes;
        let mut to_skip = first % joined_bytes;
        while out.remaining() > 0 {
            for part in parts {
                let skipped = to_skip.min(part.row_bytes);
                to_skip -= skipped;
                let len = (part.row_bytes - skipped).min(out.remaining());
                let run = &part.bytes[row * part.pitch + skipped..][..len];
                // SAFETY: there is room for the run, and a unique borrow cannot overlap a shared one.
                unsafe {
                    copy_run(out.spare().as_mut_ptr().cast(), run.as_ptr(), len);
                    out.advance(len);
                }
            }
            row += 1;
        }
    }
}
