//! The slice kernels between guard pages, at every length and misalignment around the vector widths.
//! Each must give what it gives for one element at a time, or what a plain loop does.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::Elem::{self, *};
use ndrs_kernels::copy::Rect;
use ndrs_kernels::{Isa, Kernel, Run, arith, cast, compare, fold, lookup, math};

const ELEMS: [Elem; 17] =
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, E4M3, E5M2, F16, Bf16, F32, F64, C64, C128];

fn random(rng: &mut Rng, elem: Elem, len: usize) -> Vec<u8> {
    match elem {
        F32 => (0..len).flat_map(|_| rng.float().to_ne_bytes()).collect(),
        F64 => (0..len).flat_map(|_| f64::from(rng.float()).to_ne_bytes()).collect(),
        _ => (0..len * elem.width())
            .map(|_| if rng.below(4) == 0 { 0 } else { rng.next() as u8 })
            .collect(),
    }
}

/// The bytes, with one pattern for every NaN.
fn settled(elem: Elem, bytes: &[u8]) -> Vec<u8> {
    let is_nan = |item: &[u8]| match elem {
        F32 => f32::from_ne_bytes(item.try_into().unwrap()).is_nan(),
        F64 => f64::from_ne_bytes(item.try_into().unwrap()).is_nan(),
        _ => false,
    };
    bytes
        .chunks(elem.width())
        .flat_map(|item| if is_nan(item) { &[0xff; 8][..item.len()] } else { item })
        .copied()
        .collect()
}

struct Bench([Arena; 4], Rng);

impl Bench {
    fn new() -> Bench {
        Bench(std::array::from_fn(|_| Arena::new()), Rng(7))
    }

    fn elementwise(
        &mut self,
        name: &str,
        kernel: Option<Kernel>,
        inputs: &[Elem],
        output: Elem,
    ) -> usize {
        let Some(kernel) = kernel else { return 0 };
        let longest = lengths().max().unwrap();
        let data: Vec<_> = inputs.iter().map(|&elem| random(&mut self.1, elem, longest)).collect();
        let mut want = vec![0; longest * output.width()];
        for (at, out) in want.chunks_mut(output.width()).enumerate() {
            let args = std::array::from_fn(|k| {
                data[k % data.len()][at * inputs[k % data.len()].width()..].as_ptr()
            });
            // SAFETY: each pointer is to one element.
            unsafe { kernel(Run { out: out.as_mut_ptr(), args, len: 1 }) };
        }
        let want = settled(output, &want);
        for (len, place) in lengths().flat_map(|len| PLACES.map(|place| (len, place))) {
            let (mut args, bytes) = ([std::ptr::null(); 3], len * output.width());
            for (k, elem) in inputs.iter().enumerate() {
                args[k] = self.0[k].put(&data[k][..len * elem.width()], place);
            }
            // SAFETY: each buffer holds `len` elements.
            unsafe { kernel(Run { out: self.0[3].put(&vec![0x5a; bytes], place), args, len }) };
            assert_eq!(
                settled(output, &self.0[3].get(bytes, place)),
                want[..bytes],
                "{name} of {inputs:?}, {len} at {place:?}"
            );
        }
        1
    }
}

type Find = fn(Elem, Isa) -> Option<Kernel>;

macro_rules! named {
    ($module:ident: $($name:ident)+) => { [$((stringify!($name), $module::$name as Find)),+] };
}

#[test]
fn ops() {
    let unary = named!(arith: negative square reciprocal identity zero sign floor ceil trunc abs sqrt round bitwise_invert);
    let functions =
        named!(math: exp log tanh erf sigmoid silu gelu gelu_tanh sin cos expm1 log1p tan);
    let binary = named!(arith: add subtract multiply divide copysign nextafter maximum minimum floor_divide remainder
        bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift);
    let (mut bench, mut count) = (Bench::new(), 0);
    for (isa, elem) in Isa::available().into_iter().flat_map(|isa| ELEMS.map(|elem| (isa, elem))) {
        let mut check = |list: &[(&str, Find)], inputs: &[Elem], output| {
            count += list
                .iter()
                .map(|(name, find)| bench.elementwise(name, find(elem, isa), inputs, output))
                .sum::<usize>();
        };
        check(&unary, &[elem], elem);
        check(&functions, &[elem], elem);
        check(&binary, &[elem, elem], elem);
        check(
            &named!(compare: equal not_equal less less_equal greater greater_equal),
            &[elem, elem],
            Bool,
        );
        check(&named!(compare: isnan isinf isfinite signbit), &[elem], Bool);
        check(&named!(arith: select), &[Bool, elem, elem], elem);
        check(&named!(cast: odd), &[elem], F32);
        check(&named!(cast: e4m3_or_nan), &[elem], E4M3);
        count += ELEMS
            .iter()
            .map(|&to| bench.elementwise("cast", cast::cast(elem, to, isa), &[elem], to))
            .sum::<usize>();
    }
    assert!(count > 400 * Isa::available().len());
}

#[test]
fn folds() {
    type Fold = fn(Elem, Isa) -> Option<fold::Fold>;
    let Bench([mut input, mut totals, ..], mut rng) = Bench::new();
    for (isa, elem) in Isa::available().into_iter().flat_map(|isa| ELEMS.map(|elem| (isa, elem))) {
        for (which, find) in
            [fold::sum as Fold, fold::min, fold::max, fold::max_abs].into_iter().enumerate()
        {
            let (Some(fold), width) =
                (find(elem, isa).filter(|_| !matches!(elem, C64 | C128)), elem.width())
            else {
                continue;
            };
            for (len, place) in lengths().chain([1031, 4100]).zip(PLACES.into_iter().cycle()) {
                // Small whole numbers add up exactly in any order, and leave a NaN something to hide behind.
                let mut data = random(&mut rng, elem, len);
                let special = if which > 0 && rng.below(2) == 0 { rng.below(len) } else { len };
                for (_, item) in data.chunks_mut(width).enumerate().filter(|&(at, _)| at != special)
                {
                    let number =
                        [0.0, -0.0, 0.0, 3.0, -7.0][rng.below(if len % 3 == 0 { 3 } else { 5 })];
                    match elem {
                        F32 => item.copy_from_slice(&f32::to_ne_bytes(number)),
                        F64 => item.copy_from_slice(&f64::from(number).to_ne_bytes()),
                        _ => {}
                    }
                }
                let from = input.put(&data, place);
                let mut fresh = |len: usize, body: &dyn Fn(*mut u8)| {
                    let out = totals.put(&vec![0; len * width], place);
                    // SAFETY: the totals have room for `len`.
                    unsafe { (fold.clear)(Run { out, args: [from; 3], len }) };
                    body(out);
                    let bytes = settled(elem, &totals.get(len * width, place));
                    if elem == Bool {
                        bytes.iter().map(|&byte| byte.min(1)).collect()
                    } else {
                        bytes
                    }
                };
                // SAFETY: every run and rectangle lies within the data or the totals.
                unsafe {
                    let by_rows = |out, cols: usize| {
                        (0..len / cols).for_each(|row| {
                            (fold.merge)(Run {
                                out,
                                args: [from.add(row * cols * width); 3],
                                len: cols,
                            })
                        })
                    };
                    let across = fresh(1, &|out| (fold.across)(Run { out, args: [from; 3], len }));
                    assert_eq!(
                        across,
                        fresh(1, &|out| by_rows(out, 1)),
                        "fold {which} of {len} {elem:?} on {isa:?}"
                    );
                    for cols in [1, len.div_ceil(17), len.div_ceil(9), len] {
                        let rect =
                            Rect { ptr: from, row: (cols * width) as isize, col: width as isize };
                        assert_eq!(
                            fresh(cols, &|out| (fold.merge_rows)(fold::Rows {
                                totals: out,
                                values: rect,
                                rows: len / cols,
                                cols
                            })),
                            fresh(cols, &|out| by_rows(out, cols))
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn look_ups() {
    let Bench([mut indices, mut table, mut bases, mut out], mut rng) = Bench::new();
    for (isa, width) in
        Isa::available().into_iter().flat_map(|isa| [1, 2, 4, 8, 16].map(|width| (isa, width)))
    {
        for (kernel, banks) in [(lookup::single(width, isa), 1), (lookup::banked(width), 3)] {
            let entries = random(&mut rng, U8, banks * 256 * width);
            for (len, place) in lengths().flat_map(|len| PLACES.map(|place| (len, place))) {
                let (index, base) = (random(&mut rng, U8, len), |at: usize| at % banks * 256);
                let base_bytes: Vec<u8> =
                    (0..len).flat_map(|at| (base(at) as u16).to_ne_bytes()).collect();
                let args = [
                    indices.put(&index, place),
                    table.put(&entries, place),
                    bases.put(&base_bytes, place),
                ]
                .map(<*mut u8>::cast_const);
                // SAFETY: the table has 256 entries for each base, and the rest have `len` elements.
                unsafe {
                    kernel.unwrap()(Run { out: out.put(&vec![0; len * width], place), args, len })
                };
                let want = (0..len).flat_map(|at| {
                    &entries[(base(at) + usize::from(index[at])) * width..][..width]
                });
                assert!(
                    out.get(len * width, place).iter().eq(want),
                    "{len} of width {width} on {isa:?}"
                );
            }
        }
    }
}
