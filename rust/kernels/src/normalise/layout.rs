//! How the pixels of a source and a target lie in memory.

use crate::Elem;

/// The pixels in a group, and so the fewest that a row may have.
pub const GROUP: usize = 16;
/// The most channels that an image may have.
pub const MAX_CHANNELS: usize = 4;

/// Where the elements of a row of pixels are read. Any strides will do, negative ones too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLayout {
    /// `U8`, `U16`, `F16`, `Bf16` or `F32`.
    pub elem: Elem,
    /// Bytes from one pixel to the next.
    pub pixel_stride: isize,
    /// Bytes from one channel to the next.
    pub channel_stride: isize,
}

/// Where the results for a row of pixels are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetLayout {
    /// `F16`, `Bf16` or `F32`.
    pub elem: Elem,
    /// How the channels lie.
    pub channels: Channels,
    /// Whether to write past the cache, where the rows are aligned for it. Call
    /// [`fence`](crate::copy::fence) before the target is touched again.
    pub streams: bool,
}

/// How the channels of a target lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Each channel is a dense row of its own, as in CHW.
    Planar {
        /// Bytes from one channel's row to the next's.
        plane_stride: isize,
    },
    /// The channels of a pixel are together and the pixels are dense, as in HWC.
    Interleaved,
}

impl Channels {
    /// The pixel of a group, and the channel, that a lane of one of its blocks holds.
    pub(super) fn locate(self, block: usize, lane: usize, channels: usize) -> (usize, usize) {
        match self {
            Channels::Planar { .. } => (lane, block),
            Channels::Interleaved => {
                let position = block * GROUP + lane;
                (position / channels, position % channels)
            }
        }
    }
}

/// Some rows of pixels to normalise.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The first channel of the first pixel.
    pub source: *const u8,
    /// Bytes from one row of the source to the next.
    pub source_stride: isize,
    /// Where the result for the first channel of the first pixel goes.
    pub target: *mut u8,
    /// Bytes from one row of the target to the next.
    pub target_stride: isize,
    /// The number of rows.
    pub count: usize,
    /// The pixels in each row: at least [`GROUP`].
    pub pixels: usize,
}
