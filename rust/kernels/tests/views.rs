//! Outputs, tiles and strided views refuse what would leave their memory or miscount it.

use ndrs_kernels::product::{Operand, Product};
use ndrs_kernels::{Elem, Isa, Output, Strided, Tally, Tiles, Tiling};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn panics(body: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(body)).is_err()
}

/// The bytes that are counted when `write` is lent six `u32`.
fn counted(write: impl FnOnce(Output<u32>)) -> usize {
    let tally = Tally::default();
    write(Output::new(&mut [MaybeUninit::uninit(); 6], &tally));
    tally.into_bytes()
}

#[test]
fn only_what_is_written_is_counted() {
    assert_eq!(counted(|_| {}), 0);
    assert_eq!(counted(|mut out| out.push(1)), 4);
    assert_eq!(counted(|mut out| out.write_flagged(&[1, 0, 9, 0], |_| 7)), 8);
    assert_eq!(counted(|mut out| out.write_flagged(&[1; 10], |_| 7)), 24);
    assert_eq!(counted(|out| out.cast::<u8>().write_slice(&[1, 2, 3])), 3);
    let all_but_the_front = |mut out: Output<u32>| {
        let _front = out.split_off_front(2);
        out.fill_remaining(0);
    };
    assert_eq!(counted(all_but_the_front), 16);
}

#[test]
fn what_is_written_can_be_read_back() {
    counted(|mut out| {
        out.push(5);
        out.write_with(2, |index| index as u32)[1] += 10;
        out.write_flagged(&[0, 1, 0, 1], |index| 20 + index as u32);
        assert_eq!(out.written(), [5, 0, 11, 21, 23]);
        assert_eq!(out.remaining(), 1);
    });
}

#[test]
fn an_output_refuses_to_overrun_or_to_count_twice() {
    let misuses: [fn(Output<u32>); 6] = [
        |mut out| out.write_slice(&[0; 7]),
        |mut out| out.write_with(7, |_| 0).fill(0),
        |mut out| drop(out.split_off_front(7)),
        |out| drop(out.cast::<[u32; 4]>()),
        |mut out| {
            out.push(0);
            out.split_off_front(1).push(0);
        },
        |out| {
            let mut bytes = out.cast::<u8>();
            bytes.split_off_front(1);
            bytes.split_off_front(4).cast::<u32>();
        },
    ];
    for (number, misuse) in misuses.into_iter().enumerate() {
        assert!(panics(|| _ = counted(misuse)), "misuse {number} was allowed");
    }
}

#[test]
fn tiles_refuse_to_overrun_or_to_count_twice() {
    const TILING: Tiling = Tiling { matrices: 1, rows: 2, cols: 3, tile_rows: 1, tile_cols: 2 };
    let misuses: [fn(Output<u32>); 4] = [
        |out| drop(Tiles::new(out, Tiling { rows: 3, ..TILING })),
        |out| drop(Tiles::new(out, TILING).split_off_front(5)),
        |out| drop(Tiles::new(out.cast::<u8>(), TILING.in_bytes(4)).cast::<[u32; 2]>()),
        |out| {
            let mut tiles = Tiles::new(out, TILING);
            let mut tile = tiles.next_tile().unwrap();
            tile.write_row(|_| 0);
            tile.write_row(|_| 0);
        },
    ];
    for (number, misuse) in misuses.into_iter().enumerate() {
        assert!(panics(|| _ = counted(misuse)), "misuse {number} was allowed");
    }
}

#[test]
fn a_product_refuses_operands_that_it_would_misread() {
    let values = [0f32; 64];
    let operand = |shape: &'static [usize], strides: &'static [isize]| {
        // SAFETY: each view below is within the 64 values.
        let array = unsafe { Strided::new(values.as_ptr().cast(), shape, strides, 4) };
        Operand { elem: Elem::F32, array }
    };
    let left = operand(&[2, 3, 2], &[24, 8, 4]);
    let is_refused =
        |right, batch| panics(|| _ = Product::new(Isa::BASELINE, left, right, batch, 1));
    let right = operand(&[2, 5], &[20, 4]);
    assert!(!is_refused(right, &[2]));
    assert!(is_refused(right, &[3]));
    assert!(is_refused(right, &[]));
    assert!(is_refused(Operand { elem: Elem::F16, ..right }, &[2]));
    assert!(is_refused(operand(&[3, 5], &[20, 4]), &[2]));
    assert!(is_refused(operand(&[2, 5], &[40, 8]), &[2]));
    assert!(is_refused(operand(&[2, 5], &[22, 4]), &[2]));
}
