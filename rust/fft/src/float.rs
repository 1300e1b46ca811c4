//! The numbers that transforms are computed in.

use bytemuck::Pod;
use rustfft::FftNum;

/// `f32` or `f64`.
pub(crate) trait Float: FftNum + Pod {
    fn rounded(value: f64) -> Self {
        Self::from_f64(value).expect("a float converts to a float")
    }
}

impl Float for f32 {}
impl Float for f64 {}
