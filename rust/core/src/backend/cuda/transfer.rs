//! Copies between main memory and devices.
//!
//! They go through a ring of pinned buffers, so that the processor fills or drains one while the bus
//! moves another. When a call returns, main memory is no longer in use.

use super::launch::on_views;
use crate::error::Result;
use crate::runtime::cuda::stream::Queue;
use crate::runtime::fork::lock;
use crate::runtime::{host, locks, pool};
use crate::storage::{View, pointer};
use cudarc::driver::{CudaEvent, result, sys};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

/// The size of a pinned buffer.
const CHUNK_BYTES: usize = 4 << 20;
/// With this many spare buffers, a copy waits for one instead of making another.
const MAX_SPARE_BUFFERS: usize = 4;

/// A pinned buffer, which is never freed.
struct Pinned {
    address: usize,
    /// The end of the last copy that used it.
    last_use: Option<CudaEvent>,
}

/// Buffers that no call is using, least recently used first.
static SPARE: Mutex<VecDeque<Pinned>> = Mutex::new(VecDeque::new());

impl Pinned {
    /// A buffer that no copy is using.
    fn take(queue: &Queue) -> Result<Pinned> {
        let _entered = queue.gpu.enter()?;
        let mut spare = lock(&SPARE);
        let reuses = spare.front().is_some_and(Pinned::is_idle) || spare.len() >= MAX_SPARE_BUFFERS;
        let reused = if reuses { spare.pop_front() } else { None };
        drop(spare);
        let Some(mut pinned) = reused else {
            // SAFETY: the new memory is uninitialised, and every use writes it before reading it.
            let memory =
                unsafe { result::malloc_host(CHUNK_BYTES, sys::CU_MEMHOSTALLOC_PORTABLE) }?;
            return Ok(Pinned { address: memory.expose_provenance(), last_use: None });
        };
        if let Some(last_use) = pinned.last_use.take()
            && !last_use.is_complete()
        {
            host::without_gil(|| last_use.synchronize())?;
        }
        Ok(pinned)
    }

    fn is_idle(&self) -> bool {
        self.last_use.as_ref().is_none_or(CudaEvent::is_complete)
    }

    fn give_back(self) {
        lock(&SPARE).push_back(self);
    }
}

/// Copies within main memory, on several threads.
///
/// # Safety
///
/// `bytes` can be read at `source` and written at `target`, and the two ranges are apart.
unsafe fn copy_on_host(target: usize, source: usize, bytes: usize) {
    pool::for_each(pool::threads_for(bytes, bytes / 2), bytes, &|part| {
        let from = pointer(source + part.start);
        // SAFETY: the part lies within both ranges, and no other thread has any of it.
        unsafe { pointer(target + part.start).copy_from_nonoverlapping(from, part.len()) }
    });
}

/// The ranges of `bytes` that each fit a pinned buffer.
fn chunks(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(CHUNK_BYTES).map(move |start| start..bytes.min(start + CHUNK_BYTES))
}

/// Copies a dense view to a new one of the same size on another device.
pub(crate) fn copy(op: &str, target: &View, source: &View) -> Result<()> {
    match (source.storage.device.ordinal(), target.storage.device.ordinal()) {
        (None, _) => upload(op, target, source),
        (Some(_), None) => download(op, target, source),
        (Some(_), Some(_)) => copy_between_gpus(op, target, source),
    }
}

fn upload(op: &str, target: &View, source: &View) -> Result<()> {
    let to = target.address()?;
    let from = source.addresses()?;
    // The target needs no claim since it is new, and was allocated on this stream.
    let queue = Queue::current(target.storage.device.ordinal())?;
    locks::with(op, &[source.read_claim()?], from.len(), || {
        let _entered = queue.gpu.enter()?;
        for chunk in chunks(from.len()) {
            let mut pinned = Pinned::take(&queue)?;
            // SAFETY: the chunk is in the claimed source and the new target, and fits the buffer.
            unsafe {
                copy_on_host(pinned.address, from.start + chunk.start, chunk.len());
                sys::cuMemcpyHtoDAsync_v2(
                    (to + chunk.start) as u64,
                    pointer(pinned.address).cast(),
                    chunk.len(),
                    queue.stream.cu_stream(),
                )
                .result()?;
            }
            pinned.last_use = Some(queue.record_event()?);
            pinned.give_back();
        }
        Ok(())
    })
}

/// A chunk of a download that is on its way to a pinned buffer.
struct InFlight {
    pinned: Pinned,
    chunk: Range<usize>,
}

fn download(op: &str, target: &View, source: &View) -> Result<()> {
    let to = target.address()?;
    let from = source.addresses()?;
    let finish = |InFlight { mut pinned, chunk }| -> Result<()> {
        // A failed kernel is reported by this wait, so it is never skipped.
        if let Some(arrival) = pinned.last_use.take() {
            arrival.synchronize()?;
        }
        // SAFETY: the buffer now holds this chunk of the target, which is new and so unshared.
        unsafe { copy_on_host(to + chunk.start, pinned.address, chunk.len()) };
        pinned.give_back();
        Ok(())
    };
    let copy_chunks = |queue: &Queue| {
        let mut in_flight = None;
        for chunk in chunks(from.len()) {
            let mut pinned = Pinned::take(queue)?;
            // SAFETY: the chunk is in the source, which is ready on this stream, and fits the buffer.
            unsafe {
                sys::cuMemcpyDtoHAsync_v2(
                    pointer(pinned.address).cast(),
                    (from.start + chunk.start) as u64,
                    chunk.len(),
                    queue.stream.cu_stream(),
                )
                .result()?;
            }
            pinned.last_use = Some(queue.record_event()?);
            if let Some(previous) = in_flight.replace(InFlight { pinned, chunk }) {
                finish(previous)?;
            }
        }
        in_flight.map_or(Ok(()), finish)
    };
    host::without_gil(|| on_views(op, &[source], 1, copy_chunks))
}

fn copy_between_gpus(op: &str, target: &View, source: &View) -> Result<()> {
    let to = target.address()?;
    let from = source.addresses()?;
    on_views(op, &[source], 1, |source_queue| {
        let target_queue = Queue::current(target.storage.device.ordinal())?;
        source_queue.wait_for(&target_queue)?;
        // SAFETY: both ranges are whole views, and this stream comes after the target's allocation.
        unsafe {
            sys::cuMemcpyPeerAsync(
                to as u64,
                target_queue.gpu.context.cu_ctx(),
                from.start as u64,
                source_queue.gpu.context.cu_ctx(),
                from.len(),
                source_queue.stream.cu_stream(),
            )
            .result()?;
        }
        target_queue.wait_for(source_queue)
    })
}
