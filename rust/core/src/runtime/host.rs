//! Cooperation with an embedding language that has an interpreter lock, such as Python's GIL.
//!
//! ndrs gives the lock up around long work and around every wait. A thread that ndrs starts does not
//! hold the lock, and takes it only to run the host's code: a [`callback`], or the destructor of an
//! [`Owned`] value, which it puts off until it has the lock anyway or has no more work to delay.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;

/// Calls its argument once, on this thread, with the interpreter lock released. It must not take
/// the lock on a thread that does not belong to the interpreter.
pub type Release = fn(&mut dyn FnMut());

/// Calls its argument as a [`callback`], with the interpreter lock held, unless the interpreter has shut
/// down.
pub type Acquire = fn(fn());

/// Work of at least this many bytes is worth releasing the interpreter lock for.
pub(crate) const HEAVY: usize = 1 << 17;

static RELEASE: OnceLock<Release> = OnceLock::new();
static ACQUIRE: OnceLock<Acquire> = OnceLock::new();

/// What ndrs knows of this thread and the interpreter lock.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LockState {
    /// The host's code called ndrs, so the thread may hold the lock.
    MayBeHeld,
    /// The thread is inside [`without_gil`], and takes the lock back afterwards.
    Released,
    /// The thread is one of ndrs's own, outside any [`callback`].
    Background,
}

thread_local! {
    static STATE: Cell<LockState> = const { Cell::new(LockState::MayBeHeld) };
    /// The [`Owned`] values that this background thread has finished with.
    static DEFERRED: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` in a state, and restores the previous state even if `work` panics.
fn in_state<T>(state: LockState, work: impl FnOnce() -> T) -> T {
    struct Restore(LockState);
    impl Drop for Restore {
        fn drop(&mut self) {
            STATE.set(self.0);
        }
    }
    let _restore = Restore(STATE.replace(state));
    work()
}

/// Has ndrs call `release` around long work and around every wait. The first call wins.
pub fn set_release(release: Release) {
    RELEASE.get_or_init(|| release);
}

/// Has ndrs call `acquire` to drop the [`Owned`] values that one of its threads holds when it ends. The
/// first call wins.
pub fn set_acquire(acquire: Acquire) {
    ACQUIRE.get_or_init(|| acquire);
}

/// Runs `work` without the interpreter lock.
pub(crate) fn without_gil<T>(work: impl FnOnce() -> T) -> T {
    let (Some(release), LockState::MayBeHeld) = (RELEASE.get(), STATE.get()) else {
        return work();
    };
    let mut work = Some(work);
    let mut result = None;
    release(&mut || result = work.take().map(|work| in_state(LockState::Released, work)));
    result.expect("the host calls the work once")
}

/// Runs `work` without the interpreter lock if it moves enough `bytes` to repay that.
pub(crate) fn without_gil_if_heavy<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < HEAVY { work() } else { without_gil(work) }
}

/// Runs the host's own code from inside ndrs, once the host has taken its lock. Large ops in `code`
/// release the lock again, whichever thread this is.
pub fn callback<T>(code: impl FnOnce() -> T) -> T {
    let is_background = STATE.get() == LockState::Background;
    in_state(LockState::MayBeHeld, || {
        if is_background {
            drop(DEFERRED.take());
        }
        code()
    })
}

/// Runs a foreign call that may wait for the interpreter lock, and that is declared `"C-unwind"`.
///
/// While Python before 3.14 shuts down, it ends each other thread that wants the GIL by unwinding the
/// thread's stack, which aborts the process on reaching Rust's frames. This parks the thread for good
/// instead, as later Pythons do. `call` must not panic.
pub fn park_if_terminated<T>(call: impl FnOnce() -> T) -> T {
    struct Park;
    impl Drop for Park {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let park = Park;
    let result = call();
    std::mem::forget(park);
    result
}

/// Runs the whole life of a thread that ndrs has started, and that may drop tensors.
#[cfg(any(feature = "cuda", feature = "image", feature = "pipeline"))]
pub(crate) fn run_in_background(life: impl FnOnce()) {
    if RELEASE.get().is_none() {
        return life();
    }
    in_state(LockState::Background, life);
    if DEFERRED.with_borrow(Vec::is_empty) {
        return;
    }
    let drop_deferred = || drop(DEFERRED.take());
    let Some(acquire) = ACQUIRE.get() else { return drop_deferred() };
    // A foreign destructor that waited for the lock itself could be caught by the shutdown.
    acquire(drop_deferred);
    // Whatever is left belongs to an interpreter that has shut down.
    std::mem::forget(DEFERRED.take());
}

/// A value whose destructor may take the interpreter lock, such as the owner of imported memory.
///
/// A thread that ndrs has started keeps the value until its next [`callback`], or until it ends.
pub struct Owned<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Owned<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Owned<T> {
        Owned(Some(value))
    }

    /// The value.
    pub fn get(&self) -> &T {
        self.0.as_ref().expect("only the destructor takes the value")
    }
}

impl<T: Send + 'static> Drop for Owned<T> {
    fn drop(&mut self) {
        if STATE.get() == LockState::Background {
            let value = Box::new(self.0.take());
            DEFERRED.with_borrow_mut(|deferred| deferred.push(value));
        }
    }
}
