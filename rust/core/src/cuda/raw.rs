//! Users' own kernels, from CUDA C++ or PTX.

use crate::backend::cuda::cache;
use crate::backend::cuda::launch::{Function, Kernels, on_views};
use crate::backend::cuda::nvrtc::{Image, Unit, c_string};
use crate::dtype::{DType, Element, Item, Scalar};
use crate::error::Result;
use crate::graph;
use crate::runtime::cuda::driver;
use crate::storage::{Access, View};
use crate::tensor::Tensor;
use cudarc::driver::{result, sys};

/// The first driver that can report a kernel's parameters.
const HAS_PARAMETER_INFO: i32 = 12_040;
/// Dynamic shared memory past this must be asked for.
const DEFAULT_SHARED: u32 = 48 << 10;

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
        let has =
            |directive: &str| source.lines().any(|line| line.trim_start().starts_with(directive));
        if has(".version ") && has(".target ") {
            return Ok(Image {
                code: c_string(source)?.into_bytes_with_nul(),
                symbol: c_string(name)?,
            });
        }
        cache::compile(&self.unit, arch)
    }

    /// Compiles it for a compute capability, such as 90, to find errors. This needs no GPU.
    pub fn compile(&self, arch: u32) -> Result<()> {
        crate::runtime::host::without_gil(|| self.image(arch)).map(drop)
    }

    /// Queues it on the current stream of its tensors' device. Any of them may be written.
    ///
    /// # Safety
    ///
    /// The arguments must be of the types that the kernel declares, and it must touch only their
    /// memory. Their number and sizes are checked where the driver can tell.
    pub unsafe fn launch(&self, config: LaunchConfig, args: &[KernelArg]) -> Result<()> {
        graph::flush()?;
        let (name, mut views, mut values) = (&self.unit.name, Vec::<&View>::new(), vec![]);
        for arg in args {
            let (value, dtype) = match *arg {
                KernelArg::Value(value, dtype) => (value, dtype),
                KernelArg::Tensor(tensor) => {
                    views.push(&tensor.0);
                    (tensor.0.address()?.into(), DType::U64)
                }
            };
            values.push((value.encode(name, dtype)?, dtype.itemsize()));
        }
        views.sort_by_key(|view| view.storage.access == Access::Writable);
        on_views(
            name,
            &views,
            views.partition_point(|view| view.storage.access != Access::Writable),
            |queue| {
                let function =
                    self.loaded.get_with(queue.gpu, (), |()| self.image(queue.gpu.arch))?;
                check_sizes(name, function, &values)?;
                let LaunchConfig { grid, block, shared_mem } = config;
                let mut params: Vec<_> =
                    values.iter_mut().map(|(item, _)| item.0.as_mut_ptr().cast()).collect();
                // SAFETY: the caller's promise.
                unsafe {
                    if shared_mem > DEFAULT_SHARED {
                        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                        result::function::set_function_attribute(
                            function.0,
                            limit,
                            shared_mem.min(i32::MAX as u32) as i32,
                        )?;
                    }
                    if !grid.contains(&0) {
                        result::launch_kernel(
                            function.0,
                            grid.into(),
                            block.into(),
                            shared_mem,
                            queue.stream.cu_stream(),
                            &mut params,
                        )?;
                    }
                }
                Ok(())
            },
        )
    }
}

fn check_sizes(name: &str, function: Function, values: &[(Item, usize)]) -> Result<()> {
    if driver()?.version < HAS_PARAMETER_INFO {
        return Ok(());
    }
    let size_of = |at: usize| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is live, and the driver has this call. It fails past the last parameter.
        unsafe { sys::cuFuncGetParamInfo(function.0, at, &mut offset, &mut size) }
            .result()
            .ok()
            .map(|()| size)
    };
    let (declared, given): (Vec<_>, Vec<_>) =
        ((0..).map_while(size_of).collect(), values.iter().map(|value| value.1).collect());
    if declared != given {
        bail!(
            Type,
            "{name}: its parameters have {declared:?} bytes, but the arguments have {given:?}"
        );
    }
    Ok(())
}
