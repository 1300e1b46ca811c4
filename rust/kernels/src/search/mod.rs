//! The position of the first greatest or least element of each lane. NaN beats every number.

#[cfg(target_arch = "x86_64")]
mod x86;

use crate::extreme::{Real, Unaligned, beats, position};
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::safe_kernel::SafeKernel;
use crate::tiles::Tiles;

/// Rows of fewer columns than this do not fill a vector, so several are searched as one.
const FEW_COLUMNS: usize = 16;
/// How many such rows make one.
const JOINED_ROWS: usize = 32;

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
    #[cfg(target_arch = "x86_64")]
    {
        let searched = match extreme {
            Extreme::Greatest => x86::try_rows::<true>(isa, elem, input, len, out),
            Extreme::Least => x86::try_rows::<false>(isa, elem, input, len, out),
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
            let rows = &input[tile.matrix() * len * pitch + tile.cols().start..];
            bests.clear();
            bests.extend_from_slice(&rows[..width]);
            let positions = tile.write_row(|_| 0);
            let mut searched_rows = 1;
            if width == pitch && width < FEW_COLUMNS && len >= 4 * JOINED_ROWS {
                searched_rows = len - len % JOINED_ROWS;
                search_joined::<T, GREATEST>(&rows[..searched_rows * width], &mut bests, positions);
            }
            for number in searched_rows..len {
                let row = &rows[number * pitch..][..width];
                keep_better::<T, GREATEST>(row, number, &mut bests, positions);
            }
        }
    }
}

/// Where an element of `row` beats its column's best, makes it that, with `number` as its position.
#[inline(always)]
fn keep_better<T: Real, const GREATEST: bool>(
    row: &[T],
    number: usize,
    bests: &mut [T],
    positions: &mut [i64],
) {
    for ((best, position), &x) in bests.iter_mut().zip(positions).zip(row) {
        let wins = beats::<T, GREATEST>(x, *best);
        (*best, *position) = if wins { (x, number as i64) } else { (*best, *position) };
    }
}

/// Searches the columns of a multiple of [`JOINED_ROWS`] dense rows. `bests` starts as the first row,
/// and `positions` as zeros.
#[inline(always)]
fn search_joined<T: Real, const GREATEST: bool>(
    rows: &[T],
    bests: &mut [T],
    positions: &mut [i64],
) {
    let width = bests.len();
    let joined_width = JOINED_ROWS * width;
    let mut candidates = [rows[0]; JOINED_ROWS * FEW_COLUMNS];
    let candidates = &mut candidates[..joined_width];
    candidates.copy_from_slice(&rows[..joined_width]);
    let mut first_rows = [0; JOINED_ROWS * FEW_COLUMNS];
    for (number, joined) in rows.chunks_exact(joined_width).enumerate().skip(1) {
        keep_better::<T, GREATEST>(joined, number * JOINED_ROWS, candidates, &mut first_rows);
    }
    for (index, &candidate) in candidates.iter().enumerate() {
        let col = index % width;
        let position = first_rows[index] + (index / width) as i64;
        let wins_tie = !beats::<T, GREATEST>(bests[col], candidate) && position < positions[col];
        if beats::<T, GREATEST>(candidate, bests[col]) || wins_tie {
            bests[col] = candidate;
            positions[col] = position;
        }
    }
}
