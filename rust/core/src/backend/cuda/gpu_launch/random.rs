//! Random numbers, which are written in their final dtype.

use super::launch::{GpuLaunch, dense};
use crate::backend::cuda::params::{self, DevicePtr, Params, VECTOR_BYTES};
use crate::backend::cuda::types::{bits_type, value_type};
use crate::error::Result;
use crate::storage::View;
use ndrs_kernels::random::{BLOCK_BYTES, Normal, Stream};

/// The address of a view that must be dense, and aligned for vectors.
fn vector_address(out: &View) -> Result<DevicePtr> {
    assert!(out.address()?.is_multiple_of(VECTOR_BYTES), "random numbers are written as vectors");
    dense(out, out.dtype, out.layout.size())
}

/// A kernel in which each thread makes the floats of one block, as float32 or float64.
fn filling_floats(kernel: &str, params: Params, out: &View) -> GpuLaunch {
    let wide = out.dtype.widened();
    let types = [out.dtype, wide].map(value_type).join(", ");
    let threads = out.layout.size().div_ceil(BLOCK_BYTES / wide.itemsize());
    GpuLaunch::new(format!("{kernel}<{types}>"), params, threads).filling(out)
}

/// Fills `out` with fractions of `bits` bits.
pub(crate) fn fractions(stream: Stream, bits: u32, out: &View) -> Result<GpuLaunch> {
    let params = Params::Fractions(params::Fractions {
        out: vector_address(out)?,
        count: out.layout.size() as i64,
        key: stream.key,
        first_block: stream.first_block,
        bits: bits as i32,
    });
    Ok(filling_floats("fractions", params, out))
}

/// Fills `out` with normal numbers. The two streams have one key.
pub(crate) fn normals(normal: Normal, out: &View) -> Result<GpuLaunch> {
    debug_assert_eq!(normal.radii.key, normal.angles.key);
    let params = Params::Normals(params::Normals {
        out: vector_address(out)?,
        count: out.layout.size() as i64,
        key: normal.radii.key,
        first_radius_block: normal.radii.first_block,
        first_angle_block: normal.angles.first_block,
        mean: normal.mean,
        std: normal.std,
    });
    Ok(filling_floats("normals", params, out))
}

/// Fills `out` with integers from `least` to `least + span`. The sum wraps.
pub(crate) fn integers(stream: Stream, least: u64, span: u64, out: &View) -> Result<GpuLaunch> {
    let count = out.layout.size();
    let params = Params::Integers(params::Integers {
        out: dense(out, out.dtype, count)?,
        count: count as i64,
        key: stream.key,
        first_block: stream.first_block,
        least,
        span,
    });
    let kernel = format!("integers<{}>", bits_type(out.dtype.itemsize()));
    Ok(GpuLaunch::new(kernel, params, count).filling(out))
}
