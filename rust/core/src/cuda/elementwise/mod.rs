//! Users' own elementwise kernels, with CuPy's conventions.

use crate::backend::cuda::execute::Launch;
use crate::backend::cuda::expr::c_type;
use crate::backend::cuda::launch::on_views;
use crate::backend::cuda::stage::{Body, Bound, Form, Words, push_item};
use crate::backend::cuda::{cache, source};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{AxisSet, Dims, Layout, Order, broadcast_with, checked_bytes};
use crate::ops::Arg;
use crate::plan::{Operand, Operands, Plan};
use crate::runtime::cuda::current_device;
use crate::storage::View;
use crate::tensor::Tensor;
use std::sync::Arc;

const MAX_PARAMETERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Fixed(DType),
    Placeholder(char),
}

#[derive(Debug)]
struct Parameter {
    /// Whether the code gets a pointer to index, and not one element.
    raw: bool,
    r#type: Type,
    name: String,
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn parse(list: &str) -> Result<Vec<Parameter>> {
    let parameter = |text: &str| {
        let (raw, r#type, name) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["raw", r#type, name] => (true, r#type, name),
            [r#type, name] => (false, r#type, name),
            _ => bail!(
                Value,
                "ElementwiseKernel: expected a parameter such as \"T x\", not {:?}",
                text.trim()
            ),
        };
        if !is_identifier(name) || name == "i" {
            bail!(Value, "ElementwiseKernel: {name:?} cannot name a parameter");
        }
        let r#type = match *r#type.as_bytes() {
            [letter] if letter.is_ascii_alphabetic() => Type::Placeholder(letter.into()),
            _ => Type::Fixed(r#type.parse()?),
        };
        Ok(Parameter { raw, r#type, name: name.into() })
    };
    if list.trim().is_empty() { Ok(vec![]) } else { list.split(',').map(parameter).collect() }
}

fn user_type(dtype: DType) -> String {
    if dtype.is_narrow() || dtype == DType::Bool { dtype.to_string() } else { c_type(dtype) }
}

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
    name: Arc<str>,
    preamble: Arc<str>,
}

/// A parameter's argument.
enum Value<'a> {
    /// One element at a time, which the code may see before it writes if it is an output.
    Elements(&'a View, bool),
    Pointer(&'a View),
    Scalar(crate::Scalar),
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
        let (mut parameters, outputs) = (parse(inputs)?, parse(outputs)?);
        let inputs = parameters.len();
        parameters.extend(outputs);
        if !is_identifier(name) || parameters.len() == inputs || parameters.len() > MAX_PARAMETERS {
            bail!(
                Value,
                "ElementwiseKernel: {name:?} needs a C name, an output, and at most {MAX_PARAMETERS} parameters"
            );
        }
        if let Some(twice) = (1..parameters.len())
            .find(|&at| parameters[..at].iter().any(|earlier| earlier.name == parameters[at].name))
        {
            bail!(Value, "ElementwiseKernel: two parameters are called {}", parameters[twice].name);
        }
        let preamble = format!("{}\n{preamble}", include_str!("user.cuh")).into();
        Ok(ElementwiseKernel {
            parameters,
            inputs,
            operation: operation.into(),
            name: format!("{name}_kernel").into(),
            preamble,
        })
    }

    /// The numbers of its inputs and outputs.
    pub fn arity(&self) -> (usize, usize) {
        (self.inputs, self.parameters.len() - self.inputs)
    }

    /// Each parameter's dtype. Tensors decide a placeholder, and scalars only where no tensor does.
    fn resolve(&self, args: &[Arg]) -> Result<Vec<DType>> {
        let dtype = |parameter: &Parameter| {
            let given = self
                .parameters
                .iter()
                .zip(args)
                .filter(|(other, _)| other.r#type == parameter.r#type);
            let given: Vec<Arg> = given.map(|(_, &arg)| arg).collect();
            let dtype = match (parameter.r#type, given.iter().find_map(Arg::tensor)) {
                (Type::Fixed(dtype), _) => dtype,
                (_, Some(tensor)) => {
                    tensor.dtype().check_numeric(&self.name).map(|()| tensor.dtype())?
                }
                (Type::Placeholder(letter), _) if given.is_empty() => {
                    bail!(Type, "{}: no argument gives the type {letter}", self.name)
                }
                _ => Arg::promote(&given),
            };
            let fits = |arg: &&Arg| match arg {
                Arg::Tensor(tensor) => tensor.dtype() == dtype,
                Arg::Scalar(scalar) => scalar.promote(dtype) == dtype,
            };
            match given.iter().find(|arg| !fits(arg)) {
                Some(&other) => bail!(
                    Type,
                    "{}: {} is {dtype}, but an argument of its type is {}",
                    self.name,
                    parameter.name,
                    Arg::promote(&[other])
                ),
                None => Ok(dtype),
            }
        };
        self.parameters.iter().map(dtype).collect()
    }

    fn prepare(
        &self,
        shape: &[usize],
        values: &[(Value, DType)],
        address: impl Fn(&View) -> Result<usize>,
    ) -> Result<Launch> {
        let positions = Layout::dense(shape, 1, Order::RowMajor);
        let (mut reads, mut writes) = (
            Operands::from_elem(
                Operand { address: 0, strides: positions.strides.clone(), dtype: DType::I64 },
                1,
            ),
            Operands::new(),
        );
        let (mut constants, mut before, mut after) =
            (Words::from_elem(positions.size() as u64, 1), String::new(), vec![]);
        for (at, (Parameter { r#type, name, .. }, (value, dtype))) in
            self.parameters.iter().zip(values).enumerate()
        {
            let (own, constant) = (user_type(*dtype), if at < self.inputs { "const " } else { "" });
            if let Type::Placeholder(letter) = r#type {
                before += &format!("typedef {own} {letter}; ");
            }
            let (word, read) = (constants.len(), reads.len());
            match *value {
                Value::Scalar(scalar) => {
                    push_item(&mut constants, scalar.encode(&self.name, *dtype)?, *dtype);
                    before += &format!("const {own} {name} = constant<{own}>(_k + {word});\n");
                }
                Value::Pointer(view) => {
                    constants.push(address(view)? as u64);
                    before += &format!("{constant}{own}* const {name} = ({own}*)_k[{word}];\n");
                }
                Value::Elements(view, is_read) => {
                    let strides = view.layout.broadcast_to(&self.name, shape)?.strides;
                    let operand = Operand { address: address(view)?, strides, dtype: *dtype };
                    let first = match (is_read, dtype.kind()) {
                        (false, _) => "0.0f".into(),
                        (true, Kind::Bool) => format!("_x{read} != 0"),
                        (true, _) => format!("bit_cast<{own}>(_x{read})"),
                    };
                    before += &format!("{constant}{own} {name} = {own}({first});\n");
                    reads.extend(is_read.then(|| operand.clone()));
                    if at >= self.inputs {
                        after.push(format!("bit_cast<{}>({name})", c_type(*dtype)));
                        writes.push(operand);
                    }
                }
            }
        }
        // The user's names may hide the kernel's own, so those are reached through others.
        let inputs = reads.len();
        let aliases: String =
            (0..inputs + writes.len()).map(|at| format!("auto& _x{at} = x{at}[j]; ")).collect();
        let after: String = after
            .iter()
            .enumerate()
            .map(|(at, value)| format!("_x{} = {value}; ", inputs + at))
            .collect();
        let text = format!(
            "const u64* _k = k; {aliases}{{ const i64 i = _x0; const Indexer _ind = {{i64(_k[0])}};\n{before}do {{\n#line 1 \"operation\"\n{};\n}} while (false);\n{after}}}\n",
            self.operation
        );
        // Following the positions would stop axes from merging, so they count only if the code uses them.
        if !self.operation.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "i")
        {
            reads[0].strides.fill(0);
        }
        let lead = (!writes.is_empty()).then_some(inputs);
        reads.extend(writes);
        let plan = Plan::new(shape, AxisSet::default(), reads, lead);
        let form = Form::of_map(&plan, inputs);
        let bound = Bound::new(&plan, inputs, Body::Text(text.into()), None, constants, form);
        Ok(Launch::map(form, bound).for_user(self.name.clone(), self.preamble.clone()))
    }

    /// Compiles it with `dtype` for every placeholder, for a compute capability such as 90, to find
    /// errors. This needs no GPU.
    pub fn compile(&self, dtype: DType, arch: u32) -> Result<()> {
        dtype.check_numeric(&self.name)?;
        let view = Tensor::zeros(&[2], DType::U8)?.0;
        let value = |parameter: &Parameter| {
            let dtype = if let Type::Fixed(own) = parameter.r#type { own } else { dtype };
            (
                if parameter.raw { Value::Pointer(&view) } else { Value::Elements(&view, true) },
                dtype,
            )
        };
        let launch =
            self.prepare(&[2], &self.parameters.iter().map(value).collect::<Vec<_>>(), |_| {
                Ok(256)
            })?;
        crate::runtime::host::without_gil(|| cache::compile(&source::unit(&launch.spec), arch))
            .map(drop)
    }

    /// Runs it on the inputs, which may be followed by all of the outputs, and returns the outputs.
    /// `size` is the number of elements if every tensor is `raw`.
    ///
    /// # Safety
    ///
    /// The code must touch only its parameters, and stay inside those that are `raw`.
    pub unsafe fn call(&self, args: &[Arg], size: Option<usize>) -> Result<Vec<Tensor>> {
        let (op, given) = (&*self.name, args.len() > self.inputs);
        if args.len() != self.inputs && args.len() != self.parameters.len() {
            bail!(
                Type,
                "{op}: expected {} or {} arguments, not {}",
                self.inputs,
                self.parameters.len(),
                args.len()
            );
        }
        let dtypes = self.resolve(args)?;
        let mut shape: Dims = size.into_iter().collect();
        for (parameter, arg) in self.parameters.iter().zip(args) {
            match arg.tensor() {
                Some(tensor) if !parameter.raw => broadcast_with(op, &mut shape, tensor.shape())?,
                Some(tensor)
                    if tensor.is_contiguous()
                        && tensor.0.address()?.is_multiple_of(tensor.dtype().alignment()) => {}
                None if !parameter.raw => {}
                _ => bail!(
                    Value,
                    "{op}: the raw parameter {} needs a contiguous, aligned tensor",
                    parameter.name
                ),
            }
        }
        let count = checked_bytes(op, &shape, 1)?;
        let device = args
            .iter()
            .find_map(Arg::tensor)
            .map_or(Device::Cuda(current_device()), Tensor::device);
        let mut outputs = vec![];
        for (at, parameter) in self.parameters.iter().enumerate().skip(self.inputs) {
            let out = match args.get(at) {
                Some(Arg::Tensor(out)) if parameter.raw || out.shape() == &shape[..] => {
                    (*out).clone()
                }
                Some(_) => bail!(
                    Value,
                    "{op}: the output {} must be a tensor of shape {}",
                    parameter.name,
                    Tuple(&shape)
                ),
                None if parameter.raw => {
                    Tensor::full_in(&shape, 0, dtypes[at], Order::RowMajor, device)?
                }
                None => Tensor(View::uninit(op, &shape, dtypes[at], device)?),
            };
            out.check_writable(op)?;
            outputs.push(out);
        }
        let mut tensors = vec![];
        for (parameter, arg) in self.parameters.iter().zip(&args[..self.inputs]) {
            tensors.push(
                arg.tensor()
                    .map(|tensor| tensor.apart_from(&outputs, !parameter.raw))
                    .transpose()?,
            );
        }
        graph::flush()?;
        let first_written = tensors.iter().flatten().count();
        tensors.extend(outputs.iter().cloned().map(Some));
        let values = self.parameters.iter().zip(&tensors).enumerate().map(
            |(at, (parameter, tensor))| match (tensor, args.get(at)) {
                (Some(tensor), _) if parameter.raw => Value::Pointer(&tensor.0),
                (Some(tensor), _) => Value::Elements(&tensor.0, at < self.inputs || given),
                (None, arg) => Value::Scalar(
                    arg.and_then(Arg::scalar).expect("an argument that is no tensor is a scalar"),
                ),
            },
        );
        let views: Vec<&View> = tensors.iter().flatten().map(|tensor| &tensor.0).collect();
        if count > 0 {
            let launch =
                self.prepare(&shape, &values.zip(dtypes).collect::<Vec<_>>(), View::address)?;
            // SAFETY: the caller's promise, and no input overlaps an output unless it is that output.
            on_views(op, &views, first_written, |queue| unsafe { launch.run(queue) })?;
        }
        Ok(outputs)
    }
}
