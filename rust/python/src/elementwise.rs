//! One function for each row of the op table, with NumPy's forms of `round` and `where`, and `clip`.

use crate::args::{Object, Out, copied_out, tuple_of, with_out};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::interop::to_tensor_on;
use crate::operand::{Input, Operand, move_literals_to_gpu, simple_arg};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Arg, DType, Op, Scalar, Tensor};
use pyo3::prelude::*;
use smallvec::SmallVec;

/// The most operands that an op has.
const MAX_ARITY: usize = 3;

type Returned<'py> = Result<Bound<'py, PyTensor>>;

/// Runs an op of the table, and returns its result, which is `out` if that is given.
pub fn call<'py>(py: Python<'py>, op: Op, args: &[Arg], out: Out<'py>) -> Returned<'py> {
    // NumPy's `where` is no ufunc, and gives an array even of rank 0.
    if op == Op::Where && out.is_none() {
        return Ok(Bound::new(py, PyTensor(ndrs::apply(op, args)?))?);
    }
    if matches!(op, Op::Real | Op::Imag)
        && let ([Arg::Tensor(x)], None) = (args, &out)
        && let Some(part) = view_of_part(op, x)
    {
        return Ok(Bound::new(py, wrap(part)?)?);
    }
    let Some(out) = out else { return Ok(Bound::new(py, wrap_value(ndrs::apply(op, args))?)?) };
    ndrs::apply_into(op, args, &out.get().0)?;
    Ok(out)
}

/// `real` or `imag` of a tensor as a view, as in NumPy, if the tensor holds that part.
fn view_of_part(op: Op, x: &Tensor) -> Option<ndrs::Result<Tensor>> {
    if x.dtype().is_complex() {
        return Some(x.part(op == Op::Imag));
    }
    (op == Op::Real && !x.dtype().is_record()).then(|| Ok(x.clone()))
}

/// The keyword arguments of an op's function.
struct Options<'a, 'py> {
    out: Out<'py>,
    dtype: Option<DTypeArg>,
    /// NumPy's `where`, which is true for the elements of the result that are to be written.
    mask: Option<&'a Object<'py>>,
}

/// As [`call`], for the operands as Python gave them.
fn call_on<'py>(op: Op, objects: &[&Object<'py>], options: Options<'_, 'py>) -> Returned<'py> {
    if options.dtype.is_some() || options.mask.is_some() {
        return convert_and_call(op, objects, options);
    }
    let mut args = [Arg::Scalar(Scalar::Bool(false)); MAX_ARITY];
    for (arg, object) in args.iter_mut().zip(objects) {
        let Some(simple) = simple_arg(object) else {
            return convert_and_call(op, objects, options);
        };
        *arg = simple;
    }
    call(objects[0].py(), op, &args[..objects.len()], options.out)
}

#[inline(never)]
fn convert_and_call<'py>(
    op: Op,
    objects: &[&Object<'py>],
    options: Options<'_, 'py>,
) -> Returned<'py> {
    let py = objects[0].py();
    let Options { out, dtype, mask } = options;
    let mut operands: SmallVec<[Operand; MAX_ARITY]> = SmallVec::new();
    for object in objects {
        operands.push(object.extract()?);
    }
    move_literals_to_gpu(&mut operands)?;
    let args: SmallVec<[Arg; MAX_ARITY]> = operands.iter().map(Operand::arg).collect();
    let Some(mask) = mask else {
        return match dtype {
            Some(DTypeArg(dtype)) => with_out(py, out, |out| ndrs::apply_as(op, &args, dtype, out)),
            None => call(py, op, &args, out),
        };
    };
    let result = match dtype {
        Some(DTypeArg(dtype)) => ndrs::apply_as(op, &args, dtype, None)?,
        None => ndrs::apply(op, &args)?,
    };
    let mask = to_tensor_on(mask, Some(DType::Bool), result.device())?;
    if mask.dtype() != DType::Bool {
        raise!(PyTypeError, "{}: where must be bool, not {}", op.name(), mask.dtype());
    }
    with_out(py, out, |out| match out {
        Some(out) => result.copy_into_where(op.name(), out, &mask).map(|()| out.clone()),
        None => mask.r#where(&result, false),
    })
}

macro_rules! functions {
    ($($(#[$doc:meta])* $variant:ident $name:ident($($arg:ident),+) $rule:ident, $kernel:path, $cost:literal;)+) => {
        $($(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = ($($arg),+, /, *, out=None, dtype=None, r#where=None))]
        fn $name<'py>(
            $($arg: &Object<'py>),+,
            out: Out<'py>,
            dtype: Option<DTypeArg>,
            r#where: Option<&Object<'py>>,
        ) -> Returned<'py> {
            call_on(Op::$variant, &[$($arg),+], Options { out, dtype, mask: r#where })
        })+

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            add_functions!(module, clip, $($name),+);
            // These take more arguments than the table's functions, whose names they take over.
            add_functions!(module, round_to_decimals, select_or_find);
            let arities: Vec<_> = Op::ALL.iter().map(|op| (op.name(), op.arity())).collect();
            module.setattr("_OPS", arities)
        }
    };
}
ndrs::for_each_op!(functions);

/// Rounds each element to `decimals` places, with ties to even.
///
/// A negative `decimals` rounds to tens, hundreds and so on.
#[pyfunction(name = "round")]
#[pyo3(signature = (x, /, decimals=0, *, out=None))]
fn round_to_decimals<'py>(x: &Object<'py>, decimals: i32, out: Out<'py>) -> Returned<'py> {
    if decimals == 0 {
        return round(x, out, None, None);
    }
    copied_out(x.py(), "round", x.extract::<Input>()?.round_to(decimals), out)
}

/// Takes each element from `x1` where `condition` is true, and from `x2` where it is false.
///
/// With only a condition, it gives the indices of the true elements, as `nonzero` does.
#[pyfunction(name = "where")]
#[pyo3(signature = (condition, x1=None, x2=None, /, *, out=None))]
fn select_or_find<'py>(
    condition: &Object<'py>,
    x1: Option<&Object<'py>>,
    x2: Option<&Object<'py>>,
    out: Out<'py>,
) -> Result<Object<'py>> {
    match (x1, x2) {
        (Some(x1), Some(x2)) => Ok(r#where(condition, x1, x2, out, None, None)?.into_any()),
        (None, None) if out.is_none() => {
            let indices = condition.extract::<Input>()?.nonzero()?;
            Ok(tuple_of(condition.py(), indices)?.into_any())
        }
        _ => raise!(PyValueError, "where: give both x1 and x2, or only a condition"),
    }
}

/// Limits each element to the range from `min` to `max`. Either may be None. NaN propagates.
///
/// `a_min` and `a_max` are NumPy's older names for the bounds. If they cross, `max` wins.
#[pyfunction]
#[pyo3(signature = (x, /, min=None, max=None, *, out=None, a_min=None, a_max=None))]
fn clip<'py>(
    py: Python<'py>,
    x: Input,
    min: Option<Operand<'py>>,
    max: Option<Operand<'py>>,
    out: Out<'py>,
    a_min: Option<Operand<'py>>,
    a_max: Option<Operand<'py>>,
) -> Returned<'py> {
    if min.is_some() && a_min.is_some() || max.is_some() && a_max.is_some() {
        raise!(PyValueError, "clip: a bound was given under both of its names");
    }
    let mut min = min.or(a_min);
    let mut max = max.or(a_max);
    for bound in [&mut min, &mut max].into_iter().flatten() {
        bound.move_literal_to(x.device())?;
    }
    with_out(py, out, |out| {
        ndrs::clip(&x, min.as_ref().map(Operand::arg), max.as_ref().map(Operand::arg), out)
    })
}

#[pymethods]
impl PyTensor {
    /// Each element limited to a range. See `ndrs.clip`.
    #[pyo3(signature = (min=None, max=None, *, out=None))]
    fn clip<'py>(
        this: Bound<'py, Self>,
        min: Option<Operand<'py>>,
        max: Option<Operand<'py>>,
        out: Out<'py>,
    ) -> Returned<'py> {
        clip(this.py(), Input::Tensor(this), min, max, out, None, None)
    }

    /// Each element rounded to some decimal places, ties to even.
    #[pyo3(signature = (decimals=0, *, out=None))]
    fn round<'py>(this: &Bound<'py, Self>, decimals: i32, out: Out<'py>) -> Returned<'py> {
        round_to_decimals(this, decimals, out)
    }
}
