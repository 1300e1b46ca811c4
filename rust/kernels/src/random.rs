//! The Philox 4×32-10 generator (Salmon, Moraes, Dror and Shaw, 2011). Each 128-bit block is a
//! function of the key and its own number alone, so any thread or device can make any block.

use crate::isa::Isa;
use crate::output::Output;
use crate::safe_kernel::SafeKernel;

const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_INCREMENTS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// What is made of each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draw {
    /// Its bits, as two `u64`.
    Bits,
    /// One `u64` from 0 to this, inclusive. The whole block is scaled, so the bias is below 2⁻⁶⁴.
    UpTo(u64),
}

impl Draw {
    /// The number of `u64` that a block gives.
    pub fn words_per_block(self) -> usize {
        match self {
            Draw::Bits => 2,
            Draw::UpTo(_) => 1,
        }
    }
}

/// Block number `counter` of the stream for `key`.
#[inline(always)]
pub fn block(key: u64, counter: u64) -> [u32; 4] {
    let mut state = [counter as u32, (counter >> 32) as u32, 0, 0];
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..ROUNDS {
        let first = u64::from(state[0]) * MULTIPLIERS[0];
        let second = u64::from(state[2]) * MULTIPLIERS[1];
        state = [
            (second >> 32) as u32 ^ state[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ state[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_INCREMENTS[0]), key[1].wrapping_add(KEY_INCREMENTS[1])];
    }
    state
}

/// Fills `out` from consecutive blocks of the stream for `key`.
pub fn fill(isa: Isa, key: u64, first_block: u64, draw: Draw, mut out: Output<u64>) {
    let Draw::UpTo(most) = draw else {
        return isa.run(Blocks { key, first_block, out: out.cast() });
    };
    let range = u128::from(most) + 1;
    out.write_with(out.remaining(), |index| {
        let words = block(key, first_block.wrapping_add(index as u64)).map(u128::from);
        let low = words[0] | words[1] << 32;
        let high = words[2] | words[3] << 32;
        // The top 64 bits of the 192-bit product of the block and the range.
        ((high * range + ((low * range) >> 64)) >> 64) as u64
    });
}

struct Blocks<'a> {
    key: u64,
    first_block: u64,
    out: Output<'a, [u32; 4]>,
}

impl SafeKernel for Blocks<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Blocks { key, first_block, mut out } = self;
        out.write_with(
            out.remaining(),
            #[inline(always)]
            |index| block(key, first_block.wrapping_add(index as u64)),
        );
    }
}
