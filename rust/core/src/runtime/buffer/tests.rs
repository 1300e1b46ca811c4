//! Checks the alignment, contents and sizes of buffers.

use super::block::HUGE_PAGE;
use super::*;
use crate::testing::Rng;

fn bytes_of(buffer: &mut Buffer, len: usize) -> &mut [u8] {
    // SAFETY: every caller made the buffer zeroed, with `len` bytes, and it is borrowed exclusively.
    unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), len) }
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
        assert!((bytes..=bytes + bytes / 10).contains(&capacity), "{bytes}: {capacity}");
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [1 << 60, isize::MAX as usize] {
        assert!(matches!(Buffer::uninit("test", len), Err(crate::Error::Memory(_))));
    }
}
