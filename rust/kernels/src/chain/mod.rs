//! An accumulator machine that runs a chain of ops in vector registers.
//!
//! For each block of 8 or 16 vectors it walks the instructions, and the block stays in registers
//! from its load to its store. One branch per instruction per block is all that interpreting costs,
//! which is why fusion needs no compiler. Each instruction gives the bits of its slice kernel.

mod instr;
mod machine;
mod streams;

pub use crate::vector::LaneType;
pub use instr::{Code, Instr};
pub use machine::BLOCK_BYTES;
pub use streams::{PREFETCH_DISTANCE, Streams};

use crate::Isa;
use machine::{Job, Machine};

/// Runs `chain` over `len` elements, with an accumulator of type `lane`, and prefetches `streams`.
///
/// # Safety
///
/// Each slot of an instruction must exist, and point at `len` elements of the type that the
/// instruction names, writable for a store. A `K` form's needs one element, and a local one
/// [`BLOCK_BYTES`]. Slots that overlap must be equal and of one width. Call [`crate::copy::fence`]
/// before the target of a `Stream` is touched again.
///
/// # Panics
///
/// If `lane` does not have one of the instructions, or a stream's slot does not exist.
pub unsafe fn run(
    isa: Isa,
    lane: LaneType,
    chain: &[Instr],
    streams: &Streams,
    slots: &[*mut u8],
    len: usize,
) {
    debug_assert!(chain.iter().all(|instr| (instr.slot as usize) < slots.len()));
    let machine = match lane {
        LaneType::F32 => isa.vectorise::<Job, Machine<f32>>(),
        LaneType::F64 => isa.vectorise::<Job, Machine<f64>>(),
        LaneType::I32 => isa.vectorise::<Job, Machine<i32>>(),
        LaneType::I64 => isa.vectorise::<Job, Machine<i64>>(),
    };
    // SAFETY: the machine touches only `len` elements of each instruction's slots, and `isa` proves
    // that the processor has these vectors.
    unsafe { machine(Job { chain, streams, slots, len }) }
}
