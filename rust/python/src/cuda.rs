//! What `ndrs.cuda` is made of.

use crate::args::{DeviceArg, Ints, Object, Shape, weak_scalar};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::gil::ObjectHandle;
use crate::interop::{is_host_literal, to_tensor};
use crate::numpy;
use crate::operand::Operand;
use crate::tensor::PyTensor;
use ndrs::cuda::{self, KernelArg, LaunchConfig};
use ndrs::{Access, Device, Foreign, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use std::path::PathBuf;

/// A GPU: its number, or a name such as "cuda:1".
struct Gpu(u32);

crate::args::extract!(Gpu, |object| match object.extract() {
    Ok(ordinal) => Ok(Gpu(ordinal)),
    Err(_) => match object.extract::<DeviceArg>()?.0.ordinal() {
        Some(ordinal) => Ok(Gpu(ordinal)),
        None => raise!(PyValueError, "expected a CUDA device, not {}", &*object),
    },
});

fn or_current(device: Option<Gpu>) -> u32 {
    device.map_or_else(cuda::current_device, |device| device.0)
}

/// Whether ops can run on a GPU: there is one, with its driver and NVRTC.
#[pyfunction]
fn is_available() -> bool {
    cuda::check_available().is_ok()
}

/// The number of GPUs.
#[pyfunction]
fn device_count() -> usize {
    cuda::device_count()
}

/// The number of the device that plain "cuda" means on this thread.
#[pyfunction]
fn current_device() -> u32 {
    cuda::current_device()
}

/// Sets the device that plain "cuda" means on this thread.
#[pyfunction]
fn set_device(device: Gpu) -> Result<()> {
    Ok(cuda::set_device(device.0)?)
}

/// The name of a GPU.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn device_name(device: Option<Gpu>) -> Result<String> {
    Ok(cuda::device_name(or_current(device))?)
}

/// Waits for all work on a GPU.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn synchronize(device: Option<Gpu>) -> Result<()> {
    Ok(cuda::synchronize(or_current(device))?)
}

/// The stream on which this thread queues work for a GPU.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn current_stream(device: Option<Gpu>) -> Result<Stream> {
    Ok(Stream(cuda::Stream::current(or_current(device))?))
}

/// A queue of work on one GPU. `with stream:` makes it, and its device, current on this thread.
///
/// A tensor may be used on any stream: ndrs orders the uses that conflict.
#[pyclass(frozen, eq, module = "ndrs.cuda")]
#[derive(PartialEq)]
struct Stream(cuda::Stream);

#[pymethods]
impl Stream {
    #[new]
    #[pyo3(signature = (device=None))]
    fn new(device: Option<Gpu>) -> Result<Stream> {
        Ok(Stream(cuda::Stream::new(or_current(device))?))
    }

    /// Its device, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        Device::Cuda(self.0.device()).to_string()
    }

    /// Its address, for other libraries. That of the default stream is 0.
    #[getter]
    fn ptr(&self) -> usize {
        self.0.inner().cu_stream().addr()
    }

    fn __enter__(this: Bound<Self>) -> Result<Bound<Self>> {
        this.get().0.enter()?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: Object) -> Result<()> {
        Ok(self.0.leave()?)
    }

    /// Makes later work on this stream wait for an event.
    fn wait_event(&self, event: &Event) -> Result<()> {
        Ok(self.0.wait_event(&event.0)?)
    }

    /// Marks the present end of this stream with an event, or a new one, and returns it.
    #[pyo3(signature = (event=None))]
    fn record_event<'py>(
        &self,
        py: Python<'py>,
        event: Option<Bound<'py, Event>>,
    ) -> Result<Bound<'py, Event>> {
        let event = event.map_or_else(|| Bound::new(py, Event::new()), Ok)?;
        event.get().0.record(&self.0)?;
        Ok(event)
    }

    /// Whether all its work is done.
    fn query(&self) -> Result<bool> {
        Ok(self.0.query()?)
    }

    /// Waits for all its work.
    fn synchronize(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }
}

/// A point in a stream, to wait for or to time.
#[pyclass(frozen, module = "ndrs.cuda")]
struct Event(cuda::Event);

#[pymethods]
impl Event {
    #[new]
    fn new() -> Event {
        Event(cuda::Event::default())
    }

    /// Marks the present end of a stream, or of the current one.
    #[pyo3(signature = (stream=None))]
    fn record(&self, stream: Option<&Stream>) -> Result<()> {
        let current = current_stream(None)?;
        Ok(self.0.record(&stream.unwrap_or(&current).0)?)
    }

    /// Whether the work before it is done.
    fn query(&self) -> Result<bool> {
        Ok(self.0.query()?)
    }

    /// Waits for the work before it.
    fn synchronize(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }

    /// The milliseconds from this event to `end`. It waits for both.
    fn elapsed_time(&self, end: &Event) -> Result<f32> {
        Ok(self.0.elapsed_time(&end.0)?)
    }
}

/// Your own kernel, from CUDA C++ or PTX. Call it as `kernel(grid, block, args)`.
///
/// A tensor is passed as a pointer, a Python int as `long long`, a float as `double`, and a NumPy
/// scalar as its own type. `options` go to NVRTC.
#[pyclass(frozen, module = "ndrs.cuda")]
struct RawKernel(cuda::RawKernel);

fn extents(Shape(extents): Shape) -> Result<[u32; 3]> {
    if extents.is_empty()
        || extents.len() > 3
        || extents.iter().any(|&extent| extent > u32::MAX as usize)
    {
        raise!(PyValueError, "a grid or a block has one to three 32-bit sizes, not {extents:?}");
    }
    Ok([0, 1, 2].map(|axis| extents.get(axis).map_or(1, |&extent| extent as u32)))
}

#[pymethods]
impl RawKernel {
    #[new]
    #[pyo3(signature = (source, name, options=vec![]), text_signature = "(source, name, options=())")]
    fn new(source: &str, name: &str, options: Vec<String>) -> RawKernel {
        RawKernel(cuda::RawKernel::new(source, name, &options))
    }

    /// Compiles it for a compute capability, to find errors. This needs no GPU.
    #[pyo3(signature = (arch=80))]
    fn compile(&self, arch: u32) -> Result<()> {
        Ok(self.0.compile(arch)?)
    }

    #[pyo3(signature = (grid, block, args, *, shared_mem=0))]
    fn __call__(
        &self,
        grid: Shape,
        block: Shape,
        args: Vec<Object>,
        shared_mem: u32,
    ) -> Result<()> {
        let tensors = args.iter().map(|arg| {
            if weak_scalar(arg)?.is_some() { Ok(None) } else { to_tensor(arg, None).map(Some) }
        });
        let (tensors, mut values) = (tensors.collect::<Result<Vec<_>>>()?, vec![]);
        for (arg, tensor) in args.iter().zip(&tensors) {
            values.extend(
                weak_scalar(arg)?.map(|scalar| KernelArg::Value(scalar, scalar.default_dtype())),
            );
            if let Some(tensor) = tensor {
                values.push(if is_host_literal(arg)? {
                    KernelArg::Value(tensor.item()?, tensor.dtype())
                } else {
                    tensor.into()
                });
            }
        }
        let config = LaunchConfig { grid: extents(grid)?, block: extents(block)?, shared_mem };
        // SAFETY: as with CuPy or ctypes, whoever writes the native code answers for it.
        Ok(unsafe { self.0.launch(config, &values) }?)
    }
}

/// Your own elementwise kernel, as in CuPy: `ElementwiseKernel("T x, T y", "T z", "z = x * y + 1")`.
///
/// A type is a dtype, or one letter that stands for the dtype of its arguments. Arguments broadcast,
/// and may be strided or scalars. Outputs may follow the inputs, or be given as `out`. `i` is the
/// element's position, `_ind.size()` their number, and a `raw` parameter a pointer to index.
#[pyclass(frozen, module = "ndrs.cuda")]
struct ElementwiseKernel(cuda::ElementwiseKernel);

#[pymethods]
impl ElementwiseKernel {
    #[new]
    #[pyo3(signature = (in_params, out_params, operation, name="kernel", preamble=""))]
    fn new(
        in_params: &str,
        out_params: &str,
        operation: &str,
        name: &str,
        preamble: &str,
    ) -> Result<Self> {
        Ok(ElementwiseKernel(cuda::ElementwiseKernel::new(
            in_params, out_params, operation, name, preamble,
        )?))
    }

    /// Compiles it with one dtype for every placeholder, to find errors. This needs no GPU.
    #[pyo3(signature = (dtype, arch=80))]
    fn compile(&self, dtype: DTypeArg, arch: u32) -> Result<()> {
        Ok(self.0.compile(dtype.0, arch)?)
    }

    #[pyo3(signature = (*args, out=None, size=None))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        out: Option<Object<'py>>,
        size: Option<usize>,
    ) -> Result<Object<'py>> {
        let (py, mut objects) = (args.py(), args.iter().collect::<Vec<_>>());
        objects.extend(out.iter().flat_map(|out| {
            out.cast::<PyTuple>().map_or_else(|_| vec![out.clone()], |all| all.iter().collect())
        }));
        let mut operands: Vec<Operand> =
            objects.iter().map(|object| object.extract()).collect::<Result<_>>()?;
        crate::operand::move_literals_to_gpu(&mut operands.iter_mut().collect::<Vec<_>>())?;
        // SAFETY: as for `RawKernel`.
        let made =
            unsafe { self.0.call(&operands.iter().map(Operand::arg).collect::<Vec<_>>(), size) }?;
        let mut outputs = objects.split_off(self.0.arity().0);
        if outputs.is_empty() {
            outputs = made
                .into_iter()
                .map(|tensor| Bound::new(py, PyTensor(tensor)).map(Bound::into_any))
                .collect::<PyResult<_>>()?;
        }
        Ok(if outputs.len() == 1 {
            outputs.remove(0)
        } else {
            PyTuple::new(py, outputs)?.into_any()
        })
    }
}

const INTERFACE: &str = "__cuda_array_interface__";

pub fn has_interface(object: &Object) -> PyResult<bool> {
    object.hasattr(INTERFACE)
}

/// A tensor on the memory of an object with the CUDA array interface.
pub fn import(object: &Object) -> Result<Tensor> {
    let fields = object.getattr(INTERFACE)?;
    let optional = |key: &str| fields.call_method1("get", (key,));
    if !optional("mask")?.is_none()
        || fields.get_item("typestr")?.extract::<&str>()?.starts_with('>')
    {
        raise!(PyTypeError, "asarray: masked and big-endian CUDA arrays are not supported");
    }
    let (address, read_only): (usize, bool) = fields.get_item("data")?.extract()?;
    let (shape, strides) = (
        fields.get_item("shape")?.extract::<Shape>()?,
        optional("strides")?.extract::<Option<Ints>>()?,
    );
    let ordinal = if address == 0 { cuda::current_device() } else { cuda::device_at(address)? };
    let (dtype, access) = (
        fields.get_item("typestr")?.extract::<DTypeArg>()?.0,
        if read_only { Access::ReadOnly } else { Access::Writable },
    );
    let array = Foreign {
        address,
        dtype,
        shape: &shape.0,
        strides: crate::args::axes(&strides),
        device: Device::Cuda(ordinal),
        access,
    };
    // SAFETY: the interface promises a live stream, and memory that lives as long as the object.
    unsafe {
        if let Some(stream) = optional("stream")?.extract()? {
            cuda::Stream::current(ordinal)?.wait_foreign(stream)?;
        }
        Ok(Tensor::from_foreign("asarray", array, || ObjectHandle::new(object))?)
    }
}

#[pymethods]
impl PyTensor {
    /// Version 3 of the CUDA array interface. Only a CUDA tensor of one of NumPy's dtypes has it.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let Some(ordinal) = self.0.device().ordinal().filter(|_| numpy::is_builtin(self.0.dtype()))
        else {
            raise!(
                PyAttributeError,
                "a {} tensor on {} has no {INTERFACE}",
                self.0.dtype(),
                self.0.device()
            );
        };
        let (fields, address) = (PyDict::new(py), self.0.to_foreign()?.address);
        // Consumers may ignore the stream, so it is the default one, which most of them use.
        // SAFETY: 1 names the default stream.
        unsafe { cuda::Stream::current(ordinal)?.signal_foreign(1) }?;
        fields.set_item("version", 3)?;
        fields.set_item("shape", self.shape(py)?)?;
        fields.set_item("typestr", numpy::dtype_to(py, self.0.dtype())?.getattr("str")?)?;
        fields.set_item(
            "data",
            (if self.0.size() == 0 { 0 } else { address }, !self.0.is_writable()),
        )?;
        fields.set_item(
            "strides",
            (!self.0.is_contiguous()).then(|| PyTuple::new(py, self.0.strides())).transpose()?,
        )?;
        fields.set_item("stream", 1)?;
        Ok(fields)
    }
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    // NVIDIA's Python packages, which PyTorch also installs, put their libraries here.
    for folder in parent.py().import("sys")?.getattr("path")?.try_iter()? {
        if let Ok(folder) = folder?.extract::<PathBuf>() {
            cuda::add_library_root(folder.join("nvidia"));
        }
    }
    let module = &PyModule::new(parent.py(), "ndrs.cuda")?;
    add_functions!(
        module,
        is_available,
        device_count,
        current_device,
        set_device,
        device_name,
        synchronize,
        current_stream
    );
    module.add_class::<Stream>()?;
    module.add_class::<Event>()?;
    module.add_class::<RawKernel>()?;
    module.add_class::<ElementwiseKernel>()?;
    module.add("CompileError", parent.py().import("ndrs._errors")?.getattr("CompileError")?)?;
    crate::add_submodule(
        parent,
        module,
        "NVIDIA GPUs: devices, streams, events and your own kernels.",
    )
}
