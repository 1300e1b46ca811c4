//! Joining, splitting, repeating and padding.

use super::builder::Builder;
use super::index::{Index, Slice};
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{AxisSet, Dims, Layout, broadcast_with, resolve_axis};
use crate::tensor::Tensor;

/// What [`Tensor::pad`] puts beyond the edges.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// One value.
    Constant(Scalar),
    /// The nearest element.
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    /// A mirror image that does.
    Symmetric,
    /// The other end.
    Wrap,
}

/// The shape to which all of `shapes` broadcast.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    let mut all = Dims::new();
    shapes
        .into_iter()
        .try_for_each(|shape| broadcast_with("broadcast", &mut all, shape))
        .map(|()| all.into_vec())
}

fn too_big(op: &str) -> crate::Error {
    error!(Value, "{op}: the result is too big to address")
}

impl Tensor {
    /// `len` positions of an axis, from `start` on. They must exist.
    pub(crate) fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Tensor> {
        self.slice_axis(
            axis,
            Slice { start: Some(start as isize), stop: Some((start + len) as isize), step: 1 },
        )
    }

    /// The tensors end to end along an axis, in their promoted dtype.
    pub fn concat(tensors: &[Tensor], axis: isize) -> Result<Tensor> {
        let Some(first) = tensors.first() else { bail!(Value, "concat: there are no tensors") };
        let (axis, mut shape) =
            (resolve_axis("concat", axis, first.ndim())?, Dims::from_slice(first.shape()));
        shape[axis] = 0;
        for tensor in tensors {
            if tensor.ndim() != shape.len()
                || (0..shape.len())
                    .any(|other| other != axis && tensor.shape()[other] != shape[other])
            {
                bail!(
                    Value,
                    "concat: shapes {} and {} differ outside axis {axis}",
                    Tuple(first.shape()),
                    Tuple(tensor.shape())
                );
            }
            shape[axis] =
                shape[axis].checked_add(tensor.shape()[axis]).ok_or_else(|| too_big("concat"))?;
        }
        if let Some(joined) = super::fast_path::try_join("concat", tensors, axis, &shape)? {
            return Ok(joined);
        }
        let dtype = DType::promote_all(tensors.iter().map(Tensor::dtype));
        let out = Tensor::uninit("concat", &shape, dtype, first.device())?;
        out.write_parts(tensors, axis)?;
        Ok(out)
    }

    /// Writes `parts` end to end along an axis of this new tensor, which they fill.
    fn write_parts(&self, parts: &[Tensor], axis: usize) -> Result<()> {
        let mut tasks = Vec::with_capacity(parts.len());
        let mut start = 0;
        for part in parts {
            part.dtype().check_cast("concat", self.dtype())?;
            if part.device() != self.device() {
                bail!(
                    Value,
                    "concat: the tensors are on {} and {}; move one with to()",
                    self.device(),
                    part.device()
                );
            }
            let place = self.narrow(axis, start, part.shape()[axis])?;
            start += part.shape()[axis];
            if part.size() > 0 {
                let (builder, value) = Builder::over("concat", &part.as_numbers()?);
                tasks.push(builder.into_task(value, place.as_numbers()?.0));
            }
        }
        graph::write("concat", tasks)
    }

    /// This tensor, with any records as rows of integers.
    fn as_numbers(&self) -> Result<Tensor> {
        if self.dtype().is_record() { self.words() } else { Ok(self.clone()) }
    }

    /// Tensors of one shape, side by side along a new axis.
    pub fn stack(tensors: &[Tensor], axis: isize) -> Result<Tensor> {
        if let Some(other) = tensors.iter().find(|tensor| tensor.shape() != tensors[0].shape()) {
            bail!(
                Value,
                "stack: shapes {} and {} differ",
                Tuple(tensors[0].shape()),
                Tuple(other.shape())
            );
        }
        Tensor::concat(
            &tensors
                .iter()
                .map(|tensor| tensor.expand_dims(&[axis]))
                .collect::<Result<Vec<_>>>()?,
            axis,
        )
    }

    /// A view for each position along an axis.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Tensor>> {
        let moved = self.move_axes(&[axis], &[0])?;
        let mut views = Vec::new();
        views
            .try_reserve_exact(moved.shape()[0])
            .map_err(|_| error!(Memory, "unstack: cannot allocate {} views", moved.shape()[0]))?;
        (0..moved.shape()[0])
            .try_for_each(|at| moved.index(&[at.into()]).map(|view| views.push(view)))
            .map(|()| views)
    }

    /// Views of the parts of an axis before, between and after `cuts`.
    pub fn split_at(&self, cuts: &[isize], axis: isize) -> Result<Vec<Tensor>> {
        let (axis, cuts) =
            (resolve_axis("split", axis, self.ndim())?, || cuts.iter().copied().map(Some));
        [None]
            .into_iter()
            .chain(cuts())
            .zip(cuts().chain([None]))
            .map(|(start, stop)| self.slice_axis(axis, Slice { start, stop, step: 1 }))
            .collect()
    }

    /// Views of `count` equal parts of an axis.
    pub fn split(&self, count: usize, axis: isize) -> Result<Vec<Tensor>> {
        let (own, mut shape) =
            (resolve_axis("split", axis, self.ndim())?, Dims::from_slice(self.shape()));
        if count == 0 || !shape[own].is_multiple_of(count) {
            bail!(
                Value,
                "split: axis {axis} of shape {} does not have {count} equal parts",
                Tuple(self.shape())
            );
        }
        shape[own] /= count;
        shape.insert(own, count);
        self.shaped(&shape)?.unstack(own as isize)
    }

    /// A view with the axes `from` at the positions `to`.
    pub fn move_axes(&self, from: &[isize], to: &[isize]) -> Result<Tensor> {
        let rank = self.ndim();
        let (moved, taken) = (
            AxisSet::new("moveaxis", Some(from), rank)?,
            AxisSet::new("moveaxis", Some(to), rank)?,
        );
        if from.len() != to.len() {
            bail!(Value, "moveaxis: {} and {} differ in length", Tuple(from), Tuple(to));
        }
        let (mut rest, plain) = ((0..rank).filter(|&axis| !moved.has(axis)), |axis: isize| {
            axis.rem_euclid(rank as isize) as usize
        });
        let source = |place: usize| match taken.has(place) {
            true => {
                from.iter().zip(to).find(|pair| plain(*pair.1) == place).map(|pair| plain(*pair.0))
            }
            false => rest.next(),
        };
        Ok(self.with(self.layout().select((0..rank).filter_map(source))))
    }

    /// A view with the given axes, or all of them, reversed.
    pub fn flip(&self, axes: Option<&[isize]>) -> Result<Tensor> {
        let chosen = AxisSet::new("flip", axes, self.ndim())?;
        let entry = |axis| {
            Index::from(Slice {
                start: None,
                stop: None,
                step: if chosen.has(axis) { -1 } else { 1 },
            })
        };
        self.index(&(0..self.ndim()).map(entry).collect::<Vec<_>>())
    }

    /// The elements moved along each of `axes` by its shift, wrapping around.
    pub fn roll(&self, shifts: &[isize], axes: &[isize]) -> Result<Tensor> {
        if shifts.len() != axes.len() && shifts.len() != 1 {
            bail!(Value, "roll: shifts {} do not match axes {}", Tuple(shifts), Tuple(axes));
        }
        let start = if axes.is_empty() { self.copy()? } else { self.clone() };
        axes.iter().zip(shifts.iter().cycle()).try_fold(start, |x, (&axis, shift)| {
            let extent = x.shape()[resolve_axis("roll", axis, x.ndim())?] as isize;
            let mut parts = x.split_at(&[extent - shift.rem_euclid(extent.max(1))], axis)?;
            parts.reverse();
            Tensor::concat(&parts, axis)
        })
    }

    /// Repeats each axis as a whole if `whole`, and otherwise each of its elements.
    fn repeated(&self, op: &str, counts: &[usize], whole: bool) -> Result<Tensor> {
        let (mut layout, mut shape) = (
            Layout { offset: self.offset(), shape: Dims::new(), strides: Default::default() },
            Dims::new(),
        );
        for (own, &count) in self.layout().axes().zip(counts) {
            shape.push(own.0.checked_mul(count).ok_or_else(|| too_big(op))?);
            for (extent, stride) in if whole { [(count, 0), own] } else { [own, (count, 0)] }
                .into_iter()
                .filter(|axis| axis.0 != 1)
            {
                layout.shape.push(extent);
                layout.strides.push(stride);
            }
        }
        if crate::layout::checked_bytes(op, &shape, self.dtype().itemsize())? == 0 {
            return Tensor::uninit(op, &shape, self.dtype(), self.device());
        }
        self.with(layout).copy()?.shaped(&shape)
    }

    /// The whole tensor repeated along each axis. The shorter of the two shapes is padded in front.
    pub fn tile(&self, counts: &[usize]) -> Result<Tensor> {
        let rank = self.ndim().max(counts.len());
        let padded = |own: &[usize]| {
            std::iter::repeat_n(1, rank - own.len()).chain(own.iter().copied()).collect::<Dims>()
        };
        self.broadcast_to(&padded(self.shape()))?.repeated("tile", &padded(counts), true)
    }

    /// Each element of an axis repeated: `counts` has one count, or one for each.
    pub fn repeat(&self, counts: &Tensor, axis: isize) -> Result<Tensor> {
        let own = resolve_axis("repeat", axis, self.ndim())?;
        if !counts.dtype().is_integer() {
            bail!(Type, "repeat: counts must be integers, not {}", counts.dtype());
        }
        let counts = counts.cast(DType::I64)?;
        if counts.ndim() > 1
            || counts.size() != 1 && counts.size() != self.shape()[own]
            || counts.less(0)?.any(None, false)?.item()?.to_f64() != 0.0
        {
            bail!(
                Value,
                "repeat: expected one count or {}, none negative, not shape {}",
                self.shape()[own],
                Tuple(counts.shape())
            );
        }
        if counts.size() == 1 {
            let count = counts.to_vec::<i64>()?[0] as usize;
            return self.repeated(
                "repeat",
                &(0..self.ndim()).map(|axis| if axis == own { count } else { 1 }).collect::<Dims>(),
                false,
            );
        }
        let total =
            counts.reduce(super::Reduction::Sum, None, false, Some(DType::F64))?.item()?.to_f64()
                as usize;
        let ends = counts.cumulative_sum(0, None, false)?;
        self.take(&ends.searchsorted(&Tensor::positions(total, self.device())?, true)?, axis)
    }

    /// The tensor with `widths[axis]` elements added before and after each axis.
    pub fn pad(&self, widths: &[[usize; 2]], padding: Padding) -> Result<Tensor> {
        if widths.len() != self.ndim() {
            bail!(
                Value,
                "pad: {} pairs of widths do not match shape {}",
                widths.len(),
                Tuple(self.shape())
            );
        }
        let grown = self
            .shape()
            .iter()
            .zip(widths)
            .map(|(extent, [before, after])| extent.checked_add(*before)?.checked_add(*after));
        let shape: Dims = grown.collect::<Option<_>>().ok_or_else(|| too_big("pad"))?;
        let out = Tensor::uninit("pad", &shape, self.dtype(), self.device())?;
        // The part of the result that has the first `done` axes padded.
        let within = |done: usize| {
            (done..shape.len()).try_fold(out.clone(), |part, axis| {
                part.narrow(axis, widths[axis][0], self.shape()[axis])
            })
        };
        within(0)?.assign(self)?;
        for (axis, &[before, after]) in
            widths.iter().enumerate().filter(|(_, width)| **width != [0, 0])
        {
            let (part, extent) = (within(axis + 1)?, self.shape()[axis] as i128);
            for (start, len) in [(0, before), (shape[axis] - after, after)] {
                let source = |at: usize| {
                    let at = (start + at) as i128 - before as i128;
                    let mirrored = |period: i128, turn: i128| {
                        at.rem_euclid(period.max(1)).min(turn - at.rem_euclid(period.max(1)))
                    };
                    Scalar::Int(
                        before as i128
                            + match padding {
                                Padding::Reflect => mirrored(2 * extent - 2, 2 * extent - 2),
                                Padding::Symmetric => mirrored(2 * extent, 2 * extent - 1),
                                Padding::Wrap => at.rem_euclid(extent),
                                _ => at.clamp(0, extent - 1),
                            },
                    )
                };
                match padding {
                    Padding::Constant(value) => part.narrow(axis, start, len)?.assign(value)?,
                    _ if extent == 0 => bail!(
                        Value,
                        "pad: axis {axis} is empty, so it can only be padded with a constant"
                    ),
                    _ => {
                        let sources =
                            Tensor::from_fn("pad", &[len], DType::I64, source)?.to(self.device())?;
                        part.narrow(axis, start, len)?
                            .assign(part.take(&sources, axis as isize)?)?;
                    }
                }
            }
        }
        Ok(out)
    }
}
