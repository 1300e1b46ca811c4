//! Loading kernels, and launching them on tensors.

use super::cache;
use super::nvrtc::{Image, Unit};
use super::params::BLOCK;
use crate::device::Device;
use crate::error::Result;
use crate::runtime::cuda::Gpu;
use crate::runtime::cuda::stream::Queue;
use crate::runtime::fork::lock;
use crate::runtime::{host, locks};
use crate::storage::{DataPtr, View};
use cudarc::driver::{result, sys};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ffi::c_void;
use std::hash::Hash;
use std::sync::{LazyLock, Mutex};

/// A kernel in a module that is never unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Function(pub sys::CUfunction);

// SAFETY: the driver lets any thread use a function.
unsafe impl Send for Function {}
// SAFETY: a function is never changed through a shared reference, but by the driver under its own lock.
unsafe impl Sync for Function {}

impl Function {
    /// Loads a CUBIN, or PTX that ends with a NUL. The device must have been entered.
    pub fn load(image: Image) -> Result<Function> {
        // SAFETY: the image is whole, and the module that the function comes from is live.
        unsafe {
            let module = result::module::load_data(image.code.as_ptr().cast())?;
            Ok(Function(result::module::get_function(module, image.symbol)?))
        }
    }
}

/// Loaded kernels, by device and by a key that is cheaper to make than their source.
pub(crate) struct Kernels<K>(LazyLock<Mutex<HashMap<(u32, K), Function>>>);

impl<K: Hash + Eq> Kernels<K> {
    pub const fn new() -> Self {
        Kernels(LazyLock::new(Mutex::default))
    }

    /// The kernel for a key, compiled from its `unit` if it is not yet loaded.
    pub fn get(&self, gpu: &Gpu, key: K, unit: impl FnOnce(&K) -> Unit) -> Result<Function> {
        self.get_with(gpu, key, |key| cache::compile(&unit(key), gpu.arch))
    }

    /// The kernel for a key, loaded from its `image` if it is not yet. The map is unlocked meanwhile.
    pub fn get_with(
        &self,
        gpu: &Gpu,
        key: K,
        image: impl FnOnce(&K) -> Result<Image>,
    ) -> Result<Function> {
        let key = (gpu.ordinal, key);
        if let Some(&function) = lock(&self.0).get(&key) {
            return Ok(function);
        }
        let function = host::without_gil(|| Function::load(image(&key.1)?))?;
        Ok(*lock(&self.0).entry(key).or_insert(function))
    }
}

/// Calls `work` with the current stream of the views' device, ordered after their other uses. Views
/// from `first_written` on are written.
pub(crate) fn on_views<T>(
    op: &str,
    views: &[&View],
    first_written: usize,
    work: impl FnOnce(&Queue) -> Result<T>,
) -> Result<T> {
    let mut claims = SmallVec::<[_; 4]>::new();
    for (index, view) in views.iter().enumerate() {
        claims.push(view.claim(index >= first_written)?);
    }
    let device = views.first().map(|view| view.storage.device);
    let queue = Queue::current(device.and_then(Device::ordinal))?;
    locks::with(op, &claims, 0, || {
        let _entered = queue.gpu.enter()?;
        for (index, view) in views.iter().enumerate() {
            match view.storage.data()? {
                DataPtr::Cuda(bytes) if Some(view.storage.device) == device => {
                    bytes.prepare(&queue, index >= first_written)?
                }
                _ => bail!(
                    Value,
                    "{op}: a tensor is on {}, not cuda:{}; move it with to()",
                    view.storage.device,
                    queue.gpu.ordinal
                ),
            }
        }
        work(&queue)
    })
}

impl Queue {
    /// Launches a kernel whose one parameter is `params`, in blocks of [`BLOCK`] threads.
    ///
    /// # Safety
    ///
    /// The kernel takes exactly these bytes, and with them touches only memory that is ready for it.
    pub(crate) unsafe fn launch<P: ?Sized>(
        &self,
        function: Function,
        blocks: usize,
        params: &P,
    ) -> Result<()> {
        let Ok(blocks) = i32::try_from(blocks) else {
            bail!(Value, "cuda: {blocks} blocks are more than one launch can have")
        };
        let mut params = [std::ptr::from_ref(params).cast::<c_void>().cast_mut()];
        let grid = (blocks as u32, 1, 1);
        let block = (BLOCK as u32, 1, 1);
        let stream = self.stream.cu_stream();
        // SAFETY: the function and the stream are live, the driver copies the parameter before it
        // returns, and the caller vouches for what the kernel does with it.
        unsafe { result::launch_kernel(function.0, grid, block, 0, stream, &mut params) }?;
        Ok(())
    }
}
