//! Runs an op that is a kernel of its own, and not a program, with no `unsafe` in the op.
//!
//! A [`KernelCall`] lists the operands, and then runs a closure on them as slices:
//!
//! ```ignore
//! let doubled = KernelCall::new("double")
//!     .input::<f32>(&x)?         // &[f32]: row-major, aligned and claimed
//!     .output::<f32>(x.shape())? // Output<f32>: uninitialised, and written from front to back
//!     .par_rows(x.size(), |_isa, source, mut target| {
//!         target.write_with(source.len(), |i| 2.0 * source[i]);
//!     })?;
//! ```
//!
//! | Operand | The closure gets | For |
//! |---|---|---|
//! | `input::<T>`, `optional_input::<T>` | `&[T]`, `Option<&[T]>` | Values as `T`, cast or copied if need be |
//! | `input_bytes` | `&[u8]` | Values of any dtype, aligned for it |
//! | `input_list::<T>` | `Vec<&[T]>` | Any number of tensors, as one dtype |
//! | `strided` | [`Strided`](ndrs_kernels::Strided) | Values that must not be copied |
//! | `output::<T>`, `output_bytes` | [`Output`] | A new tensor |
//! | `in_place_bytes` | `&mut [u8]` | A row-major tensor to change |
//! | `strided_mut` | [`StridedMut`](ndrs_kernels::StridedMut) | Any tensor to change |
//!
//! Several inputs arrive as one tuple, in the order in which they were listed. So do several outputs,
//! and the new tensors are returned as one.
//!
//! [`par_rows`](KernelCall::par_rows) cuts every operand into the same rows. Where some are shared, use
//! [`run`](KernelCall::run), and have the [`Cpu`] cut the rest by rows, by tiles or into any parts. A
//! closure is called once for each share, of which a thread gets a few, so that is where scratch goes:
//!
//! ```ignore
//! let (least, greatest) = KernelCall::new("weighted_range")
//!     .input::<f32>(&x)?
//!     .input::<f32>(&weights)?
//!     .output::<f32>(&[rows])?
//!     .output::<f32>(&[rows])?
//!     .run(|cpu, (x, weights), (least, greatest)| {
//!         cpu.par_rows(rows, (x, least, greatest), |(x, mut least, mut greatest)| {
//!             let mut scratch = Vec::with_capacity(weights.len());
//!             for row in x.chunks_exact(weights.len()) {
//!                 scratch.clear();
//!                 scratch.extend(row.iter().zip(weights).map(|(x, weight)| x * weight));
//!                 scratch.sort_by(f32::total_cmp);
//!                 least.push(scratch[0]);
//!                 greatest.push(scratch[scratch.len() - 1]);
//!             }
//!         })
//!     })?;
//! ```
//!
//! An `Output` counts what is written through it. A call panics if the count falls short of its new
//! tensors, so none is ever returned with an element unwritten (S1).
//!
//! The closure runs under the claims, perhaps with the lock table's mutex held. It must not call ops.
//!
//! The GPU form is optional. An op that has one calls [`launch`](KernelCall::launch) if the call
//! [`is_on_gpu`](KernelCall::is_on_gpu). Otherwise tensors on a GPU are refused, unless the op moves them
//! to main memory and back itself, as `sort` does.

mod operands;
mod parallel;
#[cfg(test)]
mod tests;

pub(crate) use parallel::{Cpu, Split};

use crate::backend::cuda::gpu_launch::GpuLaunch;
use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::explain;
use crate::runtime::{self, Isa, locks};
use crate::tensor::Tensor;
use ndrs_kernels::{Output, Plain, Tally};
use operands::{
    Append, Claims, DenseInput, InPlace, NewTensor, OnCpu, OnGpu, Operands, Outputs,
    StridedInPlace, StridedInput, Views,
};
use parallel::Outcome;

/// What a call knows of its operands as a whole.
#[derive(Clone, Copy)]
struct Summary {
    op: &'static str,
    /// Where the operands are, once that is known.
    device: Option<Device>,
    /// The cost, in bytes moved. It decides the threads, and whether the interpreter lock is released.
    work: usize,
    /// The bytes of all the outputs, and of those that are new and so must be filled.
    output_bytes: usize,
    new_bytes: usize,
}

impl Summary {
    #[inline]
    fn add_operand(&mut self, device: Device, bytes: usize) -> Result<()> {
        self.device.get_or_insert(device).check_same(self.op, device)?;
        self.work = self.work.saturating_add(bytes);
        Ok(())
    }
}

/// The operands of one run of a kernel: `I` are the inputs and `O` the outputs. See the [module](self).
pub(crate) struct KernelCall<I = (), O = ()> {
    summary: Summary,
    inputs: I,
    outputs: O,
}

impl KernelCall {
    /// A call on the device of its first operand. `op` names it in errors and in `explain`.
    #[inline]
    pub fn new(op: &'static str) -> KernelCall {
        let summary = Summary { op, device: None, work: 0, output_bytes: 0, new_bytes: 0 };
        KernelCall { summary, inputs: (), outputs: () }
    }

    /// A call on a given device, for an op that has no inputs.
    pub fn on(op: &'static str, device: Device) -> KernelCall {
        let mut call = KernelCall::new(op);
        call.summary.device = Some(device);
        call
    }
}

/// Inputs are listed first, so that the outputs are made on their device.
impl<I> KernelCall<I, ()> {
    #[inline(always)]
    fn with_input<N>(self, input: N) -> KernelCall<I::Appended, ()>
    where
        I: Append<N>,
    {
        KernelCall { summary: self.summary, inputs: self.inputs.append(input), outputs: () }
    }

    #[inline(always)]
    fn dense_input<'a, T>(&mut self, x: &'a Tensor, dtype: DType) -> Result<DenseInput<'a, T>> {
        self.summary.add_operand(x.device(), 0)?;
        let input = DenseInput::new(x, dtype)?;
        self.summary.work = self.summary.work.saturating_add(input.nbytes());
        Ok(input)
    }

    /// Adds the values of `x` as `T`. They are copied only if they are not already that, row-major and
    /// aligned.
    #[inline(always)]
    pub fn input<'a, T: Element + Plain>(
        mut self,
        x: &'a Tensor,
    ) -> Result<KernelCall<I::Appended, ()>>
    where
        I: Append<DenseInput<'a, T>>,
    {
        let input = self.dense_input(x, T::DTYPE)?;
        Ok(self.with_input(input))
    }

    /// As [`input`](Self::input), for one that may be absent.
    #[inline(always)]
    pub fn optional_input<'a, T: Element + Plain>(
        mut self,
        x: Option<&'a Tensor>,
    ) -> Result<KernelCall<I::Appended, ()>>
    where
        I: Append<Option<DenseInput<'a, T>>>,
    {
        let input = x.map(|x| self.dense_input(x, T::DTYPE)).transpose()?;
        Ok(self.with_input(input))
    }

    /// As [`input`](Self::input), in the tensor's own dtype, for a kernel that chooses its type at run time.
    #[inline(always)]
    pub fn input_bytes<'a>(mut self, x: &'a Tensor) -> Result<KernelCall<I::Appended, ()>>
    where
        I: Append<DenseInput<'a, u8>>,
    {
        let input = self.dense_input(x, x.dtype())?;
        Ok(self.with_input(input))
    }

    /// As [`input`](Self::input), for any number of tensors as `dtype`. `T` is its type, or `u8`.
    #[inline(always)]
    pub fn input_list<'a, T: Plain>(
        mut self,
        tensors: impl Iterator<Item = &'a Tensor>,
        dtype: DType,
    ) -> Result<KernelCall<I::Appended, ()>>
    where
        I: Append<Vec<DenseInput<'a, T>>>,
    {
        let inputs = tensors.map(|x| self.dense_input(x, dtype)).collect::<Result<_>>()?;
        Ok(self.with_input(inputs))
    }

    /// Adds `x` as it lies in memory.
    #[inline(always)]
    pub fn strided<'a>(mut self, x: &'a Tensor) -> Result<KernelCall<I::Appended, ()>>
    where
        I: Append<StridedInput<'a>>,
    {
        self.summary.add_operand(x.device(), x.nbytes())?;
        Ok(self.with_input(StridedInput::new(x)?))
    }

    /// Runs a kernel that has no output listed, and returns what it does. If the size of a result
    /// depends on the inputs' values, the kernel makes it with [`write_tensor`].
    #[inline]
    pub fn read<R>(self, kernel: impl for<'k> FnOnce(&Cpu, OnCpu<'k, I>) -> Result<R>) -> Result<R>
    where
        I: for<'k> Operands<'k>,
    {
        let cpu = self.cpu()?;
        self.with_operands(&Tally::default(), |inputs, ()| kernel(&cpu, inputs))
    }
}

impl<I, O> KernelCall<I, O> {
    #[inline(always)]
    fn with_output<N>(mut self, output: N, bytes: usize) -> KernelCall<I, O::Appended>
    where
        O: Append<N>,
    {
        self.summary.output_bytes += bytes;
        let outputs = self.outputs.append(output);
        KernelCall { summary: self.summary, inputs: self.inputs, outputs }
    }

    #[inline(always)]
    fn with_new_tensor<T>(
        mut self,
        shape: &[usize],
        dtype: DType,
    ) -> Result<KernelCall<I, O::Appended>>
    where
        O: Append<NewTensor<T>>,
    {
        let device = self.summary.device.unwrap_or(Device::Cpu);
        let output = NewTensor::new(self.summary.op, shape, dtype, device)?;
        let bytes = output.nbytes();
        self.summary.add_operand(device, bytes)?;
        self.summary.new_bytes += bytes;
        Ok(self.with_output(output, bytes))
    }

    /// Adds a new row-major tensor of `T`, which the kernel must fill.
    #[inline(always)]
    pub fn output<T: Element + Plain>(self, shape: &[usize]) -> Result<KernelCall<I, O::Appended>>
    where
        O: Append<NewTensor<T>>,
    {
        self.with_new_tensor(shape, T::DTYPE)
    }

    /// As [`output`](Self::output), for a kernel that chooses its type at run time.
    #[inline(always)]
    pub fn output_bytes(self, shape: &[usize], dtype: DType) -> Result<KernelCall<I, O::Appended>>
    where
        O: Append<NewTensor<u8>>,
    {
        self.with_new_tensor(shape, dtype)
    }

    /// Adds a writable, row-major and aligned tensor for the kernel to change. It must share no memory
    /// with another operand.
    pub fn in_place_bytes<'a>(mut self, x: &'a Tensor) -> Result<KernelCall<I, O::Appended>>
    where
        O: Append<InPlace<'a>>,
    {
        self.summary.add_operand(x.device(), x.nbytes())?;
        let output = InPlace::new(self.summary.op, x)?;
        Ok(self.with_output(output, x.nbytes()))
    }

    /// As [`in_place_bytes`](Self::in_place_bytes), for a writable tensor of any layout.
    pub fn strided_mut<'a>(mut self, x: &'a Tensor) -> Result<KernelCall<I, O::Appended>>
    where
        O: Append<StridedInPlace<'a>>,
    {
        self.summary.add_operand(x.device(), x.nbytes())?;
        let output = StridedInPlace::new(self.summary.op, x)?;
        Ok(self.with_output(output, x.nbytes()))
    }

    /// Adds the cost of the kernel's arithmetic, as the bytes that could be moved in that time. Without
    /// this, the cost is the size of the operands.
    #[inline(always)]
    pub fn extra_work(mut self, bytes: usize) -> Self {
        self.summary.work = self.summary.work.saturating_add(bytes);
        self
    }

    /// Replaces the cost of the operands listed so far, as for a kernel that touches few of their elements.
    #[inline(always)]
    pub fn total_work(mut self, bytes: usize) -> Self {
        self.summary.work = bytes;
        self
    }

    /// Whether the operands are on a GPU.
    #[inline(always)]
    pub fn is_on_gpu(&self) -> bool {
        !matches!(self.summary.device, None | Some(Device::Cpu))
    }
}

impl<I: for<'k> Operands<'k>, O: Outputs> KernelCall<I, O> {
    /// Runs `kernel` on the whole operands in main memory, unless every output is empty.
    #[inline]
    pub fn run<R: Outcome>(
        self,
        kernel: impl for<'k> FnOnce(&Cpu, OnCpu<'k, I>, OnCpu<'k, O>) -> R,
    ) -> Result<O::Tensors> {
        let cpu = self.cpu()?;
        if self.summary.output_bytes > 0 {
            let tally = Tally::default();
            self.with_operands(&tally, |inputs, outputs| {
                kernel(&cpu, inputs, outputs).into_result()
            })?;
            assert_filled(self.summary.op, tally, self.summary.new_bytes);
            if explain::is_logging() {
                let views = self.views();
                let isa = cpu.isa.name();
                explain::log_kernel(
                    self.summary.op,
                    &views.read,
                    &views.written,
                    isa,
                    cpu.threads(),
                );
            }
        }
        Ok(self.outputs.into_tensors())
    }

    /// Cuts each operand into `rows` equal rows, and runs `kernel` on shares of those, in parallel if
    /// the work repays it. The rows of different operands may differ in length.
    #[inline]
    pub fn par_rows<R: Outcome>(
        self,
        rows: usize,
        kernel: impl for<'k> Fn(Isa, OnCpu<'k, I>, OnCpu<'k, O>) -> R + Sync,
    ) -> Result<O::Tensors>
    where
        for<'k> OnCpu<'k, I>: Split,
        for<'k> OnCpu<'k, O>: Split,
    {
        self.run(|cpu, inputs, outputs| {
            cpu.par_rows(rows, (inputs, outputs), |(inputs, outputs)| {
                kernel(cpu.isa, inputs, outputs)
            })
        })
    }

    /// Queues the GPU kernel that `describe` makes from the operands' views, unless every output is empty.
    pub fn launch(
        self,
        describe: impl for<'k> FnOnce(OnGpu<'k, I>, OnGpu<'k, O>) -> Result<GpuLaunch>,
    ) -> Result<O::Tensors> {
        if self.summary.output_bytes > 0 {
            let launch = describe(self.inputs.on_gpu(), self.outputs.on_gpu())?;
            let fills_outputs = self.views().new.iter().all(|view| launch.fills(view));
            assert!(
                fills_outputs,
                "{}: the GPU kernel leaves an output unwritten",
                self.summary.op
            );
            launch.run(self.summary.op)?;
        }
        Ok(self.outputs.into_tensors())
    }

    fn views(&self) -> Views<'_> {
        let mut views = Views::default();
        self.inputs.list_views(&mut views);
        self.outputs.list_views(&mut views);
        views
    }

    /// The processor, if the operands are in main memory.
    #[inline(always)]
    fn cpu(&self) -> Result<Cpu> {
        self.summary.device.unwrap_or(Device::Cpu).check_cpu(self.summary.op)?;
        Ok(Cpu::new(runtime::isa()?, self.summary.work))
    }

    /// Claims the operands, and lends them to `body`. It is called at most once, after [`cpu`](Self::cpu).
    #[inline(always)]
    fn with_operands<R>(
        &self,
        tally: &Tally,
        body: impl for<'k> FnOnce(OnCpu<'k, I>, OnCpu<'k, O>) -> Result<R>,
    ) -> Result<R> {
        debug_assert!(!self.is_on_gpu());
        let op = self.summary.op;
        let mut claims = Claims::new();
        self.inputs.list_claims(&mut claims)?;
        self.outputs.list_claims(&mut claims)?;
        if self.summary.output_bytes > self.summary.new_bytes {
            check_apart(op, &claims)?;
        }
        locks::with_nonblocking(op, &claims, self.summary.work, || {
            // SAFETY: the operands are in main memory, their claims are held, and none that is written
            // overlaps another. `body` works for any lifetime, so it cannot keep what it is lent.
            let (inputs, outputs) = unsafe { (self.inputs.lend(tally), self.outputs.lend(tally)) };
            body(inputs, outputs)
        })
    }
}

/// Refuses operands of which one is written and overlaps another (S4).
fn check_apart(op: &str, claims: &Claims) -> Result<()> {
    for (index, claim) in claims.iter().enumerate() {
        for earlier in &claims[..index] {
            if (claim.write || earlier.write) && locks::intersect(&claim.range, &earlier.range) {
                bail!(Value, "{op}: the destination overlaps another operand");
            }
        }
    }
    Ok(())
}

#[inline]
fn assert_filled(op: &str, tally: Tally, bytes: usize) {
    let written = tally.into_bytes();
    assert!(written == bytes, "{op}: the kernel wrote {written} of its {bytes} bytes of output");
}

/// A new row-major tensor in main memory, which `write` must fill.
#[inline]
pub(crate) fn write_tensor<R: Outcome>(
    op: &str,
    shape: &[usize],
    dtype: DType,
    write: impl FnOnce(Output<u8>) -> R,
) -> Result<Tensor> {
    let tensor = NewTensor::<u8>::new(op, shape, dtype, Device::Cpu)?;
    let tally = Tally::default();
    // SAFETY: the tensor is in main memory, needs no claim since it is new, and is lent only here.
    write(unsafe { tensor.lend(&tally) }).into_result()?;
    assert_filled(op, tally, tensor.nbytes());
    Ok(tensor.into_tensors())
}
