//! Keeps out of the way of another library's capture of a CUDA graph.
//!
//! A tensor may be dropped at any time, such as by a garbage collector in the middle of a capture. Some
//! of the calls that free it would then fail, and would invalidate the capture too.

use cudarc::driver::sys;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::OnceLock;

/// Gives the handle of the stream on which another library queues this thread's work for a device, or
/// `None` if that cannot be known.
pub type StreamFinder = fn(u32) -> Option<usize>;

static FINDER: OnceLock<StreamFinder> = OnceLock::new();

/// Tells ndrs where another library may be capturing a graph. While that stream is captured or unknown,
/// dropping memory that has been shared leaves it for a later call to free. The first call wins.
///
/// # Safety
///
/// A handle that `finder` gives is a live stream of that device, or 0, 1 or 2 for a default stream.
pub unsafe fn watch_for_captures(finder: StreamFinder) {
    FINDER.get_or_init(|| finder);
}

/// # Safety
///
/// `stream` is null or a live stream of the current context.
unsafe fn is_free_of_capture(stream: sys::CUstream) -> bool {
    use sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as NOT_CAPTURED;
    let mut status = NOT_CAPTURED;
    // SAFETY: the stream is live, and the call writes one status.
    let outcome = unsafe { sys::cuStreamIsCapturing(stream, &mut status) };
    outcome.result().is_ok() && status == NOT_CAPTURED
}

/// Whether a graph is being captured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Capture {
    Absent,
    Unknown,
    UnderWay,
}

/// What this thread can tell of captures on a device, which must have been entered.
///
/// The driver cannot be asked about a whole context. The default stream stands for every blocking
/// stream, and of the others only the one that [`watch_for_captures`] names is seen.
pub(super) fn look(ordinal: u32) -> Capture {
    // SAFETY: null is the default stream.
    if unsafe { !is_free_of_capture(null_mut()) } {
        return Capture::UnderWay;
    }
    let Some(finder) = FINDER.get() else { return Capture::Absent };
    let Some(handle) = finder(ordinal) else { return Capture::Unknown };
    // SAFETY: whoever gave the finder vouched that its streams are live.
    let is_free = unsafe { is_free_of_capture(with_exposed_provenance_mut(handle)) };
    if is_free { Capture::Absent } else { Capture::UnderWay }
}

/// Until it is dropped, lets this thread query events and free memory during a capture. By default the
/// driver forbids that, in case the graph was meant to repeat it.
pub(super) struct Relaxed(sys::CUstreamCaptureMode);

impl Relaxed {
    pub fn new() -> Relaxed {
        let mut guard = Relaxed(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        guard.exchange();
        guard
    }

    fn exchange(&mut self) {
        // SAFETY: the call reads and writes one mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        self.exchange();
    }
}
