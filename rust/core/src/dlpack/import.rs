//! Takes over another library's tensor.

use super::abi::{DLTensor, Managed, READ_ONLY, device_of, type_code};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, MAX_RANK, Strides};
use crate::runtime::host;
use crate::storage::Access;
use crate::tensor::{Foreign, Origin, Tensor};

/// Owns a managed tensor, and deletes it when dropped.
struct Import(Managed);

// SAFETY: DLPack lets a deleter be called from any thread, and nothing else is done with the pointer.
unsafe impl Send for Import {}
// SAFETY: a shared `Import` offers no way to reach the managed tensor.
unsafe impl Sync for Import {}

impl Drop for Import {
    fn drop(&mut self) {
        // SAFETY: `import` took ownership of the managed tensor, and this is its last use.
        unsafe { self.0.delete() }
    }
}

/// The description inside a managed tensor, and whether its memory may be written.
///
/// # Safety
///
/// The managed tensor stays live for `'a`.
unsafe fn unpack<'a>(managed: Managed) -> Result<(&'a DLTensor, Access)> {
    match managed {
        // SAFETY: the struct is live, and the legacy form has only one layout.
        Managed::Legacy(legacy) => Ok((unsafe { &legacy.as_ref().tensor }, Access::Unknown)),
        Managed::Versioned(versioned) => {
            // SAFETY: the struct is live, and every version of it starts with the major version.
            let major = unsafe { (*versioned.as_ptr()).major };
            if major != 1 {
                bail!(Buffer, "from_dlpack: DLPack {major}.x is not supported");
            }
            // SAFETY: the struct is live, and in version 1 it has the layout of `Versioned`.
            let versioned = unsafe { versioned.as_ref() };
            let is_read_only = versioned.flags & READ_ONLY != 0;
            Ok((&versioned.tensor, if is_read_only { Access::ReadOnly } else { Access::Writable }))
        }
    }
}

fn dtype_of(tensor: &DLTensor) -> Result<DType> {
    let DLTensor { code, bits, lanes, .. } = *tensor;
    match DType::ALL.iter().find(|&&dtype| type_code(dtype) == (code, bits)) {
        Some(&dtype) if lanes == 1 => Ok(dtype),
        _ => bail!(
            Buffer,
            "from_dlpack: dtype code {code} with {bits} bits and {lanes} lanes is not supported"
        ),
    }
}

/// Copies a shape or strides.
///
/// # Safety
///
/// `entries` is readable for `rank` numbers, which need not be aligned.
unsafe fn read_entries(entries: *const i64, rank: usize) -> Vec<i64> {
    // SAFETY: each axis is below `rank`.
    (0..rank).map(|axis| unsafe { entries.add(axis).read_unaligned() }).collect()
}

/// Imports a tensor without copying. On success the tensor owns `managed`; on an error the caller
/// still does. A legacy tensor is read-only, since it cannot say otherwise.
///
/// # Safety
///
/// The caller owns `managed`, its pointers are valid, and its memory meets the conditions of
/// [`Tensor::from_foreign`].
pub unsafe fn import(managed: Managed) -> Result<Tensor> {
    // SAFETY: `import_with` requires only what this function does.
    unsafe { import_with(managed, Origin::Unknown, ()) }
}

/// As [`import`], where more is known of the producer. `anchor` is kept for as long as `managed` is.
///
/// # Safety
///
/// As for [`import`], but the memory need only stay valid while both `managed` and `anchor` live.
pub unsafe fn import_with(
    managed: Managed,
    origin: Origin,
    anchor: impl Send + Sync + 'static,
) -> Result<Tensor> {
    // SAFETY: the caller owns the managed tensor, so it is live throughout this call.
    let (tensor, access) = unsafe { unpack(managed) }?;
    let device = device_of((tensor.device_type, tensor.device_id))?;
    let dtype = dtype_of(tensor)?;
    // A negative rank becomes a huge one.
    let rank = tensor.ndim as usize;
    if rank > MAX_RANK || (rank > 0 && tensor.shape.is_null()) {
        bail!(
            Buffer,
            "from_dlpack: the rank is {}, but there must be a shape of 0 to {MAX_RANK} axes",
            tensor.ndim
        );
    }
    // SAFETY: a valid shape pointer has `ndim` entries, and a null one was refused unless there are none.
    let extents = unsafe { read_entries(tensor.shape, rank) };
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
    let mut strides: Option<Strides> = None;
    if !tensor.strides.is_null() {
        // SAFETY: a valid strides pointer that is not null has `ndim` entries.
        let in_elements = unsafe { read_entries(tensor.strides, rank) };
        // `from_foreign` refuses a stride that saturates, unless its axis has length 1.
        let in_bytes = |stride: i64| stride.saturating_mul(dtype.itemsize() as i64) as isize;
        strides = Some(in_elements.into_iter().map(in_bytes).collect());
    }
    // An offset does not make null data valid.
    let address = if tensor.data.is_null() { 0 } else { address };
    let array =
        Foreign { address, dtype, shape: &shape, strides: strides.as_deref(), device, access };
    let owner = || (host::Owned::new(Import(managed)), anchor);
    // SAFETY: `array` describes the managed tensor's memory, which the caller vouches for, and which stays
    // valid until `Import` runs the deleter and the anchor is dropped.
    unsafe { Tensor::from_foreign_in("from_dlpack", array, origin, owner) }
}
