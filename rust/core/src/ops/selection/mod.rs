//! The elements that an advanced index selects, and copies to and from them.
//!
//! The index arrays become one private tensor of byte offsets, which is checked before anything is
//! read or written through it. So a bad index is an error on any device, never a stray access.

mod offsets;
mod terms;

use super::index::Index;
use super::kernel_call::KernelCall;
use crate::backend::cuda::gpu_launch::transfer::{
    Direction, Offsets, RepeatsPhase, keep_last, transfer,
};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout, MAX_RANK, Order, broadcast_with, checked_bytes};
use crate::tensor::Tensor;
use ndrs_kernels::gather::{self, RunLayout};
use offsets::{BAD_OFFSET, checked_offsets};
use terms::{Separated, Term, separate};

/// Reaching a run costs about as much as moving this many bytes.
const WORK_PER_RUN: usize = 16;

/// Which value a position keeps if an index repeats it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    KeepLast,
    KeepAny,
}

/// Some elements of a tensor, as blocks that each have a run of elements at each of some offsets.
///
/// Unless it is empty, every element of those runs is an element of the tensor. If that is writable, no
/// two blocks share one. The `SAFETY` comments below rest on these two facts.
pub(super) struct Selection<'a> {
    tensor: &'a Tensor,
    runs: RunLayout,
    offsets: Tensor,
    /// The bits that are set in the strides of which the offsets are sums.
    stride_bits: usize,
    shape: Dims,
    /// Whether two offsets may be equal, as those from a mask cannot.
    may_repeat: bool,
}

/// The shape to which the terms' positions broadcast.
fn broadcast_shape(terms: &[Term]) -> Result<Dims> {
    let mut shape = Dims::new();
    for term in terms {
        if broadcast_with("index", &mut shape, term.positions.shape()).is_err() {
            let shapes: Vec<String> =
                terms.iter().map(|term| Tuple(term.positions.shape()).to_string()).collect();
            bail!(Index, "index: arrays of shapes {} do not broadcast", shapes.join(", "));
        }
    }
    Ok(shape)
}

/// `positions` with `count` axes of length 1 after its own.
fn with_trailing_axes(positions: &Tensor, count: usize) -> Result<Tensor> {
    let new_axes: Vec<isize> = (-(count as isize)..0).collect();
    positions.expand_dims(&new_axes)
}

impl<'a> Selection<'a> {
    pub fn new(tensor: &'a Tensor, index: &[Index]) -> Result<Self> {
        let Separated { sliced, mut terms, terms_place } = separate(tensor, index)?;
        let terms_shape = broadcast_shape(&terms)?;
        let mut shape = sliced.shape.clone();
        shape.insert_from_slice(terms_place, &terms_shape);
        if shape.len() > MAX_RANK {
            bail!(Index, "index: the result would have more than {MAX_RANK} axes");
        }
        let is_empty = checked_bytes("index", &shape, tensor.dtype().itemsize())? == 0;
        let may_repeat = terms.iter().any(Term::is_unchecked);

        // The first sliced axis counts the blocks, and the last runs along the runs.
        let no_axes = Layout::dense(&[], 1, Order::RowMajor);
        let collapse =
            |axes| if is_empty { no_axes.clone() } else { sliced.select(axes).collapsed() };
        let mut before = collapse(0..terms_place);
        let mut after = collapse(terms_place..sliced.shape.len());
        let has_blocks = !before.shape.is_empty();
        let runs = RunLayout {
            start: sliced.offset.wrapping_sub(tensor.offset()) as isize,
            blocks: if has_blocks { before.shape.remove(0) } else { 1 },
            block_stride: if has_blocks { before.strides.remove(0) } else { 0 },
            len: after.shape.pop().unwrap_or(1),
            stride: after.strides.pop().unwrap_or(0),
        };

        // The sliced axes between those two become terms as well, which take every position.
        let mut offsets_shape = before.shape.clone();
        offsets_shape.extend_from_slice(&terms_shape);
        offsets_shape.extend_from_slice(&after.shape);
        if !after.shape.is_empty() {
            for term in &mut terms {
                term.positions = with_trailing_axes(&term.positions, after.shape.len())?;
            }
        }
        let after_terms = before.shape.len() + terms_shape.len();
        for (layout, first_axis) in [(&before, 0), (&after, after_terms)] {
            for (axis, &extent) in layout.shape.iter().enumerate() {
                let later_axes = offsets_shape.len() - 1 - (first_axis + axis);
                let all = Tensor::positions(extent, tensor.device())?;
                let positions = with_trailing_axes(&all, later_axes)?;
                terms.push(Term::in_bounds(positions, extent, layout.strides[axis]));
            }
        }
        let offsets = checked_offsets(&terms, &offsets_shape, tensor.device())?;
        let stride_bits = terms.iter().fold(0, |bits, term| bits | term.stride as usize);
        Ok(Selection { tensor, runs, offsets, stride_bits, shape, may_repeat })
    }

    /// The shape of the selected elements.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn run_count(&self) -> usize {
        self.runs.blocks * self.offsets.size()
    }

    /// The selected elements, as a new tensor.
    pub fn gather(self) -> Result<Tensor> {
        let runs = self.runs;
        let run_count = self.run_count();
        let call = KernelCall::new("index")
            .input::<i64>(&self.offsets)?
            .strided(self.tensor)?
            .output_bytes(&self.shape, self.tensor.dtype())?
            .extra_work(WORK_PER_RUN * run_count);
        if call.is_on_gpu() {
            return call.launch(|(view, source), out| {
                let offsets = Offsets { view, stride_bits: self.stride_bits };
                // SAFETY: the runs are elements of the tensor, and no offset has been marked as bad.
                unsafe { transfer(Direction::Gather, source, runs, offsets, out) }
            });
        }
        call.run(|cpu, (offsets, source), out| {
            // SAFETY: the runs are elements of the tensor.
            cpu.par_rows(run_count, (0..run_count, out), |(numbers, out)| unsafe {
                gather::gather(cpu.isa, source, runs, offsets, numbers, out)
            })
        })
    }

    /// Writes the selected elements. `values` has the tensor's dtype, shares no memory with it, and has
    /// either the selection's shape or one element.
    pub fn scatter(self, values: &Tensor, repeats: Repeats) -> Result<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let runs = self.runs;
        let run_count = self.run_count();
        let call = KernelCall::new("index")
            .input::<i64>(&self.offsets)?
            .input_bytes(values)?
            .strided_mut(self.tensor)?
            .extra_work(WORK_PER_RUN * run_count);
        if call.is_on_gpu() {
            if self.may_repeat && repeats == Repeats::KeepLast && values.size() > 1 {
                self.mark_overwritten_offsets()?;
            }
            return call.launch(|(view, values), target| {
                let offsets = Offsets { view, stride_bits: self.stride_bits };
                // SAFETY: the runs are elements of the tensor, but for those whose offsets are marked as bad.
                unsafe { transfer(Direction::Scatter, target, runs, offsets, values) }
            });
        }
        // If offsets may repeat, one thread writes a whole block in order, so that the last value stays.
        let shares = if self.may_repeat { runs.blocks } else { run_count };
        call.run(|cpu, (offsets, values), target| {
            // SAFETY: the runs are elements of the tensor, and those that may coincide are in one share.
            cpu.par_rows(shares, 0..run_count, |numbers| unsafe {
                gather::scatter(cpu.isa, &target, runs, offsets, numbers, values)
            })
        })
    }

    /// Marks all but the last of each repeated offset as bad, for a GPU, whose threads have no order.
    fn mark_overwritten_offsets(&self) -> Result<()> {
        let slots = (2 * self.offsets.size()).next_power_of_two();
        let device = self.offsets.device();
        let table = Tensor::full_in(&[slots, 2], BAD_OFFSET, DType::I64, Order::RowMajor, device)?;
        for phase in [RepeatsPhase::FindLast, RepeatsPhase::MarkOthers] {
            keep_last(phase, &self.offsets.0, &table.0)?.run("index")?;
        }
        Ok(())
    }
}
