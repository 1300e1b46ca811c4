//! Strided copies against an element-by-element loop, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::Isa;
use ndrs_kernels::copy::{Rect, copy, fence, stream};

/// Where a rectangle's elements are in a buffer. Everything is counted in elements.
#[derive(Debug)]
struct Layout {
    row: isize,
    col: isize,
    /// The position of element (0, 0).
    origin: usize,
    /// The length of the buffer.
    span: usize,
}

const TARGET_STEPS: &[isize] = &[1, 1, 1, 1, -1, 2, 3, 5];
/// A source may also repeat its elements.
const SOURCE_STEPS: &[isize] = &[1, 1, 1, 1, -1, 2, 3, 5, 0];

impl Layout {
    /// By rows or by columns, with one of the `steps` within a line, and perhaps a gap between lines.
    fn random(rng: &mut Rng, rows: usize, cols: usize, steps: &[isize]) -> Layout {
        let step = steps[rng.below(steps.len())];
        let gap = [0, 0, 1][rng.below(3)];
        let pitch = |line: usize| line as isize * step.abs().max(1) + gap;
        let (row, col) = if rng.below(2) == 0 { (pitch(cols), step) } else { (step, pitch(rows)) };
        let down = (rows - 1) as isize * row;
        let across = (cols - 1) as isize * col;
        let origin = (down.min(0) + across.min(0)).unsigned_abs();
        Layout { row, col, origin, span: down.unsigned_abs() + across.unsigned_abs() + 1 }
    }

    fn position(&self, row: usize, col: usize) -> usize {
        (self.origin as isize + row as isize * self.row + col as isize * self.col) as usize
    }

    fn rect(&self, buffer: *mut u8, width: usize) -> Rect {
        Rect {
            ptr: buffer.wrapping_add(self.origin * width),
            row: self.row * width as isize,
            col: self.col * width as isize,
        }
    }
}

/// Rows and columns. Often one is a few channels, and the other is then a long line of pixels.
fn random_shape(rng: &mut Rng) -> (usize, usize) {
    let mut extent = || if rng.below(2) == 0 { 1 + rng.below(4) } else { 1 + rng.below(38) };
    let rows = extent();
    let cols = extent();
    match (rows, cols) {
        (..=4, 5..) => (rows, 4 * cols),
        (5.., ..=4) => (4 * rows, cols),
        _ => (rows, cols),
    }
}

#[test]
fn rectangles() {
    let mut from = Arena::new();
    let mut to = Arena::new();
    let mut rng = Rng(2);
    for isa in Isa::available() {
        for _ in 0..6000 {
            let (rows, cols) = random_shape(&mut rng);
            let width = [1, 2, 4, 8, 16, 3][rng.below(6)];
            let src = Layout::random(&mut rng, rows, cols, SOURCE_STEPS);
            let dst = Layout::random(&mut rng, rows, cols, TARGET_STEPS);
            let source: Vec<u8> = (0..src.span * width).map(|_| rng.next() as u8).collect();
            let mut want = vec![0; dst.span * width];
            let place = PLACES[rng.below(PLACES.len())];
            let dst_rect = dst.rect(to.put(&want, place), width);
            let src_rect = src.rect(from.put(&source, place), width);
            // SAFETY: each buffer spans its rectangle, and they are in different arenas.
            unsafe { copy(isa, dst_rect, src_rect, rows, cols, width) };
            for row in 0..rows {
                for col in 0..cols {
                    let element = &source[src.position(row, col) * width..][..width];
                    want[dst.position(row, col) * width..][..width].copy_from_slice(element);
                }
            }
            let got = to.get(want.len(), place);
            assert_eq!(got, want, "{rows} by {cols} of {width}: {src:?} to {dst:?} on {isa:?}");
        }
    }
}

#[test]
fn streams() {
    let mut from = Arena::new();
    let mut to = Arena::new();
    for len in lengths() {
        for place in PLACES {
            let bytes: Vec<u8> = (0..len).map(|at| at as u8).collect();
            // SAFETY: both buffers hold `len` bytes.
            unsafe { stream(to.put(&vec![0; len], place), from.put(&bytes, Against::End(0)), len) };
            fence();
            assert_eq!(to.get(len, place), bytes);
        }
    }
}

#[test]
fn runs_and_gapless_pixels() {
    let mut from = Arena::new();
    let mut to = Arena::new();
    let mut rng = Rng(3);
    for isa in Isa::available() {
        for _ in 0..6000 {
            let width = 1 << rng.below(5);
            let is_one_run = rng.below(3) == 0;
            let rows = if is_one_run { 1 } else { 1 + rng.below(70) };
            let cols = 1 + rng.below(if is_one_run { 600 } else { 17 });
            let col = [1, -1, 0][rng.below(3)];
            let row = [1, -1][rng.below(2)] * cols as isize;
            let origin =
                (row.min(0) * (rows as isize - 1) + col.min(0) * (cols as isize - 1)).abs();
            let src = Layout { row, col, origin: origin as usize, span: rows * cols };
            let dst = Layout { row: cols as isize, col: 1, origin: 0, span: rows * cols };
            let source: Vec<u8> = (0..src.span * width).map(|_| rng.next() as u8).collect();
            let mut want = vec![];
            for element in 0..rows * cols {
                let position = src.position(element / cols, element % cols);
                want.extend_from_slice(&source[position * width..][..width]);
            }
            let place = PLACES[rng.below(PLACES.len())];
            let dst_rect = dst.rect(to.put(&vec![0; want.len()], place), width);
            let src_rect = src.rect(from.put(&source, place), width);
            // SAFETY: each buffer spans its rectangle, and they are in different arenas.
            unsafe { copy(isa, dst_rect, src_rect, rows, cols, width) };
            let got = to.get(want.len(), place);
            assert_eq!(got, want, "{rows} by {cols} of {width}: {src:?} on {isa:?}");
        }
    }
}
