//! `Tensor.flat`: a tensor's elements as one sequence, in row-major order.

use crate::args::{CopyMode, Object, small_int};
use crate::error::{Result, raise};
use crate::index::with_entries;
use crate::interop::to_tensor_on;
use crate::operand::simple_arg;
use crate::tensor::PyTensor;
use ndrs::{DType, Index, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyEllipsis;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One element's position along each axis.
type Position = SmallVec<[isize; 4]>;

/// Fills an empty `position` with that of the element that has this number in row-major order. A
/// negative number counts from the end.
#[inline(always)]
fn unravel(tensor: &Tensor, number: i64, position: &mut Position) -> Result<()> {
    let size = tensor.size() as i64;
    if !(-size..size).contains(&number) {
        raise!(PyIndexError, "flat: {number} is out of bounds for size {size}");
    }
    let mut remaining = if number < 0 { number + size } else { number } as usize;
    let Some((_, inner_extents)) = tensor.shape().split_first() else { return Ok(()) };
    for &extent in inner_extents.iter().rev() {
        position.push((remaining % extent) as isize);
        remaining /= extent;
    }
    position.push(remaining as isize);
    position.reverse();
    Ok(())
}

/// As [`unravel`], for many numbers that are in range. It gives an index with an entry for each axis.
fn unravel_all(tensor: &Tensor, mut numbers: Tensor) -> Result<Vec<Index>> {
    let mut index = vec![];
    for &extent in tensor.shape().iter().rev() {
        index.push(numbers.remainder(extent)?.into());
        numbers = numbers.floor_divide(extent)?;
    }
    index.reverse();
    Ok(index)
}

/// A view of one element.
fn element_view(tensor: &Tensor, position: &Position) -> Result<Tensor> {
    let index: SmallVec<[Index; 4]> = position.iter().map(|&at| Index::At(at)).collect();
    Ok(tensor.index(&index)?)
}

/// The element that has this number in row-major order, as a scalar.
fn element<'py>(py: Python<'py>, tensor: &Tensor, number: i64) -> Result<Bound<'py, PyTensor>> {
    let mut position = Position::new();
    unravel(tensor, number, &mut position)?;
    if let Some(element) = tensor.try_frozen_element(&position)? {
        return Ok(Bound::new(py, PyTensor(element))?);
    }
    Ok(Bound::new(py, PyTensor(element_view(tensor, &position)?.frozen_copy()?))?)
}

/// Sets the element that has this number in row-major order.
fn set_element(target: &PyTensor, number: i64, value: &Object) -> Result<()> {
    let tensor = &target.0;
    let mut position = Position::new();
    unravel(tensor, number, &mut position)?;
    if let Some(value) = simple_arg(value)
        && tensor.try_set_element(&position, value)?
    {
        return Ok(());
    }
    let element = element_view(tensor, &position)?;
    target.assign_with(value, |value| element.assign(value))
}

/// `values`, of which there is at least one, repeated or cut short to fill the shape of `selected`.
fn cycled(values: &Tensor, selected: &Tensor) -> Result<Tensor> {
    let count = selected.size();
    let mut values = values.ravel()?;
    if values.size() < count {
        values = values.tile(&[count.div_ceil(values.size())])?;
    }
    let shape: Position = selected.shape().iter().map(|&extent| extent as isize).collect();
    Ok(values.index(&[(..count).into()])?.reshape(&shape)?)
}

/// Assigns `values`, cycled, to the elements that `index` selects from the flattened `tensor`.
fn assign_cycled(tensor: &Tensor, index: &[Index], values: &Tensor) -> Result<()> {
    let Ok(flat) = tensor.reshape_no_copy(&[-1]) else {
        let all_numbers = Tensor::arange(0, tensor.size(), 1, DType::I64)?.to(tensor.device())?;
        let numbers = all_numbers.index(index)?;
        let values = cycled(values, &numbers)?;
        return Ok(tensor.assign_at(&unravel_all(tensor, numbers)?, values)?);
    };
    let values = if values.size() == 1 {
        values.reshape(&[])?
    } else {
        cycled(values, &flat.index(index)?)?
    };
    Ok(flat.assign_at(index, values)?)
}

/// A tensor's elements in row-major order, to iterate over, index or assign to.
#[pyclass(frozen, name = "_Flat", module = "ndrs._native")]
struct Flat {
    tensor: Py<PyTensor>,
    /// The number of the element that iteration gives next. The GIL orders its updates.
    next: AtomicUsize,
}

#[pymethods]
impl Flat {
    fn __len__(&self) -> usize {
        self.tensor.get().0.size()
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyTensor>>> {
        let number = self.next.load(Relaxed);
        if number == self.__len__() {
            return Ok(None);
        }
        self.next.store(number + 1, Relaxed);
        element(py, &self.tensor.get().0, number as i64).map(Some)
    }

    fn __getitem__<'py>(&self, key: &Object<'py>) -> Result<Bound<'py, PyTensor>> {
        let py = key.py();
        let tensor = &self.tensor.get().0;
        if let Some(number) = small_int(key) {
            return element(py, tensor, number);
        }
        with_entries(key, tensor.device(), |index| {
            let selected = match index {
                &[Index::At(number)] => return element(py, tensor, number as i64),
                [Index::Tensor(_)] => tensor.ravel()?.index(index)?,
                _ => tensor.ravel()?.index(index)?.copy()?,
            };
            Ok(Bound::new(py, PyTensor(selected))?)
        })
    }

    fn __setitem__(&self, key: &Object, value: &Object) -> Result<()> {
        self.tensor.get().put(key, value)
    }

    /// The elements as a new vector.
    fn copy(&self) -> Result<PyTensor> {
        Ok(PyTensor(self.tensor.get().0.copy()?.ravel()?))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Object<'py>>,
        copy: Option<bool>,
    ) -> Result<Object<'py>> {
        let tensor = &self.tensor.get().0;
        let flat = match CopyMode::from(copy) {
            CopyMode::Never => tensor.reshape_no_copy(&[-1])?,
            _ => tensor.ravel()?,
        };
        PyTensor(flat).__array__(py, dtype, copy)
    }
}

#[pymethods]
impl PyTensor {
    /// The elements as one sequence in row-major order, to iterate over, index or assign to.
    ///
    /// Indexing gives a copy. Assignment writes to this tensor, and repeats values that are too few.
    ///
    /// ```pycon
    /// >>> x = ndrs.zeros((2, 2), ndrs.int64)
    /// >>> x.flat[::3] = 7
    /// >>> x.tolist()
    /// [[7, 0], [0, 7]]
    /// ```
    #[getter]
    fn flat(this: Bound<Self>) -> Flat {
        Flat { tensor: this.unbind(), next: AtomicUsize::new(0) }
    }

    #[setter]
    fn set_flat(&self, value: &Object) -> Result<()> {
        self.put(&PyEllipsis::get(value.py()), value)
    }

    /// Sets the elements at `indices` of the flattened tensor, as `x.flat[indices] = values` does.
    fn put(&self, indices: &Object, values: &Object) -> Result<()> {
        if let Some(number) = small_int(indices) {
            return set_element(self, number, values);
        }
        let tensor = &self.0;
        with_entries(indices, tensor.device(), |index| {
            if let &[Index::At(number)] = index {
                return set_element(self, number as i64, values);
            }
            let values = to_tensor_on(values, Some(tensor.dtype()), tensor.device())?;
            // As in NumPy, no values are no assignment.
            if values.size() == 0 { Ok(()) } else { assign_cycled(tensor, index, &values) }
        })
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Flat>()
}
