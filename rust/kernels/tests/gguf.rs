//! GGUF's blocks and the scale search, on each instruction set. The Python tests compare them with the
//! gguf package.
#![cfg(unix)]

mod common;

use common::{Arena, PLACES, Rng, canonical};
use ndrs_kernels::gguf::{self, BlockFormat, Encoder};
use ndrs_kernels::narrow::{from_bf16, from_f16, to_bf16, to_f16};
use ndrs_kernels::product::{Linear, Weights};
use ndrs_kernels::scale_search::{GROUP, Levels, ScaleType, Symmetric, symmetric_scales};
use ndrs_kernels::{Isa, Output, Plain, Tally, Tiles, Tiling};

const NAMES: [&str; 12] = [
    "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl",
    "mxfp4",
];

fn formats() -> impl Iterator<Item = BlockFormat> {
    NAMES.into_iter().map(|name| BlockFormat::named(name).unwrap())
}

/// The `len` elements that `kernel` writes.
fn written<T: Plain>(len: usize, kernel: impl FnOnce(Output<T>)) -> Vec<T> {
    let mut values = Vec::with_capacity(len);
    let tally = Tally::default();
    kernel(Output::new(&mut values.spare_capacity_mut()[..len], &tally));
    assert_eq!(tally.into_bytes(), len * size_of::<T>());
    // SAFETY: the tally shows that every element was written.
    unsafe { values.set_len(len) };
    values
}

fn decode(isa: Isa, format: BlockFormat, bytes: &[u8]) -> Vec<f32> {
    let len = bytes.len() / format.block.bytes * format.block.values;
    written(len, |out| gguf::decode(isa, format, bytes, out))
}

/// Bell-shaped values, whose size is one of the powers of ten in `exponents` for each 256 of them.
fn weights(rng: &mut Rng, len: usize, exponents: std::ops::Range<i32>) -> Vec<f32> {
    let mut values = Vec::new();
    let mut size = 0.0;
    for index in 0..len {
        if index % 256 == 0 {
            size = 10f32.powi(exponents.start + rng.below(exponents.len()) as i32);
        }
        let sum: usize = (0..4).map(|_| rng.below(100_001)).sum();
        values.push((sum as f32 / 200_000.0 - 1.0) * size);
    }
    values
}

fn squared_error(values: &[f32], decoded: &[f32]) -> f64 {
    values.iter().zip(decoded).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum()
}

#[test]
fn any_bytes_decode_alike_at_any_address() {
    let mut rng = Rng(1);
    let mut arena = Arena::new();
    for format in formats() {
        for blocks in [1, 17, 130] {
            let bytes: Vec<u8> =
                (0..blocks * format.block.bytes).map(|_| rng.next() as u8).collect();
            let expected = canonical(decode(Isa::BASELINE, format, &bytes));
            for place in PLACES {
                // SAFETY: `put` has copied that many bytes to the address that it returns.
                let placed =
                    unsafe { std::slice::from_raw_parts(arena.put(&bytes, place), bytes.len()) };
                for isa in Isa::available() {
                    assert!(
                        canonical(decode(isa, format, placed)) == expected,
                        "{format:?} {isa:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_instruction_set_encodes_the_same_bytes() {
    let values = weights(&mut Rng(2), 301 * 256, -10..5);
    for format in formats() {
        let Some(encoder) = Encoder::of(format) else { continue };
        let len = values.len() / format.block.values * format.block.bytes;
        let encode = |isa| written(len, |out| encoder.encode(isa, &values, out).unwrap());
        let expected = encode(Isa::BASELINE);
        for isa in Isa::available() {
            assert!(encode(isa) == expected, "{format:?} {isa:?}");
        }
        let decoded = decode(Isa::BASELINE, format, &expected);
        let total = squared_error(&values, &vec![0.0; values.len()]);
        assert!(squared_error(&values, &decoded) < 0.01 * total, "{format:?}");
    }
}

#[test]
fn a_product_equals_that_with_the_decoded_weights() {
    let mut rng = Rng(3);
    let cols = 512;
    let tiling = Tiling { matrices: 1, rows: 11, cols: 23, tile_rows: 7, tile_cols: 9 };
    let inputs = weights(&mut rng, tiling.rows * cols, 0..1);
    for format in formats() {
        // With these bits clear, no byte makes a scale that is huge or not finite.
        let len = tiling.cols * cols / format.block.values * format.block.bytes;
        let bytes: Vec<u8> = (0..len).map(|_| rng.next() as u8 & 0x7b).collect();
        let decoded = decode(Isa::BASELINE, format, &bytes);
        for isa in Isa::available() {
            let results = written(tiling.rows * tiling.cols, |out| {
                let weights = Weights::Gguf { format, cols, bytes: &bytes };
                Linear::new(isa, &inputs, weights).fill(Tiles::new(out, tiling));
            });
            for (index, &result) in results.iter().enumerate() {
                let input = &inputs[index / tiling.cols * cols..][..cols];
                let row = &decoded[index % tiling.cols * cols..][..cols];
                let terms = input.iter().zip(row).map(|(&x, &w)| f64::from(x) * f64::from(w));
                let tolerance = 2e-6 * terms.clone().map(f64::abs).sum::<f64>();
                let error = (f64::from(result) - terms.sum::<f64>()).abs();
                assert!(error <= tolerance, "{format:?} {isa:?}");
            }
        }
    }
}

#[test]
fn symmetric_scales_can_be_stored_and_are_nearly_the_best() {
    let error_with = |group: &[f32], scale: f32| {
        let nearest = |value: &f32| (value / scale).round().clamp(-8.0, 7.0) * scale;
        squared_error(group, &group.iter().map(nearest).collect::<Vec<_>>())
    };
    for scale_type in [ScaleType::F16, ScaleType::BF16, ScaleType::F32] {
        let round = |scale: f32| match scale_type {
            ScaleType::F16 => from_f16(to_f16(scale)),
            ScaleType::BF16 => from_bf16(to_bf16(scale)),
            ScaleType::F32 => scale,
        };
        let is_f16 = scale_type == ScaleType::F16;
        let largest_scale = if is_f16 { 65504.0 } else { 2f32.powi(124) };
        let format =
            Symmetric { levels: Levels { lowest: -8, highest: 7 }, scale_type, largest_scale };
        let count = 203;
        let values = weights(&mut Rng(4), count * GROUP, if is_f16 { -3..5 } else { -35..38 });
        let search = |isa| written(count, |out| symmetric_scales(isa, format, &values, out));
        let scales = search(Isa::BASELINE);
        for isa in Isa::available() {
            assert!(search(isa) == scales, "{scale_type:?} {isa:?}");
        }

        let mut ratio_sum = 0.0;
        for (group, &scale) in values.chunks(GROUP).zip(&scales) {
            assert_eq!(round(scale), scale);
            let largest = group.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
            let mut least_error = f64::INFINITY;
            for twentieths in 110..200 {
                let tried = round(largest / (twentieths as f32 / 20.0));
                least_error = least_error.min(error_with(group, tried));
                least_error = least_error.min(error_with(group, -tried));
            }
            ratio_sum += error_with(group, scale) / least_error;
        }
        let mean_ratio = ratio_sum / count as f64;
        assert!(mean_ratio < 1.02, "{scale_type:?} {mean_ratio}");
    }
}
