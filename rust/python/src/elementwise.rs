//! One function for each row of the op table, and `clip`.

use crate::args::{Object, Out, copied_out, with_out};
use crate::error::Result;
use crate::operand::{Input, Operand, move_literals_to_gpu, simple_arg};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Arg, Op, Scalar, Tensor};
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

/// As [`call`], for the operands as Python gave them.
fn call_on<'py>(op: Op, objects: &[&Object<'py>], out: Out<'py>) -> Returned<'py> {
    let mut args = [Arg::Scalar(Scalar::Bool(false)); MAX_ARITY];
    for (arg, object) in args.iter_mut().zip(objects) {
        let Some(simple) = simple_arg(object) else { return convert_and_call(op, objects, out) };
        *arg = simple;
    }
    call(objects[0].py(), op, &args[..objects.len()], out)
}

#[inline(never)]
fn convert_and_call<'py>(op: Op, objects: &[&Object<'py>], out: Out<'py>) -> Returned<'py> {
    let mut operands: SmallVec<[Operand; MAX_ARITY]> = SmallVec::new();
    for object in objects {
        operands.push(object.extract()?);
    }
    move_literals_to_gpu(&mut operands)?;
    let args: SmallVec<[Arg; MAX_ARITY]> = operands.iter().map(Operand::arg).collect();
    call(objects[0].py(), op, &args, out)
}

macro_rules! functions {
    ($($(#[$doc:meta])* $variant:ident $name:ident($($arg:ident),+) $rule:ident, $kernel:path, $cost:literal;)+) => {
        $($(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = ($($arg),+, /, *, out=None))]
        fn $name<'py>($($arg: &Object<'py>),+, out: Out<'py>) -> Returned<'py> {
            call_on(Op::$variant, &[$($arg),+], out)
        })+

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            add_functions!(module, clip, $($name),+);
            let arities: Vec<_> = Op::ALL.iter().map(|op| (op.name(), op.arity())).collect();
            module.setattr("_OPS", arities)
        }
    };
}
ndrs::for_each_op!(functions);

/// `x` raised to `min` and then lowered to `max`. Either may be None. NaN propagates.
#[pyfunction]
#[pyo3(signature = (x, /, min=None, max=None, *, out=None))]
fn clip<'py>(
    py: Python<'py>,
    x: Input,
    mut min: Option<Operand<'py>>,
    mut max: Option<Operand<'py>>,
    out: Out<'py>,
) -> Returned<'py> {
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
        clip(this.py(), Input::Tensor(this), min, max, out)
    }

    /// Each element rounded to some decimal places, ties to even.
    #[pyo3(signature = (decimals=0, *, out=None))]
    fn round<'py>(&self, py: Python<'py>, decimals: i32, out: Out<'py>) -> Returned<'py> {
        match decimals {
            0 => call(py, Op::Round, &[Arg::Tensor(&self.0)], out),
            _ => copied_out(py, "round", self.0.round_to(decimals), out),
        }
    }
}
