//! Activations, which keep their relative accuracy in the negative tail.
//!
//! There each is a multiple of a tiny exponential, so the exponent is carried in two parts, and the
//! product is formed some binades higher, so that one that is subnormal rounds once.

use super::exp::Reduced;
use super::polynomial::Polynomial;
use crate::real::{Float, Pair, Real};

/// t Φ(−t) = exp(−t²/2) · (v + v² p(v − c)), for v = t / (2 + t). c is 1 in float32 and ½ in float64, about
/// which the terms of p cancel least.
const GELU: Polynomial<10, 28> = Polynomial {
    single: [
        -0.601_038_93,
        0.202_685_4,
        0.104_265_12,
        -0.148_202_91,
        0.263_005_6,
        0.572_380_96,
        0.167_583_67,
        -0.308_331_07,
        -0.286_771_77,
        -0.075_723_36,
    ],
    double: [
        -0.6551839902146351,
        -0.015249789125853806,
        0.26087846101458906,
        0.06573685347357389,
        -0.14650080564300896,
        -0.13739244172867063,
        0.025040990503134228,
        0.15090826912591737,
        0.12170933376207013,
        -0.03145927053074565,
        -0.17402016738671355,
        -0.17850331520107282,
        -0.020296425372278347,
        0.19910283194277478,
        0.3134993744703443,
        0.19855191579019119,
        -0.1376212446921849,
        -0.49011462219405233,
        -0.5205749957046993,
        -0.2609005314841885,
        -0.12177802905141559,
        0.9375448706825771,
        3.586958954717157,
        1.8148986899846715,
        -6.544745216210561,
        -6.533303498807827,
        4.108744306968613,
        5.35269355870895,
    ],
};

impl<T: Float, const FMA: bool> Real<T, FMA> {
    #[inline(always)]
    pub(crate) fn sigmoid(self) -> Self {
        let e = (-self.abs()).exp_of_nonpositive();
        let numerator = if self < 0.0 { e } else { Self::of(1.0) };
        numerator / (e + 1.0)
    }

    /// `x * sigmoid(u)`, for u of the sign of x, given −|u| reduced. That must be so low that the result
    /// is 0 if x is below `least`.
    #[inline(always)]
    fn gated(self, exponent: Reduced<Self>, least: f64) -> Self {
        let raised = exponent.raised_exp();
        let quotient = self.at_least(least) / raised.mad(Self::UNRAISE, 1.0);
        let tail = quotient * raised * Self::UNRAISE;
        if self < 0.0 { tail } else { quotient }
    }

    #[inline(always)]
    pub(crate) fn silu(self) -> Self {
        self.gated((-self.abs()).at_least(Self::EXP_MIN).reduce_by_ln_2(), Self::EXP_MIN)
    }

    /// (1 + tanh u) / 2 is sigmoid(2u), and 2u is x (A + B x²).
    #[inline(always)]
    pub(crate) fn gelu_tanh(self) -> Self {
        /// The high part has so few bits that subtracting the sum from it is exact.
        const A: Pair<f64> = Pair { high: 104580.0 / 65536.0, low: 4.96144948071176e-6 };
        let b = Self::pair_of(0.07135481627260025, -6.175149918155315e-19);
        // Here 2u is just within the range that can be reduced.
        let least = Self::by_width(-11.0, -21.7);
        let t = (-self.abs()).at_least(least);
        let square = t.exact_product(t);
        let sum = square.high.mad(b.high, A.high);
        let sum_low = square.high.precise_mad(b.high, A.high - sum);
        let sum_low = square.low.mad(b.high, square.high.mad(b.low, A.low)) + sum_low;
        let exponent = t.exact_product(sum);
        self.gated(exponent.high.reduce_sum_by_ln_2(t.mad(sum_low, exponent.low)), least)
    }

    #[inline(always)]
    pub(crate) fn gelu(self) -> Self {
        // From these on, the tail rounds to 0.
        let t = self.abs().at_most(Self::by_width(14.6, 38.8));
        let v = t / (t + 2.0);
        let centred = v - Self::by_width(1.0, 0.5);
        let factor = (v * v).precise_mad(centred.polynomial(&GELU), v);
        let exponent = (t * -0.5).exact_product(t);
        let exponent = exponent.high.reduce_sum_by_ln_2(exponent.low);
        let raised_tail = factor.mad(exponent.expm1(), factor) * exponent.raised_power_of_two();
        raised_tail.mad(-Self::UNRAISE, self.at_least(-0.0))
    }
}
