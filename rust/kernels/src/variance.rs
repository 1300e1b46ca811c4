//! The spread of a run of floats about its mean, in one pass over memory.
//!
//! Each block is centred on its own mean while it is in the first cache. Blocks are then merged pairwise
//! in float64, by the formula of Chan, Golub and LeVeque. Nothing is scaled, so a sum that overflows
//! leaves a result that is not finite.

use crate::fold::Sum;
use crate::fold::floats::{self, LaneFold};
use crate::fold::rule::Unaligned;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::plain::cast;
use crate::safe_kernel::SafeKernel;

/// The most bytes in a block.
const BLOCK_BYTES: usize = 16 << 10;

/// What is known of some numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    count: f64,
    /// The mean is the sum of these two. One float could not hold a mean that is large beside the spread.
    centre: f64,
    offset: f64,
    /// The sum of the squares of the numbers' distances from their mean.
    pub squares: f64,
}

impl Spread {
    /// The spread of a run of aligned float32 or float64, which is not empty.
    pub fn of(isa: Isa, elem: Elem, run: &[u8]) -> Spread {
        if run.len() > BLOCK_BYTES {
            let (front, back) = run.split_at(run.len().div_ceil(2 * BLOCK_BYTES) * BLOCK_BYTES);
            return Spread::of(isa, elem, front).merge(Spread::of(isa, elem, back));
        }
        let mut spread = Spread::default();
        by_type!(elem, T: float => isa.run(Block::<T> { values: cast(run), spread: &mut spread }))
            .expect("a spread is taken of floats");
        spread
    }

    /// The spread of the numbers of all of some parts, of which there is at least one.
    pub fn of_parts(parts: &[Spread]) -> Spread {
        if let [only] = parts {
            return *only;
        }
        let (front, back) = parts.split_at(parts.len() / 2);
        Spread::of_parts(front).merge(Spread::of_parts(back))
    }

    fn merge(self, other: Spread) -> Spread {
        let count = self.count + other.count;
        let gap = (other.centre - self.centre) + (other.offset - self.offset);
        let shift = gap * (other.count / count);
        Spread {
            count,
            centre: self.centre,
            offset: self.offset + shift,
            squares: self.squares + other.squares + gap * shift * self.count,
        }
    }
}

struct Block<'a, T> {
    values: &'a [Unaligned<T>],
    spread: &'a mut Spread,
}

/// The sum of the values less a centre and then an offset, and the sum of the squares of those.
struct Deviations<T> {
    centre: T,
    offset: T,
}

macro_rules! blocks {
    ($($F:ty: $lanes:literal),+) => {$(
        impl LaneFold<2> for Deviations<$F> {
            type Value = $F;
            type Total = $F;
            const IDENTITY: [$F; 2] = [0.0; 2];

            #[inline(always)]
            fn term(&self, value: $F) -> [$F; 2] {
                let deviation = value - self.centre - self.offset;
                [deviation, deviation * deviation]
            }

            #[inline(always)]
            fn merge(a: [$F; 2], b: [$F; 2]) -> [$F; 2] {
                [a[0] + b[0], a[1] + b[1]]
            }
        }

        impl SafeKernel for Block<'_, $F> {
            #[inline(always)]
            #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
            fn run<const FMA: bool>(self) {
                let Block { values, spread } = self;
                let count = values.len() as f64;
                let weight = count.recip();
                let centre = floats::across::<Sum<$F>, $lanes>(values) * weight as $F;
                let mut offset: $F = 0.0;
                for _ in 0..2 {
                    let [sum, squares] = Deviations { centre, offset }.across::<$lanes>(values);
                    let residue = f64::from(sum) / count;
                    // The squares about a point that misses the mean exceed those about it by this.
                    let excess = residue * f64::from(sum);
                    *spread = Spread {
                        count,
                        centre: centre.into(),
                        offset: f64::from(offset) + residue,
                        squares: f64::from(squares) - excess,
                    };
                    // Subtracting a larger excess would lose digits, so then the centre is corrected.
                    if excess <= f64::from(squares) / 16.0 {
                        break;
                    }
                    offset = residue as $F;
                }
            }
        }
    )+};
}
blocks!(f32: 16, f64: 8);
