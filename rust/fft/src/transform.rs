//! The description of a transform.

/// What a lane holds before and after a transform. A half spectrum is the first `len / 2 + 1` terms of
/// a real signal's, whose other terms are their conjugates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    ComplexToComplex,
    RealToComplex,
    RealToHalfSpectrum,
    HalfSpectrumToReal,
}

/// The sign of the exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Negative.
    Forward,
    /// Positive.
    Inverse,
}

/// The width of a real number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`.
    Single,
    /// `f64`.
    Double,
}

impl Precision {
    pub(crate) fn complex_bytes(self) -> usize {
        match self {
            Precision::Single => 2 * size_of::<f32>(),
            Precision::Double => 2 * size_of::<f64>(),
        }
    }
}

/// A discrete Fourier transform of `len` points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Transform {
    pub kind: Kind,
    pub direction: Direction,
    pub precision: Precision,
    pub len: usize,
}

impl Transform {
    /// The elements of a lane that it reads.
    pub fn input_len(self) -> usize {
        if self.kind == Kind::HalfSpectrumToReal { self.len / 2 + 1 } else { self.len }
    }

    /// The elements of a lane that it writes.
    pub fn output_len(self) -> usize {
        if self.kind == Kind::RealToHalfSpectrum { self.len / 2 + 1 } else { self.len }
    }
}
