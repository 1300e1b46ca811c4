//! Guards that leave a thread's current CUDA context as they found it.

use cudarc::driver::{result, sys};

/// When dropped, restores the context that was current before, which may be another library's.
pub(crate) struct Entered(pub(super) Option<sys::CUcontext>);

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            // SAFETY: the context was current on this thread when the guard was made, so it is live.
            let _ = unsafe { result::ctx::set_current(previous) };
        }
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
        let _entered = result::ctx::get_current().map(Entered);
        self.0 = None;
    }
}
