//! Medians, quantiles and percentiles. A GPU's tensors go through main memory.

use super::axes::Axes;
use super::kernel_call::KernelCall;
use super::operand::{Arg, AsArg};
use super::partition::{Ranks, WORK_PER_ELEMENT, share_rows};
use super::quantile_method::{Place, QuantileMethod, interpolate};
use super::reduce::Reduction;
use super::sort::{copy_to_reorder, out_of_memory};
use crate::device::Device;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order, check_rank};
use crate::runtime::Isa;
use crate::tensor::Tensor;
use ndrs_kernels::Output;
use ndrs_kernels::sort::{self, Team};
use smallvec::{SmallVec, smallvec};

/// Short lanes are searched for NaN, selected and read about this many bytes at a time, within the cache.
const BATCH_BYTES: usize = 16 << 10;

/// What a NaN does to the quantiles of its lane.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nans {
    Propagate,
    Skip,
}

/// The unit of `q`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Fraction,
    Percent,
}

/// One of the public functions, with its method.
#[derive(Clone, Copy)]
struct Request {
    op: &'static str,
    nans: Nans,
    unit: Unit,
    method: QuantileMethod,
}

impl Request {
    /// The values of `q` as fractions, in row-major order.
    fn fractions(self, q: Arg) -> Result<SmallVec<[f64; 4]>> {
        let op = self.op;
        let dtype = dtype_of(q);
        if dtype.kind() > Kind::Float {
            bail!(Type, "{op}: q must be real, and not {dtype}");
        }
        let mut fractions = match q {
            Arg::Scalar(number) => smallvec![number.to_f64()],
            Arg::Tensor(tensor) => SmallVec::from_vec(tensor.cast(DType::F64)?.to_vec()?),
        };
        let whole = if self.unit == Unit::Percent { 100.0 } else { 1.0 };
        for fraction in &mut fractions {
            if !(0.0..=whole).contains(fraction) {
                bail!(Value, "{op}: q must be from 0 to {whole}, and not {fraction}");
            }
            *fraction /= whole;
        }
        Ok(fractions)
    }

    /// The dtype of the result, which is NumPy's.
    fn dtype(self, elements: DType, q: Arg) -> DType {
        let q_is_float = dtype_of(q).is_float();
        // A fraction that is an integer asks for the least element or the greatest.
        let asks_for_ends =
            self.method == QuantileMethod::Linear && self.unit == Unit::Fraction && !q_is_float;
        if self.method.picks_an_element() || asks_for_ends {
            return elements;
        }
        match q {
            Arg::Scalar(_) => Reduction::Mean.dtype(elements),
            Arg::Tensor(q) => elements.promote(Reduction::Mean.dtype(q.dtype())),
        }
    }
}

fn dtype_of(q: Arg) -> DType {
    match q {
        Arg::Scalar(number) => number.default_dtype(),
        Arg::Tensor(tensor) => tensor.dtype(),
    }
}

/// Where the quantiles lie in a lane with some count of numbers, and the ranks that they read.
#[derive(Default)]
struct Plan {
    /// The count that it was made for.
    count: usize,
    places: SmallVec<[Place; 4]>,
    ranks: Ranks,
}

/// Finds the same quantiles of each of some dense lanes.
struct LaneQuantiles<'a> {
    request: Request,
    fractions: &'a [f64],
    isa: Isa,
    elements: DType,
    result: DType,
    len: usize,
}

impl LaneQuantiles<'_> {
    /// Writes the quantiles of each lane in turn. The lanes are reordered.
    fn write(&self, lanes: &mut [u8], team: Team, mut out: Output<u8>) -> Result<()> {
        let elem = self.elements.elem();
        let lane_bytes = self.len * elem.width();
        let mut plan = Plan::default();
        for batch in lanes.chunks_mut(BATCH_BYTES.next_multiple_of(lane_bytes)) {
            let nans_in_batch = sort::count_nans(self.isa, elem, batch, team);
            if nans_in_batch == 0 || batch.len() == lane_bytes {
                self.write_alike(batch, nans_in_batch, &mut plan, team, &mut out)?;
                continue;
            }
            for lane in batch.chunks_exact_mut(lane_bytes) {
                let nans = sort::count_nans(self.isa, elem, lane, team);
                self.write_alike(lane, nans, &mut plan, team, &mut out)?;
            }
        }
        Ok(())
    }

    /// As [`write`](Self::write), for lanes that each have `nans` NaNs.
    fn write_alike(
        &self,
        lanes: &mut [u8],
        nans: usize,
        plan: &mut Plan,
        team: Team,
        out: &mut Output<u8>,
    ) -> Result<()> {
        let op = self.request.op;
        let width = self.elements.itemsize();
        if nans == self.len || (nans > 0 && self.request.nans == Nans::Propagate) {
            for _ in 0..lanes.len() / (self.len * width) * self.fractions.len() {
                self.write_number(f64::NAN, out)?;
            }
            return Ok(());
        }
        // NaN ranks last, so the ranks among a lane's numbers are those in the whole lane.
        self.update(plan, self.len - nans)?;
        sort::select(self.isa, self.elements.elem(), lanes, self.len, &plan.ranks, team)
            .map_err(|_| out_of_memory(op, self.len))?;
        for lane in lanes.chunks_exact(self.len * width) {
            let element = |rank: usize| &lane[rank * width..][..width];
            let number = |rank| Scalar::decode(self.elements, element(rank)).to_f64();
            for &Place { rank, fraction } in &plan.places {
                if fraction > 0.0 {
                    self.write_number(interpolate(number(rank), number(rank + 1), fraction), out)?;
                } else if self.result == self.elements {
                    out.write_slice(element(rank));
                } else {
                    self.write_number(number(rank), out)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn write_number(&self, number: f64, out: &mut Output<u8>) -> Result<()> {
        let item = Scalar::Float(number).encode(self.request.op, self.result)?;
        out.write_slice(&item.0[..self.result.itemsize()]);
        Ok(())
    }

    /// Makes `plan` the one for `count` numbers, which is not 0.
    fn update(&self, plan: &mut Plan, count: usize) -> Result<()> {
        if plan.count == count {
            return Ok(());
        }
        plan.count = count;
        plan.places.clear();
        plan.ranks.clear();
        let quantiles = self.fractions.len();
        if plan.places.try_reserve(quantiles).and(plan.ranks.try_reserve(2 * quantiles)).is_err() {
            bail!(Memory, "{}: cannot allocate room for {quantiles} quantiles", self.request.op);
        }
        for &q in self.fractions {
            let place = self.request.method.place(q, count);
            plan.places.push(place);
            plan.ranks.push(place.rank);
            if place.fraction > 0.0 {
                plan.ranks.push(place.rank + 1);
            }
        }
        plan.ranks.sort_unstable();
        plan.ranks.dedup();
        Ok(())
    }
}

/// The quantiles of `x`, whose shape is that of `q` and then that of a reduction.
fn quantiles(request: Request, x: &Tensor, q: Arg, axes: Axes) -> Result<Tensor> {
    let op = request.op;
    let elements = x.dtype();
    if elements.kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {elements}");
    }
    let keepdims = axes.keepdims;
    let axes = axes.resolve(op, x.ndim())?;
    let fractions = request.fractions(q)?;
    let result = request.dtype(elements, q);
    let mut shape = Dims::from_slice(q.tensor().map_or(&[], Tensor::shape));
    shape.extend(x.reduced_shape(axes, keepdims));
    check_rank(op, shape.len())?;

    let len = x.reduced_count(axes);
    if len == 0 && !result.is_float() {
        bail!(Value, "{op}: there are no elements to choose from in shape {}", Tuple(x.shape()));
    }
    if x.size() == 0 || fractions.is_empty() {
        return Tensor::full_in(&shape, f64::NAN, result, Order::RowMajor, x.device());
    }

    let lane_count = x.size() / len;
    let lanes = copy_to_reorder(&x.to(Device::Cpu)?.with_axes_last(axes))?;
    let call = KernelCall::new(op).in_place_bytes(&lanes)?;
    let call = call.output_bytes(&[lane_count, fractions.len()], result)?;
    let ((), by_lane) = call.extra_work(WORK_PER_ELEMENT * x.size()).run(|cpu, (), operands| {
        let isa = cpu.isa;
        let finder = LaneQuantiles { request, fractions: &fractions, isa, elements, result, len };
        share_rows(cpu, lane_count, len * elements.itemsize(), operands, |(lanes, out), team| {
            finder.write(lanes, team, out)
        })
    })?;
    let by_quantile = if fractions.len() == 1 { by_lane } else { by_lane.t().contiguous()? };
    by_quantile.shaped(&shape)?.to(x.device())
}

fn median(op: &'static str, nans: Nans, x: &Tensor, axes: Axes) -> Result<Tensor> {
    let request = Request { op, nans, unit: Unit::Fraction, method: QuantileMethod::Linear };
    quantiles(request, x, 0.5.as_arg(), axes)
}

impl Tensor {
    /// The middle element over some [`Axes`], or the mean of the middle two. Integers give float64.
    ///
    /// A lane that has a NaN, or is empty, gives NaN.
    pub fn median<'a>(&self, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
        median("median", Nans::Propagate, self, axes.into())
    }

    /// As [`median`](Self::median), of the elements that are not NaN.
    pub fn nanmedian<'a>(&self, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
        median("nanmedian", Nans::Skip, self, axes.into())
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident: $unit:ident, $nans:ident;)+) => {
        impl Tensor {$(
            $(#[$doc])*
            pub fn $name<'a>(
                &self,
                q: impl AsArg,
                axes: impl Into<Axes<'a>>,
                method: QuantileMethod,
            ) -> Result<Tensor> {
                let op = stringify!($name);
                let request = Request { op, nans: Nans::$nans, unit: Unit::$unit, method };
                quantiles(request, self, q.as_arg(), axes.into())
            }
        )+}
    };
}

methods! {
    /// The quantiles `q`, from 0 to 1, over some [`Axes`]. A lane that has a NaN gives NaN.
    ///
    /// `q` is a number, or a tensor whose axes come first in the result. A method that picks an element
    /// keeps the dtype. The others give a float, to which a tensor `q` promotes as an operand does.
    ///
    /// ```
    /// use ndrs::{QuantileMethod, tensor};
    ///
    /// let x = tensor![40, 10, 30, 20];
    /// assert_eq!(x.quantile(0.5, .., QuantileMethod::Lower)?.to_vec::<i32>()?, [20]);
    /// let quartiles = x.quantile(tensor![0.25, 0.75], .., QuantileMethod::Linear)?;
    /// assert_eq!(quartiles.to_vec::<f64>()?, [17.5, 32.5]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    quantile: Fraction, Propagate;
    /// As [`quantile`](Self::quantile), with `q` from 0 to 100.
    percentile: Percent, Propagate;
    /// As [`quantile`](Self::quantile), of the elements that are not NaN.
    nanquantile: Fraction, Skip;
    /// As [`percentile`](Self::percentile), of the elements that are not NaN.
    nanpercentile: Percent, Skip;
}
