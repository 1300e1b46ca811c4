//! Complex ops, written once as programs over their real and imaginary parts, for every executor.
//!
//! Infinities, NaN and branch cuts follow C99. The inverse functions use Kahan's formulas from
//! "Branch Cuts for Complex Elementary Functions". All but plain arithmetic is done in float64.

use super::term::Term;
use super::{Cast, Expr, Op, Program, Value};
use crate::dtype::DType;
use std::cell::RefCell;
use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

type Z<'a, 'p> = (Term<'a, 'p>, Term<'a, 'p>);
type Function = for<'a, 'p> fn(Z<'a, 'p>) -> Z<'a, 'p>;

/// Past this, squares could overflow, and the first term of a series in 1/z is exact enough.
const HUGE: f64 = 1e150;

fn function(op: Op) -> Option<Function> {
    Some(match op {
        Op::Sqrt => sqrt,
        Op::Exp => exp,
        Op::Expm1 => expm1,
        Op::Log => log,
        Op::Log1p => log1p,
        Op::Log2 => |z| scaled(log(z), LN_2),
        Op::Log10 => |z| scaled(log(z), LN_10),
        Op::Sinh => sinh,
        Op::Cosh => cosh,
        Op::Tanh => tanh,
        Op::Sin => |z| rotated(z, sinh),
        Op::Cos => |(x, y)| cosh((-y, x)),
        Op::Tan => |z| rotated(z, tanh),
        Op::Asin => |z| inverse(z, false),
        Op::Acos => |z| inverse(z, true),
        Op::Asinh => |z| swapped(inverse(swapped(z), false)),
        Op::Acosh => |z| {
            let (re, im) = inverse(z, true);
            (im.abs(), re.copysign(z.1))
        },
        Op::Atanh => atanh,
        Op::Atan => |z| swapped(atanh(swapped(z))),
        Op::Reciprocal => |z| divide((z.0.number(1.0), z.0.number(0.0)), z),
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
    let plain = [
        Add, Subtract, Multiply, Divide, Pow, Square, Negative, Positive, Conj, Round, Abs, Real,
        Imag,
    ];
    function(op).is_some()
        || plain.contains(&op)
        || [Equal, NotEqual, IsNan, IsInf, IsFinite].contains(&op)
}

/// Appends `op` on complex operands.
pub(super) fn expand(program: &mut Program, op: Op, args: &[Value]) -> Value {
    let own = program.dtype(args[0]);
    let precise = function(op).is_some() || matches!(op, Op::Divide | Op::Pow | Op::Abs);
    let compute = if precise { DType::F64 } else { own.real() };
    let program = RefCell::new(program);
    let parts = |value: Value| {
        let part = |cast| {
            Term::new(&program, value).with(|program| {
                let part = program.push(own.real(), Expr::Cast(cast, value));
                program.cast(part, compute)
            })
        };
        (part(Cast::Real), part(Cast::Imag))
    };
    let narrow = |term: Term| term.with(|program| program.cast(term.value, own.real())).value;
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
    program.borrow_mut().apply(Op::Complex, &parts)
}

fn swapped<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    (y, x)
}

fn scaled<'a, 'p>((x, y): Z<'a, 'p>, divisor: f64) -> Z<'a, 'p> {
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

/// Smith's method, which divides through by the larger part so as not to overflow.
fn divide<'a, 'p>((a, b): Z<'a, 'p>, (c, d): Z<'a, 'p>) -> Z<'a, 'p> {
    let tall = c.abs().lt(d.abs());
    let (large, small) = (c.unless(tall, d), d.unless(tall, c));
    let ratio = (small / large).unless(large.eq(0.0), 0.0);
    let scale = (large + small * ratio).unless(large.eq(0.0), 0.0);
    (
        (a + b * ratio).unless(tall, a * ratio + b) / scale,
        (b - a * ratio).unless(tall, b * ratio - a) / scale,
    )
}

fn power<'a, 'p>(z: Z<'a, 'p>, w: Z<'a, 'p>) -> Z<'a, 'p> {
    let (re, im) = exp(multiply(w, log(z)));
    let (zero, one) = (z.0.eq(0.0) & z.1.eq(0.0) & w.0.gt(0.0), w.0.eq(0.0) & w.1.eq(0.0));
    (re.unless(zero, 0.0).unless(one, 1.0), im.unless(zero | one, 0.0))
}

fn sqrt<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let larger = x.abs().max(y.abs());
    let root = x
        .number(1.0)
        .unless(larger.gt(HUGE), 0.5)
        .unless(larger.lt(1.0 / HUGE), (1u64 << 54) as f64);
    let (a, b) = (x.abs() * root * root, y * root * root);
    let major = ((a + a.hypot(b)) * 0.5).sqrt() / root;
    let major = major.unless(x.isinf(), f64::INFINITY);
    let minor = (y.abs() / (major * 2.0)).unless(major.eq(0.0), 0.0);
    let left = x.lt(0.0);
    (
        major.unless(left, minor).unless(y.isinf(), f64::INFINITY),
        minor.unless(left, major).copysign(y).unless(y.isinf(), y),
    )
}

/// `factor` times eˣ, which overflows only if the product does.
fn grown<'a, 'p>(factor: Term<'a, 'p>, x: Term<'a, 'p>) -> Term<'a, 'p> {
    let half = (x * 0.5).exp();
    (factor * x.exp()).unless(x.gt(700.0), factor * half * half)
}

fn exp<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let lost = x.isinf() & !y.isfinite();
    (
        grown(y.cos(), x).unless(lost, x.max(0.0)),
        grown(y.sin(), x).unless(lost & x.lt(0.0), 0.0).unless(y.eq(0.0), y),
    )
}

fn expm1<'a, 'p>(z @ (x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let ((re, im), sine) = (exp(z), (y * 0.5).sin());
    (
        (re - 1.0).unless(x.abs().lt(1.0), x.unary(Op::Expm1) * y.cos() - sine * sine * 2.0 + 0.0),
        im.unless(x.eq(f64::NEG_INFINITY) & y.gt(0.0), 0.0),
    )
}

fn log<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (size, large, small) = (x.hypot(y), x.abs().max(y.abs()), x.abs().min(y.abs()));
    let near_one = ((large - 1.0) * (large + 1.0) + small * small).log1p() * 0.5;
    let re = size
        .log()
        .unless(size.gt(0.7) & size.lt(1.4), near_one)
        .unless(size.isinf(), (x * 0.5).hypot(y * 0.5).log() + LN_2);
    (re, y.atan2(x))
}

fn log1p<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (re, im) = log((x + 1.0, y));
    (re.unless(x.hypot(y).lt(0.5), (x * (x + 2.0) + y * y).log1p() * 0.5), im)
}

/// `factor` times sinh x or cosh x.
fn hyperbolic<'a, 'p>(op: Op, factor: Term<'a, 'p>, x: Term<'a, 'p>) -> Term<'a, 'p> {
    let half = if op == Op::Sinh { x.number(0.5).copysign(x) } else { x.number(0.5) };
    (factor * x.unary(op)).unless(x.abs().gt(700.0), grown(factor * half, x.abs()))
}

fn sinh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let lost = (x.eq(0.0) | x.isinf()) & !y.isfinite();
    (
        hyperbolic(Op::Sinh, y.cos(), x).unless(lost, x),
        hyperbolic(Op::Cosh, y.sin(), x).unless(y.eq(0.0), y),
    )
}

fn cosh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let re = hyperbolic(Op::Cosh, y.cos(), x).unless(x.isinf() & !y.isfinite(), f64::INFINITY);
    let im = hyperbolic(Op::Sinh, y.sin(), x).unless(y.eq(0.0), y * x.number(1.0).copysign(x));
    (re, im.unless(x.eq(0.0) & !y.isfinite(), 0.0))
}

fn tanh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (t, s) = (y.unary(Op::Tan), x.unary(Op::Sinh));
    let (b, one) = (t * t + 1.0, x.number(1.0).copysign(x));
    let (scale, far) = (b * s * s + 1.0, x.abs().gt(22.0) & y.isfinite() | x.isinf());
    let re = (b * (s * s + 1.0).sqrt() * s / scale).unless(far, one).unless(x.eq(0.0), x);
    let im = (t / scale).unless(far, y.sin() * y.cos() * 4.0 * (x.abs() * -2.0).exp());
    (re, im.unless(x.isinf() | y.eq(0.0), y.number(0.0).copysign(y)))
}

/// The arc sine, or the arc cosine.
fn inverse<'a, 'p>((x, y): Z<'a, 'p>, cosine: bool) -> Z<'a, 'p> {
    let ((a, b), (c, d)) = (sqrt((-x + 1.0, -y)), sqrt((x + 1.0, y)));
    let half = (x * 0.5).hypot(y * 0.5);
    let (far, im) = (half.gt(HUGE), (a * d - b * c).unary(Op::Asinh));
    let im = im.unless(far, (half.log() + 2.0 * LN_2).copysign(y));
    match cosine {
        true => {
            ((a.atan2(c) * 2.0).unless(far, y.abs().atan2(x)).unless(x.eq(0.0), FRAC_PI_2), -im)
        }
        false => (x.atan2(a * c - b * d).unless(far, x.atan2(y.abs())).unless(x.eq(0.0), x), im),
    }
}

fn atanh<'a, 'p>((x, y): Z<'a, 'p>) -> Z<'a, 'p> {
    let (a, size) = (x.abs(), x.hypot(y));
    let (gap, far) = (-a + 1.0, size.gt(HUGE));
    let re = (a * 4.0 / (gap * gap + y * y)).log1p() * 0.25;
    let re = re.unless(gap.eq(0.0) & y.abs().lt(1.0 / HUGE), (-y.abs().log() + LN_2) * 0.5);
    let re = re.unless(far, a / size / size).unless(size.isinf() | a.eq(0.0), 0.0).copysign(x);
    let im = (y * 2.0).atan2(gap * (a + 1.0) - y * y) * 0.5;
    (re, im.unless(far & y.eq(y), y.number(FRAC_PI_2).copysign(y)))
}
