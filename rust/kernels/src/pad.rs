//! Padding a row-major array in one pass.

use crate::isa::Isa;
use crate::output::Output;
use crate::runs;
use std::ops::Range;

/// An axis of the array, which is not empty, and the widths to add at its ends.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Axis {
    pub extent: usize,
    pub before: usize,
    pub after: usize,
    /// The position that each added one copies, first those before. A constant needs none.
    pub sources: Vec<usize>,
}

impl Axis {
    /// The extent with both ends.
    pub fn padded_extent(&self) -> usize {
        self.before + self.extent + self.after
    }
}

/// Writes the result for some positions of the first of `axes`, with the bytes of `constant` as each
/// added element if it is given. `source` may have more axes after those, which are not padded.
pub fn pad(
    isa: Isa,
    axes: &[Axis],
    constant: Option<&[u8]>,
    source: &[u8],
    positions: Range<usize>,
    out: &mut Output<u8>,
) {
    let (axis, inner_axes) = axes.split_first().expect("there is an axis to pad");
    let stride = source.len() / axis.extent;
    let write_own = |own: Range<usize>, out: &mut Output<u8>| {
        let bytes = &source[own.start * stride..own.end * stride];
        let Some(next) = inner_axes.first() else { return runs::write(isa, bytes, out) };
        for part in bytes.chunks_exact(stride) {
            pad(isa, inner_axes, constant, part, 0..next.padded_extent(), out);
        }
    };
    let write_added = |added: Range<usize>, out: &mut Output<u8>| {
        if let Some(item) = constant {
            let mut per_position = stride / item.len();
            for inner in inner_axes {
                per_position = per_position / inner.extent * inner.padded_extent();
            }
            return runs::fill(isa, item, added.len() * per_position, out);
        }
        for &position in &axis.sources[added] {
            write_own(position..position + 1, out);
        }
    };
    // The positions that lie from `start` to `end`, counted from `origin`.
    let between = |start: usize, end: usize, origin: usize| {
        positions.start.clamp(start, end) - origin..positions.end.clamp(start, end) - origin
    };
    let own_end = axis.before + axis.extent;
    write_added(between(0, axis.before, 0), out);
    write_own(between(axis.before, own_end, axis.before), out);
    write_added(between(own_end, axis.padded_extent(), axis.extent), out);
}
