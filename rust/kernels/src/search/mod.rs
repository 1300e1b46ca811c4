//! The position of the first greatest or least element of each lane. NaN beats every number.

#[cfg(target_arch = "x86_64")]
mod avx512;

use crate::extreme::{Real, Unaligned, beats, position};
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::safe_kernel::SafeKernel;
use crate::tiles::Tiles;

/// Which element is sought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extreme {
    Greatest,
    Least,
}

/// Runs `$kernel`, with `$T` bound to the type of `$elem` and `$GREATEST` to what is sought.
macro_rules! dispatch {
    ($isa:expr, $elem:expr, $extreme:expr, |$T:ident, $GREATEST:ident| $kernel:expr) => {
        by_type!(
            @each [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64]
            $elem, $T, match $extreme {
                Extreme::Greatest => {
                    const $GREATEST: bool = true;
                    $isa.run($kernel)
                }
                Extreme::Least => {
                    const $GREATEST: bool = false;
                    $isa.run($kernel)
                }
            }
        )
        .expect("a search is given a real compute type")
    };
}

/// Writes the position within each row of `len` aligned elements.
pub fn along_rows(
    isa: Isa,
    elem: Elem,
    extreme: Extreme,
    input: &[u8],
    len: usize,
    out: &mut Output<i64>,
) {
    // Less than a vector is quicker to compare one by one.
    #[cfg(target_arch = "x86_64")]
    if len * elem.width() >= 64 {
        let searched = match extreme {
            Extreme::Greatest => avx512::try_rows::<true>(isa, elem, input, len, out),
            Extreme::Least => avx512::try_rows::<false>(isa, elem, input, len, out),
        };
        if searched {
            return;
        }
    }
    dispatch!(isa, elem, extreme, |T, GREATEST| Rows::<T, GREATEST, { 64 / size_of::<T>() }> {
        input: cast(input),
        len,
        out
    })
}

/// Writes the position within each column of aligned, row-major matrices of `len` rows. The output
/// has one row for each matrix.
pub fn along_columns(
    isa: Isa,
    elem: Elem,
    extreme: Extreme,
    input: &[u8],
    len: usize,
    out: Tiles<i64>,
) {
    dispatch!(isa, elem, extreme, |T, GREATEST| Columns::<T, GREATEST> {
        input: cast(input),
        len,
        out
    })
}

struct Rows<'a, 'o, T, const GREATEST: bool, const LANES: usize> {
    input: &'a [Unaligned<T>],
    len: usize,
    out: &'a mut Output<'o, i64>,
}

impl<T: Real, const GREATEST: bool, const LANES: usize> SafeKernel
    for Rows<'_, '_, T, GREATEST, LANES>
{
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        for row in self.input.chunks_exact(self.len) {
            self.out.push(position::<T, GREATEST, LANES>(row) as i64);
        }
    }
}

struct Columns<'a, T, const GREATEST: bool> {
    input: &'a [T],
    len: usize,
    out: Tiles<'a, i64>,
}

impl<T: Real, const GREATEST: bool> SafeKernel for Columns<'_, T, GREATEST> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Columns { input, len, mut out } = self;
        let pitch = out.tiling().cols;
        let mut bests = Vec::new();
        while let Some(mut tile) = out.next_tile() {
            let width = tile.width();
            let mut start = tile.matrix() * len * pitch + tile.cols().start;
            bests.clear();
            bests.extend_from_slice(&input[start..][..width]);
            let positions = tile.write_row(|_| 0);
            for row_number in 1..len {
                start += pitch;
                let row = &input[start..][..width];
                for ((best, position), &x) in bests.iter_mut().zip(&mut *positions).zip(row) {
                    let wins = beats::<T, GREATEST>(x, *best);
                    (*best, *position) =
                        if wins { (x, row_number as i64) } else { (*best, *position) };
                }
            }
        }
    }
}
