//! A DLPack descriptor with any fields. Its memory is read only if it stays within the real buffer.
#![no_main]

use ndrs::Tensor;
use ndrs::dlpack::{DLTensor, Managed, Versioned, export, import};
use std::ptr::null_mut;

const BUFFER_BYTES: usize = 4096;
/// The descriptor points at the buffer's middle, so that negative strides can stay inside.
const START: usize = BUFFER_BYTES / 2;

#[derive(Debug, arbitrary::Arbitrary)]
struct Fields {
    axes: Vec<Axis>,
    /// Used only if it is not a valid rank, since a valid one promises that many entries.
    rank: Option<i32>,
    null_data: bool,
    null_shape: bool,
    null_strides: bool,
    /// Here and below, `None` stands for a valid value, which chance would seldom find.
    device: Option<Device>,
    code: u8,
    bits: u8,
    lanes: Option<u8>,
    offset: Number,
    major: Option<u8>,
    flags: u64,
}

#[derive(Debug, arbitrary::Arbitrary)]
struct Axis {
    extent: Number,
    stride: Number,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
struct Device {
    kind: u8,
    id: i32,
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

unsafe extern "C" fn count_deletion(managed: *mut Versioned) {
    // SAFETY: the only descriptor with this deleter has a live `u32` as its context.
    unsafe { *(*managed).manager_ctx.cast::<u32>() += 1 }
}

/// Whether a tensor is small, and all in the buffer, given its offset from `START`.
fn is_readable(tensor: &Tensor, offset: i64) -> bool {
    if tensor.size() == 0 {
        return true;
    }
    let mut lowest = START as i128 + i128::from(offset);
    let mut end = lowest + tensor.dtype().itemsize() as i128;
    for (&extent, &stride) in tensor.shape().iter().zip(tensor.strides()) {
        let reach = (extent as i128 - 1) * stride as i128;
        lowest += reach.min(0);
        end += reach.max(0);
    }
    tensor.size() < 10_000 && lowest >= 0 && end <= BUFFER_BYTES as i128
}

libfuzzer_sys::fuzz_target!(|fields: Fields| {
    let mut buffer = vec![1u8; BUFFER_BYTES];
    let mut deletions = 0u32;
    let mut shape: Vec<i64> = fields.axes.iter().map(|axis| value(axis.extent)).collect();
    let mut strides: Vec<i64> = fields.axes.iter().map(|axis| value(axis.stride)).collect();
    let tensor = DLTensor {
        data: if fields.null_data {
            null_mut()
        } else {
            buffer.as_mut_ptr().wrapping_add(START).cast()
        },
        device_type: fields.device.map_or(1, |device| device.kind.into()),
        device_id: fields.device.map_or(0, |device| device.id),
        ndim: fields.rank.filter(|rank| !(0..=64).contains(rank)).unwrap_or(shape.len() as i32),
        code: fields.code,
        bits: fields.bits,
        lanes: fields.lanes.unwrap_or(1).into(),
        shape: if fields.null_shape { null_mut() } else { shape.as_mut_ptr() },
        strides: if fields.null_strides { null_mut() } else { strides.as_mut_ptr() },
        byte_offset: value(fields.offset) as u64,
    };
    let mut managed = Versioned {
        major: fields.major.unwrap_or(1).into(),
        minor: 0,
        manager_ctx: (&raw mut deletions).cast(),
        deleter: Some(count_deletion),
        flags: fields.flags,
        tensor,
    };
    // SAFETY: the descriptor outlives the tensor, whose elements are read only if they are in the buffer.
    let imported = unsafe { import(Managed::Versioned((&mut managed).into())) };
    if let Ok(x) = &imported
        && is_readable(x, value(fields.offset))
    {
        assert_eq!(x.copy().unwrap().to_string(), x.to_string());
        // SAFETY: the export is ours, and is not used again.
        unsafe { export(x, x.device(), false, None).unwrap().delete() };
    }
    let accepted = imported.map(drop).is_ok();
    assert_eq!(deletions, u32::from(accepted));
});
