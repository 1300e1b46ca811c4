//! NumPy's advanced indexing: integer arrays and masks, mixed with slices.

use super::elementwise::apply_into;
use super::index::Index;
use super::operand::{Arg, AsArg};
use super::selection::{Selection, is_mask};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, Order, resolve_axis};
use crate::program::Op;
use crate::tensor::Tensor;

impl Tensor {
    pub(super) fn gather(&self, index: &[Index]) -> Result<Tensor> {
        if let [Index::Tensor(only)] = index
            && let Some(picked) = super::pick::try_pick(self, only)?
        {
            return Ok(picked);
        }
        let selection = Selection::new(self, index)?;
        let out = Tensor::uninit("index", &selection.shape, self.dtype(), self.device())?;
        selection.transfer(self, &out, false).map(|()| out)
    }

    /// With `any_order`, it does not matter which value a repeated position keeps.
    pub(super) fn scatter(&self, index: &[Index], value: &Tensor, any_order: bool) -> Result<()> {
        self.check_writable("assign")?;
        let selection = Selection::new(self, index)?;
        let stretched =
            value.without_extra_axes(selection.shape.len()).broadcast_to(&selection.shape)?;
        let dense =
            if value.size() == 1 { value } else { &stretched }.to_row_major(self.dtype())?;
        let dense = if dense.may_share_memory(self)? { dense.copy()? } else { dense };
        graph::flush()?;
        if self.device() != Device::Cpu
            && selection.may_repeat
            && !any_order
            && value.size() > 1
            && dense.size() > 0
        {
            selection.keep_last()?;
        }
        selection.transfer(self, &dense, true)
    }

    /// NumPy's `x[index] = value`. Where a position repeats, the last value stays.
    pub fn assign_at(&self, index: &[Index], value: impl AsArg) -> Result<()> {
        if !index.iter().any(|entry| matches!(entry, Index::Tensor(_))) {
            return self.index(index)?.assign(value);
        }
        let value = match value.as_arg() {
            Arg::Scalar(scalar) => {
                Tensor::full_in(&[], scalar, self.dtype(), Order::RowMajor, self.device())?
            }
            Arg::Tensor(tensor) => tensor.clone(),
        };
        match index {
            [entry @ Index::Tensor(mask)]
                if is_mask(entry) && mask.shape() == self.shape() && value.ndim() == 0 =>
            {
                self.check_writable("assign")?;
                apply_into(
                    Op::Where,
                    &[mask.as_arg(), value.cast(self.dtype())?.as_arg(), self.as_arg()],
                    self,
                )
            }
            _ => self.scatter(index, &value, false),
        }
    }

    /// The elements at `indices` along an axis.
    pub fn take(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let mut index = vec![Index::from(..); resolve_axis("take", axis, self.ndim())?];
        index.push(Index::from(indices.positions_only("take")?));
        self.gather(&index)
    }

    /// The elements at `indices` along an axis, lane by lane. The other axes broadcast.
    pub fn take_along_axis(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let (own, rank) = (resolve_axis("take_along_axis", axis, self.ndim())?, self.ndim());
        if indices.ndim() != rank {
            bail!(
                Value,
                "take_along_axis: shapes {} and {} differ in rank",
                Tuple(self.shape()),
                Tuple(indices.shape())
            );
        }
        let entry = |axis: usize| {
            let shape: Dims =
                (0..rank).map(|other| if other == axis { self.shape()[axis] } else { 1 }).collect();
            if axis == own {
                indices.positions_only("take_along_axis")
            } else {
                Tensor::positions(shape[axis], self.device())?.shaped(&shape)
            }
        };
        self.gather(
            &(0..rank).map(|axis| entry(axis).map(Index::from)).collect::<Result<Vec<_>>>()?,
        )
    }

    fn positions_only(&self, op: &str) -> Result<Tensor> {
        if !self.dtype().is_integer() && self.size() > 0 {
            bail!(Type, "{op}: indices must be integers, not {}", self.dtype());
        }
        if self.dtype().is_integer() { Ok(self.clone()) } else { self.astype(DType::I64) }
    }
}
