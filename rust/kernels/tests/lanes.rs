//! The kernels that work along rows and lanes, between guard pages, against plain loops.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::narrow::{from_e4m3, from_e5m2, to_bf16, to_f16};
use ndrs_kernels::packed::{Code, Packing};
use ndrs_kernels::product::{Linear, Operand, Product, Weights};
use ndrs_kernels::rows::{self, Norm, NormKind, Softmax};
use ndrs_kernels::scan::{self, Scan};
use ndrs_kernels::search::{self, Extreme};
use ndrs_kernels::sort::{self, Direction};
use ndrs_kernels::{Elem, Extents, Isa, Output, Plain, Strided, Tally, Tiles, Tiling};
use ndrs_kernels::{nonzero, pick};
use std::cmp::Ordering;
use std::fmt::Debug;
use std::mem::MaybeUninit;

/// An arena, and the guard that its buffers touch. These kernels need alignment, so there is no gap.
struct Guarded {
    arena: Arena,
    place: Against,
}

impl Guarded {
    /// A copy of `values` against the guard.
    fn copy<T: Plain>(&mut self, values: &[T]) -> &mut [T] {
        let start = self.arena.put(as_bytes(values), self.place);
        // SAFETY: the arena has just put these values there, aligned since both of its ends are.
        unsafe { std::slice::from_raw_parts_mut(start.cast(), values.len()) }
    }

    /// What `kernel` writes to an output of `len` elements, all of which it must count as written.
    fn output<T: Plain>(&mut self, len: usize, kernel: impl FnOnce(Output<T>)) -> Vec<T> {
        let bytes = len * size_of::<T>();
        let start = self.arena.put(&vec![0x5a; bytes], self.place);
        // SAFETY: the arena has just made that much room there, aligned since both of its ends are.
        let slots = unsafe { std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<T>>(), len) };
        let tally = Tally::default();
        kernel(Output::new(slots, &tally));
        assert_eq!(tally.into_bytes(), bytes);
        let written = self.arena.get(bytes, self.place);
        // SAFETY: each chunk has the size of a `T`, and any bytes are one.
        let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
        written.chunks(size_of::<T>()).map(read).collect()
    }
}

fn as_bytes<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: a plain type has no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// A view of `bytes` whose strides are not negative.
fn strided<'a>(
    bytes: &'a [u8],
    shape: &'a [usize],
    strides: &'a [isize],
    itemsize: usize,
) -> Strided<'a> {
    let last: usize = shape.iter().zip(strides).map(|(n, &stride)| (n - 1) * stride as usize).sum();
    assert!(last + itemsize <= bytes.len());
    // SAFETY: the last element has just been checked to be within the borrowed bytes.
    unsafe { Strided::new(bytes.as_ptr(), shape, strides, itemsize) }
}

/// Runs `test` for each instruction set and length, against each guard.
fn each_case(mut test: impl FnMut(Isa, &mut [Guarded; 4], &mut Rng, usize)) {
    let mut buffers =
        std::array::from_fn(|_| Guarded { arena: Arena::new(), place: Against::Start });
    let mut rng = Rng(3);
    for isa in Isa::available() {
        for len in lengths().chain([600, 1100, 5003]) {
            for place in [Against::Start, Against::End(0)] {
                for buffer in &mut buffers {
                    buffer.place = place;
                }
                test(isa, &mut buffers, &mut rng, len);
            }
        }
    }
}

/// The order in which NaN is the greatest.
#[allow(clippy::eq_op)]
fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    a.partial_cmp(b).unwrap_or((a != a).cmp(&(b != b)))
}

#[allow(clippy::eq_op)]
fn check_sorts_and_searches<T: Plain + PartialOrd + Debug>(
    isa: Isa,
    elem: Elem,
    [input, output, ..]: &mut [Guarded; 4],
    values: &[T],
) {
    let len = values.len();
    let cases =
        [(Direction::Ascending, Extreme::Least), (Direction::Descending, Extreme::Greatest)];
    for (direction, extreme) in cases {
        let note = format!("{len} of {elem:?}, {direction:?} on {isa:?}");
        let mut order: Vec<i64> = (0..len as i64).collect();
        order.sort_by(|&a, &b| {
            let ascending = compare(&values[a as usize], &values[b as usize]);
            if direction == Direction::Ascending { ascending } else { ascending.reverse() }
        });
        let bytes = input.copy(as_bytes(values));

        let argsort =
            |out: Output<i64>| sort::argsort(isa, elem, direction, bytes, len, None, out).unwrap();
        assert_eq!(output.output(len, argsort), order, "{note}");

        let best = values.iter().position(|x| x != x).map_or(order[0], |nan| nan as i64);
        let found = output.output(1, |mut out| {
            search::along_rows(isa, elem, extreme, bytes, len, &mut out);
        });
        assert_eq!(found, [best], "{note}");

        sort::sort(isa, elem, direction, bytes, len).unwrap();
        let sorted = output.output::<T>(len, |out| out.cast().write_slice(bytes));
        for (got, &position) in sorted.iter().zip(&order) {
            assert!(compare(got, &values[position as usize]).is_eq(), "{note}");
        }
        // This checks the bytes around the sorted ones.
        input.arena.get(size_of_val(values), input.place);
    }
}

#[test]
#[allow(clippy::unnecessary_cast)]
fn sorts_and_searches() {
    each_case(|isa, buffers, rng, len| {
        macro_rules! check {
            ($($T:ident $elem:ident),+) => {$(
                let pattern = rng.below(6);
                let value = |index: usize| match pattern {
                    0 => rng.float() as $T,
                    1 => rng.below(3) as $T,
                    2 => index as $T,
                    3 => [$T::MAX, $T::MAX, $T::MIN][rng.below(3)],
                    _ => rng.next() as i64 as $T,
                };
                let values: Vec<$T> = (0..len).map(value).collect();
                check_sorts_and_searches(isa, Elem::$elem, buffers, &values);
            )+};
        }
        check!(u8 U8, i16 I16, u32 U32, i32 I32, i64 I64, u64 U64, f32 F32, f64 F64);
    });
}

#[test]
fn scans_and_searches_along_columns() {
    each_case(|isa, [input, output, ..], rng, inner| {
        let extents = Extents { outer: 1 + rng.below(2), len: 1 + rng.below(3), inner };
        let values: Vec<f32> = (0..extents.size()).map(|_| rng.below(5) as f32).collect();
        let mut sums = values.clone();
        let mut positions = vec![];
        for matrix in sums.chunks_mut(extents.len * inner) {
            for col in 0..inner {
                let first_greatest = (0..extents.len)
                    .rev()
                    .max_by(|a, b| compare(&matrix[a * inner + col], &matrix[b * inner + col]));
                positions.push(first_greatest.unwrap() as i64);
            }
            for index in inner..matrix.len() {
                matrix[index] += matrix[index - inner];
            }
        }
        let bytes = input.copy(as_bytes(&values));
        let scanned = output.output::<f32>(values.len(), |out| {
            let tiles = Tiles::new(out.cast(), extents.tiling().in_bytes(4));
            scan::along_columns(isa, Elem::F32, Scan::Sum, bytes, tiles);
        });
        assert_eq!(scanned, sums, "{extents:?} on {isa:?}");
        let found = output.output(positions.len(), |out| {
            let tiles = Tiles::new(out, Extents { len: 1, ..extents }.tiling());
            search::along_columns(isa, Elem::F32, Extreme::Greatest, bytes, extents.len, tiles);
        });
        assert_eq!(found, positions, "{extents:?} on {isa:?}");
    });
}

#[test]
fn products_in_either_order() {
    // Products of small integers are exact in each of these types.
    let encode = |elem: Elem, values: &[i8]| {
        let bytes_of = |&value: &i8| match elem {
            Elem::F16 => to_f16(value.into()).to_ne_bytes().to_vec(),
            Elem::Bf16 => to_bf16(value.into()).to_ne_bytes().to_vec(),
            Elem::F32 => f32::from(value).to_ne_bytes().to_vec(),
            Elem::F64 => f64::from(value).to_ne_bytes().to_vec(),
            Elem::I32 => i32::from(value).to_ne_bytes().to_vec(),
            _ => i64::from(value).to_ne_bytes().to_vec(),
        };
        values.iter().flat_map(bytes_of).collect::<Vec<u8>>()
    };
    each_case(|isa, [left_buffer, right_buffer, output, _], rng, len| {
        let elem =
            [Elem::F16, Elem::Bf16, Elem::F32, Elem::F64, Elem::I32, Elem::I64][rng.below(6)];
        let most = (16_000 / len).min(40);
        let mut extents = [len, 1 + rng.below(most), 1 + rng.below(most)];
        extents.rotate_left(rng.below(3));
        let [rows, depth, cols] = extents;
        let mut matrix = |rows: usize, cols: usize| {
            let values: Vec<i8> = (0..rows * cols).map(|_| rng.below(7) as i8 - 3).collect();
            (values, [[cols, 1], [1, rows]][rng.below(2)])
        };
        let (left, left_steps) = matrix(rows, depth);
        let (right, right_steps) = matrix(depth, cols);
        let width = elem.width();
        let shapes = [[rows, depth], [depth, cols]];
        let strides =
            [left_steps, right_steps].map(|steps| steps.map(|step| (step * width) as isize));
        let operand = |bytes, side: usize| Operand {
            elem,
            array: strided(bytes, &shapes[side], &strides[side], width),
        };
        let left_operand = operand(left_buffer.copy(&encode(elem, &left)), 0);
        let right_operand = operand(right_buffer.copy(&encode(elem, &right)), 1);
        let product = Product::new(isa, left_operand, right_operand, &[], 1);
        let tiling = product.tiling(1 + rng.below(3));
        let sum_width = width.max(4);
        let results = output.output::<u8>(rows * cols * sum_width, |out| {
            product.fill(Tiles::new(out, tiling));
        });
        for (index, bytes) in results.chunks(sum_width).enumerate() {
            let got = match elem {
                Elem::F64 => f64::from_ne_bytes(bytes.try_into().unwrap()),
                Elem::I32 => i32::from_ne_bytes(bytes.try_into().unwrap()).into(),
                Elem::I64 => i64::from_ne_bytes(bytes.try_into().unwrap()) as f64,
                _ => f32::from_ne_bytes(bytes.try_into().unwrap()).into(),
            };
            let term = |step: usize| {
                let factor = left[index / cols * left_steps[0] + step * left_steps[1]];
                f64::from(factor * right[step * right_steps[0] + index % cols * right_steps[1]])
            };
            assert_eq!(got, (0..depth).map(term).sum(), "{elem:?} {extents:?} on {isa:?}");
        }
    });
}

#[test]
fn products_with_packed_weights() {
    each_case(|isa, [code_buffer, scale_buffer, input_buffer, output], rng, cols| {
        let code = [Code::I8, Code::I4, Code::E4M3, Code::E5M2][rng.below(4)];
        let most = (32_000 / cols).min(30);
        let input_count = 1 + rng.below(most);
        let rows = 1 + rng.below(most);
        let block_rows = 1 + rng.below(3);
        let block_cols = [16, 48, cols][rng.below(3)].min(cols);
        let blocks_across = cols.div_ceil(block_cols);
        let row_bytes = if code == Code::I4 { cols.div_ceil(2) } else { cols };
        // Clearing one bit keeps fp8 finite.
        let mask = if matches!(code, Code::I8 | Code::I4) { 0xff } else { 0xbf };
        let codes: Vec<u8> = (0..rows * row_bytes).map(|_| rng.next() as u8 & mask).collect();
        let mut floats =
            |len: usize| (0..len).map(|_| rng.below(17) as f32 / 4.0 - 2.0).collect::<Vec<_>>();
        let inputs = floats(input_count * cols);
        let scales = floats(rows.div_ceil(block_rows) * blocks_across);
        let weight = |row: usize, col: usize| {
            let row_codes = &codes[row * row_bytes..];
            let level = match code {
                Code::I8 => f32::from(row_codes[col] as i8),
                Code::I4 => f32::from(row_codes[col / 2] >> (col % 2 * 4) & 15) - 8.0,
                Code::E4M3 => from_e4m3(row_codes[col]),
                Code::E5M2 => from_e5m2(row_codes[col]),
            };
            level * scales[row / block_rows * blocks_across + col / block_cols]
        };
        let weights = Weights::Packed {
            packing: Packing { code, rows, cols, block_rows, block_cols },
            codes: code_buffer.copy(&codes),
            scales: scale_buffer.copy(&scales),
        };
        let tiling = Tiling {
            matrices: 1,
            rows: input_count,
            cols: rows,
            tile_rows: 1 + rng.below(6),
            tile_cols: 1 + rng.below(6),
        };
        let results = output.output(input_count * rows, |out| {
            Linear::new(isa, input_buffer.copy(&inputs), weights).fill(Tiles::new(out, tiling));
        });
        for (index, got) in results.into_iter().enumerate() {
            let input = &inputs[index / rows * cols..];
            let terms = (0..cols).map(|col| f64::from(input[col] * weight(index % rows, col)));
            let tolerance = 1e-6 * terms.clone().map(f64::abs).sum::<f64>();
            let error = (f64::from(got) - terms.sum::<f64>()).abs();
            assert!(error <= tolerance, "{code:?} {cols} on {isa:?}");
        }
    });
}

#[test]
fn softmax_norms_and_scans() {
    each_case(|isa, [input, output, ..], rng, len| {
        let values: Vec<f32> = (0..len).map(|_| rng.below(64) as f32 / 8.0).collect();
        let row: &[f32] = input.copy(&values);
        let total = |term: &dyn Fn(f64) -> f64| values.iter().map(|&x| term(x.into())).sum::<f64>();
        let check = |got: Vec<f32>, want: &mut dyn FnMut(f64) -> f64| {
            for (got, &x) in got.into_iter().zip(&values) {
                assert!((f64::from(got) - want(x.into())).abs() < 1e-5, "{len} on {isa:?}");
            }
        };

        let sum_of_powers = total(&f64::exp);
        let softmax = output.output(len, |out| rows::softmax(isa, Softmax::Plain, row, len, out));
        check(softmax, &mut |x| x.exp() / sum_of_powers);

        let mean = total(&|x| x) / len as f64;
        let deviation = (total(&|x| (x - mean).powi(2)) / len as f64 + 0.5).sqrt();
        let norm = Norm { kind: NormKind::Layer, eps: 0.5, weight: None, bias: None };
        let normalised = output.output(len, |out| rows::norm(isa, norm, row, len, out));
        check(normalised, &mut |x| (x - mean) / deviation);

        let sums = output.output::<f32>(len, |out| {
            scan::along_rows(isa, Elem::F32, Scan::Sum, as_bytes(row), len, out.cast());
        });
        let mut sum = 0.0;
        check(sums, &mut |x| {
            sum += x;
            sum
        });
    });
}

#[test]
fn picks() {
    each_case(|_, [input, output, ..], rng, len| {
        let itemsize = [1, 2, 3, 4, 8, 16][rng.below(6)];
        let data: Vec<u8> = (0..len * itemsize).map(|_| rng.next() as u8).collect();
        let flags: Vec<u8> = (0..len).map(|_| rng.below(3) as u8).collect();
        let mut positions = vec![];
        let mut picked = vec![];
        for index in (0..len).filter(|&index| flags[index] != 0) {
            positions.push(index as i64);
            picked.extend_from_slice(&data[index * itemsize..][..itemsize]);
        }
        assert_eq!(nonzero::count(&flags), positions.len());
        let axis = nonzero::Axis { extent: len, stride: 1 };
        let found = output.output(positions.len(), |out| nonzero::positions(&flags, 0, axis, out));
        assert_eq!(found, positions);

        let values = input.copy(&data);
        let masked = output.output(picked.len(), |out| pick::masked(values, itemsize, &flags, out));
        assert_eq!(masked, picked);

        for position in positions.iter_mut().step_by(2) {
            *position -= len as i64;
        }
        let shape = [len];
        let strides = [itemsize as isize];
        let source = strided(values, &shape, &strides, itemsize);
        let rows = output.output(picked.len(), |out| pick::rows(source, &positions, out).unwrap());
        assert_eq!(rows, picked);

        positions.push([len as i64, -1 - len as i64, i64::MIN, i64::MAX][rng.below(4)]);
        let mut room = vec![MaybeUninit::uninit(); positions.len() * itemsize];
        let tally = Tally::default();
        let refused = pick::rows(source, &positions, Output::new(&mut room, &tally));
        assert_eq!(refused, Err(pick::OutOfBounds));
    });
}
