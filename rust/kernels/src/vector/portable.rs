//! Vectors as arrays, for the baseline.

use super::interface::vector;
use crate::narrow::*;

#[derive(Clone, Copy)]
pub(crate) struct F32x4([f32; 4]);

#[inline(always)]
fn map<A: Copy, B>(x: [A; 4], f: impl Fn(A) -> B) -> [B; 4] {
    [f(x[0]), f(x[1]), f(x[2]), f(x[3])]
}

#[inline(always)]
fn zip(a: [f32; 4], b: [f32; 4], f: impl Fn(f32, f32) -> f32) -> [f32; 4] {
    [f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])]
}

impl super::lanes::Lanes for F32x4 {}

vector! {
    F32x4: 4;
    splat(value) = [value; 4];
    mul_add(a, b, c) = zip(zip(a, b, |a, b| a * b), c, |product, c| product + c);
    if_less(a, b, then, otherwise) = map([0, 1, 2, 3], |i| if a[i] < b[i] { then[i] } else { otherwise[i] });
    look_up(table, indices) = indices.map(|index| table[index as usize % 16]);
    load_i4(from, scale) = {
        let codes = [*from & 15, *from >> 4, *from.add(1) & 15, *from.add(1) >> 4];
        zip(map(codes, f32::from), scale, |code, scale| (code - 8.0) * scale)
    };
    loads(from) {
        load_f32 = from.cast::<[f32; 4]>().read_unaligned();
        load_f16 = map(from.cast::<[u16; 4]>().read_unaligned(), from_f16);
        load_bf16 = map(from.cast::<[u16; 4]>().read_unaligned(), from_bf16);
        load_u8 = map(from.cast::<[u8; 4]>().read_unaligned(), f32::from);
        load_i8 = map(from.cast::<[i8; 4]>().read_unaligned(), f32::from);
        load_u16 = map(from.cast::<[u16; 4]>().read_unaligned(), f32::from);
        load_i16 = map(from.cast::<[i16; 4]>().read_unaligned(), f32::from);
        load_e4m3 = map(from.cast::<[u8; 4]>().read(), from_e4m3);
        load_e5m2 = map(from.cast::<[u8; 4]>().read(), from_e5m2);
    }
    stores(v, to, STREAM) {
        store_f32 = to.cast::<[f32; 4]>().write_unaligned(v);
        store_f16 = to.cast::<[u16; 4]>().write_unaligned(map(v, to_f16));
        store_bf16 = to.cast::<[u16; 4]>().write_unaligned(map(v, to_bf16));
        store_u8 = to.cast::<[u8; 4]>().write_unaligned(map(v, |x| x as u8));
        store_i8 = to.cast::<[i8; 4]>().write_unaligned(map(v, |x| x as i8));
        store_e4m3 = to.cast::<[u8; 4]>().write_unaligned(map(v, to_e4m3::<true>));
    }
    binary(a, b) {
        add = zip(a, b, |a, b| a + b);
        sub = zip(a, b, |a, b| a - b);
        mul = zip(a, b, |a, b| a * b);
        div = zip(a, b, |a, b| a / b);
        at_most = zip(a, b, |a, b| if b < a { b } else { a });
        at_least = zip(a, b, |a, b| if b > a { b } else { a });
        or_nan = zip(a, b, |a, b| if b.is_nan() { b } else { a });
    }
    unary(x) {
        in_i4_order = x;
        neg = map(x, |x| -x);
        abs = map(x, f32::abs);
        sqrt = map(x, f32::sqrt);
        round = map(x, f32::round_ties_even);
    }
}
