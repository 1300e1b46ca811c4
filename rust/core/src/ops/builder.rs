//! Builds an op's program over broadcast tensors, then runs it or records it.

use super::kernel_call::{KernelCall, write_tensor};
use super::operand::Arg;
use crate::backend::task::{Task, TaskRef};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::explain::Role;
use crate::graph::{self, Node};
use crate::layout::{Dims, broadcast_with, checked_bytes, inline_copy, is_same_shape};
use crate::program::{Expr, Op, Program, Reduce, Value};
use crate::runtime::locks::intersect;
use crate::storage::View;
use crate::tensor::Tensor;
use smallvec::{SmallVec, smallvec};

/// A snapshot of up to this many bytes stays in the cache, so `explain` does not count it as a pass.
const SMALL_SNAPSHOT: usize = 64 << 10;

pub(crate) struct Builder {
    op: &'static str,
    pub program: Program,
    /// The shape that the inputs so far broadcast to.
    shape: Dims,
    inputs: SmallVec<[View; 3]>,
    device: Option<Device>,
}

impl Builder {
    #[inline(always)]
    pub fn new(op: &'static str) -> Builder {
        Builder {
            op,
            program: Program::default(),
            shape: Dims::new(),
            inputs: SmallVec::new(),
            device: None,
        }
    }

    /// A builder for a result that has at least this shape, on this device.
    #[inline(always)]
    pub fn filling(op: &'static str, shape: &[usize], device: Device) -> Builder {
        Builder {
            op,
            program: Program::default(),
            shape: inline_copy(shape),
            inputs: SmallVec::new(),
            device: Some(device),
        }
    }

    /// A builder with one input, and the value of that input.
    #[inline(always)]
    pub fn over(op: &'static str, tensor: &Tensor) -> (Builder, Value) {
        let mut builder = Builder::filling(op, tensor.shape(), tensor.device());
        let value = builder.push_input(tensor);
        (builder, value)
    }

    /// Adds an input, and returns its value.
    pub fn input(&mut self, tensor: &Tensor) -> Result<Value> {
        tensor.dtype().check_numeric(self.op)?;
        self.set_device(tensor.device())?;
        if self.shape.is_empty() {
            self.shape = inline_copy(tensor.shape());
        } else if !is_same_shape(&self.shape, tensor.shape()) {
            broadcast_with(self.op, &mut self.shape, tensor.shape())?;
        }
        Ok(self.push_input(tensor))
    }

    /// Adds an input or a constant, and returns its value as `dtype`.
    pub fn operand(&mut self, arg: Arg, dtype: DType) -> Result<Value> {
        match arg {
            Arg::Tensor(tensor) => {
                let value = self.input(tensor)?;
                Ok(self.cast(value, dtype))
            }
            Arg::Scalar(scalar) => {
                let item = scalar.encode(self.op, dtype)?;
                Ok(self.program.push(dtype, Expr::Const(item)))
            }
        }
    }

    /// `op` on values that already have its compute type.
    #[inline]
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        match self.device {
            Some(Device::Cpu) => self.program.apply_on_cpu(op, args),
            _ => self.program.apply(op, args),
        }
    }

    /// `value` as `dtype`.
    #[inline]
    pub fn cast(&mut self, value: Value, dtype: DType) -> Value {
        if self.program.dtype(value) == dtype { value } else { self.program.cast(value, dtype) }
    }

    #[inline]
    fn push_input(&mut self, tensor: &Tensor) -> Value {
        self.inputs.push(tensor.0.clone());
        self.program.push(tensor.dtype(), Expr::Input(self.inputs.len() - 1))
    }

    #[inline]
    fn set_device(&mut self, device: Device) -> Result<()> {
        self.device.get_or_insert(device).check_same(self.op, device)
    }

    /// `value` as a new tensor; or written to `out`, which it must reach by a cast within its kind.
    #[inline(always)]
    pub fn finish(self, value: Value, out: Option<&Tensor>) -> Result<Tensor> {
        let Some(out) = out else { return self.result(value, None) };
        check_kind(self.op, self.program.dtype(value), out)?;
        self.write(value, out)?;
        Ok(out.clone())
    }

    /// `value` as a new tensor, or its reduction with the reduced axes kept. A reduction must not be
    /// of an empty tensor.
    pub fn result(mut self, value: Value, reduce: Option<Box<Reduce>>) -> Result<Tensor> {
        let op = self.op;
        let widest = self.inputs.iter().map(|input| input.dtype.itemsize()).max().unwrap_or(1);
        let is_empty = checked_bytes(op, &self.shape, widest)? == 0;
        let is_deferred =
            graph::records(&self.shape, self.device.unwrap_or_default(), &self.inputs)
                && !is_empty
                && self.copy_shared_inputs(value, reduce.is_some())?;
        for input in &mut self.inputs {
            if !is_same_shape(&input.layout.shape, &self.shape) {
                input.layout = input.layout.broadcast_to(op, &self.shape)?;
            }
        }
        if !is_empty && !is_deferred {
            return self.run(value, reduce.as_deref(), Role::Main).map(Tensor);
        }
        let node = self.into_node(value, reduce);
        if is_empty {
            return Tensor::uninit(op, &node.shape, node.dtype(), node.device);
        }
        graph::record(&node).map(Tensor)
    }

    /// Runs the op at once, into a new row-major result. The inputs have its shape.
    #[inline]
    fn run(&mut self, value: Value, reduce: Option<&Reduce>, role: Role) -> Result<View> {
        let op = self.op;
        let device = self.device.unwrap_or_default();
        let Some(reduce) = reduce else {
            self.inputs.push(View::uninit(op, &self.shape, self.program.dtype(value), device)?);
            self.as_task(&[value], None).run(op, role)?;
            return Ok(self.inputs.pop().expect("the result is the last view"));
        };
        let result =
            View::uninit(op, &reduce.axes.kept_shape(&self.shape), reduce.dtype(), device)?;
        self.inputs.push(result.with(result.layout.broadcast_to(op, &self.shape)?));
        self.as_task(&[], Some(reduce)).run(op, role)?;
        Ok(result)
    }

    /// The task over `inputs`, to which the views that are written have been added.
    #[inline(always)]
    fn as_task<'a>(&'a self, stores: &'a [Value], reduce: Option<&'a Reduce>) -> TaskRef<'a> {
        TaskRef { shape: &self.shape, program: &self.program, views: &self.inputs, stores, reduce }
    }

    /// Replaces the inputs that another library may write by copies, so that the op can be put off.
    /// Says `false`, and copies nothing, if running the op at once moves fewer bytes.
    fn copy_shared_inputs(&mut self, value: Value, is_reduction: bool) -> Result<bool> {
        let shared: SmallVec<[usize; 3]> = (0..self.inputs.len())
            .filter(|&input| graph::must_read_now(&self.inputs[input]))
            .collect();
        if shared.is_empty() {
            return Ok(true);
        }
        let bytes_of = |view: &View| view.layout.unbroadcast().size() * view.dtype.itemsize();
        let copied_bytes: usize = shared.iter().map(|&input| bytes_of(&self.inputs[input])).sum();
        let elements: usize = if is_reduction { 1 } else { self.shape.iter().product() };
        let result_bytes = elements.saturating_mul(self.program.dtype(value).itemsize());
        if copied_bytes > SMALL_SNAPSHOT && copied_bytes >= result_bytes {
            return Ok(false);
        }
        for input in shared {
            self.inputs[input] = snapshot(self.op, &self.inputs[input], Role::Setup)?;
        }
        Ok(true)
    }

    /// Writes `value` to `out`, cast as `astype` does. The inputs broadcast to its shape.
    pub fn write(mut self, value: Value, out: &Tensor) -> Result<()> {
        let op = self.op;
        self.set_device(out.device())?;
        out.check_writable(op)?;
        for input in &mut self.inputs {
            if is_same_shape(&input.layout.shape, out.shape()) {
                continue;
            }
            let Ok(broadcast) = input.layout.broadcast_to(op, out.shape()) else {
                bail!(
                    Value,
                    "{op}: shape {} does not fit a destination of shape {}",
                    Tuple(&self.shape),
                    Tuple(out.shape())
                );
            };
            input.layout = broadcast;
        }
        if out.size() == 0 {
            return Ok(());
        }

        graph::prepare_write(&out.0)?;
        let written = out.0.addresses()?;
        let mut has_pending_input = false;
        for input in &mut self.inputs {
            if graph::is_pending(input) {
                has_pending_input = true;
            } else if intersect(&input.addresses()?, &written) && !coincide(input, &out.0)? {
                *input = snapshot(op, input, Role::Main)?;
            }
        }
        if has_pending_input {
            return graph::write(op, vec![self.into_task(value, out.0.clone())]);
        }
        let store = self.cast(value, out.dtype());
        self.shape = inline_copy(out.shape());
        self.inputs.push(out.0.clone());
        self.as_task(&[store], None).run(op, Role::Main)
    }

    /// The task that writes `value` to `destination`, cast as `astype` does. The destination has the
    /// shape and the device of the inputs, and keeps S4.
    #[inline]
    pub fn into_task(mut self, value: Value, destination: View) -> Task {
        let stores = smallvec![self.cast(value, destination.dtype)];
        let shape = inline_copy(&destination.layout.shape);
        self.inputs.push(destination);
        Task { shape, program: self.program, views: self.inputs, stores, reduce: None }
    }

    #[inline]
    fn into_node(self, result: Value, reduce: Option<Box<Reduce>>) -> Node<View> {
        let Builder { op, program, shape, inputs, device } = self;
        Node {
            op,
            device: device.unwrap_or_default(),
            shape,
            program,
            args: inputs,
            result,
            reduce,
        }
    }
}

/// Checks that `out=` may take a result of this dtype.
pub(super) fn check_kind(op: &str, result: DType, out: &Tensor) -> Result<()> {
    if !result.casts_within_kind(out.dtype()) || result.check_cast(op, out.dtype()).is_err() {
        bail!(Type, "{op}: cannot cast the {result} result to a {} destination", out.dtype());
    }
    Ok(())
}

/// Whether two views of one shape put each element on the same bytes.
pub(super) fn coincide(a: &View, b: &View) -> Result<bool> {
    let mut axes = a.layout.axes().zip(&b.layout.strides);
    let same_strides = axes.all(|((extent, own), &other)| extent == 1 || own == other);
    Ok(same_strides && a.dtype.itemsize() == b.dtype.itemsize() && a.address()? == b.address()?)
}

/// A view with the values that `view` has now, in which what was broadcast still is. `role_if_small`
/// says how `explain` counts a small copy.
fn snapshot(op: &'static str, view: &View, role_if_small: Role) -> Result<View> {
    let distinct = Tensor(view.with(view.layout.unbroadcast()));
    let is_small = distinct.nbytes() <= SMALL_SNAPSHOT;
    if is_small && distinct.device() == Device::Cpu && distinct.is_row_major(view.dtype)? {
        let copy = write_tensor(op, distinct.shape(), distinct.dtype(), |mut copy| {
            KernelCall::new(op).input_bytes(&distinct)?.read(|_, bytes| {
                copy.write_slice(bytes);
                Ok(())
            })
        })?;
        return Ok(copy.0.with(copy.layout().broadcast_to(op, &view.layout.shape)?));
    }
    let role = if is_small { role_if_small } else { Role::Main };
    let (mut builder, value) = Builder::over(op, &distinct);
    let copy = builder.run(value, None, role)?;
    Ok(copy.with(copy.layout.broadcast_to(op, &view.layout.shape)?))
}
