//! Device memory, from the driver's stream-ordered pool or from another library.
//!
//! Each block remembers the streams that have used it. An op on another stream first waits for the
//! streams that it conflicts with, so results are right whatever streams a program uses. A block is
//! freed only after all of those streams. A block that another library has seen is freed only after
//! all work on the device.

use super::capture::Relaxed;
use super::retired::{Freeing, Owner};
use super::stream::Queue;
use crate::error::{Error, Result};
use crate::runtime::fork::lock;
use cudarc::driver::{CudaEvent, CudaSlice, DevicePtr};
use std::sync::{Mutex, PoisonError};

/// The streams that have used a block.
struct Users {
    /// The stream that wrote last.
    writer: Queue,
    /// Other streams that have read since, and so have already waited for the writer.
    readers: Vec<Queue>,
    /// Whether another library may have queued work on the block.
    shared: bool,
}

/// Device memory: a cudarc `CudaSlice`, or a range that is borrowed from another library.
pub struct CudaBytes {
    pub(crate) address: usize,
    users: Mutex<Users>,
    /// `None` only while the block is being dropped.
    owner: Option<Owner>,
}

impl Queue {
    /// Uninitialised memory that only this stream may use. The device must have been entered.
    ///
    /// A launch may call this under its claims, so it runs no foreign deleter (S5).
    pub fn allocate(&self, op: &str, bytes: usize) -> Result<CudaSlice<u8>> {
        // SAFETY: any bytes are valid as `u8`, and callers write them before they are read.
        let attempt = || unsafe { self.stream.alloc::<u8>(bytes.max(1)) }.map_err(Error::from);
        let retried = attempt().or_else(|_| {
            self.gpu.empty_cache(Freeing::OwnOnly)?;
            attempt()
        });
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
        queue.gpu.free_retired(Freeing::OwnOnly);
        let slice = queue.allocate(op, bytes)?;
        Ok(CudaBytes::new(address_of(&slice), queue, Owner::Slice(slice)))
    }

    /// Another library's memory, which is ready for use on `queue`.
    pub(crate) fn borrowed(address: usize, queue: Queue, owner: Box<dyn Send + Sync>) -> CudaBytes {
        CudaBytes::new(address, queue, Owner::Other(owner))
    }

    /// Makes `queue` wait for the earlier work that conflicts with reading this memory, or with
    /// writing it if `write`.
    pub(crate) fn prepare(&self, queue: &Queue, write: bool) -> Result<()> {
        let mut users = lock(&self.users);
        if users.writer != *queue && !users.readers.contains(queue) {
            queue.wait_for(&users.writer)?;
            users.readers.push(queue.clone());
        }
        if write {
            for reader in &users.readers {
                queue.wait_for(reader)?;
            }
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
    /// Events after ndrs's own work, which must happen before `owner` is dropped.
    fn outstanding(&self, owner: &Owner) -> Result<Vec<CudaEvent>> {
        // A slice is freed in the order of its own stream, which therefore needs no event.
        let freeing_stream = match owner {
            Owner::Slice(slice) => Some(slice.stream().cu_stream()),
            Owner::Other(_) => None,
        };
        let mut events = Vec::new();
        for queue in self.readers.iter().chain([&self.writer]) {
            if Some(queue.stream.cu_stream()) != freeing_stream {
                events.push(queue.record_event()?);
            }
        }
        Ok(events)
    }
}

impl Drop for CudaBytes {
    fn drop(&mut self) {
        let users = self.users.get_mut().unwrap_or_else(PoisonError::into_inner);
        let owner = self.owner.take().expect("only `drop` takes the owner");
        let gpu = users.writer.gpu;
        if let Ok(_entered) = gpu.enter() {
            let _relaxed = Relaxed::new();
            if users.shared {
                return gpu.retired.free_after_all_work(owner);
            }
            if let Ok(events) = users.outstanding(&owner) {
                return gpu.retired.free_after(events, owner);
            }
        }
        // The driver cannot be called, as after a fork or at exit. Leak the memory and its streams.
        std::mem::forget((owner, users.writer.clone(), users.readers.clone()));
    }
}
