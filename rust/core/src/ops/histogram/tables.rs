//! Adding values to tables of bins. The values are cut into parts, each of which fills a table of its own.

use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::Isa;
use ndrs_kernels::bins::{self, Weights};
use ndrs_kernels::intervals::Reals;

/// Adding a value to its bin costs about as much as moving this many bytes.
const WORK_PER_VALUE: usize = 16;
const MIN_PART_LEN: usize = 1 << 15;
const MAX_PARTS: usize = 64;
/// The tables of the parts start a multiple of this many bins apart, so that they share no cache line.
const TABLE_STEP: usize = 16;

pub(super) fn check_real_on_cpu(op: &str, x: &Tensor) -> Result<()> {
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    x.device().check_cpu(op)
}

pub(super) fn check_weights(op: &str, x: &Tensor, weights: &Tensor) -> Result<()> {
    if weights.shape() != x.shape() {
        let shape = Tuple(weights.shape());
        bail!(Value, "{op}: the weights have shape {shape}, and the values {}", Tuple(x.shape()));
    }
    weights.dtype().check_numeric(op)
}

/// The number of parts for some values. It does not depend on the threads, so neither does a sum.
/// Clearing and adding up the tables must stay a small share of the work.
fn part_count(value_count: usize, table_len: usize) -> usize {
    let affordable = (value_count / table_len.max(1)).isqrt().min(value_count / MIN_PART_LEN);
    1 << affordable.clamp(1, MAX_PARTS).ilog2()
}

/// Adds some values, with their weights, to a table.
type AddToTable<'a> = &'a (dyn Fn(Isa, Reals, Weights, &mut [u8]) + Sync);

/// A table of `len` bins to which `add` has added all the values. It has float64 if the weights are
/// floats, and otherwise int64.
pub(super) fn fill_table(
    op: &'static str,
    values: &Tensor,
    weights: Option<&Tensor>,
    len: usize,
    add: AddToTable,
) -> Result<Tensor> {
    let float_weights = weights.filter(|weights| weights.dtype().is_float());
    let integer_weights = weights.filter(|weights| !weights.dtype().is_float());
    let dtype = if float_weights.is_some() { DType::F64 } else { DType::I64 };
    let elem = values.dtype().elem();
    let count = values.size();
    let parts = part_count(count, len);
    let pitch = if parts == 1 { len } else { len.next_multiple_of(TABLE_STEP) };
    let tables = Tensor::zeroed(op, &[parts * pitch], dtype)?;
    KernelCall::new(op)
        .input_bytes(values)?
        .optional_input::<f64>(float_weights)?
        .optional_input::<i64>(integer_weights)?
        .in_place_bytes(&tables)?
        .extra_work(count.saturating_mul(WORK_PER_VALUE))
        .run(|cpu, (values, floats, integers), tables| {
            let weights = floats.map(Weights::Floats).or(integers.map(Weights::Integers));
            let weights = weights.unwrap_or(Weights::Ones);
            let part_len = count.div_ceil(parts);
            let tables = tables.chunks_exact_mut(pitch * dtype.itemsize());
            cpu.par_each(tables.enumerate(), |(part, table)| {
                let start = part * part_len;
                let end = count.min(start + part_len);
                let bytes = &values[start * elem.width()..end * elem.width()];
                add(cpu.isa, Reals { elem, bytes }, weights.part(start..end), table)
            })
        })?;
    if parts == 1 {
        return Ok(tables);
    }
    tables.shaped(&[parts, pitch])?.narrow(1, 0, len)?.sum(0)
}

/// A table of `len` bins, in which each of `labels` has been added to the bin of that number.
pub(super) fn count_labels(
    op: &'static str,
    labels: &Tensor,
    weights: Option<&Tensor>,
    len: usize,
) -> Result<Tensor> {
    fill_table(op, labels, weights, len, &|_, labels, weights, table| {
        bins::add_labels(labels.elem.width(), labels.bytes, weights, table)
    })
}
