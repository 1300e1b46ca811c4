//! Streams and events.

use super::gpu::{Gpu, SharedStream, current_device};
use crate::error::Result;
use crate::runtime::host;
use cudarc::driver::{CudaEvent, DriverError, result, sys};
use std::cell::RefCell;

/// A queue of work on one device.
#[derive(Clone)]
pub(crate) struct Queue {
    pub gpu: &'static Gpu,
    pub stream: SharedStream,
}

impl PartialEq for Queue {
    fn eq(&self, other: &Queue) -> bool {
        self.gpu.ordinal == other.gpu.ordinal && self.stream.cu_stream() == other.stream.cu_stream()
    }
}

thread_local! {
    /// The streams that this thread has entered, innermost last.
    static ENTERED: RefCell<Vec<Queue>> = const { RefCell::new(Vec::new()) };
}

/// Whether queued work is done, from the status of a query.
pub(crate) fn is_done(status: sys::CUresult) -> Result<bool, DriverError> {
    if status == sys::CUresult::CUDA_ERROR_NOT_READY {
        Ok(false)
    } else {
        status.result().map(|()| true)
    }
}

impl Queue {
    pub fn default_of(gpu: &'static Gpu) -> Queue {
        Queue { gpu, stream: gpu.default_stream.clone() }
    }

    /// This thread's current stream on a device. `None` means the thread's current device.
    pub fn current(ordinal: Option<u32>) -> Result<Queue> {
        let gpu = Gpu::get(ordinal.unwrap_or_else(current_device))?;
        let entered = ENTERED.try_with(|entered| {
            entered.borrow().iter().rfind(|queue| queue.gpu.ordinal == gpu.ordinal).cloned()
        });
        Ok(entered.ok().flatten().unwrap_or_else(|| Queue::default_of(gpu)))
    }

    /// Makes this the thread's current stream on its device.
    pub fn push(&self) {
        ENTERED.with_borrow_mut(|entered| entered.push(self.clone()));
    }

    /// Undoes the last `push` of this queue.
    pub fn pop(&self) {
        ENTERED.with_borrow_mut(|entered| {
            let innermost = entered.iter().rposition(|queue| queue == self)?;
            Some(entered.remove(innermost))
        });
    }

    /// The stream's number in DLPack and the CUDA array interface, where the default stream is 1.
    pub fn handle(&self) -> usize {
        self.stream.cu_stream().expose_provenance().max(1)
    }

    /// An event after all that has been queued so far.
    pub fn record_event(&self) -> Result<CudaEvent> {
        let _entered = self.gpu.enter()?;
        Ok(self.stream.record_event(None)?)
    }

    /// Makes what is queued from now on wait for what `other` has queued so far.
    pub fn wait_for(&self, other: &Queue) -> Result<()> {
        if self != other {
            let _entered = self.gpu.enter()?;
            self.stream.wait(&other.record_event()?)?;
        }
        Ok(())
    }

    /// Makes later work on this stream wait for another library's stream.
    ///
    /// # Safety
    ///
    /// `handle` is a live stream of this device, or 1 or 2 for a default stream.
    pub unsafe fn wait_for_foreign(&self, handle: usize) -> Result<()> {
        if handle == self.handle() {
            return Ok(());
        }
        let foreign = std::ptr::with_exposed_provenance_mut(handle);
        // SAFETY: `self` keeps its own stream alive, and the caller vouches for `handle`.
        unsafe { self.order_streams(foreign, self.stream.cu_stream()) }
    }

    /// Makes later work on another library's stream wait for this one.
    ///
    /// # Safety
    ///
    /// `handle` is a live stream of this device, or 1 or 2 for a default stream.
    pub unsafe fn signal_foreign(&self, handle: usize) -> Result<()> {
        if handle == self.handle() {
            return Ok(());
        }
        let foreign = std::ptr::with_exposed_provenance_mut(handle);
        // SAFETY: `self` keeps its own stream alive, and the caller vouches for `handle`.
        unsafe { self.order_streams(self.stream.cu_stream(), foreign) }
    }

    /// Makes later work on `second` wait for the work queued so far on `first`.
    ///
    /// # Safety
    ///
    /// Both are live streams of this queue's device.
    unsafe fn order_streams(&self, first: sys::CUstream, second: sys::CUstream) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let event = self.gpu.context.new_event(None)?;
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: both streams are live, and `event` outlives the two calls.
        unsafe {
            result::event::record(event.cu_event(), first)?;
            result::stream::wait_event(second, event.cu_event(), flags)?;
        }
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        Ok(host::without_gil(|| self.stream.synchronize())?)
    }
}
