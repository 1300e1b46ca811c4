//! Checks buffers, and caches that no other test shares.

use super::block::SIZE_STEP;
use super::*;
use crate::testing::Rng;

fn bytes_of(buffer: &mut Buffer, len: usize) -> &mut [u8] {
    // SAFETY: every caller made the buffer zeroed, with `len` bytes, and it is borrowed exclusively.
    unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), len) }
}

fn capacities(cache: &Cache) -> Vec<usize> {
    cache.oldest_first.iter().map(|free| free.block.capacity).collect()
}

#[test]
fn a_zeroed_buffer_is_aligned_and_zero_even_when_it_is_reused() {
    for len in [0, 1, 63, LARGE - 1, LARGE, LARGE + 1, HUGE_PAGE - 1, HUGE_PAGE, HUGE_PAGE + 1] {
        let zeros = vec![0; len];
        for _ in 0..3 {
            let mut buffer = Buffer::zeroed("test", len).unwrap();
            assert!(buffer.ptr().addr().is_multiple_of(ALIGN), "{len}");
            assert!(*bytes_of(&mut buffer, len) == zeros, "{len}");
            bytes_of(&mut buffer, len).fill(0xff);
        }
    }
}

#[test]
fn a_huge_buffer_starts_on_a_huge_page() {
    let buffer = Buffer::pages(HUGE_PAGE + 1, Contents::Any).unwrap();
    assert!(buffer.ptr().addr().is_multiple_of(HUGE_PAGE));
}

#[test]
fn a_capacity_wastes_little() {
    let mut rng = Rng::new(1);
    for _ in 0..10_000 {
        let bytes = 2 * LARGE + rng.below(40 * HUGE_PAGE);
        let capacity = block::capacity_for(bytes).unwrap();
        assert!((bytes..=bytes + bytes / 16).contains(&capacity), "{bytes}: {capacity}");
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [1 << 60, isize::MAX as usize] {
        assert!(matches!(Buffer::uninit("test", len), Err(crate::Error::Memory(_))));
    }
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
                let fits =
                    |&(size, _): &(usize, Instant)| size >= capacity && 4 * size <= 5 * capacity;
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
            assert_eq!(capacities(&cache), model.iter().map(|block| block.0).collect::<Vec<_>>());
            assert_eq!(cache.bytes(), total(&model));
        }
    }
}
