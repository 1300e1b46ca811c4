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

/// The positions that sort a vector. Complex numbers go by their real parts, then their imaginary ones.
fn sorting_order(vector: &Tensor) -> Result<Tensor> {
    if !vector.dtype().is_complex() {
        return vector.argsort(0, false);
    }
    // The second sort is stable, so it keeps the order of the first among its ties.
    let by_imaginary = vector.imag()?.argsort(0, false)?;
    let by_real = vector.real()?.take(&by_imaginary, 0)?.argsort(0, false)?;
    by_imaginary.take(&by_real, 0)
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
        let flat = self.reshape(&[-1])?;
        let sorted = if self.dtype().is_complex() {
            flat.take(&sorting_order(&flat)?, 0)?
        } else {
            flat.sort(0, false)?
        };
        sorted.index(&[Index::from(run_starts(&sorted)?)])
    }

    /// The distinct values, with where and how often they occur.
    pub fn unique(&self) -> Result<Unique> {
        let device = self.device();
        let flat = self.reshape(&[-1])?;
        let order = sorting_order(&flat)?;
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
        if self.dtype().promote(others.dtype()).is_complex() {
            // Complex numbers cannot be searched, so equal ones are given equal integer labels.
            let all = Tensor::concat(&[self.reshape(&[-1])?, others], 0)?;
            let labels = all.unique()?.inverse_indices;
            let own_labels = labels.index(&[(..self.size()).into()])?;
            let other_labels = labels.index(&[(self.size()..).into()])?;
            return own_labels.isin(&other_labels)?.shaped(self.shape());
        }
        let sorted = others.sort(0, false)?;
        let nearest = sorted.searchsorted(self, false)?.minimum(sorted.size() - 1)?;
        sorted.take(&nearest, 0)?.equal(self)
    }
}
