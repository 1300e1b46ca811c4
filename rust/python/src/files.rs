//! Reading and writing files.

use crate::args::{DeviceArg, Object, device_or, type_name};
use crate::call::{call, call_in, fspath};
use crate::error::{Result, raise};
use crate::metadata::{metadata_from, metadata_object};
use crate::operand::Input;
use crate::quant::PyQuantized;
use crate::streams;
use crate::tensor::PyTensor;
use ndrs::io::{self, Archive, FileType, Item, Loaded, Metadata, Opaque, OpaqueKind, Reader};
use ndrs::{Device, Tensor};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyMapping;
use std::path::PathBuf;

static ARCHIVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

pub fn item_object<'py>(py: Python<'py>, name: &str, item: Item) -> PyResult<Object<'py>> {
    match item {
        Item::Tensor(tensor) => PyTensor(tensor).into_bound_py_any(py),
        Item::Quantized(tensor) => PyQuantized(tensor).into_bound_py_any(py),
        Item::Opaque(Opaque { kind, shape, bytes }) => {
            let container = match &kind {
                OpaqueKind::Codes { dtype, reason } => {
                    let args = (name, dtype, shape, PyTensor(bytes), reason);
                    return call_in(py, "ndrs._opaque", "undecoded", args);
                }
                OpaqueKind::Safetensors(_) => "safetensors",
                OpaqueKind::Gguf(_) => "gguf",
                OpaqueKind::Npy(_) => "npy",
                OpaqueKind::File => "file",
                OpaqueKind::Pickled(_) => "pickle",
            };
            let args = (name, container, kind.name(), shape, PyTensor(bytes));
            call_in(py, "ndrs._opaque", "decode", args)
        }
    }
}

/// The item that stores a value of a mapping, which may be one that no tensor can hold.
fn named_item_from(value: &Object) -> Result<Item> {
    let error = match item_from(value) {
        Ok(item) => return Ok(item),
        Err(error) => error,
    };
    let stored = call_in(value.py(), "ndrs._opaque", "encode", (value,))?;
    if stored.is_none() {
        return Err(error);
    }
    let dtype = stored.getattr("dtype")?.extract()?;
    let kind = match stored.getattr("container")?.extract::<String>()?.as_str() {
        "safetensors" => OpaqueKind::Safetensors(dtype),
        "gguf" => OpaqueKind::Gguf(dtype),
        "npy" => OpaqueKind::Npy(dtype),
        "pickle" => OpaqueKind::Pickled(dtype),
        _ => OpaqueKind::File,
    };
    let shape = stored.getattr("shape")?.extract()?;
    let bytes = stored.getattr("data")?.extract::<Input>()?.clone();
    Ok(Item::Opaque(Opaque { kind, shape, bytes }))
}

pub fn item_from(object: &Object) -> Result<Item> {
    match object.cast::<PyQuantized>() {
        Ok(tensor) => Ok(tensor.get().0.clone().into()),
        Err(_) => Ok(Item::Tensor(object.extract::<Input>()?.clone())),
    }
}

/// Opens a path, and maps its files if the user has passed `mmap=True`.
pub fn open(path: PathBuf, mmap: bool) -> Result<Reader> {
    let reader = Reader::open(path)?;
    if !mmap {
        return Ok(reader);
    }
    // SAFETY: the files must not change while their tensors live. Python cannot enforce that, so
    // the docs of `load` make it a condition of `mmap=True`.
    Ok(unsafe { reader.mapped() }?)
}

/// Reads a tensor, or an Archive of named tensors, from a path, bytes or a binary file object.
///
/// The contents tell the format. A .npy file or an image gives a Tensor. A .npz, .safetensors or .gguf
/// file, a shard index or a model folder gives an Archive, in which an entry of a dtype that ndrs lacks
/// is a NumPy array, or else raises when it is read. A file of `torch.save` gives its tensors with
/// dotted names, and none of its code is run.
///
/// Bytes are a file's contents, never its name, and the tensors are copies. A file object is read from
/// its current position and left open. A .npy file is read up to its end, so several may follow each
/// other; any other format takes the rest of the stream. With nothing left, `load` raises EOFError.
///
/// `mmap=True` needs a path, and maps the files copy-on-write: only headers are read until the tensors
/// are used, and writes to them never reach a file. As with any mapping, another program must not
/// truncate or rewrite a file meanwhile.
#[pyfunction]
#[pyo3(signature = (path, mmap=false, device=None))]
fn load<'py>(path: &Object<'py>, mmap: bool, device: Option<DeviceArg>) -> Result<Object<'py>> {
    let py = path.py();
    let device = device_or(device, Device::Cpu);
    let loaded = if !streams::is_path(path)? {
        if mmap {
            raise!(PyValueError, "load: mmap=True needs a path, not {}", type_name(path));
        }
        streams::load(path)?.to(device)?
    } else if mmap && device == Device::Cpu {
        let path = fspath(path)?;
        // SAFETY: the files must not change while their tensors live. Python cannot enforce that,
        // so this function's docs make it a condition of `mmap=True`.
        unsafe { io::map(path) }?
    } else {
        io::load_to(fspath(path)?, device)?
    };
    match loaded {
        Loaded::Tensor(tensor) => Ok(PyTensor(tensor).into_bound_py_any(py)?),
        Loaded::Archive(archive) => {
            let mut items = Vec::new();
            for (name, item) in archive.items {
                let value = item_object(py, &name, item)?;
                items.push((name, value));
            }
            let metadata = metadata_object(py, &archive.metadata)?;
            Ok(call(ARCHIVE.import(py, "ndrs._archive", "Archive")?, (items, metadata), None)?)
        }
    }
}

/// Writes a tensor, or a mapping of names to tensors, to a path or a binary file object.
///
/// A path's ending chooses the format: .npy, .npz, .safetensors, .gguf, a .safetensors.index.json with
/// its shards, or a folder. The path is replaced in one step and keeps its mode, and a symlink is
/// replaced, not written through. In a folder, the weights that `load` reads are replaced, and every
/// other file stays.
///
/// A file object is written at its current position, flushed and left open. `format` is "npy", "npz",
/// "safetensors" or "gguf". By default it is the one that the file's name ends in. Failing that, it is
/// "npz" with `compress=True`, "npy" for a lone tensor, and "safetensors" for anything else.
///
/// `metadata` maps text to text, or in .gguf to numbers and lists too. By default it is an Archive's
/// own, whose numbers and lists the other formats store as JSON. `compress` deflates a .npz, and
/// `shard_bytes` is the most that a shard holds, by default 5 GB.
#[pyfunction]
#[pyo3(signature = (path, tensors, /, metadata=None, *, format=None, compress=false, shard_bytes=None))]
fn save(
    path: &Object,
    tensors: &Object,
    metadata: Option<Object>,
    format: Option<&str>,
    compress: bool,
    shard_bytes: Option<usize>,
) -> Result<()> {
    let format = format.map(str::parse).transpose()?;
    let options = SaveOptions { metadata, format, compress, shard_bytes };
    if streams::is_path(path)? {
        save_to_path(fspath(path)?, tensors, options)
    } else {
        save_to_file(path, tensors, options)
    }
}

struct SaveOptions<'py> {
    metadata: Option<Object<'py>>,
    format: Option<FileType>,
    compress: bool,
    shard_bytes: Option<usize>,
}

/// What `save` has been given to write.
enum Given {
    /// A tensor with no option that only an archive can take.
    Tensor(Tensor),
    /// Any other tensor, or a quantised one.
    Lone(Item),
    Named(Archive),
}

impl Given {
    fn new(tensors: &Object, options: &SaveOptions) -> Result<Given> {
        if let Ok(mapping) = tensors.cast::<PyMapping>() {
            return archive_from(mapping).map(Given::Named);
        }
        let has_options =
            options.metadata.is_some() || options.compress || options.shard_bytes.is_some();
        Ok(match item_from(tensors)? {
            Item::Tensor(tensor) if !has_options => Given::Tensor(tensor),
            item => Given::Lone(item),
        })
    }
}

fn save_to_path(path: PathBuf, tensors: &Object, options: SaveOptions) -> Result<()> {
    let file_type = FileType::of_path(&path);
    if options.format.is_some() && options.format != file_type {
        raise!(PyValueError, "save: {}: a path must end in its format's extension", path.display());
    }
    let mut archive = match Given::new(tensors, &options)? {
        Given::Tensor(tensor) => return Ok(io::save(path, &tensor)?),
        Given::Lone(item) => Archive::of_one(&path, item)?,
        Given::Named(archive) => archive,
    };
    archive.metadata = metadata_to_save(tensors, &options, file_type)?;
    if options.compress {
        archive.save_compressed(path)?;
    } else if let Some(shard_bytes) = options.shard_bytes {
        io::save_shards(path, &archive, shard_bytes)?;
    } else {
        io::save_archive(path, &archive)?;
    }
    Ok(())
}

fn save_to_file(file: &Object, tensors: &Object, options: SaveOptions) -> Result<()> {
    streams::check_writable(file)?;
    if options.shard_bytes.is_some() {
        raise!(PyValueError, "save: shard_bytes needs a path, not {}", type_name(file));
    }
    let given = Given::new(tensors, &options)?;
    let file_type = match options.format.or(streams::type_by_name(file)?) {
        None | Some(FileType::Npz) if options.compress => FileType::CompressedNpz,
        Some(_) if options.compress => raise!(PyValueError, "save: only .npz can be compressed"),
        Some(file_type) => file_type,
        None if matches!(given, Given::Tensor(_)) => FileType::Npy,
        None => FileType::Safetensors,
    };
    let mut archive = match given {
        Given::Tensor(tensor) => {
            return streams::write_all(file, io::save_bytes(&tensor, file_type)?);
        }
        Given::Lone(item) => file_type.archive_of_one(item),
        Given::Named(archive) => archive,
    };
    archive.metadata = metadata_to_save(tensors, &options, Some(file_type))?;
    streams::write_all(file, io::save_bytes(&archive, file_type)?)
}

/// The metadata that the caller has given, or else that of `tensors`, if it is an Archive.
fn metadata_to_save(
    tensors: &Object,
    options: &SaveOptions,
    file_type: Option<FileType>,
) -> Result<Metadata> {
    if let Some(given) = &options.metadata {
        let metadata = metadata_from(given)?;
        check_types_are_kept(file_type, &metadata)?;
        return Ok(metadata);
    }
    match tensors.getattr_opt("metadata")? {
        Some(own) => metadata_from(&own),
        None => Ok(Metadata::new()),
    }
}

/// Refuses metadata that would not come back from a file as the caller has given it.
fn check_types_are_kept(file_type: Option<FileType>, metadata: &Metadata) -> Result<()> {
    let is_gguf = file_type == Some(FileType::Gguf);
    for (key, value) in metadata {
        if !is_gguf && value.as_str().is_none() {
            raise!(PyTypeError, "save: metadata maps text to text except in .gguf, unlike {key:?}");
        }
    }
    Ok(())
}

fn archive_from(mapping: &Bound<PyMapping>) -> Result<Archive> {
    let mut archive = Archive::default();
    for pair in mapping.items()? {
        let (name, value): (Object, Object) = pair.extract()?;
        let Ok(name) = name.extract() else {
            raise!(PyTypeError, "save: a name must be text, not {}", type_name(&name))
        };
        archive.items.push((name, named_item_from(&value)?));
    }
    Ok(archive)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, load, save);
    module.setattr("_MAX_JSON_BYTES", io::MAX_JSON_BYTES)
}
