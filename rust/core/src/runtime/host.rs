//! Lets an embedding language, such as Python, give up its interpreter lock while ndrs works.

use std::cell::Cell;
use std::sync::OnceLock;

/// Calls its argument once, on this thread, with the interpreter lock released.
pub type Release = fn(&mut dyn FnMut());

/// Work of at least this many bytes is worth releasing the interpreter lock for.
pub(crate) const HEAVY: usize = 1 << 17;

static RELEASE: OnceLock<Release> = OnceLock::new();

thread_local! {
    static RELEASED: Cell<bool> = const { Cell::new(false) };
}

/// Has ndrs call `release` around long work and around every wait. The first call wins.
pub fn set_release(release: Release) {
    RELEASE.get_or_init(|| release);
}

/// Runs `work` without the interpreter lock.
pub(crate) fn without_gil<T>(work: impl FnOnce() -> T) -> T {
    let Some(release) = RELEASE.get().filter(|_| !RELEASED.get()) else { return work() };
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            RELEASED.set(false);
        }
    }
    let (mut work, mut result) = (Some(work), None);
    release(&mut || {
        RELEASED.set(true);
        let _restore = Restore;
        result = work.take().map(|work| work());
    });
    result.expect("the host calls the work once")
}

/// Runs `work` without the interpreter lock if it moves enough `bytes` to repay that.
pub(crate) fn without_gil_if_heavy<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < HEAVY { work() } else { without_gil(work) }
}
