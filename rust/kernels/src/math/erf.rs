//! The error function: x + x p(x²) below 1, and 1 − exp(q(x − 1)) above.

use super::polynomial::Polynomial;
use crate::real::{Float, Real};

const NEAR: Polynomial<7, 12> = Polynomial {
    single: [
        0.128_379_17,
        -0.376_126_26,
        0.112_836,
        -0.026_854_444,
        0.005_189_535,
        -8.020_842e-4,
        7.889_123e-5,
    ],
    double: [
        0.12837916709551256,
        -0.37612638903183343,
        0.11283791670936948,
        -0.02686617064195803,
        0.005223977596719908,
        -0.0008548325483851371,
        0.0001205528044966508,
        -1.492446448066653e-5,
        1.6444132958155777e-6,
        -1.618383039701413e-7,
        1.3615891144460292e-8,
        -7.606094587358475e-10,
    ],
};

const FAR: Polynomial<7, 17> = Polynomial {
    single: [
        -1.849_605_6,
        -2.638_966_8,
        -0.843_117_6,
        -0.041_503_496,
        0.009_895_459,
        -0.001_829_382_1,
        1.863_789_1e-4,
    ],
    double: [
        -1.8496055099332485,
        -2.638967514234719,
        -0.8431072563625186,
        -0.0415610979599816,
        0.010033824481551032,
        -0.0019778968049033773,
        0.00023729852586088,
        2.634559879675128e-5,
        -2.7294138975412812e-5,
        9.80339394759733e-6,
        -2.265218923717646e-6,
        3.031990210139392e-7,
        5.108776055432231e-9,
        -1.2964256258244533e-8,
        3.017031981186e-9,
        -3.402717491231423e-10,
        1.6180050102853944e-11,
    ],
};

impl<T: Float, const FMA: bool> Real<T, FMA> {
    #[inline(always)]
    pub(crate) fn erf(self) -> Self {
        // From these on, the result rounds to 1.
        let a = self.abs().at_most(Self::by_width(4.0, 6.0));
        let near = a.mad((a * a).polynomial(&NEAR), a);
        let far = 1.0 - (a - 1.0).polynomial(&FAR).exp_of_moderate();
        let magnitude = if a < 1.0 { near } else { far };
        magnitude.copysign(self)
    }
}
