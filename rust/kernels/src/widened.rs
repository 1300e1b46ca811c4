//! Running a float32 kernel on rows of 16-bit floats, a few rows at a time in the first cache.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::narrow::{from_bf16, from_f16, to_bf16, to_f16};
use crate::output::{Output, Tally};
use crate::plain;
use crate::vector::{Vector, VectorBody, prefetch};

/// About this many elements are widened at a time.
const BATCH_LEN: usize = 2048;
/// The float32 in a cache line.
const LINE_LEN: usize = 16;

/// Runs `kernel` on rows of `len` float16 or bfloat16, given as bytes, and rounds its results to that type.
pub fn widened(
    isa: Isa,
    elem: Elem,
    input: &[u8],
    len: usize,
    out: Output<u8>,
    kernel: impl Fn(&[f32], Output<f32>),
) {
    assert!(matches!(elem, Elem::F16 | Elem::Bf16), "{elem:?} is not a 16-bit float");
    let input: &[u16] = plain::cast(input);
    let mut out = out.cast::<u16>();
    let batch_len = (BATCH_LEN / len).max(1) * len;
    let room = batch_len.next_multiple_of(LINE_LEN);
    let mut scratch = Box::<[f32]>::new_uninit_slice(2 * room + LINE_LEN);
    let to_line = scratch.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE_LEN;
    let (source, results) = scratch[to_line..].split_at_mut(room);
    for batch in input.chunks(batch_len) {
        let len = batch.len();
        let wide = source.as_mut_ptr().cast();
        // SAFETY: the batch, which is only read, has `len` elements, and `source` has room for as many.
        // Each is written, so they are then initialised.
        let source = unsafe {
            let narrow = batch.as_ptr().cast_mut();
            isa.vectorise::<Conversion, Widen>()(Conversion { elem, narrow, wide, len });
            std::slice::from_raw_parts(wide, len)
        };
        let tally = Tally::default();
        kernel(source, Output::new(&mut results[..len], &tally));
        assert_eq!(tally.into_bytes(), size_of_val(source), "the kernel writes every element");

        let wide = results.as_mut_ptr().cast();
        let narrow = out.spare()[..len].as_mut_ptr().cast();
        // SAFETY: the tally shows that `len` results are initialised. As many of the spare slots, which
        // were sliced to that length, are written.
        unsafe {
            isa.vectorise::<Conversion, Narrow>()(Conversion { elem, narrow, wide, len });
            out.advance(len);
        }
    }
}

/// Two aligned runs of `len` elements, which are apart. One may be read, and the other written.
struct Conversion {
    elem: Elem,
    narrow: *mut u16,
    wide: *mut f32,
    len: usize,
}

struct Widen;

impl VectorBody<Conversion> for Widen {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(
        Conversion { elem, narrow, wide, len }: Conversion,
    ) {
        let whole = len - len % V::LANES;
        // SAFETY: every vector and element is within the `len` of both runs.
        unsafe {
            for at in (0..whole).step_by(V::LANES) {
                prefetch::<false>(narrow.wrapping_add(len + at).cast());
                let from = narrow.add(at).cast();
                let values = if elem == Elem::F16 { V::load_f16(from) } else { V::load_bf16(from) };
                values.store_f32::<false>(wide.add(at).cast());
            }
            for at in whole..len {
                let bits = narrow.add(at).read();
                wide.add(at).write(if elem == Elem::F16 {
                    from_f16(bits)
                } else {
                    from_bf16(bits)
                });
            }
        }
    }
}

struct Narrow;

impl VectorBody<Conversion> for Narrow {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(
        Conversion { elem, narrow, wide, len }: Conversion,
    ) {
        let whole = len - len % V::LANES;
        // SAFETY: every vector and element is within the `len` of both runs.
        unsafe {
            for at in (0..whole).step_by(V::LANES) {
                prefetch::<false>(narrow.wrapping_add(len + at).cast());
                let values = V::load_f32(wide.add(at).cast());
                let to = narrow.add(at).cast();
                if elem == Elem::F16 {
                    values.store_f16::<false>(to)
                } else {
                    values.store_bf16::<false>(to)
                }
            }
            for at in whole..len {
                let value = wide.add(at).read();
                narrow.add(at).write(if elem == Elem::F16 {
                    to_f16(value)
                } else {
                    to_bf16(value)
                });
            }
        }
    }
}
