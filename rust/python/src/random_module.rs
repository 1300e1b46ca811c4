//! The `ndrs.random` module, whose functions call the methods of one global generator.

use crate::args::{Object, Shape};
use crate::call::{call_method, import};
use crate::dtype::DTypeArg;
use crate::error::Result;
use crate::operand::{Input, Operand};
use crate::random::{Generator, default_rng, float};
use crate::submodule;
use crate::tensor::PyTensor;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// The global generator, once it has a seed. The lock is held only under the GIL and never across a call
/// to Python, so no thread holds it during a fork.
static GLOBAL: Mutex<Option<Arc<Generator>>> = Mutex::new(None);

fn set_global(generator: Option<Arc<Generator>>) {
    *GLOBAL.lock().unwrap_or_else(PoisonError::into_inner) = generator;
}

/// Runs in the child of a fork, which then takes a fresh seed.
#[pyfunction]
fn forget_seed() {
    set_global(None);
}

fn reseed(py: Python, seed: Option<Object>) -> Result<Arc<Generator>> {
    static IS_WATCHING_FORKS: AtomicBool = AtomicBool::new(false);
    if cfg!(unix) && !IS_WATCHING_FORKS.load(Relaxed) {
        let hook = [("after_in_child", wrap_pyfunction!(forget_seed, py)?)].into_py_dict(py)?;
        call_method(&import(py, "os")?, "register_at_fork", PyTuple::empty(py), Some(&hook))?;
        IS_WATCHING_FORKS.store(true, Relaxed);
    }
    let (seed, position) = default_rng(py, seed)?.get().0.state();
    let generator = Arc::new(Generator(ndrs::random::Generator::resume(seed, position)));
    set_global(Some(generator.clone()));
    Ok(generator)
}

fn global(py: Python) -> Result<Arc<Generator>> {
    let current = GLOBAL.lock().unwrap_or_else(PoisonError::into_inner).clone();
    current.map_or_else(|| reseed(py, None), Ok)
}

/// Restarts the global generator, which the functions of this module use, as `default_rng(seed)`.
///
/// Until then it has a fresh seed. A forked process always starts with a fresh seed of its own.
#[pyfunction]
#[pyo3(signature = (seed=None))]
fn seed(py: Python, seed: Option<Object>) -> Result<()> {
    reseed(py, seed).map(drop)
}

/// Uniform in [0, 1), from the global generator.
#[pyfunction]
#[pyo3(signature = (size=None))]
fn random(py: Python, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.random(size, None, None)
}

/// Another name for `random`.
#[pyfunction]
#[pyo3(signature = (size=None))]
fn random_sample(py: Python, size: Option<Shape>) -> Result<PyTensor> {
    random(py, size)
}

/// Uniform in [0, 1), from the global generator, with one argument for the length of each axis.
#[pyfunction]
#[pyo3(signature = (*size))]
fn rand(size: &Bound<PyTuple>) -> Result<PyTensor> {
    random(size.py(), Some(size.extract()?))
}

/// Standard normal, from the global generator, with one argument for the length of each axis.
#[pyfunction]
#[pyo3(signature = (*size))]
fn randn(size: &Bound<PyTuple>) -> Result<PyTensor> {
    standard_normal(size.py(), Some(size.extract()?))
}

/// Uniform integers from `low` up to `high`, or from 0 up to `low`, from the global generator.
#[pyfunction]
#[pyo3(signature = (low, high=None, size=None, dtype=None))]
fn randint(
    py: Python,
    low: i128,
    high: Option<i128>,
    size: Option<Shape>,
    dtype: Option<DTypeArg>,
) -> Result<PyTensor> {
    let endpoint = false;
    global(py)?.integers(low, high, size, dtype, endpoint, None)
}

/// `Generator.uniform` of the global generator.
#[pyfunction]
#[pyo3(signature = (low=float(0.0), high=float(1.0), size=None))]
#[pyo3(text_signature = "(low=0.0, high=1.0, size=None)")]
fn uniform(py: Python, low: Operand, high: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.uniform(low, high, size, None, None)
}

/// `Generator.normal` of the global generator.
#[pyfunction]
#[pyo3(signature = (loc=float(0.0), scale=float(1.0), size=None))]
#[pyo3(text_signature = "(loc=0.0, scale=1.0, size=None)")]
fn normal(py: Python, loc: Operand, scale: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.normal(loc, scale, size, None, None)
}

/// `Generator.standard_normal` of the global generator.
#[pyfunction]
#[pyo3(signature = (size=None))]
fn standard_normal(py: Python, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.standard_normal(size, None, None)
}

/// `Generator.exponential` of the global generator.
#[pyfunction]
#[pyo3(signature = (scale=float(1.0), size=None), text_signature = "(scale=1.0, size=None)")]
fn exponential(py: Python, scale: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.exponential(scale, size)
}

/// `Generator.standard_exponential` of the global generator.
#[pyfunction]
#[pyo3(signature = (size=None))]
fn standard_exponential(py: Python, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.standard_exponential(size, None)
}

/// `Generator.gamma` of the global generator.
#[pyfunction]
#[pyo3(signature = (shape, scale=float(1.0), size=None))]
#[pyo3(text_signature = "(shape, scale=1.0, size=None)")]
fn gamma(py: Python, shape: Operand, scale: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.gamma(shape, scale, size)
}

/// `Generator.standard_gamma` of the global generator.
#[pyfunction]
#[pyo3(signature = (shape, size=None))]
fn standard_gamma(py: Python, shape: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.standard_gamma(shape, size, None)
}

/// `Generator.beta` of the global generator.
#[pyfunction]
#[pyo3(signature = (a, b, size=None))]
fn beta(py: Python, a: Operand, b: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.beta(a, b, size)
}

/// `Generator.poisson` of the global generator.
#[pyfunction]
#[pyo3(signature = (lam=float(1.0), size=None), text_signature = "(lam=1.0, size=None)")]
fn poisson(py: Python, lam: Operand, size: Option<Shape>) -> Result<PyTensor> {
    global(py)?.poisson(lam, size)
}

/// `Generator.choice` of the global generator, along the first axis.
#[pyfunction]
#[pyo3(signature = (a, size=None, replace=true, p=None))]
fn choice<'py>(
    a: &Object<'py>,
    size: Option<Shape>,
    replace: bool,
    p: Option<Input>,
) -> Result<Object<'py>> {
    let shuffle = true;
    global(a.py())?.choice(a, size, replace, p, 0, shuffle)
}

/// `Generator.permutation` of the global generator, along the first axis.
#[pyfunction]
fn permutation<'py>(x: &Object<'py>) -> Result<Object<'py>> {
    global(x.py())?.permutation(x, 0)
}

/// `Generator.shuffle` of the global generator, along the first axis.
#[pyfunction]
fn shuffle(x: &Object) -> Result<()> {
    global(x.py())?.shuffle(x, 0)
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = &PyModule::new(parent.py(), "ndrs.random")?;
    add_functions!(module, default_rng, seed, random, random_sample, rand, randn, randint);
    add_functions!(module, uniform, normal, standard_normal, exponential, standard_exponential);
    add_functions!(module, gamma, standard_gamma, beta, poisson, choice, permutation, shuffle);
    module.add_class::<Generator>()?;
    submodule::add(parent, module, "Seeded, counter-based random numbers.")
}
