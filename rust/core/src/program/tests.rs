//! Checks the programs that the builders write, by interpreting them.

use super::{Expr, Op, Program, Value};
use crate::dtype::{DType, Scalar};
use crate::testing::{Rng, interpret};

/// The value of the program that `build` writes, on operands of one dtype.
fn evaluate(
    dtype: DType,
    operands: &[Scalar],
    build: impl FnOnce(&mut Program, &[Value]) -> Value,
) -> Scalar {
    let mut program = Program::default();
    let inputs: Vec<_> =
        (0..operands.len()).map(|input| program.push(dtype, Expr::Input(input))).collect();
    let result = build(&mut program, &inputs);
    let items: Vec<_> =
        operands.iter().map(|operand| operand.encode("test", dtype).unwrap()).collect();
    Scalar::decode(program.dtype(result), &interpret(&program, &items)[result].0)
}

#[test]
fn a_cast_between_any_two_dtypes_keeps_a_value_that_both_hold() {
    for &from in DType::ALL {
        for &to in DType::ALL {
            for number in [0, 1, 6, 96] {
                let value = Scalar::Int(number).rounded("test", from).unwrap();
                let want = Scalar::Float(value.to_f64()).rounded("test", to).unwrap();
                let got = evaluate(from, &[value], |program, args| {
                    let cast = program.cast(args[0], to);
                    assert_eq!(program.dtype(cast), to);
                    cast
                });
                assert_eq!(got, want, "{value} from {from} to {to}");
            }
        }
    }
}

#[test]
fn a_cast_to_a_narrow_float_rounds_once() {
    // Each value is just above a tie, and would land on the tie as the nearest float32.
    for &to in DType::ALL.iter().filter(|dtype| dtype.is_narrow()) {
        let eps = to.float_info().unwrap().eps;
        let value = Scalar::Float((1.0 + eps / 2.0).next_up());
        let got = evaluate(DType::F64, &[value], |program, args| program.cast(args[0], to));
        assert_eq!(got.to_f64(), 1.0 + eps, "{to}");
    }
    for from in [DType::I32, DType::U32, DType::I64, DType::U64] {
        let value = Scalar::Int((1 << 30) + (1 << 22) + 1);
        let got = evaluate(from, &[value], |program, args| program.cast(args[0], DType::BF16));
        assert_eq!(got.to_f64(), f64::from((1 << 30) + (1 << 23)), "{from}");
    }
}

#[test]
fn overflow_saturates_only_when_asked() {
    for &to in DType::ALL.iter().filter(|dtype| dtype.is_float() && dtype.itemsize() < 8) {
        let cast = |value: f64, saturate: bool| {
            let build = |program: &mut Program, args: &[Value]| {
                program.cast_saturating(args[0], to, saturate)
            };
            evaluate(DType::F64, &[value.into()], build).to_f64()
        };
        let max = to.float_info().unwrap().max;
        assert_eq!(cast(1e300, true), max, "{to}");
        assert_eq!(cast(f64::NEG_INFINITY, true), -max, "{to}");
        assert!(cast(f64::NAN, true).is_nan(), "{to}");
        assert!(!cast(1e300, false).is_finite(), "{to}");
        assert_eq!(cast(max, false), max, "{to}");
    }
}

#[test]
fn every_supported_op_gives_the_dtype_of_its_signature() {
    for &op in Op::ALL.iter().filter(|&&op| op != Op::Where) {
        for &common in DType::ALL {
            let signature = op.signature(common);
            if op.supports(signature.compute) {
                // Interpreting also fails if an instruction has no kernel.
                evaluate(signature.compute, &vec![Scalar::Int(1); op.arity()], |program, args| {
                    let result = program.apply(op, args);
                    assert_eq!(program.dtype(result), signature.raw, "{op:?} of {common}");
                    result
                });
            }
        }
    }
}

#[test]
fn complex_functions_undo_their_inverses() {
    let pairs = [
        (Op::Square, Op::Sqrt),
        (Op::Exp, Op::Log),
        (Op::Expm1, Op::Log1p),
        (Op::Sin, Op::Asin),
        (Op::Cos, Op::Acos),
        (Op::Tan, Op::Atan),
        (Op::Sinh, Op::Asinh),
        (Op::Cosh, Op::Acosh),
        (Op::Tanh, Op::Atanh),
        (Op::Reciprocal, Op::Reciprocal),
    ];
    let mut rng = Rng::new(0);
    for (function, inverse) in pairs {
        for _ in 0..50 {
            let [x, y] = [(); 2].map(|()| (rng.below(600) as f64 - 299.5) / 100.0);
            let back = evaluate(DType::C128, &[Scalar::Complex(x, y)], |program, args| {
                let inverted = program.apply(inverse, args);
                program.apply(function, &[inverted])
            });
            let error = (back.to_f64() - x).hypot(back.imag() - y);
            assert!(error < 1e-13, "{function:?} of {inverse:?} of {x} + {y}i is {back}");
        }
    }
}

#[test]
fn splicing_substitutes_values_for_inputs() {
    // 10 * input 1 - input 0, followed by an instruction that is not the result.
    let mut inner = Program::default();
    let first = inner.push(DType::I32, Expr::Input(0));
    let second = inner.push(DType::I32, Expr::Input(1));
    let ten = inner.constant(10, DType::I32);
    let product = inner.apply(Op::Multiply, &[second, ten]);
    let difference = inner.apply(Op::Subtract, &[product, first]);
    inner.apply(Op::Negative, &[difference]);

    let nested = evaluate(DType::I32, &[3.into(), 7.into()], |program, args| {
        let once = program.splice(&inner, args, difference);
        program.splice(&inner, &[args[1], once], difference)
    });
    assert_eq!(nested, Scalar::Int(10 * (10 * 7 - 3) - 7));
}
