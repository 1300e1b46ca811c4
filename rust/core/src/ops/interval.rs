//! Points of an interval that stay inside it when they are rounded to a float dtype.

use super::builder::Builder;
use super::operand::Arg;
use super::rearrange::broadcast_shapes;
use crate::dtype::{DType, FloatInfo, Scalar};
use crate::error::Result;
use crate::program::{Term, Value};
use crate::tensor::Tensor;
use std::cell::RefCell;

/// The finite values of a float dtype.
#[derive(Clone, Copy)]
struct Grid {
    dtype: DType,
    info: FloatInfo,
}

impl Grid {
    fn nearest(self, x: f64) -> f64 {
        let x = x.clamp(-self.info.max, self.info.max);
        match self.dtype {
            DType::F64 => x,
            DType::F32 => f64::from(x as f32),
            narrow => Scalar::Float(x).rounded("round", narrow).expect("floats round").to_f64(),
        }
    }

    /// The value below `x`, which is one of the grid's; or `x`, if it is the least.
    fn below(self, x: f64) -> f64 {
        if self.dtype == DType::F64 {
            return self.nearest(x.next_down());
        }
        // This is from 0.625 to 1.25 times the gap, so rounding makes it exactly the gap.
        let step = x.abs() * (0.625 * self.info.eps);
        self.nearest(x - step.max(self.info.smallest_normal * self.info.eps))
    }

    /// The least and the greatest value from `start` towards `end`.
    ///
    /// They fall short of `end` even once that is rounded, as a comparison rounds it, unless no value
    /// would be left. If no value lies in the interval at all, both are the one just before `start`;
    /// or the nearest one, if `start` equals `end`.
    fn limits(self, start: f64, end: f64) -> [f64; 2] {
        if end < start {
            let [least, greatest] = self.limits(-start, -end);
            return [-greatest, -least];
        }
        let nearest = self.nearest(start);
        let ceiling = if nearest < start { -self.below(-nearest) } else { nearest };
        let least = if ceiling < end {
            ceiling
        } else if nearest > start && start != end {
            self.below(nearest)
        } else {
            nearest
        };
        [least, self.below(self.nearest(end)).max(least)]
    }
}

/// Adds to `builder` the [`limits`](Grid::limits) of each pair of bounds, as `dtype`.
fn push_limits(
    builder: &mut Builder,
    grid: Grid,
    start: Arg,
    end: Arg,
    dtype: DType,
) -> Result<[Value; 2]> {
    let Some(device) = start.tensor().or(end.tensor()).map(Tensor::device) else {
        let number = |bound: Arg| bound.scalar().expect("neither is a tensor").to_f64();
        let limits = grid.limits(number(start), number(end));
        return Ok(limits.map(|limit| builder.program.constant(limit, dtype)));
    };
    let shape = broadcast_shapes([start, end].iter().filter_map(Arg::tensor).map(Tensor::shape))?;
    let numbers = |bound: Arg| match bound {
        Arg::Tensor(tensor) => tensor.cast(DType::F64)?.broadcast_to(&shape)?.to_vec::<f64>(),
        Arg::Scalar(scalar) => Ok(vec![scalar.to_f64(); shape.iter().product()]),
    };
    let mut leasts = numbers(start)?;
    let mut greatests = numbers(end)?;
    for (least, greatest) in leasts.iter_mut().zip(&mut greatests) {
        [*least, *greatest] = grid.limits(*least, *greatest);
    }
    let mut push = |limits: Vec<f64>| {
        builder.operand(Arg::Tensor(&Tensor::from_vec(limits, &shape)?.to(device)?), dtype)
    };
    Ok([push(leasts)?, push(greatests)?])
}

impl Tensor {
    /// The points that are these fractions, from 0 up to 1, of the way from `start` to `end`. They
    /// are rounded to the float `dtype`, but never out of the interval, or onto `end`.
    pub(crate) fn points_between(
        &self,
        op: &'static str,
        start: Arg,
        end: Arg,
        dtype: DType,
    ) -> Result<Tensor> {
        let info = dtype.float_info().expect("the dtype is a float");
        for bound in [start, end] {
            match bound {
                Arg::Tensor(tensor) => drop(tensor.broadcast_to(self.shape())?),
                // A bound just past the greatest value, as 65536 is for float16, excludes none.
                Arg::Scalar(scalar) if scalar.to_f64().abs() / (1.0 + info.eps) > info.max => {
                    bail!(Overflow, "{op}: the bound {scalar} is out of range for {dtype}")
                }
                Arg::Scalar(_) => {}
            }
        }
        let compute = Arg::promote(&[Arg::Tensor(self), start, end]);
        compute.check_cast(op, dtype)?;

        let (mut builder, fraction) = Builder::over(op, self);
        let fraction = builder.cast(fraction, compute);
        let bounds = [builder.operand(start, compute)?, builder.operand(end, compute)?];
        let limits = push_limits(&mut builder, Grid { dtype, info }, start, end, compute)?;
        let program = RefCell::new(&mut builder.program);
        let fraction = Term::new(&program, fraction);
        let [start, end] = bounds.map(|bound| Term::new(&program, bound));
        let [least, greatest] = limits.map(|limit| Term::new(&program, limit));
        // Weighting the two ends cannot overflow, as their difference could.
        let point = (fraction.constant(1.0) - fraction) * start + fraction * end;
        let point = point.max(least).min(greatest).cast(dtype).value;
        builder.finish(point, None)
    }
}
