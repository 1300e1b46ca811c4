//! Bytes and binary file objects, where `load` and `save` would take a path.
//!
//! A file object's methods may run any code, so they are called with the GIL and under no claim (S5).
//! The crate reads a stream in just that way. It writes under claims, so a file is built in memory first.

use crate::args::{Object, type_name};
use crate::call::{call_method, fspath};
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use ndrs::io::{self, FileType, Loaded};
use ndrs::{Error, Tensor};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyEOFError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyMemoryView, PySlice, PyString, PyType};
use std::io::{ErrorKind, Read};

/// The most that is asked of `read` at once. Its result is copied while it is still in the cache.
const READ_BYTES: usize = 1 << 18;

static BYTES_IO: PyOnceLock<Py<PyType>> = PyOnceLock::new();
static RAW_IO: PyOnceLock<Py<PyType>> = PyOnceLock::new();
static TEXT_IO: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// Whether an argument names a file. Bytes do not: they are a file's contents.
pub fn is_path(object: &Object) -> PyResult<bool> {
    // Failing to find an attribute would take a large part of a small load's time.
    if object.is_exact_instance_of::<PyBytes>() {
        return Ok(false);
    }
    Ok(object.is_instance_of::<PyString>() || object.hasattr(intern!(object.py(), "__fspath__"))?)
}

/// Loads the next file of a binary file object, or the one file in a bytes-like object.
pub fn load(source: &Object) -> Result<Loaded> {
    let py = source.py();
    if let Ok(bytes) = source.cast::<PyBytes>() {
        return Ok(io::load_bytes(bytes.as_bytes())?);
    }
    if source.get_type().is(BYTES_IO.import(py, "io", "BytesIO")?) {
        return load_from_bytes_io(source);
    }
    if source.hasattr(intern!(py, "read"))? {
        return load_from_file(source);
    }
    let Ok(view) = PyMemoryView::from(source) else {
        let given = type_name(source);
        raise!(PyTypeError, "load: expected a path, bytes or a binary file, not {given}");
    };
    with_bytes(&view, |bytes| Ok(io::load_bytes(bytes)?))
}

/// Lends the bytes of a bytes-like object to `work`. They are copied only if they are not contiguous.
fn with_bytes<T>(object: &Object, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return work(bytes.as_bytes());
    }
    let buffer = PyUntypedBuffer::get(object)?;
    if !buffer.is_c_contiguous() || buffer.len_bytes() == 0 {
        return with_bytes(&PyMemoryView::from(object)?.call_method0("tobytes")?, work);
    }
    // SAFETY: the buffer is contiguous and not empty, and its exporter keeps that many bytes in place
    // until it is released, after `work`. As with any shared array, the program must not write to them
    // meanwhile (S6).
    work(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) })
}

/// `getvalue` shares a BytesIO's memory, where `read` would copy it.
fn load_from_bytes_io(file: &Object) -> Result<Loaded> {
    let py = file.py();
    let position: usize = file.call_method0(intern!(py, "tell"))?.extract()?;
    with_bytes(&file.call_method0(intern!(py, "getvalue"))?, |bytes| {
        let mut rest = bytes.get(position..).unwrap_or_default();
        let loaded = raising_eof(io::load_next(&mut rest))?;
        file.call_method1(intern!(py, "seek"), (bytes.len() - rest.len(),))?;
        Ok(loaded)
    })
}

fn load_from_file(file: &Object) -> Result<Loaded> {
    let mut reader = FileReader { file, raised: None };
    // This finds a file in text mode before it can fail to decode something.
    reader.read_into(&mut [])?;
    let loaded = io::load_from_reader(&mut reader);
    match reader.raised {
        Some(exception) => Err(exception.into()),
        None => raising_eof(loaded),
    }
}

/// Raises `EOFError` at the end of a stream, as NumPy does.
fn raising_eof(loaded: ndrs::Result<Loaded>) -> Result<Loaded> {
    match loaded {
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::UnexpectedEof => {
            Err(PyEOFError::new_err(format!("load: {source}")).into())
        }
        other => Ok(other?),
    }
}

/// A binary file object as a Rust reader. It needs only a `read` method.
struct FileReader<'a, 'py> {
    file: &'a Object<'py>,
    /// The exception that ended the reading, which the caller gets as it is.
    raised: Option<PyErr>,
}

impl FileReader<'_, '_> {
    fn read_into(&self, into: &mut [u8]) -> Result<usize> {
        let py = self.file.py();
        py.check_signals()?;
        let wanted = into.len().min(READ_BYTES);
        let chunk = call_method(self.file, intern!(py, "read"), (wanted,), None)?;
        if chunk.is_instance_of::<PyString>() {
            raise!(PyTypeError, "load: the file is open in text mode; open it with 'rb'");
        }
        if chunk.is_none() {
            raise!(PyBlockingIOError, "load: the file does not block, and has no bytes ready");
        }
        with_bytes(&chunk, |bytes| {
            if bytes.len() > wanted {
                raise!(PyValueError, "load: read({wanted}) gave {} bytes", bytes.len());
            }
            into[..bytes.len()].copy_from_slice(bytes);
            Ok(bytes.len())
        })
    }
}

impl Read for FileReader<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        self.read_into(into).map_err(|exception| {
            self.raised = Some(exception.into());
            ErrorKind::Other.into()
        })
    }
}

/// Refuses what is not a binary file object with a `write` method.
pub fn check_writable(file: &Object) -> Result<()> {
    let py = file.py();
    if !file.hasattr(intern!(py, "write"))? {
        raise!(PyTypeError, "save: expected a path or a binary file, not {}", type_name(file));
    }
    if file.is_instance(TEXT_IO.import(py, "io", "TextIOBase")?)? {
        raise!(PyTypeError, "save: the file is open in text mode; open it with 'wb'");
    }
    Ok(())
}

/// The format that a file object's name ends in, if it has such a name.
pub fn type_by_name(file: &Object) -> PyResult<Option<FileType>> {
    let name = file.getattr_opt(intern!(file.py(), "name"))?;
    // The name of a file that was opened by its descriptor is a number.
    let path = name.and_then(|name| fspath(&name).ok());
    Ok(path.and_then(|path| FileType::of_path(&path)))
}

/// Writes all of `bytes` to a file object, and flushes that.
pub fn write_all(file: &Object, bytes: Vec<u8>) -> Result<()> {
    let py = file.py();
    let len = bytes.len();
    // The view owns the bytes, so the file may keep it.
    let view = PyTensor(Tensor::from_vec(bytes, &[len])?).data(py)?;
    let mut written = 0;
    while written < len {
        py.check_signals()?;
        let rest = view.get_item(PySlice::new(py, written as isize, len as isize, 1))?;
        let count = call_method(file, intern!(py, "write"), (rest,), None)?;
        // Only a raw file may take a part. Many others return nothing, or the bytes that they passed on.
        if !file.is_instance(RAW_IO.import(py, "io", "RawIOBase")?)? {
            break;
        }
        match count.extract::<Option<usize>>()? {
            Some(count) if count > 0 => written = written.saturating_add(count),
            _ => raise!(PyBlockingIOError, "save: the file took only {written} of {len} bytes"),
        }
    }
    if file.hasattr(intern!(py, "flush"))? {
        call_method(file, intern!(py, "flush"), (), None)?;
    }
    Ok(())
}
