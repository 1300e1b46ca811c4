//! DLPack's Python protocol: capsules, and who owns them.

use super::anchor::{Anchor, is_torch_tensor};
use super::torch;
use crate::args::{CopyMode, Object};
use crate::call::{call, call_method};
use crate::error::{Result, from_class, raise};
use crate::tensor::PyTensor;
use ndrs::cuda::Stream;
use ndrs::dlpack::{self, Managed};
use ndrs::{Device, Tensor};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};
use std::ffi::CStr;
use std::ptr::NonNull;

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

/// The `stream` by which a consumer asks for no synchronisation.
const NO_STREAM: isize = -1;
/// The `stream` that means CUDA's legacy default stream.
const DEFAULT_STREAM: usize = 1;

/// What a capsule holds, unless it has been consumed or is not DLPack's.
///
/// # Safety
///
/// `capsule` is a live object, and the thread holds the GIL.
unsafe fn contents(capsule: *mut ffi::PyObject) -> Option<Managed> {
    let pointer_named = |name: &CStr| {
        // SAFETY: both calls take any live object under the GIL. Checking the name first keeps
        // `GetPointer` from raising.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 0 {
                return None;
            }
            NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
        }
    };
    match pointer_named(VERSIONED) {
        Some(pointer) => Some(Managed::Versioned(pointer.cast())),
        None => pointer_named(LEGACY).map(|pointer| Managed::Legacy(pointer.cast())),
    }
}

/// The destructor of the capsules that ndrs makes.
unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls this under the GIL, before it frees the capsule. A capsule that nobody
    // consumed still owns its tensor.
    unsafe {
        if let Some(managed) = contents(capsule) {
            managed.delete();
        }
    }
}

/// Takes over the tensor in a capsule, and renames the capsule to mark it as used.
pub fn consume(capsule: &Object) -> Result<Tensor> {
    consume_with(capsule, Anchor::NONE)
}

fn consume_with(capsule: &Object, anchor: Anchor) -> Result<Tensor> {
    // SAFETY: a `Bound` is a live object, and proves that this thread holds the GIL.
    let Some(managed) = (unsafe { contents(capsule.as_ptr()) }) else {
        raise!(
            PyValueError,
            "from_dlpack: expected a DLPack capsule that has not been used, not {}",
            capsule.repr()?
        );
    };
    let used = match managed {
        Managed::Legacy(_) => c"used_dltensor",
        Managed::Versioned(_) => c"used_dltensor_versioned",
    };
    // SAFETY: a capsule of DLPack's name holds a valid managed tensor. The capsule stops owning it
    // when it is renamed, which happens exactly if the import succeeds. The new name is static.
    unsafe {
        let tensor = dlpack::import_with(managed, anchor.origin, anchor.handle)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
        Ok(tensor)
    }
}

pub fn is_producer(object: &Object) -> PyResult<bool> {
    object.get_type().hasattr(intern!(object.py(), "__dlpack__"))
}

/// The error for `copy=False` where `why` makes a copy necessary.
pub fn needs_copy(py: Python, why: &str) -> PyErr {
    let message = format!("from_dlpack: {why}, which needs a copy");
    from_class(py, "ndrs._errors", "CopyNeededError", (message,))
}

/// Applies PyTorch's lazy negation and conjugation, which DLPack cannot describe.
fn resolve_lazy_signs<'py>(object: &Object<'py>, copy: CopyMode) -> Result<Object<'py>> {
    let py = object.py();
    let mut object = object.clone();
    for (is_lazy, resolve) in
        [(intern!(py, "is_neg"), "resolve_neg"), (intern!(py, "is_conj"), "resolve_conj")]
    {
        if let Some(method) = object.getattr_opt(is_lazy)?
            && call(&method, (), None)?.is_truthy()?
        {
            if copy == CopyMode::Never {
                return Err(needs_copy(py, "the tensor is lazily negated or conjugated").into());
            }
            object = call_method(&object, resolve, (), None)?;
        }
    }
    Ok(object)
}

/// A tensor on the memory of a DLPack producer.
pub fn import(object: &Object, copy: CopyMode) -> Result<Tensor> {
    let py = object.py();
    let object = resolve_lazy_signs(object, copy)?;
    // PyTorch's `__dlpack_device__` is a third of the cost of an import.
    let is_known_cpu =
        is_torch_tensor(&object)? && object.getattr(intern!(py, "is_cpu"))?.is_truthy()?;
    if is_known_cpu && let Some(managed) = torch::try_export(&object)? {
        // SAFETY: `try_export` has just given this function ownership.
        let capsule = unsafe { into_capsule(py, managed) }?;
        return consume_with(&capsule, Anchor::of_producer(&object)?);
    }
    let options = PyDict::new(py);
    if !is_known_cpu
        && let Some(code) = object.getattr_opt(intern!(py, "__dlpack_device__"))?
        && let Some(ordinal) = dlpack::device_of(call(&code, (), None)?.extract()?)?.ordinal()
    {
        options.set_item(intern!(py, "stream"), Stream::current(ordinal)?.handle())?;
    }
    let legacy_options = options.copy()?;
    options.set_item(intern!(py, "max_version"), dlpack::VERSION)?;
    if copy == CopyMode::Never {
        options.set_item(intern!(py, "copy"), false)?;
    }
    let method = intern!(py, "__dlpack__");
    let capsule = match call_method(&object, method, (), Some(&options)) {
        // A producer from before DLPack 1.0 does not know these keywords.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            call_method(&object, method, (), Some(&legacy_options))
        }
        capsule => capsule,
    };
    consume_with(&capsule?, Anchor::of_producer(&object)?)
}

/// A capsule that owns `managed` until a consumer takes it.
///
/// # Safety
///
/// The caller owns `managed`, and does not use it again.
unsafe fn into_capsule(py: Python<'_>, managed: Managed) -> PyResult<Object<'_>> {
    let (pointer, name) = match managed {
        Managed::Legacy(pointer) => (pointer.cast(), LEGACY),
        Managed::Versioned(pointer) => (pointer.cast(), VERSIONED),
    };
    // SAFETY: the name is static, and `PyCapsule_New` returns a new reference or raises. If it raises,
    // no capsule owns `managed`, so this function must delete it.
    unsafe {
        let capsule = ffi::PyCapsule_New(pointer.as_ptr(), name.as_ptr(), Some(destroy));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| managed.delete())
    }
}

/// The consumer's CUDA stream that must wait for an export to `device`, if there is one.
fn consumer_stream(device: Device, stream: Option<isize>) -> Result<Option<usize>> {
    match (device.ordinal(), stream) {
        (None, None) | (Some(_), Some(NO_STREAM)) => Ok(None),
        (Some(_), None) => Ok(Some(DEFAULT_STREAM)),
        (Some(_), Some(handle @ 1..)) => Ok(Some(handle as usize)),
        (_, Some(stream)) => {
            raise!(PyValueError, "__dlpack__: {stream} is not a stream for {device}")
        }
    }
}

#[pymethods]
impl PyTensor {
    /// A DLPack capsule on the same memory.
    ///
    /// It holds a copy only where sharing could crash or corrupt the consumer: negative strides,
    /// read-only memory, misaligned elements on a GPU, or gaps under the legacy protocol.
    /// `copy=False` raises BufferError instead.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Object<'py>> {
        let mut device = self.0.device();
        if let Some(code) = dl_device
            && code != dlpack::device_code(device)
        {
            let wanted = dlpack::device_of(code)?;
            // Pinned and managed memory can be imported, but ndrs cannot allocate them.
            let is_plain_memory = code == dlpack::device_code(wanted);
            if copy == Some(false) || !is_plain_memory {
                raise!(
                    PyBufferError,
                    "__dlpack__: the tensor is on {device}, and cannot be exported as asked"
                );
            }
            device = wanted;
        }
        let consumer = consumer_stream(device, stream)?;
        if device != Device::Cpu {
            torch::watch_for_captures(py)?;
        }
        let is_versioned = max_version.is_some_and(|(major, _)| major >= 1);
        let managed = dlpack::export(&self.0, device, is_versioned, copy)?;
        // SAFETY: `export` has just given this function ownership.
        let capsule = unsafe { into_capsule(py, managed) }?;
        if let Some(handle) = consumer
            && let Some(ordinal) = device.ordinal()
        {
            // SAFETY: the protocol requires the consumer to name a stream that is alive.
            unsafe { Stream::current(ordinal)?.signal_foreign(handle) }?;
        }
        Ok(capsule)
    }

    /// DLPack's device type and number.
    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_code(self.0.device())
    }
}
