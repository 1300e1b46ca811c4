//! The slice kernels between guard pages, at every length and misalignment around the vector widths.
//! Each must give what it gives for one element at a time, or what a plain loop does.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::Elem::{self, *};
use ndrs_kernels::{Extents, Isa, Kernel, Run, arith, cast, compare, fold, lookup, math};

const ELEMS: [Elem; 17] =
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, E4M3, E5M2, F16, Bf16, F32, F64, C64, C128];

/// Each instruction set with each type.
fn isas_and_elems() -> impl Iterator<Item = (Isa, Elem)> {
    Isa::available().into_iter().flat_map(|isa| ELEMS.map(|elem| (isa, elem)))
}

/// Each length against each guard.
fn lengths_and_places() -> impl Iterator<Item = (usize, Against)> {
    lengths().flat_map(|len| PLACES.map(|place| (len, place)))
}

/// The bytes of `len` random elements.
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
fn with_one_nan(elem: Elem, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for item in bytes.chunks_mut(elem.width()) {
        let is_nan = match elem {
            F32 => f32::from_ne_bytes(item.try_into().unwrap()).is_nan(),
            F64 => f64::from_ne_bytes(item.try_into().unwrap()).is_nan(),
            _ => false,
        };
        if is_nan {
            item.fill(0xff);
        }
    }
    bytes
}

/// Checks elementwise kernels, and counts them.
struct ElementwiseChecker {
    inputs: [Arena; 3],
    output: Arena,
    rng: Rng,
    checked: usize,
}

impl ElementwiseChecker {
    /// Checks that a kernel, if there is one, gives for any run what it gives one element at a time.
    fn check(&mut self, name: &str, kernel: Option<Kernel>, inputs: &[Elem], output: Elem) {
        let Some(kernel) = kernel else { return };
        let longest = lengths().max().unwrap();
        let data: Vec<_> =
            inputs.iter().map(|&elem| random(&mut self.rng, elem, longest)).collect();
        let mut args = [std::ptr::null(); 3];

        let mut expected = vec![0; longest * output.width()];
        for (index, out) in expected.chunks_mut(output.width()).enumerate() {
            for (number, elem) in inputs.iter().enumerate() {
                args[number] = data[number][index * elem.width()..].as_ptr();
            }
            // SAFETY: each pointer that the kernel uses is to one element.
            unsafe { kernel(Run { out: out.as_mut_ptr(), args, len: 1 }) };
        }
        let expected = with_one_nan(output, &expected);

        for (len, place) in lengths_and_places() {
            for (number, elem) in inputs.iter().enumerate() {
                args[number] = self.inputs[number].put(&data[number][..len * elem.width()], place);
            }
            let bytes = len * output.width();
            let out = self.output.put(&vec![0x5a; bytes], place);
            // SAFETY: each buffer holds `len` elements.
            unsafe { kernel(Run { out, args, len }) };
            let got = with_one_nan(output, &self.output.get(bytes, place));
            assert_eq!(got, expected[..bytes], "{name} of {inputs:?}, {len} at {place:?}");
        }
        self.checked += 1;
    }
}

type FindKernel = fn(Elem, Isa) -> Option<Kernel>;

macro_rules! named {
    ($module:ident: $($name:ident)+) => { [$((stringify!($name), $module::$name as FindKernel)),+] };
}

#[test]
fn ops() {
    let unary = named!(arith: negative square reciprocal identity zero sign floor ceil trunc abs sqrt round bitwise_invert);
    let functions =
        named!(math: exp log tanh erf sigmoid silu gelu gelu_tanh sin cos expm1 log1p tan);
    let binary = named!(arith: add subtract multiply divide copysign nextafter maximum minimum floor_divide remainder
        bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift);
    let comparisons = named!(compare: equal not_equal less less_equal greater greater_equal);
    let mut checker = ElementwiseChecker {
        inputs: std::array::from_fn(|_| Arena::new()),
        output: Arena::new(),
        rng: Rng(7),
        checked: 0,
    };
    for (isa, elem) in isas_and_elems() {
        let mut check = |ops: &[(&str, FindKernel)], inputs: &[Elem], output| {
            for (name, find) in ops {
                checker.check(name, find(elem, isa), inputs, output);
            }
        };
        check(&unary, &[elem], elem);
        check(&functions, &[elem], elem);
        check(&binary, &[elem, elem], elem);
        check(&named!(math: pow atan2 hypot), &[elem, elem], elem);
        check(&comparisons, &[elem, elem], Bool);
        check(&named!(compare: isnan isinf isfinite signbit), &[elem], Bool);
        check(&named!(arith: select), &[Bool, elem, elem], elem);
        check(&named!(cast: odd), &[elem], F32);
        check(&named!(cast: e4m3_or_nan), &[elem], E4M3);
        for to in ELEMS {
            checker.check("cast", cast::cast(elem, to, isa), &[elem], to);
        }
    }
    assert!(checker.checked > 400 * Isa::available().len());
}

/// Elements to fold. Floats are small whole numbers, which add up exactly in any order, but for the
/// one at `arbitrary`, which may be anything.
fn fold_input(rng: &mut Rng, elem: Elem, len: usize, arbitrary: Option<usize>) -> Vec<u8> {
    const NUMBERS: [f32; 5] = [0.0, -0.0, 0.0, 3.0, -7.0];
    // Some runs have only zeros, so that their signs decide the result.
    let choices = if len.is_multiple_of(3) { 3 } else { NUMBERS.len() };
    let mut data = random(rng, elem, len);
    for (index, item) in data.chunks_mut(elem.width()).enumerate() {
        let number = NUMBERS[rng.below(choices)];
        match elem {
            _ if Some(index) == arbitrary => {}
            F32 => item.copy_from_slice(&number.to_ne_bytes()),
            F64 => item.copy_from_slice(&f64::from(number).to_ne_bytes()),
            _ => {}
        }
    }
    data
}

/// Checks a fold's quick kernels against merging one value at a time.
fn check_fold(
    fold: fold::Fold,
    elem: Elem,
    data: &[u8],
    [input, totals]: &mut [Arena; 2],
    place: Against,
    note: &str,
) {
    let width = elem.width();
    let len = data.len() / width;
    let values = input.put(data, place).cast_const();
    let total_width = fold.total_width;
    // What `write` leaves in `count` totals that start as junk.
    let mut totals_after = |count: usize, write: &dyn Fn(*mut u8)| {
        write(totals.put(&vec![0x5a; count * total_width], place));
        with_one_nan(elem, &totals.get(count * total_width, place))
    };
    let merge_each_value = |out: *mut u8, Extents { outer, len, inner }| {
        // SAFETY: there is a total for each lane, and each value lies within the data.
        unsafe {
            (fold.clear)(Run { out, args: [values; 3], len: outer * inner });
            for index in 0..outer * len * inner {
                let lane = index / (len * inner) * inner + index % inner;
                (fold.merge_values)(fold::Rows {
                    totals: out.add(lane * total_width),
                    start: fold::Start::Totals,
                    values: values.add(index * width),
                    pitch: 0,
                    rows: 1,
                    cols: 1,
                });
            }
        }
    };

    let mut shapes = Vec::new();
    for inner in [1, 3, len.div_ceil(17), len.div_ceil(9), len] {
        shapes.push(Extents { outer: 1, len: len / inner, inner });
    }
    for (lane_len, inner) in [(3, 1), (17, 1), (2, 3), (3, 4)] {
        shapes.push(Extents { outer: len / (lane_len * inner), len: lane_len, inner });
    }
    for extents in shapes.into_iter().filter(|extents| extents.size() > 0) {
        let count = extents.outer * extents.inner;
        // SAFETY: the extents cover no more than the data, and there is a total for each lane.
        let got = totals_after(count, &|out| unsafe { fold.lanes(out, values, extents) });
        let want = totals_after(count, &|out| merge_each_value(out, extents));
        assert_eq!(got, want, "{note}, {extents:?}");
    }
}

#[test]
fn folds() {
    let mut arenas = [Arena::new(), Arena::new()];
    let mut rng = Rng(7);
    for (isa, elem) in isas_and_elems().filter(|(_, elem)| !matches!(elem, C64 | C128)) {
        // Only a sum's result depends on its order, and so it alone needs whole numbers throughout.
        let folds = [
            ("sum", fold::sum(elem, isa), false),
            ("squares", fold::sum_of_squares(elem, isa), false),
            ("magnitudes", fold::sum_of_magnitudes(elem, isa), false),
            ("widening sum", fold::widening_sum(elem, I64, isa), true),
            ("min", fold::min(elem, isa), true),
            ("max", fold::max(elem, isa), true),
            ("max_abs", fold::max_abs(elem, isa), true),
            ("nan_sum", fold::nan_sum(elem, isa), false),
            ("nan_min", fold::nan_min(elem, isa), true),
            ("nan_max", fold::nan_max(elem, isa), true),
        ];
        for (name, fold, takes_any_value) in folds {
            let Some(fold) = fold else { continue };
            for (len, place) in lengths().chain([1031, 4100]).zip(PLACES.into_iter().cycle()) {
                let arbitrary = (takes_any_value && rng.below(2) == 0).then(|| rng.below(len));
                let data = fold_input(&mut rng, elem, len, arbitrary);
                let note = format!("{name} of {len} {elem:?} on {isa:?}");
                check_fold(fold, elem, &data, &mut arenas, place, &note);
            }
        }
    }
}

/// Checks a kernel that looks up entries of `width` bytes in `banks` tables, which elements take in turn.
fn check_lookup(
    kernel: Kernel,
    width: usize,
    banks: usize,
    arenas: &mut [Arena; 4],
    rng: &mut Rng,
) {
    let [index_arena, table_arena, base_arena, out_arena] = arenas;
    let table = random(rng, U8, banks * 256 * width);
    for (len, place) in lengths_and_places() {
        let indices = random(rng, U8, len);
        let mut bases = vec![];
        let mut expected = vec![];
        for (position, &index) in indices.iter().enumerate() {
            let base = position % banks * 256;
            bases.extend((base as u16).to_ne_bytes());
            expected.extend_from_slice(&table[(base + usize::from(index)) * width..][..width]);
        }
        let args = [
            index_arena.put(&indices, place).cast_const(),
            table_arena.put(&table, place).cast_const(),
            base_arena.put(&bases, place).cast_const(),
        ];
        let out = out_arena.put(&vec![0; len * width], place);
        // SAFETY: the table has 256 entries for each base, and the rest have `len` elements.
        unsafe { kernel(Run { out, args, len }) };
        assert_eq!(out_arena.get(len * width, place), expected, "{len} of width {width}");
    }
}

#[test]
fn wide_look_ups() {
    let mut index_arena = Arena::new();
    let mut out_arena = Arena::new();
    let mut rng = Rng(7);
    for width in [1, 2, 4] {
        let kernel = lookup::wide(width).unwrap();
        let table = random(&mut rng, U8, width << 16);
        for (len, place) in lengths_and_places() {
            let indices = random(&mut rng, U16, len);
            let mut expected = vec![];
            for &index in indices.as_chunks().0 {
                let start = usize::from(u16::from_le_bytes(index)) * width;
                expected.extend_from_slice(&table[start..][..width]);
            }
            let args =
                [index_arena.put(&indices, place).cast_const(), table.as_ptr(), table.as_ptr()];
            let out = out_arena.put(&vec![0; len * width], place);
            // SAFETY: the table has 65,536 entries, and the indices and the output have `len` elements.
            unsafe { kernel(Run { out, args, len }) };
            assert_eq!(out_arena.get(len * width, place), expected, "{len} of width {width}");
        }
    }
}

#[test]
fn look_ups() {
    let mut arenas = std::array::from_fn(|_| Arena::new());
    let mut rng = Rng(7);
    for width in [1, 2, 4, 8, 16] {
        for isa in Isa::available() {
            check_lookup(lookup::single(width, isa).unwrap(), width, 1, &mut arenas, &mut rng);
        }
        check_lookup(lookup::banked(width).unwrap(), width, 3, &mut arenas, &mut rng);
    }
}
