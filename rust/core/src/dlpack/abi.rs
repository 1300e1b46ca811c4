//! DLPack's C structs, and its codes for devices and dtypes.

use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::runtime::host;
use std::ffi::c_void;
use std::ptr::NonNull;

/// The major and minor version that ndrs writes.
pub const VERSION: (u32, u32) = (1, 1);

// The bits of `Versioned::flags`.
pub(super) const READ_ONLY: u64 = 1;
pub(super) const COPIED: u64 = 2;

// The values of `DLTensor::device_type`.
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
    /// Calls the managed tensor's deleter, if it has one.
    ///
    /// # Safety
    ///
    /// The caller owns the managed tensor, and does not use it again.
    pub unsafe fn delete(self) {
        // SAFETY: the struct is live until its deleter runs, and its owner may run that once. The deleter
        // is at the same offset in every major version, and no other field is read.
        unsafe {
            match self {
                Managed::Legacy(managed) => run_deleter((*managed.as_ptr()).deleter, managed),
                Managed::Versioned(managed) => run_deleter((*managed.as_ptr()).deleter, managed),
            }
        }
    }
}

/// Calls a deleter, which may wait for the interpreter lock.
///
/// # Safety
///
/// `deleter` is that of `managed`, which the caller owns and does not use again.
unsafe fn run_deleter<M>(deleter: Option<unsafe extern "C" fn(*mut M)>, managed: NonNull<M>) {
    let Some(deleter) = deleter else { return };
    // SAFETY: the two ABIs differ only in that "C-unwind" lets the callee unwind.
    let deleter: unsafe extern "C-unwind" fn(*mut M) = unsafe { std::mem::transmute(deleter) };
    // SAFETY: the owner of a managed tensor may pass it to its deleter once.
    host::park_if_terminated(|| unsafe { deleter(managed.as_ptr()) });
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

/// DLPack's type code and number of bits for a numeric dtype.
pub(super) fn type_code(dtype: DType) -> (u8, u8) {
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
