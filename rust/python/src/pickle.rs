//! Copying and pickling.

use crate::args::{DeviceArg, Ints, Object};
use crate::dtype::{DTypeArg, dtype_object};
use crate::error::Result;
use crate::interop::to_tensor;
use crate::tensor::{PyTensor, wrap};
use ndrs::{DType, Device, ReadGuard};
use pyo3::IntoPyObjectExt;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

static UNPICKLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static PICKLE_BUFFER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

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
        self.wrap_alike(self.0.copy())
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: Object) -> Result<PyTensor> {
        self.__copy__()
    }

    /// With protocol 5 the elements are a PickleBuffer, which can go out of band with no copy.
    #[pyo3(signature = (protocol, /))]
    fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i32) -> Result<Object<'py>> {
        if self.is_scalar() {
            // A scalar is pickled as `array[()]`.
            let getitem = py.import("operator")?.getattr("getitem")?;
            let args = (PyTensor(self.0.copy()?), pyo3::types::PyTuple::empty(py));
            return Ok((getitem, args).into_bound_py_any(py)?);
        }
        let unpickle = UNPICKLE.import(py, "ndrs._native", "_unpickle")?;
        let dtype = dtype_object(py, self.0.dtype())?;
        let shape = self.shape(py)?;
        let device = self.0.device().to_string();
        if protocol < 5 {
            let args = (self.tobytes(py)?, dtype, shape, device);
            return Ok((unpickle, args).into_bound_py_any(py)?);
        }

        let mut elements = self.0.to(Device::Cpu)?.contiguous()?;
        if is_called_by_python_pickler(py)? {
            elements = elements.copy()?;
        }
        let bytes = PyTensor(elements.reshape(&[-1])?.view(DType::U8)?).data(py)?;
        let buffer = PICKLE_BUFFER.import(py, "pickle", "PickleBuffer")?.call1((bytes,))?;
        let args = (buffer, dtype, shape, device);
        let list_items = UntilPickled(Some(elements.read_guard()?));
        Ok((unpickle, args, py.None(), list_items).into_bound_py_any(py)?)
    }
}

/// Holds off writes to a tensor until the pickler has read its buffer.
///
/// A pickler asks for an object's list items straight after it has written the arguments. This
/// iterator has none, so it adds nothing to the stream. A copy would do as well, but the pickler keeps
/// every argument to the end, and so would hold a copy of each tensor.
#[pyclass(unsendable, name = "_UntilPickled", module = "ndrs._native")]
struct UntilPickled(Option<ReadGuard>);

#[pymethods]
impl UntilPickled {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self) -> Option<Py<PyAny>> {
        self.0 = None;
        None
    }
}

/// Whether the caller is the pickler that is written in Python, which joblib and dill extend. If that
/// one fails, its traceback keeps an [`UntilPickled`] alive, so that must not guard the user's tensor.
fn is_called_by_python_pickler(py: Python) -> PyResult<bool> {
    // There is no frame if the thread has run no Python code.
    let Ok(frame) = GET_FRAME.import(py, "sys", "_getframe")?.call0() else { return Ok(false) };
    let globals = frame.getattr(intern!(py, "f_globals"))?;
    let module = globals.call_method1(intern!(py, "get"), (intern!(py, "__name__"),))?;
    module.eq(intern!(py, "pickle"))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _unpickle);
    Ok(())
}
