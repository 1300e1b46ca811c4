//! Users' own kernels, from CUDA C++ or PTX.

use crate::backend::cuda::cache;
use crate::backend::cuda::launch::{Function, Kernels, on_views};
use crate::backend::cuda::nvrtc::{Image, Unit, c_string};
use crate::dtype::{DType, Element, Item, Scalar};
use crate::error::Result;
use crate::graph;
use crate::runtime::cuda::driver;
use crate::runtime::cuda::stream::Queue;
use crate::runtime::host;
use crate::storage::Access;
use crate::tensor::Tensor;
use cudarc::driver::{result, sys};

/// The first driver that can report a kernel's parameters.
const FIRST_WITH_PARAMETER_INFO: i32 = 12_040;
/// Dynamic shared memory past this must be asked for.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// An argument of a [`RawKernel`].
#[derive(Clone, Copy, Debug)]
pub enum KernelArg<'a> {
    /// The address of a tensor's first element.
    Tensor(&'a Tensor),
    /// A number, passed as a dtype.
    Value(Scalar, DType),
}

impl<'a> From<&'a Tensor> for KernelArg<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        KernelArg::Tensor(tensor)
    }
}

impl<T: Element + Into<Scalar>> From<T> for KernelArg<'_> {
    fn from(value: T) -> Self {
        KernelArg::Value(value.into(), T::DTYPE)
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct LaunchConfig {
    /// The blocks along x, y and z.
    pub grid: [u32; 3],
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory for each block.
    pub shared_mem: u32,
}

/// A kernel from CUDA C++ or PTX. It is compiled for a device when it first runs there.
pub struct RawKernel {
    unit: Unit,
    loaded: Kernels<()>,
}

impl RawKernel {
    /// The kernel called `name` in `source`. `options` go to NVRTC.
    pub fn new(source: &str, name: &str, options: &[String]) -> RawKernel {
        RawKernel {
            unit: Unit { source: source.into(), name: name.into(), options: options.into() },
            loaded: Kernels::new(),
        }
    }

    fn image(&self, arch: u32) -> Result<Image> {
        let Unit { source, name, .. } = &self.unit;
        if is_ptx(source) {
            return Ok(Image {
                code: c_string(source)?.into_bytes_with_nul(),
                symbol: c_string(name)?,
            });
        }
        cache::compile(&self.unit, arch)
    }

    /// Compiles it for a compute capability, such as 90, to find errors. This needs no GPU.
    pub fn compile(&self, arch: u32) -> Result<()> {
        host::without_gil(|| self.image(arch))?;
        Ok(())
    }

    /// Queues it on the current stream of its tensors' device. Any of them may be written.
    ///
    /// # Safety
    ///
    /// The arguments must be of the types that the kernel declares, and it must touch only their
    /// memory. Their number and sizes are checked where the driver can tell.
    pub unsafe fn launch(&self, config: LaunchConfig, args: &[KernelArg]) -> Result<()> {
        graph::flush()?;
        let name = &self.unit.name;
        let mut views = vec![];
        let mut encoded = vec![];
        for arg in args {
            let (value, dtype) = match *arg {
                KernelArg::Value(value, dtype) => (value, dtype),
                KernelArg::Tensor(tensor) => {
                    graph::prepare_write(&tensor.0)?;
                    views.push(&tensor.0);
                    (tensor.address()?.into(), DType::U64)
                }
            };
            encoded.push(EncodedArg { item: value.encode(name, dtype)?, size: dtype.itemsize() });
        }
        // Whatever may be written is claimed for writing, and goes last.
        views.sort_by_key(|view| view.access() == Access::Writable);
        let first_written = views.partition_point(|view| view.access() != Access::Writable);
        on_views(name, &views, first_written, |queue| {
            let function = self.loaded.get_with(queue.gpu, (), |()| self.image(queue.gpu.arch))?;
            check_sizes(name, function, &encoded)?;
            // SAFETY: the caller vouches for the arguments' types and for what the kernel touches, and
            // `on_views` has made their memory ready on this queue.
            unsafe { launch_function(queue, function, config, &mut encoded) }
        })
    }
}

fn is_ptx(source: &str) -> bool {
    let has_directive =
        |directive: &str| source.lines().any(|line| line.trim_start().starts_with(directive));
    has_directive(".version ") && has_directive(".target ")
}

/// An argument as the kernel receives it: the first `size` bytes of an item.
struct EncodedArg {
    item: Item,
    size: usize,
}

/// # Safety
///
/// The arguments are those that the kernel declares, and it touches only memory that is ready on `queue`.
unsafe fn launch_function(
    queue: &Queue,
    function: Function,
    config: LaunchConfig,
    args: &mut [EncodedArg],
) -> Result<()> {
    let LaunchConfig { grid, block, shared_mem } = config;
    if shared_mem > DEFAULT_SHARED_BYTES {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = shared_mem.min(i32::MAX as u32) as i32;
        // SAFETY: the function is live, and the driver checks the value.
        unsafe { result::function::set_function_attribute(function.0, limit, bytes) }?;
    }
    if grid.contains(&0) {
        return Ok(());
    }
    let mut params: Vec<_> = args.iter_mut().map(|arg| arg.item.0.as_mut_ptr().cast()).collect();
    let stream = queue.stream.cu_stream();
    // SAFETY: the function and the stream are live, each pointer is to one of the kernel's arguments,
    // and the driver copies those before it returns.
    unsafe {
        result::launch_kernel(
            function.0,
            grid.into(),
            block.into(),
            shared_mem,
            stream,
            &mut params,
        )
    }?;
    Ok(())
}

/// Refuses arguments whose sizes are not those of the kernel's parameters, if the driver can tell.
fn check_sizes(name: &str, function: Function, args: &[EncodedArg]) -> Result<()> {
    if driver()?.version < FIRST_WITH_PARAMETER_INFO {
        return Ok(());
    }
    let parameter_size = |index: usize| {
        let mut offset = 0;
        let mut size = 0;
        // SAFETY: the function is live, and the driver has this call. It fails past the last parameter.
        let status = unsafe { sys::cuFuncGetParamInfo(function.0, index, &mut offset, &mut size) };
        status.result().is_ok().then_some(size)
    };
    let declared: Vec<usize> = (0..).map_while(parameter_size).collect();
    let given: Vec<usize> = args.iter().map(|arg| arg.size).collect();
    if declared != given {
        bail!(
            Type,
            "{name}: its parameters have {declared:?} bytes, but the arguments have {given:?}"
        );
    }
    Ok(())
}
