//! The loop that interprets a chain.

use super::instr::{Code, Instr};
use super::streams::{Prefetcher, Streams};
use crate::vector::{Comparison, LaneOp, LaneType, Vector, VectorBody};
use std::marker::PhantomData;

/// The most bytes in a block.
pub const BLOCK_BYTES: usize = 1024;
/// The most bytes in a block of a chain that prefetches. A longer one leaves the memory idle for
/// part of each turn.
const STREAMED_BLOCK_BYTES: usize = 512;
/// A shorter run does not repay a partial vector at its start.
const MIN_ALIGNED_BYTES: usize = 2048;

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub chain: &'a [Instr],
    pub streams: &'a Streams,
    pub slots: &'a [*mut u8],
    pub len: usize,
}

/// A type that the machine computes in.
pub(super) trait Lane: Copy + PartialOrd {
    const TYPE: LaneType;
    const IS_F32: bool = matches!(Self::TYPE, LaneType::F32);
    const IS_FLOAT: bool = matches!(Self::TYPE, LaneType::F32 | LaneType::F64);
    const IS_INTEGER: bool = !Self::IS_FLOAT;
}

macro_rules! lanes {
    ($($T:ty: $variant:ident),+) => {$(
        impl Lane for $T {
            const TYPE: LaneType = LaneType::$variant;
        }
    )+};
}
lanes!(f32: F32, f64: F64, i32: I32, i64: I64);

/// Whether the element at `from`, which must be readable, is NaN.
#[inline(always)]
unsafe fn is_nan<T: Lane>(from: *const u8) -> bool {
    // SAFETY: the element is readable, and any bits are a value of `T`.
    let value = unsafe { from.cast::<T>().read_unaligned() };
    value.partial_cmp(&value).is_none()
}

/// The elements to take first, so that the chain's last store falls on whole vectors from there on.
/// A store that straddles cache lines costs two, and cannot be streamed.
#[inline(always)]
fn unaligned_head<T: Lane, V: Vector>(job: Job) -> usize {
    if job.len * size_of::<T>() < MIN_ALIGNED_BYTES {
        return 0;
    }
    let is_store =
        |instr: &&Instr| matches!(instr.code, Code::Store | Code::Stream) && !instr.is_local;
    let Some(store) = job.chain.iter().rfind(is_store) else { return 0 };
    job.slots[store.slot as usize].addr().wrapping_neg() % size_of::<V>() / size_of::<T>()
}

/// Walks a run in blocks: as many vectors as half the registers hold, then eight, then pairs, then
/// single vectors.
pub(super) struct Machine<T>(PhantomData<T>);

impl<T: Lane> VectorBody<Job<'_>> for Machine<T> {
    #[inline(always)]
    unsafe fn run<V: Vector, const N: usize>(job: Job) {
        let lanes = size_of::<V>() / size_of::<T>();
        const { assert!(N * size_of::<V>() <= BLOCK_BYTES) };
        let mut at = unaligned_head::<T, V>(job);
        let streams = job.streams.slots();
        let prefetcher = Prefetcher::new(streams, job.slots);
        let takes_longest = streams.is_empty() || N * size_of::<V>() <= STREAMED_BLOCK_BYTES;
        // SAFETY: each block lies within `len`.
        unsafe {
            if at > 0 {
                block::<T, V, 1, false>(job, 0, at);
            }
            while takes_longest && job.len - at >= N * lanes {
                prefetcher.fetch(at * size_of::<T>(), N * size_of::<V>());
                block::<T, V, N, true>(job, at, 0);
                at += N * lanes;
            }
            while const { N > 8 } && job.len - at >= 8 * lanes {
                prefetcher.fetch(at * size_of::<T>(), 8 * size_of::<V>());
                block::<T, V, 8, true>(job, at, 0);
                at += 8 * lanes;
            }
            while job.len - at >= 2 * lanes {
                block::<T, V, 2, true>(job, at, 0);
                at += 2 * lanes;
            }
            while at < job.len {
                block::<T, V, 1, false>(job, at, (job.len - at).min(lanes));
                at += lanes;
            }
        }
    }
}

/// Runs the chain from element `at`: over `N` vectors if `WHOLE`, or else over `part` lanes of one.
///
/// # Safety
///
/// `job` meets the contract of [`run`](super::run), and those elements lie within its `len`.
#[inline(always)]
unsafe fn block<T: Lane, V: Vector, const N: usize, const WHOLE: bool>(
    job: Job,
    at: usize,
    part: usize,
) {
    let lanes = size_of::<V>() / size_of::<T>();
    let words = part * size_of::<T>() / size_of::<f32>();
    // SAFETY: `run`'s contract covers each slot from `at` to the end of the block. A partial vector is
    // masked or goes through `padded`, and a stream is used only where it is aligned.
    unsafe {
        let mut x = [V::splat(0.0); N];
        for instr in job.chain {
            let slot = *job.slots.get_unchecked(instr.slot as usize);
            // Where the block starts, in a slot of the lanes' own type.
            let start = slot.wrapping_add(if instr.is_local { 0 } else { at * size_of::<T>() });
            // Unrolled by hand, since one loop left rolled would move all of `x` to memory.
            macro_rules! each {
                (|$i:ident| $body:expr) => {
                    each!(@ $i, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
                };
                (@ $i:ident, $body:expr, $($index:literal)+) => {{
                    $(if const { $index < N } {
                        let $i = $index % N;
                        $body;
                    })+
                }};
            }
            // Vector `$i` of a block of the lanes' own type.
            macro_rules! read {
                ($start:expr, $i:expr) => {{
                    let from = $start.add($i * size_of::<V>());
                    if WHOLE { V::load_f32(from) } else { V::load_words(from, words) }
                }};
            }
            // A load from a narrower type.
            macro_rules! widen {
                ($load:ident, $width:literal) => {{
                    let from = slot.add(at * $width);
                    if WHOLE {
                        each!(|i| x[i] = V::$load(from.add(i * lanes * $width)))
                    } else {
                        let mut padded = [0u8; 64];
                        from.copy_to_nonoverlapping(padded.as_mut_ptr(), part * $width);
                        x[0] = V::$load(padded.as_ptr())
                    }
                }};
            }
            macro_rules! store {
                ($store:ident, $width:expr) => {{
                    let to = if $width == size_of::<T>() { start } else { slot.add(at * $width) };
                    if WHOLE {
                        each!(|i| x[i].$store::<false>(to.add(i * lanes * $width)))
                    } else if $width == size_of::<T>() {
                        x[0].store_words(to, words)
                    } else {
                        let mut padded = [0u8; 64];
                        x[0].$store::<false>(padded.as_mut_ptr());
                        to.copy_from_nonoverlapping(padded.as_ptr(), part * $width);
                    }
                }};
            }
            macro_rules! stream {
                ($store:ident, $width:expr) => {{
                    let to = if $width == size_of::<T>() { start } else { slot.add(at * $width) };
                    if N > 2 && to.addr().is_multiple_of(lanes * $width) {
                        each!(|i| x[i].$store::<true>(to.add(i * lanes * $width)))
                    } else {
                        store!($store, $width)
                    }
                }};
            }
            macro_rules! op {
                ($op:ident, $x:expr, $y:expr) => {
                    V::apply(T::TYPE, LaneOp::$op, $x, $y)
                };
            }
            macro_rules! unary {
                ($op:ident) => {
                    each!(|i| x[i] = op!($op, x[i], x[i]))
                };
            }
            // A binary op with the slot's vectors as `y`.
            macro_rules! binary {
                (|$x:ident, $y:ident| $body:expr) => {
                    each!(|i| {
                        let $x = x[i];
                        let $y = read!(start, i);
                        x[i] = $body
                    })
                };
            }
            // A binary op with the slot's one element in every lane of `y`.
            macro_rules! binary_k {
                (|$x:ident, $y:ident| $body:expr) => {{
                    let $y = V::broadcast(T::TYPE, slot);
                    each!(|i| {
                        let $x = x[i];
                        x[i] = $body
                    })
                }};
            }
            // A choice between the accumulator and the slot, by a comparison of two other slots.
            macro_rules! choose {
                ($comparison:ident, |$x:ident, $y:ident| $then:ident else $otherwise:ident) => {{
                    let left = job.slots[instr.compared[0] as usize].add(at * size_of::<T>());
                    let right = job.slots[instr.compared[1] as usize].add(at * size_of::<T>());
                    each!(|i| {
                        let $x = x[i];
                        let $y = read!(start, i);
                        let sides = [read!(left, i), read!(right, i)];
                        x[i] = V::choose(T::TYPE, Comparison::$comparison, sides, $then, $otherwise)
                    })
                }};
            }
            use Code::*;
            match instr.code {
                Load => each!(|i| x[i] = read!(start, i)),
                Store => store!(store_f32, size_of::<T>()),
                Stream => stream!(store_f32, size_of::<T>()),
                Add => binary!(|x, y| op!(Add, x, y)),
                Sub => binary!(|x, y| op!(Sub, x, y)),
                SubR => binary!(|x, y| op!(Sub, y, x)),
                Mul => binary!(|x, y| op!(Mul, x, y)),
                Min => binary!(|x, y| op!(OrNan, op!(AtMost, x, y), y)),
                MinR => binary!(|x, y| op!(OrNan, op!(AtMost, y, x), x)),
                Max => binary!(|x, y| op!(OrNan, op!(AtLeast, x, y), y)),
                MaxR => binary!(|x, y| op!(OrNan, op!(AtLeast, y, x), x)),
                AddK => binary_k!(|x, y| op!(Add, x, y)),
                SubK => binary_k!(|x, y| op!(Sub, x, y)),
                SubRK => binary_k!(|x, y| op!(Sub, y, x)),
                MulK => binary_k!(|x, y| op!(Mul, x, y)),
                MinK if !is_nan::<T>(slot) => binary_k!(|x, y| op!(AtMost, x, y)),
                MaxK if !is_nan::<T>(slot) => binary_k!(|x, y| op!(AtLeast, x, y)),
                // The least or greatest of anything and NaN is that NaN.
                LoadK | MinK | MaxK => binary_k!(|_x, y| y),
                Square => unary!(Mul),
                Neg => unary!(Neg),
                Abs => unary!(Abs),
                TakeIfLess => choose!(Less, |x, y| y else x),
                TakeIfLessEqual => choose!(LessEqual, |x, y| y else x),
                TakeIfEqual => choose!(Equal, |x, y| y else x),
                KeepIfLess => choose!(Less, |x, y| x else y),
                KeepIfLessEqual => choose!(LessEqual, |x, y| x else y),
                KeepIfEqual => choose!(Equal, |x, y| x else y),

                Div if T::IS_FLOAT => binary!(|x, y| op!(Div, x, y)),
                DivR if T::IS_FLOAT => binary!(|x, y| op!(Div, y, x)),
                DivK if T::IS_FLOAT => binary_k!(|x, y| op!(Div, x, y)),
                DivRK if T::IS_FLOAT => binary_k!(|x, y| op!(Div, y, x)),
                Sqrt if T::IS_FLOAT => unary!(Sqrt),
                Round if T::IS_FLOAT => unary!(Round),

                And if T::IS_INTEGER => binary!(|x, y| op!(And, x, y)),
                Or if T::IS_INTEGER => binary!(|x, y| op!(Or, x, y)),
                Xor if T::IS_INTEGER => binary!(|x, y| op!(Xor, x, y)),
                Shl if T::IS_INTEGER => binary!(|x, y| op!(Shl, x, y)),
                Shr if T::IS_INTEGER => binary!(|x, y| op!(Shr, x, y)),
                ShrUnsigned if T::IS_INTEGER => binary!(|x, y| op!(ShrUnsigned, x, y)),
                AndK if T::IS_INTEGER => binary_k!(|x, y| op!(And, x, y)),
                OrK if T::IS_INTEGER => binary_k!(|x, y| op!(Or, x, y)),
                XorK if T::IS_INTEGER => binary_k!(|x, y| op!(Xor, x, y)),
                ShlK if T::IS_INTEGER => binary_k!(|x, y| op!(Shl, x, y)),
                ShrK if T::IS_INTEGER => binary_k!(|x, y| op!(Shr, x, y)),
                ShrUnsignedK if T::IS_INTEGER => binary_k!(|x, y| op!(ShrUnsigned, x, y)),

                LoadF16 if T::IS_F32 => widen!(load_f16, 2),
                LoadBf16 if T::IS_F32 => widen!(load_bf16, 2),
                LoadU8 if T::IS_F32 => widen!(load_u8, 1),
                LoadI8 if T::IS_F32 => widen!(load_i8, 1),
                LoadU16 if T::IS_F32 => widen!(load_u16, 2),
                LoadI16 if T::IS_F32 => widen!(load_i16, 2),
                LoadE4M3 if T::IS_F32 => widen!(load_e4m3, 1),
                LoadE5M2 if T::IS_F32 => widen!(load_e5m2, 1),
                StoreF16 if T::IS_F32 => store!(store_f16, 2),
                StoreBf16 if T::IS_F32 => store!(store_bf16, 2),
                StoreU8 if T::IS_F32 => store!(store_u8, 1),
                StoreI8 if T::IS_F32 => store!(store_i8, 1),
                StoreE4M3 if T::IS_F32 => store!(store_e4m3, 1),
                StreamF16 if T::IS_F32 => stream!(store_f16, 2),
                StreamBf16 if T::IS_F32 => stream!(store_bf16, 2),
                _ => unreachable!("a chain has an instruction that its lanes lack"),
            }
        }
    }
}
