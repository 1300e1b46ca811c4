//! Drawing from a distribution a batch at a time, in vectors, with or without rejection.
//!
//! A number depends only on its parameters and its position in the stream. Nothing here fuses a
//! multiplication with an addition, so it also has the same bits on every instruction set.

use super::{BATCH, Stream, Tag, packed_block};
use crate::isa::Isa;
use crate::output::Output;
use crate::plain::Plain;
use crate::real::{Real, two_to};
use crate::safe_kernel::SafeKernel;
use std::marker::PhantomData;

/// A batch is padded to a multiple of this many numbers, so that no loop has a scalar tail.
const GROUP: usize = 16;
/// Valid parameters never need this many candidates. Others give NaN, and do not hang.
const MAX_ATTEMPTS: u32 = 256;

/// Declares a slice of at most a batch on the stack, and computes each element from its index.
///
/// A formula is cut into such loops because the processor overlaps the iterations of a short loop, and
/// cannot overlap those of a long one.
macro_rules! column {
    ($name:ident[$index:ident < $len:expr] = $value:expr) => {
        let mut slots = [std::mem::MaybeUninit::uninit(); $crate::random::BATCH];
        let $name = $crate::output::initialise(
            &mut slots[..$len],
            #[inline(always)]
            |$index| $value,
        );
    };
}

/// A float whose functions round alike on every processor.
pub(super) type Unfused = Real<f64, false>;

#[inline(always)]
pub(super) fn ln(value: f64) -> f64 {
    Unfused::of(value).log().0
}

#[inline(always)]
pub(super) fn exp(value: f64) -> f64 {
    Unfused::of(value).exp().0
}

/// The fraction that the top 52 bits of a word make. It is never 0 or 1.
#[inline(always)]
pub(super) fn open_fraction(word: u64) -> f64 {
    f64::from_bits(1.0f64.to_bits() | word >> 12) - (1.0 - two_to(-53))
}

/// A distribution with `N` parameters.
pub(super) trait Distribution<const N: usize> {
    type Value: Plain;

    /// Writes `count` numbers, one for each position of `stream`. The parameters have one length, which
    /// is `count` with its padding. It must be `#[inline(always)]`.
    fn draw(
        isa: Isa,
        stream: Stream,
        parameters: [&[f64]; N],
        count: usize,
        out: &mut Output<Self::Value>,
    );
}

/// Fills `out` with one number for each position of `stream`. Each parameter has one value for each
/// number, or one for all.
pub(super) fn fill<D: Distribution<N>, const N: usize>(
    isa: Isa,
    stream: Stream,
    parameters: [&[f64]; N],
    out: Output<D::Value>,
) {
    isa.run(Fill::<D, N> { isa, stream, parameters, out })
}

struct Fill<'a, D: Distribution<N>, const N: usize> {
    isa: Isa,
    stream: Stream,
    parameters: [&'a [f64]; N],
    out: Output<'a, D::Value>,
}

impl<D: Distribution<N>, const N: usize> SafeKernel for Fill<'_, D, N> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Fill { isa, stream, parameters, mut out } = self;
        let mut buffers = [[0.0; BATCH]; N];
        for done in (0..out.remaining()).step_by(BATCH) {
            let count = BATCH.min(out.remaining());
            let len = count.next_multiple_of(GROUP);
            for (buffer, values) in buffers.iter_mut().zip(parameters) {
                if let [shared] = values {
                    buffer[..len].fill(*shared);
                } else {
                    buffer[..count].copy_from_slice(&values[done..][..count]);
                    buffer[count..len].fill(values[done]);
                }
            }
            let padded = buffers.each_ref().map(|buffer| &buffer[..len]);
            D::draw(isa, stream.skip(done), padded, count, &mut out);
        }
    }
}

/// `len`, which is padded, in a form from which the compiler can tell that.
#[inline(always)]
pub(super) fn whole_groups(len: usize) -> usize {
    debug_assert!(len.is_multiple_of(GROUP));
    len / GROUP * GROUP
}

/// A rejection method for a distribution with one parameter.
pub(super) trait Method {
    /// Makes a candidate from each block and parameter, and writes it, or NaN if it is rejected. The
    /// slices have one padded length. It must be `#[inline(always)]`.
    fn attempt(blocks: &[[u64; 2]], parameters: &[f64], candidates: &mut [f64]);
}

/// Sets each of a padded batch of `values` to the first of its candidates that is accepted. `part` tags
/// their blocks.
pub(super) fn first_accepted<M: Method>(
    isa: Isa,
    stream: Stream,
    part: u32,
    parameters: &[f64],
    values: &mut [f64],
) {
    isa.run(FirstAccepted::<M> { stream, part, parameters, values, method: PhantomData })
}

struct FirstAccepted<'a, M> {
    stream: Stream,
    part: u32,
    parameters: &'a [f64],
    values: &'a mut [f64],
    method: PhantomData<M>,
}

impl<M: Method> SafeKernel for FirstAccepted<'_, M> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let FirstAccepted { stream, part, parameters, values, .. } = self;
        // The numbers that still have no value are listed at the front.
        column!(places[i < values.len()] = i);
        let mut pending = places.len();
        for attempt in 0..MAX_ATTEMPTS {
            let len = pending.next_multiple_of(GROUP);
            let places = &mut places[..len];
            let tag = Tag { part, attempt };
            column!(blocks[i < len] = packed_block(stream.skip(places[i]), tag));
            column!(gathered[i < len] = parameters[places[i]]);
            column!(candidates[_i < len] = f64::NAN);
            M::attempt(blocks, gathered, candidates);

            let mut rejected = 0;
            for (index, &candidate) in candidates[..pending].iter().enumerate() {
                let place = places[index];
                values[place] = candidate;
                places[rejected] = place;
                rejected += usize::from(candidate.is_nan());
            }
            if rejected == 0 {
                return;
            }
            pending = rejected;
        }
    }
}
