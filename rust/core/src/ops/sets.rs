//! The set functions, which are built on sorting.

use super::index::Index;
use crate::dtype::DType;
use crate::error::Result;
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

impl Tensor {
    /// The order of a vector. Complex numbers go by their real parts, and then their imaginary ones.
    fn order(&self) -> Result<Tensor> {
        if !self.dtype().is_complex() {
            return self.argsort(0, false);
        }
        let by_imaginary = self.imag()?.argsort(0, false)?;
        by_imaginary.take(&self.real()?.take(&by_imaginary, 0)?.argsort(0, false)?, 0)
    }

    /// Whether each element of a vector differs from the one before.
    fn starts(&self) -> Result<Tensor> {
        let starts =
            Tensor::full_in(self.shape(), true, DType::Bool, Default::default(), self.device())?;
        starts
            .index(&[(1..).into()])?
            .assign(self.index(&[(1..).into()])?.not_equal(self.index(&[(..-1).into()])?)?)?;
        Ok(starts)
    }

    /// The distinct values in ascending order.
    pub fn unique_values(&self) -> Result<Tensor> {
        let flat = self.reshape(&[-1])?;
        let sorted = if self.dtype().is_complex() {
            flat.take(&flat.order()?, 0)?
        } else {
            flat.sort(0, false)?
        };
        sorted.index(&[Index::from(sorted.starts()?)])
    }

    /// The distinct values, with where and how often they occur.
    pub fn unique(&self) -> Result<Unique> {
        let flat = self.reshape(&[-1])?;
        let order = flat.order()?;
        let starts = flat.take(&order, 0)?.starts()?;
        let firsts = starts.flat_nonzero()?;
        let inverse = Tensor::uninit("unique", flat.shape(), DType::I64, self.device())?;
        inverse.scatter(
            &[Index::from(order.clone())],
            &(starts.cumulative_sum(0, None, false)? - 1)?,
            true,
        )?;
        let end =
            Tensor::full_in(&[1], flat.size(), DType::I64, Default::default(), self.device())?;
        let (indices, counts) =
            (order.take(&firsts, 0)?, Tensor::concat(&[firsts, end], 0)?.diff(1, 0)?);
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
                Default::default(),
                self.device(),
            );
        }
        if self.dtype().promote(others.dtype()).is_complex() {
            let labels =
                Tensor::concat(&[self.reshape(&[-1])?, others], 0)?.unique()?.inverse_indices;
            return labels
                .index(&[(..self.size()).into()])?
                .isin(&labels.index(&[(self.size()..).into()])?)?
                .shaped(self.shape());
        }
        let sorted = others.sort(0, false)?;
        sorted.take(&sorted.searchsorted(self, false)?.minimum(sorted.size() - 1)?, 0)?.equal(self)
    }
}
