//! Einstein summation, with its subscripts as text or as lists of numbers.

use crate::args::{Object, Out, copied_out, type_name};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::operand::Tensors;
use crate::tensor::PyTensor;
use ndrs::{DType, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyString, PyTuple};
use smallvec::SmallVec;

/// Appends the subscripts that a list of numbers and ellipses stands for.
fn push_sublist(text: &mut String, sublist: &Object) -> Result<()> {
    let Ok(items) = sublist.extract::<Vec<Object>>() else {
        raise!(
            PyTypeError,
            "einsum: expected a string first, or a list of labels after each operand, not {}",
            type_name(sublist)
        )
    };
    for item in items {
        if item.is_instance_of::<PyEllipsis>() {
            text.push_str("...");
            continue;
        }
        let number: isize = item.extract()?;
        let mut letters = ('A'..='Z').chain('a'..='z');
        let Some(letter) = usize::try_from(number).ok().and_then(|at| letters.nth(at)) else {
            raise!(PyValueError, "einsum: a label must be from 0 to 51, not {number}")
        };
        text.push(letter);
    }
    Ok(())
}

/// The subscripts and the operands of `einsum(x, labels_of_x, y, labels_of_y, …, labels_of_result)`.
fn from_sublists<'py>(first: Object<'py>, rest: &Bound<'py, PyTuple>) -> Result<(String, Tensors)> {
    let py = first.py();
    let arguments: Vec<Object> = [first].into_iter().chain(rest).collect();
    let (pairs, output) = arguments.as_chunks::<2>();
    if pairs.is_empty() {
        raise!(PyValueError, "einsum: expected subscripts and at least one operand");
    }
    let mut text = String::new();
    for (number, [_, sublist]) in pairs.iter().enumerate() {
        if number > 0 {
            text.push(',');
        }
        push_sublist(&mut text, sublist)?;
    }
    if let [sublist] = output {
        text.push_str("->");
        push_sublist(&mut text, sublist)?;
    }
    let operands = PyTuple::new(py, pairs.iter().map(|[operand, _]| operand))?;
    Ok((text, operands.extract()?))
}

fn evaluate(subscripts: &str, operands: Tensors, dtype: Option<DType>) -> Result<Tensor> {
    let Tensors(mut operands) = operands;
    if let Some(dtype) = dtype {
        for operand in operands.iter_mut().filter(|operand| operand.dtype() != dtype) {
            if !operand.dtype().casts_within_kind(dtype) {
                raise!(PyTypeError, "einsum: cannot cast {} to {dtype}", operand.dtype());
            }
            *operand = operand.astype(dtype)?;
        }
    }
    let operands: SmallVec<[&Tensor; 4]> = operands.iter().collect();
    Ok(ndrs::einsum(subscripts, &operands)?)
}

/// Multiplies tensors and sums over axes, which a string names with one letter each.
///
/// Commas separate the operands' letters. The letters after `->` are the axes of the result, and
/// all others are summed over. Without `->`, the result has the letters that occur only once, in
/// alphabetical order. `...` stands for any other axes, which broadcast. A letter that repeats
/// within an operand takes its diagonal. NumPy's other form, `einsum(a, [0, 1], b, [1, 2], [0, 2])`,
/// works too.
///
/// The operands are cast to `dtype`, or else promoted, and the result has that dtype even where
/// `sum` would give a wider one. They are always multiplied in pairs, the cheapest first, so
/// `optimize` changes nothing. With one operand and nothing to sum, the result is a view.
///
/// ```pycon
/// >>> m = ndrs.asarray([[1, 2], [3, 4]])
/// >>> ndrs.einsum("ij,jk->ik", m, m).tolist()
/// [[7, 10], [15, 22]]
/// >>> ndrs.einsum("ii->i", m).tolist(), ndrs.einsum("ii", m).item()
/// ([1, 4], 5)
/// >>> queries = keys = ndrs.ones((2, 8, 10, 64))
/// >>> ndrs.einsum("...qd,...kd->...qk", queries, keys).shape
/// (2, 8, 10, 10)
/// ```
#[pyfunction]
#[pyo3(signature = (subscripts, /, *operands, out=None, dtype=None, optimize=None))]
#[pyo3(text_signature = "(subscripts, /, *operands, out=None, dtype=None, optimize=False)")]
#[allow(unused_variables)] // The order is always optimised.
fn einsum<'py>(
    subscripts: Object<'py>,
    operands: &Bound<'py, PyTuple>,
    out: Out<'py>,
    dtype: Option<DTypeArg>,
    optimize: Option<Object>,
) -> Result<Bound<'py, PyTensor>> {
    let dtype = dtype.map(|dtype| dtype.0);
    let result = if let Ok(text) = subscripts.cast::<PyString>() {
        evaluate(text.to_str()?, operands.extract()?, dtype)?
    } else {
        let (text, operands) = from_sublists(subscripts, operands)?;
        evaluate(&text, operands, dtype)?
    };
    copied_out(operands.py(), "einsum", Ok(result), out)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, einsum);
    Ok(())
}
