//! Finds the sums that have left the range of their dtype, and replaces their results.
//!
//! Each function takes the parts of a complex number as two numbers.

use crate::dtype::{DType, Scalar};
use crate::program::OutOfRange;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::{Isa, Run, fold};

/// Fewer sums than this are not worth a kernel call.
const MIN_KERNEL_LEN: usize = 32;

/// Sets to NaN each of `len` sums that is not finite, or whose magnitude is under `least`, and says
/// which kinds there were. If `least` is not 0, no sum is negative.
///
/// # Safety
///
/// `sums` points to `len` initialised, aligned elements of `dtype` that only this thread uses.
/// `dtype` is float32, float64 or complex.
#[inline]
pub(crate) unsafe fn mark_out_of_range(
    isa: Isa,
    sums: *mut u8,
    len: usize,
    dtype: DType,
    least: f64,
) -> OutOfRange {
    let part = dtype.real();
    debug_assert!(sums.addr().is_multiple_of(part.itemsize()));
    let len = if dtype.is_complex() { 2 * len } else { len };
    let mut found = OutOfRange::default();
    macro_rules! mark {
        ($T:ty) => {{
            let least = least as $T;
            let extreme = |kernels: Option<fold::Fold>| {
                let mut extreme: $T = 0.0;
                let run = Run { out: (&raw mut extreme).cast(), args: [sums; 3], len };
                // SAFETY: the sums are `len` floats, `len` is not 0, and `extreme` takes the result.
                unsafe { (kernels.expect("floats have extremes").across)(run) };
                extreme
            };
            if len >= MIN_KERNEL_LEN
                && extreme(fold::max_abs(part.elem(), isa)).is_finite()
                && (least == 0.0 || extreme(fold::min(part.elem(), isa)) >= least)
            {
                return found;
            }
            // SAFETY: the sums are `len` aligned floats of this type, which this thread has alone.
            for sum in unsafe { std::slice::from_raw_parts_mut(sums.cast::<$T>(), len) } {
                if !sum.is_finite() {
                    found.above = true;
                    *sum = <$T>::NAN;
                } else if sum.abs() < least {
                    found.below = true;
                    *sum = <$T>::NAN;
                }
            }
        }};
    }
    if part == DType::F32 {
        mark!(f32)
    } else {
        mark!(f64)
    }
    found
}

/// Copies to each NaN of `target` the number in the same place of `source`.
///
/// # Safety
///
/// Both hold `rows` by `cols` initialised elements of the float or complex `dtype`. They are apart,
/// and only this thread uses them.
pub(super) unsafe fn replace_nans(
    target: Rect,
    source: Rect,
    rows: usize,
    cols: usize,
    dtype: DType,
) {
    let width = dtype.real().itemsize();
    for row in 0..rows {
        for col in 0..cols {
            for offset in (0..dtype.itemsize()).step_by(width) {
                // SAFETY: the part at `offset` lies within the element at this row and column of each.
                unsafe {
                    let to = target.at(row, col).add(offset);
                    let old = Scalar::decode(dtype.real(), std::slice::from_raw_parts(to, width));
                    if old.to_f64().is_nan() {
                        to.copy_from_nonoverlapping(source.at(row, col).add(offset), width);
                    }
                }
            }
        }
    }
}
