//! Seeded random numbers. A generator is a key and a counter, so the stream that a seed gives does not
//! depend on the threads. Its bits, uniforms and integers are also the same on every device.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse;
use crate::layout::checked_bytes;
use crate::ops::kernel_call::{self, GpuLaunch, parallel_for};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::random;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

    /// Draws blocks: as their bits, or each as one `u64` from 0 to `most`.
    fn draw(&self, blocks: usize, most: Option<u64>, device: Device) -> Result<Tensor> {
        let out = Tensor::uninit(
            "random",
            &[blocks, if most.is_some() { 1 } else { 2 }],
            DType::U64,
            device,
        )?;
        let (key, first, to) =
            (self.seed, self.position.fetch_add(blocks as u64, Relaxed), out.address()?);
        let words =
            [to, key as usize, first as usize, most.is_some().into(), most.unwrap_or(0) as usize];
        // SAFETY: each thread only writes its own part of the new tensor, which is aligned.
        unsafe {
            let cpu = |isa, work| {
                Ok(parallel_for(blocks, work, |part| {
                    let first = first.wrapping_add(part.start as u64);
                    match most {
                        None => random::fill(
                            isa,
                            key,
                            first,
                            std::slice::from_raw_parts_mut(
                                pointer(to + 16 * part.start).cast(),
                                part.len(),
                            ),
                        ),
                        Some(most) => random::fill_up_to(
                            key,
                            first,
                            most,
                            std::slice::from_raw_parts_mut(
                                pointer(to + 8 * part.start).cast(),
                                part.len(),
                            ),
                        ),
                    }
                }))
            };
            kernel_call::run("random", &[&out], 64 * blocks, cpu, || {
                GpuLaunch::new("philox", &[], blocks, &words)
            })?;
        }
        out.reshape(&[-1])
    }

    /// Uniform in [0, 1), on a grid as fine as `dtype` has just below 1.
    pub fn random(&self, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        let Some(info) = dtype.float_info() else {
            bail!(Type, "random: {dtype} is not a floating-point dtype")
        };
        let (word, step) =
            (if dtype == DType::F64 { DType::U64 } else { DType::U32 }, info.eps / 2.0);
        let bytes = checked_bytes("random", shape, word.itemsize())?;
        let bits = self.draw(bytes.div_ceil(16), None, device)?.view(word)?.narrow(
            0,
            0,
            bytes / word.itemsize(),
        )?;
        let dropped = 8 * word.itemsize() as u32 - (step.recip() as u64).ilog2();
        fuse(|| ((bits >> dropped)?.astype(dtype.widened())? * step)?.cast(dtype))?.shaped(shape)
    }

    /// Uniform from `low` to `high`.
    pub fn uniform(
        &self,
        low: impl crate::AsArg,
        high: impl crate::AsArg,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        fuse(|| {
            let unit = self.random(shape, dtype.widened(), device)?;
            (((1.0 - &unit)? * low.as_arg())? + (unit * high.as_arg())?)?
                .broadcast_to(shape)?
                .astype(dtype)
        })
    }

    /// Normal, by the Box–Muller transform.
    pub fn normal(
        &self,
        mean: impl crate::AsArg,
        std: impl crate::AsArg,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        fuse(|| {
            let [radius, angle] = [(); 2].map(|()| self.random(shape, dtype.widened(), device));
            let unit = (((1.0 - radius?)?.log()? * -2)?.sqrt()?
                * (angle? * std::f64::consts::TAU)?.cos()?)?;
            ((unit * std.as_arg())? + mean.as_arg())?.broadcast_to(shape)?.astype(dtype)
        })
    }

    /// Uniform integers in a range, both of whose ends `dtype` must hold.
    pub fn integers(
        &self,
        range: std::ops::RangeInclusive<i128>,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let (low, high) = range.into_inner();
        let Some((min, max)) = dtype.int_range().or((dtype == DType::Bool).then_some((0, 1)))
        else {
            bail!(Type, "integers: {dtype} is not an integer dtype");
        };
        if low > high || low < min || high > max {
            bail!(
                Value,
                "integers: the range from {low} to {high} is empty, or does not fit {dtype}"
            );
        }
        let drawn =
            self.draw(checked_bytes("integers", shape, 8)? / 8, Some((high - low) as u64), device)?;
        fuse(|| (drawn + low as u64)?.cast(dtype))?.shaped(shape)
    }

    /// The numbers below `len` in a random order.
    pub fn permutation(&self, len: usize, device: Device) -> Result<Tensor> {
        self.draw(len, Some(u64::MAX), device)?.argsort(0, false)
    }
}
