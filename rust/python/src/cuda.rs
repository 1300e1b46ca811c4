//! The `ndrs.cuda` module: devices, streams and events.

use crate::args::{DeviceArg, Object, extract};
use crate::cuda_kernels::{ElementwiseKernel, RawKernel};
use crate::error::{Result, raise};
use crate::submodule;
use ndrs::{Device, cuda};
use pyo3::prelude::*;
use std::path::PathBuf;

/// A GPU: its number, or a name such as "cuda:1".
struct Gpu(u32);

extract!(Gpu, |object| {
    if let Ok(ordinal) = object.extract() {
        return Ok(Gpu(ordinal));
    }
    match object.extract::<DeviceArg>()?.0.ordinal() {
        Some(ordinal) => Ok(Gpu(ordinal)),
        None => raise!(PyValueError, "expected a CUDA device, not {}", &*object),
    }
});

fn ordinal_or_current(device: Option<Gpu>) -> u32 {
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
    Ok(cuda::device_name(ordinal_or_current(device))?)
}

/// Waits for all work on a GPU.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn synchronize(device: Option<Gpu>) -> Result<()> {
    Ok(cuda::synchronize(ordinal_or_current(device))?)
}

/// The stream on which this thread queues work for a GPU.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn current_stream(device: Option<Gpu>) -> Result<Stream> {
    Ok(Stream(cuda::Stream::current(ordinal_or_current(device))?))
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
        Ok(Stream(cuda::Stream::new(ordinal_or_current(device))?))
    }

    /// The stream's device, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        Device::Cuda(self.0.device()).to_string()
    }

    /// The stream's handle as an integer, for other libraries. The default stream's is 0.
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

    /// Records an event after the work that is queued on this stream, and returns the event.
    ///
    /// By default it is a new event.
    #[pyo3(signature = (event=None))]
    fn record_event<'py>(
        &self,
        py: Python<'py>,
        event: Option<Bound<'py, Event>>,
    ) -> Result<Bound<'py, Event>> {
        let event = match event {
            Some(event) => event,
            None => Bound::new(py, Event::new())?,
        };
        event.get().0.record(&self.0)?;
        Ok(event)
    }

    /// Whether all the work that was queued on this stream is done.
    fn query(&self) -> Result<bool> {
        Ok(self.0.query()?)
    }

    /// Waits for all the work that was queued on this stream.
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

    /// Records this event after the work that is queued on `stream`, by default the current one.
    #[pyo3(signature = (stream=None))]
    fn record(&self, stream: Option<&Stream>) -> Result<()> {
        let current = current_stream(None)?;
        Ok(self.0.record(&stream.unwrap_or(&current).0)?)
    }

    /// Whether the work that was queued before this event is done.
    fn query(&self) -> Result<bool> {
        Ok(self.0.query()?)
    }

    /// Waits for the work that was queued before this event.
    fn synchronize(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }

    /// The milliseconds from this event to `end`. It waits for both.
    fn elapsed_time(&self, end: &Event) -> Result<f32> {
        Ok(self.0.elapsed_time(&end.0)?)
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
    submodule::add(parent, module, "NVIDIA GPUs: devices, streams, events and your own kernels.")
}
