//! Copies and fills long runs of bytes a cache line at a time, with aligned vector stores.
//!
//! The C library takes `rep movsb` for long runs, which on some AMD processors is many times slower at
//! some offsets. The compiler's own loops do not align their stores.

use crate::isa::Isa;
use crate::output::{Output, Tally};
use crate::safe_kernel::SafeKernel;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

const LINE: usize = 64;
/// A shorter run is not worth aligning.
const MIN_BYTES: usize = 4 * LINE;
/// From this length on `memset` is quicker, since it has no source and does not read the destination.
const MIN_MEMSET_BYTES: usize = 16 << 10;

/// Calls `store` with the offsets of lines that cover a run of more than a line. The offsets are
/// multiples of `width`, as `bytes` is. The first and last lines overlap their neighbours.
#[inline(always)]
fn each_line(start: *mut u8, bytes: usize, width: usize, store: impl Fn(usize)) {
    debug_assert!(bytes > LINE && bytes.is_multiple_of(width) && LINE.is_multiple_of(width));
    store(0);
    let mut at = (LINE - start.addr() % LINE) / width * width;
    while at + LINE < bytes {
        store(at);
        // This emits nothing, and stops the compiler from making the loop a call of the C library.
        compiler_fence(Ordering::SeqCst);
        at += LINE;
    }
    store(bytes - LINE);
}

/// Copies bytes in the vectors of the caller's instruction set.
///
/// # Safety
///
/// As [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy_run(dst: *mut u8, src: *const u8, bytes: usize) {
    // SAFETY: both runs have `bytes` bytes and are apart, and each line is within them.
    unsafe {
        if bytes < MIN_BYTES {
            return dst.copy_from_nonoverlapping(src, bytes);
        }
        each_line(dst, bytes, 1, |at| dst.add(at).copy_from_nonoverlapping(src.add(at), LINE));
    }
}

/// Writes `count` copies of a value in the vectors of the caller's instruction set.
///
/// # Safety
///
/// There is room for them at `dst`, which need not be aligned. The size of `T` divides 64.
#[inline(always)]
pub(crate) unsafe fn fill_run<T: Copy>(dst: *mut u8, value: T, count: usize) {
    let repeat_at = |start: *mut u8, count: usize| {
        for index in 0..count {
            // SAFETY: both callers below give the room for `count` values.
            unsafe { start.cast::<T>().add(index).write_unaligned(value) };
        }
    };
    let bytes = count * size_of::<T>();
    // For single bytes the compiler makes that loop a `memset`.
    if bytes < MIN_BYTES || (size_of::<T>() == 1 && bytes >= MIN_MEMSET_BYTES) {
        return repeat_at(dst, count);
    }
    let mut line = MaybeUninit::<[u8; LINE]>::uninit();
    let line = line.as_mut_ptr().cast::<u8>();
    repeat_at(line, LINE / size_of::<T>());
    // SAFETY: the values fill the local line, and each copy of it is within the run.
    let store = |at: usize| unsafe { dst.add(at).copy_from_nonoverlapping(line, LINE) };
    each_line(dst, bytes, size_of::<T>(), store);
}

/// Writes a copy of `bytes`.
#[inline]
pub fn write(isa: Isa, bytes: &[u8], out: &mut Output<u8>) {
    if bytes.len() < MIN_BYTES { out.write_slice(bytes) } else { isa.run(Write { bytes, out }) }
}

struct Write<'a, 'o> {
    bytes: &'a [u8],
    out: &'a mut Output<'o, u8>,
}

impl SafeKernel for Write<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Write { bytes, out } = self;
        let target = out.spare()[..bytes.len()].as_mut_ptr().cast();
        // SAFETY: the target has room for the bytes, and a unique borrow cannot overlap a shared one.
        unsafe {
            copy_run(target, bytes.as_ptr(), bytes.len());
            out.advance(bytes.len());
        }
    }
}

/// Writes `count` copies of `item`.
#[inline]
pub fn fill(isa: Isa, item: &[u8], count: usize, out: &mut Output<u8>) {
    isa.run(Fill { item, count, out })
}

/// Fills memory that already has values with copies of `item`.
pub fn overwrite(isa: Isa, item: &[u8], target: &mut [u8]) {
    let count = target.len() / item.len();
    // SAFETY: the layouts are the same, and only initialised bytes are written to the slots.
    let slots = unsafe { &mut *(std::ptr::from_mut(target) as *mut [MaybeUninit<u8>]) };
    fill(isa, item, count, &mut Output::new(slots, &Tally::default()))
}

struct Fill<'a, 'o> {
    item: &'a [u8],
    count: usize,
    out: &'a mut Output<'o, u8>,
}

impl SafeKernel for Fill<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Fill { item, count, out } = self;
        let bytes = count.checked_mul(item.len()).expect("the copies fit in memory");
        let target = out.spare()[..bytes].as_mut_ptr().cast::<u8>();
        // SAFETY: the item has the size of `T`, and the target has room for `count` of those.
        let filled = by_width!(item.len(), T => unsafe {
            fill_run(target, item.as_ptr().cast::<T>().read_unaligned(), count);
            out.advance(bytes);
        });
        if filled.is_none() {
            for _ in 0..count {
                out.write_slice(item);
            }
        }
    }
}
