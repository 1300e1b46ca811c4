//! Shares the parts of one matrix among threads that the caller owns.

use ndrs_faer::{Result, Scratch};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Calls a function once on each of one or more threads, and waits for the calls to end.
pub type Threads<'a> = &'a (dyn Fn(&(dyn Fn() + Sync)) + Sync);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `work` on each part. Parts are started in order, so the longest should come first.
pub(crate) fn for_each<P: Send>(
    threads: Threads,
    parts: Vec<P>,
    work: impl Fn(P, &mut Scratch) -> Result + Sync,
) -> Result {
    let is_shared = parts.len() > 1;
    let queue = Mutex::new(parts.into_iter());
    let outcome = Mutex::new(Ok(()));
    let next_part = || lock(&queue).next();
    let drain = || {
        let mut scratch = Scratch::default();
        while let Some(part) = next_part() {
            if let Err(failure) = work(part, &mut scratch) {
                *lock(&outcome) = Err(failure);
            }
        }
    };
    if is_shared {
        threads(&drain);
    } else {
        drain();
    }
    *lock(&outcome)
}
