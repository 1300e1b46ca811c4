//! A tensor's attributes, copies and conversions.

use crate::args::{DeviceArg, Object, OrderArg, ROW_MAJOR, device_or, scalar_object};
use crate::dtype::{DTypeArg, PyDType, dtype_object};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Device, Order, Tensor};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

#[pymethods]
impl PyTensor {
    /// Puts a tensor's operators ahead of those of NumPy's arrays, and behind Dask's.
    #[classattr]
    fn __array_priority__() -> f64 {
        10.0
    }

    /// The length of each axis.
    #[getter]
    pub fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The bytes from one element to the next along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.strides())
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        dtype_object(py, self.0.dtype())
    }

    /// The device that holds the elements, such as "cpu" or "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.ndim()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.dtype().itemsize()
    }

    /// The number of bytes in the elements: `size * itemsize`.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.nbytes()
    }

    /// Whether the elements may be changed. Every view of a read-only tensor is read-only.
    #[getter]
    fn writable(&self) -> bool {
        self.0.is_writable()
    }

    /// Whether the elements lie in memory with no gaps, in row-major ("C") or column-major ("F")
    /// order.
    #[pyo3(signature = (order=ROW_MAJOR), text_signature = "($self, order='C')")]
    fn is_contiguous(&self, order: OrderArg) -> bool {
        self.0.is_dense(order.0)
    }

    /// This tensor if it is contiguous and row-major, and otherwise a copy that is.
    fn contiguous(&self) -> Result<PyTensor> {
        wrap(self.0.contiguous())
    }

    /// A copy in new memory. `order` is "C" for row-major or "F" for column-major.
    #[pyo3(signature = (order=ROW_MAJOR), text_signature = "($self, order='C')")]
    fn copy(&self, order: OrderArg) -> Result<PyTensor> {
        self.wrap_alike(self.0.copy_in(order.0))
    }

    /// The values as another dtype. See `ndrs.astype`.
    #[pyo3(signature = (dtype, *, copy=true, saturate=None))]
    fn astype<'py>(
        this: Bound<'py, Self>,
        dtype: DTypeArg,
        copy: bool,
        saturate: Option<bool>,
    ) -> Result<Bound<'py, PyTensor>> {
        let tensor = this.get();
        if copy && saturate.is_none() && !tensor.0.dtype().is_complex() {
            return Ok(Bound::new(this.py(), tensor.wrap_alike(tensor.0.astype(dtype.0))?)?);
        }
        astype(this.py(), Input::Tensor(this), dtype, copy, None, saturate)
    }

    /// This tensor if it is on `device`, and otherwise a copy that is.
    fn to(this: Bound<'_, Self>, device: DeviceArg) -> Result<Bound<'_, PyTensor>> {
        let tensor = this.get();
        if tensor.0.device() == device.0 {
            return Ok(this);
        }
        Ok(Bound::new(this.py(), tensor.wrap_alike(tensor.0.to(device.0))?)?)
    }

    /// The Array API's name for `to`.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device<'py>(
        this: Bound<'py, Self>,
        device: DeviceArg,
        stream: Option<Object>,
    ) -> Result<Bound<'py, PyTensor>> {
        if stream.is_some() {
            raise!(
                PyValueError,
                "to_device: choose the stream by entering it, as in `with stream:`"
            );
        }
        Self::to(this, device)
    }

    /// The real parts, as a view.
    #[getter]
    fn real(&self) -> Result<PyTensor> {
        wrap(if self.0.dtype().is_complex() { self.0.part(false) } else { Ok(self.0.clone()) })
    }

    /// The imaginary parts: a view, or read-only zeros for a real tensor.
    #[getter]
    fn imag(&self) -> Result<PyTensor> {
        let x = &self.0;
        let dtype = x.dtype();
        if dtype.is_complex() {
            return wrap(x.part(true));
        }
        let zeros = Tensor::full_in(x.shape(), 0, dtype, Order::RowMajor, x.device())?;
        self.wrap_alike(Ok(zeros.into_read_only()))
    }

    #[setter]
    fn set_real(&self, value: &Object) -> Result<()> {
        self.real()?.fill(value)
    }

    #[setter]
    fn set_imag(&self, value: &Object) -> Result<()> {
        if !self.0.dtype().is_complex() {
            raise!(PyTypeError, "imag: {} has no imaginary part to set", self.0.dtype());
        }
        self.imag()?.fill(value)
    }

    /// The complex conjugate.
    fn conj(&self) -> Result<PyTensor> {
        wrap_value(self.0.conj())
    }

    /// NumPy's other name for `conj`.
    fn conjugate(&self) -> Result<PyTensor> {
        self.conj()
    }

    /// The `ndrs` module, which is the Array API namespace of tensors.
    #[pyo3(signature = (*, api_version=None))]
    fn __array_namespace__<'py>(
        &self,
        py: Python<'py>,
        api_version: Option<&str>,
    ) -> Result<Bound<'py, PyModule>> {
        const VERSIONS: [&str; 5] = ["2021.12", "2022.12", "2023.12", "2024.12", "2025.12"];
        if let Some(version) = api_version
            && !VERSIONS.contains(&version)
        {
            raise!(PyValueError, "version {version:?} of the Array API standard is not supported");
        }
        Ok(py.import("ndrs")?)
    }

    /// The bytes of the elements, in row-major order.
    pub fn tobytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        let copy;
        let mut dense = &self.0;
        if !dense.is_contiguous() || dense.device() != Device::Cpu {
            copy = dense.contiguous()?.to(Device::Cpu)?;
            dense = &copy;
        }
        let bytes = dense.as_cpu_slice()?;
        // SAFETY: the slice is readable, and its length fits an `isize`. The call returns a new
        // reference to a `bytes`, or raises if it is out of memory, where `PyBytes::new` would panic.
        // It runs no Python code, since the garbage collector does not track `bytes`.
        unsafe {
            let object =
                ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize);
            Ok(Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked())
        }
    }

    /// `tobytes`; but as for a Python integer, an integer scalar gives that many zeros.
    fn __bytes__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        if self.is_scalar() && self.0.dtype().is_integer() {
            return Ok(py.get_type::<PyBytes>().call1((self.item(py)?,))?);
        }
        Ok(self.tobytes(py)?.into_any())
    }

    /// The only element, as a Python number.
    pub fn item<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        if self.0.dtype().is_record() {
            return PyTensor(self.0.reshape(&[])?).tolist(py);
        }
        Ok(scalar_object(py, self.0.item()?)?)
    }

    /// The bytes of the object and its elements, which is how Dask weighs a chunk.
    fn __sizeof__(&self) -> usize {
        size_of::<Self>().saturating_add(self.0.nbytes())
    }

    fn __repr__(&self) -> Result<String> {
        Ok(self.0.repr()?)
    }
}

/// Converts the values to another dtype.
///
/// A cast to a float rounds once, to nearest even. A value that is too large becomes infinity, or
/// ±448 in float8_e4m3fn, which has no infinity. `saturate=True` gives the largest finite value in
/// any float dtype, and `saturate=False` gives NaN in float8_e4m3fn. A cast from a float to an
/// integer truncates and saturates, and NaN gives 0. A cast between integers wraps.
///
/// With `copy=False`, `x` itself is returned if it already has the dtype and is on the device.
///
/// ```pycon
/// >>> ndrs.astype(ndrs.asarray([-1.5, 2.9, 300.0]), ndrs.uint8)
/// Tensor([  0,   2, 255], dtype=uint8)
/// >>> ndrs.astype(ndrs.asarray([1e6]), ndrs.float16, saturate=True).item()
/// 65504.0
/// ```
#[pyfunction]
#[pyo3(signature = (x, dtype, /, *, copy=true, device=None, saturate=None))]
fn astype<'py>(
    py: Python<'py>,
    x: Input<'py>,
    dtype: DTypeArg,
    copy: bool,
    device: Option<DeviceArg>,
    saturate: Option<bool>,
) -> Result<Bound<'py, PyTensor>> {
    let device = device_or(device, x.device());
    let cast = match (saturate, &x) {
        (Some(saturate), _) => x.astype_saturating(dtype.0, saturate)?,
        (None, Input::Tensor(same)) if !copy && x.dtype() == dtype.0 && x.device() == device => {
            return Ok(same.clone());
        }
        (None, _) if !x.dtype().converts_to(dtype.0) && is_complex_placeholder(&x)? => {
            x.part(false)?.astype(dtype.0)?
        }
        (None, _) => x.astype(dtype.0)?,
    };
    let moved = if device == cast.device() { cast } else { cast.to(device)? };
    let result = match &x {
        Input::Tensor(source) => source.get().wrap_alike(Ok(moved))?,
        Input::Converted(_) => PyTensor(moved),
    };
    Ok(Bound::new(py, result)?)
}

/// Whether `x` is complex, and is empty or a single zero. Dask casts such a chunk to a real dtype to
/// work out the type of a result, which loses nothing.
fn is_complex_placeholder(x: &Tensor) -> Result<bool> {
    Ok(x.dtype().is_complex() && (x.size() == 0 || x.size() == 1 && !x.item()?.is_true()))
}

/// Formats the values on one line, for a log.
///
/// Floats get six decimals, and `sep` goes between the values. With `elide`, a tensor of more than
/// six elements shows only its first three and its last three. An empty tensor gives `<empty>`.
///
/// ```pycon
/// >>> ndrs.format_values(ndrs.arange(1, 8))
/// '[1,2,3,...,5,6,7]'
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, sep=",", elide=true))]
fn format_values(x: Input, sep: &str, elide: bool) -> Result<String> {
    Ok(x.format_values(sep, elide)?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, astype, format_values);
    module.add_class::<PyTensor>()
}
