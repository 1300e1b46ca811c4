//! The memory behind tensors, and the contract that keeps shared, mutable views sound.
//!
//! `SAFETY` comments cite these rules:
//!
//! - **S1.** A storage's bytes stay valid and in place until it is dropped, and are all initialised
//!   before any tensor shows them.
//! - **S2.** Once a storage is visible to a second tensor or thread, its bytes are read only under a
//!   claim on their addresses, and written only under a write claim (see `runtime::locks`). So safe
//!   Rust cannot race, even through two imports of the same memory.
//! - **S3.** Kernels work through raw pointers. References to the bytes exist only under a claim.
//! - **S4.** An op's output overlaps neither itself nor an input, unless it is exactly that input.
//! - **S5.** Nothing waits for a claim while holding the interpreter lock, and no storage is dropped
//!   under a claim or an internal mutex, since a foreign deleter may run any code.
//! - **S6.** Another library cannot take claims. Whoever shares memory with one promises, in an
//!   `unsafe` block, that it does not write while ndrs reads or writes.
//! - **S7.** A storage has weak references only if it was made pending, or has been marked as shared.

mod view;

pub(crate) use view::{Protection, View};

use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::runtime::buffer::{Buffer, SANITIZED};
#[cfg(feature = "cuda")]
use crate::runtime::cuda::{memory::CudaBytes, stream::Queue};
use crate::runtime::fork::lock;
use std::any::Any;
use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic::{
    AtomicBool, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
    fence,
};
use std::sync::{Arc, Mutex, OnceLock};

/// The memory of a tensor, on some device.
#[non_exhaustive]
pub enum DataPtr {
    /// Main memory.
    Cpu(CpuBytes),
    /// Memory on a GPU.
    #[cfg(feature = "cuda")]
    Cuda(Box<CudaBytes>),
}

/// Main memory that is owned, mapped from a file, or borrowed from another library.
pub struct CpuBytes {
    address: usize,
    owner: Owner,
}

/// What keeps main memory valid.
#[allow(dead_code)] // Most fields are only ever dropped.
enum Owner {
    Buffer(Buffer),
    /// A `Vec` of the elements, which [`Storage::into_vec`] can give back.
    Vec(Box<dyn Any + Send + Sync>),
    Other(Box<dyn Send + Sync>),
    /// The bytes are inside the [`Storage`] that holds this.
    Storage,
}

impl DataPtr {
    /// The address of the first byte.
    #[inline]
    pub fn address(&self) -> usize {
        match self {
            DataPtr::Cpu(bytes) => bytes.address,
            #[cfg(feature = "cuda")]
            DataPtr::Cuda(bytes) => bytes.address,
        }
    }

    /// Memory with any contents, which must be written before a tensor shows it (S1).
    #[inline]
    pub(crate) fn uninit(op: &str, device: Device, bytes: usize) -> Result<DataPtr> {
        match device {
            Device::Cpu => Buffer::uninit(op, bytes).map(DataPtr::from),
            Device::Cuda(ordinal) => {
                with_cuda!(Ok(DataPtr::Cuda(CudaBytes::uninit(op, ordinal, bytes)?.into())))
            }
        }
    }

    /// Main memory that `owner` keeps valid.
    ///
    /// # Safety
    ///
    /// The memory at `address` must keep S1 and S6 for as long as `owner` lives.
    pub(crate) unsafe fn borrowed(address: usize, owner: Box<dyn Send + Sync>) -> DataPtr {
        DataPtr::Cpu(CpuBytes { address, owner: Owner::Other(owner) })
    }

    /// As [`borrowed`](Self::borrowed), on any device. `owner` is called only if this succeeds.
    ///
    /// # Safety
    ///
    /// The memory at `address` must keep S1 and S6 for as long as the owner lives. On a GPU, it must
    /// be ready for use on the current stream.
    pub(crate) unsafe fn borrowed_on(
        device: Device,
        address: usize,
        owner: impl FnOnce() -> Box<dyn Send + Sync>,
    ) -> Result<DataPtr> {
        match device {
            // SAFETY: this function requires S1 and S6 of the same address and the same owner.
            Device::Cpu => Ok(unsafe { DataPtr::borrowed(address, owner()) }),
            Device::Cuda(ordinal) => with_cuda!({
                let queue = Queue::current(Some(ordinal))?;
                Ok(DataPtr::Cuda(CudaBytes::borrowed(address, queue, owner()).into()))
            }),
        }
    }
}

impl From<Buffer> for DataPtr {
    #[inline]
    fn from(buffer: Buffer) -> DataPtr {
        let address = buffer.ptr().expose_provenance();
        DataPtr::Cpu(CpuBytes { address, owner: Owner::Buffer(buffer) })
    }
}

impl<T: Element> From<Vec<T>> for DataPtr {
    fn from(mut values: Vec<T>) -> DataPtr {
        // Moving a `Vec` leaves its elements in place (S1).
        let address = values.as_mut_ptr().expose_provenance();
        DataPtr::Cpu(CpuBytes { address, owner: Owner::Vec(Box::new(values)) })
    }
}

/// The pointer to an address in main memory.
#[inline]
pub(crate) fn pointer(address: usize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address)
}

/// Whether memory may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The memory may be written.
    Writable,
    /// Nobody may write the memory.
    ReadOnly,
    /// The memory's owner did not say. ndrs does not write it, but exports it without a copy.
    Unknown,
}

/// The recorded work that will compute a pending storage.
pub(crate) trait Producer: Send + Sync {
    /// Does the work, and calls [`Storage::fill`] on each storage that waits for it.
    fn produce(&self) -> Result<()>;
}

enum Data {
    Ready(DataPtr),
    /// The bytes are those of `cell`, which `data` points to. It is atomic only so that it may be
    /// written while the storage is shared; claims order the accesses (S2).
    Inline {
        data: DataPtr,
        cell: AtomicU64,
    },
    /// `computed` is set once, and `producer` is then released.
    Pending {
        computed: OnceLock<DataPtr>,
        producer: Mutex<Option<Arc<dyn Producer>>>,
    },
}

/// Bytes that exist, or that a [`Producer`] will compute when they are first needed.
pub(crate) struct Storage {
    data: Data,
    pub bytes: usize,
    pub device: Device,
    pub access: Access,
    /// Whether it has ever been imported or exported, so that another library may write to it.
    is_shared: AtomicBool,
    /// The number of [`Leaf`]s that hold it.
    leaves: AtomicUsize,
}

/// A storage that recorded ops will read. Writers look for those ops only while one of these exists.
pub(crate) struct Leaf(Arc<Storage>);

impl Leaf {
    pub fn new(storage: Arc<Storage>) -> Leaf {
        storage.leaves.fetch_add(1, Relaxed);
        Leaf(storage)
    }
}

impl Deref for Leaf {
    type Target = Arc<Storage>;

    fn deref(&self) -> &Arc<Storage> {
        &self.0
    }
}

impl Drop for Leaf {
    fn drop(&mut self) {
        // A writer that sees the lower count also sees that the ops have finished reading.
        self.0.leaves.fetch_sub(1, Release);
    }
}

/// The allocation of a storage, with nothing in it and no other reference to it.
type Slot = Arc<MaybeUninit<Storage>>;

/// The most slots that a thread keeps. They take about 30 KiB.
const MAX_SPARE_SLOTS: usize = 256;

thread_local! {
    /// The slots of storages that this thread has dropped. Freeing one and allocating another takes
    /// up to five atomic operations, which is much of what a scalar costs.
    static SPARE_SLOTS: RefCell<Vec<Slot>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn take_slot() -> Slot {
    // A thread that is ending has no list.
    match SPARE_SLOTS.try_with(|slots| slots.borrow_mut().pop()) {
        Ok(Some(slot)) => slot,
        _ => Arc::new_uninit(),
    }
}

impl Storage {
    #[inline]
    pub fn new(data: DataPtr, bytes: usize, device: Device, access: Access) -> Arc<Storage> {
        Arc::new(Storage::with_data(Data::Ready(data), bytes, device, access))
    }

    /// Writable memory with any contents, which must be written before a tensor shows it (S1).
    pub fn uninit(op: &str, device: Device, bytes: usize) -> Result<Arc<Storage>> {
        let slot = take_slot();
        if device == Device::Cpu
            && let Some(buffer) = Buffer::small(bytes)
        {
            // SAFETY: nothing else refers to a slot that was just taken.
            return Ok(unsafe {
                Storage::emplace(slot, Data::Ready(buffer.into()), bytes, device)
            });
        }
        let data = Data::Ready(DataPtr::uninit(op, device, bytes)?);
        // SAFETY: nothing else refers to a slot that was just taken.
        Ok(unsafe { Storage::emplace(slot, data, bytes, device) })
    }

    /// As [`uninit`](Self::uninit), for one element in main memory, which it holds inside itself if
    /// that fits. So it cannot [`fill`](Self::fill) a pending storage.
    #[inline]
    pub fn uninit_element(op: &str, bytes: usize) -> Result<Arc<Storage>> {
        if bytes > size_of::<AtomicU64>() {
            return Storage::uninit(op, Device::Cpu, bytes);
        }
        let slot = take_slot();
        let data = DataPtr::Cpu(CpuBytes { address: 0, owner: Owner::Storage });
        let data = Data::Inline { data, cell: AtomicU64::new(0) };
        // SAFETY: nothing else refers to a slot that was just taken.
        let storage = unsafe { Storage::emplace(slot, data, bytes, Device::Cpu) };
        let start = Arc::as_ptr(&storage);
        // SAFETY: the storage is new, so no other reference to it exists.
        let data = unsafe { &mut (*start.cast_mut()).data };
        if let Data::Inline { data: DataPtr::Cpu(bytes), cell } = data {
            bytes.address = start.with_addr(cell.as_ptr().addr()).expose_provenance();
        }
        Ok(storage)
    }

    /// Builds a writable storage where it will stay. `Arc::new` would build it on the stack and copy it
    /// at once, which stalls the processor, and `Arc::get_mut` would spend an atomic operation.
    ///
    /// # Safety
    ///
    /// Nothing else refers to `slot`.
    #[inline(always)]
    unsafe fn emplace(slot: Slot, data: Data, bytes: usize, device: Device) -> Arc<Storage> {
        let storage = Storage::with_data(data, bytes, device, Access::Writable);
        // SAFETY: the slot has no other owner, so it may be written, and then it is initialised.
        unsafe {
            Arc::as_ptr(&slot).cast::<Storage>().cast_mut().write(storage);
            slot.assume_init()
        }
    }

    /// Drops a reference. If it is the last, this thread keeps the storage's slot for reuse.
    fn release(self: Arc<Storage>) {
        if Arc::strong_count(&self) > 1 || SANITIZED {
            return;
        }
        // This shows all that other threads did before they dropped their references.
        fence(Acquire);
        if self.is_shared() || matches!(self.data, Data::Pending { .. }) {
            return;
        }
        debug_assert_eq!(Arc::weak_count(&self), 0, "the storage breaks S7");
        let storage = Arc::into_raw(self).cast_mut();
        // SAFETY: this was the only strong reference, and there is no weak one (S7), so nothing else can
        // reach the storage. A `MaybeUninit` has the layout of its contents, and does not drop them again.
        let slot: Slot = unsafe {
            storage.drop_in_place();
            Arc::from_raw(storage.cast_const().cast())
        };
        // If the list is full or gone, the slot is freed with the closure.
        let _ = SPARE_SLOTS.try_with(|slots| {
            let mut slots = slots.borrow_mut();
            if slots.len() < MAX_SPARE_SLOTS {
                slots.push(slot);
            }
        });
    }

    pub fn pending(producer: Arc<dyn Producer>, bytes: usize, device: Device) -> Arc<Storage> {
        let data =
            Data::Pending { computed: OnceLock::new(), producer: Mutex::new(Some(producer)) };
        Arc::new(Storage::with_data(data, bytes, device, Access::Writable))
    }

    #[inline(always)]
    fn with_data(data: Data, bytes: usize, device: Device, access: Access) -> Storage {
        let is_shared = AtomicBool::new(false);
        Storage { data, bytes, device, access, is_shared, leaves: AtomicUsize::new(0) }
    }

    /// Whether another library may write to it, and other storages may lie on the same memory.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Notes that it has been imported or exported. That lasts, since not every export reports its end.
    pub fn mark_shared(&self) {
        self.is_shared.store(true, Relaxed);
    }

    /// The number of scopes in which recorded ops may read it.
    #[inline]
    pub fn leaves(&self) -> usize {
        self.leaves.load(Acquire)
    }

    /// The memory, unless it is pending.
    #[inline]
    pub fn ready(&self) -> Option<&DataPtr> {
        match &self.data {
            Data::Ready(data) | Data::Inline { data, .. } => Some(data),
            Data::Pending { computed, .. } => computed.get(),
        }
    }

    /// The memory, computed first if it is pending.
    #[inline(always)]
    pub fn data(&self) -> Result<&DataPtr> {
        match self.ready() {
            Some(data) => Ok(data),
            None => self.produce(),
        }
    }

    #[cold]
    fn produce(&self) -> Result<&DataPtr> {
        if let Data::Pending { producer, .. } = &self.data {
            // The mutex is released before the producer runs, since `fill` takes it again.
            let producer = lock(producer).clone();
            if let Some(producer) = producer {
                producer.produce()?;
            }
        }
        Ok(self.ready().expect("a producer fills every storage that is still in use"))
    }

    /// The `Vec<T>` that the storage was made from, if nothing else refers to the storage.
    pub fn into_vec<T: Element>(self: Arc<Storage>) -> Result<Vec<T>, Arc<Storage>> {
        let is_vec = matches!(
            &self.data,
            Data::Ready(DataPtr::Cpu(CpuBytes { owner: Owner::Vec(values), .. }))
                if values.is::<Vec<T>>()
        );
        // A view of another dtype may have written bytes that are not valid as `bool`.
        if !is_vec || T::DTYPE == DType::Bool {
            return Err(self);
        }
        match Arc::try_unwrap(self)?.data {
            Data::Ready(DataPtr::Cpu(CpuBytes { owner: Owner::Vec(values), .. })) => {
                Ok(*values.downcast().expect("the type has been checked"))
            }
            _ => unreachable!("the owner has been checked"),
        }
    }

    /// Makes a pending storage ready, with the memory of `source`, which nothing else refers to.
    pub fn fill(&self, source: Arc<Storage>) {
        let Data::Pending { computed, producer } = &self.data else {
            unreachable!("only a pending storage is filled")
        };
        let Some(Storage { data: Data::Ready(data), .. }) = Arc::into_inner(source) else {
            unreachable!("the source is ready, and has one owner")
        };
        computed.get_or_init(|| data);
        *lock(producer) = None;
    }
}
