//! Users' own elementwise kernels, with CuPy's conventions.

mod signature;
mod stage;

use crate::backend::cuda::launch::on_views;
use crate::backend::cuda::source::UserCode;
use crate::backend::cuda::{cache, source};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, Layout, Order, broadcast_with, checked_bytes};
use crate::ops::Arg;
use crate::runtime::cuda::current_device;
use crate::runtime::host;
use crate::storage::View;
use crate::tensor::Tensor;
use signature::{Parameter, ParameterType, is_identifier};
use stage::{Role, StageBuilder};

const MAX_PARAMETERS: usize = 64;

/// A kernel from statements over one element of each operand.
///
/// A parameter is `TYPE name`, where `TYPE` is a dtype or one letter that stands for the dtype of its
/// arguments. Arguments broadcast, and may be strided or scalars. `i` is the element's row-major
/// position and `_ind.size()` their number. A `raw` parameter is a pointer to a contiguous tensor.
#[derive(Debug)]
pub struct ElementwiseKernel {
    /// The inputs, then the outputs.
    parameters: Vec<Parameter>,
    inputs: usize,
    operation: String,
    code: UserCode,
}

impl ElementwiseKernel {
    /// A kernel such as `new("T x, T y", "T z", "z = x * y + 1", "fma", "")`. `preamble` is code to put
    /// before it.
    pub fn new(
        inputs: &str,
        outputs: &str,
        operation: &str,
        name: &str,
        preamble: &str,
    ) -> Result<ElementwiseKernel> {
        let mut parameters = signature::parse(inputs)?;
        let inputs = parameters.len();
        parameters.extend(signature::parse(outputs)?);
        if !is_identifier(name) || parameters.len() == inputs || parameters.len() > MAX_PARAMETERS {
            bail!(
                Value,
                "ElementwiseKernel: {name:?} needs a C name, an output, and at most {MAX_PARAMETERS} parameters"
            );
        }
        for (index, parameter) in parameters.iter().enumerate() {
            if parameters[..index].iter().any(|earlier| earlier.name == parameter.name) {
                bail!(Value, "ElementwiseKernel: two parameters are called {}", parameter.name);
            }
        }
        let code = UserCode {
            name: format!("{name}_kernel").into(),
            preamble: format!("{}\n{preamble}", include_str!("user.cuh")).into(),
        };
        Ok(ElementwiseKernel { parameters, inputs, operation: operation.into(), code })
    }

    /// The numbers of its inputs and outputs.
    pub fn arity(&self) -> (usize, usize) {
        (self.inputs, self.parameters.len() - self.inputs)
    }

    /// Compiles it with `dtype` for every placeholder, for a compute capability such as 90, to find
    /// errors. This needs no GPU.
    pub fn compile(&self, dtype: DType, arch: u32) -> Result<()> {
        // The kernel is never run, so any small layout and aligned address will do.
        const ADDRESS: usize = 256;
        let layout = Layout::dense(&[2], 1, Order::RowMajor);
        dtype.check_numeric(&self.code.name)?;
        let mut stage = StageBuilder::new(&self.code.name, &layout.shape);
        for (index, parameter) in self.parameters.iter().enumerate() {
            let dtype = match parameter.r#type {
                ParameterType::Fixed(fixed) => fixed,
                ParameterType::Placeholder(_) => dtype,
            };
            let role = if index < self.inputs { Role::Input } else { Role::GivenOutput };
            stage.add_tensor(parameter, dtype, role, ADDRESS, &layout)?;
        }
        let launch = stage.finish(&self.operation).with_user_code(self.code.clone());
        host::without_gil(|| cache::compile(&source::unit(&launch.spec), arch))?;
        Ok(())
    }

    /// Runs it on the inputs, which may be followed by all of the outputs, and returns the outputs.
    /// `size` is the number of elements if every tensor is `raw`.
    ///
    /// # Safety
    ///
    /// The code must touch only its parameters, and stay inside those that are `raw`.
    pub unsafe fn call(&self, args: &[Arg], size: Option<usize>) -> Result<Vec<Tensor>> {
        let op = &*self.code.name;
        let inputs = self.inputs;
        let all = self.parameters.len();
        if args.len() != inputs && args.len() != all {
            bail!(Type, "{op}: expected {inputs} or {all} arguments, not {}", args.len());
        }
        let mut dtypes = vec![];
        for parameter in &self.parameters {
            dtypes.push(self.resolve_dtype(parameter, args)?);
        }
        let shape = self.loop_shape(args, size)?;
        let count = checked_bytes(op, &shape, 1)?;
        let outputs = self.outputs(args, &shape, &dtypes)?;

        // One entry for each parameter: a tensor, or `None` for a scalar.
        let mut tensors = vec![];
        for (parameter, arg) in self.parameters.iter().zip(&args[..inputs]) {
            tensors.push(match arg.tensor() {
                Some(tensor) => Some(tensor.apart_from(&outputs, !parameter.is_raw)?),
                None => None,
            });
        }
        let first_written = tensors.iter().flatten().count();
        tensors.extend(outputs.iter().cloned().map(Some));
        graph::flush()?;
        for output in &outputs {
            graph::prepare_write(&output.0)?;
        }
        if count == 0 {
            return Ok(outputs);
        }

        let output_role = if args.len() > inputs { Role::GivenOutput } else { Role::NewOutput };
        let mut stage = StageBuilder::new(op, &shape);
        for (index, parameter) in self.parameters.iter().enumerate() {
            let dtype = dtypes[index];
            if let Some(tensor) = &tensors[index] {
                let role = if index < inputs { Role::Input } else { output_role };
                stage.add_tensor(parameter, dtype, role, tensor.address()?, tensor.layout())?;
            } else {
                let value =
                    args[index].scalar().expect("an argument that is no tensor is a scalar");
                stage.add_scalar(parameter, dtype, value)?;
            }
        }
        let launch = stage.finish(&self.operation).with_user_code(self.code.clone());
        let views: Vec<&View> = tensors.iter().flatten().map(|tensor| &tensor.0).collect();
        // SAFETY: the caller vouches that the code stays within its parameters. Those are the views,
        // which `on_views` makes ready, and no input overlaps an output unless it is that output.
        on_views(op, &views, first_written, |queue| unsafe { launch.run(queue) })?;
        Ok(outputs)
    }

    /// A parameter's dtype. Tensors decide a placeholder, and scalars only where no tensor does.
    fn resolve_dtype(&self, parameter: &Parameter, args: &[Arg]) -> Result<DType> {
        let op = &*self.code.name;
        let mut of_its_type = vec![];
        for (other, &arg) in self.parameters.iter().zip(args) {
            if other.r#type == parameter.r#type {
                of_its_type.push(arg);
            }
        }
        let dtype = match (parameter.r#type, of_its_type.iter().find_map(Arg::tensor)) {
            (ParameterType::Fixed(dtype), _) => dtype,
            (_, Some(tensor)) => {
                tensor.dtype().check_numeric(op)?;
                tensor.dtype()
            }
            (ParameterType::Placeholder(letter), None) if of_its_type.is_empty() => {
                bail!(Type, "{op}: no argument gives the type {letter}")
            }
            _ => Arg::promote(&of_its_type),
        };
        for arg in of_its_type {
            let fits = match arg {
                Arg::Tensor(tensor) => tensor.dtype() == dtype,
                Arg::Scalar(scalar) => scalar.promote(dtype) == dtype,
            };
            if !fits {
                let other = Arg::promote(&[arg]);
                bail!(
                    Type,
                    "{op}: {} is {dtype}, but an argument of its type is {other}",
                    parameter.name
                );
            }
        }
        Ok(dtype)
    }

    /// The shape to which the arguments that are not raw broadcast. It checks the raw ones too.
    fn loop_shape(&self, args: &[Arg], size: Option<usize>) -> Result<Dims> {
        let op = &*self.code.name;
        let mut shape: Dims = size.into_iter().collect();
        for (parameter, arg) in self.parameters.iter().zip(args) {
            match arg.tensor() {
                Some(tensor) if !parameter.is_raw => {
                    broadcast_with(op, &mut shape, tensor.shape())?
                }
                Some(tensor) if tensor.is_row_major(tensor.dtype())? => {}
                None if !parameter.is_raw => {}
                _ => bail!(
                    Value,
                    "{op}: the raw parameter {} needs a contiguous, aligned tensor",
                    parameter.name
                ),
            }
        }
        Ok(shape)
    }

    /// The outputs among the arguments, or else new ones.
    fn outputs(&self, args: &[Arg], shape: &[usize], dtypes: &[DType]) -> Result<Vec<Tensor>> {
        let op = &*self.code.name;
        let first_tensor = args.iter().find_map(Arg::tensor);
        let device = first_tensor.map_or(Device::Cuda(current_device()), Tensor::device);
        let mut outputs = vec![];
        for (index, parameter) in self.parameters.iter().enumerate().skip(self.inputs) {
            let out = match args.get(index) {
                Some(&Arg::Tensor(out)) if parameter.is_raw || out.shape() == shape => out.clone(),
                Some(_) => bail!(
                    Value,
                    "{op}: the output {} must be a tensor of shape {}",
                    parameter.name,
                    Tuple(shape)
                ),
                // The code need not write all of a raw output.
                None if parameter.is_raw => {
                    Tensor::full_in(shape, 0, dtypes[index], Order::RowMajor, device)?
                }
                None => Tensor::uninit(op, shape, dtypes[index], device)?,
            };
            out.check_writable(op)?;
            outputs.push(out);
        }
        Ok(outputs)
    }
}
