//! The ops of the op table, with broadcasting and promotion.

use super::builder::{Builder, check_kind};
use super::fast_path::{self, KernelOp};
use super::operand::{Arg, AsArg};
use super::record;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::Order;
use crate::program::{Cast, Expr, Op, Program, Rule, ShortPower, Signature, Value};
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

/// As [`apply`] or [`apply_into`], with a result of `dtype`, like NumPy's `dtype=`. Unless the op gives
/// that dtype anyway, its operands are first cast to it, which must not take them to a lower kind.
///
/// ```
/// use ndrs::{AsArg, DType, Op, tensor};
/// let x = tensor![200u8, 100];
/// let sum = ndrs::apply_as(Op::Add, &[x.as_arg(), x.as_arg()], DType::U16, None)?;
/// assert_eq!(sum.to_vec::<u16>()?, [400, 200]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn apply_as(op: Op, args: &[Arg], dtype: DType, out: Option<&Tensor>) -> Result<Tensor> {
    let name = op.name();
    let conditions = usize::from(op.rule() == Rule::Select).min(args.len());
    let (condition, values) = args.split_at(conditions);
    let common = Arg::promote(values);
    if op.signature(common).result == dtype {
        return run(op, args, out);
    }
    dtype.check_numeric(name)?;
    if op.signature(dtype).result != dtype {
        bail!(Type, "{name}: cannot give a {dtype} result");
    }
    let device = args.iter().find_map(Arg::tensor).map_or(Device::Cpu, Tensor::device);
    fuse_built_in(|| {
        let mut cast: SmallVec<[Tensor; 3]> = SmallVec::new();
        for value in values {
            cast.push(match *value {
                Arg::Tensor(tensor) if tensor.dtype().casts_within_kind(dtype) => {
                    tensor.cast(dtype)?
                }
                Arg::Scalar(scalar) if scalar.promote(dtype) == dtype => {
                    Tensor::full_in(&[], scalar, dtype, Order::RowMajor, device)?
                }
                _ => bail!(Type, "{name}: cannot cast {} to {dtype}", Arg::promote(&[*value])),
            });
        }
        let mut args: SmallVec<[Arg; 3]> = condition.into();
        args.extend(cast.iter().map(Arg::Tensor));
        run(op, &args, out)
    })
}

fn run(op: Op, args: &[Arg], out: Option<&Tensor>) -> Result<Tensor> {
    let name = op.name();
    if args.len() != op.arity() {
        bail!(Type, "{name}: expected {} operands, not {}", op.arity(), args.len());
    }
    // A condition takes no part in promotion.
    let common = Arg::promote(if op.rule() == Rule::Select { &args[1..] } else { args });
    if common.is_record() {
        return run_on_records(op, args, common, out);
    }
    let Signature { compute, raw, result } = op.signature(common);
    let short_power = match *args {
        [_, Arg::Scalar(exponent)] if op == Op::Pow => ShortPower::of(exponent, compute),
        _ => None,
    };
    if let Some(power) = short_power {
        let kernel_op = KernelOp {
            name,
            args: &args[..1],
            from: [compute; 3],
            to: raw,
            result,
            cost: ShortPower::COST,
        };
        if let Some(result) = fast_path::try_run(&kernel_op, out, |isa| power.kernel(compute, isa))?
        {
            return Ok(result);
        }
    } else if is_plain_kernel(op, args, common) && !(op == Op::NextAfter && result.is_narrow()) {
        let first = if op == Op::Where { DType::Bool } else { compute };
        let from = [first, compute, compute];
        let kernel_op = KernelOp { name, args, from, to: raw, result, cost: op.cost() };
        if let Some(result) = fast_path::try_run(&kernel_op, out, |isa| op.kernel(compute, isa))? {
            return Ok(result);
        }
    }
    if !op.supports(compute) {
        bail!(Type, "{name}: not supported for {common}");
    }
    if op == Op::Pow && compute.is_integer() {
        check_integer_exponents(args[0], args[1], compute)?;
    }

    let mut builder = Builder::new(name);
    if let Some(power) = short_power {
        let base = builder.operand(args[0], compute)?;
        let value = power.expand(&mut builder.program, base);
        let value = builder.cast(value, result);
        return builder.finish(value, out);
    }
    let value = match *args {
        [a, b] if op.rule() == Rule::Compare => compare(&mut builder, op, [a, b], common)?,
        [condition, a, b] if op.rule() == Rule::Select => {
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
        [from, toward] if op == Op::NextAfter && result.is_narrow() => {
            next_after_narrow(&mut builder, from, toward, result)?
        }
        _ => {
            let mut values = [0; 3];
            for (value, &arg) in values.iter_mut().zip(args) {
                *value = builder.operand(arg, compute)?;
            }
            builder.apply(op, &values[..args.len()])
        }
    };
    let value = builder.cast(value, result);
    builder.finish(value, out)
}

/// Whether the op's kernel takes these operands as they are, with no special case for a number.
#[inline]
fn is_plain_kernel(op: Op, args: &[Arg], common: DType) -> bool {
    match op.rule() {
        Rule::Select => args[0].tensor().is_some(),
        Rule::Compare => args.iter().all(|arg| match arg {
            Arg::Tensor(tensor) => tensor.dtype() == common,
            Arg::Scalar(scalar) => !common.is_narrow() && !scalar.overflows(common),
        }),
        // The general path checks the exponents of integers.
        _ => op != Op::Pow || common.is_float(),
    }
}

#[cold]
fn run_on_records(op: Op, args: &[Arg], dtype: DType, out: Option<&Tensor>) -> Result<Tensor> {
    let result = record::apply(op, args, dtype)?;
    let Some(out) = out else { return Ok(result) };
    result.broadcast_to(out.shape())?.copy_into(op.name(), out)?;
    Ok(out.clone())
}

/// Refuses a negative power of integers, which is a fraction. A signed tensor of exponents is read
/// now, even inside `fuse`, so that the error comes from the op and before any write.
fn check_integer_exponents(base: Arg, exponents: Arg, dtype: DType) -> Result<()> {
    let least = match exponents {
        Arg::Scalar(exponent) => exponent,
        Arg::Tensor(exponents) => {
            let is_empty = exponents.size() == 0 || base.tensor().is_some_and(|x| x.size() == 0);
            if is_empty || exponents.dtype().kind() != Kind::Signed {
                return Ok(());
            }
            exponents.with(exponents.layout().unbroadcast()).min(..)?.item()?
        }
    };
    if least.to_f64() < 0.0 {
        bail!(Value, "pow: {dtype} cannot be raised to the negative power {least}");
    }
    Ok(())
}

/// `nextafter` in a 16-bit float, which is a step in its own bits and not in those of float32.
fn next_after_narrow(builder: &mut Builder, from: Arg, toward: Arg, dtype: DType) -> Result<Value> {
    let from = builder.operand(from, dtype)?;
    let toward = builder.operand(toward, DType::F32)?;
    let program = &mut builder.program;

    // The step in float32 gives the direction and the sign.
    let from = program.cast(from, DType::F32);
    let next = program.apply(Op::NextAfter, &[from, toward]);
    let magnitude = program.apply(Op::Abs, &[from]);
    let next_magnitude = program.apply(Op::Abs, &[next]);
    let grows = program.apply(Op::Less, &[magnitude, next_magnitude]);
    let shrinks = program.apply(Op::Greater, &[magnitude, next_magnitude]);
    let moves = program.apply(Op::BitwiseOr, &[grows, shrinks]);

    // Consecutive magnitudes have consecutive bits.
    let magnitude = program.cast(magnitude, dtype);
    let bits = program.push(DType::U16, Expr::Cast(Cast::Bits, magnitude));
    let up = program.cast(grows, DType::U16);
    let down = program.cast(shrinks, DType::U16);
    let bits = program.apply(Op::Add, &[bits, up]);
    let bits = program.apply(Op::Subtract, &[bits, down]);
    let magnitude = program.push(dtype, Expr::Cast(Cast::Bits, bits));
    let magnitude = program.cast(magnitude, DType::F32);
    let stepped = program.apply(Op::CopySign, &[magnitude, next]);
    Ok(program.apply(Op::Where, &[moves, stepped, next]))
}

/// A comparison that is exact between any integers, even where no dtype holds both.
fn compare(builder: &mut Builder, op: Op, mut args: [Arg; 2], common: DType) -> Result<Value> {
    for at in 0..2 {
        match (args[at], args[1 - at]) {
            (Arg::Scalar(scalar), Arg::Tensor(other)) if scalar.overflows(common) => {
                // The tensor still gives the result its shape and device.
                builder.input(other)?;
                let lesser = if scalar.to_f64() < 0.0 { at } else { 1 - at };
                return Ok(builder.program.constant(answer_if_lesser(op, lesser), DType::Bool));
            }
            // An element set to 0.1 should equal 0.1, as in NumPy and PyTorch.
            (Arg::Scalar(scalar), _) if common.is_narrow() && !common.is_fp8() => {
                let rounded = scalar.rounded(op.name(), common)?;
                args[at] = Arg::Scalar(if rounded.to_f64().is_finite() { rounded } else { scalar });
            }
            (Arg::Tensor(signed), Arg::Tensor(unsigned))
                if signed.dtype().kind() == Kind::Signed && unsigned.dtype() == DType::U64 =>
            {
                let mut values = [builder.input(signed)?, builder.input(unsigned)?];
                values.swap(0, at);
                return Ok(compare_with_u64(&mut builder.program, op, values, at));
            }
            _ => {}
        }
    }
    let compute = op.signature(common).compute;
    let values = [builder.operand(args[0], compute)?, builder.operand(args[1], compute)?];
    Ok(builder.program.apply(op, &values))
}

/// A comparison of two `values`, of which the one at `signed` is signed and the other is uint64.
fn compare_with_u64(program: &mut Program, op: Op, values: [Value; 2], signed: usize) -> Value {
    let zero = program.constant(0, program.dtype(values[signed]));
    let is_negative = program.apply(Op::Less, &[values[signed], zero]);
    let as_unsigned = values.map(|value| program.cast(value, DType::U64));
    let if_negative = program.constant(answer_if_lesser(op, signed), DType::Bool);
    let otherwise = program.apply(op, &as_unsigned);
    program.apply(Op::Where, &[is_negative, if_negative, otherwise])
}

/// The answer to a comparison whose operand at position `lesser` is less than the other.
fn answer_if_lesser(op: Op, lesser: usize) -> bool {
    match op {
        Op::Less | Op::LessEqual => lesser == 0,
        Op::Greater | Op::GreaterEqual => lesser == 1,
        _ => op == Op::NotEqual,
    }
}

/// `x` raised to `min` and then lowered to `max`. NaN propagates from all three.
pub fn clip(
    x: &Tensor,
    min: Option<Arg>,
    max: Option<Arg>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let x = Arg::Tensor(x);
    let args: SmallVec<[Arg; 3]> = [Some(x), min, max].into_iter().flatten().collect();
    let dtype = Arg::promote(&args);
    if dtype.kind() > Kind::Float {
        bail!(Type, "clip: not supported for {dtype}");
    }
    // A bound beyond the dtype's range on its own side clips nothing.
    let out_of_range = |bound: &Arg| bound.scalar().filter(|scalar| scalar.overflows(dtype));
    let min = min.filter(|min| !out_of_range(min).is_some_and(|min| min.to_f64() < 0.0));
    let max = max.filter(|max| !out_of_range(max).is_some_and(|max| max.to_f64() > 0.0));

    let mut builder = Builder::new("clip");
    let mut value = builder.operand(x, dtype.widened())?;
    for (bound, op) in [(min, Op::Maximum), (max, Op::Minimum)] {
        if let Some(bound) = bound {
            let bound = builder.operand(bound, dtype.widened())?;
            value = builder.program.apply(op, &[value, bound]);
        }
    }
    let value = builder.cast(value, dtype);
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

    /// As [`copy_into`](Self::copy_into), with broadcasting, for only the elements of `out` where `mask`
    /// is true. It is how NumPy's `where=` writes a result.
    pub fn copy_into_where(&self, op: &str, out: &Tensor, mask: &Tensor) -> Result<()> {
        check_kind(op, self.dtype(), out)?;
        let values = self.cast(out.dtype())?;
        apply_into(Op::Where, &[mask.as_arg(), values.as_arg(), out.as_arg()], out)
    }

    /// Replaces each element by `op` of it and `other`, as Python's `+=` does.
    pub fn update(&self, op: Op, other: impl AsArg) -> Result<()> {
        apply_into(op, &[Arg::Tensor(self), other.as_arg()], self)
    }
}
