//! The elements that an advanced index selects.
//!
//! The index arrays become one private tensor of byte offsets, which is checked before anything is
//! read or written through it. So a bad index is an error on any device, never a stray access.

use super::builder::Builder;
use super::index::Index;
use super::kernel_call::{self, GpuLaunch, parallel_for};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout, MAX_RANK, Order, broadcast_with, checked_bytes};
use crate::program::Op;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::{Rect, copy, indexed};

/// The offset that marks a bad index.
const BAD: i64 = i64::MIN;

/// Positions along an axis of this extent and stride.
struct Term {
    positions: Tensor,
    extent: usize,
    stride: isize,
    /// The axis to name in an error, unless the positions are known to be good.
    axis: Option<usize>,
}

/// Selected elements: `outer` blocks, each with a run of `inner` elements at each of the offsets.
pub(super) struct Selection {
    base: Tensor,
    offsets: Tensor,
    outer: (usize, isize),
    inner: (usize, isize),
    pub shape: Dims,
    pub may_repeat: bool,
}

pub(super) fn is_mask(entry: &Index) -> bool {
    matches!(entry, Index::Tensor(tensor) if tensor.dtype() == DType::Bool)
}

/// Splits an index into the view that its slices give, the terms on the axes left out of that, and the
/// place in the view where the terms' own axes go.
fn separate(x: &Tensor, index: &[Index]) -> Result<(Tensor, Vec<Term>, usize)> {
    let width = |entry: &Index| match entry {
        Index::Tensor(mask) if is_mask(entry) => mask.ndim(),
        Index::NewAxis | Index::Ellipsis => 0,
        _ => 1,
    };
    let whole = |entry: &Index| match entry {
        Index::Tensor(_) => vec![Index::from(..); width(entry)],
        _ => vec![entry.clone()],
    };
    let view = x.index(&index.iter().flat_map(whole).collect::<Vec<_>>())?;
    let spare = x.ndim() - index.iter().map(width).sum::<usize>();
    let (mut terms, mut kept, mut places) = (vec![], Dims::new(), vec![]);
    let (mut own, mut axis) = (0, 0);
    for (at, entry) in index.iter().enumerate() {
        let added = if matches!(entry, Index::Ellipsis) { spare } else { width(entry) };
        match entry {
            Index::Tensor(given) if given.device() != x.device() => {
                bail!(
                    Value,
                    "index: the tensors are on {} and {}; move one with to()",
                    x.device(),
                    given.device()
                )
            }
            Index::Tensor(mask) if is_mask(entry) => {
                let covered = view.layout().select(axis..axis + added);
                // As in NumPy, an axis of length 0 in the mask matches any.
                if mask
                    .shape()
                    .iter()
                    .zip(&covered.shape)
                    .any(|(&own, &extent)| own != extent && own != 0)
                {
                    bail!(
                        Index,
                        "index: a mask of shape {} does not match axes of shape {}",
                        Tuple(mask.shape()),
                        Tuple(&covered.shape)
                    );
                }
                let collapsed = covered.collapsed();
                let all = if collapsed.shape.len() > 1 && mask.size() > 0 {
                    mask.shaped(&collapsed.shape)?.nonzero()?
                } else {
                    vec![mask.flat_nonzero()?]
                };
                let axes = collapsed.axes().chain([(1, 0)]);
                terms.extend(all.into_iter().zip(axes).map(|(positions, (extent, stride))| Term {
                    positions,
                    extent,
                    stride,
                    axis: None,
                }));
            }
            Index::Tensor(positions) if positions.dtype().is_integer() => {
                terms.push(Term {
                    positions: Tensor::clone(positions),
                    extent: view.shape()[axis],
                    stride: view.strides()[axis],
                    axis: Some(own),
                });
            }
            Index::Tensor(other) => bail!(
                Index,
                "index: an array of {} is not an index; it must be integer or bool",
                other.dtype()
            ),
            Index::At(_) => {}
            _ => kept.extend(axis..axis + added.max(usize::from(matches!(entry, Index::NewAxis)))),
        }
        places.extend(matches!(entry, Index::Tensor(_) | Index::At(_)).then_some((at, kept.len())));
        own += added;
        axis += match entry {
            Index::At(_) => 0,
            Index::NewAxis => 1,
            _ => added,
        };
    }
    kept.extend(axis..view.ndim());
    // As in NumPy, arrays and integers that are not all adjacent send their axes to the front.
    let adjacent = places[places.len() - 1].0 - places[0].0 + 1 == places.len();
    Ok((
        view.with(view.layout().select(kept.into_iter())),
        terms,
        if adjacent { places[0].1 } else { 0 },
    ))
}

/// The byte offset for each element of `shape`, to which the terms broadcast.
fn offsets(terms: &[Term], shape: &[usize], device: Device) -> Result<Tensor> {
    let mut builder = Builder::filling("index", shape, device);
    let (mut sum, mut good) =
        (builder.program.constant(0, DType::I64), builder.program.constant(true, DType::Bool));
    for Term { positions, extent, stride, axis } in terms {
        let given = builder.input(positions)?;
        let program = &mut builder.program;
        let mut at = program.cast(given, DType::I64);
        let [zero, length, stride] =
            [0, *extent as isize, *stride].map(|number| program.constant(number, DType::I64));
        if axis.is_some() {
            if positions.dtype().kind() == Kind::Signed {
                let choices = [
                    program.apply(Op::Less, &[at, zero]),
                    program.apply(Op::Add, &[at, length]),
                    at,
                ];
                at = program.apply(Op::Where, &choices);
            }
            let unsigned = [at, length].map(|value| program.cast(value, DType::U64));
            let inside = program.apply(Op::Less, &unsigned);
            good = program.apply(Op::BitwiseAnd, &[good, inside]);
        }
        let moved = program.apply(Op::Multiply, &[at, stride]);
        sum = program.apply(Op::Add, &[sum, moved]);
    }
    let bad = builder.program.constant(BAD, DType::I64);
    let value = builder.program.apply(Op::Where, &[good, sum, bad]);
    let offsets = builder.finish(value, None)?;
    offsets.address()?;
    if offsets.size() > 0
        && terms.iter().any(|term| term.axis.is_some())
        && offsets.min(None, false)?.item()? == BAD.into()
    {
        for Term { positions, extent, axis, .. } in terms.iter().filter(|term| term.axis.is_some())
        {
            let ends = [positions.min(None, false)?.item()?, positions.max(None, false)?.item()?];
            if let Some(end) =
                ends.iter().find(|end| !(-(*extent as f64)..*extent as f64).contains(&end.to_f64()))
            {
                bail!(
                    Index,
                    "index: {end} is out of bounds for axis {} of length {extent}",
                    axis.unwrap_or(0)
                );
            }
        }
        bail!(Index, "index: a position is out of bounds");
    }
    Ok(offsets)
}

impl Selection {
    pub fn new(x: &Tensor, index: &[Index]) -> Result<Selection> {
        let (base, mut terms, place) = separate(x, index)?;
        let mut own = Dims::new();
        for term in &terms {
            let shapes = || {
                terms
                    .iter()
                    .map(|term| Tuple(term.positions.shape()).to_string())
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            broadcast_with("index", &mut own, term.positions.shape()).map_err(|_| {
                error!(Index, "index: arrays of shapes {} do not broadcast", shapes())
            })?;
        }
        let shape: Dims = base.shape()[..place]
            .iter()
            .chain(&own)
            .chain(&base.shape()[place..])
            .copied()
            .collect();
        if shape.len() > MAX_RANK {
            bail!(Index, "index: the result would have more than {MAX_RANK} axes");
        }
        let empty = checked_bytes("index", &shape, x.dtype().itemsize())? == 0;
        let may_repeat = terms.iter().any(|term| term.axis.is_some());
        // Sliced axes that do not merge into the outer or the inner one become terms too.
        let part = |axes| {
            if empty {
                Layout::dense(&[], 1, Order::RowMajor)
            } else {
                base.layout().select(axes).collapsed()
            }
        };
        let (before, after) = (part(0..place), part(place..base.ndim()));
        let (leading, trailing): (Vec<_>, Vec<_>) =
            (before.axes().skip(1).collect(), after.axes().rev().skip(1).collect());
        let all: Dims = leading
            .iter()
            .map(|axis| axis.0)
            .chain(own.iter().copied())
            .chain(trailing.iter().rev().map(|axis| axis.0))
            .collect();
        let raised = |positions: &Tensor, by: usize| {
            positions.expand_dims(&(-(by as isize)..0).collect::<Vec<_>>())
        };
        for term in terms.iter_mut().filter(|_| !trailing.is_empty()) {
            term.positions = raised(&term.positions, trailing.len())?;
        }
        for (by, &(extent, stride)) in
            (0..).zip(&trailing).chain((trailing.len() + own.len()..).zip(leading.iter().rev()))
        {
            terms.push(Term {
                positions: raised(&Tensor::positions(extent, x.device())?, by)?,
                extent,
                stride,
                axis: None,
            });
        }
        let (outer, inner) =
            (before.axes().next().unwrap_or((1, 0)), after.axes().next_back().unwrap_or((1, 0)));
        Ok(Selection {
            offsets: offsets(&terms, &all, x.device())?,
            base,
            outer,
            inner,
            shape,
            may_repeat,
        })
    }

    /// Copies the selected elements of `x` to `dense`, or from it if `scatter`. `dense` is row-major
    /// with the selection's shape, or else one element to scatter everywhere.
    pub fn transfer(&self, x: &Tensor, dense: &Tensor, scatter: bool) -> Result<()> {
        let Selection { outer: (blocks, block_stride), inner: (run, stride), ref offsets, .. } =
            *self;
        let (count, width, size) =
            (offsets.size(), x.dtype().itemsize(), self.shape.iter().product::<usize>());
        let step = if dense.size() == size { width } else { 0 };
        let [base, list, other] = [self.base.address()?, offsets.address()?, dense.address()?];
        let cpu = |isa, work| {
            // Repeated positions are written in order, so that the last one stays.
            let shares =
                if scatter && self.may_repeat { (blocks, count) } else { (blocks * count, 1) };
            Ok(parallel_for(shares.0, work, |tasks| {
                let mut items = tasks.start * shares.1..tasks.end * shares.1;
                while !items.is_empty() {
                    let (block, first) = (items.start / count, items.start % count);
                    let (origin, len) = (
                        pointer(base).wrapping_offset(block as isize * block_stride),
                        items.len().min(count - first),
                    );
                    let packed = Rect {
                        ptr: pointer(other + items.start * run * step),
                        row: (run * step) as isize,
                        col: step as isize,
                    };
                    // SAFETY: each offset has been checked to be that of a run in `x`, and `dense` has a
                    // run for each.
                    unsafe {
                        let offsets =
                            std::slice::from_raw_parts(pointer(list).cast::<i64>().add(first), len);
                        if run > 1 && (stride != width as isize || step == 0) {
                            for (at, &offset) in offsets.iter().enumerate() {
                                let (picked, packed) = (
                                    Rect {
                                        ptr: origin.offset(offset as isize),
                                        row: 0,
                                        col: stride,
                                    },
                                    packed.from(at, 0),
                                );
                                if scatter {
                                    copy(isa, picked, packed, 1, run, width)
                                } else {
                                    copy(isa, packed, picked, 1, run, width)
                                }
                            }
                        } else {
                            indexed(origin, offsets, packed, run * width, scatter);
                        }
                    }
                    items.start += len;
                }
            }))
        };
        let gpu = || {
            // Elements are moved in the widest pieces to which everything is aligned.
            let strides = x
                .layout()
                .axes()
                .filter(|axis| axis.0 > 1)
                .fold(0, |bits, axis| bits | axis.1 as usize);
            let piece = 1 << (base | other | strides | width | 8).trailing_zeros();
            let words = [
                base,
                list,
                other,
                count,
                run,
                block_stride as usize,
                stride as usize,
                step,
                width / piece,
                scatter.into(),
            ];
            GpuLaunch::new(
                "transfer",
                &[DType::of(Kind::Unsigned, piece).unwrap_or(DType::U8)],
                size,
                &words,
            )
        };
        let tensors = if scatter { [offsets, dense, x] } else { [offsets, x, dense] };
        if size == 0 {
            return Ok(());
        }
        // SAFETY: as above, and the caller keeps `dense` apart from `x`.
        unsafe { kernel_call::run("index", &tensors, 16 * blocks * count, cpu, gpu) }
    }

    /// Marks all but the last of each repeated offset as bad, for a GPU, whose threads have no order.
    pub fn keep_last(&self) -> Result<()> {
        let slots = (2 * self.offsets.size()).next_power_of_two();
        let table =
            Tensor::full_in(&[slots, 2], BAD, DType::I64, Order::RowMajor, self.offsets.device())?;
        for (phase, tensors) in
            [[&self.offsets, &table], [&table, &self.offsets]].iter().enumerate()
        {
            let words = [self.offsets.address()?, table.address()?, slots, phase];
            // SAFETY: the kernel stays within the offsets and the table.
            unsafe {
                kernel_call::run(
                    "index",
                    tensors,
                    0,
                    |_, _| Ok(1),
                    || GpuLaunch::new("keep_last", &[], self.offsets.size(), &words),
                )
            }?;
        }
        Ok(())
    }
}
