//! Shuffling, and samples from a population. The positions are drawn on the CPU, for any device.

use super::{Generator, Replacement, WORK_PER_BLOCK};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{checked_bytes, resolve_axis};
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::random::order;
use ndrs_kernels::search::Extreme;

/// A population of more than this many times its sample is not listed. Repeats are drawn again instead.
const MAX_LISTED_PER_DRAW: usize = 8;
/// Times this, even the least probability has a normal quotient by an exponential number.
const PROBABILITY_SCALE: f64 = 1e100;

/// The running sums of the probabilities of `len` members, scaled to end at exactly 1.
fn checked_running_sums(probabilities: &Tensor, len: usize) -> Result<Tensor> {
    if probabilities.shape() != [len] {
        let shape = Tuple(probabilities.shape());
        bail!(Value, "choice: p has shape {shape}, but the population has {len} members");
    }
    let eps = probabilities.dtype().float_info().map_or(f64::EPSILON, |info| info.eps);
    let call = KernelCall::new("choice").input::<f64>(probabilities)?.output::<f64>(&[len])?;
    // The sums are taken in order, so they never fall, and are the same on every processor.
    call.run(|_, probabilities, mut out| {
        let mut total = 0.0;
        let mut is_valid = true;
        let sums = out.write_with(len, |i| {
            is_valid &= probabilities[i] >= 0.0;
            total += probabilities[i];
            total
        });
        if !is_valid {
            bail!(Value, "choice: p has a probability that is negative or NaN");
        }
        if (total - 1.0).abs() > eps.sqrt() {
            bail!(Value, "choice: the probabilities in p sum to {total:?}, and not to 1");
        }
        for sum in sums {
            *sum /= total;
        }
        Ok(())
    })
}

impl Generator {
    /// Puts the slices along an axis of `x` in a random order, in place.
    pub fn shuffle(&self, x: &Tensor, axis: isize) -> Result<()> {
        let shuffled_axis = resolve_axis("shuffle", axis, x.ndim())?;
        x.check_writable("shuffle")?;
        if x.nbytes() == 0 {
            return Ok(());
        }
        let len = x.shape()[shuffled_axis];
        if shuffled_axis == 0 && x.device() == Device::Cpu && x.is_row_major(x.dtype())? {
            return self.shuffle_first_rows(x, len);
        }
        let order = self.distinct_positions(len, len)?;
        x.assign(x.take(&order.to(x.device())?, axis)?)
    }

    /// Swaps a random sample of the rows of a row-major tensor into its first `count` rows.
    fn shuffle_first_rows(&self, x: &Tensor, count: usize) -> Result<()> {
        let call = KernelCall::new("shuffle").in_place_bytes(x)?;
        let stream = self.take(count);
        call.extra_work(count.saturating_mul(WORK_PER_BLOCK)).run(|cpu, (), rows| {
            let width = rows.len() / x.shape()[0];
            order::shuffle(cpu.isa, stream, rows, width, count)
        })
    }

    /// A sample of the slices along an axis of `x`, in which `shape` takes the place of that axis. See
    /// [`choose_positions`](Self::choose_positions).
    ///
    /// ```
    /// use ndrs::random::{Generator, Replacement};
    /// use ndrs::tensor;
    ///
    /// let x = tensor![10, 20, 30];
    /// let p = tensor![0.5, 0.0, 0.5];
    /// let pair = Generator::new(0).choice(&x, 0, &[2], Replacement::Without, Some(&p))?;
    /// assert_eq!(pair.sort(0, false)?.to_vec::<i32>()?, [10, 30]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn choice(
        &self,
        x: &Tensor,
        axis: isize,
        shape: &[usize],
        replacement: Replacement,
        probabilities: Option<&Tensor>,
    ) -> Result<Tensor> {
        let len = x.shape()[resolve_axis("choice", axis, x.ndim())?];
        let positions = self.choose_positions(len, shape, replacement, probabilities)?;
        x.take(&positions.to(x.device())?, axis)
    }

    /// A sample of the numbers below `len`, as int64 in a random order.
    ///
    /// Each is equally likely, unless there are `probabilities`: a vector in main memory that sums to 1.
    /// Without replacement, each draw follows the probabilities of the numbers that are left.
    pub fn choose_positions(
        &self,
        len: usize,
        shape: &[usize],
        replacement: Replacement,
        probabilities: Option<&Tensor>,
    ) -> Result<Tensor> {
        let count = checked_bytes("choice", shape, size_of::<i64>())? / size_of::<i64>();
        let running_sums = probabilities.map(|p| checked_running_sums(p, len)).transpose()?;
        if count == 0 {
            return Tensor::zeros(shape, DType::I64);
        }
        if len == 0 || i64::try_from(len - 1).is_err() {
            bail!(Value, "choice: cannot draw from a population of {len}");
        }
        if replacement == Replacement::With {
            return match running_sums {
                Some(sums) => {
                    sums.searchsorted(&self.random(shape, DType::F64, Device::Cpu)?, true)
                }
                None => self.integers(0..=len as i128 - 1, shape, DType::I64, Device::Cpu),
            };
        }
        if count > len {
            bail!(
                Value,
                "choice: cannot draw {count} from a population of {len} without replacement"
            );
        }
        let positions = match probabilities {
            Some(probabilities) => self.distinct_weighted_positions(probabilities, count)?,
            None => self.distinct_positions(len, count)?,
        };
        positions.shaped(shape)
    }

    /// `count` of the numbers below `len`, in a random order.
    fn distinct_positions(&self, len: usize, count: usize) -> Result<Tensor> {
        if len / MAX_LISTED_PER_DRAW <= count {
            let listed = Tensor::positions(len, Device::Cpu)?;
            self.shuffle_first_rows(&listed, count)?;
            return if count == len { Ok(listed) } else { listed.narrow(0, 0, count)?.copy() };
        }
        let call = KernelCall::new("choice").output::<i64>(&[count])?;
        let stream = self.take(count);
        call.extra_work(count.saturating_mul(WORK_PER_BLOCK)).run(|cpu, (), out| {
            order::distinct(cpu.isa, stream, len as u64, out)
                .map_err(|_| error!(Memory, "choice: cannot allocate room for {count} draws"))
        })
    }

    /// The positions of the `count` greatest quotients of a probability by an exponential number. In
    /// descending order, they are distributed as successive draws (Efraimidis and Spirakis, 2006).
    fn distinct_weighted_positions(&self, probabilities: &Tensor, count: usize) -> Result<Tensor> {
        let waits =
            self.exponential(PROBABILITY_SCALE.recip(), probabilities.shape(), DType::F64)?;
        let greatest = (probabilities / waits)?.topk(count, 0, Extreme::Greatest)?;
        if greatest.values.get::<f64>(&[-1])? == 0.0 {
            bail!(Value, "choice: p has fewer than {count} probabilities above 0");
        }
        Ok(greatest.indices)
    }
}
