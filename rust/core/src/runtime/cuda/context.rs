//! Guards that leave a thread's current CUDA context as they found it.

use crate::error::Result;
use cudarc::driver::{CudaContext, result, sys};
use std::ptr::null_mut;

/// When dropped, restores the context that was current before, which may be another library's.
///
/// That may also be none. The CUDA runtime, and so PyTorch, would take a context that was left behind
/// as the thread's choice of device.
pub(crate) struct Entered(sys::CUcontext);

impl Entered {
    /// Notes the current context, for code that may change it.
    pub(super) fn remember() -> Result<Entered> {
        Ok(Entered(result::ctx::get_current()?.unwrap_or(null_mut())))
    }

    /// Makes `context` current.
    pub(super) fn new(context: &CudaContext) -> Result<Entered> {
        let entered = Entered::remember()?;
        if entered.0 != context.cu_ctx() {
            context.bind_to_thread()?;
        }
        Ok(entered)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: the context is null, or was current on this thread when the guard was made, and so is live.
        let _ = unsafe { result::ctx::set_current(self.0) };
    }
}

/// Wraps a stream or an event so that it may be dropped anywhere. To drop one, cudarc makes its
/// context current, and this restores the previous context afterwards.
pub(crate) struct Restoring<T>(Option<T>);

impl<T> From<T> for Restoring<T> {
    fn from(inner: T) -> Self {
        Restoring(Some(inner))
    }
}

impl<T> std::ops::Deref for Restoring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl<T> Drop for Restoring<T> {
    fn drop(&mut self) {
        let _entered = Entered::remember();
        self.0 = None;
    }
}
