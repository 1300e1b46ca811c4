//! The register machine against scalar Rust, on each instruction set, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::chain::{self, Code, Instr, LaneType, Streams};
use ndrs_kernels::narrow::*;
use ndrs_kernels::{Elem, Isa, Kernel, Run, arith, compare, copy};

/// As [`run_in`], in float32.
fn run(
    isa: Isa,
    arenas: &mut [Arena; 3],
    codes: &[(Code, u32)],
    slots: [&[u8]; 3],
    len: usize,
) -> Vec<u8> {
    let chain: Vec<Instr> = codes.iter().map(|&(code, slot)| Instr::new(code, slot)).collect();
    run_in(isa, Elem::F32, arenas, &chain, slots, len)
}

/// Runs `chain` on slots 0, 1 and 2, in every placement, and returns the last slot.
fn run_in(
    isa: Isa,
    elem: Elem,
    arenas: &mut [Arena; 3],
    chain: &[Instr],
    slots: [&[u8]; 3],
    len: usize,
) -> Vec<u8> {
    let lane = LaneType::of(elem).unwrap();
    let results = PLACES.map(|place| {
        let pointers = [0, 1, 2].map(|slot| arenas[slot].put(slots[slot], place));
        // Prefetching changes the size of a block, and must change no value.
        let mut streams = Streams::default();
        (0..len as u32 % 4).for_each(|slot| streams.push(slot));
        // SAFETY: each slot holds what its instructions need.
        unsafe { chain::run(isa, lane, chain, &streams, &pointers, len) };
        copy::fence();
        arenas[2].get(slots[2].len(), place)
    });
    assert!(results.iter().all(|result| *result == results[0]));
    results[0].clone()
}

fn each_case(mut test: impl FnMut(Isa, &mut [Arena; 3], &mut Rng, usize)) {
    let mut arenas = [Arena::new(), Arena::new(), Arena::new()];
    let mut rng = Rng(1);
    for isa in Isa::available() {
        println!("testing {}", isa.name());
        for len in lengths() {
            test(isa, &mut arenas, &mut rng, len);
        }
    }
}

#[test]
fn arithmetic() {
    type Scalar = fn(f32, f32) -> f32;
    let ops: [(Code, Scalar); 11] = [
        (Code::Add, |x, y| x + y),
        (Code::Sub, |x, y| x - y),
        (Code::Mul, |x, y| x * y),
        (Code::Div, |x, y| x / y),
        (Code::Min, |x, y| if y < x || y.is_nan() { y } else { x }),
        (Code::Max, |x, y| if y > x || y.is_nan() { y } else { x }),
        (Code::Square, |x, _| x * x),
        (Code::Neg, |x, _| -x),
        (Code::Abs, |x, _| x.abs()),
        (Code::Sqrt, |x, _| x.sqrt()),
        (Code::Round, |x, _| x.round_ties_even()),
    ];
    each_case(|isa, arenas, rng, len| {
        let x: Vec<f32> = (0..len).map(|_| rng.float()).collect();
        let y: Vec<f32> = (0..len).map(|_| rng.float()).collect();
        for (plain, op) in ops {
            for (uniform, swapped) in [(false, false), (false, true), (true, false), (true, true)] {
                let mut code = Some(plain);
                if uniform {
                    code = code.and_then(Code::uniform);
                }
                if swapped {
                    code = code.and_then(Code::swapped);
                }
                let Some(code) = code else { continue };
                let y = if uniform { &y[..1] } else { &y };
                let codes = [(Code::Load, 0), (code, 1), (Code::Store, 2)];
                let got =
                    run(isa, arenas, &codes, [&bytes_of(&x), &bytes_of(y), &vec![0; 4 * len]], len);
                let want = x
                    .iter()
                    .zip(y.iter().cycle())
                    .map(|(&x, &y)| if swapped { op(y, x) } else { op(x, y) });
                assert_eq!(canonical(floats_of(&got)), canonical(want), "{code:?} on {isa:?}");
            }
        }
    });
}

#[test]
fn loads() {
    type Load = fn(&[u8]) -> f32;
    let loads: [(Code, usize, Load); _] = [
        (Code::LoadU8, 1, |b| b[0].into()),
        (Code::LoadI8, 1, |b| (b[0] as i8).into()),
        (Code::LoadE4M3, 1, |b| from_e4m3(b[0])),
        (Code::LoadE5M2, 1, |b| from_e5m2(b[0])),
        (Code::LoadU16, 2, |b| u16::from_ne_bytes([b[0], b[1]]).into()),
        (Code::LoadI16, 2, |b| i16::from_ne_bytes([b[0], b[1]]).into()),
        (Code::LoadF16, 2, |b| from_f16(u16::from_ne_bytes([b[0], b[1]]))),
        (Code::LoadBf16, 2, |b| from_bf16(u16::from_ne_bytes([b[0], b[1]]))),
    ];
    each_case(|isa, arenas, rng, len| {
        for (code, width, load) in loads {
            let bytes: Vec<u8> = (0..len * width).map(|_| rng.next() as u8).collect();
            let codes = [(code, 0), (Code::Store, 2)];
            let got = run(isa, arenas, &codes, [&bytes, &[], &vec![0; 4 * len]], len);
            let want: Vec<f32> = bytes.chunks(width).map(load).collect();
            assert_eq!(got, bytes_of(&want), "{code:?} on {isa:?}");
        }
        let codes = [(Code::LoadK, 0), (Code::Store, 2)];
        let got = run(isa, arenas, &codes, [&bytes_of(&[1.5]), &[], &vec![0; 4 * len]], len);
        assert_eq!(got, bytes_of(&vec![1.5; len]));
    });
}

#[test]
fn stores() {
    type Store = fn(f32) -> Vec<u8>;
    let stores: [(Code, Store); _] = [
        (Code::Store, |x| x.to_ne_bytes().into()),
        (Code::StoreF16, |x| to_f16(x).to_ne_bytes().into()),
        (Code::StoreBf16, |x| to_bf16(x).to_ne_bytes().into()),
        (Code::StoreE4M3, |x| vec![to_e4m3::<true>(x)]),
        (Code::StoreU8, |x| vec![x as u8]),
        (Code::StoreI8, |x| vec![x as i8 as u8]),
    ];
    each_case(|isa, arenas, rng, len| {
        let x: Vec<f32> = (0..len).map(|_| rng.float()).collect();
        for (plain, store) in stores {
            let want: Vec<u8> = x.iter().copied().flat_map(store).collect();
            for code in [Some(plain), plain.streamed()].into_iter().flatten() {
                let codes = [(Code::Load, 0), (code, 2)];
                let got = run(isa, arenas, &codes, [&bytes_of(&x), &[], &vec![0; want.len()]], len);
                assert_eq!(got, want, "{code:?} on {isa:?}");
            }
        }
    });
}

#[test]
fn fp8_at_every_tie_and_beside_it() {
    let ties = (0..=u16::MAX).map(|top| u32::from(top) << 16);
    let x: Vec<f32> =
        ties.flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]).map(f32::from_bits).collect();
    let chain = [(Code::Load, 0), (Code::StoreE4M3, 1)].map(|(code, slot)| Instr::new(code, slot));
    for isa in Isa::available() {
        let mut got = vec![0u8; x.len()];
        // SAFETY: both slots hold that many elements, and the first is only read.
        unsafe {
            chain::run(
                isa,
                LaneType::F32,
                &chain,
                &Streams::default(),
                &[x.as_ptr().cast_mut().cast(), got.as_mut_ptr()],
                x.len(),
            )
        };
        assert!(got.into_iter().eq(x.iter().copied().map(to_e4m3::<true>)), "{isa:?}");
    }
}

/// Elements of any type, many of which are equal, special, or small enough to be shifts.
fn elements(rng: &mut Rng, elem: Elem, len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..len {
        let bits = match elem {
            Elem::F32 => rng.float().to_bits().into(),
            Elem::F64 => f64::from(rng.float()).to_bits(),
            _ if rng.below(2) == 0 => rng.next(),
            _ if rng.below(8) == 0 => 1 << (8 * elem.width() - 1),
            _ => (rng.below(72) as u64).wrapping_sub(4),
        };
        bytes.extend(&bits.to_le_bytes()[..elem.width()]);
    }
    bytes
}

/// The result of a slice kernel whose results are `width` bytes wide.
fn call(kernel: Option<Kernel>, args: [&[u8]; 3], width: usize, len: usize) -> Vec<u8> {
    let mut out = vec![0; width * len];
    // SAFETY: the tests give each kernel `len` elements of its types.
    unsafe { kernel.unwrap()(Run { out: out.as_mut_ptr(), args: args.map(<[u8]>::as_ptr), len }) };
    out
}

/// The bits of each element, with one pattern for every NaN.
fn comparable(elem: Elem, bytes: &[u8]) -> Vec<Option<&[u8]>> {
    let is_nan = |item: &[u8]| match elem {
        Elem::F32 => f32::from_le_bytes(item.try_into().unwrap()).is_nan(),
        Elem::F64 => f64::from_le_bytes(item.try_into().unwrap()).is_nan(),
        _ => false,
    };
    bytes.chunks(elem.width()).map(|item| (!is_nan(item)).then_some(item)).collect()
}

type FindKernel = fn(Elem, Isa) -> Option<Kernel>;

#[test]
fn other_lanes_give_the_bits_of_the_slice_kernels() {
    const SIGNED: &[Elem] = &[Elem::F64, Elem::I32, Elem::I64];
    const INTEGERS: &[Elem] = &[Elem::I32, Elem::I64];
    let ops: [(Code, FindKernel, &[Elem]); _] = [
        (Code::Add, arith::add, SIGNED),
        (Code::Sub, arith::subtract, SIGNED),
        (Code::Mul, arith::multiply, SIGNED),
        (Code::Min, arith::minimum, SIGNED),
        (Code::Max, arith::maximum, SIGNED),
        (Code::Square, arith::square, SIGNED),
        (Code::Neg, arith::negative, SIGNED),
        (Code::Abs, arith::abs, SIGNED),
        (Code::Div, arith::divide, &[Elem::F64]),
        (Code::Sqrt, arith::sqrt, &[Elem::F64]),
        (Code::Round, arith::round, &[Elem::F64]),
        (Code::And, arith::bitwise_and, INTEGERS),
        (Code::Or, arith::bitwise_or, INTEGERS),
        (Code::Xor, arith::bitwise_xor, INTEGERS),
        (Code::Shl, arith::bitwise_left_shift, INTEGERS),
        (Code::Shr, arith::bitwise_right_shift, INTEGERS),
        (Code::ShrUnsigned, arith::bitwise_right_shift, &[Elem::U32, Elem::U64]),
    ];
    each_case(|isa, arenas, rng, len| {
        for (plain, find, elems) in ops {
            let elem = elems[rng.below(elems.len())];
            let x = elements(rng, elem, len);
            let mut y = elements(rng, elem, len);
            let mut code = plain;
            let mut operand = y.clone();
            if let Some(uniform) = code.uniform().filter(|_| rng.below(2) == 0) {
                code = uniform;
                operand.truncate(elem.width());
                y = operand.repeat(len);
            }
            let mut args = [&x[..], &y, &[]];
            if let Some(swapped) = code.swapped().filter(|_| rng.below(2) == 0) {
                code = swapped;
                args.swap(0, 1);
            }
            let want = call(find(elem, Isa::BASELINE), args, elem.width(), len);

            let chain =
                [Instr::new(Code::Load, 0), Instr::new(code, 1), Instr::new(Code::Store, 2)];
            let got = run_in(isa, elem, arenas, &chain, [&x, &operand, &vec![0; x.len()]], len);
            assert_eq!(
                comparable(elem, &got),
                comparable(elem, &want),
                "{code:?} {elem:?} {isa:?}"
            );
        }
    });
}

#[test]
fn choices() {
    let comparisons: [(Code, FindKernel); _] = [
        (Code::TakeIfLess, compare::less),
        (Code::TakeIfLessEqual, compare::less_equal),
        (Code::TakeIfEqual, compare::equal),
    ];
    each_case(|isa, arenas, rng, len| {
        for elem in [Elem::F32, Elem::F64, Elem::I32, Elem::I64] {
            let [x, y, z] = [(); 3].map(|()| elements(rng, elem, len));
            for (take, find) in comparisons {
                let holds = call(find(elem, Isa::BASELINE), [&z, &x, &[]], 1, len);
                for (code, then, otherwise) in [(take, &y, &x), (take.swapped().unwrap(), &x, &y)] {
                    let select = arith::select(elem, Isa::BASELINE);
                    let want = call(select, [&holds, then, otherwise], elem.width(), len);
                    let choose = Instr { compared: [2, 0], ..Instr::new(code, 1) };
                    let chain = [Instr::new(Code::Load, 0), choose, Instr::new(Code::Store, 2)];
                    let got = run_in(isa, elem, arenas, &chain, [&x, &y, &z], len);
                    assert_eq!(got, want, "{code:?} of {elem:?} on {isa:?}");
                }
            }
        }
    });
}
