//! Seeded random numbers. A generator is a key and a counter, so the stream that a seed gives does not
//! depend on the threads. Its bits, uniforms and integers are also the same on every device.

mod choice;
mod distributions;

use crate::backend::cuda::gpu_launch;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::checked_bytes;
use crate::ops::kernel_call::KernelCall;
use crate::ops::{Arg, AsArg};
use crate::tensor::Tensor;
use ndrs_kernels::random::{self, BLOCK_BYTES, Normal, Stream};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Making a block costs about as much as moving this many bytes.
const WORK_PER_BLOCK: usize = 64;
/// The same for 16 bytes of normal numbers, which take two blocks, logarithms and cosines.
const WORK_PER_NORMAL_BLOCK: usize = 256;

/// Whether a sample may hold the same member of its population twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Each draw is from the whole population.
    With,
    /// Each draw is from the members that have not been drawn.
    Without,
}

/// A stream of Philox 4×32-10 blocks. Threads may share one.
#[derive(Debug)]
pub struct Generator {
    seed: u64,
    position: AtomicU64,
}

impl Generator {
    /// The stream for a seed.
    pub fn new(seed: u64) -> Generator {
        Generator::resume(seed, 0)
    }

    /// A generator with the [`state`](Self::state) of another.
    pub fn resume(seed: u64, position: u64) -> Generator {
        Generator { seed, position: position.into() }
    }

    /// The seed, and the number of blocks drawn so far.
    pub fn state(&self) -> (u64, u64) {
        (self.seed, self.position.load(Relaxed))
    }

    /// Takes the next `blocks` blocks.
    fn take(&self, blocks: usize) -> Stream {
        Stream { key: self.seed, first_block: self.position.fetch_add(blocks as u64, Relaxed) }
    }

    /// Uniform in [0, 1), on a grid as fine as `dtype` has just below 1.
    pub fn random(&self, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        let Some(info) = dtype.float_info() else {
            bail!(Type, "random: {dtype} is not a floating-point dtype")
        };
        // The top bits of a word number a point of the grid.
        let bits = ((2.0 / info.eps) as u64).ilog2();
        let written = written_dtype(dtype, device);
        let call = KernelCall::on("random", device).output_bytes(shape, written)?;
        let count: usize = shape.iter().product();
        let blocks = blocks_for(count, dtype);
        let stream = self.take(blocks);
        if call.is_on_gpu() {
            return call.launch(|(), out| gpu_launch::random::fractions(stream, bits, out));
        }
        let values =
            call.extra_work(blocks.saturating_mul(WORK_PER_BLOCK)).run(|cpu, (), out| {
                cpu.par_rows(count, (0..count, out), |(numbers, out)| match dtype {
                    DType::F64 => {
                        random::fractions::<f64>(cpu.isa, stream, numbers.start, bits, out.cast())
                    }
                    _ => random::fractions::<f32>(cpu.isa, stream, numbers.start, bits, out.cast()),
                })
            })?;
        if written == dtype { Ok(values) } else { values.astype(dtype) }
    }

    /// Uniform from `low` up to `high`, which it never gives unless the two are equal.
    pub fn uniform(
        &self,
        low: impl AsArg,
        high: impl AsArg,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let fractions = self.random(shape, dtype.widened(), device)?;
        fractions.points_between("uniform", low.as_arg(), high.as_arg(), dtype)
    }

    /// Normal, by the Box–Muller transform.
    pub fn normal(
        &self,
        mean: impl AsArg,
        std: impl AsArg,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let mean = mean.as_arg();
        let std = std.as_arg();
        if !dtype.is_float() {
            bail!(Type, "random: {dtype} is not a floating-point dtype");
        }
        if let (Some(mean), Some(std)) = (real_number(mean), real_number(std)) {
            return self.normals(mean, std, shape, dtype, device);
        }
        // Adding −0 changes no number.
        let standard = self.normals(-0.0, 1.0, shape, dtype.widened(), device)?;
        fuse_built_in(|| ((standard * std)? + mean)?.broadcast_to(shape)?.astype(dtype))
    }

    fn normals(
        &self,
        mean: f64,
        std: f64,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let written = written_dtype(dtype, device);
        let call = KernelCall::on("random", device).output_bytes(shape, written)?;
        let count: usize = shape.iter().product();
        let blocks = blocks_for(count, dtype);
        let radii = self.take(2 * blocks);
        let normal = Normal { radii, angles: radii.skip(blocks), mean, std };
        if call.is_on_gpu() {
            return call.launch(|(), out| gpu_launch::random::normals(normal, out));
        }
        let call = call.extra_work(blocks.saturating_mul(WORK_PER_NORMAL_BLOCK));
        let values = call.run(|cpu, (), out| {
            cpu.par_rows(count, (0..count, out), |(numbers, out)| match dtype {
                DType::F64 => random::normals::<f64>(cpu.isa, normal, numbers.start, out.cast()),
                _ => random::normals::<f32>(cpu.isa, normal, numbers.start, out.cast()),
            })
        })?;
        if written == dtype { Ok(values) } else { values.astype(dtype) }
    }

    /// Uniform integers in a range, both of whose ends `dtype` must hold.
    pub fn integers(
        &self,
        range: RangeInclusive<i128>,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let limits = if dtype == DType::Bool { Some((0, 1)) } else { dtype.int_range() };
        let Some((min, max)) = limits else {
            bail!(Type, "integers: {dtype} is not an integer dtype");
        };
        let (low, high) = range.into_inner();
        if low > high || low < min || high > max {
            bail!(
                Value,
                "integers: the range from {low} to {high} is empty, or does not fit {dtype}"
            );
        }
        let count = checked_bytes("integers", shape, size_of::<u64>())? / size_of::<u64>();
        let span = (high - low) as u64;
        // A sum with this wraps to the right bits if `low` is negative.
        let least = low as u64;
        let call = KernelCall::on("random", device).output_bytes(shape, dtype)?;
        let stream = self.take(count);
        if call.is_on_gpu() {
            return call.launch(|(), out| gpu_launch::random::integers(stream, least, span, out));
        }
        call.extra_work(count.saturating_mul(WORK_PER_BLOCK)).run(|cpu, (), out| {
            cpu.par_rows(count, (0..count, out), |(numbers, out)| {
                let stream = stream.skip(numbers.start);
                random::integers(cpu.isa, stream, least, span, dtype.itemsize(), out)
            })
        })
    }

    /// The numbers below `len` in a random order.
    pub fn permutation(&self, len: usize, device: Device) -> Result<Tensor> {
        self.integers(0..=u64::MAX.into(), &[len], DType::U64, device)?.argsort(0, false)
    }
}

/// The dtype that a device's kernels write for floats of `dtype`. The CPU narrows them afterwards.
fn written_dtype(dtype: DType, device: Device) -> DType {
    if device == Device::Cpu { dtype.widened() } else { dtype }
}

/// The blocks that hold a word for each of `count` floats. A narrow float takes the word of a float32.
fn blocks_for(count: usize, dtype: DType) -> usize {
    count.div_ceil(BLOCK_BYTES / dtype.widened().itemsize())
}

/// The value of an operand that is a real number, and not a tensor.
fn real_number(arg: Arg) -> Option<f64> {
    arg.scalar().filter(|scalar| !matches!(scalar, Scalar::Complex(..))).map(Scalar::to_f64)
}
