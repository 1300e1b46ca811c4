//! Hands a tensor to another library.

use super::abi::{
    COPIED, DLTensor, Legacy, Managed, READ_ONLY, VERSION, Versioned, device_code, type_code,
};
use crate::device::Device;
use crate::error::Result;
use crate::layout::{Layout, Order};
use crate::storage::{Access, pointer};
use crate::tensor::{Foreign, Tensor};
use std::ptr::{NonNull, null_mut};

/// A managed tensor, and what its pointers point into. The managed tensor comes first, so that its
/// address is the box's.
#[repr(C)]
struct Export<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    _tensor: Tensor,
}

/// Boxes an export until [`delete`] is called on the result.
fn leak<M>(managed: M, shape_and_strides: Vec<i64>, tensor: Tensor) -> NonNull<M> {
    let export = Export { managed, _shape_and_strides: shape_and_strides, _tensor: tensor };
    NonNull::from(Box::leak(Box::new(export))).cast()
}

/// The deleter of every export.
///
/// # Safety
///
/// `managed` is null, or came from [`leak`] and has not been deleted.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    if !managed.is_null() {
        // SAFETY: `leak` made this box, and DLPack calls a deleter once.
        drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
    }
}

/// Why this tensor's memory should not be shared: a consumer might crash on it, corrupt it or refuse it.
fn sharing_hazard(
    tensor: &Tensor,
    versioned: bool,
    copy: Option<bool>,
) -> Result<Option<&'static str>> {
    if tensor.size() == 0 {
        return Ok(None);
    }
    let width = tensor.dtype().itemsize();
    let strides =
        || tensor.layout().axes().filter(|&(extent, _)| extent > 1).map(|(_, stride)| stride);
    if strides().any(|stride| stride < 0) {
        return Ok(Some("it has negative strides"));
    }
    if strides().any(|stride| stride % width as isize != 0) {
        return Ok(Some("its strides are not whole elements"));
    }
    if tensor.device() != Device::Cpu && !tensor.is_aligned()? {
        return Ok(Some("it is not aligned, so a GPU's kernels would fault on it"));
    }
    if !versioned && !tensor.layout().is_compact(width) {
        return Ok(Some("a legacy consumer needs dense memory"));
    }
    // PyTorch ignores the read-only flag, so the flag is relied on only when a copy is forbidden.
    let relies_on_flag = versioned && copy == Some(false);
    if tensor.0.access() == Access::ReadOnly && !relies_on_flag {
        return Ok(Some("it is read-only"));
    }
    Ok(None)
}

/// A copy that is broadcast along the axes that `tensor` is, and so stores each element once.
fn copy_keeping_broadcast(tensor: &Tensor) -> Result<Tensor> {
    let mut distinct = tensor.layout().clone();
    for (extent, &stride) in distinct.shape.iter_mut().zip(tensor.strides()) {
        if stride == 0 {
            *extent = (*extent).min(1);
        }
    }
    let copy = tensor.with(distinct).copy()?;
    Ok(copy.with(copy.layout().broadcast_to("__dlpack__", tensor.shape())?))
}

/// A tensor's shape, followed by its strides in elements. Strides that are arbitrary become the
/// row-major ones, which consumers expect.
fn shape_and_strides(tensor: &Tensor) -> Vec<i64> {
    let width = tensor.dtype().itemsize() as isize;
    let row_major = Layout::dense(tensor.shape(), 1, Order::RowMajor);
    let mut entries = Vec::with_capacity(2 * tensor.ndim());
    entries.extend(tensor.shape().iter().map(|&extent| extent as i64));
    for ((extent, stride), dense_stride) in tensor.layout().axes().zip(row_major.strides) {
        let is_arbitrary = extent <= 1 || tensor.size() == 0;
        entries.push(if is_arbitrary { dense_stride } else { stride / width } as i64);
    }
    entries
}

/// Exports a tensor to `device`, where on a GPU it is ready for use on the current stream.
/// The caller owns the result, and must hand it on or [`delete`](Managed::delete) it.
///
/// Memory is shared unless `copy` is `Some(true)`, or sharing is unsafe for some consumer: negative
/// strides, read-only memory, misaligned elements on a GPU, or gaps in a legacy export. Then it is
/// copied, or refused if `copy` is `Some(false)`.
pub fn export(
    tensor: &Tensor,
    device: Device,
    versioned: bool,
    copy: Option<bool>,
) -> Result<Managed> {
    if tensor.dtype().is_record() {
        bail!(Buffer, "__dlpack__: DLPack has no record dtypes; export a field");
    }
    let changes_device = device != tensor.device();
    let reason_to_copy = if changes_device {
        Some("it is on another device")
    } else {
        sharing_hazard(tensor, versioned, copy)?
    };
    if copy == Some(false)
        && let Some(reason) = reason_to_copy
    {
        bail!(Buffer, "__dlpack__: the tensor cannot be shared without a copy: {reason}");
    }
    let is_copied = reason_to_copy.is_some() || copy == Some(true);
    let tensor = if !is_copied || changes_device {
        tensor.to(device)?
    } else if versioned && copy.is_none() {
        copy_keeping_broadcast(tensor)?
    } else {
        tensor.copy()?
    };

    let Foreign { address, dtype, device, access, .. } = tensor.to_foreign()?;
    let mut dims = shape_and_strides(&tensor);
    let (device_type, device_id) = device_code(device);
    let (code, bits) = type_code(dtype);
    let described = DLTensor {
        data: if tensor.size() == 0 { null_mut() } else { pointer(address).cast() },
        device_type,
        device_id,
        ndim: tensor.ndim() as i32,
        code,
        bits,
        lanes: 1,
        shape: dims.as_mut_ptr(),
        strides: dims.as_mut_ptr().wrapping_add(tensor.ndim()),
        byte_offset: 0,
    };
    if !versioned {
        let managed =
            Legacy { tensor: described, manager_ctx: null_mut(), deleter: Some(delete::<Legacy>) };
        return Ok(Managed::Legacy(leak(managed, dims, tensor)));
    }
    let mut flags = 0;
    if is_copied {
        flags |= COPIED;
    }
    if access != Access::Writable {
        flags |= READ_ONLY;
    }
    let (major, minor) = VERSION;
    let managed = Versioned {
        major,
        minor,
        manager_ctx: null_mut(),
        deleter: Some(delete::<Versioned>),
        flags,
        tensor: described,
    };
    Ok(Managed::Versioned(leak(managed, dims, tensor)))
}
