//! Short cuts to one element of a tensor in main memory, which make no view of it first.

use super::operand::Arg;
use crate::error::Result;
use crate::graph;
use crate::layout::Layout;
use crate::runtime::locks::{self, Claim};
use crate::storage::{Access, Protection, Storage, View, pointer};
use crate::tensor::Tensor;

/// Copies one element, with no call to `memmove` for the common widths.
///
/// # Safety
///
/// `width` bytes are readable at `from` and writable at `to`. They may overlap.
#[inline(always)]
pub(super) unsafe fn copy_element(to: *mut u8, from: *const u8, width: usize) {
    // SAFETY: every arm copies the `width` bytes that are valid on both sides.
    unsafe {
        match width {
            1 => to.write(from.read()),
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => to.copy_from(from, width),
        }
    }
}

impl Tensor {
    /// The [frozen copy](Self::frozen_copy) of one element. It gives `None` unless `position` names an
    /// element that is ready in main memory. Even inside `fuse` the copy is made at once, which costs
    /// less than recording it.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_frozen_element(&self, position: &[isize]) -> Result<Option<Tensor>> {
        let Some(from) = self.element_address(position) else { return Ok(None) };
        let dtype = self.dtype();
        let width = dtype.itemsize();
        let storage = Storage::uninit_element("index", width)?;
        let to = storage.data()?.address();
        let claim = Claim { range: from..from + width, write: false };
        locks::with_nonblocking("index", &[claim], width, || {
            // SAFETY: the element lies in its storage (L2) and is claimed (S2). The copy is new, and
            // has room for exactly one element.
            unsafe { copy_element(pointer(to), pointer(from), width) };
            Ok(())
        })?;
        let mut view = View::new(storage, Layout::element(0), dtype);
        view.protection = Protection::Frozen;
        Ok(Some(Tensor(view)))
    }

    /// Sets one element, and says whether it did. It does so only outside `fuse`, if `position` names a
    /// writable element in main memory, and `value` is a number or such an element of the same dtype.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_set_element(&self, position: &[isize], value: Arg) -> Result<bool> {
        let dtype = self.dtype();
        if self.0.access() != Access::Writable || dtype.is_record() || graph::is_recording() {
            return Ok(false);
        }
        let Some(to) = self.element_address(position) else { return Ok(false) };
        let width = dtype.itemsize();
        let number;
        let mut read = 0..0;
        let from = match value {
            Arg::Scalar(scalar) => {
                number = scalar.encode("assign", dtype)?;
                number.0.as_ptr()
            }
            Arg::Tensor(source) if source.dtype() == dtype => {
                let Some(address) = source.element_address(&[]) else { return Ok(false) };
                read = address..address + width;
                pointer(address).cast_const()
            }
            Arg::Tensor(_) => return Ok(false),
        };
        graph::prepare_write(&self.0)?;
        let claims =
            [Claim { range: to..to + width, write: true }, Claim { range: read, write: false }];
        locks::with_nonblocking("assign", &claims, width, || {
            // SAFETY: the element lies in its storage (L2) and is claimed for writing (S2). The value
            // is a claimed element of the same dtype, or is `number`.
            unsafe { copy_element(pointer(to), from, width) };
            Ok(true)
        })
    }
}
