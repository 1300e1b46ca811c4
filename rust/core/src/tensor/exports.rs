//! The storages that have been handed to other libraries, by address.
//!
//! An array that comes back holds the export that it was made from, so importing it anew would add a
//! link to a chain on each round trip. Other libraries do not say where an array came from, but its
//! addresses do.

use crate::device::Device;
use crate::runtime::fork::{PerProcess, lock};
use crate::storage::Storage;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

/// The table is not searched for dropped storages until it has this many entries.
const MIN_PRUNED_LEN: usize = 64;

static EXPORTS: PerProcess<Mutex<Exports>> = PerProcess::new();

/// A GPU's ordinal or `None` for main memory, and an address there.
type Location = (Option<u32>, usize);

struct Entry {
    end: usize,
    storage: Weak<Storage>,
}

#[derive(Default)]
struct Exports {
    /// No entry lies within another, so those that start later also end later.
    by_start: BTreeMap<Location, Entry>,
    /// The length at which the entries of dropped storages are next removed.
    prune_at: usize,
}

impl Exports {
    /// The entry of a live storage that holds all of `addresses`.
    fn covering(&mut self, ordinal: Option<u32>, addresses: &Range<usize>) -> Option<&Entry> {
        loop {
            let earlier = (ordinal, 0)..=(ordinal, addresses.start);
            let (&start, entry) = self.by_start.range(earlier).next_back()?;
            if entry.end < addresses.end {
                return None;
            }
            if entry.storage.strong_count() > 0 {
                return self.by_start.get(&start);
            }
            self.by_start.remove(&start);
        }
    }

    fn insert(&mut self, storage: &Arc<Storage>, addresses: Range<usize>) {
        let ordinal = storage.device.ordinal();
        if self.covering(ordinal, &addresses).is_some() {
            return;
        }
        let within = (ordinal, addresses.start)..(ordinal, addresses.end);
        while let Some((&start, entry)) = self.by_start.range(within.clone()).next()
            && entry.end <= addresses.end
        {
            self.by_start.remove(&start);
        }
        if self.by_start.len() >= self.prune_at {
            self.by_start.retain(|_, entry| entry.storage.strong_count() > 0);
            self.prune_at = MIN_PRUNED_LEN.max(2 * self.by_start.len());
        }
        let entry = Entry { end: addresses.end, storage: Arc::downgrade(storage) };
        self.by_start.insert((ordinal, addresses.start), entry);
    }
}

/// Notes that another library has been given a view of `storage`, whose first byte is at `address`.
pub(super) fn record(storage: &Arc<Storage>, address: usize) {
    if storage.bytes > 0 {
        lock(EXPORTS.get()).insert(storage, address..address + storage.bytes);
    }
}

/// An exported storage that holds all of `addresses`.
pub(super) fn find(device: Device, addresses: &Range<usize>) -> Option<Arc<Storage>> {
    lock(EXPORTS.get()).covering(device.ordinal(), addresses)?.storage.upgrade()
}
