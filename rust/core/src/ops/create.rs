//! Making tensors from values.

use super::builder::Builder;
use super::kernel_call::{KernelCall, write_tensor};
use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Element, Scalar};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, Order, checked_bytes};
use crate::runtime::buffer::Buffer;
use crate::runtime::{cache_size, host};
use crate::storage::{Access, DataPtr, Storage, View};
use crate::tensor::Tensor;
use ndrs_kernels::runs;

/// The bytes of a tensor of `shape`, which must have `count` elements.
fn check_count(op: &str, count: usize, shape: &[usize], dtype: DType) -> Result<usize> {
    let bytes = checked_bytes(op, shape, dtype.itemsize())?;
    if bytes / dtype.itemsize() != count {
        bail!(Value, "{op}: {count} values do not fill shape {}", Tuple(shape));
    }
    Ok(bytes)
}

/// The row-major tensor over all `bytes` of some main memory.
fn owning(data: DataPtr, bytes: usize, shape: &[usize], dtype: DType) -> Tensor {
    let storage = Storage::new(data, bytes, Device::Cpu, Access::Writable);
    Tensor(View::dense(storage, shape, dtype))
}

/// Collects numbers into a tensor with one axis.
impl<T: Element> FromIterator<T> for Tensor {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Tensor {
        let values: Vec<T> = values.into_iter().collect();
        let shape = [values.len()];
        Tensor::from_vec(values, &shape).expect("a vector fills its own length")
    }
}

impl Tensor {
    /// A row-major tensor that takes over `values` without copying them.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: &[usize]) -> Result<Tensor> {
        let bytes = check_count("from_vec", values.len(), shape, T::DTYPE)?;
        Ok(owning(values.into(), bytes, shape, T::DTYPE))
    }

    /// A row-major tensor with a copy of `values`.
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Tensor> {
        let bytes = check_count("from_slice", values.len(), shape, T::DTYPE)?;
        Ok(owning(values.to_vec().into(), bytes, shape, T::DTYPE))
    }

    /// A row-major tensor of `values`, each cast to `dtype`. An integer must fit.
    pub fn from_scalars(values: &[Scalar], shape: &[usize], dtype: DType) -> Result<Tensor> {
        check_count("asarray", values.len(), shape, dtype)?;
        Tensor::from_fn("asarray", shape, dtype, |position| values[position])
    }

    /// A tensor in main memory whose elements, in row-major order, are `value(0)`, `value(1)`, ….
    pub(crate) fn from_fn(
        op: &str,
        shape: &[usize],
        dtype: DType,
        value: impl Fn(usize) -> Scalar,
    ) -> Result<Tensor> {
        dtype.check_numeric(op)?;
        let itemsize = dtype.itemsize();
        write_tensor(op, shape, dtype, |mut out| {
            let bytes = out.remaining();
            host::without_gil_if_heavy(bytes, || -> Result<()> {
                for position in 0..bytes / itemsize {
                    let item = value(position).encode(op, dtype)?;
                    out.write_slice(&item.0[..itemsize]);
                }
                Ok(())
            })
        })
    }

    /// A row-major tensor in main memory whose bytes are all 0.
    pub(crate) fn zeroed(op: &str, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let bytes = checked_bytes(op, shape, dtype.itemsize())?;
        Ok(owning(Buffer::zeroed(op, bytes)?.into(), bytes, shape, dtype))
    }

    /// Zeros, row-major in main memory.
    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::full(shape, 0, dtype)
    }

    /// Ones, row-major in main memory.
    pub fn ones(shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::full(shape, 1, dtype)
    }

    /// One value throughout, row-major in main memory.
    pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
        Tensor::full_in(shape, value, dtype, Order::RowMajor, Device::Cpu)
    }

    /// Zeros, row-major, with this tensor's shape, dtype and device.
    pub fn zeros_like(&self) -> Result<Tensor> {
        self.full_like(0)
    }

    /// Ones, row-major, with this tensor's shape, dtype and device.
    pub fn ones_like(&self) -> Result<Tensor> {
        self.full_like(1)
    }

    /// One value throughout, row-major, with this tensor's shape, dtype and device.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        Tensor::full_in(self.shape(), value, self.dtype(), Order::RowMajor, self.device())
    }

    /// One value throughout, in the given order and on the given device.
    pub fn full_in(
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
        order: Order,
        device: Device,
    ) -> Result<Tensor> {
        let value = value.into();
        let bytes = checked_bytes("full", shape, dtype.itemsize())?;
        if order == Order::ColumnMajor {
            let reversed: Dims = shape.iter().rev().copied().collect();
            return Ok(Tensor::full_in(&reversed, value, dtype, Order::RowMajor, device)?.t());
        }
        if dtype.is_record() {
            return Tensor::full_of_records(shape, value, dtype, device);
        }
        // Fresh pages are zero at no cost, but inside `fuse` a constant needs no memory at all.
        if graph::is_eager_on_cpu(device) {
            let item = value.encode("full", dtype)?;
            if item.0 == [0; 16] {
                return Tensor::zeroed("zeros", shape, dtype);
            }
            // Only the executor writes past the cache.
            if bytes < cache_size() {
                let item = &item.0[..dtype.itemsize()];
                let call = KernelCall::on("full", device).output_bytes(shape, dtype)?;
                return call.run(|cpu, (), out| {
                    cpu.par_rows(bytes / item.len(), out, |mut out| {
                        runs::fill(cpu.isa, item, out.remaining() / item.len(), &mut out)
                    })
                });
            }
        }
        let mut builder = Builder::filling("full", shape, device);
        let value = builder.operand(Arg::Scalar(value), dtype)?;
        builder.finish(value, None)
    }
}
