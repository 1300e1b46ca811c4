//! Checks the arguments of a transform, and turns it into one pass for each axis.

use super::pass::Pass;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::resolve_axis;
use crate::tensor::Tensor;
use ndrs_fft::{Direction, Kind, Precision, Transform};

/// Which direction of a transform of `n` points is scaled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse, by `1 / n`.
    #[default]
    Backward,
    /// Both, by `1 / √n`.
    Ortho,
    /// The forward transform, by `1 / n`.
    Forward,
}

impl Norm {
    fn scale(self, direction: Direction, len: usize) -> f64 {
        match (self, direction) {
            (Norm::Ortho, _) => (len as f64).sqrt().recip(),
            (Norm::Backward, Direction::Inverse) | (Norm::Forward, Direction::Forward) => {
                (len as f64).recip()
            }
            _ => 1.0,
        }
    }
}

/// An axis, and the points of the transform along it.
#[derive(Clone, Copy)]
struct Step {
    axis: usize,
    len: usize,
}

/// One of the module's functions, with its norm.
#[derive(Clone, Copy)]
pub(super) struct Request {
    op: &'static str,
    /// The kind of transform along the last of its axes. Along the others it is complex.
    kind: Kind,
    direction: Direction,
    norm: Norm,
}

impl Request {
    pub fn new(op: &'static str, kind: Kind, direction: Direction, norm: Norm) -> Request {
        Request { op, kind, direction, norm }
    }

    /// The transform along one axis.
    pub fn along(self, x: &Tensor, len: Option<usize>, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis(self.op, axis, x.ndim())?;
        let len = len.unwrap_or(self.default_last_len(x.shape()[axis]));
        self.run(x, &[], Step { axis, len })
    }

    /// The transform along several axes.
    pub fn over(
        self,
        x: &Tensor,
        lens: Option<&[isize]>,
        axes: Option<&[isize]>,
    ) -> Result<Tensor> {
        let op = self.op;
        let default_count = lens.map_or(x.ndim(), <[isize]>::len);
        let last_axes: Vec<isize> = (-(default_count as isize)..0).collect();
        let axes = axes.unwrap_or(&last_axes);
        if let Some(lens) = lens
            && lens.len() != axes.len()
        {
            bail!(Value, "{op}: s {} and axes {} differ in length", Tuple(lens), Tuple(axes));
        }
        let mut steps = Vec::with_capacity(axes.len());
        for (index, &axis) in axes.iter().enumerate() {
            let axis = resolve_axis(op, axis, x.ndim())?;
            let extent = x.shape()[axis];
            let len = match lens.map(|lens| lens[index]) {
                None if index == axes.len() - 1 => self.default_last_len(extent),
                None | Some(-1) => extent,
                Some(len @ 0..) => len as usize,
                Some(len) => bail!(Value, "{op}: a transform needs at least 1 point, not {len}"),
            };
            steps.push(Step { axis, len });
        }
        match steps.split_last() {
            Some((&last, others)) => self.run(x, others, last),
            None if self.kind == Kind::ComplexToComplex => x.copy(),
            None => bail!(Index, "{op}: there is no axis to transform"),
        }
    }

    /// The points along the last of the axes, where none were asked for.
    fn default_last_len(self, extent: usize) -> usize {
        if self.kind == Kind::HalfSpectrumToReal { 2 * extent.saturating_sub(1) } else { extent }
    }

    fn run(self, x: &Tensor, others: &[Step], last: Step) -> Result<Tensor> {
        let op = self.op;
        x.dtype().check_numeric(op)?;
        if self.kind == Kind::RealToHalfSpectrum && x.dtype().is_complex() {
            bail!(Type, "{op}: the input must be real, not {}", x.dtype());
        }
        if last.len == 0 || others.iter().any(|step| step.len == 0) {
            bail!(Value, "{op}: a transform needs at least 1 point, not 0");
        }
        // Real numbers are at one end of the passes. The order is NumPy's, which shows if an axis repeats.
        let mut values = x.to(Device::Cpu)?;
        if self.kind == Kind::HalfSpectrumToReal {
            for &step in others {
                values = self.run_pass(&values, Kind::ComplexToComplex, step)?;
            }
            values = self.run_pass(&values, self.kind, last)?;
        } else {
            values = self.run_pass(&values, self.kind, last)?;
            for &step in others.iter().rev() {
                values = self.run_pass(&values, Kind::ComplexToComplex, step)?;
            }
        }
        values.to(x.device())
    }

    fn run_pass(self, x: &Tensor, kind: Kind, Step { axis, len }: Step) -> Result<Tensor> {
        let dtype = x.dtype();
        let is_single = dtype.real().widened() == DType::F32;
        // The transform of real numbers takes half the work.
        let is_from_reals = kind == Kind::ComplexToComplex && !dtype.is_complex();
        let transform = Transform {
            kind: if is_from_reals { Kind::RealToComplex } else { kind },
            direction: self.direction,
            precision: if is_single { Precision::Single } else { Precision::Double },
            len,
        };
        Pass { op: self.op, transform, scale: self.norm.scale(self.direction, len) }.run(x, axis)
    }
}
