//! The K-quants, with 256 values to a block.
//!
//! A block is cut into groups of 16 or 32. A group's scale is a small integer times the block's
//! `scale_unit`. Where a group has an offset, that is minus another integer times `offset_unit`.

use super::bits::{add_fields, pack_fields};
use super::block::{Block, Half, Unpacked, block};
use crate::vector::Vector;
use crate::wide::Simd;

/// Writes a multiple of `unit` for each run of a block.
#[inline(always)]
fn write_multiples(multiples: [i8; 16], unit: f32, out: &mut [f32]) {
    for (slot, multiple) in out[..16].iter_mut().zip(multiples) {
        *slot = f32::from(multiple) * unit;
    }
}

block! {
    /// Groups of 16, with levels from 0 to 3.
    Q2K {
        /// The scale of each group in the low half, and its offset in the high.
        multiples: [u8; 16],
        codes: [u8; 64],
        scale_unit: Half,
        offset_unit: Half,
    }
}

impl Block for Q2K {
    const NAME: &str = "q2_k";
    const TYPE_ID: u32 = 10;
    const VALUES: usize = 256;
    const HAS_OFFSETS: bool = true;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.fill(0);
        add_fields::<2, 32>(&self.codes, 0, out.levels);
        let mut multiples = [[0; 16]; 2];
        add_fields::<4, 16>(&self.multiples, 0, multiples.as_flattened_mut());
        write_multiples(multiples[0], simd.widen_f16(self.scale_unit), out.scales);
        write_multiples(multiples[1], -simd.widen_f16(self.offset_unit), out.offsets);
    }
}

block! {
    /// Groups of 16, with levels from −4 to 3, and scales from −32 to 31.
    Q3K {
        high_bits: [u8; 32],
        low_bits: [u8; 64],
        low_scale_bits: [u8; 8],
        high_scale_bits: [u8; 4],
        scale_unit: Half,
    }
}

impl Block for Q3K {
    const NAME: &str = "q3_k";
    const TYPE_ID: u32 = 11;
    const VALUES: usize = 256;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.fill(-4);
        add_fields::<2, 32>(&self.low_bits, 0, out.levels);
        add_fields::<1, 32>(&self.high_bits, 2, out.levels);
        let mut scales = [-32; 16];
        add_fields::<4, 8>(&self.low_scale_bits, 0, &mut scales);
        add_fields::<2, 4>(&self.high_scale_bits, 4, &mut scales);
        write_multiples(scales, simd.widen_f16(self.scale_unit), out.scales);
    }
}

block! {
    /// The scales and offsets of eight groups of 32, which are multiples of 6 bits.
    GroupScales {
        scale_unit: Half,
        offset_unit: Half,
        /// The scales of groups 0 to 3, under the top two bits of those of groups 4 to 7.
        scales: [u8; 4],
        /// The offsets, likewise.
        offsets: [u8; 4],
        /// The low four bits for groups 4 to 7: of the scale, and above that of the offset.
        low_bits: [u8; 4],
    }
}

impl GroupScales {
    #[inline(always)]
    pub fn pack(scale_unit: Half, offset_unit: Half, scales: &[i8], offsets: &[i8]) -> GroupScales {
        let mut packed = GroupScales {
            scale_unit,
            offset_unit,
            scales: [0; 4],
            offsets: [0; 4],
            low_bits: [0; 4],
        };
        for group in 0..4 {
            let later_scale = scales[group + 4] as u8;
            let later_offset = offsets[group + 4] as u8;
            packed.scales[group] = scales[group] as u8 | (later_scale >> 4) << 6;
            packed.offsets[group] = offsets[group] as u8 | (later_offset >> 4) << 6;
            packed.low_bits[group] = later_scale & 15 | later_offset << 4;
        }
        packed
    }

    /// Each group's multiple, twice, since a group is two runs.
    #[inline(always)]
    fn multiples(packed: [u8; 4], low_bits: u32) -> [i8; 16] {
        let packed = u32::from_le_bytes(packed);
        let earlier = packed & 0x3f3f_3f3f;
        let later = (packed >> 2) & 0x3030_3030 | low_bits & 0x0f0f_0f0f;
        let by_group = (u64::from(earlier) | u64::from(later) << 32).to_le_bytes();
        let mut by_run = [0; 16];
        for run in 0..16 {
            by_run[run] = by_group[run / 2] as i8;
        }
        by_run
    }

    #[inline(always)]
    fn unpack<V: Vector>(self, simd: Simd<V>, out: Unpacked) {
        let low_bits = u32::from_le_bytes(self.low_bits);
        let scales = Self::multiples(self.scales, low_bits);
        let offsets = Self::multiples(self.offsets, low_bits >> 4);
        write_multiples(scales, simd.widen_f16(self.scale_unit), out.scales);
        write_multiples(offsets, -simd.widen_f16(self.offset_unit), out.offsets);
    }
}

block! {
    /// Groups of 32, with levels from 0 to 15.
    Q4K {
        groups: GroupScales,
        codes: [u8; 128],
    }
}

impl Q4K {
    #[inline(always)]
    pub fn pack(groups: GroupScales, levels: &[i8]) -> Q4K {
        Q4K { groups, codes: pack_fields::<4, 32, 128>(levels, 0, 0) }
    }
}

impl Block for Q4K {
    const NAME: &str = "q4_k";
    const TYPE_ID: u32 = 12;
    const VALUES: usize = 256;
    const HAS_OFFSETS: bool = true;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.fill(0);
        add_fields::<4, 32>(&self.codes, 0, out.levels);
        self.groups.unpack(simd, out);
    }
}

block! {
    /// Groups of 32, with levels from 0 to 31.
    Q5K {
        groups: GroupScales,
        high_bits: [u8; 32],
        low_bits: [u8; 128],
    }
}

impl Q5K {
    #[inline(always)]
    pub fn pack(groups: GroupScales, levels: &[i8]) -> Q5K {
        Q5K {
            groups,
            high_bits: pack_fields::<1, 32, 32>(levels, 0, 4),
            low_bits: pack_fields::<4, 32, 128>(levels, 0, 0),
        }
    }
}

impl Block for Q5K {
    const NAME: &str = "q5_k";
    const TYPE_ID: u32 = 13;
    const VALUES: usize = 256;
    const HAS_OFFSETS: bool = true;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.fill(0);
        add_fields::<4, 32>(&self.low_bits, 0, out.levels);
        add_fields::<1, 32>(&self.high_bits, 4, out.levels);
        self.groups.unpack(simd, out);
    }
}

block! {
    /// Groups of 16, with levels from −32 to 31.
    Q6K {
        low_bits: [u8; 128],
        high_bits: [u8; 64],
        scales: [i8; 16],
        scale_unit: Half,
    }
}

impl Q6K {
    #[inline(always)]
    pub fn pack(scale_unit: Half, scales: [i8; 16], levels: &[i8]) -> Q6K {
        Q6K {
            low_bits: pack_fields::<4, 64, 128>(levels, -32, 0),
            high_bits: pack_fields::<2, 32, 64>(levels, -32, 4),
            scales,
            scale_unit,
        }
    }
}

impl Block for Q6K {
    const NAME: &str = "q6_k";
    const TYPE_ID: u32 = 14;
    const VALUES: usize = 256;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked) {
        out.levels.fill(-32);
        add_fields::<4, 64>(&self.low_bits, 0, out.levels);
        add_fields::<2, 32>(&self.high_bits, 4, out.levels);
        write_multiples(self.scales, simd.widen_f16(self.scale_unit), out.scales);
    }
}
