//! The native half of `ndrs.image`.

use crate::args::Shape;
use crate::call::fspath;
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::image::{self, Filter, Mode, Sampling};
use pyo3::prelude::*;
use std::path::PathBuf;

fn parse_mode(mode: &str) -> Result<Mode> {
    match mode {
        "RGB" => Ok(Mode::Rgb),
        "RGBA" => Ok(Mode::Rgba),
        "L" => Ok(Mode::Grey),
        _ => raise!(PyValueError, "read: mode must be 'RGB', 'RGBA' or 'L', not {mode:?}"),
    }
}

fn parse_filter(name: &str) -> Result<Filter> {
    let Some(&filter) = Filter::ALL.iter().find(|filter| filter.name() == name) else {
        let names: Vec<&str> = Filter::ALL.iter().map(|filter| filter.name()).collect();
        raise!(PyValueError, "resize: filter must be one of {}, not {name:?}", names.join(", "));
    };
    Ok(filter)
}

#[pyfunction]
fn _read_image(#[pyo3(from_py_with = fspath)] path: PathBuf, mode: &str) -> Result<PyTensor> {
    wrap(image::read(path, parse_mode(mode)?))
}

#[pyfunction]
fn _decode_image(name: &str, data: &[u8], mode: &str) -> Result<PyTensor> {
    wrap(image::decode(name, data, parse_mode(mode)?))
}

#[pyfunction]
fn _resize_image(x: Input, size: Shape, filter: &str, antialias: bool) -> Result<PyTensor> {
    let [height, width] = size.0[..] else {
        raise!(PyValueError, "resize: size must be (height, width)");
    };
    let sampling = if antialias { Sampling::Antialiased } else { Sampling::Plain };
    wrap(image::resize(&x, [height, width], parse_filter(filter)?, sampling))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _read_image, _decode_image, _resize_image);
    Ok(())
}
