//! Keeps threads that Python did not start out of the interpreter while it shuts down.
//!
//! Shutdown ends any such thread that wants the GIL, and C++ code such as PyTorch's aborts when that
//! happens beneath it. So the exit first closes a gate, and waits for those that are inside to leave.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long the exit waits. A kernel may be blocked for good, and must not hang the program.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL_PERIOD: Duration = Duration::from_millis(1);

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// The live [`Admission`]s. It goes below zero in a child that was forked from inside one.
static ADMITTED: AtomicIsize = AtomicIsize::new(0);

/// Whether the interpreter has begun its shutdown, after which only the exiting thread runs Python.
pub fn has_begun() -> bool {
    // SAFETY: this reads a flag, which needs neither the GIL nor an interpreter.
    unsafe { ffi::Py_IsInitialized() == 0 }
}

/// Holds up the exit while a thread that Python did not start runs Python code.
pub struct Admission(());

impl Admission {
    /// `None` if the program is exiting.
    pub fn request() -> Option<Admission> {
        ADMITTED.fetch_add(1, SeqCst);
        let admission = Admission(());
        if !IS_CLOSED.load(SeqCst) {
            return Some(admission);
        }
        drop(admission);
        // An earlier refusal could reach a daemon thread as an exception, which it would print.
        while !has_begun() {
            sleep(POLL_PERIOD);
        }
        None
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        ADMITTED.fetch_sub(1, SeqCst);
    }
}

/// An `atexit` handler that closes the gate when it is dropped. Python drops the handlers after it has
/// called them all, so the program's own can still use streams, whenever they were registered.
#[pyclass(module = "ndrs._native")]
struct ExitHandler {
    /// multiprocessing drops a child's handlers without calling them, and the child runs on.
    was_called: bool,
}

#[pymethods]
impl ExitHandler {
    fn __call__(&mut self) {
        self.was_called = true;
    }
}

impl Drop for ExitHandler {
    fn drop(&mut self) {
        if !self.was_called {
            return;
        }
        IS_CLOSED.store(true, SeqCst);
        let start = Instant::now();
        while ADMITTED.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
            Python::try_attach(|py| py.detach(|| sleep(POLL_PERIOD)));
        }
    }
}

/// A forked child has none of the threads that were admitted.
#[pyfunction]
fn forget_admissions() {
    ADMITTED.store(0, SeqCst);
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    py.import("atexit")?.call_method1("register", (ExitHandler { was_called: false },))?;
    if let Some(register_at_fork) = py.import("os")?.getattr_opt("register_at_fork")? {
        let handlers = [("after_in_child", wrap_pyfunction!(forget_admissions, py)?)];
        register_at_fork.call((), Some(&handlers.into_py_dict(py)?))?;
    }
    Ok(())
}
