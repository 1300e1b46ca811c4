//! PyTorch's side of DLPack's C exchange API.
//!
//! It exports a tensor in a tenth of the time of PyTorch's `__dlpack__`, which is written in Python. It
//! also names PyTorch's current stream without the GIL, which a deleter may not have.

use crate::args::Object;
use ndrs::dlpack::{self, Managed, Versioned};
use ndrs::{Device, cuda};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};
use pyo3::{ffi, intern};
use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

/// Writes a new managed tensor for an object and returns 0, or raises. It orders no streams.
type Export = unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int;
/// Writes this thread's stream for a device's type and number and returns 0, or raises.
type CurrentStream = unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int;

/// DLPack's `DLPackExchangeAPI`, in major version 1.
#[repr(C)]
struct ExchangeApi {
    major: u32,
    minor: u32,
    previous: usize,
    allocate: usize,
    export: Export,
    import: usize,
    borrow: usize,
    current_stream: CurrentStream,
}

/// `torch.Tensor`, and its table of functions, which older versions of PyTorch lack.
struct TensorClass {
    class: Py<PyType>,
    api: Option<&'static ExchangeApi>,
}

impl TensorClass {
    fn get(py: Python) -> PyResult<&'static TensorClass> {
        static CLASS: PyOnceLock<TensorClass> = PyOnceLock::new();
        CLASS.get_or_try_init(py, || TensorClass::find(py))
    }

    fn find(py: Python) -> PyResult<TensorClass> {
        let class = py.import("torch")?.getattr("Tensor")?.cast_into::<PyType>()?;
        let mut api = None;
        if let Some(capsule) = class.getattr_opt("__dlpack_c_exchange_api__")?
            && let Ok(capsule) = capsule.cast::<PyCapsule>()
            && let Ok(table) = capsule.pointer_checked(Some(c"dlpack_exchange_api"))
        {
            let table = table.cast::<ExchangeApi>().as_ptr();
            // SAFETY: a capsule of this name holds a table that lasts as long as the process. Every
            // version of it starts with the major version. Version 1 goes on as `ExchangeApi` does, and
            // neither function may be null.
            api = unsafe { if (*table).major == 1 { Some(&*table) } else { None } };
        }
        Ok(TensorClass { class: class.unbind(), api })
    }
}

/// PyTorch's table, once it is known that PyTorch can use the GPUs.
static API_FOR_GPUS: OnceLock<&ExchangeApi> = OnceLock::new();

/// This is the crate's [`cuda::StreamFinder`].
fn current_stream(ordinal: u32) -> Option<usize> {
    let api = API_FOR_GPUS.get()?;
    // SAFETY: this only reads a flag, and may be called at any time.
    if unsafe { ffi::Py_IsInitialized() } == 0 {
        return None;
    }
    let (device_type, device_id) = dlpack::device_code(Device::Cuda(ordinal));
    let mut stream = null_mut();
    // SAFETY: PyTorch has not been unloaded. It needs the GIL only to raise, which it does only for a
    // device that it cannot see, and it sees those that ndrs does.
    let status = unsafe { (api.current_stream)(device_type, device_id, &mut stream) };
    (status == 0).then(|| stream.expose_provenance())
}

/// Has the crate look out for PyTorch's captures of CUDA graphs, if the program has imported PyTorch.
/// It is called before memory on a GPU is shared.
pub fn watch_for_captures(py: Python) -> PyResult<()> {
    static IS_DECIDED: PyOnceLock<()> = PyOnceLock::new();
    if IS_DECIDED.get(py).is_some() {
        return Ok(());
    }
    let torch = py.import("sys")?.getattr("modules")?.call_method1("get", ("torch",))?;
    if torch.is_none() {
        return Ok(());
    }
    if torch.getattr("cuda")?.call_method0("is_available")?.is_truthy()? {
        if let Some(api) = TensorClass::get(py)?.api {
            API_FOR_GPUS.get_or_init(|| api);
        }
        // SAFETY: PyTorch keeps a thread's current stream alive.
        unsafe { cuda::watch_for_captures(current_stream) };
    }
    IS_DECIDED.get_or_init(py, || ());
    Ok(())
}

/// A managed tensor that the caller owns, for a PyTorch tensor in main memory with no lazy sign.
///
/// It gives `None` wherever `__dlpack__` may do more, or should word the error: for a subclass, for a
/// tensor that needs gradients, and for one that PyTorch cannot export.
pub fn try_export(tensor: &Object) -> PyResult<Option<Managed>> {
    let py = tensor.py();
    let TensorClass { class, api: Some(api) } = TensorClass::get(py)? else { return Ok(None) };
    if !tensor.is_exact_instance(class.bind(py))
        || tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
    {
        return Ok(None);
    }
    let mut managed = null_mut();
    // SAFETY: this thread holds the GIL, and the object is of the class that the function belongs to.
    if unsafe { (api.export)(tensor.as_ptr(), &mut managed) } != 0 {
        drop(PyErr::take(py));
        return Ok(None);
    }
    Ok(NonNull::new(managed).map(Managed::Versioned))
}
