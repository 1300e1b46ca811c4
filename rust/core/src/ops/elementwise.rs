//! The ops of the op table, with broadcasting and promotion.

use super::builder::Builder;
use super::fast_path;
use super::operand::{Arg, AsArg};
use crate::dtype::{DType, Kind, Scalar};
use crate::error::Result;
use crate::program::{Cast, Expr, Op, Rule, Signature, Value};
use crate::tensor::Tensor;
use smallvec::SmallVec;

/// `op` on operands that broadcast together.
pub fn apply(op: Op, args: &[Arg]) -> Result<Tensor> {
    run(op, args, None)
}

/// As [`apply`], writing to `out`. The result may be cast within its kind, and `out` may overlap the
/// operands: they are read as if copied first.
pub fn apply_into(op: Op, args: &[Arg], out: &Tensor) -> Result<()> {
    run(op, args, Some(out)).map(drop)
}

fn run(op: Op, args: &[Arg], out: Option<&Tensor>) -> Result<Tensor> {
    if args.len() != op.arity() {
        bail!(Type, "{}: expected {} operands, not {}", op.name(), op.arity(), args.len());
    }
    let common = Arg::promote(&args[usize::from(op.rule() == Rule::Select)..]);
    if common.is_record() {
        let result = super::record::apply(op, args, common)?;
        return out.map_or(Ok(result.clone()), |out| {
            result.broadcast_to(out.shape())?.copy_into(op.name(), out).map(|()| out.clone())
        });
    }
    let signature @ Signature { compute, raw, result } = op.signature(common);
    let from = [if op == Op::Where { DType::Bool } else { compute }, compute, compute];
    let special = op == Op::Pow
        || op == Op::Where && args[0].tensor().is_none()
        || op.rule() == Rule::Compare
            && args.iter().filter_map(Arg::scalar).any(|scalar| scalar.overflows(common));
    if out.is_none()
        && raw == result
        && !special
        && let Some(result) =
            fast_path::try_run(op.name(), args, (&from[..args.len()], raw), op.cost(), |isa| {
                op.kernel(compute, isa)
            })?
    {
        return Ok(result);
    }
    if !op.supports(compute) {
        bail!(Type, "{}: not supported for {common}", op.name());
    }
    let mut builder = Builder::new(op.name());
    let value = match (op.rule(), args) {
        (Rule::Compare, &[a, b]) => compare(&mut builder, op, [a, b], common)?,
        (Rule::Select, &[condition, a, b]) => {
            let condition = match condition {
                Arg::Scalar(scalar) => Arg::Scalar(scalar.is_true().into()),
                tensor => tensor,
            };
            let values = [
                builder.operand(condition, DType::Bool)?,
                builder.operand(a, compute)?,
                builder.operand(b, compute)?,
            ];
            builder.program.apply(op, &values)
        }
        (_, &[base, Arg::Scalar(exponent)]) if op == Op::Pow => {
            power(&mut builder, base, exponent, signature)?
        }
        (_, &[from, toward]) if op == Op::NextAfter && result.is_narrow() => {
            next_narrow(&mut builder, from, toward, result)?
        }
        _ => {
            let values: Result<SmallVec<[Value; 3]>> =
                args.iter().map(|&arg| builder.operand(arg, compute)).collect();
            builder.program.apply(op, &values?)
        }
    };
    let value = builder.program.cast(value, result);
    builder.finish(value, out)
}

fn power(
    builder: &mut Builder,
    base: Arg,
    exponent: Scalar,
    Signature { compute, .. }: Signature,
) -> Result<Value> {
    if compute.is_integer() && exponent.to_f64() < 0.0 {
        bail!(Value, "pow: {compute} cannot be raised to the negative power {exponent}");
    }
    let base = builder.operand(base, compute)?;
    if exponent.to_f64() == 2.0 && exponent.imag() == 0.0 {
        return Ok(builder.program.apply(Op::Multiply, &[base, base]));
    }
    let exponent = builder.operand(Arg::Scalar(exponent), compute)?;
    Ok(builder.program.apply(Op::Pow, &[base, exponent]))
}

/// `nextafter` in a 16-bit float, which is a step in its own bits and not in those of float32.
fn next_narrow(builder: &mut Builder, from: Arg, toward: Arg, dtype: DType) -> Result<Value> {
    let (own, toward) = (builder.operand(from, dtype)?, builder.operand(toward, DType::F32)?);
    let program = &mut builder.program;
    let from = program.cast(own, DType::F32);
    let next = program.apply(Op::NextAfter, &[from, toward]);
    // The float32 step gives the direction and the sign.
    let sizes = [from, next].map(|value| program.apply(Op::Abs, &[value]));
    let (grows, shrinks) = (program.apply(Op::Less, &sizes), program.apply(Op::Greater, &sizes));
    let (size, moves) =
        (program.cast(sizes[0], dtype), program.apply(Op::BitwiseOr, &[grows, shrinks]));
    let [bits, up, down] = [
        program.push(DType::U16, Expr::Cast(Cast::Bits, size)),
        program.cast(grows, DType::U16),
        program.cast(shrinks, DType::U16),
    ];
    let raised = program.apply(Op::Add, &[bits, up]);
    let bits = program.apply(Op::Subtract, &[raised, down]);
    let size = program.push(dtype, Expr::Cast(Cast::Bits, bits));
    let size = program.cast(size, DType::F32);
    let stepped = program.apply(Op::CopySign, &[size, next]);
    Ok(program.apply(Op::Where, &[moves, stepped, next]))
}

/// A comparison that is exact between any integers, even where no dtype holds both.
fn compare(builder: &mut Builder, op: Op, mut args: [Arg; 2], common: DType) -> Result<Value> {
    // The answer when the operand at `low` is known to be the lesser.
    let given_less = |low: usize| match op {
        Op::Less | Op::LessEqual => low == 0,
        Op::Greater | Op::GreaterEqual => low == 1,
        _ => op == Op::NotEqual,
    };
    for at in 0..2 {
        match (args[at], args[1 - at]) {
            (Arg::Scalar(scalar), Arg::Tensor(other)) if scalar.overflows(common) => {
                builder.input(other)?;
                let low = if scalar.to_f64() < 0.0 { at } else { 1 - at };
                return Ok(builder.program.constant(given_less(low), DType::Bool));
            }
            // An element set to 0.1 should equal 0.1, as in NumPy and PyTorch.
            (Arg::Scalar(scalar), _) if common.is_narrow() && !common.is_fp8() => {
                let rounded = scalar.rounded(op.name(), common)?;
                args[at] = Arg::Scalar(if rounded.to_f64().is_finite() { rounded } else { scalar });
            }
            (Arg::Tensor(signed), Arg::Tensor(other))
                if signed.dtype().kind() == Kind::Signed && other.dtype() == DType::U64 =>
            {
                let mut values = [builder.input(signed)?, builder.input(other)?];
                values.rotate_left(at);
                let program = &mut builder.program;
                let zero = program.constant(0, signed.dtype());
                let negative = program.apply(Op::Less, &[values[at], zero]);
                let unsigned = values.map(|value| program.cast(value, DType::U64));
                let answers = [
                    negative,
                    program.constant(given_less(at), DType::Bool),
                    program.apply(op, &unsigned),
                ];
                return Ok(program.apply(Op::Where, &answers));
            }
            _ => {}
        }
    }
    let compute = op.signature(common).compute;
    let values = [builder.operand(args[0], compute)?, builder.operand(args[1], compute)?];
    Ok(builder.program.apply(op, &values))
}

/// `x` raised to `min` and then lowered to `max`. NaN propagates from all three.
pub fn clip(
    x: &Tensor,
    min: Option<Arg>,
    max: Option<Arg>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let all: SmallVec<[Arg; 3]> = [Some(Arg::Tensor(x)), min, max].into_iter().flatten().collect();
    let (dtype, mut builder) = (Arg::promote(&all), Builder::new("clip"));
    if dtype.kind() > Kind::Float {
        bail!(Type, "clip: not supported for {dtype}");
    }
    let mut value = builder.operand(all[0], dtype.widened())?;
    for (bound, op, side) in [(min, Op::Maximum, -1.0), (max, Op::Minimum, 1.0)] {
        // A bound beyond the dtype's range on its own side clips nothing.
        let idle = |bound: &Arg| {
            bound
                .scalar()
                .is_some_and(|scalar| scalar.overflows(dtype) && scalar.to_f64() * side > 0.0)
        };
        if let Some(bound) = bound.filter(|bound| !idle(bound)) {
            let bound = builder.operand(bound, dtype.widened())?;
            value = builder.program.apply(op, &[value, bound]);
        }
    }
    let value = builder.program.cast(value, dtype);
    builder.finish(value, out)
}

macro_rules! methods {
    ($($(#[$doc:meta])* $variant:ident $name:ident($first:ident $(, $arg:ident)*) $rule:ident, $kernel:path, $cost:literal;)+) => {
        /// The elementwise ops. `self` is the first operand.
        #[allow(clippy::should_implement_trait)]
        impl Tensor {
            $($(#[$doc])*
            pub fn $name(&self $(, $arg: impl AsArg)*) -> Result<Tensor> {
                apply(Op::$variant, &[Arg::Tensor(self) $(, $arg.as_arg())*])
            })+
        }
    };
}
crate::for_each_op!(methods);

impl Tensor {
    /// Each element limited to the range from `min` to `max`.
    pub fn clip(&self, min: impl AsArg, max: impl AsArg) -> Result<Tensor> {
        clip(self, Some(min.as_arg()), Some(max.as_arg()), None)
    }

    /// Each element rounded to some decimal places, by scaling it as NumPy does. Where the scaling
    /// would overflow, there are no such places to lose.
    pub fn round_to(&self, decimals: i32) -> Result<Tensor> {
        let dtype = self.dtype();
        if decimals == 0 || decimals > 0 && dtype.kind() < Kind::Float {
            return self.round();
        }
        if !dtype.is_float() {
            bail!(Type, "round: {decimals} decimals are not supported for {dtype}");
        }
        let scale = 10f64.powf(decimals.unsigned_abs().into());
        crate::fuse(|| {
            let x = self.cast(dtype.widened())?;
            let whole = if decimals > 0 { &x * scale } else { &x / scale }?.round()?;
            let back = if decimals > 0 { &whole / scale } else { &whole * scale }?;
            // A scale that is itself infinite would turn zero into NaN.
            let back = whole.equal(0)?.r#where(&whole, back)?;
            whole.isfinite()?.r#where(back, x)?.cast(dtype)
        })
    }

    /// Replaces each element by `op` of it and `other`, as Python's `+=` does.
    pub fn update(&self, op: Op, other: impl AsArg) -> Result<()> {
        apply_into(op, &[Arg::Tensor(self), other.as_arg()], self)
    }
}
