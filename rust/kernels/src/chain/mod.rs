//! An accumulator machine that runs a chain of float32 ops in vector registers.
//!
//! For each block of 8 or 16 vectors it walks the instructions, and the block stays in registers
//! from its load to its store. One branch per instruction per block is all that interpreting costs,
//! which is why fusion needs no compiler. Each instruction gives the bits of its slice kernel.

use crate::vector::{Vector, VectorBody, prefetch};
use crate::{Elem, Isa};

/// How many bytes past the block `Fetch` prefetches.
const PREFETCH_DISTANCE: usize = 32 << 10;

/// What an instruction does to the accumulator `x`, with `y` from its slot.
///
/// `Load` and `Store` convert from and to the slot's type. `Stream` is a store past the cache. The
/// `K` forms read one float32 for all lanes, and the `R` forms swap the operands. `Fetch` only
/// warms the cache with float32 that come later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Code {
    LoadF32, LoadF16, LoadBf16, LoadU8, LoadI8, LoadU16, LoadI16, LoadE4M3, LoadE5M2, LoadK,
    StoreF32, StoreF16, StoreBf16, StoreU8, StoreI8, StoreE4M3, StreamF32, StreamF16, StreamBf16,
    Add, Sub, SubR, Mul, Div, DivR, Min, MinR, Max, MaxR,
    AddK, SubK, SubRK, MulK, DivK, DivRK, MinK, MaxK,
    Square, Neg, Abs, Sqrt, Round, Fetch,
}

impl Code {
    /// The instruction that loads an element type, if there is one.
    pub fn load(elem: Elem) -> Option<Code> {
        Some(match elem {
            Elem::F32 => Code::LoadF32,
            Elem::F16 => Code::LoadF16,
            Elem::Bf16 => Code::LoadBf16,
            Elem::U8 => Code::LoadU8,
            Elem::I8 => Code::LoadI8,
            Elem::U16 => Code::LoadU16,
            Elem::I16 => Code::LoadI16,
            Elem::E4M3 => Code::LoadE4M3,
            Elem::E5M2 => Code::LoadE5M2,
            _ => return None,
        })
    }

    /// The instruction that stores an element type, if there is one.
    pub fn store(elem: Elem) -> Option<Code> {
        Some(match elem {
            Elem::F32 => Code::StoreF32,
            Elem::F16 => Code::StoreF16,
            Elem::Bf16 => Code::StoreBf16,
            Elem::U8 => Code::StoreU8,
            Elem::I8 => Code::StoreI8,
            Elem::E4M3 => Code::StoreE4M3,
            _ => return None,
        })
    }

    /// The streaming form of a store, if there is one.
    pub fn streamed(self) -> Option<Code> {
        Some(match self {
            Code::StoreF32 => Code::StreamF32,
            Code::StoreF16 => Code::StreamF16,
            Code::StoreBf16 => Code::StreamBf16,
            _ => return None,
        })
    }

    /// The form of a binary op with its operands swapped, if there is one.
    pub fn swapped(self) -> Option<Code> {
        use Code::*;
        Some(match self {
            Add | Mul | AddK | MulK => self,
            Sub => SubR,
            Div => DivR,
            Min => MinR,
            Max => MaxR,
            SubK => SubRK,
            DivK => DivRK,
            _ => return None,
        })
    }

    /// The `K` form of a binary op. `None` for a unary one.
    pub fn uniform(self) -> Option<Code> {
        use Code::*;
        Some(match self {
            Add => AddK,
            Sub => SubK,
            Mul => MulK,
            Div => DivK,
            Min => MinK,
            Max => MaxK,
            _ => return None,
        })
    }
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instr {
    /// The operation.
    pub code: Code,
    /// An index into the slots. Unary ops ignore what is there.
    pub slot: u32,
}

/// Runs `chain` over `len` elements.
///
/// # Safety
///
/// Each instruction's slot must exist, and point at `len` elements of the type that it names (one
/// float32 for the `K` forms), writable for a store. Slots that overlap must be equal and of one
/// width. Call [`crate::copy::fence`] before the target of a `Stream` is touched again.
pub unsafe fn run(isa: Isa, chain: &[Instr], slots: &[*mut u8], len: usize) {
    debug_assert!(chain.iter().all(|instr| (instr.slot as usize) < slots.len()));
    // SAFETY: the machine touches only `len` elements of each instruction's slot, and `isa` proves
    // that the processor has these vectors.
    unsafe { isa.vectorise::<Job, Machine>()(Job { chain, slots, len }) }
}

#[derive(Clone, Copy)]
struct Job<'a> {
    chain: &'a [Instr],
    slots: &'a [*mut u8],
    len: usize,
}

/// Walks a run in blocks: as many vectors as half the registers hold, then pairs, then single vectors.
struct Machine;

impl VectorBody<Job<'_>> for Machine {
    #[inline(always)]
    unsafe fn run<V: Vector, const N: usize>(job: Job) {
        let mut at = 0;
        // SAFETY: each block lies within `len`.
        unsafe {
            while job.len - at >= N * V::LANES {
                block::<V, N, true>(job, at, 0);
                at += N * V::LANES;
            }
            while job.len - at >= 2 * V::LANES {
                block::<V, 2, true>(job, at, 0);
                at += 2 * V::LANES;
            }
            while at < job.len {
                block::<V, 1, false>(job, at, (job.len - at).min(V::LANES));
                at += V::LANES;
            }
        }
    }
}

/// Runs the chain from element `at`: over `N` vectors if `WHOLE`, or else over `part` lanes of one.
///
/// # Safety
///
/// `job` meets the contract of [`run`], and those elements lie within its `len`.
#[inline(always)]
unsafe fn block<V: Vector, const N: usize, const WHOLE: bool>(job: Job, at: usize, part: usize) {
    // SAFETY: `run`'s contract covers each slot from `at` to the end of the block. A partial vector
    // goes through `padded`, and a stream is used only where it is aligned.
    unsafe {
        let mut x = [V::splat(0.0); N];
        for &Instr { code, slot } in job.chain {
            let slot = *job.slots.get_unchecked(slot as usize);
            // Unrolled by hand, since one loop left rolled would move all of `x` to memory.
            macro_rules! each {
                (|$i:ident| $body:expr) => {
                    each!(@ $i, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
                };
                (@ $i:ident, $body:expr, $($index:literal)+) => {{
                    $(if $index < N {
                        let $i = $index % N;
                        $body;
                    })+
                }};
            }
            // Vector `$i` of the block in the slot.
            macro_rules! read {
                ($load:ident, $width:literal, $i:expr) => {{
                    let from = slot.add(at * $width).add($i * V::LANES * $width);
                    if WHOLE {
                        V::$load(from)
                    } else {
                        let mut padded = [0u8; 64];
                        from.copy_to_nonoverlapping(padded.as_mut_ptr(), part * $width);
                        V::$load(padded.as_ptr())
                    }
                }};
            }
            macro_rules! store {
                ($store:ident, $width:literal) => {{
                    let to = slot.add(at * $width);
                    if WHOLE {
                        each!(|i| x[i].$store::<false>(to.add(i * V::LANES * $width)))
                    } else {
                        let mut padded = [0u8; 64];
                        x[0].$store::<false>(padded.as_mut_ptr());
                        to.copy_from_nonoverlapping(padded.as_ptr(), part * $width);
                    }
                }};
            }
            macro_rules! stream {
                ($store:ident, $width:literal) => {{
                    let to = slot.add(at * $width);
                    if N > 2 && to.addr().is_multiple_of(V::LANES * $width) {
                        each!(|i| x[i].$store::<true>(to.add(i * V::LANES * $width)))
                    } else {
                        store!($store, $width)
                    }
                }};
            }
            // A binary op with the slot's vectors as `y`.
            macro_rules! binary {
                (|$x:ident, $y:ident| $body:expr) => {
                    each!(|i| {
                        let $x = x[i];
                        let $y = read!(load_f32, 4, i);
                        x[i] = $body
                    })
                };
            }
            // A binary op with the slot's one float32 in every lane of `y`.
            macro_rules! binary_k {
                (|$x:ident, $y:ident| $body:expr) => {{
                    let $y = V::splat(slot.cast::<f32>().read_unaligned());
                    each!(|i| {
                        let $x = x[i];
                        x[i] = $body
                    })
                }};
            }
            match code {
                Code::LoadF32 => each!(|i| x[i] = read!(load_f32, 4, i)),
                Code::LoadF16 => each!(|i| x[i] = read!(load_f16, 2, i)),
                Code::LoadBf16 => each!(|i| x[i] = read!(load_bf16, 2, i)),
                Code::LoadU8 => each!(|i| x[i] = read!(load_u8, 1, i)),
                Code::LoadI8 => each!(|i| x[i] = read!(load_i8, 1, i)),
                Code::LoadU16 => each!(|i| x[i] = read!(load_u16, 2, i)),
                Code::LoadI16 => each!(|i| x[i] = read!(load_i16, 2, i)),
                Code::LoadE4M3 => each!(|i| x[i] = read!(load_e4m3, 1, i)),
                Code::LoadE5M2 => each!(|i| x[i] = read!(load_e5m2, 1, i)),
                Code::StoreF32 => store!(store_f32, 4),
                Code::StoreF16 => store!(store_f16, 2),
                Code::StoreBf16 => store!(store_bf16, 2),
                Code::StoreU8 => store!(store_u8, 1),
                Code::StoreI8 => store!(store_i8, 1),
                Code::StoreE4M3 => store!(store_e4m3, 1),
                Code::Fetch => {
                    // A cache line holds 16 float32.
                    for line in 0..N * V::LANES / 16 {
                        prefetch::<false>(
                            slot.wrapping_add(4 * at + 64 * line + PREFETCH_DISTANCE),
                        );
                    }
                }
                Code::StreamF32 => stream!(store_f32, 4),
                Code::StreamF16 => stream!(store_f16, 2),
                Code::StreamBf16 => stream!(store_bf16, 2),
                Code::Add => binary!(|x, y| x.add(y)),
                Code::Sub => binary!(|x, y| x.sub(y)),
                Code::SubR => binary!(|x, y| y.sub(x)),
                Code::Mul => binary!(|x, y| x.mul(y)),
                Code::Div => binary!(|x, y| x.div(y)),
                Code::DivR => binary!(|x, y| y.div(x)),
                Code::Min => binary!(|x, y| x.at_most(y).or_nan(y)),
                Code::MinR => binary!(|x, y| y.at_most(x).or_nan(x)),
                Code::Max => binary!(|x, y| x.at_least(y).or_nan(y)),
                Code::MaxR => binary!(|x, y| y.at_least(x).or_nan(x)),
                Code::AddK => binary_k!(|x, y| x.add(y)),
                Code::SubK => binary_k!(|x, y| x.sub(y)),
                Code::SubRK => binary_k!(|x, y| y.sub(x)),
                Code::MulK => binary_k!(|x, y| x.mul(y)),
                Code::DivK => binary_k!(|x, y| x.div(y)),
                Code::DivRK => binary_k!(|x, y| y.div(x)),
                Code::MinK if !slot.cast::<f32>().read_unaligned().is_nan() => {
                    binary_k!(|x, y| x.at_most(y))
                }
                Code::MaxK if !slot.cast::<f32>().read_unaligned().is_nan() => {
                    binary_k!(|x, y| x.at_least(y))
                }
                // The least or greatest of anything and NaN is that NaN.
                Code::LoadK | Code::MinK | Code::MaxK => binary_k!(|_x, y| y),
                Code::Square => each!(|i| x[i] = x[i].mul(x[i])),
                Code::Neg => each!(|i| x[i] = x[i].neg()),
                Code::Abs => each!(|i| x[i] = x[i].abs()),
                Code::Sqrt => each!(|i| x[i] = x[i].sqrt()),
                Code::Round => each!(|i| x[i] = x[i].round()),
            }
        }
    }
}
