//! The exponential, gamma, beta and Poisson distributions, on the CPU.

use super::Generator;
use crate::dtype::{DType, Element};
use crate::error::{Result, Tuple};
use crate::layout::broadcasts_to;
use crate::ops::kernel_call::KernelCall;
use crate::ops::{Arg, AsArg};
use crate::runtime::Isa;
use crate::tensor::Tensor;
use ndrs_kernels::random::{Stream, gamma, poisson};
use ndrs_kernels::{Output, Plain};
use std::ops::RangeInclusive;

/// Drawing a number costs about as much as moving this many bytes.
const WORK_PER_NUMBER: usize = 128;

/// The values that a parameter may have, and the words for them.
struct Domain {
    range: RangeInclusive<f64>,
    description: &'static str,
}

const SCALES: Domain = Domain { range: 0.0..=f64::INFINITY, description: "at least 0" };
const GAMMA_SHAPES: Domain = Domain { range: 0.0..=f64::MAX, description: "finite and at least 0" };
const BETA_SHAPES: Domain =
    Domain { range: 0.0f64.next_up()..=f64::MAX, description: "finite and above 0" };
/// The greatest mean is ten standard deviations below the greatest int64.
const POISSON_MEANS: Domain =
    Domain { range: 0.0..=9.223_372_006_484_771e18, description: "from 0 to 9.22e18" };

struct Parameter<'a> {
    name: &'static str,
    value: Arg<'a>,
    domain: Domain,
}

impl Parameter<'_> {
    /// Refuses values that are outside the domain.
    fn check(&self, op: &str, values: &[f64]) -> Result<()> {
        let Parameter { name, domain, .. } = self;
        if let Some(value) = values.iter().find(|&value| !domain.range.contains(value)) {
            bail!(Value, "{op}: {name} must be {}, not {value:?}", domain.description);
        }
        Ok(())
    }

    /// The parameter's `tensor` as float64: one value for each element of `shape`, or one for all.
    fn checked_values(&self, op: &'static str, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let values = tensor.cast(DType::F64)?;
        if !broadcasts_to(values.shape(), shape) {
            let name = self.name;
            let own = Tuple(values.shape());
            bail!(
                Value,
                "{op}: {name} has shape {own}, which does not broadcast to {}",
                Tuple(shape)
            );
        }
        KernelCall::new(op).input::<f64>(&values)?.read(|_, values| self.check(op, values))?;
        if values.size() == 1 { Ok(values) } else { values.broadcast_to(shape) }
    }
}

fn check_float(op: &str, dtype: DType) -> Result<()> {
    if !dtype.is_float() {
        bail!(Type, "{op}: {dtype} is not a floating-point dtype");
    }
    Ok(())
}

/// The parameters of these are numbers, or tensors in main memory that broadcast to `shape`. Each draws
/// in float64, and gives the same bits on every processor.
impl Generator {
    /// Exponential, with mean `scale`.
    pub fn exponential(&self, scale: impl AsArg, shape: &[usize], dtype: DType) -> Result<Tensor> {
        check_float("exponential", dtype)?;
        let scale = Parameter { name: "scale", value: scale.as_arg(), domain: SCALES };
        self.draw("exponential", [scale], shape, gamma::exponentials)?.cast(dtype)
    }

    /// Gamma, with the shape parameter `alpha` and the mean `alpha * scale`.
    ///
    /// ```
    /// use ndrs::{DType, random::Generator, tensor};
    ///
    /// let draws = Generator::new(0).gamma(tensor![0.5, 8.0], 2.0, &[100_000, 2], DType::F64)?;
    /// assert_eq!(draws.mean(0)?.round()?.to_vec::<f64>()?, [1.0, 16.0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn gamma(
        &self,
        alpha: impl AsArg,
        scale: impl AsArg,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        check_float("gamma", dtype)?;
        let alpha = Parameter { name: "shape", value: alpha.as_arg(), domain: GAMMA_SHAPES };
        let scale = Parameter { name: "scale", value: scale.as_arg(), domain: SCALES };
        self.draw("gamma", [alpha, scale], shape, gamma::gammas)?.cast(dtype)
    }

    /// Beta, from 0 to 1 with mean `a / (a + b)`.
    pub fn beta(
        &self,
        a: impl AsArg,
        b: impl AsArg,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        check_float("beta", dtype)?;
        let a = Parameter { name: "a", value: a.as_arg(), domain: BETA_SHAPES };
        let b = Parameter { name: "b", value: b.as_arg(), domain: BETA_SHAPES };
        self.draw("beta", [a, b], shape, gamma::betas)?.cast(dtype)
    }

    /// Poisson counts with mean `lam`, as int64.
    pub fn poisson(&self, lam: impl AsArg, shape: &[usize]) -> Result<Tensor> {
        let lam = Parameter { name: "lam", value: lam.as_arg(), domain: POISSON_MEANS };
        self.draw("poisson", [lam], shape, poisson::counts)
    }

    /// Runs a kernel that makes one number from each position of a stream.
    fn draw<T: Element + Plain, const N: usize>(
        &self,
        op: &'static str,
        parameters: [Parameter; N],
        shape: &[usize],
        kernel: fn(Isa, Stream, [&[f64]; N], Output<T>),
    ) -> Result<Tensor> {
        // A parameter is either among `constants`, or is the next of `tensors`.
        let mut constants = [None; N];
        let mut tensors = Vec::new();
        for (parameter, constant) in parameters.iter().zip(&mut constants) {
            match parameter.value {
                Arg::Scalar(scalar) => {
                    let value = scalar.rounded(op, DType::F64)?.to_f64();
                    parameter.check(op, &[value])?;
                    *constant = Some(value);
                }
                Arg::Tensor(tensor) => tensors.push(parameter.checked_values(op, tensor, shape)?),
            }
        }
        let call = KernelCall::new(op).input_list::<f64>(tensors.iter(), DType::F64)?;
        let call = call.output::<T>(shape)?;
        let count: usize = shape.iter().product();
        let stream = self.take(count);
        call.extra_work(count.saturating_mul(WORK_PER_NUMBER)).run(|cpu, arrays, out| {
            let mut arrays = arrays.into_iter();
            let parameters = constants.each_ref().map(|constant| match constant {
                Some(value) => std::slice::from_ref(value),
                None => arrays.next().expect("each other parameter has a tensor"),
            });
            cpu.par_rows(count, (0..count, out), |(numbers, out)| {
                let share = std::array::from_fn(|index| match parameters[index] {
                    shared @ [_] => shared,
                    each => &each[numbers.clone()],
                });
                kernel(cpu.isa, stream.skip(numbers.start), share, out)
            })
        })
    }
}
