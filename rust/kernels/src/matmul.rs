//! Matrix products of integers, which wrap.

use crate::isa::Isa;
use crate::plain::Plain;
use crate::safe_kernel::SafeKernel;
use crate::strided::{Matrix, Strided};
use crate::tiles::Tiles;

/// Rows of the right operand that are shorter than this do not repay a vector loop.
const MIN_VECTOR_COLS: usize = 4;

/// Fills tiles of `left @ right`, for two batches of integer matrices. The result has their type.
///
/// Signed and unsigned products have the same bits, so only the size of the type matters.
pub fn integers(isa: Isa, left: Strided, right: Strided, out: Tiles<u8>) {
    match left.itemsize() {
        1 => isa.run(Product::<u8> { left, right, out }),
        2 => isa.run(Product::<u16> { left, right, out: out.cast() }),
        4 => isa.run(Product::<u32> { left, right, out: out.cast() }),
        8 => isa.run(Product::<u64> { left, right, out: out.cast() }),
        other => panic!("no integer has {other} bytes"),
    }
}

trait Integer: Plain + Default {
    /// `self + a * b`, wrapped.
    fn add_product(self, a: Self, b: Self) -> Self;
}

macro_rules! integers {
    ($($T:ty),+) => {$(
        impl Integer for $T {
            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                self.wrapping_add(a.wrapping_mul(b))
            }
        }
    )+};
}
integers!(u8, u16, u32, u64);

struct Product<'a, T> {
    left: Strided<'a>,
    right: Strided<'a>,
    out: Tiles<'a, T>,
}

impl<T: Integer> SafeKernel for Product<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Product { left, right, mut out } = self;
        while let Some(mut tile) = out.next_tile() {
            let left = left.matrix::<T>(tile.matrix()).slice_rows(tile.rows());
            let right = right.matrix::<T>(tile.matrix()).slice_cols(tile.cols());
            assert!(left.cols() == right.rows(), "the matrices do not multiply");
            let adds_whole_rows = right.col_stride() == 1 && right.cols() >= MIN_VECTOR_COLS;
            for row in 0..left.rows() {
                if adds_whole_rows {
                    add_rows(tile.write_row(|_| T::default()), left.row(row), right);
                } else {
                    tile.write_row(
                        #[inline(always)]
                        |col| dot(left.row(row), right.col(col)),
                    );
                }
            }
        }
    }
}

/// Adds to `sums` each dense row of `right` times its factor. Rows are taken two at a time, which
/// halves the loads and stores of the sums.
#[inline(always)]
fn add_rows<T: Integer>(sums: &mut [T], mut factors: impl Iterator<Item = T>, right: Matrix<T>) {
    let cols = sums.len();
    let mut row = 0;
    while let Some(first) = factors.next() {
        let upper = &right.dense_row(row)[..cols];
        let Some(second) = factors.next() else {
            for col in 0..cols {
                sums[col] = sums[col].add_product(first, upper[col]);
            }
            return;
        };
        let lower = &right.dense_row(row + 1)[..cols];
        for col in 0..cols {
            sums[col] = sums[col].add_product(first, upper[col]).add_product(second, lower[col]);
        }
        row += 2;
    }
}

#[inline(always)]
fn dot<T: Integer>(left: impl Iterator<Item = T>, right: impl Iterator<Item = T>) -> T {
    let mut sum = T::default();
    for (a, b) in left.zip(right) {
        sum = sum.add_product(a, b);
    }
    sum
}
