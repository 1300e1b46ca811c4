//! Turns the crate's errors into the exceptions that NumPy would raise.

use ndrs::Error;
use pyo3::exceptions::*;
use pyo3::prelude::*;

/// An exception. It exists so that `?` converts both kinds of error.
pub struct Raised(pub PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

/// Returns a Python exception of a class, from a format string.
macro_rules! raise {
    ($class:ident, $($message:tt)+) => {
        return Err(pyo3::exceptions::$class::new_err(format!($($message)+)).into())
    };
}
pub(crate) use raise;

/// An exception of a class that is defined in Python.
pub fn from_class<'py>(
    py: Python<'py>,
    module: &str,
    class: &str,
    args: impl pyo3::call::PyCallArgs<'py>,
) -> PyErr {
    let made = py.import(module).and_then(|module| module.getattr(class)?.call1(args));
    made.map_or_else(|error| error, PyErr::from_value)
}

impl From<Error> for Raised {
    #[cold]
    fn from(error: Error) -> Raised {
        Raised(match error {
            Error::Value(message) => PyValueError::new_err(message),
            Error::Type(message) => PyTypeError::new_err(message),
            Error::Index(message) => PyIndexError::new_err(message),
            Error::Overflow(message) => PyOverflowError::new_err(message),
            Error::Memory(message) => PyMemoryError::new_err(message),
            Error::Buffer(message) => PyBufferError::new_err(message),
            Error::Compile(message) => {
                Python::attach(|py| from_class(py, "ndrs._errors", "CompileError", (message,)))
            }
            Error::Axis { op, axis, rank } => Python::attach(|py| {
                from_class(py, "numpy.exceptions", "AxisError", (axis, rank, op))
            }),
            Error::Io { ref path, ref source } => match source.raw_os_error() {
                // With a number, `OSError` picks its own subclass and fills in `errno` and `filename`.
                Some(code) if cfg!(unix) => {
                    let reason = source.to_string().replace(&format!(" (os error {code})"), "");
                    PyOSError::new_err((code, reason, path.clone().into_os_string()))
                }
                _ => std::io::Error::new(source.kind(), error.to_string()).into(),
            },
            other => PyRuntimeError::new_err(other.to_string()),
        })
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
