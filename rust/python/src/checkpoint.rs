//! The parts from which `ndrs.convert` builds a model folder.

use crate::args::Object;
use crate::dtype::{DTypeArg, PyDType, dtype_object};
use crate::error::{Result, raise};
use crate::files::item_from;
use crate::metadata::metadata_from;
use crate::operand::Input;
use crate::quant::{Block, PyQuantized};
use ndrs::checkpoint::{
    self, ItemSpec, Scheme, ShardSpec, ShardWriter, SkippedModules, StagedPath,
};
use ndrs::io::TensorSpec;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::path::PathBuf;

/// A format and a block that a model folder can hold.
#[pyclass(frozen, name = "_Scheme", module = "ndrs._native")]
struct PyScheme(Scheme);

#[pymethods]
impl PyScheme {
    #[new]
    fn new(format: &str) -> Result<PyScheme> {
        Ok(PyScheme(Scheme::new(format.parse()?)?))
    }

    #[getter]
    fn format(&self) -> &'static str {
        self.0.format().name()
    }

    /// The rows and columns that share a scale, with -1 for a whole axis.
    #[getter]
    fn block(&self) -> (isize, isize) {
        Block(self.0.block()).into_python()
    }

    /// Whether a shape is a matrix of whole blocks.
    fn fits(&self, shape: Vec<usize>) -> bool {
        self.0.fits(&shape)
    }

    /// The dtype in which the scales of the weight `name`, which had `dtype`, are stored.
    fn scale_dtype<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        dtype: DTypeArg,
    ) -> PyResult<Bound<'py, PyDType>> {
        dtype_object(py, self.0.scale_dtype(name, dtype.0))
    }

    /// Quantises whole blocks of a weight's rows, for scales that are stored as `scale_dtype`.
    fn quantize(&self, rows: Input, scale_dtype: DTypeArg) -> Result<PyQuantized> {
        Ok(PyQuantized(self.0.quantize(&rows, scale_dtype.0)?))
    }

    /// The `quantization_config` as JSON, given the names of the quantised weights and of the other
    /// tensors with two or more axes.
    fn config(&self, quantized: Vec<String>, plain: Vec<String>) -> Result<String> {
        let quantized: Vec<&str> = quantized.iter().map(String::as_str).collect();
        let plain: Vec<&str> = plain.iter().map(String::as_str).collect();
        Ok(self.0.config(&SkippedModules::new(&quantized, &plain)?))
    }

    /// Lets pickle send a scheme to a Dask worker.
    fn __getnewargs__(&self) -> (&'static str,) {
        (self.format(),)
    }
}

/// What a `Step` of `ndrs._convert` writes.
fn item_spec(step: &Object) -> Result<ItemSpec> {
    let name = step.getattr("name")?.extract()?;
    let shape = step.getattr("shape")?;
    let DTypeArg(dtype) = step.getattr("dtype")?.extract()?;
    let scheme = step.getattr("scheme")?;
    if scheme.is_none() {
        return Ok(ItemSpec::Plain(TensorSpec { name, dtype, shape: shape.extract()? }));
    }
    let scheme = scheme.cast::<PyScheme>().map_err(PyErr::from)?.get().0;
    Ok(ItemSpec::Quantized { name, shape: shape.extract()?, scheme, scale_dtype: dtype })
}

fn item_specs(steps: &[Object]) -> Result<Vec<ItemSpec>> {
    steps.iter().map(item_spec).collect()
}

/// Whether a tensor is the weight of a router among experts.
#[pyfunction]
fn _is_router(name: &str) -> bool {
    checkpoint::is_router(name)
}

/// Whether a tensor or a module is inside the vision tower of a vision-language model.
#[pyfunction]
fn _is_in_vision_tower(name: &str) -> bool {
    checkpoint::is_in_vision_tower(name)
}

/// The number of steps in each shard of up to `shard_bytes`.
#[pyfunction]
fn _split_by_size(steps: Vec<Object>, shard_bytes: usize) -> Result<Vec<usize>> {
    let mut sizes = Vec::new();
    for item in item_specs(&steps)? {
        sizes.push(item.nbytes()?);
    }
    let shards = checkpoint::split_by_size(&sizes, shard_bytes, |&size| size);
    Ok(shards.iter().map(|shard| shard.len()).collect())
}

#[pyfunction]
fn _shard_names(stem: &str, count: usize) -> Vec<String> {
    checkpoint::shard_names(stem, count, "")
}

/// Writes the index of some shards, each a file's name and its steps, with the other keys of the
/// index at `template`.
#[pyfunction]
fn _write_index(
    path: PathBuf,
    shards: Vec<(String, Vec<Object>)>,
    template: Option<PathBuf>,
) -> Result<()> {
    let mut specs = Vec::new();
    for (file, steps) in shards {
        specs.push(ShardSpec { file, items: item_specs(&steps)? });
    }
    Ok(checkpoint::write_index(path, &specs, template.as_deref())?)
}

/// Writes one file of a model in pieces. Leaving its `with` block before `finish` deletes the file.
#[pyclass(name = "_ShardWriter", module = "ndrs._native")]
struct PyShardWriter(Option<ShardWriter>);

#[pymethods]
impl PyShardWriter {
    #[new]
    fn new(path: PathBuf, steps: Vec<Object>, metadata: &Object) -> Result<PyShardWriter> {
        let metadata = metadata_from(metadata)?;
        Ok(PyShardWriter(Some(ShardWriter::create(path, &item_specs(&steps)?, &metadata)?)))
    }

    fn append(&mut self, name: &str, piece: &Object) -> Result<()> {
        Ok(still_open(self.0.as_mut())?.append(name, item_from(piece)?)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(still_open(self.0.take())?.finish()?)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, _exception: &Bound<PyTuple>) {
        self.0 = None;
    }
}

/// A temporary path that takes a target's place on `commit` or `merge`. Leaving its `with` block
/// before then deletes what was written there.
#[pyclass(name = "_StagedPath", module = "ndrs._native")]
struct PyStagedPath(Option<StagedPath>);

#[pymethods]
impl PyStagedPath {
    #[new]
    fn new(target: PathBuf) -> Result<PyStagedPath> {
        Ok(PyStagedPath(Some(StagedPath::new(target)?)))
    }

    #[staticmethod]
    fn inside(folder: PathBuf) -> Result<PyStagedPath> {
        Ok(PyStagedPath(Some(StagedPath::inside(folder)?)))
    }

    #[getter]
    fn path(&self) -> Result<PathBuf> {
        Ok(still_open(self.0.as_ref())?.path())
    }

    fn remove_unfinished_files(&self) -> Result<()> {
        Ok(still_open(self.0.as_ref())?.remove_unfinished_files()?)
    }

    fn commit(&mut self, py: Python) -> Result<()> {
        Ok(self.take_synced(py)?.commit()?)
    }

    fn merge(&mut self, py: Python, removed: Vec<PathBuf>, added: Vec<PathBuf>) -> Result<()> {
        Ok(self.take_synced(py)?.merge(&removed, &added)?)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, _exception: &Bound<PyTuple>) {
        self.0 = None;
    }
}

impl PyStagedPath {
    /// Waits for the disk. Ctrl-C meanwhile still keeps the old target, and the renames that follow
    /// run no Python, so no exception can come between them.
    fn take_synced(&mut self, py: Python) -> Result<StagedPath> {
        let staged = still_open(self.0.take())?;
        staged.sync()?;
        py.check_signals()?;
        Ok(staged)
    }
}

pub fn still_open<T>(resource: Option<T>) -> Result<T> {
    let Some(resource) = resource else { raise!(PyValueError, "save: the file is closed") };
    Ok(resource)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        _is_in_vision_tower,
        _is_router,
        _split_by_size,
        _shard_names,
        _write_index
    );
    module.add_class::<PyScheme>()?;
    module.add_class::<PyShardWriter>()?;
    module.add_class::<PyStagedPath>()
}
