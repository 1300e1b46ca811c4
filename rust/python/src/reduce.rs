//! Reductions, as functions and as methods.

use crate::args::{Input, Ints, Out, axes, with_out};
use crate::dtype::DTypeArg;
use crate::error::Result;
use crate::tensor::PyTensor;
use ndrs::Reduction;
use pyo3::prelude::*;

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $reduction:ident $($dtype:ident)?;)+) => {
        $($(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, axis=None, *, $($dtype=None,)? keepdims=false, out=None))]
        fn $name<'py>(
            py: Python<'py>, x: Input, axis: Option<Ints>, $($dtype: Option<DTypeArg>,)? keepdims: bool, out: Out<'py>,
        ) -> Result<Bound<'py, PyTensor>> {
            with_out(py, out, |out| {
                let dtype = None$(.or($dtype.map(|dtype| dtype.0)))?;
                let result = x.reduce(Reduction::$reduction, axes(&axis), keepdims, dtype)?;
                out.map_or(Ok(()), |out| result.copy_into(stringify!($name), out)).map(|()| result)
            })
        })+

        #[pymethods]
        impl PyTensor {$(
            $(#[$doc])*
            #[pyo3(signature = (axis=None, *, $($dtype=None,)? keepdims=false, out=None))]
            fn $name<'py>(
                this: Bound<'py, Self>, axis: Option<Ints>, $($dtype: Option<DTypeArg>,)? keepdims: bool, out: Out<'py>,
            ) -> Result<Bound<'py, PyTensor>> {
                $name(this.py(), Input::Tensor(this), axis, $($dtype,)? keepdims, out)
            }
        )+}

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            add_functions!(module, $($name),+);
            Ok(())
        }
    };
}

reductions! {
    /// The sum over some axes, or all. Integers give 64 bits; floats are added pairwise, in float32
    /// at least.
    sum Sum dtype;
    /// The mean over some axes, or all. Integers give float64.
    mean Mean dtype;
    /// The least element over some axes, or all. NaN propagates.
    min Min;
    /// The greatest element over some axes, or all. NaN propagates.
    max Max;
}
