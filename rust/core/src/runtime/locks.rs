//! The table of address ranges that are being read or written.
//!
//! Ranges are locked, not storages, because two imports can share memory. There are two kinds of
//! holder, and their rules keep a cycle of waits from forming:
//!
//! - An *op* claims all of its ranges at once, and never waits for another claim while it holds them.
//! - A *guard* is held by user code for any length of time. A thread that holds a guard gets an error
//!   where it would have to wait for a guard.
//!
//! Waiters are served in order, so readers cannot starve a writer.

use super::fork::{PerProcess, lock};
use super::host;
use super::range_set::RangeSet;
use crate::error::Result;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// Non-blocking work on at most this many bytes runs while holding the table's mutex. It takes under
/// a microsecond.
const MAX_BYTES_UNDER_MUTEX: usize = 64 << 10;

/// A range of addresses, and whether it will be written.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub range: Range<usize>,
    pub write: bool,
}

/// Whether two ranges share an address.
#[inline]
pub(crate) fn intersect(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Who takes a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Op,
    Guard { thread: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Held,
}

struct Entry {
    claim: Claim,
    /// Claims that were asked for together share a ticket. Earlier tickets are smaller.
    ticket: u64,
    state: State,
    holder: Holder,
}

impl Entry {
    fn conflicts_with(&self, claims: &[Claim]) -> bool {
        let own = &self.claim;
        claims.iter().any(|claim| (claim.write || own.write) && intersect(&claim.range, &own.range))
    }
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    last_ticket: u64,
    watched: Vec<Arc<Watched>>,
}

impl Entries {
    /// Whether any claim, held or waiting, conflicts with `claims`.
    #[inline]
    fn conflict_with(&self, claims: &[Claim]) -> bool {
        self.list.iter().any(|entry| entry.conflicts_with(claims))
    }

    /// Tells the other threads' watches of the writes among `claims`.
    #[inline]
    fn note_writes(&self, claims: &[Claim]) {
        for watched in self.watched.iter().filter(|watched| watched.thread != this_thread()) {
            if claims.iter().any(|claim| claim.write && watched.addresses.overlaps(&claim.range)) {
                watched.is_written.store(true, Relaxed);
            }
        }
    }

    /// Registers claims, and returns their ticket.
    fn add(&mut self, claims: &[Claim], holder: Holder, state: State) -> u64 {
        self.note_writes(claims);
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.list.extend(claims.iter().cloned().map(|claim| Entry {
            claim,
            ticket,
            state,
            holder,
        }));
        ticket
    }
}

#[derive(Default)]
struct Table {
    entries: Mutex<Entries>,
    /// Notified when claims are released while others wait.
    released: Condvar,
}

static TABLE: PerProcess<Table> = PerProcess::new();

/// Holds claims until it is dropped, on the thread that took them.
pub(crate) struct Lock {
    table: &'static Table,
    ticket: u64,
    not_send: PhantomData<*const ()>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut entries = lock(&self.table.entries);
        entries.list.retain(|entry| entry.ticket != self.ticket);
        if entries.list.iter().any(|entry| entry.state == State::Waiting) {
            self.table.released.notify_all();
        }
    }
}

/// A number that no other live thread has: the address of a thread-local byte.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Table {
    /// Takes `claims` if that needs no wait.
    fn try_acquire(&'static self, claims: &[Claim], holder: Holder) -> Option<Lock> {
        let mut entries = lock(&self.entries);
        if entries.conflict_with(claims) {
            return None;
        }
        let ticket = entries.add(claims, holder, State::Held);
        Some(Lock { table: self, ticket, not_send: PhantomData })
    }

    /// Takes `claims`, after the conflicting ones that are held or were asked for earlier.
    fn acquire(&'static self, op: &str, claims: &[Claim], holder: Holder) -> Result<Lock> {
        let mut entries = lock(&self.entries);
        let own_guard = Holder::Guard { thread: this_thread() };
        let holds_guard = entries.list.iter().any(|entry| entry.holder == own_guard);
        let ticket = entries.add(claims, holder, State::Waiting);
        // On an error, dropping this withdraws the waiting claims.
        let acquired = Lock { table: self, ticket, not_send: PhantomData };
        let blocks = |entry: &Entry| {
            // A thread with a guard goes ahead of the waiters, since they may be waiting for it.
            let is_ahead = entry.state == State::Held || (entry.ticket < ticket && !holds_guard);
            is_ahead && entry.conflicts_with(claims)
        };
        while entries.list.iter().any(blocks) {
            let is_blocking_guard = |entry: &Entry| entry.holder != Holder::Op && blocks(entry);
            if holds_guard && entries.list.iter().any(is_blocking_guard) {
                // Dropping `acquired` locks the table again.
                drop(entries);
                bail!(Buffer, "{op}: a slice guard holds this memory; drop the guard first");
            }
            entries = self.released.wait(entries).unwrap_or_else(PoisonError::into_inner);
        }
        for entry in entries.list.iter_mut().filter(|entry| entry.ticket == ticket) {
            entry.state = State::Held;
        }
        Ok(acquired)
    }
}

/// Runs `work`, which moves about `bytes`, while holding `claims`. `work` must take no other claim.
#[inline(never)]
pub(crate) fn with<T>(
    op: &str,
    claims: &[Claim],
    bytes: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if bytes < host::HEAVY
        && let Some(_lock) = TABLE.get().try_acquire(claims, Holder::Op)
    {
        return work();
    }
    host::without_gil(|| {
        let _lock = TABLE.get().acquire(op, claims, Holder::Op)?;
        work()
    })
}

/// As [`with`], for `work` that only computes and never blocks. Small jobs run while holding the
/// table's mutex, and skip registering a claim.
#[inline(always)]
pub(crate) fn with_nonblocking<T>(
    op: &str,
    claims: &[Claim],
    bytes: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if bytes <= MAX_BYTES_UNDER_MUTEX
        && let Some(_table) = lock_if_unclaimed(claims)
    {
        return work();
    }
    with(op, claims, bytes, work)
}

/// The table's mutex, locked, unless a claim in it conflicts with `claims`.
fn lock_if_unclaimed(claims: &[Claim]) -> Option<MutexGuard<'static, Entries>> {
    let entries = lock(&TABLE.get().entries);
    if entries.conflict_with(claims) {
        return None;
    }
    entries.note_writes(claims);
    Some(entries)
}

struct Watched {
    addresses: RangeSet,
    thread: usize,
    /// It is set under the table's mutex, and so is seen by whoever claims the memory afterwards.
    is_written: AtomicBool,
}

/// Notices, until it is dropped, when another thread writes to some addresses through ndrs.
pub(crate) struct WriteWatch(Arc<Watched>);

impl WriteWatch {
    pub fn new(addresses: RangeSet) -> WriteWatch {
        let watched = Arc::new(Watched {
            addresses,
            thread: this_thread(),
            is_written: AtomicBool::new(false),
        });
        lock(&TABLE.get().entries).watched.push(watched.clone());
        WriteWatch(watched)
    }

    pub fn has_seen_write(&self) -> bool {
        self.0.is_written.load(Relaxed)
    }
}

impl Drop for WriteWatch {
    fn drop(&mut self) {
        lock(&TABLE.get().entries).watched.retain(|watched| !Arc::ptr_eq(watched, &self.0));
    }
}

/// Whether this thread holds a guard.
pub(crate) fn holds_guard() -> bool {
    let own_guard = Holder::Guard { thread: this_thread() };
    lock(&TABLE.get().entries).list.iter().any(|entry| entry.holder == own_guard)
}

/// Whether another thread is waiting for a guard that this thread holds.
pub(crate) fn is_guard_awaited() -> bool {
    let own_guard = Holder::Guard { thread: this_thread() };
    let entries = lock(&TABLE.get().entries);
    let guards = entries.list.iter().filter(|entry| entry.holder == own_guard);
    let guarded: Vec<Claim> = guards.map(|entry| entry.claim.clone()).collect();
    entries.list.iter().any(|entry| entry.state == State::Waiting && entry.conflicts_with(&guarded))
}

/// Takes a claim for user code to hold.
pub(crate) fn guard(op: &str, claim: Claim) -> Result<Lock> {
    guard_all(op, &[claim])
}

/// As [`guard`], for several claims at once.
pub(crate) fn guard_all(op: &str, claims: &[Claim]) -> Result<Lock> {
    let holder = Holder::Guard { thread: this_thread() };
    match TABLE.get().try_acquire(claims, holder) {
        Some(lock) => Ok(lock),
        None => host::without_gil(|| TABLE.get().acquire(op, claims, holder)),
    }
}

#[cfg(test)]
mod tests;
