//! The native classes behind `ndrs.Pipeline`.

use crate::args::Object;
use crate::call::{self, call};
use crate::error::{Caught, Result, raise};
use crate::gil::call_python;
use crate::operand::{Input, Tensors};
use crate::shutdown;
use crate::tensor::PyTensor;
use ndrs::pipeline::{Kernels, Map, Options, Pipeline, Stream, Value};
use ndrs::{Error, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

type Traversal = std::result::Result<(), PyTraverseError>;

fn wrap_all(tensors: Vec<Tensor>) -> Vec<PyTensor> {
    tensors.into_iter().map(PyTensor).collect()
}

fn options_object<'py>(py: Python<'py>, options: &Options) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in options {
        dict.set_item(key, value_object(py, value)?)?;
    }
    Ok(dict)
}

fn value_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Object<'py>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Text(value) => value.into_bound_py_any(py),
        Value::List(items) => {
            let objects = items.iter().map(|item| value_object(py, item));
            objects.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Map(options) => options_object(py, options).map(Bound::into_any),
    }
}

/// Calls a user's kernel, which returns None, one array or a tuple of them.
fn call_kernel(function: &Object, inputs: &[Tensor], options: &Options) -> Result<Vec<Tensor>> {
    let py = function.py();
    let args = PyTuple::new(py, inputs.iter().cloned().map(PyTensor))?;
    let result = call(function, args, Some(&options_object(py, options)?))?;
    if result.is_none() {
        Ok(vec![])
    } else if result.is_instance_of::<PyTuple>() {
        Ok(result.extract::<Tensors>()?.0)
    } else {
        Ok(vec![result.extract::<Input>()?.clone()])
    }
}

/// A Python iterator of frames, each of which is an iterable of arrays.
struct Frames(Py<PyIterator>);

impl Iterator for Frames {
    type Item = ndrs::Result<Vec<Tensor>>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = call_python(|py| match call::next(self.0.bind(py))? {
            Some(frame) => Ok(Some(frame.extract::<Tensors>()?.0)),
            None => Ok(None),
        });
        frame.transpose()
    }
}

/// The Python functions behind a graph's kernels.
///
/// A stream's thread shares the crate's graph, and the garbage collector cannot see that thread. So the
/// references belong to the [`Graph`] object alone, which empties this table when it is dropped. The
/// mutex is only ever locked under the GIL, and no Python code runs meanwhile.
#[derive(Default)]
struct Functions(Mutex<Vec<Py<PyAny>>>);

impl Functions {
    fn lock(&self) -> MutexGuard<'_, Vec<Py<PyAny>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get<'py>(&self, py: Python<'py>, index: usize) -> Result<Object<'py>> {
        let function = self.lock().get(index).map(|function| function.bind(py).clone());
        let Some(function) = function else { raise!(PyValueError, "the pipeline was dropped") };
        Ok(function)
    }
}

// None of the classes here needs `__clear__`. They refer only to objects that a cycle must reach
// through some mutable container, and the collector clears that.
#[pyclass(frozen, name = "_Graph", module = "ndrs._native")]
struct Graph {
    pipeline: Pipeline,
    functions: Arc<Functions>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        // The functions are released after the table is unlocked.
        let functions = std::mem::take(&mut *self.functions.lock());
        drop(functions);
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new(yaml: &[u8], functions: HashMap<String, Object>) -> Result<Graph> {
        let table = Arc::new(Functions::default());
        let mut kernels = Kernels::default();
        for (index, (name, function)) in functions.into_iter().enumerate() {
            table.lock().push(function.unbind());
            let table = table.clone();
            kernels = kernels.with(&name, move |inputs, options| {
                call_python(|py| call_kernel(&table.get(py, index)?, inputs, options))
            });
        }
        Ok(Graph { pipeline: Pipeline::with_kernels(yaml, &kernels)?, functions: table })
    }

    fn __traverse__(&self, visit: PyVisit) -> Traversal {
        self.functions.lock().iter().try_for_each(|function| visit.call(function))
    }

    #[getter]
    fn inputs(&self) -> Vec<&str> {
        self.pipeline.inputs()
    }

    #[getter]
    fn outputs(&self) -> Vec<&str> {
        self.pipeline.outputs()
    }

    #[getter]
    fn kernels(&self) -> BTreeSet<&str> {
        self.pipeline.kernels()
    }

    fn run(&self, inputs: Tensors) -> Result<Vec<PyTensor>> {
        Ok(wrap_all(self.pipeline.run(&inputs.0)?))
    }

    fn map(this: Py<Self>, frames: &Object, ahead: usize) -> Result<Mapped> {
        let frames = Frames(frames.try_iter()?.unbind());
        Ok(Mapped { map: this.get().pipeline.map(frames, ahead)?, graph: this })
    }

    fn stream(this: Py<Self>, capacity: Option<usize>) -> Result<PyStream> {
        Ok(PyStream { stream: this.get().pipeline.stream(capacity)?, graph: this })
    }
}

/// The iterator that `Pipeline.map` wraps.
#[pyclass(module = "ndrs._native")]
struct Mapped {
    map: Map<Frames>,
    /// Keeps the kernels alive.
    graph: Py<Graph>,
}

#[pymethods]
impl Mapped {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&mut self) -> Result<Option<Vec<PyTensor>>> {
        Ok(self.map.next().transpose()?.map(wrap_all))
    }

    fn __traverse__(&self, visit: PyVisit) -> Traversal {
        visit.call(&self.graph)?;
        visit.call(self.map.source().map(|frames| &frames.0))?;
        self.map.pending_errors().try_for_each(|error| visit.call(Caught::exception_in(error)))
    }
}

/// Waits in short steps, so that Ctrl-C is seen.
fn wait_interruptibly<T>(
    py: Python,
    timeout: Option<f64>,
    wait: impl Fn(Option<Duration>) -> ndrs::Result<T>,
) -> Result<T> {
    if timeout.is_some_and(f64::is_nan) {
        raise!(PyValueError, "pipeline: a timeout cannot be NaN");
    }
    const STEP_SECONDS: f64 = 0.1;
    let start = Instant::now();
    loop {
        let remaining = timeout.unwrap_or(f64::INFINITY) - start.elapsed().as_secs_f64();
        let step = Duration::from_secs_f64(remaining.clamp(0.0, STEP_SECONDS));
        match wait(Some(step)) {
            // A destructor must not wait for a kernel that the shutdown has stopped.
            Err(Error::Timeout(_)) if shutdown::has_begun() => {
                raise!(PyValueError, "pipeline: Python has shut down")
            }
            Err(Error::Timeout(_)) if remaining > STEP_SECONDS => py.check_signals()?,
            outcome => return Ok(outcome?),
        }
    }
}

/// A running Pipeline, from `Pipeline.stream`. Threads may share it.
///
/// As a context manager, it closes and waits on leaving. Each `timeout` is in seconds, and raises
/// TimeoutError when it runs out.
#[pyclass(frozen, name = "PipelineStream", module = "ndrs")]
struct PyStream {
    stream: Stream,
    /// Keeps the kernels alive.
    graph: Py<Graph>,
}

#[pymethods]
impl PyStream {
    /// Sends a copy of a tensor to an input port. Timestamps must increase, and by default count
    /// from 0.
    ///
    /// It waits while the port has `capacity` frames that are running, or whose outputs have not
    /// been polled. If only one thread uses the stream, it waits for running frames alone, so it
    /// cannot block itself by not polling.
    #[pyo3(signature = (port, tensor, timestamp=None, *, timeout=None))]
    fn send(
        &self,
        py: Python,
        port: &str,
        tensor: Input,
        timestamp: Option<i64>,
        timeout: Option<f64>,
    ) -> Result<()> {
        wait_interruptibly(py, timeout, |step| self.stream.send(port, &tensor, timestamp, step))
    }

    /// The next (timestamp, tensor) of an output port, or None once no more can come.
    #[pyo3(signature = (port, *, timeout=None))]
    fn poll(
        &self,
        py: Python,
        port: &str,
        timeout: Option<f64>,
    ) -> Result<Option<(i64, PyTensor)>> {
        let packet = wait_interruptibly(py, timeout, |step| self.stream.poll(port, step))?;
        Ok(packet.map(|(timestamp, tensor)| (timestamp, PyTensor(tensor))))
    }

    /// Ends the input at one port, by default at all of them.
    #[pyo3(signature = (port=None))]
    fn close(&self, port: Option<&str>) -> Result<()> {
        Ok(self.stream.close(port)?)
    }

    /// Waits until every frame that was sent has run. If a node failed, it raises that node's
    /// error.
    #[pyo3(signature = (*, timeout=None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> Result<()> {
        wait_interruptibly(py, timeout, |step| self.stream.wait(step))
    }

    fn __traverse__(&self, visit: PyVisit) -> Traversal {
        visit.call(&self.graph)?;
        visit.call(self.stream.failure_cause().and_then(Caught::exception_in))
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    #[pyo3(signature = (exception_type, _error, _traceback, /))]
    fn __exit__(&self, exception_type: Object, _error: Object, _traceback: Object) -> Result<()> {
        self.close(None)?;
        if exception_type.is_none() {
            self.wait(exception_type.py(), None)?;
        }
        Ok(())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Graph>()?;
    module.add_class::<PyStream>()
}
