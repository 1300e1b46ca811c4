//! Strided copies against an element-by-element loop, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::Isa;
use ndrs_kernels::copy::{Rect, copy, fence, stream};

/// Strides in elements, and the offset of element zero, and the elements spanned.
fn layout(
    rng: &mut Rng,
    rows: usize,
    cols: usize,
    may_repeat: bool,
) -> (isize, isize, usize, usize) {
    let step = [1, 1, 1, 1, -1, 2, 3, 5, 0][rng.below(if may_repeat { 9 } else { 8 })];
    let gap = [0, 0, 1][rng.below(3)];
    let outer = |inner: usize| inner as isize * isize::abs(step).max(1) + gap;
    let (row, col) = if rng.below(2) == 0 { (outer(cols), step) } else { (step, outer(rows)) };
    let reach = [(rows - 1) as isize * row, (cols - 1) as isize * col];
    let before: isize = reach.iter().map(|reach| -reach.min(&0)).sum();
    (row, col, before as usize, reach.iter().map(|reach| reach.unsigned_abs()).sum::<usize>() + 1)
}

#[test]
fn rectangles() {
    let (mut from, mut to, mut rng) = (Arena::new(), Arena::new(), Rng(2));
    for isa in Isa::available() {
        for _ in 0..6000 {
            let extent = |rng: &mut Rng| {
                if rng.below(2) == 0 { 1 + rng.below(4) } else { 1 + rng.below(38) }
            };
            let (mut rows, mut cols, width) =
                (extent(&mut rng), extent(&mut rng), [1, 2, 4, 8, 16, 3][rng.below(6)]);
            match (rows, cols) {
                (..=4, 5..) => cols *= 4,
                (5.., ..=4) => rows *= 4,
                _ => {}
            }
            let (src, dst) =
                (layout(&mut rng, rows, cols, true), layout(&mut rng, rows, cols, false));
            let source: Vec<u8> = (0..src.3 * width).map(|_| rng.next() as u8).collect();
            let mut want = vec![0; dst.3 * width];
            let place = PLACES[rng.below(PLACES.len())];
            let rect = |base: *mut u8, (row, col, before, _)| Rect {
                ptr: base.wrapping_add(before * width),
                row: row * width as isize,
                col: col * width as isize,
            };
            // SAFETY: each buffer spans its rectangle.
            unsafe {
                copy(
                    isa,
                    rect(to.put(&want, place), dst),
                    rect(from.put(&source, place), src),
                    rows,
                    cols,
                    width,
                )
            };
            for (r, c) in (0..rows as isize).flat_map(|r| (0..cols as isize).map(move |c| (r, c))) {
                let at = |(row, col, before, _): (isize, isize, usize, usize)| {
                    (before as isize + r * row + c * col) as usize * width
                };
                want[at(dst)..][..width].copy_from_slice(&source[at(src)..][..width]);
            }
            assert_eq!(
                to.get(want.len(), place),
                want,
                "{rows} by {cols} of {width}: {src:?} to {dst:?} on {isa:?}"
            );
        }
    }
}

#[test]
fn streams() {
    let (mut from, mut to) = (Arena::new(), Arena::new());
    for (len, place) in lengths().flat_map(|len| PLACES.map(|place| (len, place))) {
        let bytes: Vec<u8> = (0..len).map(|at| at as u8).collect();
        // SAFETY: both buffers hold `len` bytes.
        unsafe { stream(to.put(&vec![0; len], place), from.put(&bytes, Against::End(0)), len) };
        fence();
        assert_eq!(to.get(len, place), bytes);
    }
}
