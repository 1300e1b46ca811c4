//! NumPy's `unique`: the set functions, with one NaN for all, or along an axis.

use super::kernel_call::KernelCall;
use super::sets::{Unique, UniqueCounts, unique_in_order};
use super::sort::complex_sort_keys;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::layout::{Dims, resolve_axis};
use crate::tensor::Tensor;
use ndrs_kernels::sort;

/// Sorting a row among others costs about as much as moving this many bytes.
const WORK_PER_ROW: usize = 1024;

/// What [`unique_with`](Tensor::unique_with) finds. By default, that is only the distinct elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct UniqueOptions {
    /// Whether to find the first position of each.
    pub indices: bool,
    /// Whether to find, for each element, the position of its value.
    pub inverse_indices: bool,
    /// Whether to count them.
    pub counts: bool,
    /// The axis along which whole slices are compared, in place of elements.
    pub axis: Option<isize>,
    /// Whether each NaN is distinct, as it always is in a slice of a tensor of several axes.
    pub distinct_nans: bool,
}

/// The fields of a [`Unique`] that some [`UniqueOptions`] asked for.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct UniqueParts {
    pub values: Tensor,
    pub indices: Option<Tensor>,
    pub inverse_indices: Option<Tensor>,
    pub counts: Option<Tensor>,
}

impl UniqueParts {
    fn chosen(unique: Unique, options: UniqueOptions) -> UniqueParts {
        UniqueParts {
            values: unique.values,
            indices: options.indices.then_some(unique.indices),
            inverse_indices: options.inverse_indices.then_some(unique.inverse_indices),
            counts: options.counts.then_some(unique.counts),
        }
    }

    /// Finds the parts by the quickest of the set functions that has them all.
    fn of_elements(x: &Tensor, options: UniqueOptions) -> Result<UniqueParts> {
        if options.indices || options.inverse_indices {
            return Ok(UniqueParts::chosen(x.unique()?, options));
        }
        let (values, counts) = if options.counts {
            let UniqueCounts { values, counts } = x.unique_counts()?;
            (values, Some(counts))
        } else {
            (x.unique_values()?, None)
        };
        Ok(UniqueParts { values, indices: None, inverse_indices: None, counts })
    }

    /// Makes the first NaN stand for all of them. They are the last of the values.
    fn with_one_nan(self) -> Result<UniqueParts> {
        let len = self.values.size();
        if len < 2 || self.values.dtype().kind() < Kind::Float {
            return Ok(self);
        }
        let last_but_one = self.values.narrow(0, len - 2, 1)?.item()?;
        if !last_but_one.to_f64().is_nan() && !last_but_one.imag().is_nan() {
            return Ok(self);
        }
        let nans = self.values.isnan()?.sum(..)?.item()?.to_f64() as usize;
        let first_nan = len - nans;
        let shortened = |vector: Tensor| vector.narrow(0, 0, first_nan + 1)?.copy();
        let merged = |counts: Tensor| {
            let of_nans = counts.narrow(0, first_nan, nans)?.sum(..)?.shaped(&[1])?;
            Tensor::concat(&[counts.narrow(0, 0, first_nan)?, of_nans], 0)
        };
        Ok(UniqueParts {
            values: shortened(self.values)?,
            indices: self.indices.map(shortened).transpose()?,
            inverse_indices: self.inverse_indices.map(|all| all.minimum(first_nan)).transpose()?,
            counts: self.counts.map(merged).transpose()?,
        })
    }
}

/// The positions that would sort the rows of a matrix, by their first elements and then by later ones.
fn argsort_rows(rows: &Tensor) -> Result<Tensor> {
    let count = rows.shape()[0];
    let mut keys = rows.to(Device::Cpu)?;
    if keys.dtype().is_complex() {
        let [imag, real, nan_rank] = complex_sort_keys(&keys)?;
        keys = Tensor::stack(&[nan_rank, real, imag], -1)?;
    } else if keys.dtype() == DType::Bool {
        keys = keys.astype(DType::U8)?;
    }
    let len = keys.shape()[1..].iter().product();
    let order = KernelCall::new("unique")
        .input_bytes(&keys)?
        .output::<i64>(&[count])?
        .extra_work(count.saturating_mul(WORK_PER_ROW))
        .run(|cpu, values, out| {
            sort::argsort_lexically(cpu.isa, keys.dtype().elem(), values, len, out)
                .map_err(|_| error!(Memory, "unique: cannot allocate room to sort {count} slices"))
        })?;
    order.to(rows.device())
}

fn unique_slices(x: &Tensor, axis: isize) -> Result<Unique> {
    let slices = x.move_axes(&[axis], &[0])?;
    let mut shape = Dims::from_slice(slices.shape());
    let rows = slices.shaped(&[shape[0], shape[1..].iter().product()])?.contiguous()?;
    let unique = unique_in_order(&rows, &argsort_rows(&rows)?)?;
    shape[0] = unique.indices.size();
    let values = unique.values.shaped(&shape)?.move_axes(&[0], &[axis])?.contiguous()?;
    Ok(Unique { values, ..unique })
}

impl Tensor {
    /// The distinct elements in ascending order, or the distinct slices along an axis, as NumPy's `unique`
    /// finds them.
    ///
    /// ```
    /// use ndrs::{UniqueOptions, tensor};
    ///
    /// let options = UniqueOptions { counts: true, axis: Some(0), ..Default::default() };
    /// let rows = tensor![[2, 1], [1, 5], [2, 1]].unique_with(options)?;
    /// assert_eq!(rows.values.to_vec::<i32>()?, [1, 5, 2, 1]);
    /// assert_eq!(rows.counts.unwrap().to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn unique_with(&self, options: UniqueOptions) -> Result<UniqueParts> {
        self.dtype().check_numeric("unique")?;
        if let Some(axis) = options.axis {
            resolve_axis("unique", axis, self.ndim())?;
            if self.ndim() > 1 {
                return Ok(UniqueParts::chosen(unique_slices(self, axis)?, options));
            }
        }
        let parts = UniqueParts::of_elements(self, options)?;
        if options.distinct_nans { Ok(parts) } else { parts.with_one_nan() }
    }
}
