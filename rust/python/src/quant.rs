//! `quantize` and `QuantizedTensor`.

use crate::args::{DeviceArg, Object, Shape, extract};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::DType;
use ndrs::quant::{Format, QuantizedTensor, WHOLE};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The rows and columns that share a scale. Python writes [`WHOLE`] as -1.
pub struct Block(pub [usize; 2]);

impl Block {
    pub fn into_python(self) -> (isize, isize) {
        self.0.map(|extent| extent.try_into().unwrap_or(-1)).into()
    }
}

extract!(Block, |object| {
    let Ok(block @ [-1 | 1.., -1 | 1..]) = object.extract::<[isize; 2]>() else {
        raise!(
            PyValueError,
            "quantize: a block is (rows, columns), each positive or -1, not {}",
            &*object
        );
    };
    Ok(Block(block.map(|extent| if extent == -1 { WHOLE } else { extent as usize })))
});

/// A tensor that is stored as small codes, with one scale for each block of them.
///
/// Each value is its code times the scale of its block. For the blocks, the last axis counts as the
/// columns, and all the other axes together as the rows. `quantize` and `load` make one, and the
/// constructor puts one together from its parts.
#[pyclass(frozen, name = "QuantizedTensor", module = "ndrs")]
pub struct PyQuantized(pub QuantizedTensor);

impl PyQuantized {
    /// Refuses to give the codes or the scales of GGUF's formats, which mix the two.
    fn check_has_part(&self, part: &str) -> Result<()> {
        if self.0.blocks().is_some() {
            raise!(
                PyAttributeError,
                "{} has no {part} apart from its blocks; use blocks or dequantize()",
                self.format()
            );
        }
        Ok(())
    }
}

#[pymethods]
impl PyQuantized {
    #[new]
    fn new(
        format: &str,
        codes: Input,
        scales: Input,
        shape: Shape,
        block: Block,
    ) -> Result<PyQuantized> {
        Ok(PyQuantized(QuantizedTensor::from_parts(
            format.parse()?,
            codes.clone(),
            scales.clone(),
            &shape.0,
            block.0,
        )?))
    }

    /// A tensor in one of GGUF's formats, on the memory of `blocks`.
    ///
    /// `shape` is that of the values. `blocks` is uint8 and has the same shape, except that its
    /// last axis is the bytes of one row.
    #[staticmethod]
    fn from_blocks(format: &str, blocks: Input, shape: Shape) -> Result<PyQuantized> {
        Ok(PyQuantized(QuantizedTensor::from_blocks(format.parse()?, blocks.clone(), &shape.0)?))
    }

    /// "int8", "int4", "fp8", "fp8_e5m2", or one of GGUF's, such as "q4_k".
    #[getter]
    fn format(&self) -> &'static str {
        self.0.format().name()
    }

    /// The codes. int4 packs two into a uint8, the first in the low half, each with 8 added.
    #[getter]
    fn codes(&self) -> Result<PyTensor> {
        self.check_has_part("codes")?;
        Ok(PyTensor(self.0.codes().clone()))
    }

    /// A float32 matrix with one scale for each block.
    #[getter]
    fn scales(&self) -> Result<PyTensor> {
        self.check_has_part("scales")?;
        Ok(PyTensor(self.0.scales().clone()))
    }

    /// The raw blocks as a uint8 tensor if the format is one of GGUF's, and otherwise None.
    #[getter]
    fn blocks(&self) -> Option<PyTensor> {
        self.0.blocks().cloned().map(PyTensor)
    }

    /// The rows and columns that share a scale, with -1 for a whole axis.
    #[getter]
    fn block(&self) -> (isize, isize) {
        Block(self.0.block()).into_python()
    }

    /// The shape of the values.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The bytes of the codes and scales.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.nbytes()
    }

    /// The device that holds the codes and scales.
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// This tensor if it is on `device`, and otherwise a copy that is.
    fn to(&self, device: DeviceArg) -> Result<PyQuantized> {
        Ok(PyQuantized(self.0.to(device.0)?))
    }

    /// Decodes the values into a `Tensor` of a floating-point dtype, by default float32.
    #[pyo3(signature = (dtype=None))]
    fn dequantize(&self, dtype: Option<DTypeArg>) -> Result<PyTensor> {
        wrap(self.0.dequantize(dtype_or(dtype, DType::F32)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let codes = PyTensor(self.0.codes().clone());
        let scales = PyTensor(self.0.scales().clone());
        let args = (self.format(), codes, scales, self.shape(py)?, self.block());
        Ok((py.get_type::<Self>(), args).into_pyobject(py)?.into_any())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Quantises `x` to "int8", "int4", "fp8" or "fp8_e5m2" codes, with a scale for each block.
///
/// `block` is the (rows, columns) that share a scale, with -1 for a whole axis. The default is (1,
/// -1) for int8, (1, 128) for int4 and (128, 128) for fp8. The scales are float32. If you will
/// store them in a narrower dtype, name it as `scale_dtype`, and they are rounded so that storing
/// them loses nothing. A tensor that holds NaN or infinity is refused.
///
/// `format` may also be one of GGUF's: "q4_0", "q5_0", "q5_1" or "q8_0" if the last axis is a
/// multiple of 32, or "q4_k", "q5_k" or "q6_k" if it is a multiple of 256. These have blocks of a
/// fixed size, and float16 scales.
///
/// ```pycon
/// >>> weight = ndrs.quantize(ndrs.asarray([[0.5, -1.27], [254.0, 100.0]]), "int8")
/// >>> weight.codes.tolist(), weight.dequantize()[1].tolist()
/// ([[50, -127], [127, 50]], [254.0, 100.0])
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, format, block=None, *, scale_dtype=None))]
fn quantize(
    x: Input,
    format: &str,
    block: Option<Block>,
    scale_dtype: Option<DTypeArg>,
) -> Result<PyQuantized> {
    let format: Format = format.parse()?;
    let block = block.map(|block| block.0);
    let scale_dtype = dtype_or(scale_dtype, DType::F32);
    Ok(PyQuantized(x.quantize_for(format, block, scale_dtype)?))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, quantize);
    module.add_class::<PyQuantized>()
}
