//! The way in which blocks pack narrow integers.
//!
//! Bytes come in runs of `WIDTH`. The lowest `BITS` bits of a run's bytes belong to `WIDTH` neighbouring
//! values, the next `BITS` bits to the next `WIDTH` values, and so on. A level may be split between two
//! such arrays, one for its low bits and one for its high bits.

/// Adds each field of `bytes`, shifted left by `shift`, to its level.
#[inline(always)]
pub(super) fn add_fields<const BITS: usize, const WIDTH: usize>(
    bytes: &[u8],
    shift: u32,
    levels: &mut [i8],
) {
    let fields = 8 / BITS;
    let mask = (1 << BITS) - 1;
    let (levels, _) = levels.as_chunks_mut::<WIDTH>();
    for (run, &packed) in bytes.as_chunks::<WIDTH>().0.iter().enumerate() {
        for field in 0..fields {
            let levels = &mut levels[run * fields + field];
            for index in 0..WIDTH {
                let bits = (packed[index] >> (field * BITS)) & mask;
                levels[index] = levels[index].wrapping_add((bits << shift) as i8);
            }
        }
    }
}

/// Packs `BITS` bits of each level less `lowest`, from bit `shift` up.
#[inline(always)]
pub(super) fn pack_fields<const BITS: usize, const WIDTH: usize, const BYTES: usize>(
    levels: &[i8],
    lowest: i8,
    shift: u32,
) -> [u8; BYTES] {
    let fields = 8 / BITS;
    let mask = (1 << BITS) - 1;
    let (levels, _) = levels.as_chunks::<WIDTH>();
    let mut bytes = [0; BYTES];
    for (run, packed) in bytes.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
        for field in 0..fields {
            let levels = levels[run * fields + field];
            for index in 0..WIDTH {
                let code = levels[index].wrapping_sub(lowest) as u8;
                packed[index] |= ((code >> shift) & mask) << (field * BITS);
            }
        }
    }
    bytes
}

/// Adds 16 to each of 32 levels whose bit is set. They are in order from the lowest bit.
#[inline(always)]
pub(super) fn add_fifth_bits(bytes: [u8; 4], levels: &mut [i8]) {
    let mut repeated = [0; 32];
    for index in 0..32 {
        repeated[index] = bytes[index / 8];
    }
    for (index, level) in levels[..32].iter_mut().enumerate() {
        let is_set = repeated[index] & (1 << (index % 8)) != 0;
        *level = level.wrapping_add(if is_set { 16 } else { 0 });
    }
}

/// Bit 4 of each of 32 levels less `lowest`, in order from the lowest bit.
#[inline(always)]
pub(super) fn pack_fifth_bits(levels: &[i8], lowest: i8) -> [u8; 4] {
    debug_assert!(lowest % 16 == 0);
    let mut bits = 0;
    for (byte, eight) in levels[..32].as_chunks::<8>().0.iter().enumerate() {
        let word = u64::from_le_bytes(eight.map(i8::cast_unsigned));
        // The product's top byte has the lowest bit of each of the eight bytes.
        let flags = (word >> 4) & 0x0101_0101_0101_0101;
        let gathered = flags.wrapping_mul(0x0102_0408_1020_4080) >> 56;
        bits |= (gathered as u32) << (8 * byte);
    }
    // Subtracting an odd multiple of 16 flips bit 4.
    let bits = if lowest & 16 == 0 { bits } else { !bits };
    bits.to_le_bytes()
}
