//! The resizer on each instruction set. The Python tests compare it with Pillow.
#![cfg(unix)]

mod common;

use common::Rng;
use ndrs_kernels::Isa;
use ndrs_kernels::resize::{Axis, Filter, Resizer, Sampling};

fn resize(isa: Isa, filter: Filter, axes: &[Axis; 2], channels: usize, image: &[u8]) -> Vec<u8> {
    let resizer = Resizer::<u8>::new(filter, Sampling::Antialiased, axes, channels);
    let [rows, columns] = &resizer.reads;
    let pitch = axes[1].from * channels;
    let first = rows.start * pitch + columns.start * channels;
    let end = (rows.end - 1) * pitch + columns.end * channels;
    let height = axes[0].kept.len();
    let mut result = vec![0; height * axes[1].kept.len() * channels];
    resizer.resize_rows(isa, &image[first..end], pitch, 0..height, &mut result).unwrap();
    result
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.next() as u8).collect()
}

#[test]
fn halving_with_a_box_averages_pairs() {
    let mut rng = Rng(1);
    let image = random_bytes(&mut rng, 70 * 90 * 3);
    let axes = [70, 90].map(|from| Axis { from, to: from / 2, kept: 0..from / 2 });
    let mean = |a: u8, b: u8| (u16::from(a) + u16::from(b)).div_ceil(2) as u8;
    let mut expected = vec![];
    for row in 0..35 {
        for position in 0..45 * 3 {
            let left = position / 3 * 6 + position % 3;
            let across = |row: usize| mean(image[row * 270 + left], image[row * 270 + left + 3]);
            expected.push(mean(across(2 * row), across(2 * row + 1)));
        }
    }
    for isa in Isa::available() {
        assert_eq!(resize(isa, Filter::Box, &axes, 3, &image), expected, "{isa:?}");
    }
}

#[test]
fn any_part_is_that_part_of_the_baselines_whole() {
    let mut rng = Rng(2);
    for _ in 0..300 {
        let filter = Filter::ALL[rng.below(Filter::ALL.len())];
        let channels = 1 + rng.below(4);
        let whole = [(); 2].map(|()| {
            let to = 1 + rng.below(80);
            Axis { from: 1 + rng.below(80), to, kept: 0..to }
        });
        let part = whole.clone().map(|axis| {
            let start = rng.below(axis.to);
            Axis { kept: start..start + 1 + rng.below(axis.to - start), ..axis }
        });
        let image = random_bytes(&mut rng, whole[0].from * whole[1].from * channels);

        let all = resize(Isa::BASELINE, filter, &whole, channels, &image);
        let mut expected = vec![];
        for row in part[0].kept.clone() {
            let start = (row * whole[1].to + part[1].kept.start) * channels;
            expected.extend(&all[start..][..part[1].kept.len() * channels]);
        }
        for isa in Isa::available() {
            assert!(
                resize(isa, filter, &part, channels, &image) == expected,
                "{isa:?} {filter:?} {part:?}"
            );
        }
    }
}
