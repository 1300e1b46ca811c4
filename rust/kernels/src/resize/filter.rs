//! The filters, as functions of the distance from an output's centre.

use std::f64::consts::PI;

/// How the inputs around an output are weighted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The one input under the output's centre.
    Nearest,
    /// The mean of the inputs that the output covers.
    Box,
    /// A triangle.
    Bilinear,
    /// A sinc under a Hamming window, one input wide on each side.
    Hamming,
    /// Keys's cubic, with a = −0.5.
    Bicubic,
    /// A sinc of three lobes.
    Lanczos,
}

/// What a filter does when the image shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// It widens with the scale, so that every input counts.
    Antialiased,
    /// It keeps its width, which is quicker and skips inputs.
    Plain,
}

impl Filter {
    /// Every filter, in the order of Pillow's codes for them.
    pub const ALL: &[Filter] = &[
        Filter::Nearest,
        Filter::Lanczos,
        Filter::Bilinear,
        Filter::Bicubic,
        Filter::Box,
        Filter::Hamming,
    ];

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Filter::Nearest => "nearest",
            Filter::Box => "box",
            Filter::Bilinear => "bilinear",
            Filter::Hamming => "hamming",
            Filter::Bicubic => "bicubic",
            Filter::Lanczos => "lanczos",
        }
    }

    /// The distance past which the weight is zero.
    pub(super) fn radius(self) -> f64 {
        match self {
            Filter::Nearest | Filter::Box => 0.5,
            Filter::Bilinear | Filter::Hamming => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Lanczos => 3.0,
        }
    }

    /// The weight of an input that is `offset` past the centre. The order of the operations is
    /// part of the result: another would round some weights differently from Pillow's.
    pub(super) fn weight(self, offset: f64) -> f64 {
        let distance = offset.abs();
        match self {
            Filter::Nearest | Filter::Box => f64::from(-0.5 < offset && offset <= 0.5),
            Filter::Lanczos if (-3.0..3.0).contains(&offset) => sinc(offset) * sinc(offset / 3.0),
            Filter::Lanczos => 0.0,
            _ if distance >= self.radius() => 0.0,
            _ if distance == 0.0 => 1.0,
            Filter::Bilinear => 1.0 - distance,
            Filter::Hamming => {
                let window = f64::from(0.54f32) + f64::from(0.46f32) * (distance * PI).cos();
                sinc(distance) * window
            }
            Filter::Bicubic if distance < 1.0 => (1.5 * distance - 2.5) * distance * distance + 1.0,
            Filter::Bicubic => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.5,
        }
    }
}

fn sinc(x: f64) -> f64 {
    let angle = x * PI;
    if x == 0.0 { 1.0 } else { angle.sin() / angle }
}
