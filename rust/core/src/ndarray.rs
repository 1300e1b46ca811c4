//! Conversion to and from the ndarray crate.

use crate::error::{Error, Result, Tuple};
use crate::{Element, Tensor};
use ndarray::{Array, ArrayD, ArrayView, Dimension};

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
        let array = ArrayD::from_shape_vec(tensor.shape(), tensor.to_vec()?)
            .and_then(ArrayD::into_dimensionality);
        array.map_err(|_| {
            error!(Value, "ndarray: shape {} does not have the array's rank", Tuple(tensor.shape()))
        })
    }
}
