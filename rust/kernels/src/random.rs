//! The Philox 4×32-10 generator (Salmon, Moraes, Dror and Shaw, 2011). Each 128-bit block is a
//! function of the key and its own number alone, so any thread or device can make any block.

#[macro_use]
mod batch;
pub mod gamma;
pub mod order;
pub mod poisson;

use crate::isa::Isa;
use crate::kernel::{Elem, Kernel, Run};
use crate::math;
use crate::output::{Output, initialise};
use crate::plain::{Plain, cast};
use crate::safe_kernel::SafeKernel;
use std::mem::MaybeUninit;
use std::ops::{Add, Mul, Sub};

/// The size of a block.
pub const BLOCK_BYTES: usize = 16;
const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_INCREMENTS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const LOW_HALF: u64 = 0xffff_ffff;
/// Numbers are made this many at a time, in buffers that stay in the first cache.
const BATCH: usize = 256;

/// The high half of Philox's counter. A number that needs several blocks takes one position of its
/// stream, and tells its blocks apart by their tags, so it never moves the numbers after it.
#[derive(Clone, Copy)]
struct Tag {
    /// Which of a distribution's ingredients the block is for.
    part: u32,
    /// How many of its candidates have been rejected.
    attempt: u32,
}

const UNTAGGED: Tag = Tag { part: 0, attempt: 0 };

/// The blocks for a key, from some block on.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Stream {
    pub key: u64,
    pub first_block: u64,
}

impl Stream {
    /// The stream that starts `blocks` later.
    #[inline(always)]
    pub fn skip(self, blocks: usize) -> Stream {
        Stream { first_block: self.first_block.wrapping_add(blocks as u64), ..self }
    }
}

/// Block number `counter` of the stream for `key`.
#[inline(always)]
pub fn block(key: u64, counter: u64) -> [u32; 4] {
    padded_block(Stream { key, first_block: counter }, UNTAGGED).map(|word| word as u32)
}

/// The first block of a stream, with each word in the low half of a `u64` whose high half is junk.
/// Vectors multiply such halves, so nothing is packed or unpacked between rounds.
#[inline(always)]
fn padded_block(Stream { key, first_block }: Stream, tag: Tag) -> [u64; 4] {
    let mut state = [first_block, first_block >> 32, tag.part.into(), tag.attempt.into()];
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..ROUNDS {
        let first = (state[0] & LOW_HALF) * MULTIPLIERS[0];
        let second = (state[2] & LOW_HALF) * MULTIPLIERS[1];
        state = [
            (second >> 32) ^ state[1] ^ u64::from(key[0]),
            second,
            (first >> 32) ^ state[3] ^ u64::from(key[1]),
            first,
        ];
        key = [key[0].wrapping_add(KEY_INCREMENTS[0]), key[1].wrapping_add(KEY_INCREMENTS[1])];
    }
    state
}

/// The first block of a stream, as its low and its high 64 bits.
#[inline(always)]
fn packed_block(stream: Stream, tag: Tag) -> [u64; 2] {
    let words = padded_block(stream, tag);
    [words[0] & LOW_HALF | words[1] << 32, words[2] & LOW_HALF | words[3] << 32]
}

/// Fills `out` with integers of `width` bytes, one for each block: `least` plus a number from 0 to
/// `span`. The sum wraps. The whole block is scaled, so the bias is below 2⁻⁶⁴.
pub fn integers(isa: Isa, stream: Stream, least: u64, span: u64, width: usize, out: Output<u8>) {
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] width, T, {
        let mut out = out.cast::<T>();
        let mut buffer = [MaybeUninit::uninit(); BATCH];
        for done in (0..out.remaining()).step_by(BATCH) {
            let slots = &mut buffer[..BATCH.min(out.remaining())];
            let draws = draw_up_to(isa, stream.skip(done), span, slots);
            out.write_with(draws.len(), |i| least.wrapping_add(draws[i]) as T);
        }
    })
    .expect("an integer has at most 8 bytes")
}

/// Fills `slots` with a number from 0 to `span` from each block.
fn draw_up_to(isa: Isa, stream: Stream, span: u64, slots: &mut [MaybeUninit<u64>]) -> &[u64] {
    let Ok(range) = u32::try_from(span.saturating_add(1)) else {
        let mut buffer = [MaybeUninit::uninit(); BATCH];
        let blocks = draw_blocks(isa, stream, &mut buffer[..slots.len()]);
        return initialise(slots, |i| scale_block(blocks[i], span));
    };
    let mut draws: &[u64] = &[];
    isa.run(BelowRange { stream, range, slots, draws: &mut draws });
    draws
}

/// A block as a number from 0 to `span`: the top 64 bits of its 192-bit product with the range.
#[inline(always)]
fn scale_block(block: [u64; 2], span: u64) -> u64 {
    let range = u128::from(span) + 1;
    let [low, high] = block.map(u128::from);
    ((high * range + ((low * range) >> 64)) >> 64) as u64
}

/// Draws for a range of 32 bits, whose product with a block is taken a word at a time, in vectors.
struct BelowRange<'a, 's> {
    stream: Stream,
    range: u32,
    slots: &'s mut [MaybeUninit<u64>],
    draws: &'a mut &'s [u64],
}

impl SafeKernel for BelowRange<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let BelowRange { stream, range, slots, draws } = self;
        *draws = initialise(
            slots,
            #[inline(always)]
            |i| {
                let mut carry = 0;
                for word in padded_block(stream.skip(i), UNTAGGED) {
                    carry = ((word & LOW_HALF) * u64::from(range) + carry) >> 32;
                }
                carry
            },
        );
    }
}

/// Fills `slots` with consecutive blocks.
fn draw_blocks(isa: Isa, stream: Stream, slots: &mut [MaybeUninit<[u64; 2]>]) -> &[[u64; 2]] {
    let mut blocks: &[[u64; 2]] = &[];
    isa.run(Blocks { stream, slots, blocks: &mut blocks });
    blocks
}

struct Blocks<'a, 's> {
    stream: Stream,
    slots: &'s mut [MaybeUninit<[u64; 2]>],
    blocks: &'a mut &'s [[u64; 2]],
}

impl SafeKernel for Blocks<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Blocks { stream, slots, blocks } = self;
        *blocks = initialise(
            slots,
            #[inline(always)]
            |i| packed_block(stream.skip(i), UNTAGGED),
        );
    }
}

/// A float, which is made from one word of a stream that is as wide as it is.
#[allow(missing_docs)]
pub trait Sample: Plain + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    type Word: Plain;
    const ELEM: Elem;
    /// The bits of its significand.
    const DIGITS: u32;
    /// The integer in the top `bits` of a word, which are at most [`DIGITS`](Self::DIGITS).
    fn from_top_bits(word: Self::Word, bits: u32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn sqrt(self) -> Self;
}

macro_rules! samples {
    ($($F:ty: $elem:ident $Word:ty),+) => {$(
        impl Sample for $F {
            type Word = $Word;
            const ELEM: Elem = Elem::$elem;
            const DIGITS: u32 = <$F>::MANTISSA_DIGITS;

            #[inline(always)]
            fn from_top_bits(word: $Word, bits: u32) -> $F {
                // The mask changes nothing, but tells the compiler that the conversion is exact.
                (word >> (<$Word>::BITS - bits) & ((1 << <Self as Sample>::DIGITS) - 1)) as $F
            }

            #[inline(always)]
            fn from_f64(value: f64) -> $F {
                value as $F
            }

            #[inline(always)]
            fn sqrt(self) -> $F {
                <$F>::sqrt(self)
            }
        }
    )+};
}
samples!(f32: F32 u32, f64: F64 u64);

/// Room for the blocks that hold a batch of words, wherever in a block that starts.
type BlockBuffer = [MaybeUninit<[u64; 2]>; BATCH / 2 + 1];

/// The `len` words of a stream from number `first` on. They are at most a batch.
#[inline(always)]
fn draw_words<W: Plain>(
    isa: Isa,
    stream: Stream,
    first: usize,
    len: usize,
    buffer: &mut BlockBuffer,
) -> &[W] {
    let per_block = BLOCK_BYTES / size_of::<W>();
    let skipped = first % per_block;
    let slots = &mut buffer[..(skipped + len).div_ceil(per_block)];
    &cast(draw_blocks(isa, stream.skip(first / per_block), slots))[skipped..][..len]
}

/// The fraction in [0, 1) that the top `bits` of a word make.
#[inline(always)]
fn fraction<F: Sample>(word: F::Word, bits: u32) -> F {
    F::from_top_bits(word, bits) * F::from_f64(1.0 / (1u64 << bits) as f64)
}

/// Fills `out` with fractions of `bits` bits, from the words of a stream from number `first` on.
pub fn fractions<F: Sample>(isa: Isa, stream: Stream, first: usize, bits: u32, out: Output<F>) {
    isa.run(Fractions { isa, stream, first, bits, out })
}

struct Fractions<'a, F> {
    isa: Isa,
    stream: Stream,
    first: usize,
    bits: u32,
    out: Output<'a, F>,
}

impl<F: Sample> SafeKernel for Fractions<'_, F> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Fractions { isa, stream, mut first, bits, mut out } = self;
        let mut buffer = [MaybeUninit::uninit(); _];
        while out.remaining() > 0 {
            let words = draw_words(isa, stream, first, BATCH.min(out.remaining()), &mut buffer);
            out.write_with(words.len(), |i| fraction(words[i], bits));
            first += words.len();
        }
    }
}

/// Normal numbers by the Box–Muller transform, each from one word of each of two streams.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Normal {
    pub radii: Stream,
    pub angles: Stream,
    pub mean: f64,
    pub std: f64,
}

/// Fills `out` with normal numbers, from the words of the streams from number `first` on.
pub fn normals<F: Sample>(isa: Isa, normal: Normal, first: usize, out: Output<F>) {
    isa.run(Normals { isa, normal, first, out })
}

struct Normals<'a, F> {
    isa: Isa,
    normal: Normal,
    first: usize,
    out: Output<'a, F>,
}

impl<F: Sample> SafeKernel for Normals<'_, F> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Normals { isa, normal, mut first, mut out } = self;
        let log = math::log(F::ELEM, isa).expect("floats have a logarithm");
        let cos = math::cos(F::ELEM, isa).expect("floats have a cosine");
        let mean = F::from_f64(normal.mean);
        let std = F::from_f64(normal.std);
        let mut blocks = [MaybeUninit::uninit(); _];
        let mut arguments = [MaybeUninit::uninit(); BATCH];
        let mut logs = [MaybeUninit::uninit(); BATCH];
        let mut cosines = [MaybeUninit::uninit(); BATCH];
        while out.remaining() > 0 {
            let len = BATCH.min(out.remaining());
            let words = draw_words(isa, normal.radii, first, len, &mut blocks);
            let complements = initialise(&mut arguments[..len], |i| {
                F::from_f64(1.0) - fraction(words[i], F::DIGITS)
            });
            // SAFETY: `log` is a kernel from `F` to `F`.
            let logs = unsafe { apply(log, complements, &mut logs) };

            let words = draw_words(isa, normal.angles, first, len, &mut blocks);
            let angles = initialise(&mut arguments[..len], |i| {
                fraction::<F>(words[i], F::DIGITS) * F::from_f64(std::f64::consts::TAU)
            });
            // SAFETY: `cos` is a kernel from `F` to `F`.
            let cosines = unsafe { apply(cos, angles, &mut cosines) };

            out.write_with(len, |i| (logs[i] * F::from_f64(-2.0)).sqrt() * cosines[i] * std + mean);
            first += len;
        }
    }
}

/// Writes `kernel` of each of `values` to `buffer`, and returns those results.
///
/// # Safety
///
/// The kernel takes one operand of `F`, and gives `F`.
#[inline(always)]
unsafe fn apply<'b, F>(kernel: Kernel, values: &[F], buffer: &'b mut [MaybeUninit<F>]) -> &'b [F] {
    let len = values.len();
    let out = buffer[..len].as_mut_ptr();
    // SAFETY: both runs have `len` elements of the kernel's type and are apart, and it fills the output.
    unsafe {
        kernel(Run { out: out.cast(), args: [values.as_ptr().cast(); 3], len });
        std::slice::from_raw_parts(out.cast(), len)
    }
}
