//! The scopes behind `fuse` and `explain`.

use crate::args::Object;
use crate::call::call;
use crate::error::{Raised, Result};
use crate::tensor::PyTensor;
use ndrs::{Class, Pass, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

/// Tuples, lists and dicts are searched for tensors to this depth, the arguments' own included.
const MAX_DEPTH: usize = 4;
/// A container is left once this many of its items in a row hold no tensor, as a vocabulary's do.
const MAX_MISSES: usize = 32;

/// The tensors that a function is given. One that is missed is only read sooner than it need be.
fn tensors_among(args: &Bound<PyTuple>, kwargs: &Bound<PyDict>) -> Vec<Tensor> {
    let mut tensors = vec![];
    find_in_items(args.iter(), MAX_DEPTH, &mut tensors);
    if !kwargs.is_empty() {
        find_tensors(kwargs, MAX_DEPTH, &mut tensors);
    }
    tensors
}

fn find_tensors(object: &Object, depth: usize, found: &mut Vec<Tensor>) {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        found.push(tensor.get().0.clone());
    } else if let Ok(tuple) = object.cast::<PyTuple>() {
        find_in_items(tuple.iter(), depth, found);
    } else if let Ok(list) = object.cast::<PyList>() {
        find_in_items(list.iter(), depth, found);
    } else if let Ok(dict) = object.cast::<PyDict>() {
        find_in_items(dict.iter().map(|(_, value)| value), depth, found);
    }
}

fn find_in_items<'py>(
    items: impl Iterator<Item = Object<'py>>,
    depth: usize,
    found: &mut Vec<Tensor>,
) {
    let mut misses = 0;
    for item in items {
        if depth == 0 || misses == MAX_MISSES {
            return;
        }
        let before = found.len();
        find_tensors(&item, depth - 1, found);
        misses = if found.len() == before { misses + 1 } else { 0 };
    }
}

#[pyfunction]
fn _call_fused<'py>(
    function: Object<'py>,
    args: Bound<'py, PyTuple>,
    kwargs: Bound<'py, PyDict>,
) -> Result<Object<'py>> {
    ndrs::fuse_over(&tensors_among(&args, &kwargs), || {
        call(&function, args, Some(&kwargs)).map_err(Raised)
    })
}

#[pyfunction]
fn _set_records_small_ops(records: bool) {
    ndrs::set_records_small_ops(records);
}

#[pyfunction]
fn _call_explained<'py>(
    function: Object<'py>,
    args: Bound<'py, PyTuple>,
    kwargs: Bound<'py, PyDict>,
) -> Result<Vec<PyPass>> {
    let passes = ndrs::explain_over(&tensors_among(&args, &kwargs), || {
        call(&function, args, Some(&kwargs)).map_err(Raised)
    })?;
    Ok(passes.into_iter().map(PyPass).collect())
}

/// One pass over memory, as `explain` reports it.
#[pyclass(frozen, name = "Pass", module = "ndrs")]
struct PyPass(Pass);

fn names(classes: &[Class]) -> Vec<&'static str> {
    classes.iter().map(|class| class.name()).collect()
}

#[pymethods]
impl PyPass {
    /// The shape of the loop, after axes that are adjacent in memory have been merged.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.shape)
    }

    /// The names of the ops, in order. A cast has the name of its dtype.
    #[getter]
    fn ops(&self) -> Vec<&'static str> {
        self.0.ops.clone()
    }

    /// How each input lies in memory, such as "contiguous", "broadcast" or "transposed".
    #[getter]
    fn inputs(&self) -> Vec<&'static str> {
        names(&self.0.inputs)
    }

    /// How each output lies in memory, in the same words as `inputs`.
    #[getter]
    fn outputs(&self) -> Vec<&'static str> {
        names(&self.0.outputs)
    }

    /// The name of the method that ran the pass, such as "registers", "rows", "normalise" or
    /// "table".
    #[getter]
    fn method(&self) -> &'static str {
        self.0.method
    }

    /// The instruction set that ran the pass, or "cuda".
    #[getter]
    fn isa(&self) -> &'static str {
        self.0.isa
    }

    /// The number of threads.
    #[getter]
    fn threads(&self) -> usize {
        self.0.threads
    }

    /// Bytes read from memory.
    #[getter]
    fn bytes_read(&self) -> usize {
        self.0.bytes_read
    }

    /// Bytes written to memory.
    #[getter]
    fn bytes_written(&self) -> usize {
        self.0.bytes_written
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _call_fused, _call_explained, _set_records_small_ops);
    module.add_class::<PyPass>()
}
