//! Process-wide state that a forked child starts afresh.
//!
//! After `fork` only the forking thread exists, so a mutex that another thread held stays locked and
//! a thread pool has no threads. The child therefore abandons such state and builds it anew.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::*};
use std::sync::{Mutex, MutexGuard, PoisonError};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A number that changes in the child of each fork since the first call.
#[inline]
pub(crate) fn generation() -> usize {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Acquire) {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Relaxed);
            }
            // SAFETY: the handler is async-signal-safe, and harmless if two threads both add it.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        WATCHING.store(true, Release);
    }
    FORKS.load(Relaxed)
}

/// A `T` that each process makes on first use, and never frees.
pub(crate) struct PerProcess<T>(AtomicPtr<Stamped<T>>);

/// A value, and the [`generation`] of the process that made it.
struct Stamped<T> {
    generation: usize,
    value: T,
}

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub fn get(&'static self) -> &'static T {
        // SAFETY: a pointer that was stored came from a box that is never freed.
        match unsafe { self.0.load(Acquire).as_ref() } {
            // Forks have been counted since before the value was made.
            Some(stamped) if stamped.generation == FORKS.load(Relaxed) => &stamped.value,
            _ => self.make(),
        }
    }

    #[cold]
    fn make(&'static self) -> &'static T {
        let generation = generation();
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a pointer that was stored came from a box that is never freed.
            if let Some(stamped) = unsafe { current.as_ref() }
                && stamped.generation == generation
            {
                return &stamped.value;
            }
            let fresh = Box::into_raw(Box::new(Stamped { generation, value: T::default() }));
            if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: another thread stored its value first, so `fresh` was never shared.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
