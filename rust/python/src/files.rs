//! Reading and writing files.

use crate::args::{DeviceArg, Object, Shape, device_or, type_name};
use crate::dtype::{DTypeArg, PyDType, dtype_object};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::quant::PyQuantized;
use crate::tensor::PyTensor;
use ndrs::Device;
use ndrs::io::{self, Archive, Item, Loaded, Metadata, Reader, Writer};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyMapping;
use std::ffi::OsString;
use std::path::PathBuf;

fn item_object(py: Python<'_>, item: Item) -> PyResult<Object<'_>> {
    match item {
        Item::Tensor(tensor) => PyTensor(tensor).into_bound_py_any(py),
        Item::Quantized(tensor) => PyQuantized(tensor).into_bound_py_any(py),
    }
}

fn item_from(object: &Object) -> Result<Item> {
    match object.cast::<PyQuantized>() {
        Ok(tensor) => Ok(tensor.get().0.clone().into()),
        Err(_) => Ok(Item::Tensor(object.extract::<Input>()?.clone())),
    }
}

/// Reads a .npy file as a Tensor; or a .npz, a .safetensors, a shard index or a model folder as an
/// Archive.
///
/// With `mmap=True` the files are mapped copy-on-write: only headers are read until the tensors are
/// used, and writes to them never reach a file. As with any mapping, another program must not
/// truncate or rewrite a file meanwhile.
#[pyfunction]
#[pyo3(signature = (path, mmap=false, device=None))]
fn load(
    py: Python<'_>,
    path: PathBuf,
    mmap: bool,
    device: Option<DeviceArg>,
) -> Result<Object<'_>> {
    let reader = Reader::open(path)?;
    // SAFETY: the docs pass the condition on to whoever asks for a mapping.
    let reader = if mmap { unsafe { reader.mapped() }? } else { reader };
    match reader.load(device_or(device, Device::Cpu))? {
        Loaded::Tensor(tensor) => Ok(item_object(py, tensor.into())?),
        Loaded::Archive(Archive { items, metadata }) => {
            let items = items.into_iter().map(|(name, item)| Ok((name, item_object(py, item)?)));
            let items: Vec<_> = items.collect::<PyResult<_>>()?;
            Ok(py.import("ndrs._archive")?.call_method1("Archive", (items, metadata))?)
        }
    }
}

/// Writes a tensor, or a mapping of names to tensors, in the format that the path names: .npy, .npz,
/// .safetensors, a .safetensors.index.json with its shards, or a folder.
///
/// The path is replaced in one step, keeping its mode; a symlink is replaced, not written through.
/// `metadata` maps text to text, and by default is an Archive's own. `compress` deflates a .npz, and
/// `shard_bytes` is the most that a shard holds, by default 5 GB.
#[pyfunction]
#[pyo3(signature = (path, tensors, /, metadata=None, *, compress=false, shard_bytes=None))]
fn save(
    path: PathBuf,
    tensors: &Object,
    metadata: Option<Object>,
    compress: bool,
    shard_bytes: Option<usize>,
) -> Result<()> {
    let mut archive = Archive::default();
    if let Ok(mapping) = tensors.cast::<PyMapping>() {
        for pair in mapping.items()? {
            let (name, value): (Object, Object) = pair.extract()?;
            let Ok(name) = name.extract() else {
                raise!(PyTypeError, "save: a name must be text, not {}", type_name(&name))
            };
            archive.items.push((name, item_from(&value)?));
        }
    } else {
        match item_from(tensors)? {
            Item::Tensor(tensor) if metadata.is_none() && !compress && shard_bytes.is_none() => {
                return Ok(io::save(path, &tensor)?);
            }
            item => archive = Archive::of_one(&path, item),
        }
    }
    if let Some(metadata) =
        metadata.map_or_else(|| tensors.getattr_opt("metadata"), |given| Ok(Some(given)))?
    {
        let Ok(metadata) = metadata.extract() else {
            raise!(PyTypeError, "save: metadata must be a dict of text to text")
        };
        archive.metadata = metadata;
    }
    Ok(match shard_bytes {
        Some(bytes) if !compress => io::save_shards(path, &archive, bytes),
        _ if compress => archive.save_compressed(path),
        _ => io::save_archive(path, &archive),
    }?)
}

/// A tensor of a `_Reader`, which has yet to be read.
#[pyclass(frozen, get_all, name = "_TensorInfo", module = "ndrs._native")]
struct PyTensorInfo {
    position: usize,
    name: String,
    shape: Vec<usize>,
    dtype: Py<PyDType>,
    format: Option<&'static str>,
    nbytes: usize,
    file: OsString,
    seekable: bool,
}

/// An open checkpoint, whose tensors are read in parts by positioned reads, or mapped.
#[pyclass(frozen, name = "_Reader", module = "ndrs._native")]
struct PyReader(Reader);

#[pymethods]
impl PyReader {
    #[new]
    #[pyo3(signature = (path, mmap=false))]
    fn new(path: PathBuf, mmap: bool) -> Result<PyReader> {
        let reader = Reader::open(path)?;
        // SAFETY: as in `load`.
        Ok(PyReader(if mmap { unsafe { reader.mapped() }? } else { reader }))
    }

    fn list(&self, py: Python) -> Result<Vec<PyTensorInfo>> {
        let listed = |(position, one): (usize, &io::TensorInfo)| {
            Ok(PyTensorInfo {
                position,
                name: one.name.clone(),
                shape: one.shape.clone(),
                dtype: dtype_object(py, one.dtype())?.unbind(),
                format: one.format().map(|format| format.name()),
                nbytes: one.nbytes(),
                file: self.0.file(position)?.into(),
                seekable: one.is_seekable(),
            })
        };
        self.0.list().iter().enumerate().map(listed).collect()
    }

    #[getter]
    fn metadata(&self) -> Metadata {
        self.0.metadata().clone()
    }

    #[getter]
    fn index(&self) -> Option<OsString> {
        self.0.index().map(Into::into)
    }

    #[getter]
    fn undecoded(&self) -> Option<&str> {
        self.0.undecoded()
    }

    #[pyo3(signature = (position, elements=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        position: usize,
        elements: Option<(usize, usize)>,
    ) -> Result<Object<'py>> {
        Ok(item_object(
            py,
            elements.map_or_else(
                || self.0.read(position),
                |(start, stop)| self.0.read_part(position, start..stop),
            )?,
        )?)
    }
}

/// Writes a .safetensors file in pieces.
#[pyclass(name = "_Writer", module = "ndrs._native")]
struct PyWriter(Option<Writer>);

#[pymethods]
impl PyWriter {
    #[new]
    fn new(
        path: PathBuf,
        tensors: Vec<(String, DTypeArg, Shape)>,
        metadata: Metadata,
    ) -> Result<PyWriter> {
        let tensors: Vec<_> = tensors
            .iter()
            .map(|(name, dtype, shape)| io::TensorSpec::new(name, dtype.0, &shape.0))
            .collect();
        Ok(PyWriter(Some(Writer::create(path, &tensors, &metadata)?)))
    }

    fn append(&mut self, name: &str, elements: Input) -> Result<()> {
        let Some(writer) = &mut self.0 else { raise!(PyValueError, "save: the file is closed") };
        Ok(writer.append(name, &elements)?)
    }

    /// Puts the file in place if `keep`, and otherwise deletes it.
    fn close(&mut self, keep: bool) -> Result<()> {
        Ok(self.0.take().filter(|_| keep).map_or(Ok(()), Writer::finish)?)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, load, save);
    module.add_class::<PyTensorInfo>()?;
    module.add_class::<PyReader>()?;
    module.add_class::<PyWriter>()
}
