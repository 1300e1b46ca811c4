//! Turning blocks into float32.

use super::block::RUN;
use super::format::{BlockFormat, Scratch};
use crate::isa::Isa;
use crate::output::Output;
use crate::safe_kernel::SafeKernel;

/// This many values are unpacked at a time, which is a whole number of any blocks.
const BATCH: usize = 4096;

/// Writes the values of whole blocks, which may be at any address.
pub fn decode(isa: Isa, format: BlockFormat, bytes: &[u8], mut out: Output<f32>) {
    let mut scratch = Scratch::new(BATCH);
    for batch in bytes.chunks(BATCH / format.block.values * format.block.bytes) {
        let count = scratch.fill(isa, format, batch, 0);
        let out = out.split_off_front(count);
        isa.run(Decode { scratch: &scratch, has_offsets: format.has_offsets, out });
    }
}

struct Decode<'a, 'b> {
    scratch: &'a Scratch,
    has_offsets: bool,
    out: Output<'b, f32>,
}

impl SafeKernel for Decode<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Decode { scratch, has_offsets, mut out } = self;
        let (runs, _) = scratch.levels[..out.remaining()].as_chunks::<RUN>();
        for (run, &levels) in runs.iter().enumerate() {
            let scale = scratch.scales[run];
            // Adding −0 changes nothing, not even the sign of a zero.
            let offset = if has_offsets { scratch.offsets[run] } else { -0.0 };
            out.write_with(RUN, |index| f32::from(levels[index]) * scale + offset);
        }
    }
}
