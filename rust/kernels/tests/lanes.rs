//! The kernels that work along rows, between guard pages, against plain loops.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::narrow::{from_e4m3, from_e5m2};
use ndrs_kernels::packed::{self, Code, Linear};
use ndrs_kernels::rows::{self, RowOp};
use ndrs_kernels::{Elem, Isa, Lanes, pick, scan, search, sort};

/// Runs `test` for each instruction set and length, against each guard. These kernels need alignment,
/// which the lengths vary.
fn each_case(mut test: impl FnMut(Isa, &mut [Arena; 4], &mut Rng, usize, Against)) {
    let (mut arenas, mut rng) = (std::array::from_fn(|_| Arena::new()), Rng(3));
    for (isa, len) in Isa::available()
        .into_iter()
        .flat_map(|isa| lengths().chain([600, 1100, 5003]).map(move |len| (isa, len)))
    {
        [Against::Start, Against::End(0)]
            .into_iter()
            .for_each(|place| test(isa, &mut arenas, &mut rng, len, place));
    }
}

fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word) as usize).collect()
}

macro_rules! each_real {
    (|$T:ident, $elem:ident| $body:block) => {
        each_real!(@ $T $elem $body u8 U8, i16 I16, u32 U32, i32 I32, i64 I64, u64 U64, f32 F32, f64 F64)
    };
    (@ $T:ident $elem:ident $body:block $($type:ident $variant:ident),+) => {{$({
        type $T = $type;
        let $elem = Elem::$variant;
        $body
    })+}};
}

#[test]
#[allow(clippy::eq_op, clippy::unnecessary_cast)]
fn sorts_and_searches() {
    each_case(|isa, [input, output, ..], rng, len, place| {
        each_real!(|T, elem| {
            let pattern = rng.below(6);
            let value = |at: usize| match pattern {
                0 => rng.float() as T,
                1 => rng.below(3) as T,
                2 => at as T,
                3 => [T::MAX, T::MAX, T::MIN][rng.below(3)],
                _ => rng.next() as i64 as T,
            };
            let values: Vec<T> = (0..len).map(value).collect();
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
            let order = |a: &T, b: &T| a.partial_cmp(b).unwrap_or((a != a).cmp(&(b != b)));
            for descending in [false, true] {
                let (mut want, note): (Vec<usize>, _) =
                    ((0..len).collect(), (isa, elem, len, pattern, descending));
                want.sort_by(|&a, &b| {
                    if descending {
                        order(&values[b], &values[a])
                    } else {
                        order(&values[a], &values[b])
                    }
                });
                let (from, to) = (input.put(&bytes, place), output.put(&vec![0; 8 * len], place));
                // SAFETY: the buffers are aligned, with `len` elements each.
                unsafe {
                    sort::sort(isa, elem, descending, from, Some(to), 1, len).unwrap();
                    assert_eq!(words(&output.get(8 * len, place)), want, "{note:?}");
                    let lanes = Lanes {
                        out: output.put(&[0; 8], place),
                        input: from,
                        len,
                        count: 1,
                        pitch: 1,
                    };
                    search::extreme(elem, descending, true, isa).unwrap()(lanes);
                    assert_eq!(
                        words(&output.get(8, place)),
                        [values.iter().position(|x| x != x).unwrap_or(want[0])],
                        "{note:?}"
                    );
                    sort::sort(isa, elem, descending, from, None, 1, len).unwrap();
                }
                let sorted = input.get(bytes.len(), place);
                let sorted = sorted.as_chunks().0.iter().map(|item| T::from_ne_bytes(*item));
                assert!(
                    sorted.zip(want).all(|(got, at)| order(&got, &values[at]).is_eq()),
                    "{note:?}"
                );
            }
        })
    });
}

#[test]
fn products_with_packed_weights() {
    each_case(|isa, [codes, scales, inputs, output], rng, k, place| {
        let (code, m, n) = (
            [Code::I8, Code::I4, Code::E4M3, Code::E5M2][rng.below(4)],
            1 + rng.below(6),
            1 + rng.below(6),
        );
        let (block, pitch) = (
            [1 + rng.below(3), [16, 48, k][rng.below(3)]],
            if code == Code::I4 { k.div_ceil(2) } else { k },
        );
        // Clearing one bit keeps fp8 finite.
        let bytes: Vec<u8> = (0..n * pitch)
            .map(|_| {
                rng.next() as u8 & if matches!(code, Code::I8 | Code::I4) { 0xff } else { 0xbf }
            })
            .collect();
        let mut floats =
            |len: usize| (0..len).map(|_| rng.below(17) as f32 / 4.0 - 2.0).collect::<Vec<_>>();
        let (x, factors) = (floats(m * k), floats(n.div_ceil(block[0]) * k.div_ceil(block[1])));
        let weight = |row: usize, col: usize| {
            factors[row / block[0] * k.div_ceil(block[1]) + col / block[1]]
                * match code {
                    Code::I8 => f32::from(bytes[row * k + col] as i8),
                    Code::I4 => f32::from(bytes[row * pitch + col / 2] >> (col % 2 * 4) & 15) - 8.0,
                    Code::E4M3 => from_e4m3(bytes[row * k + col]),
                    Code::E5M2 => from_e5m2(bytes[row * k + col]),
                }
        };
        let (out, codes) =
            (output.put(&vec![0; 4 * m * n], place).cast(), codes.put(&bytes, place));
        let (x_at, scales) = (
            inputs.put(&bytes_of(&x), place).cast(),
            scales.put(&bytes_of(&factors), place).cast(),
        );
        // SAFETY: the buffers are aligned, and of these shapes.
        unsafe {
            packed::linear(code, isa)(Linear {
                out,
                x: x_at,
                codes,
                scales,
                block,
                m,
                n,
                k,
                first: 0,
                end: n,
            })
        };
        for (at, got) in floats_of(&output.get(4 * m * n, place)).enumerate() {
            let terms = || (0..k).map(|col| f64::from(x[at / n * k + col] * weight(at % n, col)));
            assert!(
                (f64::from(got) - terms().sum::<f64>()).abs()
                    <= 1e-6 * terms().map(f64::abs).sum::<f64>(),
                "{code:?} {k} on {isa:?}"
            );
        }
    });
}

#[test]
fn softmax_norms_and_scans() {
    each_case(|isa, [input, output, ..], rng, len, place| {
        let values: Vec<f32> = (0..len).map(|_| rng.below(64) as f32 / 8.0).collect();
        let (from, to) =
            (input.put(&bytes_of(&values), place), output.put(&vec![0; 4 * len], place));
        let total = |term: &dyn Fn(f64) -> f64| values.iter().map(|&x| term(x.into())).sum::<f64>();
        let mut check = |want: &mut dyn FnMut(f64) -> f64| {
            let got = output.get(4 * len, place);
            assert!(
                floats_of(&got)
                    .zip(&values)
                    .all(|(got, &x)| (f64::from(got) - want(x.into())).abs() < 1e-5),
                "{len} on {isa:?}"
            );
        };
        let (powers, mean, mut sum) = (total(&f64::exp), total(&|x| x) / len as f64, 0.0);
        let deviation = (total(&|x| (x - mean).powi(2)) / len as f64 + 0.5).sqrt();
        // SAFETY: the buffers are aligned and apart, with `len` floats each.
        unsafe {
            let run = |op| {
                rows::run(
                    isa,
                    op,
                    std::slice::from_raw_parts_mut(to.cast(), len),
                    std::slice::from_raw_parts(from.cast(), len),
                    len,
                )
            };
            run(RowOp::Softmax);
            check(&mut |x| x.exp() / powers);
            run(RowOp::Norm { centred: true, eps: 0.5, weight: None, bias: None });
            check(&mut |x| (x - mean) / deviation);
            scan::scan(Elem::F32, false, isa).unwrap()(Lanes {
                out: to,
                input: from,
                len,
                count: 1,
                pitch: 1,
            });
            check(&mut |x| {
                sum += x;
                sum
            });
        }
    });
}

#[test]
fn picks() {
    each_case(|_, [input, output, ..], rng, len, place| {
        let width = [1, 2, 3, 4, 8, 16][rng.below(6)];
        let (data, flags): (Vec<u8>, Vec<u8>) = (
            (0..len * width).map(|_| rng.next() as u8).collect(),
            (0..len).map(|_| rng.below(3) as u8).collect(),
        );
        let mut positions: Vec<i64> = (0..len)
            .filter(|&at| flags[at] != 0)
            .map(|at| at as i64 - (at % 2 * len) as i64)
            .collect();
        let want: Vec<u8> = (0..len)
            .filter(|&at| flags[at] != 0)
            .flat_map(|at| &data[at * width..][..width])
            .copied()
            .collect();
        let (source, blank) = (
            Rect { ptr: input.put(&data, place), row: width as isize, col: 0 },
            vec![0; want.len()],
        );
        // SAFETY: the output has room for each position, and a bad one is refused before it is used.
        unsafe {
            pick::masked(output.put(&blank, place), positions.len(), source.ptr, &flags, width);
            assert_eq!(output.get(want.len(), place), want);
            assert!(pick::rows(output.put(&blank, place), source, len, &positions, width));
            assert_eq!(output.get(want.len(), place), want);
            positions.push([len as i64, -1 - len as i64, i64::MIN, i64::MAX][rng.below(4)]);
            assert!(!pick::rows(output.put(&blank, place), source, len, &positions, width));
        }
    });
}
