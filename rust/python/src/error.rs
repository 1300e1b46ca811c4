//! Turns the crate's errors into the exceptions that NumPy would raise.

use ndrs::Error;
use pyo3::exceptions::*;
use pyo3::prelude::*;
use std::fmt;

/// A Python exception. `?` converts both a `PyErr` and the crate's [`Error`] to it.
pub struct Raised(pub PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

/// Returns a Python exception of a class, from a format string.
macro_rules! raise {
    ($class:ident, $($message:tt)+) => {
        return Err(pyo3::exceptions::$class::new_err(format!($($message)+)).into())
    };
}
pub(crate) use raise;

/// An exception of Python code that the crate called, as the crate's [`Error::External`] holds it.
/// Unlike a `PyErr`, it can be shown to the garbage collector.
#[derive(Debug)]
pub struct Caught {
    exception: Py<PyBaseException>,
    message: String,
}

impl Caught {
    /// The crate's error for an exception.
    pub fn wrap(py: Python, error: PyErr) -> Error {
        let message = error.to_string();
        Error::External(Box::new(Caught { exception: error.into_value(py), message }))
    }

    /// The exception that `error` itself owns. One inside [`Error::Node`] is shared, and is not given.
    pub fn exception_in(error: &Error) -> Option<&Py<PyBaseException>> {
        let Error::External(external) = error else { return None };
        external.downcast_ref::<Caught>().map(|caught| &caught.exception)
    }
}

impl fmt::Display for Caught {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Caught {}

/// An exception of a class that is defined in Python.
pub fn from_class<'py>(
    py: Python<'py>,
    module: &str,
    class: &str,
    args: impl pyo3::call::PyCallArgs<'py>,
) -> PyErr {
    match py.import(module).and_then(|module| module.getattr(class)?.call1(args)) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    }
}

/// The exception of the class that suits `cause`.
fn exception(py: Python, cause: &Error, message: String) -> PyErr {
    match cause {
        Error::Value(_) => PyValueError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::Index(_) => PyIndexError::new_err(message),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::Memory(_) => PyMemoryError::new_err(message),
        Error::Buffer(_) => PyBufferError::new_err(message),
        Error::Timeout(_) => PyTimeoutError::new_err(message),
        Error::Compile(_) => from_class(py, "ndrs._errors", "CompileError", (message,)),
        Error::LinAlg(_) => from_class(py, "numpy.linalg", "LinAlgError", (message,)),
        Error::Axis { op, axis, rank } => {
            from_class(py, "numpy.exceptions", "AxisError", (axis, rank, op))
        }
        Error::Io { path, source } => match source.raw_os_error() {
            // With a number, `OSError` picks its own subclass and fills in `errno` and `filename`.
            Some(code) if cfg!(unix) => {
                let reason = source.to_string().replace(&format!(" (os error {code})"), "");
                PyOSError::new_err((code, reason, path.clone().into_os_string()))
            }
            _ => std::io::Error::new(source.kind(), message).into(),
        },
        Error::External(error) => match error.downcast_ref::<Caught>() {
            Some(caught) => PyErr::from_value(caught.exception.bind(py).clone().into_any()),
            None => PyRuntimeError::new_err(message),
        },
        Error::Node { source, .. } => node_exception(py, source, message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// The exception for a pipeline's node that failed with `cause`. `message` names the node.
fn node_exception(py: Python, cause: &Error, message: String) -> PyErr {
    let inner = exception(py, cause, message.clone());
    match cause {
        // NumPy's `AxisError` writes its own message, which would not name the node.
        Error::Axis { .. } => PyValueError::new_err(message),
        // A user's exception cannot be given another message, so it becomes the cause. One that is
        // not an `Exception`, such as `KeyboardInterrupt`, passes through.
        Error::External(_) if inner.is_instance_of::<PyException>(py) => {
            let error = PyRuntimeError::new_err(message);
            error.set_cause(py, Some(inner));
            error
        }
        _ => inner,
    }
}

impl From<Error> for Raised {
    #[cold]
    fn from(error: Error) -> Raised {
        Raised(Python::attach(|py| exception(py, &error, error.to_string())))
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Raised {
        Raised(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> PyErr {
        error
    }
}
