//! Floating-point matrix products in main memory, on the gemm crate.

use crate::dtype::DType;
use gemm::{c32, c64};
use ndrs_kernels::{Plain, Strided, Tiles};

/// Fills tiles of `left @ right` on this thread, for two batches of matrices of `dtype`.
pub(crate) fn products(dtype: DType, left: Strided, right: Strided, out: Tiles<u8>) {
    match dtype {
        DType::F32 => multiply::<f32>(left, right, out.cast()),
        DType::F64 => multiply::<f64>(left, right, out.cast()),
        DType::C64 => multiply::<[f32; 2]>(left, right, out.cast()),
        DType::C128 => multiply::<[f64; 2]>(left, right, out.cast()),
        _ => panic!("gemm does not multiply {dtype}"),
    }
}

/// An element, and gemm's type that has its layout.
trait Number: Plain {
    type Gemm: 'static;
    const ZERO: Self::Gemm;
    const ONE: Self::Gemm;
}

macro_rules! numbers {
    ($($T:ty => $Gemm:ty, $zero:expr, $one:expr;)+) => {$(
        impl Number for $T {
            type Gemm = $Gemm;
            const ZERO: $Gemm = $zero;
            const ONE: $Gemm = $one;
        }
    )+};
}

numbers! {
    f32 => f32, 0.0, 1.0;
    f64 => f64, 0.0, 1.0;
    [f32; 2] => c32, c32::new(0.0, 0.0), c32::new(1.0, 0.0);
    [f64; 2] => c64, c64::new(0.0, 0.0), c64::new(1.0, 0.0);
}

fn multiply<T: Number>(left: Strided, right: Strided, mut out: Tiles<T>) {
    const READS_OUTPUT: bool = false;
    const CONJUGATES: bool = false;
    while let Some(mut tile) = out.next_tile() {
        let left = left.matrix::<T>(tile.matrix()).slice_rows(tile.rows());
        let right = right.matrix::<T>(tile.matrix()).slice_cols(tile.cols());
        assert!(left.cols() == right.rows() && left.cols() > 0, "the matrices do not multiply");
        // SAFETY: the three matrices are aligned and have these shapes and strides, and `T::Gemm` has
        // the layout of `T`. Told not to read the tile, gemm writes every element of it.
        unsafe {
            gemm::gemm::<T::Gemm>(
                left.rows(),
                right.cols(),
                left.cols(),
                tile.as_mut_ptr().cast(),
                1,
                tile.pitch() as isize,
                READS_OUTPUT,
                left.as_ptr().cast(),
                left.col_stride(),
                left.row_stride(),
                right.as_ptr().cast(),
                right.col_stride(),
                right.row_stride(),
                T::ZERO,
                T::ONE,
                CONJUGATES,
                CONJUGATES,
                CONJUGATES,
                gemm::Parallelism::None,
            );
            tile.assume_written();
        }
    }
}
