//! Checks promotion against the sets of values that dtypes hold.

use super::*;

/// Whether every value of `narrow` is exactly a value of `wide`.
fn holds(wide: DType, narrow: DType) -> bool {
    if narrow == DType::Bool || narrow == wide {
        return true;
    }
    if narrow.is_complex() && !wide.is_complex() {
        return false;
    }
    match (wide.real().float_info(), narrow.real().float_info()) {
        (Some(wide), Some(narrow)) => {
            wide.eps <= narrow.eps
                && wide.max >= narrow.max
                && wide.smallest_normal <= narrow.smallest_normal
        }
        (Some(wide), None) => {
            let (_, greatest) = narrow.int_range().unwrap();
            greatest as f64 <= (2.0 / wide.eps).min(wide.max)
        }
        (None, _) => match (wide.int_range(), narrow.int_range()) {
            (Some(wide), Some(narrow)) => wide.0 <= narrow.0 && wide.1 >= narrow.1,
            _ => false,
        },
    }
}

/// The smallest dtype that holds both. An integer is preferred to a float, and a float to a complex
/// type. If none holds both, 64-bit integers are rounded.
fn smallest_holding(a: DType, b: DType) -> DType {
    let is_candidate = |&dtype: &DType| !dtype.is_fp8() && holds(dtype, a) && holds(dtype, b);
    let preference = |&dtype: &DType| (dtype.kind(), dtype.itemsize(), dtype != a && dtype != b);
    let fallback = if a.is_complex() || b.is_complex() { DType::C128 } else { DType::F64 };
    DType::ALL.iter().copied().filter(is_candidate).min_by_key(preference).unwrap_or(fallback)
}

#[test]
fn promotion_gives_the_smallest_dtype_that_holds_both() {
    let counted_as = |dtype: DType| if dtype.is_fp8() { DType::F32 } else { dtype };
    for &a in DType::ALL {
        for &b in DType::ALL {
            let want = if a == b { a } else { smallest_holding(counted_as(a), counted_as(b)) };
            assert_eq!(a.promote(b), want, "{a} and {b}");
        }
    }
}

#[test]
fn promoting_many_does_not_depend_on_their_order() {
    for &a in DType::ALL {
        for &b in DType::ALL {
            for &c in DType::ALL {
                let promoted = DType::promote_all([a, b, c]);
                assert_eq!(DType::promote_all([b, a, c]), promoted, "{a}, {b} and {c}");
                assert_eq!(DType::promote_all([c, a, b]), promoted, "{a}, {b} and {c}");
            }
        }
    }
    assert_eq!(DType::promote_all([DType::I8, DType::U8, DType::F16]), DType::F16);
}

#[test]
fn a_scalar_changes_the_dtype_only_if_it_is_of_a_higher_kind() {
    let cases = [
        (Scalar::Bool(true), DType::Bool, DType::Bool),
        (Scalar::Int(300), DType::U8, DType::U8),
        (Scalar::Int(1), DType::Bool, DType::I64),
        (Scalar::Float(0.1), DType::I8, DType::F64),
        (Scalar::Float(0.1), DType::F8E4M3, DType::F8E4M3),
        (Scalar::Complex(0.0, 1.0), DType::F16, DType::C64),
        (Scalar::Complex(0.0, 1.0), DType::F64, DType::C128),
        (Scalar::Complex(0.0, 1.0), DType::U8, DType::C128),
    ];
    for (scalar, dtype, want) in cases {
        assert_eq!(scalar.promote(dtype), want, "{scalar} and {dtype}");
    }
}

#[test]
fn integers_are_stored_exactly_up_to_their_limits() {
    for &dtype in DType::ALL {
        let Some((least, greatest)) = dtype.int_range() else { continue };
        for value in [least, greatest].map(Scalar::Int) {
            assert_eq!(value.rounded("test", dtype).unwrap(), value);
        }
        for value in [least - 1, greatest + 1].map(Scalar::Int) {
            assert!(
                matches!(value.encode("test", dtype), Err(Error::Overflow(_))),
                "{value} as {dtype}"
            );
        }
    }
}

#[test]
fn floats_round_once_to_the_nearest_value() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float() && dtype.itemsize() < 8) {
        let FloatInfo { eps, max, smallest_normal } = dtype.float_info().unwrap();
        let rounded = |value: f64| Scalar::Float(value).rounded("test", dtype).unwrap().to_f64();
        assert_eq!(rounded(max), max);
        assert_eq!(rounded(smallest_normal * eps), smallest_normal * eps);
        let tie = 1.0 + eps / 2.0;
        assert_eq!(rounded(tie), 1.0, "{dtype}");
        // Rounding to the nearest float32 first would land on the tie, and then go down.
        assert_eq!(rounded(tie.next_up()), 1.0 + eps, "{dtype}");
    }
}

#[test]
fn an_aligned_record_is_laid_out_as_a_c_struct_is() {
    #[repr(C)]
    struct Inner(u8, f64, u16);
    #[repr(C)]
    struct Outer(u16, Inner, [f32; 2], bool);

    let inner =
        DType::record(&[("a", DType::U8), ("b", DType::F64), ("c", DType::U16)], true).unwrap();
    let fields = [("a", DType::U16), ("b", inner), ("c", DType::C64), ("d", DType::Bool)];
    let outer = DType::record(&fields, true).unwrap();
    let offsets: Vec<usize> = outer.fields().unwrap().iter().map(|field| field.offset).collect();
    use std::mem::offset_of;
    assert_eq!(offsets, [0, offset_of!(Outer, 1), offset_of!(Outer, 2), offset_of!(Outer, 3)]);
    assert_eq!(outer.itemsize(), size_of::<Outer>());

    assert_eq!(DType::record(&fields, true).unwrap(), outer);
    assert_eq!(DType::record(&fields, false).unwrap().itemsize(), 2 + size_of::<Inner>() + 8 + 1);
}
