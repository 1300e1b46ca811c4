//! Calls into Python that a daemon thread can be inside when the program exits.
//!
//! Python code, and C code that releases the GIL, may end the thread during shutdown. PyO3 parks such
//! a thread only where it takes the GIL itself. These functions park it in any call; see
//! [`park_if_terminated`].

use ndrs::runtime::host::park_if_terminated;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString, PyTuple};
use std::path::PathBuf;
use std::ptr::null_mut;

/// Calls a function of Python's C API with the ABI that lets it unwind.
macro_rules! call_unwinding {
    ($function:ident($($argument:expr),+) -> $Output:ty) => {{
        let declared: unsafe extern "C" fn($(pointer_for!($argument)),+) -> $Output = ffi::$function;
        // Without `black_box`, the compiler would see the declaration and drop the unwinding path.
        let function: unsafe extern "C-unwind" fn($(pointer_for!($argument)),+) -> $Output =
            std::mem::transmute(std::hint::black_box(declared));
        park_if_terminated(|| function($($argument),+))
    }};
}

/// The type of each argument in [`call_unwinding`].
macro_rules! pointer_for {
    ($argument:expr) => { *mut PyObject };
}

/// `function(*args, **kwargs)`.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Target = PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    let args = pyo3::IntoPyObjectExt::into_bound_py_any(args, py)?;
    let kwargs = kwargs.map_or(null_mut(), Bound::as_ptr);
    // SAFETY: this thread holds the GIL, `args` is a live tuple, and `kwargs` is null or a live dict.
    // The call returns a new reference, or raises.
    unsafe {
        let result = call_unwinding!(PyObject_Call(function.as_ptr(), args.as_ptr(), kwargs) -> *mut PyObject);
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// `object.name(*args, **kwargs)`.
pub fn call_method<'py>(
    object: &Bound<'py, PyAny>,
    name: impl IntoPyObject<'py, Target = PyString>,
    args: impl IntoPyObject<'py, Target = PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&object.getattr(name)?, args, kwargs)
}

/// `module.name(*args)`, which imports the module if need be.
pub fn call_in<'py>(
    py: Python<'py>,
    module: &str,
    name: &str,
    args: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    call_method(&import(py, module)?, name, args, None)
}

/// The module of this name.
pub fn import<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    let name = PyString::new(py, name);
    // SAFETY: this thread holds the GIL, and `name` is a live string. The call returns a new reference,
    // or raises.
    unsafe {
        let module = call_unwinding!(PyImport_Import(name.as_ptr()) -> *mut PyObject);
        Bound::from_owned_ptr_or_err(py, module)
    }
}

/// Extracts a path. The `__fspath__` of `pathlib`'s paths is Python code.
pub fn fspath(path: &Bound<PyAny>) -> PyResult<PathBuf> {
    // SAFETY: this thread holds the GIL, and `path` is a live object. The call returns a new reference,
    // or raises.
    let text = unsafe {
        let text = call_unwinding!(PyOS_FSPath(path.as_ptr()) -> *mut PyObject);
        Bound::from_owned_ptr_or_err(path.py(), text)
    };
    text?.extract()
}

/// The next item of an iterator, if it has one.
pub fn next<'py>(iterator: &Bound<'py, PyIterator>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = iterator.py();
    // SAFETY: this thread holds the GIL, and the object is a live iterator. The call returns a new
    // reference or null.
    let item = unsafe {
        let item = call_unwinding!(PyIter_Next(iterator.as_ptr()) -> *mut PyObject);
        Bound::from_owned_ptr_or_opt(py, item)
    };
    if item.is_none()
        && let Some(error) = PyErr::take(py)
    {
        return Err(error);
    }
    Ok(item)
}

/// Gives up a reference, which may run the object's destructor.
pub fn release(object: Bound<PyAny>) {
    let reference = object.into_ptr();
    // SAFETY: this thread holds the GIL, and owns the reference.
    unsafe { call_unwinding!(Py_DecRef(reference) -> ()) }
}
