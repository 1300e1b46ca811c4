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
use std::sync::Mutex;

const CHUNK: usize = 4 << 20;
const RING: usize = 4;

/// A pinned buffer, which is never freed, and the end of the last copy that used it.
struct Pinned {
    address: usize,
    busy: Option<CudaEvent>,
}

/// Buffers that no call is using, least recently used first.
static SPARE: Mutex<VecDeque<Pinned>> = Mutex::new(VecDeque::new());

impl Pinned {
    fn take(queue: &Queue) -> Result<Pinned> {
        let _entered = queue.gpu.enter()?;
        let mut spare = lock(&SPARE);
        let idle =
            spare.front().is_some_and(|next| next.busy.as_ref().is_none_or(CudaEvent::is_complete));
        let reused = if idle || spare.len() >= RING { spare.pop_front() } else { None };
        drop(spare);
        let Some(mut pinned) = reused else {
            // SAFETY: the buffer is written before it is read.
            let address = unsafe { result::malloc_host(CHUNK, sys::CU_MEMHOSTALLOC_PORTABLE) }?
                .expose_provenance();
            return Ok(Pinned { address, busy: None });
        };
        pinned.wait().map(|()| pinned)
    }

    fn wait(&mut self) -> Result<()> {
        let unfinished = self.busy.take().filter(|busy| !busy.is_complete());
        Ok(unfinished.map_or(Ok(()), |busy| host::without_gil(|| busy.synchronize()))?)
    }

    fn give_back(self) {
        lock(&SPARE).push_back(self);
    }
}

/// # Safety
///
/// Both ranges are main memory, valid, and apart.
unsafe fn copy_host(to: usize, from: usize, bytes: usize) {
    pool::for_each(pool::threads_for(bytes, bytes / 2), bytes, &|part| {
        // SAFETY: the caller's promise, and the parts are disjoint.
        unsafe {
            pointer(to + part.start)
                .copy_from_nonoverlapping(pointer(from + part.start), part.len())
        }
    });
}

/// Copies a dense view to a new one of the same size on another device.
pub(crate) fn copy(op: &str, to: &View, from: &View) -> Result<()> {
    let (target, source) = (to.address()?, from.addresses()?);
    let (bytes, source) = (source.len(), source.start);
    let chunks = (0..bytes).step_by(CHUNK).map(|at| (at, CHUNK.min(bytes - at)));
    match (from.storage.device.ordinal(), to.storage.device.ordinal()) {
        (None, _) => {
            let claim = from.read_claim()?;
            // The new view needs no claim, and was allocated on this stream.
            let queue = Queue::current(to.storage.device.ordinal())?;
            locks::with(op, &[claim], bytes, || {
                let _entered = queue.gpu.enter()?;
                chunks.into_iter().try_for_each(|(at, len)| {
                    let mut pinned = Pinned::take(&queue)?;
                    // SAFETY: the chunk is in the claimed source and the new target, and fits the buffer.
                    unsafe {
                        copy_host(pinned.address, source + at, len);
                        sys::cuMemcpyHtoDAsync_v2(
                            (target + at) as u64,
                            pointer(pinned.address).cast(),
                            len,
                            queue.stream.cu_stream(),
                        )
                        .result()?;
                    }
                    pinned.busy = Some(queue.record_event()?);
                    pinned.give_back();
                    Ok(())
                })
            })
        }
        (Some(_), None) => host::without_gil(|| {
            on_views(op, &[from], 1, |queue| {
                let mut flying: VecDeque<(Pinned, usize, usize)> = VecDeque::new();
                let land = |(mut pinned, at, len): (Pinned, usize, usize)| {
                    // A failed kernel is reported here, so this always waits.
                    pinned.busy.take().map_or(Ok(()), |busy| busy.synchronize())?;
                    // SAFETY: the buffer now holds this chunk of the new target.
                    unsafe { copy_host(target + at, pinned.address, len) };
                    pinned.give_back();
                    Ok(())
                };
                for (at, len) in chunks {
                    let mut pinned = Pinned::take(queue)?;
                    // SAFETY: the chunk is in the source, which is ready on this stream, and fits.
                    unsafe {
                        sys::cuMemcpyDtoHAsync_v2(
                            pointer(pinned.address).cast(),
                            (source + at) as u64,
                            len,
                            queue.stream.cu_stream(),
                        )
                    }
                    .result()?;
                    pinned.busy = Some(queue.record_event()?);
                    flying.push_back((pinned, at, len));
                    if flying.len() > 1 {
                        flying.pop_front().map_or(Ok(()), land)?;
                    }
                }
                flying.into_iter().try_for_each(land)
            })
        }),
        (Some(_), ordinal) => on_views(op, &[from], 1, |queue| {
            let other = Queue::current(ordinal)?;
            queue.wait_for(&other)?;
            let (into, out_of) = (other.gpu.context.cu_ctx(), queue.gpu.context.cu_ctx());
            // SAFETY: both ranges are whole, and this stream comes after the target's allocation.
            unsafe {
                sys::cuMemcpyPeerAsync(
                    target as u64,
                    into,
                    source as u64,
                    out_of,
                    bytes,
                    queue.stream.cu_stream(),
                )
            }
            .result()?;
            other.wait_for(queue)
        }),
    }
}
