//! Reductions of a small tensor over adjacent axes.

use super::eligibility::{MAX_COPIED_BYTES, claimed, is_eligible, new_result};
use crate::backend::cpu::mark_out_of_range;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::graph;
use crate::layout::{AxisSet, Order};
use crate::program::{Cast, Fold};
use crate::runtime;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::{Extents, fold};

/// Before threads are woken for `any` or `all`, this many elements are searched for one that decides it.
const PROBED_BOOLS: usize = 4096;

/// A reduction to try.
#[derive(Clone, Copy)]
pub(in crate::ops) struct SmallFold<'a> {
    pub op: &'static str,
    pub fold: Fold,
    /// Whether each total is divided by the number of its elements.
    pub is_mean: bool,
    /// The dtype that the elements are cast to, and of the result.
    pub dtype: DType,
    pub axes: AxisSet,
    /// The shape of the result.
    pub shape: &'a [usize],
}

/// The extents around the reduced axes, if no other axis that is longer than 1 lies among those.
#[inline]
pub(in crate::ops) fn extents_around(shape: &[usize], axes: AxisSet) -> Option<Extents> {
    let mut extents = Extents { outer: 1, len: 1, inner: 1 };
    for (axis, &extent) in shape.iter().enumerate() {
        if !axes.has(axis) {
            let side = if extents.len == 1 { &mut extents.outer } else { &mut extents.inner };
            *side *= extent;
        } else if extents.inner == 1 || extent == 1 {
            extents.len *= extent;
        } else {
            return None;
        }
    }
    Some(extents)
}

/// Reduces `x`, which is not empty, to a dense result. A float sum that is not finite is left to the
/// general path, which can scale its terms.
#[inline]
pub(in crate::ops) fn try_fold(x: &Tensor, request: SmallFold) -> Result<Option<Tensor>> {
    let SmallFold { op, fold, is_mean, dtype, axes, shape } = request;
    if !is_eligible(x, 1) {
        return try_first_bools(x, request);
    }
    // A narrow result must be rounded once, and so must elements of another dtype.
    if dtype.is_narrow() && (is_mean || x.dtype() != dtype) {
        return Ok(None);
    }
    let Some(extents) = extents_around(x.shape(), axes) else { return Ok(None) };
    let results = extents.outer * extents.inner;
    let isa = runtime::isa()?;
    let total = dtype.widened();

    // Over every axis, the order of the elements matters only to a product.
    let is_dense =
        x.is_contiguous() || results == 1 && fold != Fold::Prod && x.is_dense(Order::ColumnMajor);
    let in_place = match fold {
        _ if !is_dense => None,
        _ if x.dtype() == total => fold.kernels(total, isa),
        Fold::Sum => fold::widening_sum(x.dtype().elem(), total.elem(), isa),
        _ => None,
    };
    let Some(kernels) = in_place.or_else(|| fold.kernels(total, isa)) else { return Ok(None) };
    let is_float_sum = fold == Fold::Sum && total.kind() >= Kind::Float;
    if is_float_sum && !kernels.is_accurate_for(extents) {
        return Ok(None);
    }
    let converted;
    let x = if in_place.is_some() {
        x
    } else if x.size() * total.itemsize() <= MAX_COPIED_BYTES
        && (x.dtype() == total || Cast::Plain.kernel(x.dtype(), total, isa).is_some())
    {
        converted = x.astype(total)?;
        &converted
    } else {
        return Ok(None);
    };

    let result = new_result(op, shape, results, total)?;
    let from = pointer(x.address()?);
    let out = pointer(result.address()?);
    claimed(op, &[x], |_| {
        // SAFETY: the input is claimed and dense, and the new result has a total for each of its lanes.
        unsafe { kernels.lanes(out, from, extents) };
        Ok(())
    })?;
    // SAFETY: the result is new, aligned and now filled, and a float `total` is not narrow.
    if is_float_sum && unsafe { mark_out_of_range(isa, out, results, total, 0.0) }.above {
        return Ok(None);
    }
    if is_mean {
        // SAFETY: a mean is a float sum, so the result holds that many totals, which nothing else sees.
        unsafe { divide(out, results, total, extents.len) };
    }
    if total == dtype { Ok(Some(result)) } else { result.astype(dtype).map(Some) }
}

/// Divides each of `len` sums by `count`. Float32 cannot hold every count, so it is done in float64.
///
/// # Safety
///
/// `sums` points to `len` initialised, aligned elements of `dtype` that only this thread uses. `dtype`
/// is float32, float64 or complex.
#[inline]
unsafe fn divide(sums: *mut u8, len: usize, dtype: DType, count: usize) {
    let parts = if dtype.is_complex() { 2 * len } else { len };
    let count = count as f64;
    if dtype.real() == DType::F32 {
        // SAFETY: the sums are this many aligned float32, which this thread has alone.
        for sum in unsafe { std::slice::from_raw_parts_mut(sums.cast::<f32>(), parts) } {
            *sum = (f64::from(*sum) / count) as f32;
        }
    } else {
        // SAFETY: the sums are this many aligned float64, which this thread has alone.
        for sum in unsafe { std::slice::from_raw_parts_mut(sums.cast::<f64>(), parts) } {
            *sum /= count;
        }
    }
}

/// `any` or `all` of a large tensor of bools, if its first elements decide it.
fn try_first_bools(x: &Tensor, request: SmallFold) -> Result<Option<Tensor>> {
    let is_lone_logical = x.dtype() == DType::Bool
        && request.dtype == DType::Bool
        && request.shape.iter().all(|&extent| extent == 1);
    let can_read_now = x.device() == Device::Cpu && !graph::is_recording();
    if !is_lone_logical || !can_read_now || !x.is_contiguous() || x.size() <= PROBED_BOOLS {
        return Ok(None);
    }
    let first = x.shaped(&[x.size()])?.narrow(0, 0, PROBED_BOOLS)?;
    let whole = SmallFold { axes: std::iter::once(0).collect(), ..request };
    let Some(result) = try_fold(&first, whole)? else { return Ok(None) };
    let is_decided = result.item()?.is_true() == (request.fold == Fold::Max);
    Ok(is_decided.then_some(result))
}
