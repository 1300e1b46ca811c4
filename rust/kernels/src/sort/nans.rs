//! Counting the NaNs among floats of any width, by their bits.

use super::keys::{Direction, Encoding, Key};
use super::team::Team;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::plain::cast_mut;
use crate::safe_kernel::SafeKernel;

/// The count of a block fits 32 bits, of which a vector holds twice as many as of 64.
const BLOCK: usize = 1 << 30;

/// The number of NaNs among aligned real elements, which are not changed.
pub fn count_nans(isa: Isa, elem: Elem, values: &mut [u8], team: Team) -> usize {
    let Encoding { sign, largest, .. } = Encoding::new(elem, Direction::Ascending);
    let Some(largest) = largest else { return 0 };
    by_key!(elem, K => {
        let count_part = |_, floats: &mut [K]| {
            let mut count = 0;
            let sign = K::truncate(sign);
            isa.run(CountNans { floats, sign, largest: K::truncate(largest), count: &mut count });
            count
        };
        team.reduce(cast_mut(values), count_part, |a, b| a + b)
    })
}

struct CountNans<'a, K> {
    floats: &'a [K],
    sign: K,
    /// The greatest magnitude that is not NaN.
    largest: K,
    count: &'a mut usize,
}

impl<K: Key> SafeKernel for CountNans<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let CountNans { floats, sign, largest, count } = self;
        for block in floats.chunks(BLOCK) {
            let mut in_block = 0u32;
            for &bits in block {
                in_block += u32::from(bits.min(bits ^ sign) > largest);
            }
            *count += in_block as usize;
        }
    }
}
