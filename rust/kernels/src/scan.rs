//! Running sums and products of 64-bit integers, floats and complex128. Float32 accumulates in float64.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::{Plain, cast};
use crate::safe_kernel::SafeKernel;
use crate::tiles::Tiles;

/// Each step of a scan waits for the one before, so this many rows are scanned side by side.
const INTERLEAVED_ROWS: usize = 4;

/// What is accumulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Scan {
    Sum,
    Product,
}

/// Runs `$kernel`, with `$T` bound to the type of `$elem` and `$PRODUCT` to whether it multiplies.
macro_rules! dispatch {
    ($isa:expr, $elem:expr, $scan:expr, |$T:ident, $PRODUCT:ident| $kernel:expr) => {
        by_type!(@each [I64 | U64 u64, F32 f32, F64 f64, C128 Complex] $elem, $T, match $scan {
            Scan::Sum => {
                const $PRODUCT: bool = false;
                $isa.run($kernel)
            }
            Scan::Product => {
                const $PRODUCT: bool = true;
                $isa.run($kernel)
            }
        })
        .expect("a scan is given one of its compute types")
    };
}

/// Scans each row of `len` aligned elements.
pub fn along_rows(isa: Isa, elem: Elem, scan: Scan, input: &[u8], len: usize, out: Output<u8>) {
    dispatch!(isa, elem, scan, |T, PRODUCT| Rows::<T, PRODUCT> {
        input: cast(input),
        len,
        out: out.cast()
    })
}

/// Scans the columns of each tile. The tiles are whole columns, and `input` is aligned and has the
/// shape of the whole output.
pub fn along_columns(isa: Isa, elem: Elem, scan: Scan, input: &[u8], out: Tiles<u8>) {
    dispatch!(isa, elem, scan, |T, PRODUCT| Columns::<T, PRODUCT> {
        input: cast(input),
        out: out.cast()
    })
}

type Complex = [f64; 2];

/// An element, and the type in which its running total is kept.
trait Scanned: Plain {
    type Total: Copy;
    const EMPTY_SUM: Self::Total;
    const EMPTY_PRODUCT: Self::Total;
    fn add_to(self, total: Self::Total) -> Self::Total;
    fn multiply_into(self, total: Self::Total) -> Self::Total;
    fn from_total(total: Self::Total) -> Self;
}

impl Scanned for u64 {
    type Total = u64;
    const EMPTY_SUM: u64 = 0;
    const EMPTY_PRODUCT: u64 = 1;

    #[inline(always)]
    fn add_to(self, total: u64) -> u64 {
        total.wrapping_add(self)
    }

    #[inline(always)]
    fn multiply_into(self, total: u64) -> u64 {
        total.wrapping_mul(self)
    }

    #[inline(always)]
    fn from_total(total: u64) -> u64 {
        total
    }
}

macro_rules! floats {
    ($($F:ty),+) => {$(
        impl Scanned for $F {
            type Total = f64;
            // Adding −0 changes nothing, where adding 0 would turn −0 into 0.
            const EMPTY_SUM: f64 = -0.0;
            const EMPTY_PRODUCT: f64 = 1.0;

            #[inline(always)]
            fn add_to(self, total: f64) -> f64 {
                total + f64::from(self)
            }

            #[inline(always)]
            fn multiply_into(self, total: f64) -> f64 {
                total * f64::from(self)
            }

            #[inline(always)]
            fn from_total(total: f64) -> $F {
                total as $F
            }
        }
    )+};
}
floats!(f32, f64);

impl Scanned for Complex {
    type Total = Complex;
    const EMPTY_SUM: Complex = [-0.0, -0.0];
    const EMPTY_PRODUCT: Complex = [1.0, 0.0];

    #[inline(always)]
    fn add_to(self, total: Complex) -> Complex {
        [total[0] + self[0], total[1] + self[1]]
    }

    #[inline(always)]
    fn multiply_into(self, total: Complex) -> Complex {
        complex_product!(Complex)(total, self)
    }

    #[inline(always)]
    fn from_total(total: Complex) -> Complex {
        total
    }
}

#[inline(always)]
fn empty_total<T: Scanned, const PRODUCT: bool>() -> T::Total {
    if PRODUCT { T::EMPTY_PRODUCT } else { T::EMPTY_SUM }
}

/// Takes `x` into the total, and returns the new total as an element.
#[inline(always)]
fn accumulate<T: Scanned, const PRODUCT: bool>(total: &mut T::Total, x: T) -> T {
    *total = if PRODUCT { x.multiply_into(*total) } else { x.add_to(*total) };
    T::from_total(*total)
}

struct Rows<'a, T, const PRODUCT: bool> {
    input: &'a [T],
    len: usize,
    out: Output<'a, T>,
}

impl<T: Scanned, const PRODUCT: bool> SafeKernel for Rows<'_, T, PRODUCT> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Rows { input, len, mut out } = self;
        let mut groups = input.chunks_exact(INTERLEAVED_ROWS * len);
        for group in &mut groups {
            let slots = &mut out.spare()[..group.len()];
            let mut totals = [empty_total::<T, PRODUCT>(); INTERLEAVED_ROWS];
            for col in 0..len {
                #[allow(clippy::needless_range_loop)] // A range is sure to be unrolled.
                for row in 0..INTERLEAVED_ROWS {
                    let total = &mut totals[row];
                    let at = row * len + col;
                    // SAFETY: the group and its slots each have this many rows of `len` elements.
                    unsafe {
                        let running = accumulate::<T, PRODUCT>(total, *group.get_unchecked(at));
                        slots.get_unchecked_mut(at).write(running);
                    }
                }
            }
            // SAFETY: the loops have written each column of each row.
            unsafe { out.advance(group.len()) };
        }
        for row in groups.remainder().chunks_exact(len) {
            let mut total = empty_total::<T, PRODUCT>();
            out.write_with(row.len(), |i| accumulate::<T, PRODUCT>(&mut total, row[i]));
        }
    }
}

struct Columns<'a, T, const PRODUCT: bool> {
    input: &'a [T],
    out: Tiles<'a, T>,
}

impl<T: Scanned, const PRODUCT: bool> SafeKernel for Columns<'_, T, PRODUCT> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Columns { input, mut out } = self;
        let tiling = out.tiling();
        let matrix_size = tiling.rows * tiling.cols;
        let mut totals = vec![empty_total::<T, PRODUCT>(); tiling.tile_cols.min(tiling.cols)];
        while let Some(mut tile) = out.next_tile() {
            let totals = &mut totals[..tile.width()];
            totals.fill(empty_total::<T, PRODUCT>());
            let mut start = tile.matrix() * matrix_size + tile.cols().start;
            for _ in tile.rows() {
                let row = &input[start..][..tile.width()];
                tile.write_row(|i| accumulate::<T, PRODUCT>(&mut totals[i], row[i]));
                start += tiling.cols;
            }
        }
    }
}
