//! Values that follow from their positions: progressions, and bands of matrices.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::Plain;
use crate::runs;
use crate::safe_kernel::SafeKernel;
use std::ops::Range;

/// Positions are counted from the start of a block of this many. They then fit 32 bits, which every
/// instruction set converts to floats in vectors.
const BLOCK: usize = 1 << 20;

/// The values `(position * step + start) * scale`, with each step rounded to float64.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Progression {
    pub start: f64,
    pub step: f64,
    pub scale: f64,
    /// What stands at position 0 instead.
    pub first: f64,
    /// Another position, and what stands there instead.
    pub last: Option<(usize, f64)>,
}

/// Writes the values at some positions, rounded to `elem`, which is float32 or float64.
pub fn floats(isa: Isa, elem: Elem, values: Progression, positions: Range<usize>, out: Output<u8>) {
    match elem {
        Elem::F32 => isa.run(Floats { values, positions, out: out.cast(), round: |x| x as f32 }),
        Elem::F64 => isa.run(Floats { values, positions, out: out.cast(), round: |x: f64| x }),
        _ => panic!("a progression is of float32 or float64"),
    }
}

struct Floats<'a, T, F> {
    values: Progression,
    positions: Range<usize>,
    out: Output<'a, T>,
    round: F,
}

impl<T: Plain, F: Fn(f64) -> T> SafeKernel for Floats<'_, T, F> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Floats { values, positions, mut out, round } = self;
        let Progression { start, step, scale, first, last } = values;
        for block_start in positions.clone().step_by(BLOCK) {
            let base = block_start as f64;
            out.write_with(BLOCK.min(positions.end - block_start), |index| {
                let position = base + f64::from(index as i32);
                round((position * step + start) * scale)
            });
        }
        for (position, value) in [(0, first)].into_iter().chain(last) {
            if positions.contains(&position) {
                out.written()[position - positions.start] = round(value);
            }
        }
    }
}

/// Fills `out` with `first`, `first + step`, …. The sums wrap around.
pub fn integers(isa: Isa, first: i64, step: i64, out: Output<i64>) {
    isa.run(Integers { first, step, out })
}

struct Integers<'a> {
    first: i64,
    step: i64,
    out: Output<'a, i64>,
}

impl SafeKernel for Integers<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Integers { first, step, mut out } = self;
        let mut next = first;
        out.write_with(out.remaining(), |_| {
            let value = next;
            next = next.wrapping_add(step);
            value
        });
    }
}

/// Neighbouring diagonals of a batch of matrices. A diagonal's number is its columns less its rows.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Band {
    pub rows: usize,
    pub cols: usize,
    pub itemsize: usize,
    pub first_diagonal: isize,
    pub last_diagonal: isize,
}

impl Band {
    /// Copies some rows of the batch, whose bytes are `source`, with zeros outside the band.
    pub fn keep(self, isa: Isa, rows: Range<usize>, source: &[u8], mut out: Output<u8>) {
        let row_bytes = self.cols * self.itemsize;
        let clamp = |col: isize| col.clamp(0, self.cols as isize) as usize * self.itemsize;
        let mut row = (rows.start % self.rows) as isize;
        let mut written = 0;
        for number in 0..rows.len() {
            let start = number * row_bytes + clamp(self.first_diagonal.saturating_add(row));
            let end = number * row_bytes + clamp(self.last_diagonal.saturating_add(row + 1));
            if start < end {
                runs::fill(isa, &[0], start - written, &mut out);
                runs::write(isa, &source[start..end], &mut out);
                written = end;
            }
            row = if row + 1 == self.rows as isize { 0 } else { row + 1 };
        }
        runs::fill(isa, &[0], out.remaining(), &mut out);
    }
}
