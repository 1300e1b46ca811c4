//! The variance or the standard deviation by a kernel that reads each lane once.
//!
//! The general path takes three sums, and can fuse them with other ops and scale their terms.

use super::fast_path::{extents_around, is_eligible};
use super::kernel_call::{Cpu, KernelCall};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph;
use crate::layout::AxisSet;
use crate::program::{Moment, Statistic};
use crate::tensor::Tensor;
use ndrs_kernels::Output;
use ndrs_kernels::variance::Spread;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Lanes shorter than this do not repay a kernel call each, unless they are only a few.
const SHORT_LANE: usize = 128;
const FEW_LANES: usize = 256;
/// Threads share each of a few long lanes, in parts of this many bytes.
const PART_BYTES: usize = 256 << 10;
const FEW_LONG_LANES: usize = 16;

/// The statistic of each lane, as far as plain sums give it.
pub(super) struct Dispersions {
    pub values: Tensor,
    /// Whether some are NaN, since their sums left the range of their dtype.
    pub has_gaps: bool,
}

/// The `moment` of the lanes along `axes` as a tensor of `shape`, if the kernel suits them. `x` is not
/// empty.
pub(super) fn try_kernel(
    op: &'static str,
    x: &Tensor,
    axes: AxisSet,
    moment: Moment,
    shape: &[usize],
) -> Result<Option<Dispersions>> {
    let dtype = moment.result;
    let lanes = x.size() / moment.count;
    let is_wide_float = matches!(dtype, DType::F32 | DType::F64) && moment.element == dtype;
    if !is_wide_float || (moment.count < SHORT_LANE && lanes > FEW_LANES) {
        return Ok(None);
    }
    let has_dense_lanes = x.dtype() == dtype
        && x.is_contiguous()
        && extents_around(x.shape(), axes).is_some_and(|extents| extents.inner == 1);
    let permuted;
    let rows = if has_dense_lanes && x.device() == Device::Cpu && !graph::is_recording() {
        x
    } else if is_eligible(x, 4) {
        permuted = x.with_axes_last(axes).to_row_major(dtype)?;
        &permuted
    } else {
        return Ok(None);
    };

    let has_gaps = AtomicBool::new(false);
    let least = moment.least_reliable_sum();
    let write = |spread: Spread, out: &mut Output<u8>| {
        let mut value = match moment.statistic {
            Statistic::Variance { divisor } => spread.squares / divisor,
            Statistic::StandardDeviation { divisor } => (spread.squares / divisor).sqrt(),
            _ => unreachable!("a dispersion is a variance or a standard deviation"),
        };
        if !(least..f64::INFINITY).contains(&spread.squares) {
            value = f64::NAN;
            has_gaps.store(true, Relaxed);
        }
        match dtype {
            DType::F32 => out.write_slice(&(value as f32).to_ne_bytes()),
            _ => out.write_slice(&value.to_ne_bytes()),
        }
    };
    let lane_bytes = moment.count * dtype.itemsize();
    let call = KernelCall::new(op).input_bytes(rows)?.output_bytes(shape, dtype)?;
    let values = call.run(|cpu, input, mut out| {
        if lane_bytes > PART_BYTES && lanes <= FEW_LONG_LANES {
            for lane in input.chunks_exact(lane_bytes) {
                write(spread_in_parts(cpu, dtype, lane)?, &mut out);
            }
            return Ok(());
        }
        cpu.par_rows(lanes, (input, out), |(input, mut out)| {
            for lane in input.chunks_exact(lane_bytes) {
                write(Spread::of(cpu.isa, dtype.elem(), lane), &mut out);
            }
        })
    })?;
    Ok(Some(Dispersions { values, has_gaps: has_gaps.into_inner() }))
}

/// The spread of a long lane. Its parts do not depend on the threads, so neither does the result.
fn spread_in_parts(cpu: &Cpu, dtype: DType, lane: &[u8]) -> Result<Spread> {
    let count = lane.len().div_ceil(PART_BYTES);
    let mut spreads = vec![Spread::default(); count];
    cpu.par_rows(count, (0..count, &mut spreads[..]), |(numbers, spreads)| {
        let parts = lane.chunks(PART_BYTES).skip(numbers.start);
        for (spread, part) in spreads.iter_mut().zip(parts) {
            *spread = Spread::of(cpu.isa, dtype.elem(), part);
        }
    })?;
    Ok(Spread::of_parts(&spreads))
}
