//! Reading files.

use crate::args::{DeviceArg, Object, device_or};
use crate::error::Result;
use crate::tensor::PyTensor;
use ndrs::Device;
use ndrs::io::{self, Loaded};
use pyo3::prelude::*;
use std::path::PathBuf;

/// Reads a .npy file as a Tensor, or a .safetensors file as an Archive of them.
///
/// With `mmap=True` the file is mapped copy-on-write: only the header is read until the tensors are
/// used, and writes to them never reach the file. As with any mapping, another program must not
/// truncate or rewrite the file meanwhile.
#[pyfunction]
#[pyo3(signature = (path, mmap=false, device=None))]
fn load(
    py: Python<'_>,
    path: PathBuf,
    mmap: bool,
    device: Option<DeviceArg>,
) -> Result<Object<'_>> {
    let device = device_or(device, Device::Cpu);
    // SAFETY: the docs pass `map`'s condition on to whoever asks for a mapping.
    match if mmap { unsafe { io::map(path) } } else { io::load(path) }? {
        Loaded::Tensor(tensor) => Ok(Bound::new(py, PyTensor(tensor.to(device)?))?.into_any()),
        Loaded::Archive(archive) => {
            let moved = archive
                .tensors
                .into_iter()
                .map(|(name, tensor)| Ok((name, PyTensor(tensor.to(device)?))));
            let tensors = moved.collect::<Result<Vec<_>>>()?;
            Ok(py.import("ndrs._archive")?.call_method1("Archive", (tensors, archive.metadata))?)
        }
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, load);
    Ok(())
}
