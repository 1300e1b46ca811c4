//! A bounded cache of freed blocks.
//!
//! Faulting in fresh pages costs more than most ops do, so freed large buffers are kept for reuse.
//! A block leaves the cache when the cache is full, when the block grows old, when an allocation
//! fails, or on `empty_cache`.
//!
//! An idle program allocates nothing, so a sweeper thread ages a large cache. It first lets the system
//! reclaim a block's pages, and later unmaps it. Doing that on every release would slow a hot loop.

use super::block::Block;
use crate::runtime::fork::{PerProcess, lock};
use crate::runtime::system::{env_setting, physical_memory};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const MAX_CACHED_BLOCKS: usize = 64;
/// A block unused for this long is unmapped.
const MAX_AGE: Duration = Duration::from_secs(10);
/// The sweeper wakes this often, and marks the blocks that have been unused this long as reclaimable.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// A cache smaller than this is not worth a thread. It ages only when it is used.
const MIN_SWEPT_BYTES: usize = 16 << 20;

/// `NDRS_CACHE_BYTES`, or else an eighth of the memory that the process may use and at most 2 GiB.
pub(crate) static MAX_CACHED_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let chosen = env_setting("NDRS_CACHE_BYTES").and_then(|bytes| bytes.parse().ok());
    chosen.unwrap_or((physical_memory() / 8).min(2 << 30))
});

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

struct FreeBlock {
    block: Block,
    freed_at: Instant,
    is_reclaimable: bool,
}

/// Blocks that are kept for reuse.
#[derive(Default)]
struct Cache {
    oldest_first: Vec<FreeBlock>,
    has_sweeper: bool,
}

impl Cache {
    fn insert(&mut self, block: Block, now: Instant) {
        self.oldest_first.push(FreeBlock { block, freed_at: now, is_reclaimable: false });
    }

    /// Removes a block that holds `capacity` bytes and is at most a quarter larger.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let fitting = capacity..=capacity + capacity / 4;
        // The newest is the likeliest to be in the processor's cache.
        let newest =
            self.oldest_first.iter().rposition(|free| fitting.contains(&free.block.capacity))?;
        Some(self.oldest_first.remove(newest).block)
    }

    /// Removes the oldest blocks until the limits on count, bytes and age all hold. They are returned
    /// so that the caller can unmap them after it unlocks the cache.
    fn evict(&mut self, max_bytes: usize, now: Instant) -> Vec<FreeBlock> {
        let mut bytes = 0;
        let mut kept = 0;
        for free in self.oldest_first.iter().rev().take(MAX_CACHED_BLOCKS) {
            bytes += free.block.capacity;
            if bytes > max_bytes || now.duration_since(free.freed_at) >= MAX_AGE {
                break;
            }
            kept += 1;
        }
        let evicted = self.oldest_first.len() - kept;
        self.oldest_first.drain(..evicted).collect()
    }

    /// Lets the system take the pages of the blocks that have been idle for a sweep's period.
    fn mark_idle_blocks(&mut self, now: Instant) {
        for free in &mut self.oldest_first {
            if !free.is_reclaimable && now.duration_since(free.freed_at) >= SWEEP_PERIOD {
                free.block.mark_reclaimable();
                free.is_reclaimable = true;
            }
        }
    }

    fn bytes(&self) -> usize {
        self.oldest_first.iter().map(|free| free.block.capacity).sum()
    }
}

pub(super) fn take(capacity: usize) -> Option<Block> {
    let mut cache = lock(CACHE.get());
    let found = cache.take(capacity);
    let evicted = cache.evict(*MAX_CACHED_BYTES, Instant::now());
    drop(cache);
    drop(evicted);
    found
}

pub(super) fn put(block: Block) {
    if block.capacity > *MAX_CACHED_BYTES {
        return;
    }
    let mut cache = lock(CACHE.get());
    let now = Instant::now();
    cache.insert(block, now);
    let evicted = cache.evict(*MAX_CACHED_BYTES, now);
    if !cache.has_sweeper && cache.bytes() >= MIN_SWEPT_BYTES {
        // If the system will not start the thread, the next release tries again.
        cache.has_sweeper = thread::Builder::new().name("ndrs-cache".into()).spawn(sweep).is_ok();
    }
    drop(cache);
    drop(evicted);
}

/// The life of the sweeper thread, which ends when it finds the cache empty.
fn sweep() {
    loop {
        thread::sleep(SWEEP_PERIOD);
        let mut cache = lock(CACHE.get());
        if cache.oldest_first.is_empty() {
            cache.has_sweeper = false;
            return;
        }
        let now = Instant::now();
        let evicted = cache.evict(*MAX_CACHED_BYTES, now);
        cache.mark_idle_blocks(now);
        drop(cache);
        drop(evicted);
    }
}

pub(crate) fn empty_cache() {
    // The blocks are unmapped after the cache is unlocked.
    let emptied = std::mem::take(&mut lock(CACHE.get()).oldest_first);
    drop(emptied);
}

pub(crate) fn cached_bytes() -> usize {
    lock(CACHE.get()).bytes()
}

#[cfg(test)]
mod tests {
    use super::super::block::SIZE_STEP;
    use super::*;
    use crate::testing::Rng;

    fn capacities(cache: &Cache) -> Vec<usize> {
        cache.oldest_first.iter().map(|free| free.block.capacity).collect()
    }

    #[test]
    fn the_cache_keeps_the_newest_blocks_that_its_limits_allow() {
        let mut rng = Rng::new(0);
        for max_steps in [0, 10, 100, 10_000] {
            let max_bytes = max_steps * SIZE_STEP;
            let mut cache = Cache::default();
            // The capacity of each block and when it was freed, oldest first.
            let mut model: Vec<(usize, Instant)> = Vec::new();
            let mut now = Instant::now();
            for _ in 0..500 {
                now += if rng.one_in(150) {
                    MAX_AGE - Duration::from_millis(5)
                } else {
                    Duration::from_millis(1)
                };
                let capacity = (1 + rng.below(12)) * SIZE_STEP;
                if rng.one_in(6) {
                    let fits = |&(size, _): &(usize, Instant)| {
                        size >= capacity && 4 * size <= 5 * capacity
                    };
                    let want = model.iter().rposition(fits).map(|newest| model.remove(newest).0);
                    assert_eq!(cache.take(capacity).map(|block| block.capacity), want);
                } else {
                    cache.insert(Block::map(capacity).unwrap(), now);
                    model.push((capacity, now));
                }
                cache.evict(max_bytes, now);
                model.retain(|&(_, freed_at)| now - freed_at < MAX_AGE);
                let total =
                    |model: &[(usize, Instant)]| model.iter().map(|block| block.0).sum::<usize>();
                while model.len() > MAX_CACHED_BLOCKS || total(&model) > max_bytes {
                    model.remove(0);
                }
                assert_eq!(
                    capacities(&cache),
                    model.iter().map(|block| block.0).collect::<Vec<_>>()
                );
                assert_eq!(cache.bytes(), total(&model));
            }
        }
    }
}
