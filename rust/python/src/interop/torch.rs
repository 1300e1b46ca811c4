//! Exports a PyTorch tensor through DLPack's C exchange API, which takes a tenth of the time of
//! PyTorch's `__dlpack__`, since that is written in Python.

use crate::args::Object;
use ndrs::dlpack::{Managed, Versioned};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};
use pyo3::{ffi, intern};
use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

/// Writes a new managed tensor for an object and returns 0, or raises. It orders no streams.
type Export = unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int;

/// The start of DLPack's `DLPackExchangeAPI`, in major version 1.
#[repr(C)]
struct ExchangeApi {
    major: u32,
    minor: u32,
    previous: *const c_void,
    allocate: *const c_void,
    export: Option<Export>,
}

/// `torch.Tensor`, and its function for exports, which older versions of PyTorch lack.
struct Exporter {
    class: Py<PyType>,
    export: Option<Export>,
}

impl Exporter {
    fn find(py: Python) -> PyResult<Exporter> {
        let class = py.import("torch")?.getattr("Tensor")?.cast_into::<PyType>()?;
        let mut export = None;
        if let Some(capsule) = class.getattr_opt("__dlpack_c_exchange_api__")?
            && let Ok(capsule) = capsule.cast::<PyCapsule>()
            && let Ok(table) = capsule.pointer_checked(Some(c"dlpack_exchange_api"))
        {
            let table = table.cast::<ExchangeApi>().as_ptr();
            // SAFETY: a capsule of this name holds a table that lasts as long as the process. Every
            // version of it starts with the major version, and version 1 goes on as `ExchangeApi` does.
            export = unsafe { if (*table).major == 1 { (*table).export } else { None } };
        }
        Ok(Exporter { class: class.unbind(), export })
    }
}

/// A managed tensor that the caller owns, for a PyTorch tensor in main memory with no lazy sign.
///
/// It gives `None` wherever `__dlpack__` may do more, or should word the error: for a subclass, for a
/// tensor that needs gradients, and for one that PyTorch cannot export.
pub fn try_export(tensor: &Object) -> PyResult<Option<Managed>> {
    static EXPORTER: PyOnceLock<Exporter> = PyOnceLock::new();
    let py = tensor.py();
    let exporter = EXPORTER.get_or_try_init(py, || Exporter::find(py))?;
    let Some(export) = exporter.export else { return Ok(None) };
    if !tensor.is_exact_instance(exporter.class.bind(py))
        || tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
    {
        return Ok(None);
    }
    let mut managed = null_mut();
    // SAFETY: this thread holds the GIL, and the object is of the class that the function belongs to.
    if unsafe { export(tensor.as_ptr(), &mut managed) } != 0 {
        drop(PyErr::take(py));
        return Ok(None);
    }
    Ok(NonNull::new(managed).map(Managed::Versioned))
}
