//! Seeded random numbers. A generator is a key and a counter, so the stream that a seed gives does not
//! depend on the threads. Its bits, uniforms and integers are also the same on every device.

use crate::backend::cuda::gpu_launch::GpuLaunch;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::checked_bytes;
use crate::ops::AsArg;
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::random::{self, Draw};
use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BLOCK_BYTES: usize = 16;
/// Making a block costs about as much as moving this many bytes.
const WORK_PER_BLOCK: usize = 64;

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

    /// The next `blocks` blocks, as a vector of uint64.
    fn draw(&self, blocks: usize, draw: Draw, device: Device) -> Result<Tensor> {
        let call = KernelCall::on("random", device)
            .output::<u64>(&[blocks * draw.words_per_block()])?
            .extra_work(blocks.saturating_mul(WORK_PER_BLOCK));
        let first_block = self.position.fetch_add(blocks as u64, Relaxed);
        if call.is_on_gpu() {
            return call.launch(|(), out| GpuLaunch::philox(self.seed, first_block, draw, out));
        }
        call.run(|cpu, (), out| {
            cpu.par_rows(blocks, (0..blocks, out), |(numbers, out)| {
                let first_block = first_block.wrapping_add(numbers.start as u64);
                random::fill(cpu.isa, self.seed, first_block, draw, out)
            })
        })
    }

    /// Uniform in [0, 1), on a grid as fine as `dtype` has just below 1.
    pub fn random(&self, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        let Some(info) = dtype.float_info() else {
            bail!(Type, "random: {dtype} is not a floating-point dtype")
        };
        let word = if dtype == DType::F64 { DType::U64 } else { DType::U32 };
        let bytes = checked_bytes("random", shape, word.itemsize())?;
        let blocks = self.draw(bytes.div_ceil(BLOCK_BYTES), Draw::Bits, device)?;
        let words = blocks.view(word)?.narrow(0, 0, bytes / word.itemsize())?;
        // The top bits of a word number a point of the grid.
        let spacing = info.eps / 2.0;
        let kept_bits = (spacing.recip() as u64).ilog2();
        let dropped_bits = 8 * word.itemsize() as u32 - kept_bits;
        let values = fuse_built_in(|| {
            let points = (words >> dropped_bits)?.astype(dtype.widened())?;
            (points * spacing)?.cast(dtype)
        })?;
        values.shaped(shape)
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
        fuse_built_in(|| {
            let fractions = self.random(shape, dtype.widened(), device)?;
            fractions.points_between("uniform", low.as_arg(), high.as_arg(), dtype)
        })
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
        fuse_built_in(|| {
            let first = self.random(shape, dtype.widened(), device)?;
            let second = self.random(shape, dtype.widened(), device)?;
            let radius = ((1.0 - first)?.log()? * -2)?.sqrt()?;
            let standard = (radius * (second * TAU)?.cos()?)?;
            ((standard * std.as_arg())? + mean.as_arg())?.broadcast_to(shape)?.astype(dtype)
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
        let above_low = self.draw(count, Draw::UpTo((high - low) as u64), device)?;
        // The sum wraps to the right bits if `low` is negative.
        fuse_built_in(|| (above_low + low as u64)?.cast(dtype))?.shaped(shape)
    }

    /// The numbers below `len` in a random order.
    pub fn permutation(&self, len: usize, device: Device) -> Result<Tensor> {
        self.draw(len, Draw::UpTo(u64::MAX), device)?.argsort(0, false)
    }
}
