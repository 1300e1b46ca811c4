//! Matrix products of integers, which wrap.

use crate::Isa;
use crate::copy::Rect;
use crate::isa::Body;

/// `out = a @ b`, for `a` of `m` by `k` and `b` of `k` by `n`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Product {
    pub out: Rect,
    pub a: Rect,
    pub b: Rect,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

macro_rules! product {
    ($isa:expr, $T:ty) => {{
        struct Multiply;
        impl Body<Product> for Multiply {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(Product { out, a, b, m, n, k }: Product) {
                // SAFETY: each position is in its matrix, and the rows of `out` are dense.
                unsafe {
                    let get =
                        |matrix: Rect, row, col| matrix.at(row, col).cast::<$T>().read_unaligned();
                    for row in 0..m {
                        let sums = out.at(row, 0).cast::<$T>();
                        if b.col != size_of::<$T>() as isize || n < 4 {
                            for col in 0..n {
                                let terms =
                                    (0..k).map(|at| get(a, row, at).wrapping_mul(get(b, at, col)));
                                *sums.add(col) = terms.fold(0, <$T>::wrapping_add);
                            }
                            continue;
                        }
                        sums.write_bytes(0, n);
                        for at in 0..k {
                            let (factor, others) = (get(a, row, at), b.at(at, 0).cast::<$T>());
                            for col in 0..n {
                                *sums.add(col) = (*sums.add(col)).wrapping_add(
                                    factor.wrapping_mul(others.add(col).read_unaligned()),
                                );
                            }
                        }
                    }
                }
            }
        }
        $isa.compile::<Product, Multiply>()
    }};
}

/// The kernel for integers of `width` bytes. The rows of its output must be dense and aligned.
pub fn integers(width: usize, isa: Isa) -> Option<unsafe fn(Product)> {
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] width, T, product!(isa, T))
}
