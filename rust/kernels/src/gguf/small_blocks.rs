//! The formats with 32 values to a block.

use super::bits::{add_fields, add_fifth_bits};
use super::block::{Block, Half, Unpacked, block};
use crate::vector::Vector;
use crate::wide::Simd;

block! {
    /// Levels from −8 to 7.
    Q4_0 {
        scale: Half,
        codes: [u8; 16],
    }
}

impl Block for Q4_0 {
    const NAME: &str = "q4_0";
    const TYPE_ID: u32 = 2;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        let mut levels = [-8; 32];
        add_fields::<4, 16>(&self.codes, 0, &mut levels);
        out.levels.copy_from_slice(&levels);
        out.scales.fill(simd.widen_f16(self.scale));
    }
}

block! {
    /// Levels from 0 to 15, and an offset.
    Q4_1 {
        scale: Half,
        offset: Half,
        codes: [u8; 16],
    }
}

impl Block for Q4_1 {
    const NAME: &str = "q4_1";
    const TYPE_ID: u32 = 3;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = true;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        let mut levels = [0; 32];
        add_fields::<4, 16>(&self.codes, 0, &mut levels);
        out.levels.copy_from_slice(&levels);
        out.scales.fill(simd.widen_f16(self.scale));
        out.offsets.fill(simd.widen_f16(self.offset));
    }
}

block! {
    /// Levels from −16 to 15.
    Q5_0 {
        scale: Half,
        high_bits: [u8; 4],
        low_bits: [u8; 16],
    }
}

impl Block for Q5_0 {
    const NAME: &str = "q5_0";
    const TYPE_ID: u32 = 6;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        let mut levels = [-16; 32];
        add_fields::<4, 16>(&self.low_bits, 0, &mut levels);
        add_fifth_bits(self.high_bits, &mut levels);
        out.levels.copy_from_slice(&levels);
        out.scales.fill(simd.widen_f16(self.scale));
    }
}

block! {
    /// Levels from 0 to 31, and an offset.
    Q5_1 {
        scale: Half,
        offset: Half,
        high_bits: [u8; 4],
        low_bits: [u8; 16],
    }
}

impl Block for Q5_1 {
    const NAME: &str = "q5_1";
    const TYPE_ID: u32 = 7;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = true;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        let mut levels = [0; 32];
        add_fields::<4, 16>(&self.low_bits, 0, &mut levels);
        add_fifth_bits(self.high_bits, &mut levels);
        out.levels.copy_from_slice(&levels);
        out.scales.fill(simd.widen_f16(self.scale));
        out.offsets.fill(simd.widen_f16(self.offset));
    }
}

block! {
    /// Levels of one byte.
    Q8_0 {
        scale: Half,
        levels: [i8; 32],
    }
}

impl Block for Q8_0 {
    const NAME: &str = "q8_0";
    const TYPE_ID: u32 = 8;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.copy_from_slice(&self.levels);
        out.scales.fill(simd.widen_f16(self.scale));
    }
}

/// Writes the levels that 32 codes of 4 bits choose from a table.
#[inline(always)]
fn look_up_levels<V: Vector>(simd: Simd<V>, table: [i8; 16], codes: &[u8; 16], levels: &mut [i8]) {
    let mut indices = [[0; 16]; 2];
    add_fields::<4, 16>(codes, 0, indices.as_flattened_mut());
    levels[..16].copy_from_slice(&simd.look_up(table, indices[0]));
    levels[16..].copy_from_slice(&simd.look_up(table, indices[1]));
}

block! {
    /// Sixteen levels, which are closest together near zero.
    Iq4Nl {
        scale: Half,
        codes: [u8; 16],
    }
}

impl Block for Iq4Nl {
    const NAME: &str = "iq4_nl";
    const TYPE_ID: u32 = 20;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        const LEVELS: [i8; 16] =
            [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
        look_up_levels(simd, LEVELS, &self.codes, out.levels);
        out.scales.fill(simd.widen_f16(self.scale));
    }
}

block! {
    /// Floats of 4 bits (E2M1), times a power of two.
    Mxfp4 {
        /// The power, with 127 added.
        exponent: u8,
        codes: [u8; 16],
    }
}

impl Block for Mxfp4 {
    const NAME: &str = "mxfp4";
    const TYPE_ID: u32 = 39;
    const VALUES: usize = 32;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        // Doubling the floats makes them integers, so the scale is halved.
        const LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
        look_up_levels(simd, LEVELS, &self.codes, out.levels);
        let exponent = u32::from(self.exponent);
        let is_subnormal = exponent < 2;
        let bits = if is_subnormal { 1 << (21 + exponent) } else { (exponent - 1) << 23 };
        out.scales.fill(f32::from_bits(bits));
    }
}
