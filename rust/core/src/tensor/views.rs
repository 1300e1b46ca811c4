//! Views that rearrange axes. None copies.

use super::Tensor;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{AxisSet, Layout, checked_bytes, resolve_axis};
use crate::storage::View;

impl Tensor {
    /// The axes in the given order.
    pub fn permute(&self, axes: &[isize]) -> Result<Tensor> {
        let rank = self.ndim();
        if axes.len() != rank {
            bail!(
                Value,
                "permute_dims: axes {} do not match shape {}",
                Tuple(axes),
                Tuple(self.shape())
            );
        }
        AxisSet::new("permute_dims", Some(axes), rank)?;
        Ok(self.with(
            self.layout().select(axes.iter().map(|axis| axis.rem_euclid(rank as isize) as usize)),
        ))
    }

    /// The axes in reverse order.
    pub fn t(&self) -> Tensor {
        self.with(self.layout().select((0..self.ndim()).rev()))
    }

    /// Two axes exchanged.
    pub fn swap_axes(&self, a: isize, b: isize) -> Result<Tensor> {
        let (a, b) =
            (resolve_axis("swapaxes", a, self.ndim())?, resolve_axis("swapaxes", b, self.ndim())?);
        let mut layout = self.layout().clone();
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        Ok(self.with(layout))
    }

    /// The tensor repeated along new leading axes and those of length 1.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Tensor> {
        checked_bytes("broadcast_to", shape, self.dtype().itemsize())?;
        Ok(self.with(self.layout().broadcast_to("broadcast_to", shape)?))
    }

    /// The tensor with new axes of length 1 at these positions of the result.
    pub fn expand_dims(&self, axes: &[isize]) -> Result<Tensor> {
        let rank = self.ndim() + axes.len();
        checked_bytes("expand_dims", &vec![1; rank], 1)?;
        let (new, mut layout) =
            (AxisSet::new("expand_dims", Some(axes), rank)?, self.layout().clone());
        for axis in (0..rank).filter(|&axis| new.has(axis)) {
            layout.shape.insert(axis, 1);
            layout.strides.insert(axis, 0);
        }
        Ok(self.with(layout))
    }

    /// The tensor without the given axes, which must have length 1; or without all such axes.
    pub fn squeeze(&self, axes: Option<&[isize]>) -> Result<Tensor> {
        let (chosen, shape) = (AxisSet::new("squeeze", axes, self.ndim())?, self.shape());
        if let Some(axis) =
            (0..shape.len()).find(|&axis| axes.is_some() && chosen.has(axis) && shape[axis] != 1)
        {
            bail!(Value, "squeeze: axis {axis} of shape {} does not have length 1", Tuple(shape));
        }
        Ok(self.with(
            self.layout()
                .select((0..shape.len()).filter(|&axis| !chosen.has(axis) || shape[axis] != 1)),
        ))
    }

    /// The same bytes as another dtype. If the widths differ, the last axis must be dense, and its
    /// length changes.
    pub fn view(&self, dtype: DType) -> Result<Tensor> {
        let (from, to, mut layout) =
            (self.dtype().itemsize(), dtype.itemsize(), self.layout().clone());
        if from != to {
            let fits = |extent: usize, stride: isize| {
                (extent <= 1 || stride == from as isize || self.size() == 0)
                    && (extent * from).is_multiple_of(to)
            };
            match layout.shape.last_mut().zip(layout.strides.last_mut()) {
                Some((extent, stride)) if fits(*extent, *stride) => {
                    (*extent, *stride) = (*extent * from / to, to as isize)
                }
                _ => bail!(
                    Value,
                    "view: {} to {dtype} needs a dense last axis of a multiple of {to} bytes, not shape {} with strides {}",
                    self.dtype(),
                    Tuple(self.shape()),
                    Tuple(self.strides())
                ),
            }
            checked_bytes("view", &layout.shape, to)?;
        }
        Ok(Tensor(View { storage: self.0.storage.clone(), layout, dtype }))
    }

    /// A view of the real parts of a complex tensor, or of the imaginary ones.
    pub fn part(&self, imaginary: bool) -> Result<Tensor> {
        if !self.dtype().is_complex() {
            bail!(Type, "part: {} is not complex", self.dtype());
        }
        let dtype = self.dtype().real();
        let offset = self.offset() + usize::from(imaginary && self.size() > 0) * dtype.itemsize();
        Ok(Tensor(View {
            storage: self.0.storage.clone(),
            layout: Layout { offset, ..self.layout().clone() },
            dtype,
        }))
    }

    /// A view with any shape and byte strides, starting `offset` bytes from element zero. It must
    /// lie inside the memory that this tensor is a view of.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: isize) -> Result<Tensor> {
        let (offset, width) =
            (offset.saturating_add_unsigned(self.offset()), self.dtype().itemsize());
        Ok(self.with(Layout::checked(
            "as_strided",
            offset,
            shape,
            strides,
            width,
            self.0.storage.bytes,
        )?))
    }
}
