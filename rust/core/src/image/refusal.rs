//! What every decoder refuses.

use crate::error::Result;

/// An image with more pixels than this is refused from its header.
pub const MAX_PIXELS: u64 = 1 << 28;

pub(super) const CUT_OFF: &str = "the file is cut off";

pub(super) fn check_size(width: usize, height: usize) -> Result<()> {
    match width as u64 * height as u64 {
        0 => bail!(Value, "the image has no pixels"),
        1..=MAX_PIXELS => Ok(()),
        _ => bail!(Value, "the image is {width} × {height}, past the limit of {MAX_PIXELS} pixels"),
    }
}
