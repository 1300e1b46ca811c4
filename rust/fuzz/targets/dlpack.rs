//! A DLPack descriptor with any fields. Its memory is read only if it stays within the real buffer.
#![no_main]

use ndrs::dlpack::{DLTensor, Managed, Versioned, export, import};
use std::ptr::null_mut;

#[derive(Debug, arbitrary::Arbitrary)]
struct Fields {
    axes: Vec<(Number, Number)>,
    /// Used only if it is not a valid rank, since a valid one promises that many entries.
    rank: Option<i32>,
    null: [bool; 3],
    /// Here and below, `None` stands for a valid value, which chance would seldom find.
    device: Option<(u8, i32)>,
    dtype: (u8, u8, Option<u8>),
    offset: Number,
    major: Option<u8>,
    flags: u64,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
enum Number {
    Small(i8),
    Any(i64),
}

fn value(number: Number) -> i64 {
    match number {
        Number::Small(value) => value.into(),
        Number::Any(value) => value,
    }
}

unsafe extern "C" fn count(managed: *mut Versioned) {
    // SAFETY: the context is the counter below.
    unsafe { *(*managed).manager_ctx.cast::<u32>() += 1 }
}

libfuzzer_sys::fuzz_target!(|fields: Fields| {
    let (mut buffer, mut deletions) = (vec![1u8; 4096], 0u32);
    let (mut shape, mut strides): (Vec<i64>, Vec<i64>) =
        fields.axes.iter().map(|axis| (value(axis.0), value(axis.1))).unzip();
    let tensor = DLTensor {
        data: if fields.null[0] {
            null_mut()
        } else {
            buffer.as_mut_ptr().wrapping_add(2048).cast()
        },
        device_type: fields.device.map_or(1, |device| device.0.into()),
        device_id: fields.device.map_or(0, |device| device.1),
        ndim: fields.rank.filter(|rank| !(0..=64).contains(rank)).unwrap_or(shape.len() as i32),
        code: fields.dtype.0,
        bits: fields.dtype.1,
        lanes: fields.dtype.2.unwrap_or(1).into(),
        shape: if fields.null[1] { null_mut() } else { shape.as_mut_ptr() },
        strides: if fields.null[2] { null_mut() } else { strides.as_mut_ptr() },
        byte_offset: value(fields.offset) as u64,
    };
    let mut managed = Versioned {
        major: fields.major.unwrap_or(1).into(),
        minor: 0,
        manager_ctx: (&raw mut deletions).cast(),
        deleter: Some(count),
        flags: fields.flags,
        tensor,
    };
    // SAFETY: the descriptor outlives the tensor, whose elements are read only if they are in the buffer.
    let imported = unsafe { import(Managed::Versioned((&mut managed).into())) };
    if let Ok(x) = &imported {
        let reach = |sign: i128| -> i128 {
            x.shape()
                .iter()
                .zip(x.strides())
                .map(|(&extent, &stride)| (sign * (extent as i128 - 1) * stride as i128).max(0))
                .sum()
        };
        let start = 2048 + i128::from(value(fields.offset));
        if x.size() == 0
            || x.size() < 10_000
                && start >= reach(-1)
                && start + reach(1) + x.dtype().itemsize() as i128 <= 4096
        {
            assert_eq!(x.copy().unwrap().to_string(), x.to_string());
            // SAFETY: the export is ours, and is not used again.
            unsafe { export(x, x.device(), false, None).unwrap().delete() };
        }
    }
    let accepted = imported.map(drop).is_ok();
    assert_eq!(deletions, u32::from(accepted));
});
