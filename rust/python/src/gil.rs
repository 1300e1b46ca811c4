//! Releasing the GIL around the crate's long work, and taking it where the crate calls Python.

use crate::call;
use crate::error::{Caught, Raised, Result};
use crate::shutdown::Admission;
use ndrs::Error;
use ndrs::runtime::host;
use pyo3::ffi;
use pyo3::prelude::*;

/// Runs `work` without the GIL. This is the crate's [`host::Release`].
pub fn release(work: &mut dyn FnMut()) {
    struct SameThread<'a>(&'a mut dyn FnMut());
    // SAFETY: `detach` runs the closure on this thread. It asks for `Send` only to keep Python
    // references out, and the crate, which makes the closure, has none.
    unsafe impl Send for SameThread<'_> {}

    if !has_thread_state() {
        return work();
    }
    let mut work = SameThread(work);
    let run = |work: &mut SameThread| (work.0)();
    if Python::try_attach(|py| py.detach(|| run(&mut work))).is_none() {
        run(&mut work);
    }
}

/// Whether Python knows this thread. One that it does not know cannot be holding the GIL. A thread
/// that ndrs starts has a thread state only during [`with_gil`].
fn has_thread_state() -> bool {
    // SAFETY: this reads a thread-local pointer, which needs neither the GIL nor an interpreter.
    !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null()
}

/// Runs Python code from any thread, or gives `None` if the interpreter has shut down.
fn with_gil<T>(code: impl FnOnce(Python) -> T) -> Option<T> {
    let _admission = if has_thread_state() { None } else { Some(Admission::request()?) };
    Python::try_attach(|py| host::callback(|| code(py)))
}

/// Runs `work` with the GIL. This is the crate's [`host::Acquire`].
pub fn acquire(work: fn()) {
    with_gil(|_| work());
}

/// Runs Python code that the crate calls back, from any thread.
pub fn call_python<T>(code: impl FnOnce(Python) -> Result<T>) -> ndrs::Result<T> {
    let outcome = with_gil(|py| code(py).map_err(|Raised(error)| Caught::wrap(py, error)));
    outcome.unwrap_or_else(|| Err(Error::Value("Python has shut down".into())))
}

/// A reference to a Python object that the crate may keep, and drop on any thread.
pub struct ObjectHandle(host::Owned<Reference>);

impl ObjectHandle {
    pub fn new(object: &Bound<PyAny>) -> ObjectHandle {
        ObjectHandle(host::Owned::new(Reference(Some(object.clone().unbind()))))
    }

    pub fn bind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        let Reference(object) = self.0.get();
        object.as_ref().expect("only the destructor takes the object").bind(py)
    }
}

/// A reference that is given up as soon as it is dropped. PyO3 would keep a plain `Py` until the
/// next call to ndrs if another library dropped it, as a DLPack consumer does.
struct Reference(Option<Py<PyAny>>);

impl Drop for Reference {
    fn drop(&mut self) {
        if let Some(object) = self.0.take() {
            // After the interpreter has shut down, the reference is left alone.
            with_gil(|py| call::release(object.into_bound(py)));
        }
    }
}
