//! NumPy's dispatch protocols. A plain call goes straight to ndrs's function for it. Any other, and any
//! that ndrs refuses, goes to `ndrs._numpy`, which may leave it to NumPy.

use super::anchor::ndarray_class;
use crate::args::Object;
use crate::call::{call, call_method, import};
use crate::tensor::PyTensor;
use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};

/// `ndrs._numpy`, and its table of the functions that plain calls go to.
struct Dispatcher {
    module: Py<PyAny>,
    direct: Py<PyDict>,
}

impl Dispatcher {
    fn get(py: Python<'_>) -> PyResult<&Dispatcher> {
        static DISPATCHER: PyOnceLock<Dispatcher> = PyOnceLock::new();
        DISPATCHER.get_or_try_init(py, || {
            let module = import(py, "ndrs._numpy")?;
            let direct = module.getattr("DIRECT")?.cast_into::<PyDict>()?.unbind();
            Ok(Dispatcher { module: module.unbind(), direct })
        })
    }

    /// The result of ndrs's form of NumPy's `function`, unless it has none or that refuses the call.
    fn try_direct<'py>(
        &self,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Object<'py>>> {
        let py = function.py();
        let Some(native) = self.direct.bind(py).get_item(function)? else { return Ok(None) };
        match call(&native, args, kwargs) {
            Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// Whether each of a ufunc's inputs is a tensor, a Python number, or an array of NumPy's own class.
fn are_plain_inputs(inputs: &Bound<PyTuple>) -> PyResult<bool> {
    for input in inputs.iter_borrowed() {
        let is_plain = input.is_exact_instance_of::<PyTensor>()
            || input.is_exact_instance_of::<PyFloat>()
            || input.is_exact_instance_of::<PyInt>()
            || input.is_exact_instance(ndarray_class(inputs.py())?);
        if !is_plain {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the classes of a function's arrays are only the tensor's and NumPy's own.
fn are_plain_classes(classes: &Object) -> PyResult<bool> {
    let py = classes.py();
    let Ok(classes) = classes.cast_exact::<PyTuple>() else { return Ok(false) };
    for class in classes.iter_borrowed() {
        if !class.is(py.get_type::<PyTensor>()) && !class.is(ndarray_class(py)?) {
            return Ok(false);
        }
    }
    Ok(true)
}

#[pymethods]
impl PyTensor {
    #[pyo3(signature = (ufunc, method, /, *inputs, **kwargs))]
    fn __array_ufunc__<'py>(
        &self,
        ufunc: &Object<'py>,
        method: &str,
        inputs: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = ufunc.py();
        let dispatcher = Dispatcher::get(py)?;
        if kwargs.is_none()
            && method == "__call__"
            && are_plain_inputs(inputs)?
            && let Some(result) = dispatcher.try_direct(ufunc, inputs, None)?
        {
            return Ok(result);
        }
        let args = (ufunc, method, inputs, kwargs);
        call_method(dispatcher.module.bind(py), intern!(py, "array_ufunc"), args, None)
    }

    #[pyo3(signature = (func, types, args, kwargs, /))]
    fn __array_function__<'py>(
        &self,
        func: &Object<'py>,
        types: &Object<'py>,
        args: &Object<'py>,
        kwargs: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let py = func.py();
        let dispatcher = Dispatcher::get(py)?;
        if are_plain_classes(types)?
            && let Ok(args) = args.cast_exact::<PyTuple>()
            && let Ok(kwargs) = kwargs.cast_exact::<PyDict>()
            && let Some(result) = dispatcher.try_direct(func, args, Some(kwargs))?
        {
            return Ok(result);
        }
        let args = (func, types, args, kwargs);
        call_method(dispatcher.module.bind(py), intern!(py, "array_function"), args, None)
    }
}
