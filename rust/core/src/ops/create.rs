//! Making tensors.

use super::builder::Builder;
use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Element, Scalar};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, Order, checked_bytes};
use crate::runtime::buffer::Buffer;
use crate::runtime::host;
use crate::storage::{Access, DataPtr, Storage, View};
use crate::tensor::Tensor;

fn check_count(op: &str, count: usize, shape: &[usize], dtype: DType) -> Result<usize> {
    let bytes = checked_bytes(op, shape, dtype.itemsize())?;
    if bytes / dtype.itemsize() != count {
        bail!(Value, "{op}: {count} values do not fill shape {}", Tuple(shape));
    }
    Ok(bytes)
}

impl Tensor {
    fn owning(data: DataPtr, bytes: usize, shape: &[usize], dtype: DType) -> Tensor {
        Tensor(View::dense(Storage::new(data, bytes, Device::Cpu, Access::Writable), shape, dtype))
    }

    /// A row-major tensor that takes over `values` without copying them.
    pub fn from_vec<T: Element>(mut values: Vec<T>, shape: &[usize]) -> Result<Tensor> {
        let bytes = check_count("from_vec", values.len(), shape, T::DTYPE)?;
        // SAFETY: moving a `Vec` leaves its elements in place, and nothing reads them as `T` again.
        let data =
            unsafe { DataPtr::borrowed(values.as_mut_ptr().expose_provenance(), Box::new(values)) };
        Ok(Tensor::owning(data, bytes, shape, T::DTYPE))
    }

    /// A row-major tensor of `values`, each cast to `dtype`. An integer must fit.
    pub fn from_scalars(values: &[Scalar], shape: &[usize], dtype: DType) -> Result<Tensor> {
        check_count("asarray", values.len(), shape, dtype)?;
        Tensor::from_fn("asarray", shape, dtype, |at| values[at])
    }

    /// A tensor in main memory whose elements, in row-major order, are `value(0)`, `value(1)`, ….
    pub(crate) fn from_fn(
        op: &str,
        shape: &[usize],
        dtype: DType,
        value: impl Fn(usize) -> Scalar,
    ) -> Result<Tensor> {
        let (bytes, width) = (checked_bytes(op, shape, dtype.itemsize())?, dtype.itemsize());
        dtype.check_numeric(op)?;
        let buffer = Buffer::uninit(op, bytes)?;
        host::without_gil_if_heavy(bytes, || {
            (0..bytes / width).try_for_each(|at| {
                let item = value(at).encode(op, dtype)?;
                // SAFETY: element `at` lies in the new buffer.
                unsafe {
                    buffer.ptr().add(at * width).copy_from_nonoverlapping(item.0.as_ptr(), width)
                };
                Ok::<_, crate::Error>(())
            })
        })?;
        Ok(Tensor::owning(buffer.into(), bytes, shape, dtype))
    }

    pub(crate) fn zeroed(op: &str, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let bytes = checked_bytes(op, shape, dtype.itemsize())?;
        Ok(Tensor::owning(Buffer::zeroed(op, bytes)?.into(), bytes, shape, dtype))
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

    /// One value throughout, in the given order and on the given device.
    pub fn full_in(
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
        order: Order,
        device: Device,
    ) -> Result<Tensor> {
        let value = value.into();
        checked_bytes("full", shape, dtype.itemsize())?;
        if order == Order::ColumnMajor {
            let reversed: Dims = shape.iter().rev().copied().collect();
            return Ok(Tensor::full_in(&reversed, value, dtype, Order::RowMajor, device)?.t());
        }
        if dtype.is_record() {
            return Tensor::full_of_records(shape, value, dtype, device);
        }
        if device == Device::Cpu
            && !graph::is_recording()
            && value.encode("full", dtype)?.0 == [0; 16]
        {
            return Tensor::zeroed("zeros", shape, dtype);
        }
        let mut builder = Builder::filling("full", shape, device);
        let value = builder.operand(Arg::Scalar(value), dtype)?;
        builder.finish(value, None)
    }
}
