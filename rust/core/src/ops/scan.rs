//! Running sums and products, and differences.

use super::index::Slice;
use super::kernel_call::KernelCall;
use super::reduce::Reduction;
use crate::backend::cuda::gpu_launch::lanes::{self, ScanOutput, Teams, total_dtype};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::{Order, resolve_axis};
use crate::tensor::Tensor;
use ndrs_kernels::Extents;
use ndrs_kernels::scan::{self, Scan};

fn op_name(scan: Scan) -> &'static str {
    match scan {
        Scan::Sum => "cumulative_sum",
        Scan::Product => "cumulative_prod",
    }
}

/// The dtype in which the CPU scans for a result of `dtype`.
fn compute_dtype(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Complex => DType::C128,
        // The kernel widens float32 as it reads.
        Kind::Float if dtype == DType::F32 => DType::F32,
        Kind::Float => DType::F64,
        _ if dtype == DType::U64 => DType::U64,
        _ => DType::I64,
    }
}

fn scan_on_cpu(x: &Tensor, scan: Scan, extents: Extents) -> Result<Tensor> {
    let elem = x.dtype().elem();
    let call = KernelCall::new(op_name(scan)).input_bytes(x)?.output_bytes(x.shape(), x.dtype())?;
    call.run(|cpu, input, out| {
        if extents.inner == 1 {
            return cpu.par_rows(extents.outer, (input, out), |(input, out)| {
                scan::along_rows(cpu.isa, elem, scan, input, extents.len, out)
            });
        }
        cpu.par_tiles(extents.tiling().in_bytes(elem.width()), out, |tiles| {
            scan::along_columns(cpu.isa, elem, scan, input, tiles)
        })
    })
}

/// Teams of a GPU's threads each take a part of a lane, and start from the running total of the parts
/// before it. They convert as they read, and as they write `dtype`.
fn scan_on_gpu(x: &Tensor, scan: Scan, extents: Extents, dtype: DType) -> Result<Tensor> {
    let op = op_name(scan);
    let teams = Teams::new(extents);
    let parts = teams.parts();
    let mut carries = None;
    if parts.len > 1 {
        let totals = KernelCall::new(op)
            .input_bytes(x)?
            .output_bytes(&[parts.size()], total_dtype(dtype))?
            .launch(|input, out| lanes::scan(scan, teams, input, ScanOutput::PartTotals, out))?;
        carries = Some(scan_on_gpu(&totals, scan, parts, totals.dtype())?);
    }
    let output = ScanOutput::Running { carries: carries.as_ref().map(|carries| &carries.0) };
    KernelCall::new(op)
        .input_bytes(x)?
        .output_bytes(x.shape(), dtype)?
        .launch(|input, out| lanes::scan(scan, teams, input, output, out))
}

/// Whether a cast to `dtype` would change nothing that a scan reads of `x`.
fn is_scanned_as_it_is(x: &Tensor, dtype: DType) -> bool {
    let widens_integers =
        x.dtype().kind() < Kind::Float && matches!(dtype, DType::I64 | DType::U64);
    x.dtype() == dtype || widens_integers
}

/// The running sum or product along an axis, which has no initial element.
fn cumulative(x: &Tensor, scan: Scan, axis: isize, dtype: Option<DType>) -> Result<Tensor> {
    let op = op_name(scan);
    x.dtype().check_numeric(op)?;
    let dtype = dtype.unwrap_or(Reduction::Sum.dtype(x.dtype()));
    let extents = Extents::around(x.shape(), resolve_axis(op, axis, x.ndim())?);
    if extents.len == 1 || x.size() == 0 {
        return x.astype(dtype);
    }
    if x.device() != Device::Cpu {
        let read = if is_scanned_as_it_is(x, dtype) { x.dtype() } else { dtype };
        return scan_on_gpu(&x.to_row_major(read)?, scan, extents, dtype);
    }
    let compute = compute_dtype(dtype);
    if dtype == compute {
        return scan_on_cpu(&x.to_row_major(compute)?, scan, extents);
    }
    let input = fuse_built_in(|| x.cast(dtype)?.cast(compute))?.to_row_major(compute)?;
    scan_on_cpu(&input, scan, extents)?.astype(dtype)
}

/// `x` with `value` put before it along an axis.
fn prepend(x: Tensor, value: i32, op: &'static str, axis: isize) -> Result<Tensor> {
    let mut shape = x.shape().to_vec();
    shape[resolve_axis(op, axis, x.ndim())?] = 1;
    let first = Tensor::full_in(&shape, value, x.dtype(), Order::RowMajor, x.device())?;
    Tensor::concat(&[first, x], axis)
}

impl Tensor {
    /// The running sum along an axis. Its dtype is that of `sum`, and floats accumulate in float64.
    /// With `initial`, it starts with the empty sum.
    pub fn cumulative_sum(
        &self,
        axis: isize,
        dtype: Option<DType>,
        initial: bool,
    ) -> Result<Tensor> {
        let sums = cumulative(self, Scan::Sum, axis, dtype)?;
        if initial { prepend(sums, 0, op_name(Scan::Sum), axis) } else { Ok(sums) }
    }

    /// As [`cumulative_sum`](Self::cumulative_sum), for products.
    pub fn cumulative_prod(
        &self,
        axis: isize,
        dtype: Option<DType>,
        initial: bool,
    ) -> Result<Tensor> {
        let products = cumulative(self, Scan::Product, axis, dtype)?;
        if initial { prepend(products, 1, op_name(Scan::Product), axis) } else { Ok(products) }
    }

    /// The differences of neighbours along an axis, taken `n` times. For bool it is whether they differ.
    pub fn diff(&self, n: usize, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis("diff", axis, self.ndim())?;
        let mut x = self.clone();
        for _ in 0..n.min(self.shape()[axis]) {
            let later = x.slice_axis(axis, Slice { start: Some(1), stop: None, step: 1 })?;
            let earlier = x.slice_axis(axis, Slice { start: None, stop: Some(-1), step: 1 })?;
            x = match x.dtype() {
                DType::Bool => later.not_equal(earlier)?,
                _ => (later - earlier)?,
            };
        }
        Ok(x)
    }
}
