//! Counting how often each small integer occurs.

use super::tables::{check_real_on_cpu, check_weights, count_labels};
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::tensor::Tensor;

/// One more than the greatest of some integers, none of which may be negative.
fn label_count(labels: &Tensor) -> Result<usize> {
    if labels.size() == 0 {
        return Ok(0);
    }
    // Read as unsigned, a negative label is greater than any other, so one pass finds both.
    let dtype = labels.dtype();
    let unsigned = DType::of(Kind::Unsigned, dtype.itemsize()).expect("each width has both signs");
    let greatest = labels.view(unsigned)?.max(..)?.item()?;
    if greatest.overflows(dtype) {
        bail!(
            Value,
            "bincount: the values must not be negative, but one is {}",
            labels.min(..)?.item()?
        );
    }
    // A count that float64 rounds is far too great to allocate anyway.
    Ok((greatest.to_f64() as usize).saturating_add(1))
}

impl Tensor {
    /// How often each of 0, 1, 2, … occurs in this vector of integers, as int64. With `weights`, it is
    /// the float64 sum of the weights at those positions. The result has at least `min_len` elements.
    ///
    /// ```
    /// let labels = ndrs::tensor![1, 3, 1];
    /// assert_eq!(labels.bincount(None, 5)?.to_vec::<i64>()?, [0, 2, 0, 1, 0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn bincount(&self, weights: Option<&Tensor>, min_len: usize) -> Result<Tensor> {
        check_real_on_cpu("bincount", self)?;
        if self.ndim() != 1 {
            bail!(Value, "bincount: shape {} is not a vector's", Tuple(self.shape()));
        }
        // An empty list has no dtype of its own.
        if self.dtype().is_float() && self.size() > 0 {
            bail!(Type, "bincount: the values must be integers, not {}", self.dtype());
        }
        if let Some(weights) = weights {
            check_weights("bincount", self, weights)?;
            weights.dtype().check_cast("bincount", DType::F64)?;
        }
        let weights = weights.map(|weights| weights.cast(DType::F64)).transpose()?;
        let dtype = if self.dtype().is_integer() { self.dtype() } else { DType::U8 };
        let labels = self.to_row_major(dtype)?;
        let len = label_count(&labels)?.max(min_len);
        count_labels("bincount", &labels, weights.as_ref(), len)
    }
}
