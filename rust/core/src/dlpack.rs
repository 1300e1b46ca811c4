//! DLPack 1.x, and the legacy form before it.

use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout, MAX_RANK, Order, Strides};
use crate::runtime::host;
use crate::storage::{Access, pointer};
use crate::tensor::{Foreign, Tensor};
use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

/// The version that ndrs writes.
pub const VERSION: (u32, u32) = (1, 1);

const READ_ONLY: u64 = 1;
const COPIED: u64 = 2;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const MANAGED: i32 = 13;

/// DLPack's `DLTensor`, with its device and data type written out.
#[repr(C)]
#[allow(missing_docs)]
pub struct DLTensor {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *mut i64,
    pub strides: *mut i64,
    pub byte_offset: u64,
}

/// DLPack's `DLManagedTensor`.
#[repr(C)]
#[allow(missing_docs)]
pub struct Legacy {
    pub tensor: DLTensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Legacy)>,
}

/// DLPack's `DLManagedTensorVersioned`.
#[repr(C)]
#[allow(missing_docs)]
pub struct Versioned {
    pub major: u32,
    pub minor: u32,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    pub flags: u64,
    pub tensor: DLTensor,
}

/// A managed tensor of either form.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Managed {
    Legacy(NonNull<Legacy>),
    Versioned(NonNull<Versioned>),
}

impl Managed {
    /// Calls its deleter, if it has one.
    ///
    /// # Safety
    ///
    /// The caller owns it, and does not use it again.
    pub unsafe fn delete(self) {
        // SAFETY: the caller's promise. The deleter is at the same place in every major version.
        unsafe {
            match self {
                Managed::Legacy(own) => {
                    (*own.as_ptr()).deleter.inspect(|delete| delete(own.as_ptr())).map(drop)
                }
                Managed::Versioned(own) => {
                    (*own.as_ptr()).deleter.inspect(|delete| delete(own.as_ptr())).map(drop)
                }
            };
        }
    }
}

/// DLPack's type and number for a device.
pub fn device_code(device: Device) -> (i32, i32) {
    match device {
        Device::Cpu => (CPU, 0),
        Device::Cuda(ordinal) => (CUDA, ordinal as i32),
    }
}

/// The device for DLPack's type and number.
pub fn device_of(code: (i32, i32)) -> Result<Device> {
    match code {
        (CPU | PINNED, _) => Ok(Device::Cpu),
        (CUDA | MANAGED, ordinal @ 0..) => Ok(Device::Cuda(ordinal as u32)),
        (kind, _) => bail!(Buffer, "dlpack: device type {kind} is not supported"),
    }
}

fn type_code(dtype: DType) -> (u8, u8) {
    let code = match (dtype, dtype.kind()) {
        (DType::BF16, _) => 4,
        (DType::F8E4M3, _) => 10,
        (DType::F8E5M2, _) => 12,
        (_, Kind::Signed) => 0,
        (_, Kind::Unsigned) => 1,
        (_, Kind::Float) => 2,
        (_, Kind::Complex) => 5,
        (_, Kind::Bool) => 6,
        (_, Kind::Record) => unreachable!("records are refused"),
    };
    (code, 8 * dtype.itemsize() as u8)
}

/// What an exported tensor's pointers point into. The managed tensor comes first, so that its address
/// is the box's.
#[repr(C)]
struct Export<M> {
    managed: M,
    _dims: Vec<i64>,
    _tensor: Tensor,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    if !managed.is_null() {
        // SAFETY: `leak` made this box, and DLPack calls a deleter once.
        drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
    }
}

fn leak<M>(managed: M, dims: Vec<i64>, tensor: Tensor) -> NonNull<M> {
    NonNull::from(Box::leak(Box::new(Export { managed, _dims: dims, _tensor: tensor }))).cast()
}

/// Why a consumer might crash on this tensor, or corrupt it, or refuse it.
fn hazard(tensor: &Tensor, versioned: bool, copy: Option<bool>) -> Option<&'static str> {
    let width = tensor.dtype().itemsize();
    let any_stride = |test: fn(isize, isize) -> bool| {
        tensor.layout().axes().any(|(extent, stride)| extent > 1 && test(stride, width as isize))
    };
    Some(match () {
        _ if tensor.size() == 0 => return None,
        _ if any_stride(|stride, _| stride < 0) => "it has negative strides",
        _ if any_stride(|stride, width| stride % width != 0) => {
            "its strides are not whole elements"
        }
        _ if !versioned && !tensor.layout().is_compact(width) => {
            "a legacy consumer needs dense memory"
        }
        // PyTorch ignores the read-only flag, so it is relied on only when a copy is forbidden.
        _ if tensor.0.storage.access == Access::ReadOnly && !(versioned && copy == Some(false)) => {
            "it is read-only"
        }
        _ => return None,
    })
}

/// Exports a tensor to `device`, where on a GPU it is ready for use on the current stream.
/// The caller owns the result, and must hand it on or [`delete`](Managed::delete) it.
///
/// Memory is shared unless `copy` is `Some(true)`, or sharing is unsafe for some consumer: negative
/// strides, read-only memory, or gaps in a legacy export. Then it is copied, or refused if `copy` is
/// `Some(false)`.
pub fn export(
    tensor: &Tensor,
    device: Device,
    versioned: bool,
    copy: Option<bool>,
) -> Result<Managed> {
    if tensor.dtype().is_record() {
        bail!(Buffer, "__dlpack__: DLPack has no record dtypes; export a field");
    }
    let moves = device != tensor.device();
    let copied = match (
        if moves { Some("it is on another device") } else { hazard(tensor, versioned, copy) },
        copy,
    ) {
        (Some(hazard), Some(false)) => {
            bail!(Buffer, "__dlpack__: the tensor cannot be shared without a copy: {hazard}")
        }
        (hazard, _) => hazard.is_some() || copy == Some(true),
    };
    let tensor = if copied && !moves { tensor.copy()? } else { tensor.to(device)? };
    let Foreign { address, dtype, shape, device, access, .. } = tensor.to_foreign()?;
    let dense = Layout::dense(shape, 1, Order::RowMajor);
    let strides = tensor.layout().axes().zip(dense.strides).map(|((extent, stride), dense)| {
        if extent > 1 && tensor.size() > 0 { stride / dtype.itemsize() as isize } else { dense }
    });
    let mut dims: Vec<i64> = shape
        .iter()
        .map(|&extent| extent as i64)
        .chain(strides.map(|stride| stride as i64))
        .collect();
    let ((device_type, device_id), (code, bits)) = (device_code(device), type_code(dtype));
    let described = DLTensor {
        data: if tensor.size() == 0 { null_mut() } else { pointer(address).cast() },
        device_type,
        device_id,
        ndim: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: dims.as_mut_ptr(),
        strides: dims.as_mut_ptr().wrapping_add(shape.len()),
        byte_offset: 0,
    };
    let manager_ctx = null_mut();
    Ok(if versioned {
        let flags = if copied { COPIED } else { 0 }
            | if access == Access::Writable { 0 } else { READ_ONLY };
        let ((major, minor), deleter) = (VERSION, Some(delete::<Versioned> as _));
        Managed::Versioned(leak(
            Versioned { major, minor, manager_ctx, deleter, flags, tensor: described },
            dims,
            tensor,
        ))
    } else {
        Managed::Legacy(leak(
            Legacy { tensor: described, manager_ctx, deleter: Some(delete::<Legacy>) },
            dims,
            tensor,
        ))
    })
}

struct Import(Managed);

// SAFETY: DLPack lets a deleter be called from any thread, and nothing else is done with it.
unsafe impl Send for Import {}
// SAFETY: as above.
unsafe impl Sync for Import {}

impl Drop for Import {
    fn drop(&mut self) {
        // SAFETY: `import` took ownership.
        unsafe { self.0.delete() }
    }
}

/// Imports a tensor without copying. On success the tensor owns `managed`; on an error the caller
/// still does. A legacy tensor is read-only, since it cannot say otherwise.
///
/// # Safety
///
/// The caller owns `managed`, its pointers are valid, and its memory keeps the promise of
/// [`Tensor::from_foreign`].
pub unsafe fn import(managed: Managed) -> Result<Tensor> {
    // SAFETY: the caller's promise. Only the version is read before it is known to be ours.
    let (tensor, access) = unsafe {
        match managed {
            Managed::Legacy(legacy) => (&legacy.as_ref().tensor, Access::Unknown),
            Managed::Versioned(versioned) => match (*versioned.as_ptr()).major {
                1 if versioned.as_ref().flags & READ_ONLY != 0 => {
                    (&versioned.as_ref().tensor, Access::ReadOnly)
                }
                1 => (&versioned.as_ref().tensor, Access::Writable),
                major => bail!(Buffer, "from_dlpack: DLPack {major}.x is not supported"),
            },
        }
    };
    let DLTensor { code, bits, lanes, ndim, .. } = *tensor;
    let device = device_of((tensor.device_type, tensor.device_id))?;
    let Some(&dtype) =
        DType::ALL.iter().find(|&&dtype| lanes == 1 && type_code(dtype) == (code, bits))
    else {
        bail!(
            Buffer,
            "from_dlpack: dtype code {code} with {bits} bits and {lanes} lanes is not supported"
        );
    };
    if ndim as usize > MAX_RANK || ndim > 0 && tensor.shape.is_null() {
        bail!(
            Buffer,
            "from_dlpack: the rank is {ndim}, but there must be a shape of 0 to {MAX_RANK} axes"
        );
    }
    let entries = |from: *mut i64| {
        // SAFETY: a shape or strides pointer that is not null has `ndim` entries.
        (0..ndim as usize)
            .map(|axis| unsafe { from.add(axis).read_unaligned() })
            .collect::<Vec<_>>()
    };
    let (extents, steps) =
        (entries(tensor.shape), (!tensor.strides.is_null()).then(|| entries(tensor.strides)));
    let shape: Option<Dims> = extents.iter().map(|&extent| usize::try_from(extent).ok()).collect();
    let address = tensor.data.expose_provenance().checked_add(tensor.byte_offset as usize);
    let (Some(shape), Some(address)) = (shape, address) else {
        bail!(
            Buffer,
            "from_dlpack: shape {} at offset {} is not valid",
            Tuple(&extents),
            tensor.byte_offset
        );
    };
    // A stride that saturates is refused below, unless its axis has length 1.
    let in_bytes = |step: i64| step.saturating_mul(dtype.itemsize() as i64) as isize;
    let strides: Option<Strides> = steps.map(|steps| steps.into_iter().map(in_bytes).collect());
    let address = if tensor.data.is_null() { 0 } else { address };
    let array =
        Foreign { address, dtype, shape: &shape, strides: strides.as_deref(), device, access };
    // SAFETY: the caller's promise.
    unsafe { Tensor::from_foreign("from_dlpack", array, || host::Owned::new(Import(managed))) }
}
