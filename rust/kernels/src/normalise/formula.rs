//! The arithmetic that a [`Normaliser`](super::Normaliser) applies to each element.

use crate::vector::Vector;

/// The most constants in a formula.
pub(super) const CONSTANTS: usize = 5;

/// A function of an element `x`, in float32.
///
/// `Exact` rounds as the separate ops do. The others are cheaper and round differently, so they are
/// used only where [`fit`](super::fit) has shown that the results are the same for every `x`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Formula {
    /// `x * scale + offset`, as one fused multiply-add. In bfloat16 a tie rounds away from zero.
    Affine { scale: f32, offset: f32 },
    /// `x * scale + offset`, as the sum of two fused multiply-adds. It stands in for float64 math.
    SplitAffine { scale: Split, offset: Split },
    /// `(x * before - mean) * after`. Multiplying by a split reciprocal stands in for a division.
    SplitLastFactor { before: f32, mean: f32, after: Split },
    /// The same, where both factors stand in for divisions.
    SplitFactors { before: Split, mean: f32, after: Split },
    /// `x` scaled by `before`, less `mean`, scaled by `after`.
    Exact { before: Scaling, mean: f32, after: Scaling },
}

/// A number with more bits than a float32 has, as the sum of two.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Split {
    pub high: f32,
    pub low: f32,
}

/// One correctly rounded multiplication or division by a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scaling {
    Multiply(f32),
    Divide(f32),
}

/// A formula without its constants, which decides the code that is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Affine,
    SplitAffine,
    SplitLastFactor,
    SplitFactors,
    Exact(Divisions),
}

/// Which scalings of an exact formula divide. A branch costs little beside a division, so these are
/// tested in the loop and do not multiply its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Divisions {
    before: bool,
    after: bool,
}

impl Form {
    pub fn divisions(self) -> Divisions {
        if let Form::Exact(divisions) = self { divisions } else { Divisions::default() }
    }
}

impl Formula {
    pub(super) fn form(&self) -> Form {
        match self {
            Formula::Affine { .. } => Form::Affine,
            Formula::SplitAffine { .. } => Form::SplitAffine,
            Formula::SplitLastFactor { .. } => Form::SplitLastFactor,
            Formula::SplitFactors { .. } => Form::SplitFactors,
            Formula::Exact { before, after, .. } => Form::Exact(Divisions {
                before: matches!(before, Scaling::Divide(_)),
                after: matches!(after, Scaling::Divide(_)),
            }),
        }
    }

    /// Its constants, in the order in which its [`Arithmetic`] takes them.
    pub(super) fn constants(&self) -> [f32; CONSTANTS] {
        match *self {
            Formula::Affine { scale, offset } => [scale, offset, 0.0, 0.0, 0.0],
            Formula::SplitAffine { scale, offset } => {
                [scale.high, scale.low, offset.high, offset.low, 0.0]
            }
            Formula::SplitLastFactor { before, mean, after } => {
                [before, mean, after.high, after.low, 0.0]
            }
            Formula::SplitFactors { before, mean, after } => {
                [before.high, before.low, mean, after.high, after.low]
            }
            Formula::Exact { before, mean, after } => {
                [before.constant(), mean, after.constant(), 0.0, 0.0]
            }
        }
    }
}

impl Scaling {
    fn constant(self) -> f32 {
        let (Scaling::Multiply(constant) | Scaling::Divide(constant)) = self;
        constant
    }
}

/// The vector code of a [`Form`].
pub(super) trait Arithmetic {
    /// Whether a bfloat16 result may take the cheap rounding, which ignores ties and NaN.
    const ROUNDS_TIES_AWAY: bool = false;

    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    unsafe fn apply<V: Vector>(x: V, constants: [V; CONSTANTS], divisions: Divisions) -> V;
}

pub(super) struct Affine;

impl Arithmetic for Affine {
    const ROUNDS_TIES_AWAY: bool = true;

    #[inline(always)]
    unsafe fn apply<V: Vector>(x: V, [scale, offset, ..]: [V; CONSTANTS], _: Divisions) -> V {
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe { x.mul_add(scale, offset) }
    }
}

pub(super) struct SplitAffine;

impl Arithmetic for SplitAffine {
    #[inline(always)]
    unsafe fn apply<V: Vector>(x: V, constants: [V; CONSTANTS], _: Divisions) -> V {
        let [scale_high, scale_low, offset_high, offset_low, _] = constants;
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe { x.mul_add(scale_high, offset_high).add(x.mul_add(scale_low, offset_low)) }
    }
}

pub(super) struct SplitLastFactor;

impl Arithmetic for SplitLastFactor {
    #[inline(always)]
    unsafe fn apply<V: Vector>(x: V, constants: [V; CONSTANTS], _: Divisions) -> V {
        let [before, mean, after_high, after_low, _] = constants;
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe {
            let centred = x.mul(before).sub(mean);
            centred.mul_add(after_high, centred.mul(after_low))
        }
    }
}

pub(super) struct SplitFactors;

impl Arithmetic for SplitFactors {
    #[inline(always)]
    unsafe fn apply<V: Vector>(x: V, constants: [V; CONSTANTS], _: Divisions) -> V {
        let [before_high, before_low, mean, after_high, after_low] = constants;
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe {
            let centred = x.mul_add(before_high, x.mul(before_low)).sub(mean);
            centred.mul_add(after_high, centred.mul(after_low))
        }
    }
}

pub(super) struct Exact;

impl Arithmetic for Exact {
    #[inline(always)]
    unsafe fn apply<V: Vector>(x: V, constants: [V; CONSTANTS], divisions: Divisions) -> V {
        let [before, mean, after, ..] = constants;
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe {
            let scaled = if divisions.before { x.div(before) } else { x.mul(before) };
            let centred = scaled.sub(mean);
            if divisions.after { centred.div(after) } else { centred.mul(after) }
        }
    }
}
