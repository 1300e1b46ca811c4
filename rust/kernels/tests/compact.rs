//! Packing short rows, against one element at a time, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::Isa;
use ndrs_kernels::compact::Compactor;

#[test]
fn any_strides_and_widths() {
    let mut source = Arena::new();
    let mut target = Arena::new();
    let mut rng = Rng(1);
    let mut planned = 0;
    for _ in 0..4000 {
        let width = 1 << rng.below(5);
        let unit = if rng.below(8) == 0 { 1 } else { width as isize };
        let cols = 1 + rng.below(5);
        let rows = 1 + rng.below(70);
        let row_stride = (1 + rng.below(9) as isize) * unit;
        let col_stride = (rng.below(5) as isize - 2) * unit;
        let first = (-col_stride * (cols as isize - 1)).max(0);
        let offset = |at: usize| {
            (first + (at / cols) as isize * row_stride + (at % cols) as isize * col_stride) as usize
        };
        let span = (0..rows * cols).map(offset).max().unwrap() + width;
        let bytes: Vec<u8> = (0..span).map(|_| rng.next() as u8).collect();
        let want: Vec<u8> =
            (0..rows * cols).flat_map(|at| bytes[offset(at)..][..width].to_vec()).collect();

        for isa in Isa::available() {
            let Some(plan) = Compactor::new(isa, (row_stride, col_stride), cols, width) else {
                continue;
            };
            planned += 1;
            for place in [Against::Start, Against::End(0)] {
                let from = source.put(&bytes, place);
                let to = target.put(&vec![0; want.len()], place);
                // SAFETY: the source holds the rows' whole span, and the target has room for them.
                unsafe { plan.run(to, from.offset(first), rows) };
                let note = format!("{rows} × {cols} of {width}, by {row_stride} and {col_stride}");
                assert_eq!(target.get(want.len(), place), want, "{note} on {isa:?}");
            }
        }
    }
    assert!(planned > 500 || Isa::available().len() == 1);
}
