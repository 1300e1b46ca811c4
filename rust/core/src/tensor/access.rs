//! Reading and writing a tensor's bytes from Rust.

use super::Tensor;
use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::Order;
use crate::runtime::locks::{self, Claim, Lock};
use crate::storage::{View, pointer};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A tensor's bytes or elements. While it lives, writers on other threads wait, and those on this one
/// fail.
pub struct CpuSlice<'a, T = u8> {
    elements: NonNull<[T]>,
    _lock: Lock,
    tensor: PhantomData<&'a Tensor>,
}

/// A tensor's bytes or elements, to write. While it lives, all other access to them waits or fails.
pub struct CpuSliceMut<'a, T = u8>(CpuSlice<'a, T>);

impl<T> Deref for CpuSlice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the borrowed tensor keeps the bytes valid (S1), the lock claims them (S2), and `typed`
        // checked that they are values of `T`.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for CpuSliceMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for CpuSliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the bytes are valid (S1) and are values of `T`. A `CpuSliceMut` is only made with a
        // write claim, which excludes every other reference to them (S2, S3).
        unsafe { self.0.elements.as_mut() }
    }
}

impl Tensor {
    /// The bytes of a tensor that is dense in either order.
    pub fn as_cpu_slice(&self) -> Result<CpuSlice<'_>> {
        self.guard("as_cpu_slice", View::read_claim)
    }

    /// The bytes of a writable tensor that is dense in either order.
    ///
    /// ```
    /// let x = ndrs::Tensor::zeros(&[2], ndrs::DType::U8)?;
    /// x.as_cpu_slice_mut()?[1] = 7;
    /// assert_eq!(*x.as_cpu_slice()?, [0, 7]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn as_cpu_slice_mut(&self) -> Result<CpuSliceMut<'_>> {
        self.check_writable("as_cpu_slice_mut")?;
        graph::prepare_write(&self.0)?;
        self.guard("as_cpu_slice_mut", View::write_claim).map(CpuSliceMut)
    }

    /// The elements of a row-major, dense and aligned tensor. `T` must be its own type.
    pub fn as_slice<T: Element>(&self) -> Result<CpuSlice<'_, T>> {
        self.typed("as_slice", self.as_cpu_slice()?)
    }

    /// As [`as_slice`](Self::as_slice), to write.
    ///
    /// ```
    /// let x = ndrs::tensor![[1.0f32, 2.0], [3.0, 4.0]];
    /// x.as_slice_mut::<f32>()?.reverse();
    /// assert_eq!(x.get::<f32>(&[0, -1])?, 3.0);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn as_slice_mut<T: Element>(&self) -> Result<CpuSliceMut<'_, T>> {
        self.typed("as_slice_mut", self.as_cpu_slice_mut()?.0).map(CpuSliceMut)
    }

    /// Reinterprets this tensor's `bytes` as elements, if they are valid and aligned values of `T`.
    fn typed<'a, T: Element>(&self, op: &str, bytes: CpuSlice<'a>) -> Result<CpuSlice<'a, T>> {
        self.check_type::<T>(op)?;
        let start = if bytes.is_empty() { NonNull::dangling() } else { bytes.elements.cast::<T>() };
        if !self.is_contiguous() || !start.is_aligned() {
            bail!(Value, "{op}: the elements are not row-major and aligned; call copy() first");
        }
        if T::DTYPE == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bail!(Value, "{op}: a byte is neither 0 nor 1; call not_equal(false) first");
        }
        Ok(CpuSlice {
            elements: NonNull::slice_from_raw_parts(start, self.size()),
            _lock: bytes._lock,
            tensor: PhantomData,
        })
    }

    pub(crate) fn check_type<T: Element>(&self, op: &str) -> Result<()> {
        if self.dtype() != T::DTYPE {
            bail!(
                Type,
                "{op}: the tensor is {}, not {}; call astype first",
                self.dtype(),
                T::DTYPE
            );
        }
        Ok(())
    }

    pub(crate) fn check_dense(&self, op: &str) -> Result<()> {
        if !self.is_contiguous() && !self.is_dense(Order::ColumnMajor) {
            bail!(
                Value,
                "{op}: strides {} are not dense; call contiguous() first",
                Tuple(self.strides())
            );
        }
        Ok(())
    }

    /// The bytes of a dense tensor in main memory, held under the claim that `claim_of` gives.
    fn guard(&self, op: &str, claim_of: fn(&View) -> Result<Claim>) -> Result<CpuSlice<'_>> {
        self.check_dense(op)?;
        if self.device() != Device::Cpu {
            bail!(Value, "{op}: the tensor is on {}", self.device());
        }
        let claim = claim_of(&self.0)?;
        let start = NonNull::new(pointer(claim.range.start)).unwrap_or(NonNull::dangling());
        let bytes = NonNull::slice_from_raw_parts(start, claim.range.len());
        Ok(CpuSlice { elements: bytes, _lock: locks::guard(op, claim)?, tensor: PhantomData })
    }

    /// The address of the element at `position`, if there is one and it is ready in main memory.
    /// Negative positions count from the end.
    #[inline(always)]
    pub(crate) fn element_address(&self, position: &[isize]) -> Option<usize> {
        if position.len() != self.ndim() || self.device() != Device::Cpu {
            return None;
        }
        let mut address = self.0.storage.ready()?.address() + self.offset();
        for (&at, (extent, stride)) in position.iter().zip(self.layout().axes()) {
            let at = if at < 0 { at + extent as isize } else { at };
            if at as usize >= extent {
                return None;
            }
            address = address.wrapping_add_signed(at.wrapping_mul(stride));
        }
        Some(address)
    }

    /// Converts each element of a tensor in main memory, in row-major order. `width` gives the size of
    /// an element. It is a function so that a constant reaches the loop, which is then vectorised.
    pub(crate) fn read_cpu<T>(
        &self,
        op: &str,
        width: impl Fn() -> usize,
        convert: impl Fn(&[u8]) -> T,
    ) -> Result<Vec<T>> {
        assert_eq!(self.device(), Device::Cpu);
        assert_eq!(width(), self.dtype().itemsize());
        let size = self.size();
        let mut values = Vec::new();
        if values.try_reserve_exact(size).is_err() {
            bail!(Memory, "{op}: cannot allocate for shape {}", Tuple(self.shape()));
        }
        let base = self.data_ptr()?.address();
        locks::with_nonblocking(op, &[self.0.read_claim()?], self.nbytes(), || {
            let read_at = |offset: usize| {
                // SAFETY: the offset is that of an element (L2), and the span is claimed (S2).
                convert(unsafe { std::slice::from_raw_parts(pointer(base + offset), width()) })
            };
            if self.is_contiguous() {
                let first = self.offset();
                values.extend((0..size).map(|position| read_at(first + position * width())));
            } else {
                values.extend(self.layout().collapsed().offsets().map(read_at));
            }
            Ok(values)
        })
    }
}
