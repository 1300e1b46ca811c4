//! The CUDA driver, its devices, and each thread's current device and stream. Nothing is loaded
//! until it is first asked for.

pub(crate) mod libraries;
pub(crate) mod memory;
pub(crate) mod stream;

use super::{fork, host};
use crate::device::CURRENT_GPU;
use crate::error::{Error, Result};
use cudarc::driver::{CudaContext, DriverError, result, sys};
use std::sync::{Arc, Mutex, OnceLock};

/// The oldest driver that is supported, as `cuDriverGetVersion` counts.
const OLDEST_DRIVER: i32 = 12_000;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Error {
        let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
        match error.0 {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => error!(Memory, "cuda: {text}"),
            code => error!(Device, "cuda: {text} ({code:?})"),
        }
    }
}

pub(crate) struct Driver {
    pub version: i32,
    generation: usize,
    gpus: Vec<OnceLock<Gpu>>,
}

static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();

fn load_driver() -> Result<Driver, String> {
    // SAFETY: this loads NVIDIA's driver library, whose initialisers are sound.
    if !unsafe { sys::is_culib_present() } {
        return Err("the NVIDIA driver (libcuda) is not installed".into());
    }
    let mut version = 0;
    // SAFETY: the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    if version < OLDEST_DRIVER {
        return Err(format!(
            "the NVIDIA driver is for CUDA {}, but 12 or later is needed",
            version / 1000
        ));
    }
    let count = CudaContext::device_count()
        .map_err(|error| format!("the NVIDIA driver found no GPU ({:?})", error.0))?;
    Ok(Driver {
        version,
        generation: fork::generation(),
        gpus: (0..count).map(|_| OnceLock::new()).collect(),
    })
}

pub(crate) fn driver() -> Result<&'static Driver> {
    match DRIVER.get().unwrap_or_else(|| host::without_gil(|| DRIVER.get_or_init(load_driver))) {
        Ok(driver) if driver.generation == fork::generation() => Ok(driver),
        Ok(_) => bail!(
            Device,
            "cuda: CUDA cannot be used after a fork; start worker processes with spawn"
        ),
        Err(why) => bail!(Device, "cuda: {why}"),
    }
}

/// The number of GPUs, which is 0 if there is no driver.
pub fn device_count() -> usize {
    driver().map_or(0, |driver| driver.gpus.len())
}

/// The devices that this process has used.
pub(crate) fn started() -> impl Iterator<Item = &'static Gpu> {
    let driver = DRIVER.get().and_then(|_| driver().ok());
    driver.into_iter().flat_map(|driver| driver.gpus.iter().filter_map(OnceLock::get))
}

/// A device, through its primary context, which other libraries share.
pub(crate) struct Gpu {
    pub ordinal: u32,
    pub context: Arc<CudaContext>,
    /// The compute capability, such as 90.
    pub arch: u32,
    pub default_stream: stream::Shared,
    retired: Mutex<Vec<memory::Retired>>,
}

/// Restores the context that was current, which may be another library's. cudarc makes the context of
/// a stream or an event current to drop it, so another device's needs one of these around it.
pub(crate) struct Entered(Option<sys::CUcontext>);

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            // SAFETY: it was current on this thread a moment ago.
            let _ = unsafe { result::ctx::set_current(previous) };
        }
    }
}

/// A stream or an event that may be dropped anywhere, and leaves the current context as it was.
pub(crate) struct Restoring<T>(Option<T>);

impl<T> From<T> for Restoring<T> {
    fn from(inner: T) -> Self {
        Restoring(Some(inner))
    }
}

impl<T> std::ops::Deref for Restoring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl<T> Drop for Restoring<T> {
    fn drop(&mut self) {
        let _entered = result::ctx::get_current().map(Entered);
        self.0 = None;
    }
}

impl Gpu {
    pub fn get(ordinal: u32) -> Result<&'static Gpu> {
        let gpus = &driver()?.gpus;
        let Some(slot) = gpus.get(ordinal as usize) else {
            bail!(Value, "cuda: there is no device cuda:{ordinal}; the driver sees {}", gpus.len());
        };
        if let Some(gpu) = slot.get() {
            return Ok(gpu);
        }
        let gpu = host::without_gil(|| Gpu::start(ordinal))?;
        Ok(slot.get_or_init(|| gpu))
    }

    fn start(ordinal: u32) -> Result<Gpu> {
        let _entered = Entered(result::ctx::get_current()?);
        let context = CudaContext::new(ordinal as usize)?;
        // SAFETY: nothing has been allocated yet, and `memory` orders the streams itself.
        unsafe { context.disable_event_tracking() };
        let (major, minor) = context.compute_capability()?;
        let (arch, default_stream) =
            ((major * 10 + minor) as u32, Arc::new(context.default_stream().into()));
        let gpu = Gpu { ordinal, context, arch, default_stream, retired: Mutex::default() };
        gpu.keep_freed_memory()?;
        Ok(gpu)
    }

    pub fn enter(&self) -> Result<Entered> {
        driver()?;
        let previous = result::ctx::get_current()?;
        if previous != Some(self.context.cu_ctx()) {
            self.context.bind_to_thread()?;
        }
        Ok(Entered(previous))
    }

    /// Waits for all work on the device, and frees what was waiting for that.
    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.enter()?;
        host::without_gil(|| self.context.synchronize())?;
        self.free_retired();
        Ok(())
    }
}

/// The device that plain `"cuda"` means on this thread.
pub fn current_device() -> u32 {
    CURRENT_GPU.get()
}

/// Sets the device that plain `"cuda"` means on this thread.
pub fn set_device(ordinal: u32) -> Result<()> {
    Gpu::get(ordinal).map(|_| CURRENT_GPU.set(ordinal))
}
