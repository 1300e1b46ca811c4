//! Visiting a tensor's elements with Rust code.

use crate::device::Device;
use crate::dtype::Element;
use crate::error::{Result, Tuple};
use crate::layout::Layout;
use crate::storage::pointer;
use crate::tensor::{ReadGuard, Tensor};
use std::iter::FusedIterator;
use std::marker::PhantomData;

/// A tensor's elements in row-major order. While it lives, writers on other threads wait, and those on
/// this one fail.
pub struct Iter<T> {
    _guard: ReadGuard,
    /// The address of the storage.
    base: usize,
    /// Where each run starts. A run is as many elements as follow each other at one stride.
    runs: Layout,
    run_len: usize,
    stride: isize,
    next_run: usize,
    /// The address of the next element, unless `left_in_run` is 0.
    address: usize,
    left_in_run: usize,
    left: usize,
    element: PhantomData<T>,
}

impl<T: Element> Iterator for Iter<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        if self.left_in_run == 0 {
            self.address = self.base + self.runs.offset_of(self.next_run);
            self.next_run += 1;
            self.left_in_run = self.run_len;
        }
        // SAFETY: the address is that of an element (L2) of `T`'s size in main memory, which the guard
        // keeps valid (S1) and claims (S2).
        let bytes = unsafe { std::slice::from_raw_parts(pointer(self.address), size_of::<T>()) };
        self.address = self.address.wrapping_add_signed(self.stride);
        self.left_in_run -= 1;
        Some(T::read(bytes))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T: Element> ExactSizeIterator for Iter<T> {}

impl<T: Element> FusedIterator for Iter<T> {}

impl Tensor {
    /// The elements in row-major order, by value. `T` must be the tensor's own type.
    ///
    /// A tensor in main memory is read in place, whatever its strides, and cannot be written until
    /// the iterator is dropped. One on a GPU is copied first.
    ///
    /// ```
    /// let x = ndrs::tensor![[1, 2], [3, 4]];
    /// assert!(x.t().iter::<i32>()?.eq([1, 3, 2, 4]));
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn iter<T: Element>(&self) -> Result<Iter<T>> {
        self.check_type::<T>("iter")?;
        let tensor = self.to(Device::Cpu)?;
        let mut runs = tensor.layout().collapsed();
        let run_len = runs.shape.pop().unwrap_or(1);
        let stride = runs.strides.pop().unwrap_or(0);
        Ok(Iter {
            _guard: tensor.read_guard()?,
            base: tensor.data_ptr()?.address(),
            runs,
            run_len,
            stride,
            next_run: 0,
            address: 0,
            left_in_run: 0,
            left: tensor.size(),
            element: PhantomData,
        })
    }

    /// A new tensor of `function` of each element, in row-major order. `T` must be the tensor's own type,
    /// and `U` gives the result's dtype.
    ///
    /// The function runs on this thread, and is not fused. It may read the tensor, but not write to it.
    ///
    /// ```
    /// let x = ndrs::tensor![1.0f32, -2.0];
    /// assert_eq!(x.map(|value: f32| value > 0.0)?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn map<T: Element, U: Element>(&self, function: impl FnMut(T) -> U) -> Result<Tensor> {
        self.check_type::<T>("map")?;
        let mut values = Vec::new();
        if values.try_reserve_exact(self.size()).is_err() {
            bail!(Memory, "map: cannot allocate for shape {}", Tuple(self.shape()));
        }
        // The compiler can vectorise the loop over a slice.
        match self.as_slice::<T>() {
            Ok(elements) => values.extend(elements.iter().copied().map(function)),
            Err(_) => values.extend(self.iter()?.map(function)),
        }
        Tensor::from_vec(values, self.shape())?.to(self.device())
    }
}
