//! Device memory, from the driver's stream-ordered pool or from another library.
//!
//! Each block remembers the streams that have used it. An op on another stream first waits for those
//! it conflicts with, so results are right whatever streams a program uses. A block is freed only
//! after all of them, and one that another library has seen, only after all work on the device.

use super::Gpu;
use super::stream::Queue;
use crate::error::{Error, Result};
use crate::runtime::fork::lock;
use crate::runtime::host;
use cudarc::driver::{CudaEvent, CudaSlice, DevicePtr, result, sys};
use std::sync::Mutex;

/// The first driver that can record an event after every stream of a context.
const HAS_CONTEXT_EVENTS: i32 = 12_050;

enum Owner {
    Slice(CudaSlice<u8>),
    Other(#[allow(dead_code)] Box<dyn Send + Sync>),
}

/// Memory that is dropped once its events have happened.
pub(super) struct Retired(Vec<CudaEvent>, #[allow(dead_code)] Owner);

struct Users {
    writer: Queue,
    /// Other streams that have read since, and so have already waited for the writer.
    readers: Vec<Queue>,
    /// Whether another library may have queued work on it.
    shared: bool,
}

/// Device memory: a cudarc `CudaSlice`, or a range that is borrowed from another library.
pub struct CudaBytes {
    pub(crate) address: usize,
    users: Mutex<Users>,
    owner: Option<Owner>,
}

impl Gpu {
    fn pool(&self) -> Result<Option<sys::CUmemoryPool>> {
        // SAFETY: the device is that of a live context.
        let pool = || unsafe { result::device::get_default_mem_pool(self.context.cu_device()) };
        Ok(self.context.has_async_alloc().then(pool).transpose()?)
    }

    /// Stops the pool from giving its memory back at each synchronisation.
    pub(super) fn keep_freed_memory(&self) -> Result<()> {
        let (mut all, threshold) =
            (u64::MAX, sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
        // SAFETY: this attribute is a `u64`.
        let set = |pool| unsafe {
            result::mem_pool::set_attribute(pool, threshold, (&raw mut all).cast())
        };
        Ok(self.pool()?.map_or(Ok(()), set)?)
    }

    /// Drops the retired memory whose work is done.
    pub fn free_retired(&self) {
        let mut retired = lock(&self.retired);
        if retired.is_empty() {
            return;
        }
        let _entered = self.enter();
        let _done: Vec<Retired> =
            retired.extract_if(.., |entry| entry.0.iter().all(CudaEvent::is_complete)).collect();
        drop(retired);
    }

    pub fn empty_cache(&self) -> Result<()> {
        let _entered = self.enter()?;
        // The first wait frees what was retired, and the second lets those frees take effect.
        self.synchronize()?;
        self.synchronize()?;
        // SAFETY: the pool is live.
        Ok(self.pool()?.map_or(Ok(()), |pool| unsafe { result::mem_pool::trim_to(pool, 0) })?)
    }
}

impl Queue {
    /// Uninitialised memory that only this stream may use. The device must have been entered.
    pub fn allocate(&self, op: &str, bytes: usize) -> Result<CudaSlice<u8>> {
        // SAFETY: any bytes are valid as `u8`, and callers write them before they are read.
        let attempt = || unsafe { self.stream.alloc::<u8>(bytes.max(1)) }.map_err(Error::from);
        let retried = attempt().or_else(|_| self.gpu.empty_cache().and_then(|()| attempt()));
        retried.map_err(|error| match error {
            Error::Memory(_) => {
                error!(Memory, "{op}: cannot allocate {bytes} bytes on cuda:{}", self.gpu.ordinal)
            }
            other => other,
        })
    }
}

pub(crate) fn address_of(slice: &CudaSlice<u8>) -> usize {
    slice.device_ptr(slice.stream()).0 as usize
}

impl CudaBytes {
    fn new(address: usize, writer: Queue, owner: Owner) -> CudaBytes {
        CudaBytes {
            address,
            users: Mutex::new(Users { writer, readers: vec![], shared: false }),
            owner: Some(owner),
        }
    }

    pub(crate) fn uninit(op: &str, ordinal: u32, bytes: usize) -> Result<CudaBytes> {
        let queue = Queue::current(Some(ordinal))?;
        let _entered = queue.gpu.enter()?;
        queue.gpu.free_retired();
        let slice = queue.allocate(op, bytes)?;
        Ok(CudaBytes::new(address_of(&slice), queue, Owner::Slice(slice)))
    }

    /// Another library's memory, which is ready for use on `queue`.
    pub(crate) fn borrowed(address: usize, queue: Queue, owner: Box<dyn Send + Sync>) -> CudaBytes {
        CudaBytes::new(address, queue, Owner::Other(owner))
    }

    /// Orders `queue` after the work that it conflicts with.
    pub(crate) fn prepare(&self, queue: &Queue, write: bool) -> Result<()> {
        let mut users = lock(&self.users);
        if users.writer != *queue && !users.readers.contains(queue) {
            queue.wait_for(&users.writer)?;
            users.readers.push(queue.clone());
        }
        if write {
            users.readers.iter().try_for_each(|reader| queue.wait_for(reader))?;
            users.readers.clear();
            users.writer = queue.clone();
        }
        Ok(())
    }

    /// Notes that code outside ndrs may queue work on this memory, on any stream.
    pub(crate) fn share(&self) {
        lock(&self.users).shared = true;
    }
}

impl Users {
    /// Events after all the work that may still touch the memory, and that its owner would not wait
    /// for by itself.
    fn outstanding(&self, owner: &Owner) -> Result<Vec<CudaEvent>> {
        let context = &self.writer.gpu.context;
        if self.shared && super::driver()?.version >= HAS_CONTEXT_EVENTS {
            let event = context.new_event(None)?;
            // SAFETY: the context and the event are live, and the driver has this function.
            unsafe { sys::cuCtxRecordEvent(context.cu_ctx(), event.cu_event()) }.result()?;
            return Ok(vec![event]);
        }
        if self.shared {
            return Ok(host::without_gil(|| context.synchronize()).map(|()| vec![])?);
        }
        let frees_after = |queue: &&Queue| matches!(owner, Owner::Slice(slice) if slice.stream().cu_stream() == queue.stream.cu_stream());
        self.readers
            .iter()
            .chain([&self.writer])
            .filter(|queue| !frees_after(queue))
            .map(Queue::record_event)
            .collect()
    }
}

impl Drop for CudaBytes {
    fn drop(&mut self) {
        let (users, owner) =
            (lock(&self.users), self.owner.take().expect("only this takes the owner"));
        let gpu = users.writer.gpu;
        // If the driver cannot be asked, as after a fork or at exit, the memory is left alone.
        match gpu.enter().and_then(|entered| Ok((entered, users.outstanding(&owner)?))) {
            Ok((_entered, events)) if events.iter().all(CudaEvent::is_complete) => drop(owner),
            Ok((_, events)) => lock(&gpu.retired).push(Retired(events, owner)),
            Err(_) => std::mem::forget((owner, users.writer.clone(), users.readers.clone())),
        }
    }
}
