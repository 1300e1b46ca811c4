//! DLPack's Python protocol: capsules, and who owns them.

use crate::args::{DeviceArg, Object, device_or, type_name};
use crate::error::{Result, from_class, raise};
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::Tensor;
use ndrs::cuda::Stream;
use ndrs::dlpack::{self, Managed};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};
use std::ffi::CStr;
use std::ptr::NonNull;

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

/// What an unconsumed capsule holds, and the name that marks it as consumed.
///
/// # Safety
///
/// `capsule` is a live object, and the thread is attached.
unsafe fn contents(capsule: *mut ffi::PyObject) -> Option<(Managed, &'static CStr)> {
    // SAFETY: the caller's promise. Checking first keeps `GetPointer` from raising.
    let named = |name: &CStr| unsafe {
        (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0)
            .then(|| NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr())))?
    };
    let versioned = named(VERSIONED)
        .map(|pointer| (Managed::Versioned(pointer.cast()), c"used_dltensor_versioned"));
    versioned.or_else(|| {
        named(LEGACY).map(|pointer| (Managed::Legacy(pointer.cast()), c"used_dltensor"))
    })
}

unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls this attached, and a capsule that nobody consumed still owns its tensor.
    unsafe {
        if let Some((managed, _)) = contents(capsule) {
            managed.delete();
        }
    }
}

fn consume(capsule: &Object) -> Result<Tensor> {
    // SAFETY: the object is alive. A capsule of this name holds a valid managed tensor, which passes
    // to the import exactly when the capsule is renamed.
    unsafe {
        let Some((managed, used)) = contents(capsule.as_ptr()) else {
            raise!(
                PyValueError,
                "from_dlpack: expected a DLPack capsule that has not been used, not {}",
                capsule.repr()?
            );
        };
        let tensor = dlpack::import(managed)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
        Ok(tensor)
    }
}

pub fn is_producer(object: &Object) -> PyResult<bool> {
    object.get_type().hasattr(intern!(object.py(), "__dlpack__"))
}

fn needs_copy(py: Python, why: &str) -> PyErr {
    from_class(
        py,
        "ndrs._errors",
        "CopyNeededError",
        (format!("from_dlpack: {why}, which needs a copy"),),
    )
}

/// A tensor on the memory of a DLPack producer.
pub fn import(object: &Object, may_copy: bool) -> Result<Tensor> {
    let (py, mut object) = (object.py(), object.clone());
    // PyTorch negates and conjugates lazily, and DLPack cannot say so.
    for (test, resolve) in
        [(intern!(py, "is_neg"), "resolve_neg"), (intern!(py, "is_conj"), "resolve_conj")]
    {
        if object.hasattr(test)? && object.call_method0(test)?.is_truthy()? {
            if !may_copy {
                return Err(needs_copy(py, "the tensor is lazily negated or conjugated").into());
            }
            object = object.call_method0(resolve)?;
        }
    }
    let (method, options) = (intern!(py, "__dlpack__"), PyDict::new(py));
    if let Some(code) = object.getattr_opt(intern!(py, "__dlpack_device__"))?
        && let Some(ordinal) = dlpack::device_of(code.call0()?.extract()?)?.ordinal()
    {
        options.set_item(intern!(py, "stream"), Stream::current(ordinal)?.handle())?;
    }
    let legacy = options.copy()?;
    options.set_item(intern!(py, "max_version"), dlpack::VERSION)?;
    if !may_copy {
        options.set_item(intern!(py, "copy"), false)?;
    }
    let capsule = match object.call_method(method, (), Some(&options)) {
        // A producer from before DLPack 1.0 does not know these keywords.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            object.call_method(method, (), Some(&legacy))
        }
        capsule => capsule,
    };
    consume(&capsule?)
}

/// A tensor on the memory of any DLPack producer, such as a PyTorch tensor or a JAX array.
///
/// An import through the legacy protocol, which JAX uses, is read-only. `copy=True` always copies,
/// and `copy=False` raises where a copy would be needed.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack(x: &Object, device: Option<DeviceArg>, copy: Option<bool>) -> Result<PyTensor> {
    let tensor = match x.cast_exact::<PyTensor>() {
        Ok(tensor) => tensor.get().0.clone(),
        _ if x.is_instance_of::<PyCapsule>() => consume(x)?,
        // NumPy will not export the dtypes of ml_dtypes itself.
        _ if numpy::is_array(x)? => numpy::import(x, copy != Some(false))?,
        _ if x.hasattr("__dlpack__")? => import(x, copy != Some(false))?,
        _ => raise!(PyAttributeError, "from_dlpack: {} has no __dlpack__ method", type_name(x)),
    };
    let device = device_or(device, tensor.device());
    Ok(PyTensor(match copy {
        Some(false) if device != tensor.device() => {
            return Err(needs_copy(x.py(), &format!("the tensor is not on {device}")).into());
        }
        Some(true) if device == tensor.device() => tensor.copy()?,
        _ => tensor.to(device)?,
    }))
}

#[pymethods]
impl PyTensor {
    /// A DLPack capsule on the same memory.
    ///
    /// It holds a copy only where sharing could crash or corrupt the consumer: negative strides,
    /// read-only memory, or gaps under the legacy protocol. `copy=False` raises BufferError instead.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Object<'py>> {
        let moves = dl_device.filter(|&code| code != dlpack::device_code(self.0.device()));
        let device = moves.map_or(Ok(self.0.device()), dlpack::device_of)?;
        if moves.is_some_and(|code| copy == Some(false) || code != dlpack::device_code(device)) {
            raise!(
                PyBufferError,
                "__dlpack__: the tensor is on {}, and cannot be exported as asked",
                self.0.device()
            );
        }
        let consumer = match (device.ordinal(), stream) {
            (None, None) | (Some(_), Some(-1)) => None,
            (Some(ordinal), None | Some(1..)) => {
                Some((Stream::current(ordinal)?, stream.unwrap_or(1) as usize))
            }
            (_, Some(stream)) => {
                raise!(PyValueError, "__dlpack__: {stream} is not a stream for {device}")
            }
        };
        let managed = dlpack::export(
            &self.0,
            device,
            max_version.is_some_and(|version| version.0 >= 1),
            copy,
        )?;
        let (pointer, name) = match managed {
            Managed::Legacy(pointer) => (pointer.cast(), LEGACY),
            Managed::Versioned(pointer) => (pointer.cast(), VERSIONED),
        };
        // SAFETY: the capsule takes over `managed`. If it cannot be made, that is still ours. The
        // protocol makes the consumer name a live stream.
        unsafe {
            let capsule = ffi::PyCapsule_New(pointer.as_ptr(), name.as_ptr(), Some(destroy));
            let capsule =
                Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| managed.delete())?;
            consumer.map_or(Ok(()), |(own, handle)| own.signal_foreign(handle))?;
            Ok(capsule)
        }
    }

    /// DLPack's device type and number.
    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_code(self.0.device())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, from_dlpack);
    Ok(())
}
