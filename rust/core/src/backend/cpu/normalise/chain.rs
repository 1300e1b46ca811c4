//! Recognises a program that only casts, scales, shifts and clamps one input by constants.

use crate::dtype::{DType, Scalar};
use crate::plan::Loop;
use crate::program::{Cast, Expr, Op, Value};
use crate::storage::pointer;
use ndrs_kernels::normalise::{Estimate, Formula, MAX_CHANNELS, Scaling};
use smallvec::SmallVec;

/// Longer chains are not normalisations, and are not worth the search for a formula.
const MAX_STEPS: usize = 16;

/// The steps from an image to its result, with the values of their constants. Equal chains over the
/// same dtype compute the same function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Chain {
    steps: SmallVec<[Step; 8]>,
    channels: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Cast(Cast, DType),
    Apply(Apply),
}

/// An op on the value so far and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Apply {
    op: Op,
    /// `F32` or `F64`.
    dtype: DType,
    /// The bits of each channel's constant as a float64, so that -0 and +0 differ.
    constants: [u64; MAX_CHANNELS],
    /// Whether the constant is the first operand.
    is_reversed: bool,
}

impl Apply {
    fn constant(&self, channel: usize) -> f64 {
        f64::from_bits(self.constants[channel])
    }
}

impl Chain {
    /// The chain from input `image` to the loop's one store, if that is what the program is.
    ///
    /// # Safety
    ///
    /// The loop's inputs are claimed. Those other than the image vary along `channel_axis` alone,
    /// which has at most [`MAX_CHANNELS`] entries.
    pub unsafe fn new(task: &Loop, image: usize, channel_axis: Option<usize>) -> Option<Chain> {
        let channels = channel_axis.map_or(1, |axis| task.plan.shape[axis]);
        let reader = ConstantReader { task, image, channel_axis, channels };
        let mut steps = SmallVec::new();
        let mut value = task.stores[0];
        while steps.len() <= MAX_STEPS {
            let instr = &task.program.instrs[value];
            match instr.expr {
                Expr::Input(input) if input == image => {
                    steps.reverse();
                    return Some(Chain { steps, channels });
                }
                Expr::Cast(cast @ (Cast::Plain | Cast::Odd), operand) => {
                    steps.push(Step::Cast(cast, instr.dtype));
                    value = operand;
                }
                Expr::Apply(op, [left, right, _]) if is_supported(op, instr.dtype) => {
                    // SAFETY: the inputs are claimed, and vary only along the channel axis.
                    let (constants, is_reversed) = match unsafe { reader.read(right) } {
                        Some(constants) => (constants, false),
                        None if matches!(op, Op::Subtract | Op::Divide) => return None,
                        // SAFETY: the same inputs are read, under the same claims.
                        None => (unsafe { reader.read(left) }?, true),
                    };
                    let constants = constants.map(f64::to_bits);
                    steps.push(Step::Apply(Apply {
                        op,
                        dtype: instr.dtype,
                        constants,
                        is_reversed,
                    }));
                    value = if is_reversed { right } else { left };
                }
                _ => return None,
            }
        }
        None
    }

    /// Whether it does more than cast.
    pub fn has_arithmetic(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Apply(_)))
    }

    /// The chain as a formula for each channel, if it is float32 arithmetic that one can express.
    pub fn exact_formulas(&self) -> Option<Vec<Formula>> {
        let mut steps = &self.steps[..];
        if let [Step::Cast(Cast::Plain, DType::F32), rest @ ..] = steps {
            steps = rest;
        }
        if let [rest @ .., Step::Cast(Cast::Plain, DType::F16 | DType::BF16)] = steps {
            steps = rest;
        }
        (0..self.channels).map(|channel| exact_formula(steps, channel)).collect()
    }

    /// What each channel would compute with no rounding and no clamp.
    pub fn estimates(&self) -> Vec<Estimate> {
        (0..self.channels).map(|channel| self.estimate(channel)).collect()
    }

    fn estimate(&self, channel: usize) -> Estimate {
        let mut estimate = Estimate { before: 1.0, mean: 0.0, after: 1.0 };
        for step in &self.steps {
            let Step::Apply(apply) = step else { continue };
            let constant = apply.constant(channel);
            let is_untouched = estimate.before == 1.0 && estimate.mean == 0.0;
            let factor = if is_untouched { &mut estimate.before } else { &mut estimate.after };
            match apply.op {
                Op::Multiply => *factor *= constant,
                Op::Divide => *factor /= constant,
                Op::Add => estimate.mean -= constant / estimate.after,
                Op::Subtract => estimate.mean += constant / estimate.after,
                _ => {}
            }
        }
        estimate
    }
}

fn is_supported(op: Op, dtype: DType) -> bool {
    use Op::{Add, Divide, Maximum, Minimum, Multiply, Subtract};
    matches!(op, Add | Subtract | Multiply | Divide | Minimum | Maximum)
        && matches!(dtype, DType::F32 | DType::F64)
}

/// Matches a scaling, a shift and another scaling, each of which may be absent. Multiplying by 1 and
/// subtracting 0 stand in for those, and change no number.
fn exact_formula(mut steps: &[Step], channel: usize) -> Option<Formula> {
    let mut take = |wanted: [Op; 2]| match steps {
        [Step::Apply(apply), rest @ ..]
            if wanted.contains(&apply.op) && apply.dtype == DType::F32 =>
        {
            steps = rest;
            Some((apply.op, apply.constant(channel) as f32))
        }
        _ => None,
    };
    let scaling = |step: Option<(Op, f32)>| match step {
        Some((Op::Divide, divisor)) => Scaling::Divide(divisor),
        Some((_, factor)) => Scaling::Multiply(factor),
        None => Scaling::Multiply(1.0),
    };

    let before = scaling(take([Op::Multiply, Op::Divide]));
    let mean = match take([Op::Add, Op::Subtract]) {
        Some((Op::Add, term)) => -term,
        Some((_, mean)) => mean,
        None => 0.0,
    };
    let after = scaling(take([Op::Multiply, Op::Divide]));
    steps.is_empty().then_some(Formula::Exact { before, mean, after })
}

/// Evaluates the values of a program that do not depend on the image.
struct ConstantReader<'a> {
    task: &'a Loop<'a>,
    image: usize,
    channel_axis: Option<usize>,
    channels: usize,
}

impl ConstantReader<'_> {
    /// A value for each channel, if it is a finite constant or input, or a cast of one to a float.
    ///
    /// # Safety
    ///
    /// As [`Chain::new`].
    unsafe fn read(&self, value: Value) -> Option<[f64; MAX_CHANNELS]> {
        let instr = &self.task.program.instrs[value];
        let mut constants = [0.0; MAX_CHANNELS];
        match instr.expr {
            _ if instr.dtype.is_complex() => return None,
            Expr::Const(item) => constants.fill(Scalar::decode(instr.dtype, &item.0).to_f64()),
            Expr::Input(input) if input != self.image => {
                let operand = &self.task.plan.operands[input];
                let stride = self.channel_axis.map_or(0, |axis| operand.strides[axis]);
                for (channel, constant) in constants[..self.channels].iter_mut().enumerate() {
                    let address = operand.address.wrapping_add_signed(channel as isize * stride);
                    // SAFETY: this is one element of a claimed input (L2, S2, S3).
                    let bytes = unsafe {
                        std::slice::from_raw_parts(pointer(address), operand.dtype.itemsize())
                    };
                    *constant = Scalar::decode(operand.dtype, bytes).to_f64();
                }
            }
            Expr::Cast(Cast::Plain, operand) => {
                // SAFETY: the operand is a value of the same program, over the same claimed inputs.
                constants = unsafe { self.read(operand) }?;
                // A 64-bit integer has been rounded to float64 already, and must not be rounded twice.
                let was_rounded =
                    matches!(self.task.program.dtype(operand), DType::I64 | DType::U64);
                match instr.dtype {
                    DType::F64 => {}
                    DType::F32 if !was_rounded => {
                        constants = constants.map(|x| f64::from(x as f32))
                    }
                    _ => return None,
                }
            }
            _ => return None,
        }
        constants.iter().all(|constant| constant.is_finite()).then_some(constants)
    }
}
