//! The kinds of operand that a kernel call has, and how each is claimed and lent to a kernel.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph;
use crate::runtime::locks::Claim;
use crate::storage::{View, pointer};
use crate::tensor::Tensor;
use ndrs_kernels::{Output, Plain, Strided, StridedMut, Tally};
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

pub(crate) type Claims = SmallVec<[Claim; 4]>;

/// The views of some operands, by their use. One may be in several lists.
#[derive(Default)]
pub(crate) struct Views<'k> {
    pub read: SmallVec<[&'k View; 4]>,
    pub written: SmallVec<[&'k View; 2]>,
    pub new: SmallVec<[&'k View; 2]>,
}

/// An operand, or a tuple of them, that can be lent to a kernel for `'k`.
pub(crate) trait Operands<'k> {
    /// What a kernel for the CPU gets.
    type Cpu;
    /// What a kernel for a GPU is described with.
    type Gpu;

    fn list_claims(&self, claims: &mut Claims) -> Result<()>;

    fn list_views(&'k self, views: &mut Views<'k>);

    fn on_gpu(&'k self) -> Self::Gpu;

    /// # Safety
    ///
    /// The operands are in main memory, and are lent only once. Their claims are held for `'k`, and
    /// none of those that is for writing overlaps another.
    unsafe fn lend(&'k self, tally: &'k Tally) -> Self::Cpu;
}

pub(crate) type OnCpu<'k, T> = <T as Operands<'k>>::Cpu;
pub(crate) type OnGpu<'k, T> = <T as Operands<'k>>::Gpu;

/// Operands that are written.
pub(crate) trait Outputs: for<'k> Operands<'k> {
    /// What the call returns: a tensor for each that is new, and `()` for each other.
    type Tensors;

    fn into_tensors(self) -> Self::Tensors;
}

/// The slice at some addresses. An empty tensor may have any address, which a slice may not.
#[inline(always)]
fn slice_at<T>(addresses: &Range<usize>) -> *mut [T] {
    let len = addresses.len() / size_of::<T>();
    let start: *mut T =
        if len == 0 { NonNull::dangling().as_ptr() } else { pointer(addresses.start).cast() };
    debug_assert!(start.is_aligned());
    std::ptr::slice_from_raw_parts_mut(start, len)
}

/// The addresses of a row-major, dense tensor.
#[inline(always)]
fn dense_addresses(tensor: &Tensor) -> Result<Range<usize>> {
    let start = tensor.address()?;
    Ok(start..start.wrapping_add(tensor.nbytes()))
}

/// A row-major, dense and aligned tensor to read. `T` is its type, or `u8`.
pub(crate) struct DenseInput<'a, T> {
    given: &'a Tensor,
    /// What is read instead, if that was not in the right form. It is boxed to keep calls cheap to move.
    copy: Option<Box<Tensor>>,
    addresses: Range<usize>,
    element: PhantomData<T>,
}

impl<'a, T> DenseInput<'a, T> {
    #[inline]
    pub(super) fn new(given: &'a Tensor, dtype: DType) -> Result<Self> {
        let copy =
            if given.is_row_major(dtype)? { None } else { Some(Box::new(given.astype(dtype)?)) };
        let addresses = dense_addresses(copy.as_deref().unwrap_or(given))?;
        Ok(DenseInput { given, copy, addresses, element: PhantomData })
    }

    #[inline]
    pub(super) fn nbytes(&self) -> usize {
        self.addresses.len()
    }

    fn view(&self) -> &View {
        &self.copy.as_deref().unwrap_or(self.given).0
    }
}

impl<'k, T: Plain> Operands<'k> for DenseInput<'_, T> {
    type Cpu = &'k [T];
    type Gpu = &'k View;

    #[inline(always)]
    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        claims.push(Claim { range: self.addresses.clone(), write: false });
        Ok(())
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        views.read.push(self.view());
    }

    fn on_gpu(&'k self) -> &'k View {
        self.view()
    }

    #[inline(always)]
    unsafe fn lend(&'k self, _: &'k Tally) -> &'k [T] {
        // SAFETY: the bytes are initialised (S1), claimed (S2) and aligned, and any bytes are values of `T`.
        unsafe { &*slice_at(&self.addresses) }
    }
}

/// A tensor of any layout to read.
pub(crate) struct StridedInput<'a> {
    tensor: &'a Tensor,
    address: usize,
}

impl<'a> StridedInput<'a> {
    #[inline]
    pub(super) fn new(tensor: &'a Tensor) -> Result<Self> {
        Ok(StridedInput { tensor, address: tensor.address()? })
    }
}

impl<'k> Operands<'k> for StridedInput<'_> {
    type Cpu = Strided<'k>;
    type Gpu = &'k View;

    #[inline(always)]
    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        claims.push(self.tensor.0.read_claim()?);
        Ok(())
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        views.read.push(&self.tensor.0);
    }

    fn on_gpu(&'k self) -> &'k View {
        &self.tensor.0
    }

    #[inline(always)]
    unsafe fn lend(&'k self, _: &'k Tally) -> Strided<'k> {
        let x = self.tensor;
        // SAFETY: every element is in the storage (L2), initialised (S1) and claimed (S2).
        unsafe { Strided::new(pointer(self.address), x.shape(), x.strides(), x.dtype().itemsize()) }
    }
}

/// An uninitialised row-major tensor. `T` is its type, or `u8`.
pub(crate) struct NewTensor<T> {
    tensor: Tensor,
    addresses: Range<usize>,
    element: PhantomData<T>,
}

impl<T> NewTensor<T> {
    #[inline(always)]
    pub(super) fn new(op: &str, shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        let tensor = Tensor::uninit(op, shape, dtype, device)?;
        let start = tensor.address()?;
        let addresses = start..start + tensor.0.storage.bytes;
        Ok(NewTensor { tensor, addresses, element: PhantomData })
    }

    #[inline]
    pub(super) fn nbytes(&self) -> usize {
        self.addresses.len()
    }
}

impl<'k, T: Plain> Operands<'k> for NewTensor<T> {
    type Cpu = Output<'k, T>;
    type Gpu = &'k View;

    /// Nothing else can see the storage yet, so it needs no claim (S2).
    #[inline(always)]
    fn list_claims(&self, _: &mut Claims) -> Result<()> {
        Ok(())
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        views.written.push(&self.tensor.0);
        views.new.push(&self.tensor.0);
    }

    fn on_gpu(&'k self) -> &'k View {
        &self.tensor.0
    }

    #[inline(always)]
    unsafe fn lend(&'k self, tally: &'k Tally) -> Output<'k, T> {
        // SAFETY: the buffer is aligned for any type, nothing else refers to it, and the slots are
        // `MaybeUninit`.
        Output::new(unsafe { &mut *slice_at(&self.addresses) }, tally)
    }
}

impl<T: Plain> Outputs for NewTensor<T> {
    type Tensors = Tensor;

    #[inline(always)]
    fn into_tensors(self) -> Tensor {
        self.tensor
    }
}

/// A row-major, dense and aligned tensor to read and write.
pub(crate) struct InPlace<'a> {
    tensor: &'a Tensor,
    addresses: Range<usize>,
}

impl<'a> InPlace<'a> {
    pub(super) fn new(op: &str, tensor: &'a Tensor) -> Result<Self> {
        tensor.check_writable(op)?;
        graph::prepare_write(&tensor.0)?;
        if !tensor.is_row_major(tensor.dtype())? {
            bail!(Value, "{op}: the destination is not row-major and aligned");
        }
        Ok(InPlace { tensor, addresses: dense_addresses(tensor)? })
    }
}

impl<'k> Operands<'k> for InPlace<'_> {
    type Cpu = &'k mut [u8];
    type Gpu = &'k View;

    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        claims.push(Claim { range: self.addresses.clone(), write: true });
        Ok(())
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        views.read.push(&self.tensor.0);
        views.written.push(&self.tensor.0);
    }

    fn on_gpu(&'k self) -> &'k View {
        &self.tensor.0
    }

    unsafe fn lend(&'k self, _: &'k Tally) -> &'k mut [u8] {
        // SAFETY: the bytes are writable, claimed for writing (S2), and apart from every other operand's.
        // They are initialised (S1), unless an op is assigning to its own new tensor, and so only writes.
        unsafe { &mut *slice_at(&self.addresses) }
    }
}

impl Outputs for InPlace<'_> {
    type Tensors = ();

    fn into_tensors(self) {}
}

/// A tensor of any layout to write.
pub(crate) struct StridedInPlace<'a> {
    tensor: &'a Tensor,
    address: usize,
}

impl<'a> StridedInPlace<'a> {
    pub(super) fn new(op: &str, tensor: &'a Tensor) -> Result<Self> {
        tensor.check_writable(op)?;
        graph::prepare_write(&tensor.0)?;
        Ok(StridedInPlace { tensor, address: tensor.address()? })
    }
}

impl<'k> Operands<'k> for StridedInPlace<'_> {
    type Cpu = StridedMut<'k>;
    type Gpu = &'k View;

    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        claims.push(Claim { range: self.tensor.0.addresses()?, write: true });
        Ok(())
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        views.written.push(&self.tensor.0);
    }

    fn on_gpu(&'k self) -> &'k View {
        &self.tensor.0
    }

    unsafe fn lend(&'k self, _: &'k Tally) -> StridedMut<'k> {
        let x = self.tensor;
        let itemsize = x.dtype().itemsize();
        // SAFETY: every element is in the storage (L2), writable, claimed for writing (S2), and apart
        // from every other operand's.
        unsafe { StridedMut::new(pointer(self.address), x.shape(), x.strides(), itemsize) }
    }
}

impl Outputs for StridedInPlace<'_> {
    type Tensors = ();

    fn into_tensors(self) {}
}

impl<'k, A: Operands<'k>> Operands<'k> for Option<A> {
    type Cpu = Option<A::Cpu>;
    type Gpu = Option<A::Gpu>;

    #[inline(always)]
    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        self.as_ref().map_or(Ok(()), |operand| operand.list_claims(claims))
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        if let Some(operand) = self {
            operand.list_views(views);
        }
    }

    fn on_gpu(&'k self) -> Self::Gpu {
        self.as_ref().map(A::on_gpu)
    }

    #[inline(always)]
    unsafe fn lend(&'k self, tally: &'k Tally) -> Self::Cpu {
        // SAFETY: the operand's claims are this option's, which the caller holds.
        self.as_ref().map(|operand| unsafe { operand.lend(tally) })
    }
}

impl<'k, A: Operands<'k>> Operands<'k> for Vec<A> {
    type Cpu = Vec<A::Cpu>;
    type Gpu = Vec<A::Gpu>;

    fn list_claims(&self, claims: &mut Claims) -> Result<()> {
        self.iter().try_for_each(|operand| operand.list_claims(claims))
    }

    fn list_views(&'k self, views: &mut Views<'k>) {
        for operand in self {
            operand.list_views(views);
        }
    }

    fn on_gpu(&'k self) -> Self::Gpu {
        self.iter().map(A::on_gpu).collect()
    }

    unsafe fn lend(&'k self, tally: &'k Tally) -> Self::Cpu {
        // SAFETY: each member's claims are among the list's, which the caller holds.
        self.iter().map(|operand| unsafe { operand.lend(tally) }).collect()
    }
}

macro_rules! tuples {
    ($(($($A:ident $index:tt),*))+) => {$(
        // The empty tuple uses none of its arguments.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<'k, $($A: Operands<'k>),*> Operands<'k> for ($($A,)*) {
            type Cpu = ($($A::Cpu,)*);
            type Gpu = ($($A::Gpu,)*);

            #[inline(always)]
            fn list_claims(&self, claims: &mut Claims) -> Result<()> {
                $(self.$index.list_claims(claims)?;)*
                Ok(())
            }

            fn list_views(&'k self, views: &mut Views<'k>) {
                $(self.$index.list_views(views);)*
            }

            fn on_gpu(&'k self) -> Self::Gpu {
                ($(self.$index.on_gpu(),)*)
            }

            #[inline(always)]
            unsafe fn lend(&'k self, tally: &'k Tally) -> Self::Cpu {
                // SAFETY: each member's claims are among the tuple's, which the caller holds.
                unsafe { ($(self.$index.lend(tally),)*) }
            }
        }

        #[allow(clippy::unused_unit)]
        impl<$($A: Outputs),*> Outputs for ($($A,)*) {
            type Tensors = ($($A::Tensors,)*);

            #[inline(always)]
            fn into_tensors(self) -> Self::Tensors {
                ($(self.$index.into_tensors(),)*)
            }
        }
    )+};
}
tuples!(() (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

/// Grows a list of operands: from `()` to a lone operand, and then to a tuple of up to five.
pub(crate) trait Append<N> {
    type Appended;

    fn append(self, next: N) -> Self::Appended;
}

/// One operand, as opposed to a tuple of them.
pub(crate) trait Lone {}

impl<T> Lone for DenseInput<'_, T> {}
impl Lone for StridedInput<'_> {}
impl<T> Lone for NewTensor<T> {}
impl Lone for InPlace<'_> {}
impl Lone for StridedInPlace<'_> {}
impl<A: Lone> Lone for Option<A> {}
impl<A: Lone> Lone for Vec<A> {}

impl<N> Append<N> for () {
    type Appended = N;

    #[inline(always)]
    fn append(self, next: N) -> N {
        next
    }
}

impl<A: Lone, N> Append<N> for A {
    type Appended = (A, N);

    #[inline(always)]
    fn append(self, next: N) -> (A, N) {
        (self, next)
    }
}

macro_rules! appendable {
    ($(($($A:ident $index:tt),+))+) => {$(
        impl<$($A,)+ N> Append<N> for ($($A,)+) {
            type Appended = ($($A,)+ N);

            #[inline(always)]
            fn append(self, next: N) -> Self::Appended {
                ($(self.$index,)+ next)
            }
        }
    )+};
}
appendable!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
