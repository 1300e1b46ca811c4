//! Runs a [`Moment`], so that no sum leaves the range of its dtype unless the result does.
//!
//! The CPU takes the plain sum, and takes it again with scaled terms if a lane's is out of range. A
//! GPU cannot be asked without a wait, so there the plain and the scaled sum are taken together.

use super::builder::Builder;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::AxisSet;
use crate::program::{Fold, Moment, Reduce, Retry, Scaling, Statistic};
use crate::tensor::Tensor;
use smallvec::{SmallVec, smallvec};

/// The lanes along some axes of a tensor that is not empty.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    /// The name for errors.
    pub op: &'static str,
    pub elements: &'a Tensor,
    /// What is subtracted from each lane's elements, in turn.
    pub centres: &'a [Tensor],
    pub axes: AxisSet,
}

impl Lanes<'_> {
    /// The moment of each lane, with the axes kept.
    pub fn moment(self, moment: Moment) -> Result<Tensor> {
        let x = self.elements;
        if x.device() == Device::Cpu || !moment.may_leave_range(x.dtype()) {
            return self.reduce(moment, Scaling::Plain);
        }
        if moment.term_dtype().is_complex() {
            return fuse_built_in(|| self.moment_by_parts(moment));
        }
        let Statistic::StandardDeviation { divisor } = moment.statistic else {
            return self.reduce(moment, Scaling::PlainOrDown);
        };
        // Squares need three scales, and a total has room for two. Float64 holds float32's unscaled.
        if moment.term_dtype() == DType::F32 {
            let element = moment.element.promote(DType::F64);
            return self.reduce(Moment { element, ..moment }, Scaling::Plain);
        }
        fuse_built_in(|| {
            let usual = self.reduce(moment, Scaling::PlainOrDown)?;
            let has_underflowed =
                usual.less(moment.least_reliable_sum().sqrt() / divisor.sqrt())?;
            has_underflowed.r#where(self.reduce(moment, Scaling::UpOrDown)?, usual)
        })
    }

    /// A complex sum or mean, from that of the real parts and that of the imaginary parts.
    fn moment_by_parts(self, moment: Moment) -> Result<Tensor> {
        let of_part = |part: fn(&Tensor) -> Result<Tensor>| {
            let elements = part(self.elements)?;
            let centres = self.centres.iter().map(part).collect::<Result<Vec<_>>>()?;
            let lanes = Lanes { elements: &elements, centres: &centres, ..self };
            let element = moment.element.real();
            lanes.moment(Moment { element, result: moment.result.real(), ..moment })
        };
        of_part(Tensor::real)?.complex(of_part(Tensor::imag)?)
    }

    /// One reduction. The CPU takes a plain one again for the lanes that need that.
    fn reduce(self, moment: Moment, scaling: Scaling) -> Result<Tensor> {
        let Lanes { op, elements, centres, axes } = self;
        let (mut builder, element) = Builder::over(op, elements);
        let mut operands: SmallVec<[_; 3]> = smallvec![element];
        for centre in centres {
            operands.push(builder.input(centre)?);
        }
        let value = moment.summand(&mut builder.program, &operands, scaling);
        let may_retry = scaling == Scaling::Plain && moment.may_leave_range(elements.dtype());
        let retry = may_retry.then_some(Retry { moment, operands });
        let reduce = Reduce { fold: Fold::Sum, value, axes, finish: moment.finish(scaling), retry };
        builder.result(value, Some(Box::new(reduce)))
    }
}
