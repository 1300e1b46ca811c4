//! The register machine against scalar Rust, on each instruction set, between guard pages.
#![cfg(unix)]

mod common;

use common::*;
use ndrs_kernels::chain::{self, Code, Instr};
use ndrs_kernels::narrow::*;
use ndrs_kernels::{Isa, copy};

/// Runs `codes` on slots 0, 1 and 2, in every placement, and returns the last slot.
fn run(
    isa: Isa,
    arenas: &mut [Arena; 3],
    codes: &[(Code, u32)],
    slots: [&[u8]; 3],
    len: usize,
) -> Vec<u8> {
    let chain: Vec<Instr> = codes.iter().map(|&(code, slot)| Instr { code, slot }).collect();
    let results = PLACES.map(|place| {
        let pointers = [0, 1, 2].map(|slot| arenas[slot].put(slots[slot], place));
        // SAFETY: each slot holds what its instructions need.
        unsafe { chain::run(isa, &chain, &pointers, len) };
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
                let codes = [(Code::LoadF32, 0), (code, 1), (Code::StoreF32, 2)];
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
            let codes = [(code, 0), (Code::StoreF32, 2)];
            let got = run(isa, arenas, &codes, [&bytes, &[], &vec![0; 4 * len]], len);
            let want: Vec<f32> = bytes.chunks(width).map(load).collect();
            assert_eq!(got, bytes_of(&want), "{code:?} on {isa:?}");
        }
        let codes = [(Code::LoadK, 0), (Code::StoreF32, 2)];
        let got = run(isa, arenas, &codes, [&bytes_of(&[1.5]), &[], &vec![0; 4 * len]], len);
        assert_eq!(got, bytes_of(&vec![1.5; len]));
    });
}

#[test]
fn stores() {
    type Store = fn(f32) -> Vec<u8>;
    let stores: [(Code, Store); _] = [
        (Code::StoreF32, |x| x.to_ne_bytes().into()),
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
                let codes = [(Code::LoadF32, 0), (code, 2)];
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
    let chain = [(Code::LoadF32, 0), (Code::StoreE4M3, 1)].map(|(code, slot)| Instr { code, slot });
    for isa in Isa::available() {
        let mut got = vec![0u8; x.len()];
        // SAFETY: both slots hold that many elements, and the first is only read.
        unsafe {
            chain::run(isa, &chain, &[x.as_ptr().cast_mut().cast(), got.as_mut_ptr()], x.len())
        };
        assert!(got.into_iter().eq(x.iter().copied().map(to_e4m3::<true>)), "{isa:?}");
    }
}
