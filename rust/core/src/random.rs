//! Seeded random numbers. A generator is a key and a counter, so the stream that a seed gives does not
//! depend on the threads. Its bits, uniforms and integers are also the same on every device.

mod choice;
mod distributions;

use crate::backend::cuda::gpu_launch::GpuLaunch;
use crate::device::Device;
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::checked_bytes;
use crate::ops::kernel_call::KernelCall;
use crate::ops::{Arg, AsArg};
use crate::tensor::Tensor;
use ndrs_kernels::random::{self, Draw, Normal, Sample, Stream};
use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BLOCK_BYTES: usize = 16;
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

    /// The next `blocks` blocks, as a vector of uint64 on a GPU.
    fn draw_on_gpu(&self, blocks: usize, draw: Draw, device: Device) -> Result<Tensor> {
        let call =
            KernelCall::on("random", device).output::<u64>(&[blocks * draw.words_per_block()])?;
        let Stream { key, first_block } = self.take(blocks);
        call.launch(|(), out| GpuLaunch::philox(key, first_block, draw, out))
    }

    /// Uniform in [0, 1), on a grid as fine as `dtype` has just below 1.
    pub fn random(&self, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        let Some(info) = dtype.float_info() else {
            bail!(Type, "random: {dtype} is not a floating-point dtype")
        };
        // The top bits of a word number a point of the grid.
        let spacing = info.eps / 2.0;
        let kept_bits = (spacing.recip() as u64).ilog2();
        if device == Device::Cpu {
            return match dtype {
                DType::F64 => self.fractions_on_cpu::<f64>(shape, kept_bits),
                DType::F32 => self.fractions_on_cpu::<f32>(shape, kept_bits),
                _ => self.fractions_on_cpu::<f32>(shape, kept_bits)?.astype(dtype),
            };
        }
        let word = if dtype == DType::F64 { DType::U64 } else { DType::U32 };
        let bytes = checked_bytes("random", shape, word.itemsize())?;
        let blocks = self.draw_on_gpu(bytes.div_ceil(BLOCK_BYTES), Draw::Bits, device)?;
        let words = blocks.view(word)?.narrow(0, 0, bytes / word.itemsize())?;
        let dropped_bits = 8 * word.itemsize() as u32 - kept_bits;
        let values = fuse_built_in(|| {
            let points = (words >> dropped_bits)?.astype(dtype.widened())?;
            (points * spacing)?.cast(dtype)
        })?;
        values.shaped(shape)
    }

    fn fractions_on_cpu<F: Sample + Element>(&self, shape: &[usize], bits: u32) -> Result<Tensor> {
        let call = KernelCall::new("random").output::<F>(shape)?;
        let count: usize = shape.iter().product();
        let blocks = (count * size_of::<F>()).div_ceil(BLOCK_BYTES);
        let stream = self.take(blocks);
        call.extra_work(blocks.saturating_mul(WORK_PER_BLOCK)).run(|cpu, (), out| {
            cpu.par_rows(count, (0..count, out), |(numbers, out)| {
                random::fractions(cpu.isa, stream, numbers.start, bits, out)
            })
        })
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
        let points = || {
            let fractions = self.random(shape, dtype.widened(), device)?;
            fractions.points_between("uniform", low.as_arg(), high.as_arg(), dtype)
        };
        // The CPU makes the fractions with a kernel, which leaves nothing to fuse.
        if device == Device::Cpu { points() } else { fuse_built_in(points) }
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
        let compute = dtype.widened();
        let has_kernel = device == Device::Cpu && compute.is_float();
        if has_kernel && let (Some(mean), Some(std)) = (real_number(mean), real_number(std)) {
            let values = self.normals_on_cpu(mean, std, shape, compute)?;
            return if dtype == compute { Ok(values) } else { values.astype(dtype) };
        }
        fuse_built_in(|| {
            let standard = if has_kernel {
                // Adding −0 changes no number.
                self.normals_on_cpu(-0.0, 1.0, shape, compute)?
            } else {
                let first = self.random(shape, compute, device)?;
                let second = self.random(shape, compute, device)?;
                let radius = ((1.0 - first)?.log()? * -2)?.sqrt()?;
                (radius * (second * TAU)?.cos()?)?
            };
            ((standard * std)? + mean)?.broadcast_to(shape)?.astype(dtype)
        })
    }

    /// `dtype` is float32 or float64.
    fn normals_on_cpu(&self, mean: f64, std: f64, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let call = KernelCall::new("random").output_bytes(shape, dtype)?;
        let count: usize = shape.iter().product();
        let blocks = (count * dtype.itemsize()).div_ceil(BLOCK_BYTES);
        let radii = self.take(2 * blocks);
        let normal = Normal { radii, angles: radii.skip(blocks), mean, std };
        call.extra_work(blocks.saturating_mul(WORK_PER_NORMAL_BLOCK)).run(|cpu, (), out| {
            cpu.par_rows(count, (0..count, out), |(numbers, out)| match dtype {
                DType::F64 => random::normals::<f64>(cpu.isa, normal, numbers.start, out.cast()),
                _ => random::normals::<f32>(cpu.isa, normal, numbers.start, out.cast()),
            })
        })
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
        if device != Device::Cpu {
            let above_least = self.draw_on_gpu(count, Draw::UpTo(span), device)?;
            return fuse_built_in(|| (above_least + least)?.cast(dtype))?.shaped(shape);
        }
        let call = KernelCall::new("random").output_bytes(shape, dtype)?;
        let stream = self.take(count);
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

/// The value of an operand that is a real number, and not a tensor.
fn real_number(arg: Arg) -> Option<f64> {
    arg.scalar().filter(|scalar| !matches!(scalar, Scalar::Complex(..))).map(Scalar::to_f64)
}
