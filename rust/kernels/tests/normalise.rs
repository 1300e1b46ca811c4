//! The normalising kernel against scalar arithmetic, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::narrow::{from_bf16, from_f16, to_bf16, to_f16};
use ndrs_kernels::normalise::*;
use ndrs_kernels::{Elem, Isa};

const SOURCES: [Elem; 5] = [Elem::U8, Elem::U16, Elem::F16, Elem::Bf16, Elem::F32];
const TARGETS: [Elem; 3] = [Elem::F16, Elem::Bf16, Elem::F32];

fn decode(elem: Elem, bytes: &[u8]) -> f32 {
    let half = || u16::from_ne_bytes([bytes[0], bytes[1]]);
    match elem {
        Elem::U8 => bytes[0].into(),
        Elem::U16 => half().into(),
        Elem::F16 => from_f16(half()),
        Elem::Bf16 => from_bf16(half()),
        _ => f32::from_ne_bytes(bytes[..4].try_into().unwrap()),
    }
}

fn encode(elem: Elem, value: f32) -> Vec<u8> {
    match elem {
        Elem::F16 => to_f16(value).to_ne_bytes().into(),
        Elem::Bf16 => to_bf16(value).to_ne_bytes().into(),
        _ => value.to_ne_bytes().into(),
    }
}

fn between(rng: &mut Rng, low: f32, high: f32) -> f32 {
    low + (high - low) * (rng.below(1 << 24) as f32 / (1 << 24) as f32)
}

fn evaluate(formula: &Formula, x: f32) -> f32 {
    let scale = |x: f32, scaling: Scaling| match scaling {
        Scaling::Multiply(factor) => x * factor,
        Scaling::Divide(divisor) => x / divisor,
    };
    let Formula::Exact { before, mean, after } = *formula else { unreachable!() };
    scale(scale(x, before) - mean, after)
}

fn estimate(formula: &Formula) -> Estimate {
    let factor = |scaling: Scaling| match scaling {
        Scaling::Multiply(factor) => f64::from(factor),
        Scaling::Divide(divisor) => 1.0 / f64::from(divisor),
    };
    let Formula::Exact { before, mean, after } = *formula else { unreachable!() };
    Estimate { before: factor(before), mean: mean.into(), after: factor(after) }
}

/// Formulas of one form, with means and deviations such as data sets have.
fn exact_formulas(rng: &mut Rng, channels: usize) -> Vec<Formula> {
    let before = [Scaling::Multiply(1.0 / 255.0), Scaling::Divide(255.0)][rng.below(2)];
    let after = [Scaling::Multiply, Scaling::Divide][rng.below(2)];
    (0..channels)
        .map(|_| Formula::Exact {
            before,
            mean: between(rng, 0.2, 0.8),
            after: after(between(rng, 0.1, 0.6)),
        })
        .collect()
}

fn fit_exact(isa: Isa, target: Elem, formulas: &[Formula]) -> Option<Vec<Formula>> {
    let mut tables = vec![];
    for formula in formulas {
        tables.extend((0..256).flat_map(|x| encode(target, evaluate(formula, x as f32))));
    }
    let estimates: Vec<Estimate> = formulas.iter().map(estimate).collect();
    fit(isa, target, &tables, &estimates)
}

/// Strides for rows, pixels and channels, and the memory that they span.
struct Image {
    strides: [isize; 3],
    /// Bytes from the start of the memory to the first element.
    origin: usize,
    bytes: usize,
}

impl Image {
    fn new(shape: [usize; 3], strides: [isize; 3], width: usize) -> Image {
        let reaches = [0, 1, 2].map(|axis| (shape[axis] - 1) as isize * strides[axis]);
        Image {
            strides,
            origin: reaches.iter().map(|reach| reach.min(&0).unsigned_abs()).sum(),
            bytes: reaches.iter().map(|reach| reach.unsigned_abs()).sum::<usize>() + width,
        }
    }

    fn offset(&self, index: [usize; 3]) -> usize {
        let offset: isize = (0..3).map(|axis| index[axis] as isize * self.strides[axis]).sum();
        self.origin.checked_add_signed(offset).unwrap()
    }
}

/// HWC with spare channels or CHW, cropped or not, with any of its axes reversed.
fn random_source(rng: &mut Rng, shape: [usize; 3], width: usize) -> Image {
    let [rows, pixels, channels] = shape;
    let row = pixels + [0, 0, 3][rng.below(3)];
    let strides = if rng.below(4) == 0 {
        [row, 1, rows * row]
    } else {
        let pixel = channels + [0, 0, 0, 1, 3][rng.below(5)];
        [row * pixel, pixel, 1]
    };
    let strides = strides.map(|stride| (stride * width) as isize * [1, 1, -1][rng.below(3)]);
    Image::new(shape, strides, width)
}

fn random_target(rng: &mut Rng, shape: [usize; 3], width: usize) -> (Image, Channels) {
    let [rows, pixels, channels] = shape;
    let row = pixels + [0, 0, 5][rng.below(3)];
    let is_planar = rng.below(3) > 0;
    let strides = if is_planar { [row, 1, rows * row] } else { [row * channels, channels, 1] };
    let strides = strides.map(|stride| (stride * width) as isize);
    let planar = Channels::Planar { plane_stride: strides[2] };
    (Image::new(shape, strides, width), if is_planar { planar } else { Channels::Interleaved })
}

#[test]
fn every_layout_gives_the_scalar_bits() {
    let mut source_arena = Arena::new();
    let mut target_arena = Arena::new();
    let mut rng = Rng(7);
    for isa in isas() {
        let mut fitted_runs = 0;
        for _ in 0..2500 {
            let source_elem = if rng.below(2) == 0 { Elem::U8 } else { SOURCES[rng.below(5)] };
            let target_elem = TARGETS[rng.below(3)];
            let rows = [1, 1, 2, 3][rng.below(4)];
            let is_whole_groups = rng.below(3) == 0;
            let pixels =
                if is_whole_groups { GROUP * (1 + rng.below(4)) } else { GROUP + rng.below(50) };
            let channels = 1 + rng.below(MAX_CHANNELS);
            let shape = [rows, pixels, channels];
            let source = random_source(&mut rng, shape, source_elem.width());
            let (target, target_channels) = random_target(&mut rng, shape, target_elem.width());
            let exact = exact_formulas(&mut rng, channels);

            let input: Vec<u8> = (0..source.bytes).map(|_| rng.next() as u8).collect();
            let mut expected = vec![0x55; target.bytes];
            for position in 0..rows * pixels * channels {
                let channel = position % channels;
                let index = [position / channels / pixels, position / channels % pixels, channel];
                let x = decode(source_elem, &input[source.offset(index)..]);
                let result = encode(target_elem, evaluate(&exact[channel], x));
                expected[target.offset(index)..][..result.len()].copy_from_slice(&result);
            }

            let mut formulas = exact.clone();
            if source_elem == Elem::U8
                && rng.below(4) > 0
                && let Some(fitted) = fit_exact(isa, target_elem, &exact)
            {
                formulas = fitted;
                fitted_runs += 1;
            }
            let source_layout = SourceLayout {
                elem: source_elem,
                pixel_stride: source.strides[1],
                channel_stride: source.strides[2],
            };
            let target_layout = TargetLayout {
                elem: target_elem,
                channels: target_channels,
                streams: rng.below(2) == 0,
            };
            let normaliser = Normaliser::new(isa, source_layout, target_layout, &formulas).unwrap();

            let place = PLACES[rng.below(PLACES.len())];
            let rows = Rows {
                source: source_arena.put(&input, place).wrapping_add(source.origin),
                source_stride: source.strides[0],
                target: target_arena.put(&vec![0x55; target.bytes], place),
                target_stride: target.strides[0],
                count: rows,
                pixels,
            };
            // SAFETY: each arena holds the whole span of its image.
            unsafe { normaliser.run(rows) };
            ndrs_kernels::copy::fence();
            assert!(
                target_arena.get(target.bytes, place) == expected,
                "{isa:?} {shape:?} {source_layout:?} {target_layout:?} {formulas:?}"
            );
        }
        assert!(fitted_runs > 300, "{isa:?} ran only {fitted_runs} fitted formulas");
    }
}

/// The instruction sets that have the kernel.
fn isas() -> impl Iterator<Item = Isa> {
    Isa::available().into_iter().filter(|&isa| isa != Isa::BASELINE)
}

#[test]
fn nearly_every_mean_and_deviation_has_a_cheap_formula() {
    for isa in isas() {
        let mut rng = Rng(8);
        for target in TARGETS {
            let mut fitted = 0;
            let mut affine = 0;
            for _ in 0..500 {
                let formulas = fit_exact(isa, target, &exact_formulas(&mut rng, 1));
                fitted += usize::from(formulas.is_some());
                affine +=
                    usize::from(matches!(formulas.as_deref(), Some([Formula::Affine { .. }])));
            }
            assert!(fitted >= 498, "{isa:?} {target:?}: {fitted} of 500 have a formula");
            assert!(target == Elem::F32 || affine >= 475, "{isa:?} {target:?}: {affine} affine");
        }
    }
}

#[test]
fn float64_math_has_a_float32_formula() {
    for isa in isas() {
        let mut rng = Rng(9);
        let mut fitted = 0;
        for _ in 0..500 {
            let mean = f64::from(between(&mut rng, 200.0, 800.0)) / 1000.0;
            let std = f64::from(between(&mut rng, 100.0, 600.0)) / 1000.0;
            let table: Vec<f32> =
                (0..256).map(|x| ((f64::from(x) / 255.0 - mean) / std) as f32).collect();
            let estimate = Estimate { before: 1.0 / 255.0, mean, after: 1.0 / std };
            fitted += usize::from(fit(isa, Elem::F32, &bytes_of(&table), &[estimate]).is_some());
        }
        assert!(fitted >= 450, "{isa:?}: {fitted} of 500 have a formula");
    }
}

#[test]
fn a_table_that_differs_in_one_bit_has_no_formula() {
    let estimate = Estimate { before: 1.0, mean: 128.0, after: 0.5 };
    let table: Vec<f32> = (0..256).map(|x| (x as f32 - 128.0) * 0.5).collect();
    for isa in isas() {
        assert!(fit(isa, Elem::F32, &bytes_of(&table), &[estimate]).is_some());
        for entry in [0, 77, 255] {
            let mut spoiled = table.clone();
            spoiled[entry] = spoiled[entry].next_up();
            assert_eq!(fit(isa, Elem::F32, &bytes_of(&spoiled), &[estimate]), None);
        }
        let mut negative_zero = table.clone();
        negative_zero[128] = -0.0;
        assert_eq!(fit(isa, Elem::F32, &bytes_of(&negative_zero), &[estimate]), None);
    }
}
