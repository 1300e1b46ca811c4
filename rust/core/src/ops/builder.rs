//! Builds an op's program over broadcast tensors, then runs it or records it.

use crate::backend::task::Task;
use crate::device::Device;
use crate::error::{Result, Tuple};
use crate::explain::Role;
use crate::graph::{self, Node};
use crate::layout::{Dims, Layout, broadcast_with, checked_bytes};
use crate::program::{Expr, Program, Reduce, Value};
use crate::runtime::locks::intersect;
use crate::storage::View;
use crate::tensor::Tensor;
use smallvec::{SmallVec, smallvec};

pub(crate) struct Builder {
    op: &'static str,
    pub program: Program,
    shape: Dims,
    inputs: SmallVec<[View; 3]>,
    device: Option<Device>,
}

impl Builder {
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
    pub fn filling(op: &'static str, shape: &[usize], device: Device) -> Builder {
        Builder { shape: shape.into(), device: Some(device), ..Builder::new(op) }
    }

    /// A builder with one input.
    pub fn over(op: &'static str, tensor: &Tensor) -> (Builder, Value) {
        let mut builder = Builder::filling(op, tensor.shape(), tensor.device());
        builder.inputs.push(tensor.0.clone());
        let value = builder.program.push(tensor.dtype(), Expr::Input(0));
        (builder, value)
    }

    pub fn op(&self) -> &'static str {
        self.op
    }

    pub fn input(&mut self, tensor: &Tensor) -> Result<Value> {
        tensor.dtype().check_numeric(self.op)?;
        self.place(tensor.device())?;
        broadcast_with(self.op, &mut self.shape, tensor.shape())?;
        self.inputs.push(tensor.0.clone());
        Ok(self.program.push(tensor.dtype(), Expr::Input(self.inputs.len() - 1)))
    }

    fn place(&mut self, device: Device) -> Result<()> {
        match self.device.replace(device) {
            Some(other) if other != device => {
                bail!(
                    Value,
                    "{}: the tensors are on {other} and {device}; move one with to()",
                    self.op
                )
            }
            _ => Ok(()),
        }
    }

    /// `value` as a new tensor; or written to `out`, which it must reach by a cast within its kind.
    pub fn finish(self, value: Value, out: Option<&Tensor>) -> Result<Tensor> {
        let Some(out) = out else { return self.result(value, None) };
        check_kind(self.op, self.program.dtype(value), out)?;
        self.write(value, out)?;
        Ok(out.clone())
    }

    /// `value` as a new tensor, or its reduction with the reduced axes kept. A reduction must not be
    /// of an empty tensor.
    pub fn result(self, value: Value, reduce: Option<Box<Reduce>>) -> Result<Tensor> {
        let Builder { op, program, shape, mut inputs, device } = self;
        checked_bytes(
            op,
            &shape,
            inputs.iter().map(|input| input.dtype.itemsize()).max().unwrap_or(1),
        )?;
        let (device, recording) = (device.unwrap_or_default(), graph::is_recording());
        for input in &mut inputs {
            if recording && graph::is_exposed(input) {
                *input = snapshot(op, input, Role::Setup)?;
            }
            if input.layout.shape != shape {
                input.layout = input.layout.broadcast_to(op, &shape)?;
            }
        }
        let node = Node { op, device, shape, program, args: inputs, result: value, reduce };
        if node.shape.contains(&0) {
            return View::uninit(op, &node.shape, node.dtype(), device).map(Tensor);
        }
        if recording { graph::record(node) } else { run(node, Role::Main) }.map(Tensor)
    }

    /// Writes `value` to `out`, cast as `astype` does. The inputs broadcast to its shape.
    pub fn write(mut self, value: Value, out: &Tensor) -> Result<()> {
        let op = self.op;
        self.place(out.device())?;
        out.check_writable(op)?;
        if self.inputs.iter().any(|input| input.layout.broadcast_to(op, out.shape()).is_err()) {
            bail!(
                Value,
                "{op}: shape {} does not fit a destination of shape {}",
                Tuple(&self.shape),
                Tuple(out.shape())
            );
        }
        if out.size() == 0 {
            return Ok(());
        }
        graph::flush()?;
        let (value, target) = (self.program.cast(value, out.dtype()), out.0.addresses()?);
        let mut views = self.inputs;
        for input in &mut views {
            let broadcast = input.with(input.layout.broadcast_to(op, out.shape())?);
            *input =
                if intersect(&broadcast.addresses()?, &target) && !coincide(&broadcast, &out.0)? {
                    snapshot(op, &broadcast, Role::Main)?
                } else {
                    broadcast
                };
        }
        views.push(out.0.clone());
        Task {
            shape: out.shape().into(),
            program: self.program,
            views,
            stores: smallvec![value],
            reduce: None,
        }
        .run(op, Role::Main)
    }
}

pub(super) fn check_kind(op: &str, result: crate::DType, out: &Tensor) -> Result<()> {
    if !result.casts_within_kind(out.dtype()) || result.check_cast(op, out.dtype()).is_err() {
        bail!(Type, "{op}: cannot cast the {result} result to a {} destination", out.dtype());
    }
    Ok(())
}

/// Whether two views of one shape put each element on the same bytes.
pub(super) fn coincide(a: &View, b: &View) -> Result<bool> {
    let in_step = a.layout.axes().zip(b.layout.axes()).all(|(a, b)| a == b || a.0 == 1);
    Ok(in_step && a.dtype.itemsize() == b.dtype.itemsize() && a.address()? == b.address()?)
}

fn run(node: Node<View>, role: Role) -> Result<View> {
    let result = View::uninit(node.op, &node.result_shape(), node.dtype(), node.device)?;
    let Node { op, shape, program, args: mut views, result: value, reduce, .. } = node;
    let stores = if reduce.is_some() { smallvec![] } else { smallvec![value] };
    views.push(if reduce.is_some() {
        result.with(result.layout.broadcast_to(op, &shape)?)
    } else {
        result.clone()
    });
    Task { shape, program, views, stores, reduce }.run(op, role)?;
    Ok(result)
}

/// A view with the values that `view` has now. What was broadcast stays so.
fn snapshot(op: &'static str, view: &View, role: Role) -> Result<View> {
    let distinct: Layout = view.layout.unbroadcast();
    let role = if distinct.size() * view.dtype.itemsize() > 1 << 12 { Role::Main } else { role };
    let (Builder { program, shape, inputs, .. }, result) =
        Builder::over(op, &Tensor(view.with(distinct)));
    let copy = run(
        Node {
            op,
            device: view.storage.device,
            shape,
            program,
            args: inputs,
            result,
            reduce: None,
        },
        role,
    )?;
    Ok(copy.with(copy.layout.broadcast_to(op, &view.layout.shape)?))
}
