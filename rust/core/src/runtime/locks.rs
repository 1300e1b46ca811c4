//! The table of address ranges that are being read or written.
//!
//! Ranges, not storages, are locked because two imports can share memory. An op claims all of its
//! ranges at once and never waits while it holds them. A guard is held by user code for as long as
//! that likes, so a thread with a guard gets an error where it would wait for a guard. Hence no
//! cycle of waits can form. Waiters are served in order, so readers cannot starve a writer.

use super::fork::{PerProcess, lock};
use super::host;
use crate::error::Result;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

/// A range of addresses, and whether it will be written.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub range: Range<usize>,
    pub write: bool,
}

pub(crate) fn intersect(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

struct Entry {
    claim: Claim,
    ticket: u64,
    waiting: bool,
    /// The thread that holds it, if it is a guard's.
    guard: Option<usize>,
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    tickets: u64,
}

#[derive(Default)]
struct Table {
    entries: Mutex<Entries>,
    freed: Condvar,
}

static TABLE: PerProcess<Table> = PerProcess::new();

/// Holds claims until it is dropped, on the thread that took them.
pub(crate) struct Lock {
    table: &'static Table,
    ticket: u64,
    same_thread: PhantomData<*const ()>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut entries = lock(&self.table.entries);
        entries.list.retain(|entry| entry.ticket != self.ticket);
        if entries.list.iter().any(|entry| entry.waiting) {
            self.table.freed.notify_all();
        }
    }
}

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

fn conflicts(entry: &Entry, claims: &[Claim]) -> bool {
    let held = &entry.claim;
    claims.iter().any(|claim| (claim.write || held.write) && intersect(&claim.range, &held.range))
}

impl Entries {
    fn add(
        &mut self,
        table: &'static Table,
        claims: &[Claim],
        guard: Option<usize>,
        waiting: bool,
    ) -> Lock {
        self.tickets += 1;
        let ticket = self.tickets;
        self.list.extend(claims.iter().cloned().map(|claim| Entry {
            claim,
            ticket,
            waiting,
            guard,
        }));
        Lock { table, ticket, same_thread: PhantomData }
    }
}

fn try_take(claims: &[Claim], guard: Option<usize>) -> Option<Lock> {
    let table = TABLE.get();
    let mut entries = lock(&table.entries);
    let free = !entries.list.iter().any(|entry| conflicts(entry, claims));
    free.then(|| entries.add(table, claims, guard, false))
}

fn take(op: &str, claims: &[Claim], guard: Option<usize>) -> Result<Lock> {
    let table = TABLE.get();
    let mut entries = lock(&table.entries);
    let has_guard = entries.list.iter().any(|entry| entry.guard == Some(this_thread()));
    let taken = entries.add(table, claims, guard, true);
    loop {
        // A thread with a guard goes ahead of the waiters, since they may be waiting for it.
        let ahead = |entry: &&Entry| !entry.waiting || entry.ticket < taken.ticket && !has_guard;
        let blockers =
            || entries.list.iter().filter(ahead).filter(|entry| conflicts(entry, claims));
        if blockers().next().is_none() {
            break;
        }
        if has_guard && blockers().any(|entry| entry.guard.is_some()) {
            drop(entries);
            bail!(Buffer, "{op}: a slice guard holds this memory; drop the guard first");
        }
        entries = table.freed.wait(entries).unwrap_or_else(PoisonError::into_inner);
    }
    let own = entries.list.iter_mut().filter(|entry| entry.ticket == taken.ticket);
    own.for_each(|entry| entry.waiting = false);
    Ok(taken)
}

/// Runs `work`, which moves about `bytes`, while holding `claims`. It must take no other lock.
pub(crate) fn with<T>(
    op: &str,
    claims: &[Claim],
    bytes: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if bytes < host::HEAVY
        && let Some(_lock) = try_take(claims, None)
    {
        return work();
    }
    host::without_gil(|| {
        let _lock = take(op, claims, None)?;
        work()
    })
}

/// As [`with`], for work that cannot wait. A little of it is done under the table's own lock, which is
/// quicker than being entered there.
#[inline]
pub(crate) fn with_nonblocking<T>(
    op: &str,
    claims: &[Claim],
    bytes: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if bytes <= 1 << 13 {
        let entries = lock(&TABLE.get().entries);
        if !entries.list.iter().any(|entry| conflicts(entry, claims)) {
            return work();
        }
    }
    with(op, claims, bytes, work)
}

/// Takes a claim for user code to hold.
pub(crate) fn guard(op: &str, claim: Claim) -> Result<Lock> {
    let (claims, owner) = ([claim], Some(this_thread()));
    try_take(&claims, owner).map_or_else(|| host::without_gil(|| take(op, &claims, owner)), Ok)
}
