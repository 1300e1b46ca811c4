//! Mirrors a row of pixels, reverses their channels or both, with one byte shuffle for several pixels.

use crate::isa::{Isa, Level};
use crate::rect::Rect;

const LINE: usize = 16;

/// How to copy the whole pixels that fit a line.
#[derive(Clone, Copy)]
struct Shuffle {
    /// The byte of the source's line that each byte is taken from.
    sources: [u8; LINE],
    pixels: u8,
}

impl Shuffle {
    const fn new(is_mirrored: bool, is_reversed: bool, width: usize, channels: usize) -> Shuffle {
        let pixel_bytes = width * channels;
        let pixels = LINE / pixel_bytes;
        let mut sources = [0; LINE];
        let mut byte = 0;
        while byte < pixels * pixel_bytes {
            let pixel = byte / pixel_bytes;
            let channel = byte % pixel_bytes / width;
            let pixel_start =
                if is_mirrored { LINE - (pixel + 1) * pixel_bytes } else { pixel * pixel_bytes };
            let source_channel = if is_reversed { channels - 1 - channel } else { channel };
            sources[byte] = (pixel_start + source_channel * width + byte % width) as u8;
            byte += 1;
        }
        Shuffle { sources, pixels: pixels as u8 }
    }
}

/// The widths from 1 byte to a line that are powers of two.
const WIDTHS: usize = 5;

/// By whether pixels are mirrored, whether channels are reversed, the width's logarithm, and the number
/// of channels less 1.
static SHUFFLES: [[[[Shuffle; LINE]; WIDTHS]; 2]; 2] = {
    let mut table = [[[[Shuffle::new(false, false, 1, 1); LINE]; WIDTHS]; 2]; 2];
    let mut entry = 0;
    while entry < 4 * WIDTHS * LINE {
        let channels = entry % LINE + 1;
        let log_width = entry / LINE % WIDTHS;
        let reversed = entry / (LINE * WIDTHS) % 2;
        let mirrored = entry / (LINE * WIDTHS) / 2;
        table[mirrored][reversed][log_width][channels - 1] =
            Shuffle::new(mirrored == 1, reversed == 1, 1 << log_width, channels);
        entry += 1;
    }
    table
};

/// Copies the first rows of a rectangle, and returns how many. It copies none unless both sides are
/// gapless, a row fits a vector, and `dst` is row-major.
///
/// # Safety
///
/// As [`crate::copy::copy`], which must then be done for the other rows. `width` is a power of two.
#[inline(always)]
pub(crate) unsafe fn copy_front(
    isa: Isa,
    dst: Rect,
    src: Rect,
    rows: usize,
    cols: usize,
    width: usize,
) -> usize {
    let pixel = cols * width;
    let is_gapless = src.row.unsigned_abs() == pixel && src.col.unsigned_abs() == width;
    let is_row_major = dst.row == pixel as isize && dst.col == width as isize;
    let is_reordered = src.row < 0 || src.col < 0;
    let fits = (1..=LINE).contains(&pixel) && rows * pixel >= 2 * LINE;
    if !(is_gapless && is_row_major && is_reordered && fits) || isa.0 == Level::Baseline {
        return 0;
    }
    let is_mirrored = src.row < 0;
    let is_reversed = src.col < 0;
    let shuffles = &SHUFFLES[usize::from(is_mirrored)][usize::from(is_reversed)];
    let Shuffle { sources, pixels } = shuffles[width.ilog2() as usize][cols - 1];
    // A line is loaded this far from its first pixel, so that it reaches only into later pixels.
    let pixel_start = (src.col * (cols as isize - 1)).min(0);
    let line_start = pixel_start - if is_mirrored { (LINE - pixel) as isize } else { 0 };
    let pixels = usize::from(pixels);
    // Each line starts `pixels` rows after the last, and has a line's bytes before the end.
    let lines = (rows * pixel - LINE) / (pixels * pixel) + 1;
    for line in 0..lines {
        let row = line * pixels;
        // SAFETY: the pixels from `row` on cover a line on each side, with no gaps. `isa` is not the
        // baseline, so the processor has the shuffle.
        unsafe { shuffle(dst.at(row, 0), src.at(row, 0).offset(line_start), sources) };
    }
    lines * pixels
}

/// Byte `i` of the line at `to` becomes byte `sources[i]` of that at `from`.
///
/// # Safety
///
/// Both lines are valid, and on x86 the processor has SSSE3.
#[inline(always)]
unsafe fn shuffle(to: *mut u8, from: *const u8, sources: [u8; LINE]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the three lines are valid, need no alignment, and the processor has SSSE3.
    unsafe {
        use std::arch::x86_64::*;
        let sources = _mm_loadu_si128(sources.as_ptr().cast());
        _mm_storeu_si128(to.cast(), _mm_shuffle_epi8(_mm_loadu_si128(from.cast()), sources));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the three lines are valid, need no alignment, and every AArch64 processor has NEON.
    unsafe {
        use std::arch::aarch64::*;
        vst1q_u8(to, vqtbl1q_u8(vld1q_u8(from), vld1q_u8(sources.as_ptr())));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    for (byte, &source) in sources.iter().enumerate() {
        // SAFETY: both bytes are within their lines, which are valid.
        unsafe { *to.add(byte) = *from.add(source.into()) };
    }
}
