//! Copies a tensor's values out, from any device.

use crate::device::Device;
use crate::dtype::{Element, Scalar};
use crate::error::{Result, Tuple};
use crate::runtime::locks::{self, Claim};
use crate::storage::{View, pointer};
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

    /// As [`to_vec`](Self::to_vec). It copies nothing if the tensor was made from a `Vec` of numbers,
    /// shows all of that in order, and is the last view of it.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        self.check_type::<T>("into_vec")?;
        if !self.is_contiguous() || self.nbytes() != self.0.storage.bytes {
            return self.to_vec();
        }
        let View { storage, layout, dtype, .. } = self.0;
        match storage.into_arc().into_vec() {
            Ok(values) => Ok(values),
            Err(storage) => Tensor(View::new(storage, layout, dtype)).to_vec(),
        }
    }

    /// The exact value of each element, in row-major order.
    pub fn to_scalars(&self) -> Result<Vec<Scalar>> {
        let dtype = self.dtype();
        dtype.check_numeric("tolist")?;
        let decode = |bytes: &[u8]| Scalar::decode(dtype, bytes);
        self.to(Device::Cpu)?.read_cpu("tolist", || dtype.itemsize(), decode)
    }

    /// The value of a tensor with one element. `T` must be the tensor's own type.
    ///
    /// ```
    /// let total: f32 = ndrs::tensor![1.5f32, 2.0].sum(..)?.to_scalar()?;
    /// assert_eq!(total, 3.5);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        self.check_one_element("to_scalar")?;
        self.check_type::<T>("to_scalar")?;
        Ok(self.to_vec()?[0])
    }

    #[inline]
    fn check_one_element(&self, op: &str) -> Result<()> {
        if self.size() != 1 {
            bail!(Value, "{op}: shape {} is not that of one element", Tuple(self.shape()));
        }
        Ok(())
    }

    /// As [`to_scalar`](Self::to_scalar), for a tensor of any numeric dtype.
    #[inline]
    pub fn item(&self) -> Result<Scalar> {
        self.check_one_element("item")?;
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
