//! Copies a tensor's values out, from any device.

use crate::device::Device;
use crate::dtype::{Element, Scalar};
use crate::error::{Result, Tuple};
use crate::runtime::locks::{self, Claim};
use crate::storage::pointer;
use crate::tensor::Tensor;

impl Tensor {
    /// One element, from any device. Negative positions count from the end.
    pub fn get<T: Element>(&self, position: &[isize]) -> Result<T> {
        if position.len() != self.ndim() {
            bail!(
                Index,
                "get: position {} does not match shape {}",
                Tuple(position),
                Tuple(self.shape())
            );
        }
        let index: Vec<_> = position.iter().map(|&entry| entry.into()).collect();
        Ok(self.index(&index)?.to_vec()?[0])
    }

    /// The elements in row-major order. `T` must be the tensor's own type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type::<T>("to_vec")?;
        self.to(Device::Cpu)?.read_cpu("to_vec", size_of::<T>, T::read)
    }

    /// The exact value of each element, in row-major order.
    pub fn to_scalars(&self) -> Result<Vec<Scalar>> {
        let dtype = self.dtype();
        dtype.check_numeric("tolist")?;
        let decode = |bytes: &[u8]| Scalar::decode(dtype, bytes);
        self.to(Device::Cpu)?.read_cpu("tolist", || dtype.itemsize(), decode)
    }

    /// The value of a tensor with one element.
    #[inline]
    pub fn item(&self) -> Result<Scalar> {
        if self.size() != 1 {
            bail!(Value, "item: shape {} is not that of one element", Tuple(self.shape()));
        }
        let dtype = self.dtype();
        let Some(address) = self.element_address(&[]).filter(|_| !dtype.is_record()) else {
            return Ok(self.to_scalars()?[0]);
        };
        let width = dtype.itemsize();
        let claim = Claim { range: address..address + width, write: false };
        locks::with_nonblocking("item", &[claim], width, || {
            // SAFETY: the element lies in its storage (L2), and is claimed (S2).
            let bytes = unsafe { std::slice::from_raw_parts(pointer(address), width) };
            Ok(Scalar::decode(dtype, bytes))
        })
    }
}
