//! Indexing and assignment.

use crate::args::{Object, scalar_object, small_int, type_name, weak_scalar};
use crate::error::{Raised, Result, raise};
use crate::interop::{is_array_like, is_host_literal, to_tensor, to_tensor_on};
use crate::operand::{Operand, simple_arg};
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, DType, Device, Index, Slice};
use pyo3::exceptions::PyOverflowError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;

/// The slice that `key` is, if it is one.
#[inline(always)]
fn as_slice(key: &Object) -> Result<Option<Slice>> {
    if !key.is_exact_instance_of::<PySlice>() {
        return Ok(None);
    }
    let mut start = 0;
    let mut stop = 0;
    let mut step = 0;
    // SAFETY: `key` is a live slice. Missing ends come back as extremes, which clamp alike.
    if unsafe { ffi::PySlice_Unpack(key.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
        return Err(PyErr::fetch(key.py()).into());
    }
    Ok(Some(Slice { start: Some(start), stop: Some(stop), step }))
}

/// An entry that is an array or an integer, of an index into a tensor on `device`.
fn other_entry(key: &Object, device: Device) -> Result<Index> {
    if let Ok(tensor) = key.cast_exact::<PyTensor>()
        && tensor.get().0.ndim() > 0
    {
        return Ok((&tensor.get().0).into());
    }
    let is_bool = key.is_exact_instance_of::<PyBool>();
    if key.is_exact_instance_of::<PyInt>() || !(is_bool || is_array_like(key)?) {
        return integer_entry(key);
    }
    let array = match to_tensor(key, None) {
        Ok(array) => array,
        Err(Raised(error)) => raise!(PyIndexError, "index: {}", error.value(key.py())),
    };
    // One integer in main memory is a plain index, and so gives a view.
    if array.ndim() == 0 && array.dtype().is_integer() && array.device() == Device::Cpu {
        return other_entry(&scalar_object(key.py(), array.item()?)?, device);
    }
    if !is_bool && !is_host_literal(key)? {
        return Ok(array.into());
    }
    // An empty list would be float64, but is meant as positions.
    let array = if array.size() == 0 { array.astype(DType::I64)? } else { array };
    Ok(array.to(device)?.into())
}

#[inline]
fn integer_entry(key: &Object) -> Result<Index> {
    match key.extract::<isize>() {
        Ok(at) => Ok(Index::At(at)),
        Err(error) if error.is_instance_of::<PyOverflowError>(key.py()) => {
            raise!(PyIndexError, "index: {key} is out of bounds")
        }
        Err(_) => raise!(
            PyIndexError,
            "index: expected an integer, a slice, None, an ellipsis or an array, not {}",
            type_name(key)
        ),
    }
}

/// An item that a tuple is known to have. It makes no `Result`, which PyO3's accessors would.
#[inline(always)]
fn tuple_item<'a, 'py>(tuple: &'a Bound<'py, PyTuple>, at: usize) -> Borrowed<'a, 'py, PyAny> {
    // SAFETY: the tuple is live, and keeps its items alive. The call checks the position, and
    // `from_ptr` panics on the null that a bad one gives.
    unsafe { Borrowed::from_ptr(tuple.py(), ffi::PyTuple_GetItem(tuple.as_ptr(), at as isize)) }
}

/// Calls `body` with the entries of `key`, which is a tuple of them or a single one.
#[inline]
pub fn with_entries<T>(
    key: &Object,
    device: Device,
    body: impl FnOnce(&[Index]) -> Result<T>,
) -> Result<T> {
    let mut entries: SmallVec<[Index; 4]> = SmallVec::new();
    let tuple = key.cast::<PyTuple>().ok();
    for at in 0..tuple.map_or(1, |tuple| tuple.len()) {
        let key = match tuple {
            Some(tuple) => tuple_item(tuple, at),
            None => key.as_borrowed(),
        };
        // The basic entries are handled here so that they stay in registers. Returning one as an
        // `Index` would send it through memory, and stall on the load that follows.
        if let Some(position) = as_position(&key) {
            entries.push(Index::At(position));
        } else if let Some(slice) = as_slice(&key)? {
            entries.push(slice.into());
        } else if key.is_none() {
            entries.push(Index::NewAxis);
        } else if key.is_exact_instance_of::<PyEllipsis>() {
            entries.push(Index::Ellipsis);
        } else {
            entries.push(other_entry(&key, device)?);
        }
    }
    body(&entries)
}

/// The position that `key` gives, if it is a Python integer that fits.
#[inline(always)]
fn as_position(key: &Object) -> Option<isize> {
    small_int(key)?.try_into().ok()
}

/// The most axes for which [`as_element`] looks at a key.
const MAX_ELEMENT_RANK: usize = 8;

/// The position that `key` gives, if it is a Python integer for each of `rank` axes. It is kept in
/// `buffer`.
#[inline(always)]
fn as_element<'a>(
    key: &Object,
    rank: usize,
    buffer: &'a mut [isize; MAX_ELEMENT_RANK],
) -> Option<&'a [isize]> {
    let position = buffer.get_mut(..rank)?;
    if let Ok(tuple) = key.cast_exact::<PyTuple>() {
        if tuple.len() != rank {
            return None;
        }
        for (axis, entry) in position.iter_mut().enumerate() {
            *entry = as_position(&tuple_item(tuple, axis))?;
        }
    } else {
        let [entry] = position else { return None };
        *entry = as_position(key)?;
    }
    Some(position)
}

impl PyTensor {
    /// `self[position]`, which is a scalar if this is a vector.
    #[inline(always)]
    pub fn select_position<'py>(
        &self,
        py: Python<'py>,
        position: isize,
    ) -> Result<Bound<'py, PyTensor>> {
        if self.0.ndim() == 1 {
            if let Some(element) = self.0.try_frozen_element(&[position])? {
                return Ok(Bound::new(py, PyTensor(element))?);
            }
        } else if !self.0.is_frozen()
            && let Some(row) = self.0.try_row(position)
        {
            return Ok(Bound::new(py, PyTensor(row))?);
        }
        self.select(py, &[Index::At(position)])
    }

    /// `self[index]`, which is a scalar where NumPy's is.
    fn select<'py>(&self, py: Python<'py>, index: &[Index]) -> Result<Bound<'py, PyTensor>> {
        let selected = self.0.index(index)?;
        if selected.ndim() > 0 && !selected.is_frozen() {
            return Ok(Bound::new(py, PyTensor(selected))?);
        }
        // As in NumPy, an ellipsis asks for an array, and a scalar's array is a copy.
        let has_ellipsis = index.iter().any(|entry| matches!(entry, Index::Ellipsis));
        let result = if selected.ndim() == 0 && !has_ellipsis {
            selected.frozen_copy()?
        } else if selected.is_frozen() {
            selected.copy()?
        } else {
            selected
        };
        Ok(Bound::new(py, PyTensor(result))?)
    }

    /// Calls `assign` with `value` as an operand to assign to this tensor.
    #[inline(always)]
    pub fn assign_with(
        &self,
        value: &Object,
        assign: impl FnOnce(Arg) -> ndrs::Result<()>,
    ) -> Result<()> {
        if let Some(value) = simple_arg(value) {
            return Ok(assign(value)?);
        }
        if let Some(scalar) = weak_scalar(value)? {
            return Ok(assign(Arg::Scalar(scalar))?);
        }
        let converted = to_tensor_on(value, Some(self.0.dtype()), self.0.device())?;
        Ok(assign(Arg::Tensor(&converted))?)
    }

    /// Refuses `scalar[key] = value`, unless `key` is a mask.
    ///
    /// The Array API standard has no scalars, so SciPy and other libraries that follow it patch a
    /// result of any rank with `result[mask] = value`. They copy only NumPy's scalars first.
    fn assign_to_scalar(&self, key: &Object, value: &Object) -> Result<()> {
        let is_mask =
            key.cast_exact::<PyTensor>().is_ok_and(|key| key.get().0.dtype() == DType::Bool);
        if !is_mask {
            raise!(
                PyTypeError,
                "assign: a scalar cannot be changed; x[i, ...] is a view of one element"
            );
        }
        PyTensor(self.0.thawed()).__setitem__(key, value)
    }
}

#[pymethods]
impl PyTensor {
    fn __getitem__<'py>(&self, key: &Object<'py>) -> Result<Bound<'py, PyTensor>> {
        let py = key.py();
        if let Some(position) = as_position(key) {
            return self.select_position(py, position);
        }
        if let Some(position) = as_element(key, self.0.ndim(), &mut [0; MAX_ELEMENT_RANK])
            && let Some(element) = self.0.try_frozen_element(position)?
        {
            return Ok(Bound::new(py, PyTensor(element))?);
        }
        if self.0.dtype().is_record()
            && let Ok(name) = key.extract()
        {
            let field = self.0.field(name)?;
            // A writable copy of a scalar's array field would lose writes in silence.
            let is_array_in_scalar = self.is_scalar() && field.ndim() > 0;
            let field = if is_array_in_scalar { field.into_read_only() } else { field };
            return Ok(Bound::new(py, wrap(Ok(field))?)?);
        }
        with_entries(key, self.0.device(), |index| self.select(py, index))
    }

    fn __setitem__(&self, key: &Object, value: &Object) -> Result<()> {
        if self.is_scalar() {
            return self.assign_to_scalar(key, value);
        }
        if let Some(position) = as_element(key, self.0.ndim(), &mut [0; MAX_ELEMENT_RANK])
            && let Some(value) = simple_arg(value)
            && self.0.try_set_element(position, value)?
        {
            return Ok(());
        }
        if key.is_exact_instance_of::<PyEllipsis>() {
            return self.fill(value);
        }
        if self.0.dtype().is_record()
            && let Ok(name) = key.extract()
        {
            return PyTensor(self.0.field(name)?).fill(value);
        }
        with_entries(key, self.0.device(), |index| {
            self.assign_with(value, |value| self.0.assign_at(index, value))
        })
    }

    pub fn __len__(&self) -> Result<usize> {
        let Some(&extent) = self.0.shape().first() else {
            raise!(PyTypeError, "a tensor with no axes has no length")
        };
        Ok(extent)
    }

    fn __contains__(&self, value: Operand) -> Result<bool> {
        Ok(self.0.equal(value.arg())?.any(..)?.item()?.is_true())
    }

    /// Sets every element to `value`.
    #[pyo3(signature = (value, /))]
    pub fn fill(&self, value: &Object) -> Result<()> {
        if self.is_scalar() {
            return self.assign_to_scalar(&PyEllipsis::get(value.py()), value);
        }
        self.assign_with(value, |value| self.0.assign(value))
    }
}
