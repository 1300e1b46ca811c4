//! The set functions, which are built on sorting.

use super::index::Index;
use super::selection::Repeats;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Order;
use crate::tensor::Tensor;

/// The distinct values of a tensor, in ascending order. Each NaN is distinct.
#[derive(Clone, Debug)]
pub struct Unique {
    /// The values.
    pub values: Tensor,
    /// The first position of each in the flattened tensor.
    pub indices: Tensor,
    /// For each element of the tensor, the position of its value.
    pub inverse_indices: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

/// Whether each element of a vector starts a run of equal ones.
fn run_starts(vector: &Tensor) -> Result<Tensor> {
    let starts =
        Tensor::full_in(vector.shape(), true, DType::Bool, Order::RowMajor, vector.device())?;
    let later = vector.index(&[(1..).into()])?;
    let earlier = vector.index(&[(..-1).into()])?;
    starts.index(&[(1..).into()])?.assign(later.not_equal(earlier)?)?;
    Ok(starts)
}

impl Tensor {
    /// The distinct values in ascending order.
    pub fn unique_values(&self) -> Result<Tensor> {
        let sorted = self.reshape(&[-1])?.sort(0, false)?;
        sorted.index(&[Index::from(run_starts(&sorted)?)])
    }

    /// The distinct values, with where and how often they occur.
    pub fn unique(&self) -> Result<Unique> {
        let device = self.device();
        let flat = self.reshape(&[-1])?;
        let order = flat.argsort(0, false)?;
        let is_run_start = run_starts(&flat.take(&order, 0)?)?;
        let starts = is_run_start.flat_nonzero()?;

        // The order is a permutation, so scattering by it writes every element.
        let run_numbers = (is_run_start.cumulative_sum(0, None, false)? - 1)?;
        let inverse = Tensor::uninit("unique", flat.shape(), DType::I64, device)?;
        inverse.scatter(&[Index::from(order.clone())], &run_numbers, Repeats::KeepAny)?;

        let indices = order.take(&starts, 0)?;
        let end = Tensor::full_in(&[1], flat.size(), DType::I64, Order::RowMajor, device)?;
        let counts = Tensor::concat(&[starts, end], 0)?.diff(1, 0)?;
        Ok(Unique {
            values: flat.take(&indices, 0)?,
            indices,
            inverse_indices: inverse.shaped(self.shape())?,
            counts,
        })
    }

    /// Whether each element equals one of `others`.
    pub fn isin(&self, others: &Tensor) -> Result<Tensor> {
        let others = others.reshape(&[-1])?;
        if others.size() == 0 {
            return Tensor::full_in(
                self.shape(),
                false,
                DType::Bool,
                Order::RowMajor,
                self.device(),
            );
        }
        let sorted = others.sort(0, false)?;
        let nearest = sorted.searchsorted(self, false)?.minimum(sorted.size() - 1)?;
        sorted.take(&nearest, 0)?.equal(self)
    }
}
