//! The driver and its devices.

use super::context::{Entered, Restoring};
use super::retired::{Freeing, Retired};
use crate::device::CURRENT_GPU;
use crate::error::{Error, Result};
use crate::runtime::fork;
use crate::runtime::host;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};
use std::sync::{Arc, OnceLock};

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
    /// As `cuDriverGetVersion` counts: 12050 is CUDA 12.5.
    pub version: i32,
    /// The [`fork::generation`] of the process that loaded the driver.
    generation: usize,
    /// The compute capability of each device, such as 90.
    pub archs: Vec<u32>,
    /// Each device, which is started on first use.
    gpus: Vec<OnceLock<Gpu>>,
}

static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();

/// The compute capability of a device, which this does not start.
fn arch_of(ordinal: i32) -> Result<u32, DriverError> {
    use sys::CUdevice_attribute::*;
    let device = result::device::get(ordinal)?;
    // SAFETY: the driver has just given this device.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) };
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok((major * 10 + minor) as u32)
}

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
    let archs: Vec<u32> = CudaContext::device_count()
        .and_then(|count| (0..count).map(arch_of).collect())
        .map_err(|error| format!("the NVIDIA driver found no GPU ({:?})", error.0))?;
    let gpus = archs.iter().map(|_| OnceLock::new()).collect();
    Ok(Driver { version, generation: fork::generation(), archs, gpus })
}

/// The driver, which the first call loads.
pub(crate) fn driver() -> Result<&'static Driver> {
    let loaded = match DRIVER.get() {
        Some(loaded) => loaded,
        None => host::without_gil(|| DRIVER.get_or_init(load_driver)),
    };
    match loaded {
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
    // Asking must not load the driver.
    let driver = DRIVER.get().and_then(|_| driver().ok());
    driver.into_iter().flat_map(|driver| driver.gpus.iter().filter_map(OnceLock::get))
}

/// A stream that tensors share. The last of them may be dropped on any thread.
pub(crate) type SharedStream = Arc<Restoring<Arc<CudaStream>>>;

/// A device, through its primary context, which other libraries share.
pub(crate) struct Gpu {
    pub ordinal: u32,
    pub context: Arc<CudaContext>,
    /// The compute capability, such as 90.
    pub arch: u32,
    pub default_stream: SharedStream,
    pub(super) retired: Retired,
}

impl Gpu {
    /// The device with this number, which the first call starts.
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
        let _entered = Entered::remember()?;
        let context = CudaContext::new(ordinal as usize)?;
        // SAFETY: nothing has been allocated yet, and `memory` orders the streams itself.
        unsafe { context.disable_event_tracking() };
        let arch = driver()?.archs[ordinal as usize];
        let default_stream = Arc::new(context.default_stream().into());
        let retired = Retired::new(context.clone(), driver()?.version);
        let gpu = Gpu { ordinal, context, arch, default_stream, retired };
        gpu.keep_freed_memory()?;
        Ok(gpu)
    }

    /// Makes this device's context current until the result is dropped.
    pub fn enter(&self) -> Result<Entered> {
        // This fails in the child of a fork.
        driver()?;
        Entered::new(&self.context)
    }

    /// Waits for all work on the device, and frees the retired memory.
    pub fn synchronize(&'static self, freeing: Freeing) -> Result<()> {
        let _entered = self.enter()?;
        host::without_gil(|| self.context.synchronize())?;
        self.free_retired(freeing);
        Ok(())
    }

    /// The driver's stream-ordered memory pool, if the device has one.
    fn pool(&self) -> Result<Option<sys::CUmemoryPool>> {
        if !self.context.has_async_alloc() {
            return Ok(None);
        }
        // SAFETY: the device is that of a live context.
        Ok(Some(unsafe { result::device::get_default_mem_pool(self.context.cu_device()) }?))
    }

    /// Stops the pool from giving its memory back at each synchronisation.
    fn keep_freed_memory(&self) -> Result<()> {
        let Some(pool) = self.pool()? else { return Ok(()) };
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        let mut threshold = u64::MAX;
        // SAFETY: the pool is live, and this attribute's value is a `u64`.
        unsafe { result::mem_pool::set_attribute(pool, attribute, (&raw mut threshold).cast()) }?;
        Ok(())
    }

    /// Frees the retired memory whose work is done. The device must have been entered.
    pub fn free_retired(&'static self, freeing: Freeing) {
        self.retired.catch_up();
        self.retired.free(freeing);
    }

    /// Returns the pool's unused memory to the driver.
    pub fn empty_cache(&'static self, freeing: Freeing) -> Result<()> {
        let _entered = self.enter()?;
        self.retired.catch_up();
        // The first wait frees what was retired, and the second lets those frees take effect.
        self.synchronize(freeing)?;
        self.synchronize(freeing)?;
        if let Some(pool) = self.pool()? {
            // SAFETY: a device's default pool lives as long as its context.
            unsafe { result::mem_pool::trim_to(pool, 0) }?;
        }
        Ok(())
    }
}

/// The device that plain `"cuda"` means on this thread.
pub fn current_device() -> u32 {
    CURRENT_GPU.get()
}

/// Sets the device that plain `"cuda"` means on this thread.
pub fn set_device(ordinal: u32) -> Result<()> {
    Gpu::get(ordinal)?;
    CURRENT_GPU.set(ordinal);
    Ok(())
}
