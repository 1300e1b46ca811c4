//! The two passes over one image.

use super::filter::{Filter, Sampling};
use super::sample::Sample;
use super::taps::{LANES, Rows, Taps};
use crate::Isa;
use crate::copy::copy;
use crate::rect::Rect;
use std::collections::TryReserveError;
use std::ops::Range;

/// The rows that the horizontal pass transposes together.
const BAND: usize = LANES;

/// How one axis is resized.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    /// Its length in the image.
    pub from: usize,
    /// Its length once resized.
    pub to: usize,
    /// The part of that to compute, which is not empty. A crop that follows needs no more.
    pub kept: Range<usize>,
}

impl Axis {
    /// A length of the image past which nothing is read, whatever the sampling.
    pub fn reach(&self, filter: Filter) -> usize {
        let scale = self.from as f64 / self.to as f64;
        let end = self.kept.end as f64 * scale + filter.radius() * scale.max(1.0);
        self.from.min(end.ceil() as usize + 1)
    }

    /// The taps, unless the axis keeps its length, and the part of the image that is read.
    fn plan<T: Sample>(
        &self,
        filter: Filter,
        sampling: Sampling,
    ) -> (Option<Taps<T>>, Range<usize>) {
        assert!(self.from > 0 && !self.kept.is_empty() && self.kept.end <= self.to);
        if self.from == self.to {
            return (None, self.kept.clone());
        }
        let mut taps = Taps::new(filter, sampling, self.from, self.to, self.kept.clone());
        let read = taps.drop_unread_inputs();
        (Some(taps), read)
    }
}

#[derive(Clone, Copy)]
struct Size {
    height: usize,
    width: usize,
}

/// The weights for one pair of sizes. It serves any number of images and threads.
pub struct Resizer<T: Sample> {
    /// The rows and the columns of the whole image that it reads. It is given only those.
    pub reads: [Range<usize>; 2],
    from: Size,
    to: Size,
    channels: usize,
    /// An axis that keeps its length has no pass.
    horizontal: Option<Taps<T>>,
    vertical: Option<Taps<T>>,
    is_vertical_first: bool,
    filter: Filter,
}

impl<T: Sample> Resizer<T> {
    /// A resizer for HWC images.
    pub fn new(
        filter: Filter,
        sampling: Sampling,
        [rows, columns]: &[Axis; 2],
        channels: usize,
    ) -> Resizer<T> {
        // Each pass rounds, so their order is part of the result. This is Pillow's rule.
        let rows_lost = rows.from as isize - rows.to as isize;
        let columns_lost = columns.from as isize - columns.to as isize;
        let is_vertical_first = rows_lost > 0 && rows_lost > 2 * columns_lost;
        let (vertical, rows_read) = rows.plan(filter, sampling);
        let (horizontal, columns_read) = columns.plan(filter, sampling);
        Resizer {
            from: Size { height: rows_read.len(), width: columns_read.len() },
            to: Size { height: rows.kept.len(), width: columns.kept.len() },
            reads: [rows_read, columns_read],
            channels,
            horizontal,
            vertical,
            is_vertical_first,
            filter,
        }
    }

    /// About the number of multiplications for one image.
    pub fn multiplications(&self) -> usize {
        let count = |taps: &Option<Taps<T>>| taps.as_ref().map_or(0, Taps::count);
        let rows = if self.is_vertical_first { self.to.height } else { self.from.height };
        let columns = if self.is_vertical_first { self.from.width } else { self.to.width };
        (count(&self.horizontal) * rows + count(&self.vertical) * columns)
            .saturating_mul(self.channels)
    }

    /// Fills `target` with some rows of the resized `image`, whose own rows are `pitch` elements apart.
    /// It fails only for want of memory.
    pub fn resize_rows(
        &self,
        isa: Isa,
        image: &[T],
        pitch: usize,
        rows: Range<usize>,
        target: &mut [T],
    ) -> Result<(), TryReserveError> {
        let source_len = self.from.width * self.channels;
        let target_len = self.to.width * self.channels;
        assert_eq!(image.len(), (self.from.height - 1) * pitch + source_len);
        assert_eq!(target.len(), rows.len() * target_len);
        let whole = Rows { elements: image, row_len: source_len, pitch, first_row: 0 };

        match (&self.horizontal, &self.vertical) {
            (None, None) => {
                for (row, target) in rows.zip(target.chunks_exact_mut(target_len)) {
                    target.copy_from_slice(&image[row * pitch..][..source_len]);
                }
            }
            (Some(horizontal), vertical) if self.filter == Filter::Nearest => {
                let source_row = |row: usize| {
                    vertical.as_ref().map_or(row, |taps| taps.inputs_of(row..row + 1).start)
                };
                let starts: Vec<usize> =
                    horizontal.first_inputs().map(|column| column * self.channels).collect();
                for (number, row) in rows.enumerate() {
                    let start = number * target_len;
                    if number > 0 && source_row(row) == source_row(row - 1) {
                        target.copy_within(start - target_len..start, start);
                        continue;
                    }
                    let source = &image[source_row(row) * pitch..][..source_len];
                    pick_row(&starts, source, self.channels, &mut target[start..][..target_len]);
                }
            }
            (None, Some(vertical)) => vertical.sum_rows(isa, whole, rows, target),
            (Some(horizontal), None) => {
                self.resize_across(isa, horizontal, &image[rows.start * pitch..], pitch, target)?
            }
            (Some(horizontal), Some(vertical)) if self.is_vertical_first => {
                let mut between = scratch(rows.len() * source_len)?;
                vertical.sum_rows(isa, whole, rows, &mut between);
                self.resize_across(isa, horizontal, &between, source_len, target)?;
            }
            (Some(horizontal), Some(vertical)) => {
                let needed = vertical.inputs_of(rows.clone());
                let mut between = scratch(needed.len() * target_len)?;
                self.resize_across(
                    isa,
                    horizontal,
                    &image[needed.start * pitch..],
                    pitch,
                    &mut between,
                )?;
                let between = Rows {
                    elements: &between,
                    row_len: target_len,
                    pitch: target_len,
                    first_row: needed.start,
                };
                vertical.sum_rows(isa, between, rows, target);
            }
        }
        Ok(())
    }

    /// The horizontal pass, over as many rows as `target` has. In a transposed band, one pixel of every
    /// row makes a row of its own.
    fn resize_across(
        &self,
        isa: Isa,
        taps: &Taps<T>,
        source: &[T],
        pitch: usize,
        target: &mut [T],
    ) -> Result<(), TryReserveError> {
        let source_len = self.from.width * self.channels;
        let target_len = self.to.width * self.channels;
        let band = BAND.min(target.len() / target_len).max(1);
        let mut columns = scratch(band * source_len)?;
        let mut results = scratch(band * target_len)?;
        for (number, target) in target.chunks_mut(band * target_len).enumerate() {
            // The last band may be short. The sums of its spare lanes are dropped.
            let rows = target.len() / target_len;
            transpose(
                isa,
                &source[number * band * pitch..],
                pitch,
                &mut columns,
                band,
                [rows, source_len],
            );
            let row_len = band * self.channels;
            let columns = Rows { elements: &columns, row_len, pitch: row_len, first_row: 0 };
            taps.sum_rows(isa, columns, 0..self.to.width, &mut results);
            transpose(isa, &results, band, target, target_len, [target_len, rows]);
        }
        Ok(())
    }
}

/// Copies the pixel at each of some rising places in a row, which needs no sums.
fn pick_row<T: Sample>(starts: &[usize], source: &[T], channels: usize, target: &mut [T]) {
    // With the channels a constant, a pixel is copied without a call.
    match channels {
        1 => pick_pixels(starts, source, 1, target),
        3 => pick_rgb(starts, source, target),
        4 => pick_pixels(starts, source, 4, target),
        _ => pick_pixels(starts, source, channels, target),
    }
}

#[inline(always)]
fn pick_pixels<T: Sample>(starts: &[usize], source: &[T], channels: usize, target: &mut [T]) {
    for (&start, pixel) in starts.iter().zip(target.chunks_exact_mut(channels)) {
        pixel.copy_from_slice(&source[start..][..channels]);
    }
}

/// Moves four samples for each pixel, which is one load and one store. The next pixel overwrites
/// the spare sample, so the last pixels of the row go the plain way.
fn pick_rgb<T: Sample>(starts: &[usize], source: &[T], target: &mut [T]) {
    const GROUP: usize = 4;
    let has_spare = starts[..starts.len() - 1].partition_point(|start| start + 4 <= source.len());
    let (groups, _) = starts[..has_spare].as_chunks::<GROUP>();
    for (number, group) in groups.iter().enumerate() {
        let pixels = &mut target[number * GROUP * 3..][..GROUP * 3 + 1];
        for (pixel, &start) in group.iter().enumerate() {
            pixels[pixel * 3..][..4].copy_from_slice(&source[start..start + 4]);
        }
    }
    let done = groups.len() * GROUP;
    pick_pixels(&starts[done..], source, 3, &mut target[done * 3..]);
}

fn scratch<T: Sample>(len: usize) -> Result<Vec<T>, TryReserveError> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len)?;
    elements.resize(len, T::default());
    Ok(elements)
}

/// Transposes `rows` by `cols` elements. Each pitch is the elements from one row to the next.
fn transpose<T: Sample>(
    isa: Isa,
    source: &[T],
    source_pitch: usize,
    target: &mut [T],
    target_pitch: usize,
    [rows, cols]: [usize; 2],
) {
    assert!((rows - 1) * source_pitch + cols <= source.len());
    assert!((cols - 1) * target_pitch + rows <= target.len());
    let width = size_of::<T>() as isize;
    let from = Rect {
        ptr: source.as_ptr().cast_mut().cast(),
        row: width,
        col: source_pitch as isize * width,
    };
    let to =
        Rect { ptr: target.as_mut_ptr().cast(), row: target_pitch as isize * width, col: width };
    // SAFETY: the assertions keep both rectangles in their slices, which the borrows keep apart. The
    // source is only read, and any bytes of a sample are a sample.
    unsafe { copy(isa, to, from, cols, rows, size_of::<T>()) };
}
