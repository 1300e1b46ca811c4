//! Takes an advanced index apart, into its slices and its arrays of positions.

use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout};
use crate::ops::index::Index;
use crate::tensor::Tensor;

/// Positions along an axis of this extent and stride. Each adds its stride times itself to an offset.
pub(super) struct Term {
    pub positions: Tensor,
    pub extent: usize,
    pub stride: isize,
    /// If the positions are the user's, and so must be checked, the axis to name in an error.
    pub unchecked_axis: Option<usize>,
}

impl Term {
    /// A term whose positions are distinct, and from 0 up to the extent.
    pub fn in_bounds(positions: Tensor, extent: usize, stride: isize) -> Term {
        Term { positions, extent, stride, unchecked_axis: None }
    }

    pub fn is_unchecked(&self) -> bool {
        self.unchecked_axis.is_some()
    }
}

/// An index, taken apart.
pub(super) struct Separated {
    /// What its slices and integers leave of the tensor, without the axes that the terms index.
    pub sliced: Layout,
    pub terms: Vec<Term>,
    /// The axis of `sliced` before which the terms' own axes go.
    pub terms_place: usize,
}

/// How many of the tensor's axes an entry indexes, counting none for an ellipsis.
fn axes_indexed(entry: &Index) -> usize {
    match entry {
        Index::Tensor(mask) if mask.dtype() == DType::Bool => mask.ndim(),
        Index::NewAxis | Index::Ellipsis => 0,
        _ => 1,
    }
}

/// Adds the terms for a mask over the axes in `covered`.
fn push_mask_terms(terms: &mut Vec<Term>, mask: &Tensor, covered: &Layout) -> Result<()> {
    // As in NumPy, an axis of length 0 in the mask matches any.
    let matches = |(&own, &extent): (&usize, &usize)| own == extent || own == 0;
    if !mask.shape().iter().zip(&covered.shape).all(matches) {
        bail!(
            Index,
            "index: a mask of shape {} does not match axes of shape {}",
            Tuple(mask.shape()),
            Tuple(&covered.shape)
        );
    }
    let collapsed = covered.collapsed();
    let per_axis = if collapsed.shape.len() > 1 && mask.size() > 0 {
        mask.shaped(&collapsed.shape)?.nonzero()?
    } else {
        vec![mask.flat_nonzero()?]
    };
    for (axis, positions) in per_axis.into_iter().enumerate() {
        // One element collapses to no axes at all.
        let extent = collapsed.shape.get(axis).copied().unwrap_or(1);
        let stride = collapsed.strides.get(axis).copied().unwrap_or(0);
        terms.push(Term::in_bounds(positions, extent, stride));
    }
    Ok(())
}

/// Takes apart an index of `x` that has a tensor in it.
pub(super) fn separate(x: &Tensor, index: &[Index]) -> Result<Separated> {
    // The other entries are applied first, with whole slices in place of the tensors.
    let mut basic_index = Vec::with_capacity(index.len());
    for entry in index {
        match entry {
            Index::Tensor(_) => {
                basic_index.extend((0..axes_indexed(entry)).map(|_| Index::from(..)))
            }
            _ => basic_index.push(entry.clone()),
        }
    }
    let view = x.index(&basic_index)?;
    let ellipsis_axes = x.ndim() - index.iter().map(axes_indexed).sum::<usize>();

    let mut terms = vec![];
    let mut sliced_axes = Dims::new();
    let mut terms_place = None;
    // The next entry starts at these axes of `x` and of the view.
    let mut axis = 0;
    let mut view_axis = 0;
    for entry in index {
        let indexed =
            if matches!(entry, Index::Ellipsis) { ellipsis_axes } else { axes_indexed(entry) };
        let view_axes = match entry {
            Index::At(_) => view_axis..view_axis,
            Index::NewAxis => view_axis..view_axis + 1,
            _ => view_axis..view_axis + indexed,
        };
        if let Index::Tensor(given) = entry {
            x.device().check_same("index", given.device())?;
        }
        match entry {
            Index::Tensor(mask) if mask.dtype() == DType::Bool => {
                push_mask_terms(&mut terms, mask, &view.layout().select(view_axes.clone()))?;
            }
            Index::Tensor(positions) if positions.dtype().is_integer() => terms.push(Term {
                positions: Tensor::clone(positions),
                extent: view.shape()[view_axis],
                stride: view.strides()[view_axis],
                unchecked_axis: Some(axis),
            }),
            Index::Tensor(other) => {
                let dtype = other.dtype();
                bail!(
                    Index,
                    "index: an array of {dtype} is not an index; it must be integer or bool"
                );
            }
            _ => sliced_axes.extend(view_axes.clone()),
        }
        if is_advanced(entry) {
            terms_place.get_or_insert(sliced_axes.len());
        }
        axis += indexed;
        view_axis = view_axes.end;
    }
    sliced_axes.extend(view_axis..view.ndim());

    // As in NumPy, arrays and integers that are not all adjacent send their axes to the front.
    let from_first_advanced = index.iter().skip_while(|entry| !is_advanced(entry));
    let are_apart = from_first_advanced.skip_while(|entry| is_advanced(entry)).any(is_advanced);
    Ok(Separated {
        sliced: view.layout().select(sliced_axes.into_iter()),
        terms,
        terms_place: if are_apart { 0 } else { terms_place.unwrap_or(0) },
    })
}

/// Beside an array, an integer counts as an array too.
fn is_advanced(entry: &Index) -> bool {
    matches!(entry, Index::Tensor(_) | Index::At(_))
}
