//! The steps, with their arguments already in one form. `ndrs.image` takes torchvision's many forms.

use crate::error::{Result, raise};
use ndrs::image::{Border, Filter, Margins, Placement, Sampling, Step};
use pyo3::prelude::*;

type Size = [usize; 2];

pub fn parse_filter(name: &str) -> Result<Filter> {
    let Some(&filter) = Filter::ALL.iter().find(|filter| filter.name() == name) else {
        let names = PyStep::filters().join(", ");
        raise!(PyValueError, "resize: filter must be one of {names}, not {name:?}");
    };
    Ok(filter)
}

pub fn sampling(antialias: bool) -> Sampling {
    if antialias { Sampling::Antialiased } else { Sampling::Plain }
}

fn parse_border(mode: &str, fill: [u8; 3]) -> Result<Border> {
    match mode {
        "constant" => Ok(Border::Constant(fill)),
        "edge" => Ok(Border::Edge),
        "reflect" => Ok(Border::Reflect),
        "symmetric" => Ok(Border::Symmetric),
        _ => raise!(
            PyValueError,
            "pad: padding_mode must be constant, edge, reflect or symmetric, not {mode:?}"
        ),
    }
}

#[pyclass(frozen, from_py_object, name = "_Step", module = "ndrs._native")]
#[derive(Clone)]
pub struct PyStep(pub Step);

#[pymethods]
impl PyStep {
    /// The names of the filters, in the order of Pillow's codes for them.
    #[staticmethod]
    fn filters() -> Vec<&'static str> {
        Filter::ALL.iter().map(|filter| filter.name()).collect()
    }

    #[staticmethod]
    fn resize(size: Size, filter: &str, antialias: bool) -> Result<PyStep> {
        Ok(PyStep(Step::Resize {
            size,
            filter: parse_filter(filter)?,
            sampling: sampling(antialias),
        }))
    }

    #[staticmethod]
    fn resize_short_side(
        short: usize,
        max_long: Option<usize>,
        filter: &str,
        antialias: bool,
    ) -> Result<PyStep> {
        let filter = parse_filter(filter)?;
        Ok(PyStep(Step::ResizeShortSide { short, max_long, filter, sampling: sampling(antialias) }))
    }

    #[staticmethod]
    fn center_crop(size: Size) -> PyStep {
        PyStep(Step::CenterCrop(size))
    }

    #[staticmethod]
    fn random_crop(size: Size, pad_if_needed: bool, mode: &str, fill: [u8; 3]) -> Result<PyStep> {
        let border = parse_border(mode, fill)?;
        Ok(PyStep(Step::RandomCrop { size, pad_if_needed: pad_if_needed.then_some(border) }))
    }

    #[staticmethod]
    fn random_resized_crop(
        size: Size,
        scale: [f64; 2],
        ratio: [f64; 2],
        filter: &str,
        antialias: bool,
    ) -> Result<PyStep> {
        let filter = parse_filter(filter)?;
        Ok(PyStep(Step::RandomResizedCrop {
            size,
            scale,
            ratio,
            filter,
            sampling: sampling(antialias),
        }))
    }

    #[staticmethod]
    fn random_horizontal_flip(probability: f64) -> PyStep {
        PyStep(Step::RandomHorizontalFlip(probability))
    }

    #[staticmethod]
    fn pad(margins: Margins, mode: &str, fill: [u8; 3]) -> Result<PyStep> {
        Ok(PyStep(Step::Pad(margins, parse_border(mode, fill)?)))
    }

    #[staticmethod]
    fn letterbox(size: Size, fill: [u8; 3], filter: &str, antialias: bool) -> Result<PyStep> {
        let filter = parse_filter(filter)?;
        Ok(PyStep(Step::Letterbox { size, fill, filter, sampling: sampling(antialias) }))
    }

    /// The corner and the size of an image in a letterbox.
    #[staticmethod]
    fn placement(image: Size, letterbox: Size) -> Result<(Size, Size)> {
        if image.contains(&0) || letterbox.contains(&0) {
            raise!(PyValueError, "letterbox: a size cannot be zero");
        }
        let Placement { corner, size } = Placement::new(image, letterbox);
        Ok((corner, size))
    }
}
