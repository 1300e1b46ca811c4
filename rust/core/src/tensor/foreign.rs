//! Sharing memory with other libraries.

use super::{Tensor, exports};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Layout, Order, byte_bounds, checked_bytes};
use crate::storage::{Access, DataPtr, Storage, View};
use std::ops::Range;

/// A strided array in memory that ndrs does not own.
#[derive(Clone, Copy, Debug)]
pub struct Foreign<'a> {
    /// The address of element zero.
    pub address: usize,
    /// The type of the elements, which need not be aligned.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The strides in bytes, or `None` for row-major.
    pub strides: Option<&'a [isize]>,
    /// Where the memory is.
    pub device: Device,
    /// Whether the memory may be written.
    pub access: Access,
}

impl Foreign<'_> {
    /// The addresses from the lowest element to the end of the highest, if the description is valid.
    fn addresses(&self) -> Option<Range<usize>> {
        let width = self.dtype.itemsize();
        let dense_bytes = checked_bytes("", self.shape, width).ok()?;
        let bounds = match self.strides {
            Some(strides) => byte_bounds(self.shape, strides, width)?,
            None => 0..dense_bytes as isize,
        };
        let lowest = lowest_address(self.address, &bounds)?;
        Some(lowest..lowest + bounds.len())
    }
}

/// Who allocated the memory of a foreign array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The other library itself.
    Producer,
    /// Anyone, so the array may be a view of something that ndrs exported.
    Unknown,
}

/// The address of an array's lowest byte, given the address of element zero and the array's bounds
/// relative to that. `None` if the array would start at null, or leave the address space.
fn lowest_address(address: usize, bounds: &Range<isize>) -> Option<usize> {
    let lowest = address.checked_add_signed(bounds.start)?;
    address.checked_add_signed(bounds.end)?;
    (lowest != 0 || bounds.is_empty()).then_some(lowest)
}

impl Tensor {
    /// A view of foreign memory. `owner` is called only if this succeeds, and what it returns is
    /// dropped after the last view, on any thread.
    ///
    /// # Safety
    ///
    /// The bytes from the lowest element to the end of the highest must be initialised, and valid
    /// until the owner is dropped. Nothing else may write them while ndrs uses them, nor read them
    /// while ndrs writes. On a GPU, they must be ready for use on the current stream.
    pub unsafe fn from_foreign<O: Send + Sync + 'static>(
        op: &str,
        array: Foreign,
        owner: impl FnOnce() -> O,
    ) -> Result<Tensor> {
        let Foreign { address, dtype, shape, strides, device, access } = array;
        let width = dtype.itemsize();
        checked_bytes(op, shape, width)?;
        let dense = Layout::dense(shape, width, Order::RowMajor);
        let strides = strides.unwrap_or(&dense.strides);
        let bad_address = || {
            let shape = Tuple(shape);
            let strides = Tuple(strides);
            error!(
                Buffer,
                "{op}: shape {shape} with strides {strides} cannot be at address {address:#x}"
            )
        };
        let bounds = byte_bounds(shape, strides, width).ok_or_else(bad_address)?;
        let lowest = lowest_address(address, &bounds).ok_or_else(bad_address)?;
        let layout = Layout::checked(op, -bounds.start, shape, strides, width, bounds.len())?;
        // SAFETY: the storage covers exactly the bytes that the caller keeps initialised and valid
        // while the owner lives (S1), and free of other libraries' conflicting accesses (S6).
        let data = unsafe { DataPtr::borrowed_on(device, lowest, || Box::new(owner())) }?;
        let view = View::new(Storage::new(data, bounds.len(), device, access), layout, dtype);
        graph::expose(&view)?;
        let tensor = Tensor(view);
        Ok(if access == Access::Writable { tensor.read_only_if_overlapping() } else { tensor })
    }

    /// As [`from_foreign`](Self::from_foreign), for an array that may have come from ndrs. If it lies
    /// in memory that ndrs exported, the tensor holds that memory itself and the owner is dropped at
    /// once. So any number of round trips holds no more than one does.
    ///
    /// # Safety
    ///
    /// The array meets the conditions of [`from_foreign`](Self::from_foreign).
    pub unsafe fn from_foreign_in<O: Send + Sync + 'static>(
        op: &str,
        array: Foreign,
        origin: Origin,
        owner: impl FnOnce() -> O,
    ) -> Result<Tensor> {
        let addresses = if origin == Origin::Unknown { array.addresses() } else { None };
        let is_empty = addresses.as_ref().is_some_and(Range::is_empty);
        let exported = match addresses {
            Some(addresses) if !is_empty => exports::find(array.device, &addresses),
            _ => None,
        };
        if exported.is_none() && !is_empty {
            // SAFETY: this function requires the same of the same array and owner.
            return unsafe { Tensor::from_foreign(op, array, owner) };
        }
        // SAFETY: the array has no bytes, or `exported` keeps them initialised and valid (S1). The
        // caller rules out other libraries' conflicting accesses (S6).
        let tensor = unsafe { Tensor::from_foreign(op, array, || exported) }?;
        drop(owner());
        Ok(tensor)
    }

    /// Whether each element is at a multiple of its dtype's alignment, as other libraries need on a
    /// GPU. A field of a packed record may not be.
    pub fn is_aligned(&self) -> Result<bool> {
        let address_bits = self.0.address()? | self.layout().stride_bits();
        Ok(self.size() == 0 || address_bits.is_multiple_of(self.dtype().alignment()))
    }

    /// Describes this tensor for another library. The memory is valid while any view of it lives. On
    /// a GPU it is ready for use on the current stream.
    ///
    /// Inside [`fuse`](crate::fuse), this computes what is pending, and later ops read the memory at
    /// once, since the other library may write to it.
    pub fn to_foreign(&self) -> Result<Foreign<'_>> {
        graph::flush()?;
        graph::expose(&self.0)?;
        #[cfg(feature = "cuda")]
        self.share_on_device()?;
        exports::record(&self.0.storage, self.data_ptr()?.address());
        Ok(Foreign {
            address: self.0.address()?,
            dtype: self.dtype(),
            shape: self.shape(),
            strides: Some(self.strides()),
            device: self.device(),
            access: self.0.access(),
        })
    }

    /// Orders the current stream after this tensor's uses, for a hand-off to another library.
    #[cfg(feature = "cuda")]
    fn share_on_device(&self) -> Result<()> {
        let DataPtr::Cuda(bytes) = self.data_ptr()? else { return Ok(()) };
        crate::backend::cuda::launch::on_views("export", &[&self.0], 0, |_| {
            bytes.share();
            Ok(())
        })
    }
}
