//! The Philox 4×32-10 generator (Salmon, Moraes, Dror and Shaw, 2011). Each 128-bit block is a
//! function of the key and its own number alone, so any thread or device can make any block.

use crate::Isa;
use crate::isa::Body;

/// Block number `counter` of the stream for `key`.
#[inline(always)]
pub fn block(key: u64, counter: u64) -> [u32; 4] {
    let mut x = [counter as u32, (counter >> 32) as u32, 0, 0];
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..10 {
        let (p, q) = (u64::from(x[0]) * 0xd251_1f53, u64::from(x[2]) * 0xcd9e_8d57);
        x = [
            (q >> 32) as u32 ^ x[1] ^ key[0],
            q as u32,
            (p >> 32) as u32 ^ x[3] ^ key[1],
            p as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    x
}

struct Fill;

impl Body<(u64, u64, &mut [[u32; 4]])> for Fill {
    #[inline(always)]
    unsafe fn run<const FMA: bool>((key, first, out): (u64, u64, &mut [[u32; 4]])) {
        for (at, out) in out.iter_mut().enumerate() {
            *out = block(key, first.wrapping_add(at as u64));
        }
    }
}

/// Consecutive blocks, from number `first` on.
pub fn fill(isa: Isa, key: u64, first: u64, out: &mut [[u32; 4]]) {
    // SAFETY: the body is safe code, and `isa` proves that the processor can run it.
    unsafe { isa.compile::<_, Fill>()((key, first, out)) }
}

/// Integers from 0 to `most`. Each is a whole block scaled to that range, so the bias is below 2⁻⁶⁴.
pub fn fill_up_to(key: u64, first: u64, most: u64, out: &mut [u64]) {
    for (at, out) in out.iter_mut().enumerate() {
        let [a, b, c, d] = block(key, first.wrapping_add(at as u64)).map(u128::from);
        let range = u128::from(most) + 1;
        *out = (((c | d << 32) * range + (((a | b << 32) * range) >> 64)) >> 64) as u64;
    }
}
