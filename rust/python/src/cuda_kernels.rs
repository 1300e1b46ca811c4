//! Users' own CUDA kernels.

use crate::args::{Object, Shape, weak_scalar};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::interop::{is_host_literal, to_tensor};
use crate::operand::{Operand, move_literals_to_gpu};
use crate::tensor::PyTensor;
use ndrs::cuda::{self, KernelArg, LaunchConfig};
use ndrs::{Arg, DType, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// An argument of a [`RawKernel`], which owns the tensor that a [`KernelArg`] borrows.
enum RawArg {
    Value(Scalar, DType),
    Pointer(Tensor),
}

impl RawArg {
    fn new(object: &Object) -> Result<RawArg> {
        if let Some(scalar) = weak_scalar(object)? {
            return Ok(RawArg::Value(scalar, scalar.default_dtype()));
        }
        let tensor = to_tensor(object, None)?;
        if is_host_literal(object)? {
            return Ok(RawArg::Value(tensor.item()?, tensor.dtype()));
        }
        Ok(RawArg::Pointer(tensor))
    }

    fn as_kernel_arg(&self) -> KernelArg<'_> {
        match self {
            &RawArg::Value(scalar, dtype) => KernelArg::Value(scalar, dtype),
            RawArg::Pointer(tensor) => tensor.into(),
        }
    }
}

/// Your own kernel, from CUDA C++ or PTX. Call it as `kernel(grid, block, args, shared_mem=0)`.
///
/// `name` is the kernel's function in `source`, and `options` go to NVRTC. In `args`, a tensor is
/// passed as a pointer, a Python int as `long long`, a float as `double`, and a NumPy scalar as its
/// own type. `shared_mem` is the bytes of dynamic shared memory for each block.
#[pyclass(frozen, module = "ndrs.cuda")]
pub struct RawKernel(cuda::RawKernel);

/// The size of a grid or a block, as CUDA's `dim3`.
fn dim3(Shape(extents): Shape) -> Result<[u32; 3]> {
    let fit_32_bits = extents.iter().all(|&extent| u32::try_from(extent).is_ok());
    if !(1..=3).contains(&extents.len()) || !fit_32_bits {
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

    /// Compiles the kernel for compute capability `arch`, to find errors. This needs no GPU.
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
        let args = args.iter().map(RawArg::new).collect::<Result<Vec<_>>>()?;
        let values: Vec<KernelArg> = args.iter().map(RawArg::as_kernel_arg).collect();
        let config = LaunchConfig { grid: dim3(grid)?, block: dim3(block)?, shared_mem };
        // SAFETY: the kernel must match these arguments and stay inside their memory. Nothing can
        // check that, so as with CuPy or ctypes it is the duty of whoever wrote the kernel.
        Ok(unsafe { self.0.launch(config, &values) }?)
    }
}

/// Your own elementwise kernel, as in CuPy: `ElementwiseKernel("T x, T y", "T z", "z = x * y + 1")`.
///
/// A type is a dtype, or one letter that stands for the dtype of its arguments. Arguments broadcast,
/// and may be strided or scalars. Outputs may follow the inputs, or be given as `out`. `i` is the
/// element's position, `_ind.size()` their number, and a `raw` parameter a pointer to index.
#[pyclass(frozen, module = "ndrs.cuda")]
pub struct ElementwiseKernel(cuda::ElementwiseKernel);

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
        let kernel =
            cuda::ElementwiseKernel::new(in_params, out_params, operation, name, preamble)?;
        Ok(ElementwiseKernel(kernel))
    }

    /// Compiles the kernel with `dtype` for every type placeholder, to find errors. This needs no
    /// GPU.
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
        let py = args.py();
        let mut objects: Vec<Object> = args.iter().collect();
        if let Some(out) = out {
            match out.cast::<PyTuple>() {
                Ok(several) => objects.extend(several),
                Err(_) => objects.push(out),
            }
        }
        let mut operands: Vec<Operand> =
            objects.iter().map(|object| object.extract()).collect::<Result<_>>()?;
        move_literals_to_gpu(&mut operands)?;
        let args: Vec<Arg> = operands.iter().map(Operand::arg).collect();
        // SAFETY: the operation must stay inside the memory of its `raw` parameters. Nothing can
        // check that, so as with CuPy it is the duty of whoever wrote the operation.
        let results = unsafe { self.0.call(&args, size) }?;

        // Outputs that the caller gave are returned as the same objects.
        let (input_count, _) = self.0.arity();
        let mut outputs = objects.split_off(input_count);
        if outputs.is_empty() {
            for tensor in results {
                outputs.push(Bound::new(py, PyTensor(tensor))?.into_any());
            }
        }
        if outputs.len() == 1 {
            return Ok(outputs.remove(0));
        }
        Ok(PyTuple::new(py, outputs)?.into_any())
    }
}
