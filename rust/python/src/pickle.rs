//! Copying and pickling.

use crate::args::{DeviceArg, Ints, Object};
use crate::dtype::{DTypeArg, dtype_object};
use crate::error::Result;
use crate::interop::to_tensor;
use crate::tensor::{PyTensor, wrap};
use ndrs::{DType, Device};
use pyo3::prelude::*;

/// Pickles name this function and its arguments, so both must stay as they are.
#[pyfunction]
fn _unpickle(buffer: &Object, dtype: DTypeArg, shape: Ints, device: DeviceArg) -> Result<PyTensor> {
    let bytes = to_tensor(buffer, None)?.reshape(&[-1])?.view(DType::U8)?;
    let bytes = if bytes.is_writable() { bytes } else { bytes.copy()? };
    wrap(bytes.view(dtype.0)?.reshape(&shape.0)?.to(device.0))
}

#[pymethods]
impl PyTensor {
    fn __copy__(&self) -> Result<PyTensor> {
        wrap(self.0.copy())
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: Object) -> Result<PyTensor> {
        self.__copy__()
    }

    /// With protocol 5 the elements are a PickleBuffer, which can go out of band with no copy.
    #[pyo3(signature = (protocol, /))]
    fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i32) -> Result<Object<'py>> {
        let elements = self.0.to(Device::Cpu)?.contiguous()?.reshape(&[-1])?;
        let bytes = PyTensor(elements.view(DType::U8)?).data(py)?;
        let buffer = if protocol >= 5 {
            py.import("pickle")?.call_method1("PickleBuffer", (bytes,))?
        } else {
            bytes.call_method0("tobytes")?
        };
        let dtype = dtype_object(py, self.0.dtype())?;
        let args = (buffer, dtype, self.shape(py)?, self.0.device().to_string());
        let unpickle = py.import("ndrs._native")?.getattr("_unpickle")?;
        Ok((unpickle, args).into_pyobject(py)?.into_any())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _unpickle);
    Ok(())
}
