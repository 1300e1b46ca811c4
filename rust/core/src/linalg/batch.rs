//! Runs a task of `ndrs_linalg` on each matrix of a tensor, and the rules that every function shares.

use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Error, Result, Tuple};
use crate::layout::Dims;
use crate::ops::kernel_call::{Cpu, KernelCall};
use crate::tensor::Tensor;
use ndrs_kernels::Output;
use ndrs_linalg::{Batch, Extent, Failure, Method, Number, Outputs, Problem, Task};

/// The rows and the columns of a tensor's matrices.
pub(super) fn matrix_shape(op: &str, x: &Tensor) -> Result<[usize; 2]> {
    x.dtype().check_numeric(op)?;
    match x.shape().last_chunk() {
        Some(&shape) => Ok(shape),
        None => bail!(LinAlg, "{op}: shape {} is not a matrix's", Tuple(x.shape())),
    }
}

/// The side of a tensor's square matrices.
pub(super) fn square_side(op: &str, x: &Tensor) -> Result<usize> {
    let [rows, cols] = matrix_shape(op, x)?;
    if rows != cols {
        bail!(LinAlg, "{op}: shape {} is not a square matrix's", Tuple(x.shape()));
    }
    Ok(rows)
}

/// The dtype of the results for matrices of `dtype`. They are computed in its widened form.
pub(super) fn result_dtype(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed | Kind::Unsigned => DType::F64,
        _ if dtype.is_fp8() => DType::F32,
        _ => dtype,
    }
}

/// The conjugate transpose of each matrix. It is a view if they are real.
pub(super) fn adjoint(x: &Tensor) -> Result<Tensor> {
    let conjugate = if x.dtype().is_complex() { x.conj()? } else { x.clone() };
    conjugate.swap_axes(-1, -2)
}

fn error(op: &str, failure: Failure) -> Error {
    match failure {
        Failure::Singular => error!(LinAlg, "{op}: Singular matrix"),
        Failure::NotPositiveDefinite => error!(LinAlg, "{op}: Matrix is not positive definite"),
        Failure::NotFinite => error!(LinAlg, "{op}: the matrix holds NaN or infinity"),
        Failure::NoConvergence => error!(LinAlg, "{op}: the iteration did not converge"),
        Failure::OutOfMemory => error!(Memory, "{op}: cannot allocate room to factor the matrix"),
    }
}

fn output_shape(batch: &[usize], extent: Extent) -> Dims {
    let mut shape = Dims::from_slice(batch);
    match extent {
        Extent::Absent => return Dims::from_slice(&[0]),
        Extent::Scalar => {}
        Extent::Vector(len) => shape.push(len),
        Extent::Matrix(rows, cols) => shape.extend([rows, cols]),
    }
    shape
}

fn zeroed<'a>(out: &'a mut Output<u8>) -> &'a mut [u8] {
    out.fill_remaining(0);
    out.written()
}

/// Solves `count` problems: a share of them on each thread, or else each on all the threads.
fn run_on_cpu(
    op: &str,
    cpu: &Cpu,
    problem: Problem,
    count: usize,
    inputs: (&[u8], &[u8]),
    outputs: (Output<u8>, Output<u8>, Output<u8>),
) -> Result<()> {
    let method = problem.method(count);
    let each_matrix = cpu.with_work(problem.work());
    let threads_for_one = each_matrix.threads_for(usize::MAX);
    let on_threads = |work: &(dyn Fn() + Sync)| {
        each_matrix.par_each(0..threads_for_one, |_| work()).expect("the work reports no error")
    };
    let takes_turns = method == Method::OneByOne && count < threads_for_one;
    let shares = if takes_turns { 1 } else { count };
    cpu.par_rows(shares, (0..count, inputs, outputs), |(matrices, inputs, mut outputs)| {
        let outputs = Outputs {
            values: zeroed(&mut outputs.0),
            left: zeroed(&mut outputs.1),
            right: zeroed(&mut outputs.2),
        };
        let batch =
            Batch { count: matrices.len(), matrices: inputs.0, right_sides: inputs.1, outputs };
        ndrs_linalg::run(problem, method, cpu.isa, &on_threads, batch)
            .map_err(|failure| error(op, failure))
    })
}

/// The results of `task` for each matrix of `x`.
pub(super) fn compute(op: &'static str, task: Task, x: &Tensor) -> Result<Outputs<Tensor>> {
    compute_with(op, task, x, None)
}

/// As [`compute`], with right-hand sides that have the batch and the device of `x`.
pub(super) fn compute_with(
    op: &'static str,
    task: Task,
    x: &Tensor,
    right_sides: Option<&Tensor>,
) -> Result<Outputs<Tensor>> {
    let [rows, cols] = match task {
        Task::Qr(_) | Task::Svd(_) => matrix_shape(op, x)?,
        _ => [square_side(op, x)?; 2],
    };
    let mut result = result_dtype(x.dtype());
    let mut inputs = vec![x.to(Device::Cpu)?];
    if let Some(right_sides) = right_sides {
        result = result.promote(result_dtype(right_sides.dtype()));
        inputs.push(right_sides.to(Device::Cpu)?);
    }
    let dtype = result.widened();
    let number = match dtype {
        DType::F32 => Number::Float32,
        DType::F64 => Number::Float64,
        DType::C64 => Number::Complex64,
        _ => Number::Complex128,
    };
    let problem = Problem { task, number, rows, cols };

    let is_complex_valued = matches!(task, Task::Eig(_));
    let matrix_dtype = if is_complex_valued { dtype.promote(DType::C64) } else { dtype };
    let values_dtype = if is_complex_valued { matrix_dtype } else { dtype.real() };
    let batch = &x.shape()[..x.ndim() - 2];
    let count = batch.iter().copied().fold(1, usize::saturating_mul);
    let extents = problem.extents();
    let (values, left, right) = KernelCall::new(op)
        .input_list::<u8>(inputs.iter(), dtype)?
        .output_bytes(&output_shape(batch, extents.values), values_dtype)?
        .output_bytes(&output_shape(batch, extents.left), matrix_dtype)?
        .output_bytes(&output_shape(batch, extents.right), matrix_dtype)?
        .extra_work(count.saturating_mul(problem.work()))
        .run(|cpu, inputs, outputs| {
            let right_sides = inputs.get(1).copied().unwrap_or_default();
            run_on_cpu(op, cpu, problem, count, (inputs[0], right_sides), outputs)
        })?;

    let finish = |output: Tensor| {
        let is_rounded = result != dtype && !is_complex_valued;
        if is_rounded { output.astype(result)? } else { output }.to(x.device())
    };
    Ok(Outputs { values: finish(values)?, left: finish(left)?, right: finish(right)? })
}
