//! Streams and events as users see them. Inside `fuse`, each of these first queues what is pending.

use crate::error::Result;
use crate::graph;
use crate::runtime::cuda::stream::{Queue, is_done};
use crate::runtime::cuda::{Freeing, Gpu, Restoring, current_device, set_device};
use crate::runtime::host;
use cudarc::driver::{CudaEvent, CudaStream, result, sys};
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

/// A queue of work on one device. Work on different streams may overlap.
///
/// A tensor may be used on any stream: ndrs orders the uses that conflict.
#[derive(Clone, PartialEq)]
pub struct Stream(pub(crate) Queue);

thread_local! {
    /// The device that was current before each stream that is entered.
    static PREVIOUS_DEVICES: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

impl Stream {
    /// A new stream on a device.
    pub fn new(ordinal: u32) -> Result<Stream> {
        let gpu = Gpu::get(ordinal)?;
        let _entered = gpu.enter()?;
        Ok(Stream(Queue { gpu, stream: Arc::new(gpu.context.new_stream()?.into()) }))
    }

    /// The stream on which this thread queues work for a device.
    pub fn current(ordinal: u32) -> Result<Stream> {
        Queue::current(Some(ordinal)).map(Stream)
    }

    /// The number of its device.
    pub fn device(&self) -> u32 {
        self.0.gpu.ordinal
    }

    /// The same stream for cudarc.
    pub fn inner(&self) -> &Arc<CudaStream> {
        &self.0.stream
    }

    /// The number by which DLPack names it: its address, or 1 for the default stream.
    pub fn handle(&self) -> usize {
        self.0.handle()
    }

    /// Makes this stream and its device current on this thread, until [`leave`](Self::leave).
    pub fn enter(&self) -> Result<()> {
        graph::flush()?;
        PREVIOUS_DEVICES.with_borrow_mut(|devices| devices.push(current_device()));
        self.0.push();
        set_device(self.device())
    }

    /// Undoes [`enter`](Self::enter).
    pub fn leave(&self) -> Result<()> {
        // The stream is left even if what is pending fails.
        let flushed = graph::flush();
        self.0.pop();
        if let Some(device) = PREVIOUS_DEVICES.with_borrow_mut(Vec::pop) {
            set_device(device)?;
        }
        flushed
    }

    /// Runs `body` with this stream current.
    pub fn scope<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        self.enter()?;
        let result = body();
        self.leave().and(result)
    }

    /// Makes later work on this stream wait for an event. One never recorded is not waited for.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        graph::flush()?;
        let _entered = self.0.gpu.enter()?;
        if let Some(recorded) = event.0.get() {
            self.0.stream.wait(&recorded.event)?;
        }
        Ok(())
    }

    /// Makes later work on this stream wait for another library's stream.
    ///
    /// # Safety
    ///
    /// `handle` is a live stream of this device, or 1 or 2 for a default stream.
    pub unsafe fn wait_foreign(&self, handle: usize) -> Result<()> {
        // SAFETY: the caller vouches that the handle is a live stream of this queue's device.
        unsafe { self.0.wait_for_foreign(handle) }
    }

    /// Makes later work on another library's stream wait for this one.
    ///
    /// # Safety
    ///
    /// As for [`wait_foreign`](Self::wait_foreign).
    pub unsafe fn signal_foreign(&self, handle: usize) -> Result<()> {
        // SAFETY: the caller vouches that the handle is a live stream of this queue's device.
        unsafe { self.0.signal_foreign(handle) }
    }

    /// Whether all its work is done.
    pub fn query(&self) -> Result<bool> {
        graph::flush()?;
        let _entered = self.0.gpu.enter()?;
        // SAFETY: the stream is live.
        Ok(is_done(unsafe { sys::cuStreamQuery(self.0.stream.cu_stream()) })?)
    }

    /// Waits for all its work.
    pub fn synchronize(&self) -> Result<()> {
        graph::flush()?;
        self.0.synchronize()?;
        let _entered = self.0.gpu.enter()?;
        self.0.gpu.free_retired(Freeing::All);
        Ok(())
    }
}

/// A point in a stream, to wait for or to time. It belongs to the device that first records it.
#[derive(Default)]
pub struct Event(OnceLock<DeviceEvent>);

/// The driver's event, which is made when an [`Event`] is first recorded.
struct DeviceEvent {
    gpu: &'static Gpu,
    event: Restoring<CudaEvent>,
}

impl Event {
    /// Marks the present end of a stream.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        graph::flush()?;
        let gpu = stream.0.gpu;
        let _entered = gpu.enter()?;
        let made = match self.0.get() {
            Some(made) => made,
            None => {
                let event = gpu.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT))?;
                let made = DeviceEvent { gpu, event: event.into() };
                self.0.get_or_init(|| made)
            }
        };
        Ok(made.event.record(&stream.0.stream)?)
    }

    /// Whether the work before it is done.
    pub fn query(&self) -> Result<bool> {
        let Some(DeviceEvent { gpu, event }) = self.0.get() else { return Ok(true) };
        let _entered = gpu.enter()?;
        // SAFETY: the event is live.
        Ok(is_done(unsafe { sys::cuEventQuery(event.cu_event()) })?)
    }

    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<()> {
        let Some(DeviceEvent { gpu, event }) = self.0.get() else { return Ok(()) };
        let _entered = gpu.enter()?;
        Ok(host::without_gil(|| event.synchronize())?)
    }

    /// The milliseconds from this event to `end`. It waits for both.
    pub fn elapsed_time(&self, end: &Event) -> Result<f32> {
        let (Some(first), Some(last)) = (self.0.get(), end.0.get()) else {
            bail!(Value, "elapsed_time: both events must have been recorded");
        };
        self.synchronize()?;
        end.synchronize()?;
        let _entered = first.gpu.enter()?;
        // SAFETY: both events are live.
        Ok(unsafe { result::event::elapsed(first.event.cu_event(), last.event.cu_event()) }?)
    }
}
