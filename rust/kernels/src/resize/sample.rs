//! The arithmetic of a weighted sum, for each type of element.

/// The fractional bits of a weight for bytes. With the 8 of a byte, that leaves an `i32` room for its
/// sign and for the overshoot of a filter's negative lobes.
const WEIGHT_BITS: u32 = 22;

/// An element that can be resized.
pub trait Sample: Copy + Default + Send + Sync + private::Sealed {
    /// The type of a weight, and of a sum.
    type Wide: Copy + Default + PartialEq + Send + Sync;
    /// What a sum starts from.
    const START: Self::Wide;

    /// A weight, as it is kept.
    fn weight(exact: f64) -> Self::Wide;
    /// `sum + self * weight`.
    fn add_to(self, sum: Self::Wide, weight: Self::Wide) -> Self::Wide;
    /// The element for a finished sum.
    fn from_sum(sum: Self::Wide) -> Self;
}

impl Sample for u8 {
    type Wide = i32;
    /// A half, so that dropping the fraction rounds to nearest.
    const START: i32 = 1 << (WEIGHT_BITS - 1);

    fn weight(exact: f64) -> i32 {
        (exact * f64::from(1 << WEIGHT_BITS) + 0.5f64.copysign(exact)) as i32
    }

    #[inline(always)]
    fn add_to(self, sum: i32, weight: i32) -> i32 {
        sum.wrapping_add(i32::from(self).wrapping_mul(weight))
    }

    #[inline(always)]
    fn from_sum(sum: i32) -> u8 {
        (sum >> WEIGHT_BITS).clamp(0, 255) as u8
    }
}

macro_rules! float_samples {
    ($($float:ty),+) => {$(
        impl Sample for $float {
            type Wide = f64;
            /// Adding −0 changes nothing, not even the sign of a zero.
            const START: f64 = -0.0;

            fn weight(exact: f64) -> f64 {
                exact
            }

            #[inline(always)]
            fn add_to(self, sum: f64, weight: f64) -> f64 {
                sum + f64::from(self) * weight
            }

            #[inline(always)]
            fn from_sum(sum: f64) -> $float {
                sum as $float
            }
        }
    )+};
}
float_samples!(f32, f64);

mod private {
    /// Samples are moved as plain bytes, so no other type may be one.
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}
