//! What one scope has pending, behind the mutex through which any thread reaches it.

use super::pending::Pending;
use crate::error::Result;
use crate::runtime::fork::{generation, lock};
use crate::runtime::{host, locks};
use crate::storage::{Producer, View};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// How often a thread that holds a slice guard tries the mutex again.
const RETRY: Duration = Duration::from_micros(50);

pub(super) struct Recording {
    pending: Mutex<Pending>,
    /// The fork generation in which the scope began.
    generation: usize,
}

impl Recording {
    pub fn new(arguments: Option<locks::WriteWatch>) -> Recording {
        Recording { pending: Mutex::new(Pending::new(arguments)), generation: generation() }
    }

    /// Runs `body` on what is pending, unless that has been abandoned.
    pub fn with<T>(&self, body: impl FnOnce(&mut Pending) -> Result<T>) -> Result<T> {
        self.locked(|pending| pending.check_not_abandoned().and_then(|()| body(pending)))?
    }

    /// Runs `body` under the mutex. Any wait for that is without the interpreter lock (S5).
    pub fn locked<T>(&self, body: impl FnOnce(&mut Pending) -> T) -> Result<T> {
        let run = |mut pending: MutexGuard<Pending>| {
            let result = body(&mut pending);
            (result, std::mem::take(&mut pending.released))
        };
        let (result, _released) = match self.try_lock() {
            Some(pending) => run(pending),
            None => host::without_gil(|| self.wait_for_lock().map(run))?,
        };
        Ok(result)
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, Pending>> {
        match self.pending.try_lock() {
            Ok(pending) => Some(pending),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Fails where the holder of the mutex may never let go.
    fn wait_for_lock(&self) -> Result<MutexGuard<'_, Pending>> {
        if self.generation != generation() {
            bail!(Value, "fuse: another thread was computing this tensor when the process forked");
        }
        if !locks::holds_guard() {
            return Ok(lock(&self.pending));
        }
        loop {
            if let Some(pending) = self.try_lock() {
                return Ok(pending);
            }
            if locks::is_guard_awaited() {
                bail!(
                    Buffer,
                    "fuse: another thread is waiting for a slice guard; drop the guard first"
                );
            }
            std::thread::sleep(RETRY);
        }
    }

    /// Computes `view` if it is pending in another scope.
    pub fn adopt(&self, view: &View) -> Result<()> {
        let is_pending = view.storage.ready().is_none();
        if is_pending && !self.with(|pending| Ok(pending.contains(&view.storage)))? {
            view.storage.data()?;
        }
        Ok(())
    }

    /// Computes what is pending for the last time. What cannot be computed now never will be.
    pub fn finish(&self) -> Result<()> {
        self.with(|pending| {
            pending.flush().inspect_err(|error| pending.abandon(&error.to_string()))
        })
    }

    /// Computes the results that another thread's write to `destination` would change. If that fails,
    /// the error belongs to this scope and not to the writer.
    pub fn give_way_to(&self, destination: &View) -> Result<()> {
        self.locked(|pending| {
            if let Err(error) = pending.prepare_write(destination) {
                pending.abandon(&error.to_string());
            }
        })
    }
}

impl Producer for Recording {
    fn produce(&self) -> Result<()> {
        self.with(Pending::flush)
    }
}
