//! The native half of `ndrs.image`.

mod compose;
mod loader;
mod processor;
mod steps;

use crate::args::{Object, Shape};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::image::{self, Mode};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

fn parse_mode(mode: &str) -> Result<Mode> {
    match mode {
        "RGB" => Ok(Mode::Rgb),
        "RGBA" => Ok(Mode::Rgba),
        "L" => Ok(Mode::Grey),
        _ => raise!(PyValueError, "read: mode must be 'RGB', 'RGBA' or 'L', not {mode:?}"),
    }
}

/// `name` stands for a file's bytes in an error.
#[pyfunction]
fn _read_image(source: &Object, name: &str, mode: &str) -> Result<PyTensor> {
    let mode = parse_mode(mode)?;
    match source.cast::<PyBytes>() {
        Ok(bytes) => wrap(image::decode(name, bytes.as_bytes(), mode)),
        Err(_) => wrap(compose::to_source(source)?.read(mode)),
    }
}

#[pyfunction]
fn _resize_image(x: Input, size: Shape, filter: &str, antialias: bool) -> Result<PyTensor> {
    let [height, width] = size.0[..] else {
        raise!(PyValueError, "resize: size must be (height, width)");
    };
    wrap(image::resize(
        &x,
        [height, width],
        steps::parse_filter(filter)?,
        steps::sampling(antialias),
    ))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _read_image, _resize_image);
    module.add_class::<steps::PyStep>()?;
    module.add_class::<compose::PyCompose>()?;
    module.add_class::<processor::PyProcessor>()?;
    module.add_class::<loader::PyLoader>()?;
    module.add_class::<loader::PyEpoch>()
}
