//! Conversion to and from the ndarray crate.

use crate::error::{Error, Result, Tuple};
use crate::storage::pointer;
use crate::{DType, Device, Element, ReadGuard, Tensor};
use ndarray::{Array, ArrayRef, ArrayView, Axis, Dimension, ShapeBuilder};
use std::ops::Deref;
use std::ptr::NonNull;

/// A tensor's elements as an ndarray array. While it lives, writers on other threads wait, and those on
/// this one fail.
///
/// It has every method that reads an array, and `view()` gives an `ArrayView` that borrows from it.
///
/// ```compile_fail,E0505
/// let x = ndrs::tensor![1.0f32, 2.0];
/// let guard = x.as_array::<f32, ndarray::Ix1>().unwrap();
/// let view = guard.view();
/// drop(guard);
/// view.sum();
/// ```
pub struct ArrayGuard<'a, T, D> {
    /// It is never shown, since a copy of it could outlive the claim.
    view: ArrayView<'a, T, D>,
    _guard: ReadGuard,
}

impl<T, D> Deref for ArrayGuard<'_, T, D> {
    type Target = ArrayRef<T, D>;

    fn deref(&self) -> &ArrayRef<T, D> {
        &self.view
    }
}

/// A tensor's shape as ndarray's type for it, which may have a fixed rank.
fn dimension_of<D: Dimension>(op: &str, shape: &[usize]) -> Result<D> {
    if D::NDIM.is_some_and(|rank| rank != shape.len()) {
        bail!(Value, "{op}: shape {} does not have the array's rank", Tuple(shape));
    }
    let mut dimension = D::zeros(shape.len());
    for (axis, &extent) in shape.iter().enumerate() {
        dimension[axis] = extent;
    }
    Ok(dimension)
}

impl Tensor {
    /// Borrows the elements as an ndarray array, with no copy. The tensor may have any strides, but
    /// must be aligned and in main memory. `T` must be its own type, and `D` its rank or `IxDyn`.
    ///
    /// ```
    /// let x = ndrs::tensor![[1.0f32, 2.0], [3.0, 4.0]].t();
    /// let array = x.as_array::<f32, ndarray::Ix2>()?;
    /// assert_eq!(array[[0, 1]], 3.0);
    /// assert_eq!(array.view(), ndarray::array![[1.0, 3.0], [2.0, 4.0]]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn as_array<T: Element, D: Dimension>(&self) -> Result<ArrayGuard<'_, T, D>> {
        self.check_type::<T>("as_array")?;
        let shape: D = dimension_of("as_array", self.shape())?;
        if self.device() != Device::Cpu {
            bail!(Value, "as_array: the tensor is on {}", self.device());
        }
        let guard = self.read_guard()?;
        if T::DTYPE == DType::Bool {
            let bytes = self.with(self.layout().unbroadcast()).view(DType::U8)?;
            if bytes.iter::<u8>()?.any(|byte| byte > 1) {
                bail!(Value, "as_array: a byte is neither 0 nor 1; call not_equal(false) first");
            }
        }

        // ndarray counts strides in elements, and takes only those that lead up from the lowest one.
        let mut lowest = NonNull::<T>::dangling().as_ptr();
        let mut strides = D::zeros(self.ndim());
        if self.size() > 0 {
            lowest = pointer(self.0.addresses()?.start).cast();
            let mut is_aligned = lowest.is_aligned();
            for (axis, (extent, stride)) in self.layout().axes().enumerate() {
                if extent > 1 {
                    strides[axis] = stride.unsigned_abs() / size_of::<T>();
                    is_aligned &= stride.unsigned_abs().is_multiple_of(size_of::<T>());
                }
            }
            if !is_aligned {
                bail!(Value, "as_array: the elements are not aligned; call copy() first");
            }
        }
        // SAFETY: from `lowest`, the strides reach exactly the tensor's elements, which lie in one
        // storage (L2) and are aligned values of `T`. An empty tensor has a dangling pointer and zero
        // strides. The guard keeps the elements valid (S1) and unchanged (S2), and the view is lent
        // only for as long as the guard is borrowed.
        let mut view = unsafe { ArrayView::from_shape_ptr(shape.strides(strides), lowest) };
        for (axis, &stride) in self.strides().iter().enumerate() {
            if stride < 0 {
                view.invert_axis(Axis(axis));
            }
        }
        Ok(ArrayGuard { view, _guard: guard })
    }
}

/// Takes over the array's memory, with its strides.
///
/// ```
/// let x = ndrs::Tensor::try_from(ndarray::array![[1.0f32, 2.0], [3.0, 4.0]].reversed_axes())?;
/// let back: ndarray::Array2<f32> = (&(x * 2)?).try_into()?;
/// assert_eq!(back, ndarray::array![[2.0, 6.0], [4.0, 8.0]]);
/// # Ok::<(), ndrs::Error>(())
/// ```
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Tensor> {
        let width = size_of::<T>() as isize;
        let shape = array.shape().to_vec();
        let strides: Vec<isize> =
            array.strides().iter().map(|stride| stride.wrapping_mul(width)).collect();
        let (values, first) = array.into_raw_vec_and_offset();
        let len = values.len();
        let offset = first.unwrap_or(0) as isize * width;
        Tensor::from_vec(values, &[len])?.as_strided(&shape, &strides, offset)
    }
}

/// Copies the view's elements.
impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = Error;

    fn try_from(view: ArrayView<T, D>) -> Result<Tensor> {
        view.to_owned().try_into()
    }
}

/// Copies the tensor's elements, from any device. The dtype and the rank must match.
impl<T: Element, D: Dimension> TryFrom<&Tensor> for Array<T, D> {
    type Error = Error;

    fn try_from(tensor: &Tensor) -> Result<Array<T, D>> {
        let shape: D = dimension_of("ndarray", tensor.shape())?;
        let array = Array::from_shape_vec(shape, tensor.to_vec()?);
        Ok(array.expect("a tensor's elements fill its shape"))
    }
}
