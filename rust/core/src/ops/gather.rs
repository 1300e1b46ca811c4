//! NumPy's advanced indexing: integer arrays and masks, mixed with slices.

use super::elementwise::apply_into;
use super::gpu_mask;
use super::index::Index;
use super::operand::{Arg, AsArg};
use super::pick::{try_pick, try_pick_along};
use super::put::{try_fill_masked, try_put};
use super::selection::{Repeats, Selection};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order, resolve_axis};
use crate::program::Op;
use crate::tensor::Tensor;
use smallvec::smallvec;

/// The indices as integers. An empty tensor may have any dtype, as an empty list does.
fn integer_indices(op: &str, indices: &Tensor) -> Result<Tensor> {
    if indices.dtype().is_integer() {
        return Ok(indices.clone());
    }
    if indices.size() > 0 {
        bail!(Type, "{op}: indices must be integers, not {}", indices.dtype());
    }
    indices.astype(DType::I64)
}

impl Tensor {
    /// The one entry of `index`, if that is a mask of this tensor's shape.
    fn whole_mask<'a>(&self, index: &'a [Index]) -> Option<&'a Tensor> {
        let [Index::Tensor(mask)] = index else { return None };
        (mask.dtype() == DType::Bool && mask.shape() == self.shape()).then_some(mask)
    }

    /// `self[index]` as a new tensor, for an index that has a tensor in it.
    pub(super) fn gather(&self, index: &[Index]) -> Result<Tensor> {
        if let [Index::Tensor(only)] = index
            && let Some(picked) = try_pick(self, only)?
        {
            return Ok(picked);
        }
        if self.device() != Device::Cpu
            && !self.dtype().is_record()
            && let Some(mask) = self.whole_mask(index)
        {
            self.device().check_same("index", mask.device())?;
            return gpu_mask::pick("index", mask, Some(self));
        }
        Selection::new(self, index)?.gather()
    }

    /// `self[index] = value`, for an index that has a tensor in it.
    pub(super) fn scatter(&self, index: &[Index], value: &Tensor, repeats: Repeats) -> Result<()> {
        self.check_writable("assign")?;
        if let [Index::Tensor(only)] = index
            && try_put(self, only, value)?.is_some()
        {
            return Ok(());
        }
        let selection = Selection::new(self, index)?;
        let shape = selection.shape();
        let broadcast = value.without_extra_axes(shape.len()).broadcast_to(shape)?;
        let source = if value.size() == 1 { value } else { &broadcast };
        let mut values = source.to_row_major(self.dtype())?;
        if values.may_share_memory(self)? {
            values = values.copy()?;
        }
        selection.scatter(&values, repeats)
    }

    /// NumPy's `x[index] = value`. Where a position repeats, the last value stays.
    pub fn assign_at(&self, index: &[Index], value: impl AsArg) -> Result<()> {
        if !index.iter().any(|entry| matches!(entry, Index::Tensor(_))) {
            return self.index(index)?.assign(value);
        }
        let whole_mask = self.whole_mask(index);
        if let (Some(mask), Arg::Scalar(scalar)) = (whole_mask, value.as_arg())
            && try_fill_masked(self, mask, scalar)?.is_some()
        {
            return Ok(());
        }
        let value = match value.as_arg() {
            Arg::Scalar(scalar) => {
                Tensor::full_in(&[], scalar, self.dtype(), Order::RowMajor, self.device())?
            }
            Arg::Tensor(tensor) => tensor.clone(),
        };
        // One value under a mask of the whole tensor is an elementwise op.
        if let Some(mask) = whole_mask
            && value.ndim() == 0
        {
            self.check_writable("assign")?;
            let value = value.cast(self.dtype())?;
            return apply_into(Op::Where, &[mask.as_arg(), value.as_arg(), self.as_arg()], self);
        }
        self.scatter(index, &value, Repeats::KeepLast)
    }

    /// The elements at `indices` along an axis.
    pub fn take(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis("take", axis, self.ndim())?;
        let indices = integer_indices("take", indices)?;
        if axis == 0
            && let Some(picked) = try_pick(self, &indices)?
        {
            return Ok(picked);
        }
        let mut index = vec![Index::from(..); axis];
        index.push(Index::from(indices));
        Selection::new(self, &index)?.gather()
    }

    /// The elements at `indices` along an axis, lane by lane. The other axes broadcast.
    pub fn take_along_axis(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let rank = self.ndim();
        let indexed_axis = resolve_axis("take_along_axis", axis, rank)?;
        if indices.ndim() != rank {
            bail!(
                Value,
                "take_along_axis: shapes {} and {} differ in rank",
                Tuple(self.shape()),
                Tuple(indices.shape())
            );
        }
        let indices = integer_indices("take_along_axis", indices)?;
        if let Some(picked) = try_pick_along(self, &indices, indexed_axis)? {
            return Ok(picked);
        }
        let mut index = Vec::with_capacity(rank);
        for (axis, &extent) in self.shape().iter().enumerate() {
            let positions = if axis == indexed_axis {
                indices.clone()
            } else {
                let mut shape: Dims = smallvec![1; rank];
                shape[axis] = extent;
                Tensor::positions(extent, self.device())?.shaped(&shape)?
            };
            index.push(Index::from(positions));
        }
        self.gather(&index)
    }
}
