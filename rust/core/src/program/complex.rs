//! Complex ops, written as programs over their real and imaginary parts, for every executor. The CPU has
//! kernels for the most used ones instead.
//!
//! Infinities, NaN and branch cuts follow C99. The inverse functions use Kahan's formulas from
//! "Branch Cuts for Complex Elementary Functions". All but plain arithmetic is done in float64.

use super::instr::{Cast, Expr, Program, Value};
use super::op::Op;
use super::term::Term;
use crate::dtype::DType;
use std::cell::RefCell;
use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

/// A complex number x + iy, as the pair (x, y).
type Z<'a, 'p> = (Term<'a, 'p>, Term<'a, 'p>);
type Function = for<'a, 'p> fn(Z<'a, 'p>) -> Z<'a, 'p>;

/// Past this, squares could overflow, and the first term of a series in 1/z is exact enough.
const HUGE: f64 = 1e150;
/// Past this, eˣ is close to overflowing.
const LARGE_EXPONENT: f64 = 700.0;

/// The formula for an op of one operand that is computed in float64.
fn function(op: Op) -> Option<Function> {
    Some(match op {
        Op::Sqrt => sqrt,
        Op::Exp => exp,
        Op::Expm1 => expm1,
        Op::Log => log,
        Op::Log1p => log1p,
        Op::Log2 => |z| divided_by(log(z), LN_2),
        Op::Log10 => |z| divided_by(log(z), LN_10),
        Op::Sinh => sinh,
        Op::Cosh => cosh,
        Op::Tanh => tanh,
        Op::Sin => |z| rotated(z, sinh),
        Op::Cos => |(x, y)| cosh((-y, x)),
        Op::Tan => |z| rotated(z, tanh),
        Op::Asin => asin,
        Op::Acos => acos,
        Op::Asinh => |z| swapped(asin(swapped(z))),
        Op::Acosh => |z| {
            let (re, im) = acos(z);
            (im.abs(), re.copysign(z.1))
        },
        Op::Atanh => atanh,
        Op::Atan => |z| swapped(atanh(swapped(z))),
        Op::Reciprocal => |z| divide((z.0.constant(1.0), z.0.constant(0.0)), z),
        Op::Sign => |(x, y)| {
            let size = x.hypot(y);
            ((x / size).unless(size.eq(0.0), 0.0), (y / size).unless(size.eq(0.0), 0.0))
        },
        _ => return None,
    })
}

/// Whether [`expand`] has a formula for `op`.
pub(super) fn supports(op: Op) -> bool {
    use Op::*;
    let arithmetic =
        [Add, Subtract, Multiply, Divide, Pow, Square, Negative, Positive, Conj, Round];
    let real_valued = [Abs, Real, Imag, Equal, NotEqual, IsNan, IsInf, IsFinite];
    function(op).is_some() || arithmetic.contains(&op) || real_valued.contains(&op)
}

/// Appends `op` on complex operands.
pub(super) fn expand(program: &mut Program, op: Op, args: &[Value]) -> Value {
    let part_dtype = program.dtype(args[0]).real();
    let needs_float64 = function(op).is_some() || matches!(op, Op::Divide | Op::Pow | Op::Abs);
    let compute = if needs_float64 { DType::F64 } else { part_dtype };
    let program = RefCell::new(program);
    let parts = |value: Value| {
        let part = |cast| {
            Term::new(&program, value).append(|program| {
                let part = program.push(part_dtype, Expr::Cast(cast, value));
                program.plain_cast(part, compute)
            })
        };
        (part(Cast::Real), part(Cast::Imag))
    };
    let narrow = |term: Term| program.borrow_mut().plain_cast(term.value, part_dtype);
    let z @ (x, y) = parts(args[0]);
    let w = args.get(1).map_or(z, |&other| parts(other));
    let (re, im) = match op {
        Op::Add | Op::Subtract => (x.binary(op, w.0), y.binary(op, w.1)),
        Op::Multiply | Op::Square => multiply(z, w),
        Op::Divide => divide(z, w),
        Op::Pow => power(z, w),
        Op::Negative | Op::Positive | Op::Round => (x.unary(op), y.unary(op)),
        Op::Conj => (x, -y),
        Op::Abs => return narrow(x.hypot(y)),
        Op::Real => return x.value,
        Op::Imag => return y.value,
        Op::Equal => return (x.eq(w.0) & y.eq(w.1)).value,
        Op::NotEqual => return (x.binary(op, w.0) | y.binary(op, w.1)).value,
        Op::IsNan | Op::IsInf => return (x.unary(op) | y.unary(op)).value,
        Op::IsFinite => return (x.isfinite() & y.isfinite()).value,
        _ => function(op).expect("`supports` was asked first")(z),
    };
    let parts = [narrow(re), narrow(im)];
    program.borrow_mut().push_op(Op::Complex, &parts)
}

fn swapped<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    (y, x)
}

fn divided_by<'a, 'p>((x, y): Z<'a, 'p>, divisor: f64) -> Z<'a, 'p> {
    (x / divisor, y / divisor)
}

/// −i f(iz).
fn rotated<'a, 'p>((x, y): Z<'a, 'p>, f: Function) -> Z<'a, 'p> {
    let (re, im) = f((-y, x));
    (im, -re)
}

fn multiply<'a, 'p>((a, b): Z<'a, 'p>, (c, d): Z<'a, 'p>) -> Z<'a, 'p> {
    (a * c - b * d, a * d + b * c)
}

/// Smith's method, which divides through by the divisor's larger part so as not to overflow.
fn divide<'a, 'p>((a, b): Z<'a, 'p>, (c, d): Z<'a, 'p>) -> Z<'a, 'p> {
    let d_is_larger = c.abs().lt(d.abs());
    let large = c.unless(d_is_larger, d);
    let small = d.unless(d_is_larger, c);
    let ratio = (small / large).unless(large.eq(0.0), 0.0);
    let scale = (large + small * ratio).unless(large.eq(0.0), 0.0);
    let re = (a + b * ratio).unless(d_is_larger, a * ratio + b) / scale;
    let im = (b - a * ratio).unless(d_is_larger, b * ratio - a) / scale;
    (re, im)
}

/// exp(w log z), except where log 0 would make it NaN: z⁰ is 1, and 0ʷ is 0 if Re w > 0.
fn power<'a, 'p>(z: Z<'a, 'p>, w: Z<'a, 'p>) -> Z<'a, 'p> {
    let (re, im) = exp(multiply(w, log(z)));
    let is_zero = z.0.eq(0.0) & z.1.eq(0.0) & w.0.gt(0.0);
    let is_one = w.0.eq(0.0) & w.1.eq(0.0);
    (re.unless(is_zero, 0.0).unless(is_one, 1.0), im.unless(is_zero | is_one, 0.0))
}

/// The root's larger part is √((|x| + |z|) / 2), which has no cancellation. The other part is |y|
/// over twice that.
fn sqrt<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    // z is multiplied by the square of `scale`, to keep the sum from overflowing or underflowing.
    let larger = x.abs().max(y.abs());
    let scale = x.constant(1.0).unless(larger.gt(HUGE), 0.5);
    let scale = scale.unless(larger.lt(1.0 / HUGE), (1u64 << 54) as f64);
    let scaled_x = x.abs() * scale * scale;
    let scaled_y = y * scale * scale;
    let major = ((scaled_x + scaled_x.hypot(scaled_y)) * 0.5).sqrt() / scale;
    let major = major.unless(x.isinf(), f64::INFINITY);
    let minor = (y.abs() / (major * 2.0)).unless(major.eq(0.0), 0.0);
    let x_is_negative = x.lt(0.0);
    let re = major.unless(x_is_negative, minor).unless(y.isinf(), f64::INFINITY);
    let im = minor.unless(x_is_negative, major).copysign(y).unless(y.isinf(), y);
    (re, im)
}

/// `factor` times eˣ, which overflows only if the product does.
fn times_exp<'a, 'p>(factor: Term<'a, 'p>, x: Term<'a, 'p>) -> Term<'a, 'p> {
    let root = (x * 0.5).exp();
    (factor * x.exp()).unless(x.gt(LARGE_EXPONENT), factor * root * root)
}

/// eˣ (cos y + i sin y).
fn exp<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    // The modulus is then 0 or infinite, whatever the angle is.
    let angle_is_undefined = x.isinf() & !y.isfinite();
    let re = times_exp(y.cos(), x).unless(angle_is_undefined, x.max(0.0));
    let im = times_exp(y.sin(), x).unless(angle_is_undefined & x.lt(0.0), 0.0).unless(y.eq(0.0), y);
    (re, im)
}

/// For small x the real part is expm1(x) cos y − 2 sin²(y / 2), which has no cancellation near 0.
fn expm1<'a, 'p>(z @ (x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (re, im) = exp(z);
    let sine = (y * 0.5).sin();
    // Adding 0 turns −0 into +0.
    let near_zero = x.unary(Op::Expm1) * y.cos() - sine * sine * 2.0 + 0.0;
    let re = (re - 1.0).unless(x.abs().lt(1.0), near_zero);
    let im = im.unless(x.eq(f64::NEG_INFINITY) & y.gt(0.0), 0.0);
    (re, im)
}

/// log |z| + i arg z. Near the unit circle, log |z| is log1p(|z|² − 1) / 2.
fn log<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let modulus = x.hypot(y);
    let large = x.abs().max(y.abs());
    let small = x.abs().min(y.abs());
    let near_one = ((large - 1.0) * (large + 1.0) + small * small).log1p() * 0.5;
    // Scaled, the modulus neither overflows nor is subnormal.
    let is_tiny = large.lt(1.0 / HUGE);
    let scale = x.constant(1.0).unless(modulus.isinf(), 0.5).unless(is_tiny, (1u64 << 54) as f64);
    let log_scale = x.constant(0.0).unless(modulus.isinf(), -LN_2).unless(is_tiny, 54.0 * LN_2);
    let re = (x * scale).hypot(y * scale).log() - log_scale;
    let re = re.unless(modulus.gt(0.7) & modulus.lt(1.4), near_one);
    (re, y.atan2(x))
}

fn log1p<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (re, im) = log((x + 1.0, y));
    let near_zero = (x * (x + 2.0) + y * y).log1p() * 0.5;
    (re.unless(x.hypot(y).lt(0.5), near_zero), im)
}

/// `factor` times sinh x or cosh x, as `op` says, which overflows only if the product does.
fn times_hyperbolic<'a, 'p>(op: Op, factor: Term<'a, 'p>, x: Term<'a, 'p>) -> Term<'a, 'p> {
    let half = if op == Op::Sinh { x.constant(0.5).copysign(x) } else { x.constant(0.5) };
    (factor * x.unary(op)).unless(x.abs().gt(LARGE_EXPONENT), times_exp(factor * half, x.abs()))
}

/// sinh x cos y + i cosh x sin y.
fn sinh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let keeps_x = (x.eq(0.0) | x.isinf()) & !y.isfinite();
    let re = times_hyperbolic(Op::Sinh, y.cos(), x).unless(keeps_x, x);
    let im = times_hyperbolic(Op::Cosh, y.sin(), x).unless(y.eq(0.0), y);
    (re, im)
}

/// cosh x cos y + i sinh x sin y.
fn cosh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let re = times_hyperbolic(Op::Cosh, y.cos(), x);
    let re = re.unless(x.isinf() & !y.isfinite(), f64::INFINITY);
    let im = times_hyperbolic(Op::Sinh, y.sin(), x);
    let im = im.unless(y.eq(0.0), y * x.constant(1.0).copysign(x));
    (re, im.unless(x.eq(0.0) & !y.isfinite(), 0.0))
}

/// (sec² y cosh x sinh x + i tan y) / (1 + sec² y sinh² x).
fn tanh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let tan = y.unary(Op::Tan);
    let sinh = x.unary(Op::Sinh);
    let sec_squared = tan * tan + 1.0;
    let sign = x.constant(1.0).copysign(x);
    let denominator = sec_squared * sinh * sinh + 1.0;
    // Past 22, the real part rounds to ±1.
    let saturates = (x.abs().gt(22.0) & y.isfinite()) | x.isinf();
    let re = sec_squared * (sinh * sinh + 1.0).sqrt() * sinh / denominator;
    let re = re.unless(saturates, sign).unless(x.eq(0.0), x);
    let im =
        (tan / denominator).unless(saturates, y.sin() * y.cos() * 4.0 * (x.abs() * -2.0).exp());
    (re, im.unless(x.isinf() | y.eq(0.0), y.constant(0.0).copysign(y)))
}

/// The terms that the formulas for the arc sine and the arc cosine share.
struct ArcTerms<'a, 'p> {
    /// √(1 − z).
    root_of_difference: Z<'a, 'p>,
    /// √(1 + z).
    root_of_sum: Z<'a, 'p>,
    /// Whether |z| is so large that products of the roots could overflow.
    is_huge: Term<'a, 'p>,
    /// The imaginary part of asin z, which is minus that of acos z.
    asin_im: Term<'a, 'p>,
}

fn arc_terms<'a, 'p>((x, y): Z<'a, 'p>) -> ArcTerms<'a, 'p> {
    let root_of_difference @ (a, b) = sqrt((-x + 1.0, -y));
    let root_of_sum @ (c, d) = sqrt((x + 1.0, y));
    let half_modulus = (x * 0.5).hypot(y * 0.5);
    let is_huge = half_modulus.gt(HUGE);
    let asin_im = (a * d - b * c).unary(Op::Asinh);
    let asin_im = asin_im.unless(is_huge, (half_modulus.log() + 2.0 * LN_2).copysign(y));
    ArcTerms { root_of_difference, root_of_sum, is_huge, asin_im }
}

fn asin<'a, 'p>(z @ (x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let ArcTerms { root_of_difference: (a, b), root_of_sum: (c, d), is_huge, asin_im } =
        arc_terms(z);
    let re = x.atan2(a * c - b * d).unless(is_huge, x.atan2(y.abs()));
    (re.unless(x.eq(0.0), x), asin_im)
}

fn acos<'a, 'p>(z @ (x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let ArcTerms { root_of_difference, root_of_sum, is_huge, asin_im } = arc_terms(z);
    let re = (root_of_difference.0.atan2(root_of_sum.0) * 2.0).unless(is_huge, y.abs().atan2(x));
    (re.unless(x.eq(0.0), FRAC_PI_2), -asin_im)
}

/// For x ≥ 0, log1p(4x / ((1 − x)² + y²)) / 4 + i atan2(2y, (1 − x)(1 + x) − y²) / 2. The real part is
/// odd in x.
fn atanh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let abs_x = x.abs();
    let modulus = x.hypot(y);
    let gap = -abs_x + 1.0;
    let is_huge = modulus.gt(HUGE);
    let re = (abs_x * 4.0 / (gap * gap + y * y)).log1p() * 0.25;
    // Next to the poles at ±1, y² underflows.
    let re = re.unless(gap.eq(0.0) & y.abs().lt(1.0 / HUGE), (-y.abs().log() + LN_2) * 0.5);
    let re = re.unless(is_huge, abs_x / modulus / modulus);
    let re = re.unless(modulus.isinf() | abs_x.eq(0.0), 0.0).copysign(x);
    let im = (y * 2.0).atan2(gap * (abs_x + 1.0) - y * y) * 0.5;
    let y_is_number = y.eq(y);
    (re, im.unless(is_huge & y_is_number, y.constant(FRAC_PI_2).copysign(y)))
}
