//! The loop for elementwise formulas that are long, or that hold only for the usual operands.
//!
//! It runs whole vectors alone, and pads the last one, since a scalar tail of such a formula costs as
//! much as hundreds of elements. Operands for which the formula does not hold are redone one at a time,
//! so a result never depends on its neighbours.

use crate::isa::{Body, Isa};
use crate::kernel::{Kernel, Run};
use std::mem::MaybeUninit;

/// The bytes of an operand that are checked together.
const CHUNK_BYTES: usize = 3072;
/// The vector loop takes a multiple of this many elements.
const BLOCK: usize = 16;

/// An op on one or two numbers of one type. Its methods must be `#[inline(always)]`. With one operand,
/// `b` is `a`.
pub(crate) trait Formula {
    type Number: Copy;
    const ARITY: usize;

    /// The result, if the operands are [usual](Self::is_usual), and anything otherwise.
    fn usual<const FMA: bool>(a: Self::Number, b: Self::Number) -> Self::Number;

    #[inline(always)]
    fn is_usual<const FMA: bool>(_a: Self::Number, _b: Self::Number) -> bool {
        true
    }

    /// The result for the other operands.
    fn unusual(_a: Self::Number, _b: Self::Number) -> Self::Number {
        unreachable!("the formula holds for all operands")
    }

    /// The position of an operand that is often a constant, if much of the work depends on it alone.
    /// A second loop is compiled, from which the compiler hoists that work.
    const OFTEN_CONSTANT: Option<usize> = None;

    /// What [`usual`](Self::usual) gives, in the form that is best for that second loop.
    #[inline(always)]
    fn with_constant<const FMA: bool>(a: Self::Number, b: Self::Number) -> Self::Number {
        Self::usual::<FMA>(a, b)
    }
}

impl Isa {
    /// The kernel that applies `F` to each element.
    pub(crate) fn map<F: Formula>(self) -> Kernel {
        self.compile::<Run, Map<F>>()
    }
}

struct Map<F>(F);

#[repr(align(64))]
struct Buffer<T, const LEN: usize>(MaybeUninit<[T; LEN]>);

impl<F: Formula> Body<Run> for Map<F> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(run: Run) {
        let mut padded = [const { Buffer::<F::Number, BLOCK>(MaybeUninit::uninit()) }; 2];
        let mut staged = Buffer::<u8, CHUNK_BYTES>(MaybeUninit::uninit());
        let staged = staged.0.as_mut_ptr().cast::<F::Number>();
        let starts = [run.args[0], run.args[F::ARITY - 1]];
        let is_in_place = starts.contains(&run.out.cast_const());
        let chunk = CHUNK_BYTES / size_of::<F::Number>();
        let mut done = 0;
        while done < run.len {
            let left = run.len - done;
            let is_tail = left < BLOCK;
            let len = if is_tail { left } else { left.min(chunk) / BLOCK * BLOCK };
            // SAFETY: `Kernel`'s contract covers `len` elements from `done` on, in the inputs and the
            // output. A tail is copied to whole blocks. Results are staged, in a buffer with room for a
            // chunk, if there are more than `len` or if they would overwrite an operand.
            unsafe {
                let out = run.out.cast::<F::Number>().add(done);
                let mut args = [starts[0].cast::<F::Number>().add(done); 2];
                args[1] = starts[1].cast::<F::Number>().add(done);
                if is_tail {
                    for (arg, buffer) in args.iter_mut().zip(&mut padded).take(F::ARITY) {
                        let block = buffer.0.write([arg.read_unaligned(); BLOCK]).as_mut_ptr();
                        copy(*arg, block, len);
                        *arg = block;
                    }
                    args[1] = args[F::ARITY - 1];
                }
                let is_staged = is_tail || is_in_place;
                let results = if is_staged { staged } else { out };
                map_blocks::<F, FMA>(args, results, len.div_ceil(BLOCK));
                if is_staged {
                    copy(staged, out, len);
                }
            }
            done += len;
        }
    }
}

/// Copies `len` elements that may be misaligned.
///
/// # Safety
///
/// `from` may be read and `to` written for that many, and they are apart.
#[inline(always)]
unsafe fn copy<T>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: these are the bytes of the `len` elements, and bytes need no alignment.
    unsafe { from.cast::<u8>().copy_to_nonoverlapping(to.cast(), len * size_of::<T>()) }
}

/// Applies `F` to some whole blocks, of which there is at least one.
///
/// # Safety
///
/// Both of `args` may be read, and `out` written, for that many blocks. `out` is apart from both.
#[inline(always)]
unsafe fn map_blocks<F: Formula, const FMA: bool>(
    args: [*const F::Number; 2],
    out: *mut F::Number,
    blocks: usize,
) {
    debug_assert!(blocks > 0);
    let len = blocks * BLOCK;
    // SAFETY: every index below is under `len`, for which both operands may be read.
    let read = |arg: usize, index: usize| unsafe { args[arg].add(index).read_unaligned() };
    // SAFETY: every index below is under `len`, for which the output may be written.
    let write = |index: usize, value: F::Number| unsafe { out.add(index).write_unaligned(value) };

    let mut all_usual = true;
    // SAFETY: either operand has `len` elements, and `len` is not 0.
    match F::OFTEN_CONSTANT.filter(|&arg| unsafe { is_constant(args[arg], len) }) {
        Some(arg) => {
            let constant = read(arg, 0);
            for index in 0..len {
                let a = if arg == 0 { constant } else { read(0, index) };
                let b = if arg == 1 { constant } else { read(1, index) };
                all_usual &= F::is_usual::<FMA>(a, b);
                write(index, F::with_constant::<FMA>(a, b));
            }
        }
        None => {
            for index in 0..len {
                let a = read(0, index);
                let b = read(1, index);
                all_usual &= F::is_usual::<FMA>(a, b);
                write(index, F::usual::<FMA>(a, b));
            }
        }
    }
    if !all_usual {
        for index in 0..len {
            if !F::is_usual::<FMA>(read(0, index), read(1, index)) {
                write(index, F::unusual(read(0, index), read(1, index)));
            }
        }
    }
}

/// Whether `len` numbers all have the same bits.
///
/// # Safety
///
/// That many may be read at `start`, and there is at least one.
#[inline(always)]
unsafe fn is_constant<T>(start: *const T, len: usize) -> bool {
    // SAFETY: a number has no padding, so these are `len` numbers' initialised bytes.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), len * size_of::<T>()) };
    bytes[size_of::<T>()..] == bytes[..bytes.len() - size_of::<T>()]
}
